"""Bounds on a period over boxes of its states and actions. Such a box is called a move.

Planes under and over each result turn the period's cost and rows into an LP over `x` and the auxiliaries.
Its duals add the rows to the cost. That sum gets a plane of its own, in which the results' errors cancel.
"""

import numpy as np

from ...network import Array, Relaxation
from ..search.enclosure import both_sides, bounds_of, phases_between
from ..search.node_lps import SLACK, batched_simplex
from ..tree import Nodes
from .period import least
from .tube import Section

PADDING = 1e-9  # around the next states, for rounding
SMALLEST = 1e-7  # a width that is not worth halving, as a share of the first


class MoveBounds:
    """Bounds the moves of one period. A batch of moves has these arrays:

    lower, upper: The box of `x`.
    phases: Per unit, 1 if it is on in the whole box, -1 if it is off, and otherwise 0.
    bound: On the period's cost; infinite if the move is infeasible.
    next_lower, next_upper: A box around the next states.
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
        move = {"lower": self.lower[x], "upper": self.upper[x], "phases": phases, "bound": np.array(-np.inf)}
        return {name: array[None].copy() for name, array in move.items()}

    def __call__(self, moves: Nodes) -> Nodes:
        """The moves with all their arrays, from their boxes and the phases and bounds of their parents."""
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
        bound = np.maximum(bound, self._summed_bound(relaxation, duals, point[:, :n], box))

        sides = self._under(np.vstack([period.next_state, -period.next_state]), planes)
        next_lower, next_upper = np.split(least(sides, box[0][:, None], box[1][:, None]) - PADDING, 2, axis=1)
        harm = self._harm(sides, upper - lower)
        fractional = (abs(point[:, :n] - point[:, :n].round()) > 1e-6) & period.integer[:n]
        return {
            "lower": lower,
            "upper": upper,
            "phases": phases_between(period.network, relaxation.low, relaxation.high),
            "bound": np.maximum(bound, moves["bound"]),
            "next_lower": next_lower,
            "next_upper": -next_upper,
            "x": point[:, :n],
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

    def _summed_bound(self, relaxation: Relaxation, duals: Array, x: Array, box: list[Array]) -> Array:
        """The least value of the cost plus the rows times their duals, under two planes of its own."""
        period, best = self.period, np.full(len(x), -np.inf)
        summed = duals @ self._functions
        summed[:, -1] -= SLACK * duals[:, 1:].sum(axis=1)
        for at in (None, x):
            slopes, constants = relaxation.planes(summed[:, period.results], np.arange(len(x)), at)
            under = np.delete(summed, period.results, axis=1)
            under[:, period.x] += slopes
            best = np.maximum(best, least(under, *box) + constants)
        return np.where(duals[:, 0] > 0, best, -np.inf)

    def _harm(self, sides: Array, widths: Array) -> Array:
        """How much each width of `x` blurs the state, the next state and the network."""
        period, (before, after) = self.period, self._weights
        rates = np.tile(after, 2) / 2 @ abs(sides[..., period.x])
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
