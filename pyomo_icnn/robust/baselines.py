"""Methods that need no network and no search over the decisions."""

from dataclasses import replace

import numpy as np

from ..deadline import Deadline
from .counterpart import counterpart
from .exact import with_copies
from .milp import Effort, minimise
from .results import Result, Step
from .scoring import SEARCH, STEPS, Scorer
from .statement import Problem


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
        gap, nodes: The MILP ends at this relative gap, or after so many nodes once it has a solution.
        steps: The most scenarios that scoring looks at.
    """
    scorer = Scorer(problem, steps, Deadline(timelimit))
    return _dualised(
        problem, "static", scorer, Effort(gap, nodes, scorer.deadline.share(SEARCH), thorough=True)
    )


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
    scenarios. Either way it proves a bound on the optimum. The other arguments are as for `static`.
    """
    scorer = Scorer(problem, steps, Deadline(timelimit))
    effort = Effort(gap, nodes, scorer.deadline.share(SEARCH))
    if len(problem.rows):
        return with_copies(problem, "relaxed", scorer, effort, iterations, relaxed=True)
    return _dualised(problem, "relaxed", scorer, effort)


def _dualised(problem: Problem, method: str, scorer: Scorer, effort: Effort) -> Result:
    program, cost = counterpart(problem)
    if method == "relaxed":
        program = replace(
            program, integer=program.integer & (np.arange(len(program.lower)) < problem.n_first)
        )
    solved = minimise(program, cost, effort)
    # By the minimax theorem, a continuous recourse gains nothing by waiting for the costs.
    waits_in_vain = not len(problem.rows) and not program.integer[problem.n_first :].any()
    bound = solved.bound if waits_in_vain or not problem.n_recourse else -np.inf
    if solved.point is None:
        return Result.best_of(problem, method, [], bound)
    decision = solved.point[: problem.n_first]
    found = scorer(decision, start=solved.point if method == "static" else None)
    step = Step(decision, found.scenario, problem.sign * bound, found)
    return Result.best_of(problem, method, [step], bound, effort.gap)
