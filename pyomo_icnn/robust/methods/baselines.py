"""Methods that need no network and no search over the decisions."""

import numpy as np

from ...backends import Limits
from ...deadline import Deadline
from ..adversary.scoring import SEARCH, STEPS, Scorer
from ..problem import Problem
from ..problem.counterpart import solve_counterpart
from ..programs import THOROUGH, milp_limits
from ..results import Result, Step
from .ccg import with_copies


def static(
    problem: Problem,
    *,
    gap: float = 1e-4,
    nodes: int | None = 100,
    steps: int | None = STEPS,
    timelimit: float | None = None,
) -> Result:
    """Choose one recourse for all scenarios, keep only the decision, and score it with free recourse.

    Args:
        problem: The problem.
        gap, nodes: The MILP ends at this relative gap, or after so many nodes once it has a solution.
        steps: The most scenarios that scoring looks at.
        timelimit: Seconds, of which a quarter are kept for scoring.

    Returns:
        The decision and its score, if a static recourse exists.

    Raises:
        Error: If a limit is invalid, the objective is unbounded, or the set is no `Polyhedron`.
    """
    scorer = Scorer(problem, steps, Deadline(timelimit))
    return _dualised(problem, "static", scorer, milp_limits(gap, nodes, scorer.deadline.share(SEARCH)))


def relaxed(
    problem: Problem,
    *,
    gap: float = 1e-4,
    nodes: int | None = 100,
    iterations: int | None = 8,
    steps: int | None = STEPS,
    timelimit: float | None = None,
) -> Result:
    """Choose the decision as if the recourse were continuous, and score it with the true recourse.

    If only the objective is uncertain this is one MILP. Otherwise it generates up to `iterations`
    scenarios. Either way it proves a bound on the optimum.

    Args:
        problem: The problem.
        gap, nodes, steps: As for `static`.
        iterations: The most scenarios to generate.
        timelimit: Seconds, of which a quarter are kept for scoring.

    Returns:
        The best decision that is proved feasible, with its score and a bound on the optimum.

    Raises:
        Error: If a limit is invalid, the objective is unbounded, or the set is no `Polyhedron`.
    """
    scorer = Scorer(problem, steps, Deadline(timelimit))
    limits = milp_limits(gap, nodes, scorer.deadline.share(SEARCH))
    if len(problem.rows):
        return with_copies(problem, "relaxed", scorer, limits, iterations, relaxed=True)
    return _dualised(problem, "relaxed", scorer, limits)


def _dualised(problem: Problem, method: str, scorer: Scorer, limits: Limits) -> Result:
    relaxed = method == "relaxed"
    solved = solve_counterpart(problem, limits, relaxed=relaxed, **({} if relaxed else THOROUGH))
    # By the minimax theorem, a continuous recourse gains nothing by waiting for the costs.
    waits_in_vain = not len(problem.rows) and (relaxed or not problem.has_integer_recourse)
    bound = solved.bound if waits_in_vain or not problem.n_recourse else -np.inf
    if solved.point is None:
        return Result.best_of(problem, method, [], bound)
    decision = solved.point[: problem.n_first]
    found = scorer(decision, start=solved.point if method == "static" else None)
    step = Step(decision, found.scenario, problem.sign * bound, found)
    return Result.best_of(problem, method, [step], bound, limits.rel_gap)
