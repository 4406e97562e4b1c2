"""Column generation at each node, and branching on the subproblems whose mixture is no true point."""

from collections.abc import Callable

import numpy as np

from ...backends import Status
from ...network import Array
from ..run import Run
from ..tree import Nodes, Tree, join
from .cells import MAX_DECISIONS, Cells
from .master import Master
from .pool import Pool, Pricing, least_per_owner
from .rounding import mean_point, mixture, regret_of_mean, repair_mean, round_mixture, vertex_weights
from .searches import Searches
from .structure import Decomposition
from .tally import Tally

Branches = tuple[tuple[int, float, float], ...]  # each is a column and its bounds
COUNT = -1  # in place of a column: the tally's count
MIN_COUNTED = 16  # subproblems; with fewer, branching on each does as well as a tally
WORTHWHILE = 0.1  # the share of the gap that both children of a tally must close
SAMPLES, MOST_SAMPLES = 48, 60_000  # per subproblem, and in all
MAX_ROUNDS, MAX_SEARCHES, DIVING_SEARCHES = 200, 30, 2
POINTLESS_NODES = 100  # with no point after so many, other methods get their turn
MAX_PENALTY = 1e7
SHORTFALL = 1e-7
PRECISION = 1e-7  # of a subproblem's bound, at best


class BranchAndPrice:
    """The search of one decomposed problem, over a finite `box`."""

    def __init__(self, run: Run, parts: Decomposition, box: tuple[Array, Array]) -> None:
        self.run, self.parts, self.box = run, parts, box
        self.pool = Pool(parts.columns.shape[1])
        self.master = Master(run, parts, self.pool, box)
        lower, upper = self.master.lower, self.master.upper
        self.pricers = [
            Cells(run, family, lower[family.span], upper[family.span])
            if len(family.decisions) <= MAX_DECISIONS
            else Searches(run, family)
            for family in parts.families
        ]
        self.is_slow, cost = any(pricer.is_slow for pricer in self.pricers), run.problem.cost
        self._most = run.problem.value(np.where(cost > 0, box[1], np.where(cost < 0, box[0], 0.0)))
        self._root: tuple[list[Pricing], Array, float] | None = None  # its pricing, least prices and bound
        self._discarded_at, self._nodes, self._next_rounding = np.inf, 0, 1
        self._repaired = np.inf  # the promise of the last mean whose repair gained nothing
        self.tree = Tree(lambda: run.cutoff, 1)

    def search(self, most_nodes: float) -> None:
        """Find a first point from samples, then branch until the run is over or the nodes are spent."""
        self._sample()
        if (self.master.best < np.inf).all() and self._solve_master(0.0):
            round_mixture(self.master, vertex_weights(self.master), self.box)
            if self.is_slow:
                self._dive()
        self.tree.push(_nodes([()], self.run.dual_bound))

        def is_spent() -> bool:
            return self._nodes >= min(most_nodes, POINTLESS_NODES if self.run.incumbent is None else np.inf)

        if most_nodes:
            self.run.search(self.tree, self._expand, is_spent)

    def _sample(self) -> None:
        run, count = self.run, int(np.clip(MOST_SAMPLES // len(self.parts), 8, SAMPLES))
        for pricing in self._pricings(0.0):
            family = pricing.family
            guesses = [pricing.samples(run.rng, count)]
            guesses.append((np.arange(len(family)), np.clip(0.0, pricing.lower, pricing.upper)))
            if run.incumbent is not None:
                guesses.append(
                    (guesses[1][0], self.parts.gathered(run.incumbent)[family.span, : family.width])
                )
            owners, Z = map(np.concatenate, zip(*guesses, strict=True))
            Z, values = pricing.offer(owners, Z)
            self.pool.add(family.span.start + owners[values < np.inf], Z[values < np.inf])
        self.master.rank_pool()

    def _dive(self) -> None:
        """Fix one integer after another, with only the local search for pricing. It proves nothing."""
        master, integer = self.master, self.run.problem.host.integer
        branches: Branches = ()
        self._search_columns(MAX_SEARCHES)
        round_mixture(master, vertex_weights(master), self.box)
        while not self.run.is_over:
            point = mean_point(master, master.weights())
            fraction = np.where(integer & (abs(point - point.round()) > 1e-6), point - np.floor(point), 0.0)
            if not fraction.any():
                repair_mean(master, master.weights(), self.box)
                return
            column = int(fraction.argmax())
            for whole in (np.ceil(point[column]), np.floor(point[column])):
                master.restrict(*self._bounds((*branches, (column, whole, whole))))
                if self._search_columns(DIVING_SEARCHES) and master.shortfall <= SHORTFALL:
                    break
            else:
                return
            branches = (*branches, (column, whole, whole))

    def _expand(self, nodes: Nodes) -> Nodes:
        run, master, (branches,) = self.run, self.master, nodes["branches"]
        self._nodes += 1
        self._discard()
        master.restrict(*self._bounds(branches))
        bound, is_solved = self._bound(nodes["bound"][0], is_root=not branches)
        split = None
        if is_solved and bound <= run.cutoff:
            weights = vertex_weights(master)
            mean = mixture(master, weights)
            point = self.parts.scattered(mean, master.outside)
            hope = master.value + regret_of_mean(master, mean)
            if (
                not run.update_incumbent(point)
                and hope < min(run.cutoff + run.gap / 2, self._repaired)
                and not self._can_branch()
            ):
                before = run.primal_bound
                repair_mean(master, weights, self.box)
                self._repaired = hope if run.primal_bound == before and not run.step else np.inf
            if self._nodes >= self._next_rounding and bound <= run.cutoff:
                self._next_rounding = 5 * self._nodes
                round_mixture(master, weights, self.box)
            split = self._split(point, mean, weights)
            if split and not branches and (children := self._try_tally(split[0], weights, bound)):
                return children
        if split is None or bound > run.cutoff:
            self.tree.close(bound)
            return _nodes([], bound)
        return _nodes(_children(branches, split), bound)

    def _bound(self, bound: float, *, is_root: bool) -> tuple[float, bool]:
        """Generate columns at the master's node. Return a bound, and whether the master has a solution."""
        run, master = self.run, self.master
        if (master.best == np.inf).any():  # find each subproblem a point, or prove that one has none
            self._price(np.inf, lambda pricer, pricing: pricer.search(pricing))
            if (master.best == np.inf).any() and np.inf in self._prove(1e6)[1]:
                return np.inf, False
            if (master.best == np.inf).any():
                return bound, False
        for _ in range(MAX_ROUNDS):
            if not self._solve_master(0.0):
                return np.inf if master.lp.status == Status.INFEASIBLE else bound, False
            if self.is_slow and not self._search_columns(MAX_SEARCHES):
                return bound, False
            if self.is_slow and not is_root and master.value <= run.cutoff and self._can_branch():
                return bound, True  # no pricing could prune it
            # Price no more exactly than it takes to tell whether the node can be pruned.
            gap = run.gap or run.limits.rel_gap * abs(master.value)
            margin = abs(master.value - run.cutoff) if run.cutoff < np.inf else gap
            enough = max(
                0.2 * gap if is_root and not run.step else 0.3 * margin,
                0.03 * gap,
                PRECISION * len(self.parts),
            )
            unknown = master.value - bound if bound > -np.inf else 0.05 * abs(master.best).sum()
            pricings, least = self._prove(max(0.5 * enough, 0.1 * unknown) / len(self.parts))
            if is_root and (self._root is None or master.bound(least) > self._root[2]):
                self._root = pricings, least, master.bound(least)
            bound = max(bound, master.bound(least))
            run.update_dual_bound(bound if is_root else -np.inf)
            if bound > self._most + 1e-6 * (1 + abs(self._most)):
                return np.inf, False
            if bound > run.cutoff:
                return bound, False
            if master.value - bound <= enough:
                if master.shortfall <= SHORTFALL or master.penalty >= MAX_PENALTY:
                    break
                master.set_penalty(100 * master.penalty)
        return bound, master.shortfall <= SHORTFALL

    def _can_branch(self) -> bool:
        master = self.master
        point = mean_point(master, master.weights())
        is_fractional = (abs(point - point.round()) * self.run.problem.host.integer).max() > 1e-7
        return bool(is_fractional and master.shortfall <= SHORTFALL)

    def _solve_master(self, enough: float) -> bool:
        status = self.master.solve(enough)
        if not self.run.deadline.left:
            raise TimeoutError
        return status == Status.OPTIMAL

    def _search_columns(self, rounds: int) -> bool:
        """Alternate the local search and the master while that gains much. Return whether it is solved."""
        master = self.master
        for _ in range(rounds):
            before = master.best.sum()
            self._price(0.0, lambda pricer, pricing: pricer.search(pricing))
            gain = before - master.best.sum() if before < np.inf else np.inf
            if (master.best == np.inf).any() or not self._solve_master(0.0):
                return False
            if gain <= max(0.05 * self.run.step, 1e-3 * abs(master.value)):
                break
        return True

    def _prove(self, tolerance: float) -> tuple[list[Pricing], Array]:
        """Exact pricing: its requests, and a bound on each subproblem's least price."""
        pricings, bounds = self._price(tolerance, lambda pricer, pricing: pricer.prove(pricing))
        return pricings, np.concatenate(bounds)

    def _price(
        self, tolerance: float, ask: Callable[[Cells | Searches, Pricing], Array | None]
    ) -> tuple[list[Pricing], list]:
        """Put the master's prices to each family's pricer, and add the better points to the pool."""
        pricings = self._pricings(tolerance)
        answers = [*map(ask, self.pricers, pricings)]
        for pricing in pricings:
            better = np.flatnonzero(pricing.best < self.master.best[pricing.family.span])
            self.pool.add(pricing.family.span.start + better, pricing.points[better])
        self.master.rank_pool()
        return pricings, answers

    def _pricings(self, tolerance: float) -> list[Pricing]:
        master = self.master
        points = self.pool.points[master.choice] if len(self.pool) else np.zeros(master.prices.shape)
        pricings = []
        for family in self.parts.families:
            prices, lower, upper, known = (
                x[family.span, : family.width] for x in (master.prices, master.lower, master.upper, points)
            )
            best, tally = master.best[family.span].copy(), master.tally
            tally = tally if tally and tally.price and tally.span == family.span else None
            pricings.append(Pricing(family, prices, lower, upper, best, known, tolerance, tally))
        return pricings

    def _discard(self) -> None:
        """Under a new incumbent, drop the cells that the root's prices rule out, and narrow the run's box."""
        run = self.run
        if self._root is None or run.primal_bound >= self._discarded_at:
            return
        (pricings, least, bound), self._discarded_at = self._root, run.primal_bound
        room, (lower, upper) = run.primal_bound - bound + 1e-6 * (1 + abs(bound)), map(np.copy, run.box)
        for pricer, pricing in zip(self.pricers, pricings, strict=True):
            if isinstance(pricer, Cells):
                columns = self.parts.columns[pricing.family.span, pricing.family.decisions]
                low, high = pricer.discard(pricing, least[pricing.family.span] + room)
                if (low <= high).all():
                    lower[columns], upper[columns] = low, high
        run.box = lower, upper

    def _bounds(self, branches: Branches) -> tuple[Array, Array, tuple[float, float]]:
        lower, upper = np.append(self.box[0], -np.inf), np.append(self.box[1], np.inf)
        for column, low, high in branches:
            lower[column], upper[column] = max(lower[column], low), min(upper[column], high)
        return lower[:COUNT], upper[:COUNT], (lower[COUNT], upper[COUNT])

    def _try_tally(self, column: int, weights: Array, bound: float) -> Nodes | None:
        """Count jumps like the root's along a column. Return its children, if they close much of the gap."""
        run, parts, pool, master = self.run, self.parts, self.pool, self.master
        if run.problem.host.integer[column] or run.incumbent is None or bound > run.cutoff:
            return None
        owner, place = np.argwhere(parts.columns == column)[0]
        family = next(family for family in parts.families if owner < family.span.stop)
        if len(family) < MIN_COUNTED or len(family.decisions) > MAX_DECISIONS:
            return None
        heaviest = least_per_owner(-weights, pool.owners, len(parts))[1][family.span]
        ends, origins = pool.points[(pool.owners == owner) & (weights > 0)], pool.points[heaviest, place]
        tally = Tally.of_jump(family, owner - family.span.start, place, ends, master.prices[owner], origins)
        self.master, children = Master(run, parts, pool, self.box, tally), []
        for branches in _children((), self._split_count(weights)):
            self.master.restrict(*self._bounds(branches))
            children.append(_nodes([branches], self._bound(bound, is_root=False)[0]))
            if children[-1]["bound"][0] < bound + WORTHWHILE * (run.cutoff - bound):
                children = []
                break
        if not children:
            self.master = master
        return join(children) if children else None

    def _split_count(self, weights: Array) -> tuple[int, float, float] | None:
        count = float(weights @ self.master.counts(slice(len(weights))))
        return (COUNT, np.floor(count), np.ceil(count)) if abs(count - round(count)) > 1e-6 else None

    def _split(self, point: Array, mean: Array, weights: Array) -> tuple[int, float, float] | None:
        """A column, and the most of one child and the least of the other. None at a true point.

        A fractional integer or count goes first. Otherwise take the subproblem whose mixture its networks
        belie most, and the decision along which its points lie furthest apart.
        """
        master, pool, parts = self.master, self.pool, self.parts
        fraction = abs(point - point.round()) * self.run.problem.host.integer
        if fraction.max() > 1e-7:
            return (
                int(fraction.argmax()),
                np.floor(point[fraction.argmax()]),
                np.ceil(point[fraction.argmax()]),
            )
        if split := self._split_count(weights):
            return split
        used, spread = np.flatnonzero(weights), np.zeros(mean.shape)
        np.add.at(
            spread, pool.owners[used], weights[used, None] * abs(pool.points[used] - mean[pool.owners[used]])
        )
        stakes = (
            parts.gathered(abs(self.run.problem.cost) + (abs(master.row_duals) + 1e-2) @ abs(master.matrix))
            + 1e-2
        )
        scores = np.zeros(mean.shape)
        for family in parts.families:
            own = family.span, slice(family.width)
            error = abs(family.with_true_results(np.arange(len(family)), mean[own]) - mean[own])
            along = spread[own] * family.sensitivities * (spread[own] > 1e-9)
            scores[own] = (
                along / (along.sum(axis=1, keepdims=True) + 1e-300) * np.vecdot(error, stakes[own])[:, None]
            )
        if scores.max() <= 1e-12:
            return None
        column = int(parts.columns.ravel()[scores.argmax()])
        if self.run.problem.host.integer[column]:  # its points lie on both sides of a whole number
            return column, point[column].round(), point[column].round() + 1
        return column, point[column], point[column]


def _children(branches: Branches, split: tuple[int, float, float] | None) -> list[Branches]:
    if split is None:
        return []
    column, below, above = split
    return [(*branches, (column, -np.inf, below)), (*branches, (column, above, np.inf))]


def _nodes(branches: list[Branches], bound: float) -> Nodes:
    held = np.empty(len(branches), object)
    for index, path in enumerate(branches):
        held[index] = path
    return {"branches": held, "bound": np.full(len(branches), bound)}
