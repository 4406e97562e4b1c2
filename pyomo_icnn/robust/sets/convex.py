"""Sets whose worst case is an LP or a formula."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import Names, in_order, numbers
from ...backends import Program, Rows, minimize
from ...errors import Error
from ...formulation import embed
from ...network import Affine, Array, Sides
from ..programs import nonpositive
from .ball import ball
from .base import ScenarioSet
from .names import names_of, picked, shared_names
from .one_class import with_inputs_in, without_head
from .polyhedron import Polyhedron, WorstCase, image


class ConvexSet(ScenarioSet, Polyhedron):  # type: ignore[misc]
    """The scenarios of a box with `network(ξ) <= radius`, for a network that is proved convex.

    It is a `Polyhedron`, so every robust method takes it, in one stage or two.

    Args:
        network: Anything that `icnn.load` takes, with one output.
        radius: The largest output in the set.
        lower, upper: Finite bounds on each entry, or one number for all.
        names: The names of the entries, to which labels are matched. By default, the network's.

    Raises:
        Error: If the network is not proved convex, a number is not finite, or the set is empty.
    """

    def __init__(
        self, network: Any, radius: float, lower: ArrayLike, upper: ArrayLike, *, names: Names = None
    ) -> None:
        self.network = net = without_head(network)
        if net.n_outputs != 1 or not net.proved[0].all():
            raise Error("A ConvexSet needs a network with one output that is proved convex. Use OneClassSet.")
        ScenarioSet.__init__(
            self, net.n_inputs, radius, lower, upper, names=names or net.metadata.input_names
        )
        program, size = embed(net, Sides.of(">=", 1), self.lower, self.upper).formulation.program, self.size
        low, high = program.lower.copy(), program.upper.copy()
        low[:size], high[:size], high[size] = self.lower, self.upper, self.radius
        self._adopt(replace(program, lower=low, upper=high), size)

    worst_case = Polyhedron.worst_case

    def reordered(self, order: Array) -> "ConvexSet":
        network = with_inputs_in(self.network, order)
        return ConvexSet(
            network, self.radius, self.lower[order], self.upper[order], names=picked(self.names, order)
        )

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("network", "radius", "lower", "upper", "names")}

    @cached_property
    def _depth(self) -> float:
        least = minimize(self.scaled, Affine.columns([self.size]), is_scaled=True).point
        return (
            0.0
            if least is None
            else max(0.0, self.radius - float(self._distance(self.unscaled(least[None]))[0]))
        )

    def _distance(self, points: Array) -> Array:
        return self.network(points)[:, 0]


class UnionSet(ScenarioSet):
    """The union of some convex sets. A scenario's distance is its least excess over a part's radius.

    Args:
        parts: The sets.

    Raises:
        Error: Unless they are one or more of `ConvexSet`, with the same entries.
    """

    def __init__(self, parts: Sequence[ConvexSet]) -> None:
        self.parts = list(parts)
        if not all(isinstance(part, ConvexSet) for part in self.parts) or len({p.size for p in parts}) != 1:
            raise Error("A UnionSet needs one or more ConvexSets, all with the same number of dimensions.")
        lower, upper = np.min([part.lower for part in parts], 0), np.max([part.upper for part in parts], 0)
        super().__init__(len(lower), 0.0, lower, upper, names=shared_names(self.parts))
        self.extent = np.max([part.extent for part in self.parts], axis=0)

    def worst_case(self, direction: ArrayLike) -> WorstCase:
        return max((part.worst_case(direction) for part in self.parts), key=lambda found: found.value)

    def reordered(self, order: Array) -> "UnionSet":
        return UnionSet([part.reordered(order) for part in self.parts])

    @cached_property
    def hull(self) -> Polyhedron:
        """The convex hull (Balas). Without recourse it gives the same decisions, and can be dualised."""
        count = len(self.parts)
        rows = [Rows.between(1, Affine.dense(np.ones((1, count)), np.zeros(1)), 1)]
        origin = self.parts[0].scaling.shift[: self.size]
        total, width = Affine.constant(origin), count
        for index, part in enumerate(self.parts):  # each part, scaled by its share of the mixture
            body, ceiling = part.scaled.inequalities()
            copy = Affine.columns(width + np.arange(part.scaled.width))
            room = Affine.columns(np.full(len(body), index)).scaled(ceiling - body.bias)
            rows.append(nonpositive(body.of(copy).shifted(-body.bias) - room))
            own = np.arange(self.size)
            moved = Affine.columns(np.full(self.size, index)).scaled(part.scaling.shift[own] - origin)
            total, width = total + copy[own].scaled(part.scaling.scale[own]) + moved, width + len(copy)
        lower = np.where(np.arange(width) < count, 0, -np.inf)
        mixtures = Program(Rows.stack(rows), lower, np.full(width, np.inf), np.zeros(width, bool))
        return image(mixtures, total, self.lower, self.upper, self.names)

    def arguments(self) -> dict[str, Any]:
        return {"parts": self.parts}

    def _distance(self, points: Array) -> Array:
        return np.min([part.distance(points) - part.radius for part in self.parts], axis=0)

    def _contains(self, points: Array, tolerance: float) -> Array:
        return np.any([part.contains(points, tolerance) for part in self.parts], axis=0)


class Ellipsoid(ScenarioSet):
    """The scenarios `center + shape @ u` with `‖u‖₂ <= radius`. A zero row of `shape` is a constant entry.

    Args:
        center: A value per entry.
        shape: A matrix with a row per entry.
        radius: The largest Mahalanobis distance in the set.
        names: The names of the entries, to which labels are matched. By default, the labels of `center`.

    Raises:
        Error: If the shapes do not match, the ellipsoid is flat, or `radius` is negative.
    """

    def __init__(self, center: ArrayLike, shape: ArrayLike, radius: float, *, names: Names = None) -> None:
        names = names or names_of(center)
        self.center = numbers(center, None, "center", names=names).ravel()
        if hasattr(shape, "columns"):  # a data frame, whose rows are the entries
            shape = in_order(cast(Any, shape).T, names, "the rows of shape").T
        self.shape = numbers(shape, None, "shape")
        if self.shape.ndim != 2 or len(self.shape) != len(self.center):
            raise Error(f"shape must be a matrix with {len(self.center)} rows, one per entry of the center.")
        lengths = np.linalg.norm(self.shape, axis=1)
        if np.linalg.matrix_rank(self.shape / np.where(lengths, lengths, 1)[:, None]) < (lengths > 0).sum():
            raise Error("The ellipsoid is flat: rows of shape depend on each other. Give it some thickness.")
        if (reach := numbers(radius, (), "radius")) < 0:
            raise Error(f"radius must not be negative, but is {radius}.")
        super().__init__(
            len(lengths), radius, self.center - reach * lengths, self.center + reach * lengths, names=names
        )
        scale = np.divide(1, lengths, out=np.zeros(self.size), where=lengths > 0)
        self._inverse = np.linalg.pinv(self.shape * scale[:, None]) * scale

    def worst_case(self, direction: ArrayLike) -> WorstCase:
        weights = numbers(direction, (self.size,), "direction", repeat=False, names=self.names)
        pull = weights @ self.shape
        point = self.center + self.shape @ pull * (self.radius / (np.linalg.norm(pull) or 1.0))
        return WorstCase(float(weights @ point), point)

    def reordered(self, order: Array) -> "Ellipsoid":
        return Ellipsoid(self.center[order], self.shape[order], self.radius, names=picked(self.names, order))

    @cached_property
    def polyhedra(self) -> tuple[Polyhedron, Polyhedron]:
        """One just inside and one just around it: their sizes differ by a few parts in a million."""
        program, reach = ball(self.shape.shape[1])
        inner, outer = (
            image(program, Affine.dense(self.shape * radius, self.center), self.lower, self.upper, self.names)
            for radius in (self.radius / reach, self.radius)
        )
        return inner, outer

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("center", "shape", "radius", "names")}

    def _distance(self, points: Array) -> Array:
        return np.linalg.norm((points - self.center) @ self._inverse.T, axis=1)
