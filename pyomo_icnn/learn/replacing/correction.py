"""Lowering each copy's level by what the oracle said there, until it accepts the model's solution."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyomo.environ as pyo

from ...backends import Status
from ...blocks.inputs import values_of
from ...blocks.set_block import FeasibleSetBlockData
from ..solving import ModelSolver, temporary
from .checking import CheckedProblem, Point
from .labelling import OutOfLabels
from .violation import is_feasible

ROUNDS = 25
FIRST_STEP = 0.01  # of g's change across the box
OVERSHOOT = 1.3  # of a secant step, or the solutions would creep up to the boundary from outside
RETREATS = 3  # from levels that leave the model without a solution
BISECTIONS = 4
SHARING_ROUND = 4  # from here on, a copy that has never been rejected is lowered as others were


def correct_levels(
    problem: CheckedProblem, blocks: Sequence[FeasibleSetBlockData], solver: ModelSolver
) -> tuple[Point | None, int]:
    """The best solution that was accepted or else the last, and the number of solves. No block is changed."""
    correction = Correction(problem, blocks, solver)
    with suppress(OutOfLabels):
        if correction.lower() and not problem.labeller.signed:
            correction.bisect()
    if correction.best and correction.best.feasible:
        problem.incumbents.append(correction.best.X)
    return correction.best, correction.solves


def load_blocks(blocks: Sequence[FeasibleSetBlockData]) -> None:
    """Give the blocks' own variables their true values at their inputs."""
    for block in blocks:
        x = values_of(block.inputs)
        block.load_point(x, block.function.logits(x)[0])


class Correction:
    """A level of its own for each copy, which holds on top of the block's."""

    def __init__(
        self, problem: CheckedProblem, blocks: Sequence[FeasibleSetBlockData], solver: ModelSolver
    ) -> None:
        self._problem, self._blocks, self._solver = problem, blocks, solver
        self.best: Point | None = None
        self.solves = 0
        self._levels = np.full(len(blocks), np.inf)
        self._rejected_at = np.full(len(blocks), np.nan)  # g at each copy's latest rejection

    def lower(self) -> bool:
        """Put each rejected copy's level below its g, again and again. Returns whether all were accepted.

        Once g and the violation have both been seen to fall, the step is their secant. Otherwise it doubles.
        """
        steps, rejected_by, retreats = np.zeros(len(self._blocks)), np.full(len(self._blocks), np.nan), 0
        while self.solves < ROUNDS:
            point = self._solve(self._levels)
            if point is None:
                if self.best is None or (retreats := retreats + 1) > RETREATS:
                    break
                steps /= 3
                self._levels = np.where(steps > 0, self._rejected_at - steps, np.inf)
                continue
            if point.feasible:
                return True
            g, change = self._g_and_change(point)
            violation, rejected = point.violations.max(axis=1), ~is_feasible(point.violations)
            with np.errstate(divide="ignore", invalid="ignore"):
                secant = OVERSHOOT * violation * (self._rejected_at - g) / (rejected_by - violation)
            doubled = np.maximum(2 * steps, FIRST_STEP * change)
            is_usable = (secant > 0) & (secant < np.inf)
            step = np.where(is_usable, np.clip(secant, doubled / 8, 3 * doubled), doubled)
            steps, rejected_by = np.where(rejected, [step, violation], [steps, rejected_by])
            self._rejected_at = np.where(rejected, g, self._rejected_at)
            self._levels = np.where(rejected, np.minimum(self._levels, g) - step, self._levels)
            if self.solves >= SHARING_ROUND and not retreats:
                self._levels[steps == 0] = np.maximum(g, self._levels[steps > 0].max())[steps == 0]
        return False

    def bisect(self) -> None:
        """Raise the levels towards those that were rejected, as yes and no do not say how far to go."""
        low, high = self._levels, np.where(np.isnan(self._rejected_at), self._levels, self._rejected_at)
        if np.array_equal(low, high):
            return
        for _ in range(BISECTIONS):
            if (point := self._solve(middle := (low + high) / 2)) is None:
                return
            low, high = np.where(is_feasible(point.violations), [middle, high], [low, middle])
        self._solve(low)

    def _solve(self, levels: np.ndarray) -> Point | None:
        """The model's checked solution under some levels, if it has one."""
        self.solves += 1
        with temporary(self._problem.model, "correction", pyo.ConstraintList()) as rows:
            for copy in np.flatnonzero(levels < np.inf).tolist():
                rows.add((None, self._blocks[copy].epigraph, float(levels[copy])))
            if self._solver.solve(self._problem.model) != Status.OPTIMAL:
                return None
        point, best = self._problem.check(), self.best
        if not (best and best.feasible) or (point.feasible and point.value < best.value):
            self.best = point
        return point

    def _g_and_change(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """Each copy's g, and how much that changes across the box, or the size of an unbounded input."""
        pairs, width = list(zip(self._blocks, point.X, strict=True)), self._problem.box.width
        width = np.where(width < np.inf, width, abs(point.X).max(axis=0))
        g = np.array([block.function.logits(x)[0, 0] for block, x in pairs])
        change = np.array([abs(block.function.gradient(x)[0]) @ width for block, x in pairs])
        return g, np.where(change > 0, change, 10 * abs(g) + 1e-9)
