"""The default method."""

from dataclasses import replace

from .baselines import relaxed, static
from .exact import ccg
from .milp import Deadline
from .polishing import polish
from .results import Result
from .scoring import STEPS
from .statement import Problem


def solve(problem: Problem, *, steps: int | None = STEPS, timelimit: float | None = None) -> Result:
    """A good decision soon: relaxed recourse, then polish. It proves a bound, but need not reach it.

    With uncertain constraints, the static decision stands unless another is proved better. A problem
    without integer recourse, or one for which these methods find no decision, goes to `ccg`.
    """
    deadline = Deadline(timelimit)
    if not problem.program.integer[problem.n_first :].any() and (len(problem.rows) or not problem.n_recourse):
        return ccg(problem, timelimit=timelimit)
    safe = static(problem, steps=steps, timelimit=timelimit) if len(problem.rows) else None
    result = relaxed(problem, steps=steps, timelimit=deadline.left)
    if safe is not None and safe.score is not None:
        result = replace(result, history=safe.history + result.history)
        if result.score is None or result.score.most_cost > safe.score.least_cost:
            result = replace(result, method="static", decision=safe.decision, score=safe.score)
    if result.status == "unknown":
        return ccg(problem, timelimit=deadline.left)
    return polish(result, steps=steps, timelimit=deadline.left)
