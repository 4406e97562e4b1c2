"""The default method."""

from dataclasses import replace

from .baselines import relaxed, static
from .exact import ccg
from .milp import Deadline
from .polishing import BUDGET, polish
from .results import Result
from .scoring import STEPS
from .statement import Problem


def solve(
    problem: Problem, *, budget: int = BUDGET, steps: int | None = STEPS, timelimit: float | None = None
) -> Result:
    """A good decision soon, by the method that measured best on each kind of problem.

    With only the objective uncertain, that is relaxed recourse. With uncertain constraints it is a few
    rounds of `ccg`, and the static decision stands unless theirs is proved better. Then `polish` runs.
    Continuous recourse under uncertain constraints, and no recourse at all, go to `ccg` in full.
    """
    deadline = Deadline(timelimit)
    if not problem.n_recourse or (len(problem.rows) and not problem.program.integer[problem.n_first :].any()):
        return ccg(problem, timelimit=timelimit)
    if not len(problem.rows):
        result = relaxed(problem, steps=steps, timelimit=timelimit)
    else:
        safe = static(problem, steps=steps, timelimit=timelimit)
        result = ccg(problem, gap=1e-3, iterations=12, nodes=50, steps=steps, timelimit=deadline.left)
        result = replace(result, history=safe.history + result.history, gap=safe.gap)
        if safe.score and (result.score is None or result.score.most_cost > safe.score.least_cost):
            result = replace(result, method="static", decision=safe.decision, score=safe.score)
    if result.status == "unknown":
        return ccg(problem, timelimit=deadline.left)
    return polish(result, budget=budget, steps=steps, timelimit=deadline.left)
