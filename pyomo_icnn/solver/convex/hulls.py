"""Cuts from the convex hull of each period with its own binaries.

The duals of the rows that join the periods give each period prices for its continuous columns x. For each
pattern c of its binaries z, let v(c) be the least of `prices @ x` over the period's rows and networks. Then

    prices @ x  >=  slopes @ z + constant

holds for any plane that lies under v at every pattern. The plane that is highest at the LP's z cuts deepest.

A table keeps a lower bound on each v(c). Only the patterns that hold the plane down are solved, and the
duals of each raise the bounds of all the others (Benders, 1962).
"""

import numpy as np
from scipy.sparse import csr_array

from ...backends import Program, Rows
from ...deadline import Deadline
from ...network import Affine, Array
from ..parallel import chunks
from .periods import Periods
from .simplex import minimize_all

# Prices are scaled so that `prices @ x` ranges over [0, 1] on a period's box. These are in those units.
IMPOSSIBLE = 4.0  # stands for v at a pattern that has no point
DEPTH = 1e-4  # a shallower cut is not worth a row
SAME_PRICES = 1e-4
TOLERANCE = 1e-4  # on the rows of a pattern's LP
CENTRING = 0.01  # z is moved so far to the middle, so that the plane is a facet
PATTERNS, PASSES = 12, 4  # solved at once for a period, and how often for one cut
ASCENT = 0.4  # of the step that would be right if the period were a ball that fills its box
BATCH_ENTRIES = 1 << 21


class Hulls:
    """What is known of each period's patterns, under its present prices.

    Attributes:
        least, is_solved, is_impossible: The table, with a row per period and a column per pattern.
        cheapest: Where v is reached, for each pattern that was solved.
        mixture: Per period, the mixture of those points that the last plane rests on.
    """

    def __init__(self, periods: Periods, program: Program, cost: Array) -> None:
        self.periods, k = periods, periods.binaries
        self.cost = cost
        self.joining = program.rows.body.scaled(periods.joining * 1.0).matrix(program.width)
        self.patterns = (np.arange(2**k)[:, None] >> np.arange(k) & 1).astype(float)
        self.lower, self.upper = periods.lower[:, k:], periods.upper[:, k:]
        self.is_joined = (periods.gathered(abs(self.joining).sum(axis=0))[:, k:] > 0) & (
            self.lower < self.upper
        )
        self.prices, self.mixture = np.zeros((2, *self.lower.shape))
        self.least = np.zeros((len(periods), 2**k))
        self.cheapest = np.zeros((*self.least.shape, self.lower.shape[1]))
        self.is_solved = np.zeros(self.least.shape, bool)
        self.is_impossible = (1 - periods.upper[:, :k]) @ self.patterns.T > 0
        self.is_impossible |= periods.lower[:, :k] @ (1 - self.patterns.T) > 0

    def cuts(self, point: Array, duals: Array, deadline: Deadline) -> Rows:
        """Cuts that the LP's point breaks, at most two for each period, given the duals of its rows."""
        periods, k = self.periods, self.periods.binaries
        values = periods.gathered(point)
        some = np.flatnonzero((abs(values - values.round())[:, :k] > 1e-5).any(axis=1))
        prices = periods.gathered(self.cost - duals[: len(periods.joining)] @ self.joining)[:, k:]
        first = self._cuts(some, prices[some], values[some], deadline)

        # The LP may meet that cut and still lie outside the hull. The depth of a cut then grows as its
        # prices move along the difference between the mixture and the LP's point.
        some = some[self.is_joined[some].any(axis=1)]
        radius = np.where(self.is_joined, (self.upper - self.lower) / 2, 0.0)[some]
        ascent = (self.mixture - values[:, k:])[some] * (radius > 0) / np.maximum(radius, 1e-9) ** 2
        step = ASCENT * np.linalg.norm(self.prices[some] * radius, axis=1, keepdims=True)
        return Rows.stack(
            [first, self._cuts(some, self.prices[some] + step * ascent, values[some], deadline)]
        )

    def _cuts(self, periods: Array, prices: Array, values: Array, deadline: Deadline) -> Rows:
        """Under these prices, the deepest cut of each of these periods, if its values break it."""
        k, width = self.periods.binaries, values.shape[1]
        self._reprice(periods, prices)
        planes = np.zeros((len(periods), k + 1))
        for part in chunks(len(periods), BATCH_ENTRIES // (PATTERNS * max(width**2, len(self.patterns)))):
            if deadline.left and len(periods):
                planes[part] = self._planes(periods[part], values[part, :k], deadline)
        rows = np.hstack([planes[:, :k], -self.prices[periods]])
        ceilings = -planes[:, k] - self._box_minimum(periods, self.prices[periods])
        broken = np.vecdot(rows, values) - ceilings > DEPTH
        return self._as_rows(periods[broken], rows[broken], ceilings[broken])

    def _box_minimum(self, periods: Array, prices: Array) -> Array:
        return np.minimum(prices * self.lower[periods], prices * self.upper[periods]).sum(axis=1)

    def _reprice(self, periods: Array, prices: Array) -> None:
        """Take new prices, and lower the table by the most that the change can gain."""
        widths, old = (self.upper - self.lower)[periods], self.prices[periods]
        prices = prices * (widths > 0) / np.maximum(np.vecdot(abs(prices), widths), 1e-9)[:, None]
        has_changed = np.vecdot(abs(prices - old), widths) > SAME_PRICES
        periods, prices, old = periods[has_changed], prices[has_changed], old[has_changed]
        change = self._box_minimum(periods, old) + self._box_minimum(periods, prices - old)
        self.least[periods] += (change - self._box_minimum(periods, prices))[:, None]
        self.least[periods] = self.least[periods].clip(0)
        self.prices[periods], self.is_solved[periods] = prices, False

    def _planes(self, periods: Array, z: Array, deadline: Deadline) -> Array:
        """The slopes and the constant of a plane under v that is high at z, for each of these periods."""
        z = z + CENTRING * (0.5 - z)
        slack = z @ (1 - self.patterns.T) + (1 - z) @ self.patterns.T  # at first, the distance from z
        planes, going = np.zeros((len(periods), z.shape[1] + 1)), np.arange(len(periods))
        for _ in range(PASSES):
            some = periods[going]
            slack[(self.is_solved | self.is_impossible)[some]] = np.inf
            nearest = np.argsort(slack, axis=1)[:, :PATTERNS]
            is_wanted = np.isfinite(np.take_along_axis(slack, nearest, 1))
            if is_wanted.any():
                self._solve(some[np.nonzero(is_wanted)[0]], nearest[is_wanted])
            planes[going], slack = self._highest_planes(some, z[going])
            may_rise = ((slack < 1e-6) & ~(self.is_solved | self.is_impossible)[some]).any(axis=1)
            going, slack = going[may_rise], slack[may_rise]
            if not len(going) or not deadline.left:
                break
        return planes

    def _solve(self, periods: Array, patterns: Array) -> None:
        """Find v at a pattern of each of these periods, and raise the table."""
        found = minimize_all(
            self.prices[periods],
            self.lower[periods],
            self.upper[periods],
            self.patterns[patterns],
            lambda lps, points: self.periods.deepest_rows(periods[lps], points),
            TOLERANCE,
        )
        bounds = found.slopes @ self.patterns.T + found.constants[:, None]
        values = bounds - self._box_minimum(periods, self.prices[periods])[:, None]
        each, starts = np.unique(periods, return_index=True)
        is_ray = found.is_infeasible[:, None]
        self.least[each] = np.fmax(self.least[each], np.fmax.reduceat(values * ~is_ray, starts))
        self.is_impossible[each] |= np.logical_or.reduceat(is_ray & (bounds > 1e-5), starts)
        self.is_solved[periods, patterns] = True
        self.cheapest[periods, patterns] = found.points

    def _highest_planes(self, periods: Array, z: Array) -> tuple[Array, Array]:
        """The planes under the table that are highest at z, and how far under it they are at each pattern."""
        table = np.where(self.is_impossible[periods], IMPOSSIBLE, self.least[periods].clip(0, IMPOSSIBLE))
        corners = np.column_stack([self.patterns, np.ones(len(self.patterns))])

        def most_exceeded(lps: Array, planes: Array) -> tuple[Array, Array]:
            worst = (planes @ corners.T - table[lps]).argmax(axis=1)
            return corners[worst], table[lps, worst]

        cost = -np.column_stack([z, np.ones(len(z))])
        limit = np.full(cost.shape, 2 * IMPOSSIBLE)
        limit[:, -1] *= cost.shape[1]
        found = minimize_all(cost, -limit, limit, cost[:, :0], most_exceeded, 1e-7)
        planes = found.points
        resting = (found.rows[:, :, :-1] @ 2 ** np.arange(z.shape[1])).astype(int).clip(0)
        self.mixture[periods] = (found.multipliers[:, None] @ self.cheapest[periods[:, None], resting])[:, 0]
        slack = table - planes @ corners.T
        planes[:, -1] += slack.min(axis=1)
        return planes, slack - slack.min(axis=1, keepdims=True)

    def _as_rows(self, periods: Array, rows: Array, ceilings: Array) -> Rows:
        """Over the program's columns. The box takes the place of coefficients that solvers would drop."""
        columns, lower, upper = (
            part[periods] for part in (self.periods.columns, self.periods.lower, self.periods.upper)
        )
        scale = 1 / np.maximum(abs(rows * (lower < upper)).max(axis=1, initial=0.0), 1e-3)
        rows, ceilings = rows * scale[:, None], ceilings * scale
        kept = (abs(rows) > 1e-6) & (lower < upper)
        ceilings = ceilings - (np.minimum(rows * lower, rows * upper) * ~kept).sum(axis=1) + 1e-9
        parts = rows[kept], columns[kept], np.append(0, kept.sum(axis=1).cumsum())
        weight = csr_array(parts, shape=(len(rows), self.periods.columns.max() + 1))
        return Rows(Affine(weight, np.zeros(len(rows))), np.full(len(rows), -np.inf), ceilings)
