"""The default method."""

from dataclasses import replace

import numpy as np

from .baselines import relaxed, static
from .exact import ccg
from .milp import Deadline
from .polishing import BUDGET, polish
from .results import Result, closed
from .scoring import STEPS
from .statement import Problem

LOOSE = 0.015  # a relaxation that leaves a wider gap is worth some rounds with the true recourse


def solve(
    problem: Problem, *, budget: int = BUDGET, steps: int | None = STEPS, timelimit: float | None = None
) -> Result:
    """A good decision soon, by the methods that measured best on each kind of problem.

    With only the objective uncertain, that is relaxed recourse. With uncertain constraints, the static
    decision stands unless relaxed recourse or a few rounds of `ccg` find one that is proved better.
    Then `polish` runs. Continuous recourse under uncertain constraints, and no recourse at all, go
    to `ccg` in full.
    """
    deadline = Deadline(timelimit)
    if not problem.n_recourse or (len(problem.rows) and not problem.program.integer[problem.n_first :].any()):
        return ccg(problem, timelimit=timelimit)
    if not len(problem.rows):
        result = relaxed(problem, steps=steps, timelimit=timelimit)
    else:
        result = static(problem, steps=steps, timelimit=timelimit)
        result = _better(result, relaxed(problem, steps=steps, timelimit=deadline.left / 3))
        if result.score is None or not closed(result.least_cost, result.score.most_cost, LOOSE):
            rounds = ccg(problem, gap=1e-3, iterations=12, nodes=500, steps=steps, timelimit=deadline.left)
            result = _better(result, rounds)
    if result.status == "unknown":
        result = _better(result, ccg(problem, timelimit=deadline.left))
    return polish(result, budget=budget, steps=steps, timelimit=deadline.left)


def _better(old: Result, new: Result) -> Result:
    """The old decision unless the new one is proved better, with what both runs have shown."""
    wins = old.score is None or (new.score is not None and new.score.most_cost < old.score.least_cost)
    best = new if wins else old
    least_cost = min(max(old.least_cost, new.least_cost), best.score.most_cost if best.score else np.inf)
    return replace(best, least_cost=least_cost, history=old.history + new.history, gap=old.gap)
