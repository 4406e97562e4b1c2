"""A dense dual simplex for a batch of nodes at once, each from its parent's tableau.

The variables are the LP's columns, its rows and the objective. A tableau gives the basic ones in terms of
the others. Bounds are computed afresh from the root's tableau, so they hold whatever happens to the pivots.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...backends import Program
from ...network import Affine, Array

FEASIBLE, PIVOT, TIE, ROUNDING = 1e-8, 1e-7, 1e-9, 1e-12  # for variables scaled to a range of about 1
# What is kept of each variable. One that is not basic has a reduced cost as its price, and a way in which
# it can leave its bound: 1, -1 or 0.
VALUE, LOWER, UPPER, NAME, PRICE, WAY = range(6)


@dataclass(frozen=True, eq=False)
class Tableau:
    table: Array  # its first row is the objective
    state: Array  # a column for each basic variable, then for each of the others

    @classmethod
    def of(cls, table: Array, state: Array) -> "Tableau":
        state = state.copy()
        state[PRICE, : len(table)] = np.vecdot(table, table) + 1
        return cls(table, state)


class Solved(NamedTuple):
    """Per node. A `bound` is proved; the point and the rows' duals may be those of an unfinished solve."""

    bound: Array
    point: Array
    duals: Array
    start: Array  # for its children, or None if the solve ended above the cutoff


class Tableaux:
    """Solves an LP under other bounds on the columns `branched`, given its optimal basis from HiGHS."""

    def __init__(
        self, program: Program, objective: Affine, basis: tuple[Array, Array], branched: Array
    ) -> None:
        self.width, rows, self.branched = len(program.lower), program.rows, branched
        body = Affine.stack([rows.body, objective])
        matrix, span = body.matrix(self.width).toarray(), program.upper - program.lower
        span = np.where((span > 1e-6) & (span < 1e6), span, 1.0)
        self.scale = np.concatenate([span, abs(matrix * span).max(axis=1).clip(1e-6)])
        self.lower = np.concatenate([program.lower, rows.lower, [-np.inf]]) / self.scale
        self.upper = np.concatenate([program.upper, rows.upper, [np.inf]]) / self.scale
        system = np.column_stack([np.hstack([matrix, -np.eye(len(body))]) * self.scale, body.bias])

        is_basic, is_at_upper = basis
        basic, idle = np.append(len(is_basic), np.flatnonzero(is_basic)), np.flatnonzero(~is_basic)
        fixed = idle[self.lower[idle] == self.upper[idle]][: len(idle) - 1]  # a table needs a column
        system[:, -1] += system[:, fixed] @ self.lower[fixed]
        idle = np.setdiff1d(idle, fixed)
        table = np.linalg.solve(system[:, basic], -system[:, np.append(idle, -1)])
        self.table, self.constants, self.order = table[:, :-1], table[:, -1], np.append(basic, idle)
        at_upper = is_at_upper[idle]
        resting = np.where(at_upper, self.upper[idle], self.lower[idle])
        state, m = np.zeros((6, len(self.order))), len(basic)
        state[VALUE, m:] = np.where(np.isfinite(resting), resting, 0.0)
        state[VALUE, :m] = self.table @ state[VALUE, m:] + self.constants
        state[PRICE, m:], state[WAY, m:] = self.table[0], (1 - 2 * at_upper) * np.isfinite(resting)
        state[NAME] = self.order
        self.root = Tableau.of(self.table, state)
        self.pivots = 8 + m // 8  # a node that needs more is split as it stands

    def __call__(self, starts: Array, lower: Array, upper: Array, cutoff: float) -> Solved:
        places = {start: place for place, start in enumerate(dict.fromkeys(starts))}  # siblings share one
        tables, parents = np.array([start.table for start in places]), np.array([*map(places.get, starts)])
        state = np.stack([start.state for start in starts], axis=1)
        count, m, unit = len(starts), len(self.table), self.scale[-1]
        low, high = np.tile(self.lower, (count, 1)), np.tile(self.upper, (count, 1))
        low[:, self.branched], high[:, self.branched] = np.array([lower, upper]) / self.scale[self.branched]
        offsets = len(self.scale) * np.arange(count)[:, None]
        names = offsets + state[NAME].astype(int)
        state[LOWER], state[UPPER] = low.take(names), high.take(names)
        basic, others = state[:, :, :m], state[:, :, m:]
        others[WAY] *= others[LOWER] < others[UPPER]
        moves = others[VALUE].clip(others[LOWER], others[UPPER]) - others[VALUE]
        node, moved = np.nonzero(abs(moves) > TIE)
        np.add.at(basic[VALUE], node, tables[parents[node], :, moved] * moves[node, moved, None])
        others[VALUE] += moves
        updates, taken, is_ray = _pivot(tables, parents, state, self.pivots, cutoff / unit)

        names, values, prices = offsets + state[NAME].astype(int), low.copy(), np.zeros(low.shape)
        values.ravel()[names], prices.ravel()[names] = state[VALUE], state[PRICE]
        least = self._least(prices, ~is_ray, low, high)
        children = np.full(count, None)
        for i in np.flatnonzero(~is_ray & (basic[VALUE][:, 0] * unit <= cutoff)).tolist():
            change = updates[i, : taken[i], :m].T @ updates[i, : taken[i], m:]
            children[i] = Tableau.of(np.subtract(tables[parents[i]], change, out=change), state[:, i])
        return Solved(
            np.where(is_ray, np.where(least > FEASIBLE, np.inf, -np.inf), least * unit),
            values[:, : self.width] * self.scale[: self.width],
            prices[:, self.width : -1] * (unit / self.scale[self.width : -1]),
            children,
        )

    def _least(self, prices: Array, with_objective: Array, low: Array, high: Array) -> Array:
        """The least objective, or 0 without it, that these multipliers of the root's rows prove."""
        own = prices[:, self.order[: len(self.table)]]
        weights = np.outer(with_objective, np.eye(1, len(self.table))) - own
        factors = np.hstack([own, weights @ self.table])
        ends = np.where(factors > 0, low[:, self.order], high[:, self.order])
        ends[np.isinf(ends) & (abs(factors) <= 10 * TIE)] = 0.0
        least = np.vecdot(factors, ends) + weights @ self.constants - ROUNDING * abs(own).sum(axis=1)
        return np.where(least < np.inf, least, -np.inf)  # after an overflow, nothing is proved


def _pivot(
    tables: Array, parents: Array, state: Array, most: int, cutoff: float
) -> tuple[Array, Array, Array]:
    """Pivot each node until it is feasible, infeasible or above the cutoff, and update `state`.

    The tables stay as they are: pivot k of node i subtracts the outer product of the two halves of
    `updates[i, k]`. Return those, how many each node has, and which ended in a ray of the dual.
    A basic variable's price is its squared length until the end, and then its share of that ray.
    """
    count, m = len(parents), tables.shape[1]
    updates = np.empty((count, most, state.shape[2]))
    taken, is_ray = np.zeros(count, int), np.zeros(count, bool)
    now, active, each = state.copy(), np.arange(count), np.arange(count)
    for k in range(most + 1):
        basic, others = now[:, :, :m], now[:, :, m:]
        excess = np.maximum(basic[LOWER] - basic[VALUE], basic[VALUE] - basic[UPPER])
        np.maximum(excess, 0.0, out=excess)
        r = (excess * excess / basic[PRICE]).argmax(axis=1)
        leaving, made = basic[:, each, r], updates[active, :k]
        need = np.minimum(np.maximum(leaving[VALUE], leaving[LOWER]), leaving[UPPER]) - leaving[VALUE]
        way = np.sign(need)
        row = tables[parents, r] - (made[each, :, r][:, None] @ made[:, :, m:])[:, 0]
        push = row * others[WAY] * way[:, None] - PIVOT
        q = (push / (abs(others[PRICE]) + TIE)).argmax(axis=1)
        column = tables[parents, :, q] - (made[each, :, m + q][:, None] @ made[:, :, :m])[:, 0]
        unsolved = (abs(need) > FEASIBLE) & (basic[VALUE][:, 0] <= cutoff)
        going = unsolved & (push[each, q] > 0) & (k < most)
        if not going.all():
            done, ray = ~going, unsolved & ~going & (k < most)
            basic[PRICE][done] = 0.0
            if ray.any():
                basic[PRICE][ray, r[ray]], others[PRICE][ray] = way[ray], -way[ray, None] * row[ray]
                is_ray[active[ray]] = True
            state[:, active[done]], taken[active[done]] = now[:, done], k
            if not going.any():
                break
            now, leaving = now[:, going], leaving[:, going]
            active, parents, r, q = active[going], parents[going], r[going], q[going]
            need, way, row, column = need[going], way[going], row[going], column[going]
            each, basic, others = each[: len(active)], now[:, :, :m], now[:, :, m:]

        pivot, entering = row[each, q], others[:, each, q]
        step, length = need / pivot, leaving[PRICE] / pivot**2
        row[each, q] -= 1
        row /= pivot[:, None]
        basic[VALUE] += column * step[:, None]
        np.maximum(basic[PRICE], column * column * length[:, None], out=basic[PRICE])
        others[PRICE] -= entering[PRICE][:, None] * row
        column[each, r] += 1
        updates[active, k, :m], updates[active, k, m:] = column, row
        leaving[VALUE] += need
        leaving[PRICE], leaving[WAY] = entering[PRICE] / pivot, way * (leaving[LOWER] < leaving[UPPER])
        entering[VALUE] += step
        entering[PRICE] = np.maximum(length, 1.0)
        basic[:, each, r], others[:, each, q] = entering, leaving
    return updates, taken, is_ray
