"""Refinement: learn the set again in a trust region around the best solution, solve, and check."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo

from ... import NetworkBlock, load
from ...errors import Error
from ...progress import progress
from .local import fit_locally
from .problem import Point, Problem
from .sampling import Box, excess, explore, is_feasible, spread
from .solving import find_solver, solve, temporary
from .surrogates import Classified, Limits

TRIAL = 8  # rounds that every start gets, before only the best goes on
SOLVES = 6  # per round: the first, and the rest after tightening
FIRST_RADIUS, SMALL_RADIUS, LAST_RADIUS = 0.1, 0.02, 1e-6  # shares of the feasible set's extent
ROUGH = 0.05  # an error of a quadratic fit, or a share of failed points, that a small region should not have


@dataclass
class Search:
    """One trust region's progress. Its centre meets the rest of the model, and is its best point."""

    centre: Point
    radius: float = FIRST_RADIUS
    rough: bool = False
    idle: int = 0  # rounds in a row that gained next to nothing

    @property
    def done(self) -> bool:
        return self.radius < LAST_RADIUS or self.idle >= 4


class Refiner:
    """Runs searches on the user's model, in which the learned set and the objective are switched off."""

    def __init__(self, problem: Problem, extent: np.ndarray, solver: Any, gap: float, seed: int) -> None:
        self.problem, self.extent, self.solver, self.gap = problem, extent, solver, gap
        self.random = np.random.default_rng(seed)
        self.rounds = 0

    def run(self, origins: list[np.ndarray], rounds: int, scales: np.ndarray) -> Point:
        """Give each origin a short search, and finish the best. `scales` compare violations."""
        searches = [search for x in origins if (search := self._start(x))]
        if not searches:
            raise Error("The rest of the model is infeasible, even without the replaced constraints.")
        with progress(None, "Refining") as bar:
            for search in searches * min(TRIAL, rounds):
                if not search.done:
                    self._step(search)
                    bar.update()
            search, before = min(searches, key=lambda search: _rank(search.centre, scales)), np.inf
            for _ in range(rounds - TRIAL):
                if search.done:
                    if not before - search.centre.value > self.gap * abs(search.centre.value):
                        break
                    # A region may have shrunk too soon, so start large again for as long as that pays.
                    before, search.radius, search.idle = search.centre.value, 2 * FIRST_RADIUS, 0
                self._step(search)
                bar.update()
        return search.centre

    def _start(self, x: np.ndarray) -> Search | None:
        """A search from a solution of the rest of the model near `x`, if that has any."""
        for reach in (0, 0.01, 0.03, 0.1, 0.3, 1):
            reaches = reach * self.problem.box.width
            with self._region(self.problem.box.part(x - reaches, x + reaches)) as block:
                block.objective = pyo.Objective(expr=self.problem.linear)
                if solve(find_solver(self.solver), self.problem.model):
                    centre = self.problem.check()
                    failed = not np.isfinite(centre.violations).all()
                    return Search(centre, rough=failed or not self.problem.labeller.signed)
        return None

    def _step(self, search: Search) -> None:
        """One round: move the centre if the region holds a better point, and resize the region."""
        self.rounds += 1
        centre, whole = search.centre, self.problem.box
        reach = search.radius * self.extent
        reach = np.where(whole.integer & (search.radius > SMALL_RADIUS), np.maximum(reach, 1), reach)
        box = whole.part(centre.x - reach, centre.x + reach)
        if not box.width.any():
            search.radius = 0
            return
        X = self._sample(box, search)
        V, cost = self.problem.measure(X)
        points, promised = self._solve(box, search, _unit(box, X), V, cost)
        scales = spread(V)
        best = min([centre, *points], key=lambda point: _rank(point, scales))
        if centre.feasible:
            gain = centre.value - best.value
            search.idle = search.idle + 1 if gain <= self.gap * abs(best.value) / 4 else 0
            search.idle *= search.radius < SMALL_RADIUS or promised <= self.gap * abs(best.value)
            quality = gain / promised if promised > 0 else 0
        else:
            quality = float(best is not centre)
        travelled = (np.abs(best.x - centre.x) > 0.9 * reach)[reach > 0].any()
        good, fair = (0.3, 0.05) if search.rough else (0.5, 0.1)
        growth = 1.6 if travelled else 0.7
        search.radius *= 0.4 if quality < fair else growth if quality > good else 0.7
        search.centre, search.radius = best, min(search.radius, 0.5)

    def _sample(self, box: Box, search: Search) -> np.ndarray:
        """The centre, then new points of the region."""
        n = int(np.count_nonzero(box.width))
        if search.rough:
            return explore(lambda X: self.problem.measure(X)[0], box, 100 * n, self.random, search.centre.x)[
                0
            ]
        return np.vstack([search.centre.x, box.uniform(20 + n * min(n + 3, 12), self.random)])

    def _solve(
        self, box: Box, search: Search, U: np.ndarray, V: np.ndarray, cost: np.ndarray
    ) -> tuple[list[Point], float]:
        """The checked solutions of the model in the region, and the gain that the first one promised."""
        known = np.isfinite(V).all(axis=1)
        if known.sum() < 2 * U.shape[1] + 2:
            return [], 0
        limits: Limits | Classified
        if search.rough and 5 <= is_feasible(V).sum() < len(V):
            limits = Classified(U, V, self.problem.labeller.signed, int(self.random.integers(2**31)))
        else:
            limits = Limits(U[known], V[known])
            search.rough |= search.radius < SMALL_RADIUS and max(limits.roughness, 1 - known.mean()) > ROUGH
        change = cost[known] - cost[known][0]
        size = change.std() + np.abs(self.problem.slopes()) @ box.width or 1.0
        costs = load(fit_locally(U[known], change[:, None] / size, np.ones(1))[0])

        points: list[Point] = []
        promised = 0.0
        with self._region(box) as block:
            block.limits = NetworkBlock(network=limits.network, inputs=block.u, relation=">=")
            block.cost = NetworkBlock(network=costs, inputs=block.u, relation=">=")
            block.shift = pyo.Param(range(len(limits.shift)), mutable=True, initialize=0.0)
            block.slack = pyo.Var(bounds=(0, 0))
            block.rows = pyo.ConstraintList()
            for j in block.shift:
                block.rows.add(block.limits.outputs[j] + block.shift[j] <= block.slack)
            block.objective = pyo.Objective(expr=self.problem.linear / size + block.cost.outputs[0])
            solver = find_solver(self.solver)
            while len(points) < SOLVES:
                block.shift.store_values(dict(enumerate(limits.shift.tolist())))
                if not solve(solver, self.problem.model):
                    if not (search.centre.feasible or points):
                        block.slack.ub, block.objective.expr = None, block.slack
                        if solve(find_solver(self.solver), self.problem.model):
                            points.append(self.problem.check())
                    break
                points.append(self.problem.check())
                u = _unit(box, points[-1].x[None])
                if len(points) == 1:
                    expected = search.centre.cost + size * (costs(u) - costs(U[:1]))[0, 0]
                    promised = search.centre.value - pyo.value(self.problem.linear) - expected
                if not limits.tighten(u[0], points[-1].violations):
                    break
        return points, promised

    @contextmanager
    def _region(self, box: Box) -> Iterator[Any]:
        """A temporary block that keeps the variables in `box`, with `u` as their coordinates in it."""
        block = pyo.Block(concrete=True)
        block.u = pyo.Var(range(np.count_nonzero(box.width)), bounds=(-1, 1))
        block.inside = pyo.ConstraintList()
        u = iter(block.u.values())
        for x, lower, width in zip(
            self.problem.variables, box.lower.tolist(), box.width.tolist(), strict=True
        ):
            block.inside.add(2 / width * (x - lower) - 1 == next(u) if width else x == lower)
        with temporary(self.problem.model, "trust_region", block):
            yield block


def _rank(point: Point, scales: np.ndarray) -> tuple[float, float]:
    """Lower is better: feasible points by their objective, then the others by their violation."""
    return float(excess(point.violations, scales)), point.value


def _unit(box: Box, X: np.ndarray) -> np.ndarray:
    free = box.width > 0
    return (2 * (X - box.lower)[:, free] / box.width[free] - 1).clip(-1, 1)
