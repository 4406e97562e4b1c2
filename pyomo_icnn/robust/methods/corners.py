"""One LP or MILP for a problem whose recourse has its worst cases at corners."""

from ...deadline import Deadline
from ..adversary.scoring import SEARCH, Scorer
from ..problem import Problem
from ..problem.counterpart import dualised
from ..problem.parts import Parts
from ..programs import milp_limits, nonpositive
from ..results import Result, Step
from .master import MasterProblem


def solve_at_corners(problem: Problem, parts: Parts, deadline: Deadline) -> Result:
    """Give each part a recourse for each of its corners, and dualise the rows that have no recourse."""
    master, steps = MasterProblem(problem), []
    program, worst_rows = dualised(parts.at_all_corners(master.program), parts.plain, problem.polyhedron)
    limits = milp_limits(3e-5, None, deadline.share(SEARCH))
    found = problem.scaled.minimize(program.extended([nonpositive(worst_rows)]), master.cost, limits)
    if found.point is not None:
        decision = master.decision(found.point)
        score = Scorer(problem, None, deadline)(decision)
        steps.append(Step(decision, score.scenario, problem.sign * found.bound, score))
    return Result.best_of(problem, "corners", steps, found.bound)
