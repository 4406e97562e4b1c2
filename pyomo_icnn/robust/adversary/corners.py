"""The exact score of a decision, where each part of the recourse has its worst case at a corner."""

import numpy as np

from ...backends import Program, Rows, Status
from ...deadline import Deadline
from ...errors import Error
from ...network import Affine, Array
from ...progress import progress
from ..problem import MARGIN, Problem
from ..problem.parts import Part, Parts
from ..programs import milp_limits
from ..results import Score


def score_at_corners(problem: Problem, parts: Parts, decision: Array, deadline: Deadline) -> Score:
    """Look at every corner of every part, and at the worst case of each row without recourse."""
    scale, cost, scenario, steps = problem.cost_scale, -np.inf, problem.nominal, 1
    early = problem.scaled.scaled(decision)
    plain = [*map(problem.worst_case, parts.plain.given(np.append(early, 0.0)))]
    if not any(part.has_cost for part in parts.parts):
        worst = plain.pop()
        cost, scenario = scale.unscaled(worst.value), worst.point
    for found in plain:
        if found.value > MARGIN:
            return Score(scale, np.inf, np.inf, found.point, steps)

    nothing = Rows.between(0, Affine.constant([]), 0)
    fixed = Program(nothing, early, early, np.zeros(len(early), bool)).extended([], [-np.inf])
    for part, corner in progress(parts.copies, "Scoring"):
        value, steps = _least_cost(problem, fixed, part, corner, deadline), steps + 1
        if np.isnan(value):
            return Score(scale, cost, np.inf, scenario, steps)
        if value > cost:
            cost, scenario = value, corner
        if cost == np.inf:
            break
    return Score(scale, cost, cost, scenario, steps)


def _least_cost(problem: Problem, fixed: Program, part: Part, corner: Array, deadline: Deadline) -> float:
    """Infinity if the part cannot serve the corner, minus that if it costs nothing, NaN if time is out."""
    objective = Affine.columns([problem.n_early]) if part.has_cost else Affine.constant(0.0)
    for allowance in (0.0, MARGIN / 2):
        program = fixed.extended(part.rows(corner, fixed.width, allowance), *part.box)
        found = problem.scaled.minimize(program, objective, milp_limits(deadline=deadline))
        if found.status == Status.OPTIMAL:
            return found.value if part.has_cost else -np.inf
        if not deadline.left:
            return np.nan
        if found.status != Status.INFEASIBLE:
            raise Error("HiGHS could not solve the recourse problem. Lower the model's big-M values.")
    return np.inf
