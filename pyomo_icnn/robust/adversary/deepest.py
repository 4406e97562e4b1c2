"""Of the scenarios in which a decision has no recourse, the one that it is farthest from serving.

The first such scenario that a search meets may barely refute a continuous decision, which then moves only
a little. So the adversary plays another problem, in which the decision x̄ may be repaired in each scenario:

    minimise s  subject to  -s <= (x - x̄) / scale <= s,  and  (x, y) feasible in ξ.
"""

from dataclasses import replace

import numpy as np

from ...backends import Program
from ...network import Affine
from ..problem import Biaffine, Problem
from ..programs import nonpositive


def repair_problem(problem: Problem) -> Problem:
    """The problem above. Its decision is x̄, and its recourse is x, y and s."""
    n, old = problem.n_first, problem.program
    position, width = n + np.arange(old.width), n + old.width + 1
    moves = (Affine.columns(position[:n]) - Affine.columns(np.arange(n))).scaled(1 / problem.scaled.scale[:n])
    s = Affine.columns(np.full(2 * n, width - 1))
    program = Program(
        replace(old.rows, body=old.rows.body.renumbered(position, width)),
        *(np.append(part[:n], part) for part in (old.lower, old.upper, old.integer)),
    ).extended([nonpositive(Affine.stack([moves, -moves]) - s)], [0.0])
    row, column, param = np.array([[0], [width - 1], [-1]])
    cost = Biaffine(row, column, param, np.ones(1), (1, width, problem.n_uncertain))
    return problem.with_arrays(program, problem.rows.renumbered(position, width), cost)
