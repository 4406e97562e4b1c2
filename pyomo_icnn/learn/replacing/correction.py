"""Lowering each copy's level by what the oracle said there, until it accepts the model's solution."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyomo.environ as pyo

from ...backends import Status
from ...blocks.set_block import FeasibleSetBlockData
from ..solving import ModelSolver, temporary
from .checking import CheckedProblem, Point
from .labelling import OutOfLabels
from .violation import is_feasible

ROUNDS = 25
FIRST_STEP = 0.01  # of g's change across the box
OVERSHOOT = 1.3  # of a secant step, or the solutions would creep up to the boundary from outside
RETREATS = 3  # from levels that leave the model without a solution
SHARING_ROUND = 4  # from here on, a copy that has never been rejected is lowered as others were


def correct_levels(
    problem: CheckedProblem, blocks: Sequence[FeasibleSetBlockData], solver: ModelSolver
) -> tuple[Point | None, int]:
    """The last solution that was checked, and the number of solves. The blocks stay as they are.

    A rejected copy's level goes below its present g. Once g and the violation have both been seen to
    fall, the step is their secant. Otherwise it doubles, which also serves labels of yes and no.
    """
    count, rounds, retreats = len(blocks), 0, 0
    point: Point | None = None
    levels, steps = np.full(count, np.inf), np.zeros(count)
    rejected_g, rejected_by = np.full((2, count), np.nan)  # at each copy's latest rejection
    with temporary(problem.model, "correction", pyo.Block(concrete=True)) as own, suppress(OutOfLabels):
        own.rows = pyo.Constraint(range(count))
        while rounds < ROUNDS and retreats <= RETREATS:
            rounds += 1
            for copy in np.flatnonzero(levels < np.inf).tolist():
                own.rows[copy] = blocks[copy].epigraph <= float(levels[copy])
            if solver.solve(problem.model) != Status.OPTIMAL:
                if point is None:
                    break
                retreats, steps = retreats + 1, steps / 3
                levels = np.where(steps > 0, rejected_g - steps, np.where(levels < np.inf, 1e15, np.inf))
                continue
            point = problem.check()
            if point.feasible:
                problem.incumbents.append(point.X)
                break

            pairs = list(zip(blocks, point.X, strict=True))
            g = np.array([block.function.logits(x)[0, 0] for block, x in pairs])
            change = np.array(
                [abs(block.function.gradient(x)[0]) @ _extent(problem, point) for block, x in pairs]
            )
            violation, rejected = point.violations.max(axis=1), ~is_feasible(point.violations)
            with np.errstate(divide="ignore", invalid="ignore"):
                secant = OVERSHOOT * violation * (rejected_g - g) / (rejected_by - violation)
            doubled = np.maximum(2 * steps, FIRST_STEP * np.where(change > 0, change, abs(g) + 1e-9))
            is_usable = (secant > 0) & (secant < np.inf) & problem.labeller.signed
            step = np.where(is_usable, np.clip(secant, doubled / 8, 3 * doubled), doubled)
            rejected_g, rejected_by = np.where(rejected, [g, violation], [rejected_g, rejected_by])
            steps = np.where(rejected, step, steps)
            levels = np.where(rejected, np.minimum(levels, g) - step, levels)
            if rounds >= SHARING_ROUND and not retreats:
                levels = np.where(steps > 0, levels, np.maximum(g, levels[steps > 0].max()))
    return point, rounds


def _extent(problem: CheckedProblem, point: Point) -> np.ndarray:
    """The box's width, or for an input without bounds, its size."""
    return np.where(problem.box.width < np.inf, problem.box.width, abs(point.X).max(axis=0))
