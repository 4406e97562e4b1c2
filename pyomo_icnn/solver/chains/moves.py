"""Bounds on a period over boxes of its states and actions. Such a box is called a move.

Planes under and over each result turn the period's cost and rows into an LP over `x` and the auxiliaries.
Its duals add the rows to the cost. That sum gets a plane of its own, in which the results' errors cancel.
"""

from collections.abc import Iterator

import numpy as np

from ...network import Array, Relaxation
from ..search.enclosure import both_sides, bounds_of, phases_between
from ..search.node_lps import SLACK, batched_simplex
from ..tree import Nodes
from .period import least
from .tube import Section

ON_RESULTS = 0.5  # what the range of a result counts, where that of a state counts 1
PADDING = 1e-9  # around the next states, for rounding
SMALLEST = 1e-7  # a width that is not worth halving, as a share of the first


class MoveBounds:
    """Bounds the moves of one period. A batch of moves has these arrays:

    lower, upper: The box of `x`.
    phases: Per unit, 1 if it is on in the whole box, -1 if it is off, and otherwise 0.
    cost: A function of `x` under the period's cost; infinite if the move is infeasible.
    next_planes: Functions of `x` under each entry of the next state, and then under each one negated.
    next_lower, next_upper: A box around the next states.
    slack: How far the cost's plane is from exact in the middle of the box.
    x: Where the LP has its minimum.
    split, size: The entry of `x` whose width does most harm, and a measure of all such harm.

    Args:
        section: The period, and where it is searched.
        cost: A function of its variables.
        weights: How much a unit counts of each entry of the state, and of the next state.
    """

    def __init__(self, section: Section, cost: Array, weights: tuple[Array, Array]) -> None:
        self.period = period = section.period
        self.lower, self.upper = lower, upper = section.lower.copy(), section.upper.copy()
        self._weights, self._root, at = weights, section.bounds, period.results
        low, high = self._root.logits()
        units = np.eye(len(lower) + 1)[at]
        limits = np.vstack([units, -units])
        limits[:, -1] = np.append(-upper[at], lower[at])
        self._rows = np.vstack([period.rows, limits[np.append(upper[at] < high, lower[at] > low)]])
        lower[at], upper[at] = np.maximum(lower[at], low), np.minimum(upper[at], high)
        self._functions = np.vstack([cost, self._rows])
        self._bound_auxiliaries(cost)

    @property
    def is_finite(self) -> bool:
        """Whether every variable is bounded, as the LPs need."""
        return bool(np.isfinite([self.lower, self.upper]).all())

    def root(self) -> Nodes:
        """The one move that covers the whole period, not yet bounded."""
        x, phases = self.period.x, phases_between(self.period.network, self._root.low, self._root.high)
        move = {"lower": self.lower[x], "upper": self.upper[x], "phases": phases}
        return {name: array[None].copy() for name, array in move.items()}

    def __call__(self, moves: Nodes) -> Nodes:
        """The moves with all their arrays, from their boxes and the phases of their parents."""
        period, lower, upper = self.period, moves["lower"], moves["upper"]
        count, n = lower.shape
        relaxation = Relaxation(period.network, lower, upper, bounds_of(moves["phases"]))
        signs = both_sides(period.network.n_logits)
        slopes, constants = relaxation.planes(np.tile(signs, (count, 1)), np.arange(count).repeat(len(signs)))
        planes = np.column_stack([slopes, constants]).reshape(count, len(signs), n + 1)
        box = [
            np.hstack([ends, np.tile(others[period.auxiliaries], (count, 1))])
            for ends, others in ((lower, self.lower), (upper, self.upper))
        ]
        under = self._under(self._functions, planes)
        bound, point, duals = batched_simplex(under[..., :-1], under[..., -1], *box)
        duals[duals[:, 0] == 0] = np.eye(1, duals.shape[1])  # a ray
        x, summed = point[:, :n], duals @ self._functions
        costs = np.stack([np.einsum("bp,bpc->bc", duals, under), *self._own_planes(relaxation, summed, x)], 1)
        best = costs[np.arange(count), least(costs, box[0][:, None], box[1][:, None]).argmax(axis=1)]
        constants = least(best[:, n:], box[0][:, n:], box[1][:, n:]) - SLACK * duals[:, 1:].sum(axis=1)

        sides = self._under(np.vstack([period.next_state, -period.next_state]), planes)
        sides = np.delete(sides, period.auxiliaries, axis=2)  # on which no next state depends
        next_lower, next_upper = np.split(least(sides, lower[:, None], upper[:, None]) - PADDING, 2, axis=1)
        harm = self._harm(sides, planes, upper - lower)
        fractional = (abs(x - x.round()) > 1e-6) & period.integer[:n]
        apart = -np.add(*np.split(least(planes, *[(lower + upper)[:, None] / 2] * 2), 2, axis=1))
        return {
            "lower": lower,
            "upper": upper,
            "phases": phases_between(period.network, relaxation.low, relaxation.high),
            "cost": np.column_stack([best[:, :n], np.where(bound < np.inf, constants, np.inf)]),
            "next_planes": sides,
            "next_lower": next_lower,
            "next_upper": -next_upper,
            "slack": np.vecdot(abs(summed[:, period.results]), apart.clip(0)) / 2,
            "x": x,
            "split": np.where(fractional, np.inf, harm).argmax(axis=1) if n else np.zeros(count, int),
            "size": harm.sum(axis=1) + fractional.any(axis=1),
        }

    def _under(self, functions: Array, planes: Array) -> Array:
        """Per move, functions of `x` and the auxiliaries that lie under some functions of `v`."""
        period, on_results = self.period, functions[:, self.period.results]
        through = np.hstack([on_results, -on_results]).clip(0) @ planes
        under = np.tile(np.delete(functions, period.results, axis=1), (len(planes), 1, 1))
        under[..., period.x] += through[..., :-1]
        under[..., -1] += through[..., -1]
        return under

    def _own_planes(self, relaxation: Relaxation, functions: Array, x: Array) -> Iterator[Array]:
        """The same for one function per move, by planes of its own: a plain one, and the best at x."""
        period = self.period
        for at in (None, x):
            slopes, constants = relaxation.planes(functions[:, period.results], np.arange(len(x)), at)
            under = np.delete(functions, period.results, axis=1)
            under[:, period.x] += slopes
            under[:, -1] += constants
            yield under

    def _harm(self, sides: Array, planes: Array, widths: Array) -> Array:
        """How much each width of `x` blurs the state, and the next state or the results."""
        period, (before, after) = self.period, self._weights
        rates = np.tile(after, 2) / 2 @ abs(sides[..., period.x])
        of_results = ON_RESULTS / np.maximum((self.upper - self.lower)[period.results], 1e-6)
        rates = np.maximum(rates, np.tile(of_results, 2) / 2 @ abs(planes[..., period.x]))
        rates[:, period.state] += before
        shares = widths / np.maximum((self.upper - self.lower)[period.x], 1e-300)
        return np.where(shares > SMALLEST, rates * widths + 0.02 * shares, 0.0)

    def _bound_auxiliaries(self, cost: Array) -> None:
        """An auxiliary that costs something need not be larger than some row can make it, and vice versa."""
        for at in range(len(self.lower))[self.period.auxiliaries]:
            others = self._rows * (np.arange(len(cost)) != at)
            rates, most = self._rows[:, at], -least(-others, self.lower, self.upper)
            limits = most / -np.where(rates == 0, 1.0, rates)
            if cost[at] >= 0:
                self.upper[at] = min(self.upper[at], limits[rates < 0].max(initial=self.lower[at]))
            if cost[at] <= 0:
                self.lower[at] = max(self.lower[at], limits[rates > 0].min(initial=self.upper[at]))
