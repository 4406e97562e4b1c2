"""Shrinking big-M values to what the points that could beat the incumbent need."""

from typing import Any

import numpy as np

from ..formulation import Program, Rows
from ..formulation.tighten import MARGIN, PRIMAL_SIMPLEX
from ..network import Affine
from .run import Run, Status

KEPT = 0.8  # a big-M that is known to keep this share is not worth an LP


class BigMShrinker:
    """Maximises each big-M row's other terms over the whole LP, with the objective held under the threshold.

    Unlike the bounds that a block is built with, these see the host's rows and the later layers.
    """

    def __init__(self, run: Run, program: Program) -> None:
        self.run, self.width, problem = run, len(program.lower), run.problem
        weight = program.rows.body.weight
        columns = weight.indices
        entries = np.flatnonzero(program.integer[columns] & (columns >= problem.width))
        entries = entries[np.argsort(columns[entries], kind="stable")]  # earlier layers first
        self.rows, self.binaries = program.rows.body.entry_rows[entries].tolist(), columns[entries].tolist()
        self.factors = weight.data[entries]
        self.others = (
            program.rows.body[np.array(self.rows, int)] - Affine.columns(self.binaries).scaled(self.factors)
        ).matrix(self.width)
        # What the other terms may reach where the binary makes the row tight.
        self.tight = (program.rows.upper - program.rows.body.bias)[self.rows] - self.factors.clip(0)
        self.highs = run.highs(
            program, np.zeros(0), relaxed=True, presolve="off", simplex_strategy=PRIMAL_SIMPLEX
        )
        self.highs.changeObjectiveOffset(0.0)
        self.objective_row = len(program.rows)
        Rows.between(-np.inf, Affine.dense(problem.cost[None], np.zeros(1)), np.inf).add_to(self.highs)

    def shrink(self, target: Any, limit: float) -> float:
        """One pass, for objectives up to `limit`, also applied to `target`. Return the mean share removed."""
        highs, before, everything = self.highs, abs(self.factors), np.arange(self.width, dtype=np.int32)
        highs.changeRowBounds(self.objective_row, -np.inf, limit - self.run.problem.offset)
        reached = np.zeros(len(before))  # by the solutions so far, which spares many of the LPs
        for index, (row, binary) in enumerate(zip(self.rows, self.binaries, strict=True)):
            if before[index] <= 10 * MARGIN or reached[index] > KEPT * before[index]:
                continue
            entries, cost = slice(*self.others.indptr[index : index + 2]), np.zeros(self.width)
            cost[self.others.indices[entries]] = -self.others.data[entries]
            highs.changeColsCost(self.width, everything, cost)
            if self.run.solve(highs) != Status.kOptimal:
                break
            reached = np.maximum(reached, self.others @ highs.getSolution().col_value - self.tight)
            big_m = max(-highs.getObjectiveValue() - self.tight[index], 0.0) + MARGIN * (1 + before[index])
            if big_m < 0.99 * before[index]:
                factor = self.factors[index] = np.copysign(big_m, self.factors[index])
                for model in (highs, target):
                    model.changeCoeff(row, binary, factor)
                    model.changeRowBounds(row, -np.inf, self.tight[index] + max(factor, 0.0))
        return float(np.sum(1 - abs(self.factors) / before) / max(len(before), 1))
