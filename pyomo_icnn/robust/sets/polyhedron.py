"""Uncertainty sets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import Names, in_order, numbers
from ...backends import HighsModel, Program, Rows, Scaling, Status, minimize, propagate
from ...backends.scaling import column_units, column_variation
from ...blocks.inputs import bounds_of
from ...errors import Error
from ...network import Affine, Array
from ...network.requirements import require_piecewise_linear
from ...solver import Compiler, lift
from ..components import components, positions
from ..programs import LP_OPTIONS, OPTIONS
from .names import names_of, picked

WHOLE = "whole set"
LOOSE = 1e3  # a bound this many ranges away says nothing about the set, and would act as a big-M


@dataclass(frozen=True, eq=False)
class WorstCase:
    """The largest `direction @ ξ` that was found in a set, and a point that attains it.

    No scenario within `scope` is more than `gap` above `value`.
    """

    value: float
    point: Array
    gap: float = 0.0
    scope: str = WHOLE

    @property
    def bound(self) -> float:
        """No scenario within `scope` is above this."""
        return self.value + self.gap

    @property
    def proved(self) -> bool:
        """Whether `value` is the maximum within `scope`."""
        return self.gap <= 0


class UncertaintySet(Protocol):
    """All that a problem without recourse asks of its set."""

    def worst_case(self, direction: Array) -> WorstCase: ...


class Polyhedron:
    """The scenarios with `lower <= ξ <= upper` and `A @ ξ <= b`. It must be bounded and not empty.

    Args:
        lower, upper: Bounds on each entry, or one number for all. They may be infinite.
        A, b: Further rows, with a column of `A` per entry.

    Raises:
        Error: If the shapes do not match, a number is NaN, or the set is empty or unbounded.

    Attributes:
        names: The labels of `lower`, `upper` or the columns of `A`, if they have any.
        size: The number of uncertain parameters.
        program: An LP whose first `size` columns are the scenario.
        box: Finite bounds on the scenario.
        extent: About how much each entry varies within the set.

    >>> Polyhedron.budget(3, 1.5).worst_case([1, 3, 2]).point
    array([0. , 1. , 0.5])
    """

    def __init__(
        self, lower: ArrayLike, upper: ArrayLike, A: ArrayLike | None = None, b: ArrayLike | None = None
    ) -> None:
        self.names = names_of(lower, upper, A)
        lower, upper, A = (
            in_order(given, self.names, what)
            for given, what in ((lower, "lower"), (upper, "upper"), (A, "A"))
        )
        try:
            matrix = None if A is None else np.array(A, float, ndmin=2)
            ends = [np.array(end, float, ndmin=1) for end in (lower, upper)]
            low, high, *_ = np.broadcast_arrays(*ends, *([] if matrix is None else matrix[:1]))
            ceiling = np.array([] if b is None else b, float, ndmin=1)
        except (TypeError, ValueError) as error:
            raise Error(f"lower, upper, A and b must be numbers of matching shapes: {error}") from error
        matrix = np.zeros((0, len(low))) if matrix is None else matrix
        if low.ndim != 1 or ceiling.ndim != 1 or matrix.shape != (len(ceiling), len(low)):
            raise Error("Give one bound and one column of A per parameter, and one entry of b per row of A.")
        if np.isnan([*low, *high, *ceiling]).any() or not np.isfinite(matrix).all():
            raise Error("The uncertainty set holds NaN or an infinite coefficient. Check its data.")
        rows = Rows(Affine.dense(matrix, np.zeros(len(matrix))), np.full(len(matrix), -np.inf), ceiling)
        self._adopt(Program(rows, low.copy(), high.copy(), np.zeros(len(low), bool)), len(low))

    @classmethod
    def budget(cls, size: int, gamma: float) -> "Polyhedron":
        """The scenarios in [0, 1]^size whose entries sum to at most `gamma`.

        Args:
            size: The number of entries.
            gamma: Their budget.

        Returns:
            The set.

        Raises:
            Error: If `gamma` is negative.
        """
        return cls(0, 1, np.ones((1, size)), gamma)

    @classmethod
    def from_model(cls, model: Any, variables: Any) -> "Polyhedron":
        """The values that `variables` can take in a linear Pyomo model, which may hold convex blocks.

        Args:
            model: The model. Its objective plays no part.
            variables: The Vars that make up a scenario, in order.

        Returns:
            The set.

        Raises:
            Error: If the model is no LP, or the set is empty or unbounded.
        """
        compiled, chosen = Compiler("A Polyhedron")(model), components(variables, "variables", "Var")
        for block in compiled.blocks:
            require_piecewise_linear(block.function, f"In a Polyhedron, '{block.name}'")
        program = lift(replace(compiled.problem, cost=np.zeros(compiled.problem.width)))
        if program.integer.any():
            raise Error("The set's model needs integer variables, so it is no polyhedron. Make it an LP.")
        found = positions(chosen, compiled.variables)
        box = bounds_of(chosen)
        program = program.extended([], box[0][found < 0], box[1][found < 0])  # for those in no constraint
        found[found < 0] = np.arange(len(program.lower) - (found < 0).sum(), len(program.lower))
        scaling = Scaling.of(program, np.zeros(program.width))
        return image(scaling.program(program), scaling.of_scaled(Affine.columns(found)), *box)

    def worst_case(self, direction: ArrayLike) -> WorstCase:
        """Maximise `direction @ ξ` over the set.

        Args:
            direction: A weight per entry. Labels are matched to `names`.

        Returns:
            The maximum, and a scenario that attains it.

        Raises:
            Error: If `direction` is not `size` finite numbers.
        """
        weights = numbers(direction, (self.size,), "direction", repeat=False, names=self.names)
        scaled = weights * self.scaling.scale[: self.size]
        self._highs.set_objective(-scaled / (abs(scaled).max() or 1.0))
        self._highs.clear_basis()  # ties are broken the same way whatever came before
        if (status := self._highs.solve()) == Status.INFEASIBLE:
            raise Error("The uncertainty set is empty. Loosen its bounds or its rows.")
        if status != Status.OPTIMAL:
            raise Error("The uncertainty set is unbounded. Give every parameter a lower and an upper bound.")
        point = self.unscaled(self._highs.point)
        return WorstCase(float(weights @ point), point)

    def unscaled(self, point: Array) -> Array:
        """The scenario at a point of `scaled`, or at each row of a matrix."""
        own = slice(self.size)
        return self.scaling.shift[own] + self.scaling.scale[own] * point[..., own]

    @cached_property
    def in_own_units(self) -> "Polyhedron":
        """The set of the scaled scenarios."""
        return Polyhedron.of_program(self.scaled, self.size, known=np.ones(self.scaled.width))

    def over_scaled(self, row: Array) -> Array:
        """A row over (ξ, 1), as a row over the scaled scenario followed by 1."""
        shift, scale = self.scaling.shift[: self.size], self.scaling.scale[: self.size]
        return np.append(row[:-1] * scale, row[-1] + row[:-1] @ shift)

    def reordered(self, order: Array) -> "Polyhedron":
        """The same set, whose entry i is this one's `order[i]`."""
        scenario = self.scaling.of_scaled(Affine.columns(order))
        return image(self.scaled, scenario, self.box[0][order], self.box[1][order], picked(self.names, order))

    def largest(self, directions: Array, floors: Array) -> Array:
        """The worst case along each direction, or any bound on it that is at most its floor."""
        values = np.maximum(*(directions * end for end in self.box)).sum(axis=1)
        if len(self.program.rows):
            for index in np.flatnonzero(values > floors):
                values[index] = self.worst_case(directions[index]).value
        return values

    def contains(self, scenario: ArrayLike, tolerance: float = 1e-7) -> bool:
        """Whether a scenario is in the set.

        Args:
            scenario: A value per entry. Labels are matched to `names`.
            tolerance: The share of its range by which each entry may miss.

        Returns:
            The answer.

        Raises:
            Error: If `scenario` is not `size` finite numbers.
        """
        point = numbers(scenario, (self.size,), "scenario", repeat=False, names=self.names)
        shift, scale = self.scaling.shift[: self.size], self.scaling.scale[: self.size]
        point, room = (point - shift) / scale, tolerance * self.extent / scale
        if (abs(point) > 1e15).any():
            return False
        near = Rows(Affine.columns(np.arange(self.size)), point - room, point + room)
        return (
            minimize(self.scaled.extended([near]), Affine.constant(0), is_scaled=True, **OPTIONS).point
            is not None
        )

    def sample(self, count: int, seed: Any = 0) -> Array:
        """Random mixtures of vertices, from near a vertex to deep inside. They are not uniform.

        Args:
            count: The number of scenarios.
            seed: A number, or a NumPy generator.

        Returns:
            A scenario per row.
        """
        random = np.random.default_rng(seed)
        directions = random.normal(size=(2 * count, self.size))
        vertices = np.array([self.worst_case(direction).point for direction in directions])
        spreads = np.exp(random.uniform(np.log(0.2), np.log(6), count)) / len(vertices)
        return np.array([random.dirichlet(np.full(len(vertices), spread)) for spread in spreads]) @ vertices

    def project(self, points: Array) -> Array:
        """The nearest scenario to each point: Euclidean if A has at most one row, else in the 1-norm."""
        (body, ceiling), clipped = self.program.rows.at_most(), points.clip(*self.box)
        if len(body) > 1 or len(self.program.lower) > self.size:
            return np.array([self._nearest(point) for point in points])
        if not len(body):
            return clipped
        normal, room = body.matrix(self.size).toarray()[0], ceiling[0] - body.bias[0]
        # Moving against the normal, the row's value is piecewise linear, with a kink at each bound.
        kinks = np.hstack([(points - end)[:, normal != 0] / normal[normal != 0] for end in self.box])
        for index in np.flatnonzero(clipped @ normal > room):
            shifts = np.unique(np.append(kinks[index].clip(0), 0))[::-1]
            values = (points[index] - shifts[:, None] * normal).clip(*self.box) @ normal
            clipped[index] = (points[index] - np.interp(room, values, shifts) * normal).clip(*self.box)
        return clipped

    def _nearest(self, point: Array) -> Array:
        above, below = (
            Affine.columns(len(self.program.lower) + side + 2 * np.arange(self.size)) for side in (0, 1)
        )
        rows = Rows(Affine.columns(np.arange(self.size)) - above + below, point, point)
        found = minimize(
            self.program.extended([rows], np.zeros(2 * self.size)),
            (above + below).mapped(np.ones((1, self.size))),
        ).point
        assert found is not None  # the set is not empty
        return found[: self.size]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_highs"}

    @cached_property
    def _highs(self) -> HighsModel:
        return HighsModel(self.scaled, **LP_OPTIONS, dual_feasibility_tolerance=1e-10)

    @classmethod
    def of_program(
        cls, program: Program, size: int, names: Names = None, known: Array | None = None
    ) -> "Polyhedron":
        """The set of an LP's first columns. `known` says how much columns vary, where it is not NaN."""
        polyhedron = Polyhedron.__new__(Polyhedron)
        polyhedron.names = names
        polyhedron._adopt(program, size, known)
        return polyhedron

    def _adopt(self, program: Program, size: int, known: Array | None = None) -> None:
        """Take an LP as the set, choose its units, and find a box. `scaled` is the LP in those units."""
        if not size or (program.lower > program.upper).any():
            raise Error("The uncertainty set is empty. Give it parameters, each with lower <= upper.")
        self.program, self.size, own = program, size, slice(size)
        lower, upper = program.lower, program.upper
        if known is None or np.isnan(known).any():
            lower, upper = propagate(program.rows, lower, upper, program.integer)
            known = column_variation(
                program, upper - lower, np.clip(0.0, lower, upper), np.zeros(len(lower)), known
            )
        self._scale(program, lower, upper, known)
        self.worst_case(np.zeros(size))
        self.box = low, high = self.program.lower[own].copy(), self.program.upper[own].copy()
        loose = np.flatnonzero((high - low > LOOSE * known[own]) & (high > low))
        for sign, end in ((-1, low), (1, high)):
            for index in loose:
                end[index] = self.worst_case(sign * (np.arange(size) == index)).point[index]
        if len(loose):  # choose the units again, for the box that the LPs have found
            lower, upper = np.append(low, lower[size:]), np.append(high, upper[size:])
            known[loose] = np.where(high > low, high - low, known[own])[loose]
            room = np.full(program.width, np.inf)
            room[loose] = known[loose]
            near = np.maximum(program.lower, lower - room), np.minimum(program.upper, upper + room)
            self._scale(Program(program.rows, *near, program.integer), lower, upper, known)
        self.extent = np.minimum(known[own], high - low)

    def _scale(self, program: Program, lower: Array, upper: Array, variation: Array) -> None:
        units = column_units(np.clip(0.0, lower, upper), variation)
        self.scaling = Scaling.for_columns(program, np.zeros(program.width), *units, variation)
        self.scaled = self.scaling.program(program)
        vars(self).pop("_highs", None)


def image(program: Program, scenario: Affine, lower: Array, upper: Array, names: Names = None) -> Polyhedron:
    """The values within a box that `scenario` takes over an LP whose columns are scaled."""
    size = len(scenario)
    old = Affine.columns(size + np.arange(program.width))
    link = Rows.between(0, Affine.columns(np.arange(size)) - scenario.of(old), 0)
    rows = replace(program.rows, body=program.rows.body.of(old))
    whole = Program(link, lower, upper, np.zeros(size, bool)).extended([rows], program.lower, program.upper)
    steps = scenario.row_max(abs(scenario.weight.data))
    return Polyhedron.of_program(
        whole, size, names, np.append(np.where(steps, steps, 1.0), np.ones(program.width))
    )
