"""What every learned set is: the scenarios of a box whose distance is at most a radius."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import numbers
from ...errors import Error
from ...network import Array
from .polyhedron import WHOLE, WorstCase
from .saving import Saved

SEEN = "seen patterns"
TOLERANCE = 1e-6  # of membership, relative to the radius and to the box


def rows(values: ArrayLike, name: str, size: int) -> Array:
    """A matrix with `size` columns. A vector of that size is one row."""
    array = numbers(values, None, name)
    if array.ndim > 2 or not (array.shape[-1:] == (size,) or (size == 1 and array.ndim < 2)):
        raise Error(f"{name} has shape {array.shape}, but needs {size} values per row.")
    return array.reshape(-1, size)


class ScenarioSet(Saved):
    """The scenarios with `lower <= ξ <= upper` and `distance(ξ) <= radius`."""

    scope = WHOLE

    def __init__(self, size: int, radius: float, lower: ArrayLike, upper: ArrayLike) -> None:
        self.size, self.radius = size, float(numbers(radius, (), "radius"))
        self.lower = numbers(lower, (size,), "lower")
        self.upper = numbers(upper, (size,), "upper")
        if (self.lower > self.upper).any():
            raise Error(f"lower is above upper for entry {np.argmax(self.lower > self.upper)}. Swap them.")

    def distance(self, X: ArrayLike) -> Array:
        """How unusual each row is. The box plays no part."""
        return self._distance(rows(X, "X", self.size))

    def contains(self, X: ArrayLike, tolerance: float = TOLERANCE) -> Any:
        """Whether one scenario is in the set, or whether each row of a matrix is."""
        points = rows(X, "X", self.size)
        inside = self._contains(points, tolerance)
        return bool(inside[0]) if np.ndim(X) < 2 and len(points) == 1 else inside

    def worst_case(self, direction: ArrayLike) -> WorstCase:
        """Maximise `direction @ ξ` over the set."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size} dimensions, radius {self.radius:.6g}, {self.scope})"

    def _distance(self, points: Array) -> Array:
        raise NotImplementedError

    def _contains(self, points: Array, tolerance: float) -> Array:
        near = self._distance(points) <= self.radius + tolerance * (abs(self.radius) or 1.0)
        return near & in_box(points, self.lower, self.upper, tolerance)


def in_box(points: Array, lower: Array, upper: Array, tolerance: float = TOLERANCE) -> Array:
    room = tolerance * np.where(upper > lower, upper - lower, abs(upper))
    return np.min((points >= lower - room) & (points <= upper + room), axis=1)
