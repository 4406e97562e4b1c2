"""What every learned set is: the scenarios of a box whose distance is at most a radius."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import Names, numbers, points
from ...errors import Error
from ...network import Array
from .names import checked_names, names_of
from .polyhedron import WHOLE, WorstCase
from .saving import Saved

SEEN = "seen patterns"
TOLERANCE = 1e-6  # of membership, relative to how much the distance and each entry vary


def is_one(given: ArrayLike, rows: Array) -> bool:
    """Whether the caller gave a single scenario, and not a table with one row."""
    if isinstance(given, Mapping):
        return not np.ndim(next(iter(given.values())))
    return len(rows) == 1 and np.ndim(given) < 2 and not hasattr(np.ravel(given)[0], "keys")


class ScenarioSet(Saved):
    """The scenarios with `lower <= ξ <= upper` and `distance(ξ) <= radius`.

    Args:
        size: The number of entries of a scenario.
        radius: The largest distance in the set.
        lower, upper: Finite bounds on each entry, or one number for all.
        names: The names of the entries, to which labels are matched. By default, the labels of the bounds.

    Raises:
        Error: If a number is not finite, or `lower` is above `upper`.
    """

    scope = WHOLE

    def __init__(
        self, size: int, radius: float, lower: ArrayLike, upper: ArrayLike, *, names: Names = None
    ) -> None:
        self.names = checked_names(names, size) or names_of(lower, upper)
        self.size, self.radius = size, float(numbers(radius, (), "radius"))
        self.lower = numbers(lower, (size,), "lower", names=self.names)
        self.upper = numbers(upper, (size,), "upper", names=self.names)
        if (self.lower > self.upper).any():
            raise Error(f"lower is above upper for entry {np.argmax(self.lower > self.upper)}. Swap them.")
        self.extent = self.upper - self.lower  # about how much each entry varies

    def distance(self, X: ArrayLike) -> Array:
        """How unusual each row is. The box plays no part.

        Args:
            X: A scenario, or one per row. Labels are matched to `names`.

        Returns:
            A distance per row.

        Raises:
            Error: If a row is not `size` finite numbers.
        """
        return self._distance(points(X, "X", self.size, self.names))

    def contains(self, X: ArrayLike, tolerance: float = TOLERANCE) -> Any:
        """Whether one scenario is in the set, or whether each row of a matrix is.

        Args:
            X: A scenario, or one per row. Labels are matched to `names`.
            tolerance: The share of its range by which the distance, or an entry, may miss.

        Returns:
            A bool, or an array with one per row.

        Raises:
            Error: If a row is not `size` finite numbers.
        """
        rows = points(X, "X", self.size, self.names)
        inside = self._contains(rows, tolerance)
        return bool(inside[0]) if is_one(X, rows) else inside

    def worst_case(self, direction: ArrayLike) -> WorstCase:
        """Maximise `direction @ ξ` over the set.

        Args:
            direction: A weight per entry. Labels are matched to `names`.

        Returns:
            The maximum, and a scenario that attains it.

        Raises:
            Error: If `direction` is not `size` finite numbers.
        """
        raise NotImplementedError

    def reordered(self, order: Array) -> "ScenarioSet":
        """The same set, whose entry i is this one's `order[i]`."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size} dimensions, radius {self.radius:.6g}, {self.scope})"

    @property
    def _depth(self) -> float:
        """How much the distance varies within the set."""
        return abs(self.radius)

    def _distance(self, points: Array) -> Array:
        raise NotImplementedError

    def _contains(self, points: Array, tolerance: float) -> Array:
        near = self._distance(points) <= self.radius + tolerance * self._depth
        return near & in_box(points, self.lower, self.upper, tolerance)


def in_box(points: Array, lower: Array, upper: Array, tolerance: float = TOLERANCE) -> Array:
    room = tolerance * np.where(upper > lower, upper - lower, abs(upper))
    return np.min((points >= lower - room) & (points <= upper + room), axis=1)
