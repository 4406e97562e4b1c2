"""The big-M model without its binaries: the LP that the unit search branches on.

A unit's two big-M rows say that one of two quantities is at most 0, and neither above its M. With a
column for each quantity, their LP relaxation is the one chord `p / Mp + q / Mq <= 1`.
"""

from dataclasses import replace

import numpy as np

from ...backends import Program, Rows, Status
from ...formulation.tighten import MARGIN, NEW_OBJECTIVES
from ...network import Affine, Array
from ..run import Run

KEPT = 0.9  # an M that is known to keep this share is not worth an LP


class Triangles:
    """`pairs` has the two columns of each unit, and `reach` their M. The host's columns come first."""

    def __init__(self, run: Run, program: Program) -> None:
        self.run, body = run, program.rows.body
        kept = ~program.integer | (np.arange(len(program.lower)) < run.problem.width)
        entries = np.flatnonzero(~kept[body.weight.indices])
        entries = entries[np.argsort(body.weight.indices[entries], kind="stable")]
        rows, factors = body.entry_rows[entries], body.weight.data[entries]
        body = Affine(body.matrix(len(kept))[:, kept], body.bias)
        parts = body[rows].shifted(factors.clip(0) - program.rows.upper[rows])
        first = parts.weight.indptr[:-1].clip(0, parts.weight.nnz - 1)
        new = (np.diff(parts.weight.indptr) != 1) | (parts.weight.data[first] != 1) | (parts.bias != 0)
        columns = np.where(new, kept.sum() + new.cumsum() - 1, parts.weight.indices[first])
        others = replace(program.rows, body=body)[~np.isin(np.arange(len(body)), rows)]
        base = Program(others, program.lower[kept], program.upper[kept], program.integer[kept])
        definitions = Rows.between(0, parts[new] - Affine.columns(columns[new]), 0)
        self._base = base.extended([definitions], np.full(new.sum(), -np.inf))
        self.pairs, self.reach = columns.reshape(-1, 2), abs(factors).reshape(-1, 2)

    @property
    def program(self) -> Program:
        """Its last rows are the chords."""
        base, (weights, ceilings) = self._base, _chords(self.reach)
        upper = base.upper.copy()
        upper[self.pairs] = np.minimum(upper[self.pairs], self.reach)
        chords = Rows(Affine.indexed(weights, self.pairs), np.full(len(ceilings), -np.inf), ceilings)
        return replace(base, upper=upper).extended([chords])

    def shrink(self) -> float:
        """Lower each M to what a point that beats the best one needs. Return the mean share removed.

        Unlike the bounds that a block is built with, these see the host's rows and the later layers.
        """
        run, program, before = self.run, self.program, self.reach.copy()
        better = Rows.between(-np.inf, run.problem.objective, run.safe_cutoff)
        highs = run.highs(program.extended([better]), priced=False, relaxed=True, **NEW_OBJECTIVES)
        reached = np.zeros(before.shape)  # by the solutions so far, which spares many of the LPs
        for (unit, side), column in np.ndenumerate(self.pairs):
            old = before[unit, side]
            if self.reach[unit].min() <= 10 * MARGIN or reached[unit, side] > KEPT * old:
                continue
            highs.set_costs(np.array([column]), -np.ones(1))
            if highs.solve(run.deadline) != Status.OPTIMAL:
                break
            point = highs.point
            reached = np.maximum(reached, point[self.pairs])
            self.reach[unit, side] = min(old, max(point[column], 0.0) + MARGIN * (1 + before[unit].sum()))
            row, (weights, ceiling) = len(self._base.rows) + unit, _chords(self.reach[unit])
            highs.set_costs(np.array([column]), np.zeros(1))
            highs.set_row_bounds(row, -np.inf, ceiling)
            for end, weight in zip(self.pairs[unit], weights, strict=True):
                highs.set_coefficient(row, end, weight)
        return float(np.sum(1 - self.reach / before) / max(before.size, 1))


def _chords(reach: Array) -> tuple[Array, Array]:
    """The weights of each pair, and the ceiling of their sum. A weight too small for HiGHS is raised."""
    weights = (reach[..., ::-1] / reach.sum(axis=-1, keepdims=True)).clip(1e-8)
    return weights, (weights * reach).max(axis=-1)
