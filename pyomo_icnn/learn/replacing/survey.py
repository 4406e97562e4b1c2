"""Where in the whole box to descend from, by column generation on the surrogate.

Each copy may be a mixture of points from its pool, which makes the model an LP over the set's convex hull:

    minimise host(U) + sum(weights * costs)   subject to   U[copy] = weights[copy] @ pool[copy].

Its duals price the inputs, and the points that a short descent finds cheapest at those prices join the pool.
A mixture of distant points may not be feasible, so a dive then keeps each copy to one neighbourhood.
"""

import numpy as np

from ...backends import Program, Rows, minimize
from ...network import Affine
from .host import Attachment, HostPoint
from .planning import Planner, step_program, stepped

GENERATIONS = 4
POPULATION, FEWEST, MOST = 150, 4, 16  # points that descend in a generation: in all, and per copy
TOURNAMENT = 400  # random points per copy, at most, from which their starts are chosen
MOVES = 0.4, 0.2, 0.1, 0.04, 0.01  # of the descent's steps
LOOSE = 1e-3  # a limit that counts as met
MISSING, STRAYING = 30, 10  # prices of missing a limit and of leaving the pool, over that of an input
NEIGHBOURHOOD, DIVES = 0.2, 30


class Survey:
    """One search of the box.

    Args:
        planner: The host and the surrogate.
        optimism: By so many standard deviations, the limits and the cost are lowered.
        random: The source of all chance.
    """

    def __init__(self, planner: Planner, optimism: float, random: np.random.Generator) -> None:
        self._planner, self._optimism, self._random = planner, optimism, random
        lower, upper = planner.ranges
        self._unit = float(
            np.median([planner.price(U) for U in random.uniform(lower, upper, (3, *lower.shape))])
        )
        self._pool, self._costs = np.zeros((len(lower), 0, lower.shape[1])), np.zeros((len(lower), 0))

    def starts(self, known: np.ndarray, incumbent: HostPoint | None) -> list[HostPoint]:
        """Solutions of the host that promise most. `known` has rows of inputs that are worth a try."""
        if incumbent is not None:
            self._pool, self._costs = incumbent.U[:, None], self._costs_of(incumbent.U[:, None])
        if (hull := self._generate(known)) is None:
            return []
        everything = np.ones(self._costs.shape, bool)
        allowed = self._dive(hull)
        masks = [everything] if allowed.all() else [everything, allowed]
        return [found[0] for mask in masks if (found := self._mixture(mask, relaxed=False))]

    def _generate(self, known: np.ndarray) -> HostPoint | None:
        """Fill the pools, and return their best mixture."""
        (lower, upper), random = self._planner.ranges, self._random
        (count, n), rows = lower.shape, self._planner.copies[:, None]
        each = int(np.clip(POPULATION // count, FEWEST, MOST))
        rivals, mixture = max(TOURNAMENT // each // count, 2), None
        for _ in range(GENERATIONS):
            # Until there are duals, each start has prices of its own.
            prices = self._unit * random.normal(size=(count, each, n)) * random.random((count, each, 1)) ** 3
            if mixture is not None and mixture.prices is not None:
                prices = mixture.prices[:, None] + 0 * prices
            tries = random.uniform(-0.3, 1.3, (count, each * rivals, n))
            tries[:, -rivals:] = known[random.integers(len(known), size=(count, rivals))]
            tries = tries.clip(lower[:, None], upper[:, None])
            reduced = self._costs_of(tries) + (tries * prices.repeat(rivals, axis=1)).sum(axis=2)
            starts = tries[rows, rivals * np.arange(each) + reduced.reshape(count, each, -1).argmin(axis=2)]
            starts[:, 0] = lower if mixture is None else mixture.U  # at the lower end, a plant is off
            if mixture is not None:
                reduced = self._costs + (self._pool * prices[:, :1]).sum(axis=2)
                starts[:, 1] = self._pool[rows[:, 0], reduced.argmin(axis=1)]
            new = np.hstack([starts[:, :1], self._descended(starts, prices)])
            self._pool, self._costs = (
                np.hstack([self._pool, new]),
                np.hstack([self._costs, self._costs_of(new)]),
            )
            if (found := self._mixture(np.ones(self._costs.shape, bool), relaxed=True)) is None:
                return None
            mixture = found[0]
        return mixture

    def _descended(self, starts: np.ndarray, prices: np.ndarray) -> np.ndarray:
        """Each copy's points after a few linear programs without the host, at these prices."""
        planner = self._planner
        U, copies = starts.reshape(-1, starts.shape[2]), planner.copies.repeat(starts.shape[1])
        lower, upper = (end[copies] for end in planner.ranges)
        for move in MOVES:
            values, slopes = planner.linearised(U, copies)
            if self._optimism:
                values -= self._optimism * planner.surrogate.deviations(planner.with_context(U, copies))
            slopes[:, -1] = ((slopes[:, -1] + prices.reshape(U.shape)) / self._unit).clip(-100, 100)
            steps = np.maximum(lower - U, -move), np.minimum(upper - U, move)
            program, cost, _ = step_program(values[:, :-1], slopes, *steps, 1.0)
            point = minimize(
                program, Affine.dense(cost[None], np.zeros(1)), is_scaled=True, presolve="off"
            ).point
            U = U if point is None else stepped(U)(point).reshape(U.shape)
        return U.reshape(starts.shape)

    def _dive(self, mixture: HostPoint) -> np.ndarray:
        """The points that stay, as each scattered copy keeps those near its heaviest, or the others."""
        allowed = np.ones(self._costs.shape, bool)
        for _ in range(DIVES):
            weights = mixture.columns[-allowed.size :].reshape(allowed.shape)
            heaviest = self._pool[self._planner.copies, weights.argmax(axis=1)]
            is_far = abs(self._pool - heaviest[:, None]).max(axis=2) > NEIGHBOURHOOD
            scatter = (weights * is_far).sum(axis=1)
            if scatter.max() < 0.01:
                break
            options = []
            for side in is_far, ~is_far:
                kept, copy = allowed.copy(), scatter.argmax()
                kept[copy] &= side[copy]
                if found := self._mixture(kept, relaxed=True):
                    options.append((found[1], found[0], kept))
            if not options:
                break
            _, mixture, allowed = min(options, key=lambda option: option[0])
        return allowed

    def _costs_of(self, tries: np.ndarray) -> np.ndarray:
        """For each copy's points, the cost with a price for missing a limit."""
        planner, penalty = self._planner, MISSING * self._unit
        U, copies = tries.reshape(-1, tries.shape[2]), planner.copies.repeat(tries.shape[1])
        rows = planner.with_context(U, copies)
        values = planner.surrogate(rows)
        if self._optimism:
            values -= self._optimism * planner.surrogate.deviations(rows)
        excess = (values[:, :-1] - LOOSE).max(axis=1, initial=0)
        costs = values[:, -1] + planner.known_cost(U, copies) + penalty * excess
        least = costs[np.isfinite(costs)].min() if np.isfinite(costs).any() else 0.0
        return np.fmin(np.where(costs >= least, costs, np.inf), least + 1e4 * penalty).reshape(len(tries), -1)

    def _mixture(self, allowed: np.ndarray, relaxed: bool) -> tuple[HostPoint, float] | None:
        """The best mixture of the allowed points, and its value. The first columns are steps off the pool."""
        (count, size, n), costs = self._pool.shape, self._costs
        steps = 2 * count * n
        columns = steps + np.arange(count * size).reshape(count, size)
        mixed = Affine.indexed(self._pool.swapaxes(1, 2).reshape(-1, size), columns.repeat(n, axis=0))
        rows = Rows.between(1, Affine.indexed(np.ones((count, size)), columns), 1)
        upper = np.r_[np.full(steps, np.inf), allowed.ravel()]
        program = Program(rows, np.zeros(len(upper)), upper, np.zeros(len(upper), bool))
        cost = np.r_[
            np.full(steps, STRAYING * self._unit), (costs - costs.min(axis=1, keepdims=True)).ravel()
        ]
        points = steps + count + np.arange(count * size).reshape(size, count).T  # the same as the pools grow
        labels = np.r_[:steps, points.ravel(), steps : steps + count]
        attachment = Attachment(program, stepped(np.zeros((count, n))) + mixed, cost, "mixture", labels)
        found = self._planner.host.solve(attachment, self._unit, relaxed=relaxed)
        return (found, found.value + cost @ found.columns) if isinstance(found, HostPoint) else None
