"""The master LP: the cheapest mixture of known points that meets the joining rows.

    minimise  cost @ x   over the joining rows,   x = the outside columns, and a mixture for each bundle

A *bundle* is a run of subproblems that share one mixture, and a *proposal* is a point for each of them.
With few subproblems each is a bundle of its own; with thousands, bundles keep the LP small. A joining row
can be broken at a penalty, so that the LP has duals before it has a feasible mixture.

For the duals of any solve, each subproblem's least price in place of its bundle's dual gives a valid bound.
"""

import numpy as np
from scipy.sparse import csc_array, vstack

from ...backends import Program, Rows, Status
from ...network import Affine, Array
from ..run import Run
from .pool import Pool, least_per_owner
from .structure import Decomposition
from .tally import Tally

BUNDLES = 64  # at least, and at least two for each joining row
PENALTY = 1e3  # relative to the largest cost
IMPROVEMENT = 1e-7  # a proposal must beat its bundle's dual by this, relative to the largest cost
MAX_ROUNDS = 1000


class Master:
    """The LP's columns are the outside columns, two slacks for each joining row, and the proposals.

    Attributes:
        value: Of the last solve.
        prices: The cost less the joining rows' duals, as a row per subproblem.
        best, choice: Per subproblem, the least price of an allowed point of the pool, and its index.
        allowed: Which points of the pool lie in the present node.
        tally: If there is one, its count is a last joining row, and it holds that row's price.
    """

    def __init__(
        self, run: Run, parts: Decomposition, pool: Pool, box: tuple[Array, Array], tally: Tally | None = None
    ) -> None:
        self.run, self.parts, self.pool, self.tally = run, parts, pool, tally
        joining, cost, outside = parts.joining, run.problem.cost, np.flatnonzero(parts.outside)
        self.matrix = joining.body.matrix(run.problem.width)
        joining = Rows.stack([joining, Rows.between(-np.inf, Affine.constant(0.0), np.inf)])
        self.n_bundles = min(len(parts), max(BUNDLES, 2 * len(joining)))
        self.bundle = np.arange(len(parts)) * self.n_bundles // len(parts)
        self._outside, self._slacks = np.arange(len(outside)), len(outside) + np.arange(2 * len(joining))
        over, under = map(Affine.columns, np.split(self._slacks, 2))
        body = Affine(joining.body.matrix(run.problem.width)[:, outside], joining.body.bias) + over - under
        rows = (
            Rows(body, joining.lower, joining.upper),
            Rows.between(1, Affine.constant(np.zeros(self.n_bundles)), 1),
        )
        empty = Program(Rows.stack(rows), box[0][outside], box[1][outside], np.zeros(len(outside), bool))
        self.lp = run.highs(empty.extended([], np.zeros(len(self._slacks))), priced=False, presolve="off")
        self.lp.set_objective(cost[outside], run.problem.offset)
        self._first, self._unit = self.lp.width, abs(cost).max(initial=0.0) or 1.0
        self._points, self._proposals = np.zeros((2, 0), int)  # pairs of a point and a proposal that holds it
        self._deciding = np.zeros(parts.columns.shape, bool)
        for family in parts.families:
            self._deciding[family.span, family.decisions] = True
        self.set_penalty(PENALTY)
        self.value, self.prices, self.allowed = np.inf, parts.gathered(cost), np.zeros(0, bool)
        self.restrict(*box)

    def set_penalty(self, penalty: float) -> None:
        """Set the price of breaking a joining row."""
        self.penalty = penalty
        self.lp.set_costs(self._slacks, np.full(len(self._slacks), penalty * self._unit))

    def restrict(self, lower: Array, upper: Array, count: tuple[float, float] = (-np.inf, np.inf)) -> None:
        """Go to the node with these bounds on the host's columns, and on the tally's count."""
        self.lp.set_row_bounds(len(self.parts.joining), *count)
        self.lower, self.upper = self.parts.gathered(lower), self.parts.gathered(upper)
        self.allowed = np.zeros(0, bool)
        self.rank_pool()
        n = self.lp.width - self._first
        barred = np.bincount(self._proposals, ~self.allowed[self._points], n) > 0
        self.lp.set_column_bounds(self._first + np.arange(n), np.zeros(n), np.where(barred, 0.0, np.inf))
        self.lp.set_column_bounds(self._outside, lower[self.parts.outside], upper[self.parts.outside])
        self._duals = np.full(self.n_bundles, np.inf)

    def rank_pool(self) -> None:
        """Bring `allowed`, `best` and `choice` up to date with the pool and the prices."""
        owners, points = self.pool.owners[len(self.allowed) :], self.pool.points[len(self.allowed) :]
        if len(owners):
            outside = (points < self.lower[owners] - 1e-9) | (points > self.upper[owners] + 1e-9)
            self.allowed = np.append(self.allowed, ~(outside & self._deciding[owners]).any(axis=1))
        self.values = np.where(self.allowed, self.pool.values(self.prices), np.inf)
        if self.tally and self.tally.price:
            self.values += self.tally.price * self.counts(slice(None))
        self.best, self.choice = least_per_owner(self.values, self.pool.owners, len(self.parts))

    def solve(self, enough: float) -> Status:
        """Add proposals until the pool could lower the value by no more than `enough`.

        Every subproblem must have an allowed point.
        """
        self.rank_pool()
        for done in range(MAX_ROUNDS):
            gains = self._duals - np.bincount(self.bundle, self.best)
            improving = gains > IMPROVEMENT * self._unit
            if done and gains[improving].sum() <= enough:
                break
            self._propose(improving)
            if (status := self.lp.solve(self.run.deadline)) != Status.OPTIMAL:
                return status
            duals, height = self.lp.row_duals, len(self.parts.joining)
            self.row_duals, self._duals = duals[:height], duals[height + 1 :]
            self.tally = self.tally and self.tally.priced(-duals[height])
            self.value = self.lp.value
            self.prices = self.parts.gathered(self.run.problem.cost - self.row_duals @ self.matrix)
            self.rank_pool()
            if done and not self.lp.iterations:  # the gains are within HiGHS's tolerance
                break
        return Status.OPTIMAL

    def bound(self, least_prices: Array) -> float:
        """The node's Lagrangian bound, from a bound on each subproblem at the present prices."""
        return self.value + least_prices.sum() - self._duals.sum()

    @property
    def shortfall(self) -> float:
        """By how much the mixture breaks the joining rows."""
        return float(self.lp.point[self._slacks].sum())

    @property
    def outside(self) -> Array:
        """The values of the columns that belong to no subproblem."""
        return self.lp.point[self._outside]

    def weights(self) -> Array:
        """The weight of each point of the pool in the mixture."""
        return np.bincount(
            self._points, self.lp.point[self._first :][self._proposals].clip(0), len(self.pool)
        )

    def counts(self, points: Array | slice) -> Array:
        """What some points of the pool add to the tally."""
        owners = self.pool.owners[points]
        return self.tally.counts(owners, self.pool.points[points]) if self.tally else np.zeros(len(owners))

    def usage(self, points: Array, groups: Array, count: int) -> tuple[Array, csc_array]:
        """The cost and the joining rows' entries of so many groups of the pool's points."""
        columns, width = self.parts.columns[self.pool.owners[points]], self.run.problem.width
        real = columns < width
        entries = self.pool.points[points][real], (columns[real], groups[np.nonzero(real)[0]])
        combined = csc_array(entries, shape=(width, count))
        return self.run.problem.cost @ combined, csc_array(self.matrix @ combined)

    def _propose(self, bundles: Array) -> None:
        """Add the best points of these bundles' subproblems, as one proposal per bundle."""
        count, chosen = int(bundles.sum()), bundles[self.bundle]
        if not count:
            return
        points, proposals = self.choice[chosen], (bundles.cumsum() - 1)[self.bundle[chosen]]
        costs, entries = self.usage(points, proposals, count)
        ones = csc_array(
            (np.ones(count), np.flatnonzero(bundles), np.arange(count + 1)), shape=(self.n_bundles, count)
        )
        counts = csc_array(np.bincount(proposals, self.counts(points))[None])
        self._points = np.append(self._points, points)
        self._proposals = np.append(self._proposals, self.lp.width - self._first + proposals)
        self.lp.add_columns(
            costs, np.zeros(count), np.full(count, np.inf), vstack([entries, counts, ones], format="csc")
        )
