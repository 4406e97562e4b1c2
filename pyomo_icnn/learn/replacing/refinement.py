"""Refinement: learn the set again in a trust region around the best solution, solve, and check."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from ...backends import Status
from ...blocks import NetworkBlock
from ...errors import Error
from ...onnx_io import load
from ...progress import progress
from ..solving import ModelSolver, SolverChoice, temporary
from .box import Box
from .local import fit_locally
from .problem import Point, TrueProblem
from .sampling import explore
from .surrogates import FittedSet, FittedViolations
from .violation import excess, is_feasible, spread

TRIAL = 8  # rounds that every start gets, before only the best goes on
SOLVES = 6  # per round: the first, and the rest after tightening
FIRST_RADIUS, SMALL_RADIUS, LAST_RADIUS = 0.1, 0.02, 1e-6  # shares of the feasible set's extent
ROUGH = 0.05  # an error of a quadratic fit, or a share of failed points, that a small region should not have


@dataclass
class TrustRegion:
    """A box of `radius` times the set's extent. Its centre is its best solution of the model."""

    centre: Point
    radius: float = FIRST_RADIUS
    rough: bool = False
    idle: int = 0  # rounds in a row that gained next to nothing

    @property
    def done(self) -> bool:
        return self.radius < LAST_RADIUS or self.idle >= 4


class Refiner:
    """Runs trust regions on the user's model, in which the learned set and the objective are switched off.

    Args:
        problem: The true problem.
        extent: Of the feasible set, in each sampled variable.
        variation: How much the sampled variables move the objective over that set.
        solver, gap, seed: As for `Replacement.refine`.
    """

    def __init__(
        self,
        problem: TrueProblem,
        extent: np.ndarray,
        variation: float,
        solver: SolverChoice,
        gap: float,
        seed: int,
    ) -> None:
        self.problem, self.extent, self.variation = problem, extent, variation
        self.solver, self.gap = solver, gap
        self.random = np.random.default_rng(seed)
        self.rounds, self._first_value = 0, np.nan

    def run(self, origins: list[np.ndarray], rounds: int, scales: np.ndarray) -> Point:
        """Give each origin a few rounds, and finish the best. `scales` compare violations."""
        regions = [self._start(x) for x in origins]
        self._first_value = np.fmax.reduce([region.centre.value for region in regions])
        with progress(None, "Refining") as bar:
            for region in regions * min(TRIAL, rounds):
                if not region.done:
                    self._step(region)
                    bar.update()
            region, before = min(regions, key=lambda region: _rank(region.centre, scales)), np.inf
            for _ in range(rounds - TRIAL):
                if region.done:
                    if not before - region.centre.value > self._negligible(region.centre):
                        break
                    # A region may have shrunk too soon, so start large again for as long as that pays.
                    before, region.radius, region.idle = region.centre.value, 2 * FIRST_RADIUS, 0
                self._step(region)
                bar.update()
        return region.centre

    def _negligible(self, point: Point) -> float:
        """The gain that is within the gap. A large constant in the objective does not widen it."""
        moved = max(self.variation, self._first_value - point.value)
        return self.gap * min(abs(point.value), 10 * moved)

    def _start(self, x: np.ndarray) -> TrustRegion:
        """A region around a solution of the rest of the model near `x`."""
        whole = self.problem.box
        x = whole.snap(x)
        for share in (0, 0.01, 0.03, 0.1, 0.3, 1):
            with self._within(whole.part(x - share * whole.width, x + share * whole.width)) as block:
                block.objective = pyo.Objective(expr=self.problem.objective.linear)
                if (status := ModelSolver(self.solver).solve(self.problem.model)) == Status.OPTIMAL:
                    centre = self.problem.check()
                    failed = not np.isfinite(centre.violations).all()
                    return TrustRegion(centre, rough=failed or not self.problem.labeller.signed)
        if status == Status.INFEASIBLE:
            raise Error("The rest of the model is infeasible, even without the replaced constraints.")
        raise Error(
            f"The solver ended as '{status}' on the rest of the model. Give it more time, or solver=."
        )

    def _step(self, region: TrustRegion) -> None:
        """One round: move the centre if the region holds a better point, and resize the region."""
        self.rounds += 1
        centre, whole = region.centre, self.problem.box
        half_width = region.radius * self.extent
        half_width = np.where(
            whole.integer & (region.radius > SMALL_RADIUS), np.maximum(half_width, 1), half_width
        )
        box = whole.part(centre.x - half_width, centre.x + half_width)
        if not box.width.any():
            region.radius = 0
            return
        X = self._sample(box, region)
        V, cost = self.problem.measure(X)
        points, predicted = self._solve(box, region, _unit(box, X), V, cost)
        scales = spread(V)
        best = min([centre, *points], key=lambda point: _rank(point, scales))
        if centre.feasible:
            gain = centre.value - best.value
            region.idle = region.idle + 1 if gain <= self._negligible(best) / 4 else 0
            region.idle *= region.radius < SMALL_RADIUS or predicted <= self._negligible(best)
            gain_ratio = gain / predicted if predicted > 0 else 0
        else:
            gain_ratio = float(best is not centre)
        travelled = (np.abs(best.x - centre.x) > 0.9 * half_width)[half_width > 0].any()
        good, fair = (0.3, 0.05) if region.rough else (0.5, 0.1)
        growth = 1.6 if travelled else 0.7
        region.radius *= 0.4 if gain_ratio < fair else growth if gain_ratio > good else 0.7
        region.centre, region.radius = best, min(region.radius, 0.5)

    def _sample(self, box: Box, region: TrustRegion) -> np.ndarray:
        """The centre, then new points of the region."""
        n = int(np.count_nonzero(box.width))
        if region.rough:
            X, _ = explore(lambda X: self.problem.measure(X)[0], box, 100 * n, self.random, region.centre.x)
            return X
        return np.vstack([region.centre.x, box.uniform(20 + n * min(n + 3, 12), self.random)])

    def _solve(
        self, box: Box, region: TrustRegion, U: np.ndarray, V: np.ndarray, cost: np.ndarray
    ) -> tuple[list[Point], float]:
        """The checked solutions of the model in the region, and the gain that the first one predicted."""
        known = np.isfinite(V).all(axis=1)
        if known.sum() < 2 * U.shape[1] + 2:
            return [], 0
        limits: FittedViolations | FittedSet
        if region.rough and 5 <= is_feasible(V).sum() < len(V):
            limits = FittedSet(U, V, self.problem.labeller.signed, int(self.random.integers(2**31)))
        else:
            limits = FittedViolations(U[known], V[known])
            region.rough |= region.radius < SMALL_RADIUS and max(limits.roughness, 1 - known.mean()) > ROUGH
        change = cost[known] - cost[known][0]
        size = change.std() + np.abs(self.problem.slopes()) @ box.width or 1.0
        costs = load(fit_locally(U[known], change[:, None] / size, np.ones(1))[0])

        points: list[Point] = []
        predicted = 0.0
        with self._within(box) as block:
            block.limits = NetworkBlock(network=limits.network, inputs=block.u, relation=">=")
            block.cost = NetworkBlock(network=costs, inputs=block.u, relation=">=")
            block.shift = pyo.Param(range(len(limits.shift)), mutable=True, initialize=0.0)
            block.slack = pyo.Var(bounds=(0, 0))
            block.rows = pyo.ConstraintList()
            for j in block.shift:
                block.rows.add(block.limits.outputs[j] + block.shift[j] <= block.slack)
            block.objective = pyo.Objective(expr=self.problem.objective.linear / size + block.cost.outputs[0])
            solver = ModelSolver(self.solver)
            while len(points) < SOLVES:
                block.shift.store_values(dict(enumerate(limits.shift.tolist())))
                if solver.solve(self.problem.model) != Status.OPTIMAL:
                    if not (region.centre.feasible or points):
                        block.slack.ub, block.objective.expr = None, block.slack
                        if ModelSolver(self.solver).solve(self.problem.model) == Status.OPTIMAL:
                            points.append(self.problem.check())
                    break
                points.append(self.problem.check())
                u = _unit(box, points[-1].x[None])
                if len(points) == 1:
                    expected = region.centre.cost + size * (costs(u) - costs(U[:1]))[0, 0]
                    predicted = region.centre.value - pyo.value(self.problem.objective.linear) - expected
                if not limits.tighten(u[0], points[-1].violations):
                    break
        return points, predicted

    @contextmanager
    def _within(self, box: Box) -> Iterator[BlockData]:
        """A temporary block that keeps the variables in `box`, with `u` as their coordinates in it."""
        block = pyo.Block(concrete=True)
        block.u = pyo.Var(range(np.count_nonzero(box.width)), bounds=(-1, 1))
        block.inside = pyo.ConstraintList()
        u = iter(block.u.values())
        for x, lower, width in zip(
            self.problem.variables, box.lower.tolist(), box.width.tolist(), strict=True
        ):
            if not x.fixed:
                block.inside.add(2 / width * (x - lower) - 1 == next(u) if width else x == lower)
        with temporary(self.problem.model, "trust_region", block):
            yield block


def _rank(point: Point, scales: np.ndarray) -> tuple[float, float]:
    """Lower is better: feasible points by their objective, then the others by their violation."""
    return float(excess(point.violations, scales)), point.value


def _unit(box: Box, X: np.ndarray) -> np.ndarray:
    free = box.width > 0
    return (2 * (X - box.lower)[:, free] / box.width[free] - 1).clip(-1, 1)
