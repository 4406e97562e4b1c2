"""The default method."""

from dataclasses import replace

from ...backends import Status
from ...deadline import Deadline
from ..adversary.scoring import STEPS, Scorer
from ..problem import Problem
from ..results import Result
from .baselines import relaxed, static
from .ccg import ccg
from .corners import solve_at_corners
from .polishing import polish
from .screening import screen
from .single_stage import solve_single_stage


def solve(problem: Problem, *, timelimit: float | None = 120) -> Result:
    """A good decision soon, by the methods that measured best on each kind of problem.

    - No recourse: duality, or `generate_constraints` for a set that has no LP.
    - Only the objective uncertain: `relaxed`, then `polish`.
    - Uncertain constraints and continuous recourse, or a block with an uncertain input: one program
      over the set's corners if each part of the recourse sees few parameters, and otherwise `ccg`.
    - Uncertain constraints and integer recourse: the `static` decision stands, unless screening (a
      lighter form of `ccg`) or `polish` finds one that is proved better.

    Args:
        problem: The problem.
        timelimit: Seconds, shared among these stages. If they run out, the score may be only bounded.

    Returns:
        The best decision that is proved feasible, with its score and a bound on the optimum.

    Raises:
        Error: If a limit is invalid, the objective is unbounded, or the set answers with NaN.
    """
    deadline = Deadline(timelimit)
    if not problem.n_recourse:
        return solve_single_stage(problem, deadline)
    if problem.has_uncertain_inputs or (len(problem.rows) and not problem.has_integer_recourse):
        if (
            problem.parts
            and (result := solve_at_corners(problem, problem.parts, deadline)).status != Status.UNKNOWN
        ):
            return result
        return ccg(problem, timelimit=deadline.left)
    if len(problem.rows):
        result = static(problem, steps=1, timelimit=timelimit)
        result = _rescored(result, Scorer(problem, STEPS, deadline.share(1 / 5)))
        result = screen(result, Scorer(problem, STEPS, deadline.share(3 / 4)))
    else:
        result = relaxed(problem, timelimit=timelimit)
    if result.status == Status.UNKNOWN:
        result = ccg(problem, timelimit=deadline.left)
    result = polish(result, timelimit=deadline.left / 2)
    return _rescored(result, Scorer(problem, None, deadline))


def _rescored(result: Result, scorer: Scorer) -> Result:
    if result.decision is None or result.score is None or result.score.exact:
        return result
    score = result.score.joined(scorer(result.decision, [result.score.scenario]))
    return replace(result, score=score)
