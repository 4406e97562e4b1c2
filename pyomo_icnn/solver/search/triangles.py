"""The triangle relaxation of a whole problem: the LP that the unit search branches on.

Each unstable unit has two columns p and q. At a true point one of them is 0, and the other lies between 0
and its big-M. The LP keeps only the chord `p / Mp + q / Mq <= 1`.
"""

from dataclasses import replace

import numpy as np

from ...backends import Program, Rows
from ...formulation import NEW_OBJECTIVES, chord_rows, shrink_triangles
from ..run import Run
from .lifting import Lifted


class Triangles:
    """`pairs` has the two columns of each unit, and `big_m` their limits. The host's columns come first.

    Raises:
        TimeoutError: The deadline passed.
    """

    def __init__(self, run: Run, *, tighten: bool = True) -> None:
        lifted = Lifted(run.problem, run.box, run.deadline, relaxed=True, tighten=tighten)
        self.run, rows = run, lifted.program.rows
        pairs, big_m, chords = [np.zeros((0, 2), int)], [np.zeros((0, 2))], [np.zeros(0, int)]
        for part in lifted.parts:
            kinks = part.formulation.kinks
            pairs.append(part.column_offset + kinks.pairs)
            big_m.append(kinks.big_m)
            chords.append(part.row_offset + kinks.rows)
        self.pairs, self.big_m = np.concatenate(pairs), np.concatenate(big_m)
        others = np.delete(np.arange(len(rows)), np.concatenate(chords))
        self._without_chords = replace(lifted.program, rows=rows[others])

    @property
    def chords(self) -> slice:
        """The chords' place among the rows of `program`."""
        start = len(self._without_chords.rows)
        return slice(start, start + len(self.pairs))

    @property
    def program(self) -> Program:
        """The LP under the present big-M values."""
        lower, upper = self._without_chords.lower.copy(), self._without_chords.upper.copy()
        lower[self.pairs] = np.maximum(lower[self.pairs], 0.0)
        upper[self.pairs] = np.minimum(upper[self.pairs], self.big_m)
        return replace(self._without_chords, lower=lower, upper=upper).extended(
            [chord_rows(self.pairs, self.big_m)]
        )

    def shrink(self) -> float:
        """Lower each big-M to what a point that beats the incumbent needs. Return the mean share removed."""
        run = self.run
        better = Rows.between(-np.inf, run.problem.objective, run.safe_cutoff)
        lp = run.highs(self.program.extended([better]), priced=False, relaxed=True, **NEW_OBJECTIVES)
        return shrink_triangles(lp, self.pairs, self.big_m, np.r_[self.chords], run.deadline)
