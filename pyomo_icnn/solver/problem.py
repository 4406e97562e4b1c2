"""A linear host model with networks in it, as plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from ..formulation import Program
from ..network import Affine, Array, Network, Sides, is_linear_use, needed_sides

FEASIBILITY = 1e-6  # per unit of a row's terms


@dataclass(frozen=True, eq=False)
class Use:
    """The columns `results` relate to `network(inputs)` as `sides` says."""

    network: Network
    sides: Sides
    inputs: Affine
    results: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise `cost @ columns + offset` over the host's rows and the uses."""

    host: Program
    cost: Array
    offset: float
    uses: tuple[Use, ...]

    @property
    def width(self) -> int:
        return len(self.cost)

    @cached_property
    def objective(self) -> Affine:
        return Affine.dense(self.cost[None], np.array([self.offset]))

    def value(self, point: Array) -> float:
        return float(self.cost @ point + self.offset)

    @cached_property
    def stages(self) -> list[list[int]]:
        """The uses in groups that share a network, each after all the groups that feed it."""
        owner = np.full(self.width, -1)
        for index, use in enumerate(self.uses):
            owner[use.results] = index
        feeders = {
            i: set(owner[use.inputs.weight.indices].tolist()) - {-1} for i, use in enumerate(self.uses)
        }
        sorter = TopologicalSorter(feeders)
        stages: list[list[int]] = []
        sorter.prepare()
        while ready := sorter.get_ready():
            groups: dict[int, list[int]] = {}
            for index in ready:
                groups.setdefault(id(self.uses[index].network), []).append(index)
            stages += groups.values()
            sorter.done(*ready)
        return stages

    def in_order(self) -> Iterator[int]:
        return (index for stage in self.stages for index in stage)

    @cached_property
    def pressure(self) -> Sides:
        """Per column: whether something gains from it being lower than it should be, or higher.

        A result needs its lower side only under the first, and its upper side only under the second.
        """
        host = self.host
        pressure = Sides(
            (self.cost > 0) | np.isfinite(host.upper) | host.integer,
            (self.cost < 0) | np.isfinite(host.lower) | host.integer,
        )
        Sides(np.isfinite(host.rows.upper), np.isfinite(host.rows.lower)).pass_through(
            host.rows.body, pressure
        )
        is_result = np.zeros(self.width, bool)
        for use in self.uses:
            is_result[use.results] = True
        for use in (self.uses[index] for index in reversed(list(self.in_order()))):
            if is_result[use.inputs.weight.indices].any():
                needs = needed_sides(use.network, _under(use, pressure))
                Sides(*(side[: len(use.inputs)] for side in needs)).pass_through(use.inputs, pressure)
        return pressure

    @cached_property
    def binding(self) -> list[Sides]:
        """Per use, the sides that can bind. The others can be dropped and restored by `settled`."""
        return [_under(use, self.pressure) for use in self.uses]

    @cached_property
    def is_convex(self) -> bool:
        return all(
            is_linear_use(use.network, sides) for use, sides in zip(self.uses, self.binding, strict=True)
        )

    @cached_property
    def sides(self) -> Sides:
        """Per column, the sides that its use states; none for a column that is no result."""
        sides = Sides(*np.zeros((2, self.width), bool))
        for use in self.uses:
            sides.lower[use.results], sides.upper[use.results] = use.sides
        return sides

    @cached_property
    def exact(self) -> Array:
        """The results that lose nothing by being equal to their networks."""
        (lower, upper), pressure = self.sides, self.pressure
        return (lower | upper) & (lower | ~pressure.lower) & (upper | ~pressure.upper)

    def settled(self, point: Array, *, all_exact: bool = False) -> Array:
        """The point with each result at its true value, or as near as its relation and the host allow."""
        point = point.copy()
        for network, inputs, results in self._batches:
            true = network.logits(inputs(point).reshape(len(results), -1))
            above = self.sides.lower[results] & ~self.sides.upper[results]
            nearest = np.where(above, np.maximum(point[results], true), np.minimum(point[results], true))
            point[results] = true if all_exact else np.where(self.exact[results], true, nearest)
        return point

    def is_feasible(self, point: Array) -> bool:
        """Whether a settled point meets the host's rows, bounds and integrality."""
        host, room = self.host, FEASIBILITY * (1 + abs(point))
        return bool(
            (host.rows.excess(point) <= self._row_sizes(room) + 1e-9).all()
            and (np.maximum(host.lower - point, point - host.upper) <= room).all()
            and (abs(point - point.round())[host.integer] <= FEASIBILITY).all()
        )

    @cached_property
    def _row_sizes(self) -> Affine:
        return Affine(abs(self.host.rows.body.weight), np.zeros(len(self.host.rows)))

    @cached_property
    def _batches(self) -> list[tuple[Network, Affine, Array]]:
        stages = ([self.uses[index] for index in stage] for stage in self.stages)
        return [
            (
                uses[0].network,
                Affine.stack([use.inputs for use in uses]),
                np.array([use.results for use in uses]),
            )
            for uses in stages
        ]


def _under(use: Use, pressure: Sides) -> Sides:
    return Sides(use.sides.lower & pressure.lower[use.results], use.sides.upper & pressure.upper[use.results])
