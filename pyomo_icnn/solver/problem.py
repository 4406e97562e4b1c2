"""A linear host model with groups of network copies in it, as plain arrays.

A nonlinear term of the user's model is a copy too, of a network with one operation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..backends import Program
from ..errors import Error
from ..network import Affine, Array, Network, Sides, is_convex_use, is_smooth_use, needed_sides

FEASIBILITY = 1e-6  # on a scaled row or bound, so a share of how much it varies
ROUNDING = 1e-13  # relative to the terms of a row
USUAL_WEIGHTS = 0.1, 10.0  # the range of a first layer's largest, on scaled inputs


@dataclass(frozen=True, eq=False)
class Group:
    """Copies of one network: the columns `results[c]` relate to `network(inputs of copy c)`.

    Attributes:
        network: What all the copies share.
        sides: Per logit, whether a result must be at least its true value, and whether at most.
        inputs: Functions of the host's columns: those of the first copy, then of the second, and so on.
        results: Columns, with the shape (copies, logits).
        is_term: Whether the copies are terms of the host. Those share a form, but need not share units.
    """

    network: Network
    sides: Sides
    inputs: Affine
    results: Array
    is_term: bool = False

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, copies: Array) -> "Group":
        """The copies with these numbers."""
        n = self.network.n_inputs
        rows = (n * copies[:, None] + np.arange(n)).ravel()
        return replace(self, inputs=self.inputs[rows], results=self.results[copies])

    def __iter__(self) -> Iterator["Group"]:
        """Each copy as a group of its own."""
        return (self[np.array([copy])] for copy in range(len(self)))

    @cached_property
    def entry_copies(self) -> Array:
        """The copy that each coefficient of `inputs` belongs to."""
        return self.inputs.entry_rows // max(self.network.n_inputs, 1)

    @cached_property
    def is_convex(self) -> bool:
        """Whether the copies are convex sets, so that every tangent is a valid cut."""
        return is_convex_use(self.network, self.sides)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether the copies need a smooth unit, and so cannot be written as a MIP."""
        return is_smooth_use(self.network, self.sides)

    @cached_property
    def input_weights(self) -> Array:
        """In a scaled problem, how much each input matters: a guide to branching that compares across groups.

        Terms and trees take their arguments in the user's units, so their weights say nothing. A ReLU's may
        be large or small only for the next layer to undo it.
        """
        weights = self.network.input_weights
        if self.is_term or self.network.has_jumps or not weights.any():
            return np.sign(weights)
        return weights * (np.clip(weights.max(), *USUAL_WEIGHTS) / weights.max())

    def input_values(self, point: Array) -> Array:
        """The inputs at a point of the host, a row per copy."""
        return self.inputs(point).reshape(len(self), -1)

    def input_box(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Bounds on the inputs over a box of the host, a row per copy."""
        low, high = self.inputs.interval(lower, upper)
        return low.reshape(len(self), -1), high.reshape(len(self), -1)


@dataclass(frozen=True, eq=False)
class HostProblem:
    """Minimise `cost @ columns + offset` over the host's rows and the groups."""

    host: Program
    cost: Array
    offset: float
    groups: tuple[Group, ...]

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.cost)

    @cached_property
    def objective(self) -> Affine:
        """The cost and the offset as one function."""
        return Affine.dense(self.cost[None], np.array([self.offset]))

    def value(self, point: Array) -> float:
        """The objective at a point."""
        return float(self.cost @ point + self.offset)

    @cached_property
    def sides(self) -> Sides:
        """Per column, the sides that its group states; none for a column that is no result."""
        sides = Sides(*np.zeros((2, self.width), bool))
        for group in self.groups:
            sides.lower[group.results], sides.upper[group.results] = group.sides
        return sides

    @cached_property
    def is_result(self) -> Array:
        """Which columns stand for a network's values."""
        return self.sides.lower | self.sides.upper

    @cached_property
    def stages(self) -> list[Group]:
        """The groups, cut up and ordered so that no copy comes before one whose result it takes."""
        pending = self.is_result.copy()
        stages: list[Group] = []
        waiting = [np.ones(len(group), bool) for group in self.groups]
        while any(copies.any() for copies in waiting):
            done = len(stages)
            for group, copies in zip(self.groups, waiting, strict=True):
                ready = copies.copy()
                ready[group.entry_copies[pending[group.inputs.weight.indices]]] = False
                if ready.any():
                    stages.append(group if ready.all() else group[np.flatnonzero(ready)])
                    pending[stages[-1].results], copies[ready] = False, False
            if len(stages) == done:
                raise Error("A block's inputs depend on its own outputs. Tie a new variable to them instead.")
        return stages

    @cached_property
    def locks(self) -> Sides:
        """Per column: whether something gains from it being lower than it should be, or higher.

        A result needs its lower side only under the first, and its upper side only under the second.
        """
        host = self.host
        locks = Sides(
            (self.cost > 0) | np.isfinite(host.upper) | host.integer,
            (self.cost < 0) | np.isfinite(host.lower) | host.integer,
        )
        Sides(np.isfinite(host.rows.upper), np.isfinite(host.rows.lower)).pass_through(host.rows.body, locks)
        for stage in reversed(self.stages):
            if self.is_result[stage.inputs.weight.indices].any():
                for group in _by_locked_sides(stage, locks):
                    needs, n = needed_sides(group.network, group.sides), group.network.n_inputs
                    Sides(*(np.tile(side[:n], len(group)) for side in needs)).pass_through(
                        group.inputs, locks
                    )
        return locks

    @cached_property
    def binding(self) -> list[Group]:
        """The stages with only the copies and sides that can bind. `settled` restores the others."""
        return [group for stage in self.stages for group in _by_locked_sides(stage, self.locks)]

    @cached_property
    def is_convex(self) -> bool:
        """Whether it is convex but for the host's integers."""
        return all(group.is_convex for group in self.binding)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether a smooth unit can bind, so that it cannot be written as a MIP."""
        return any(group.is_smooth for group in self.binding)

    @property
    def has_jumps(self) -> bool:
        """Whether a network that can bind is discontinuous."""
        return any(group.network.has_jumps for group in self.binding)

    @property
    def has_terms(self) -> bool:
        """Whether the host has nonlinear terms."""
        return any(group.is_term for group in self.groups)

    @cached_property
    def exact(self) -> Array:
        """The results that lose nothing by being equal to their networks."""
        (lower, upper), locks = self.sides, self.locks
        return self.is_result & (lower | ~locks.lower) & (upper | ~locks.upper)

    @np.errstate(invalid="ignore", over="ignore")
    def settled(self, point: Array, *, all_exact: bool = False) -> Array:
        """The point with each result at its true value, or as near as its relation and the host allow."""
        point = point.copy()
        for stage in self.stages:
            true, given = stage.network.logits(stage.input_values(point)), point[stage.results]
            nearest = np.where(stage.sides.upper, np.fmin(given, true), np.fmax(given, true))
            point[stage.results] = true if all_exact else np.where(self.exact[stage.results], true, nearest)
        return point

    def is_feasible(self, point: Array) -> bool:
        """Whether a settled point of a scaled problem meets the host's rows, bounds and integrality."""
        host, rounding = self.host, ROUNDING * abs(point)
        return bool(
            np.isfinite(point).all()  # a term is NaN or infinite outside its domain
            and (host.rows.excess(point) <= FEASIBILITY + self._coefficient_sizes @ rounding).all()
            and (np.maximum(host.lower - point, point - host.upper) <= FEASIBILITY + rounding).all()
            and (abs(point - point.round())[host.integer] <= FEASIBILITY).all()
        )

    @cached_property
    def _coefficient_sizes(self) -> Array:
        return abs(self.host.rows.body.matrix(self.width))


def _by_locked_sides(group: Group, locks: Sides) -> list[Group]:
    """The copies with only their sides that can bind, in groups that agree on those."""
    kept = np.hstack([side & lock[group.results] for side, lock in zip(group.sides, locks, strict=True)])
    if (kept == kept[0]).all():
        return [replace(group, sides=Sides(*np.split(kept[0], 2)))] if kept.any() else []
    kinds, kind = np.unique(kept, axis=0, return_inverse=True)
    return [
        replace(group[np.flatnonzero(kind.ravel() == index)], sides=Sides(*np.split(sides, 2)))
        for index, sides in enumerate(kinds)
        if sides.any()
    ]
