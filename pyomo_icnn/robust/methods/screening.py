"""Scenario generation that keeps its master problem cheap, and scores only what may win.

The master problem proposes a decision that could beat the best one. The scenario that refutes it gets
a continuous copy of the recourse, and an integer copy only if that misses much of the harm. A binary
decision is also ruled out by a row of its own, so the search goes on where the relaxation sees no more.
"""

from dataclasses import replace

import numpy as np

from ...progress import progress
from ..adversary.recourse import solve_recourse
from ..adversary.scoring import Scorer
from ..programs import EXACT, milp_limits
from ..results import Result
from .incumbent import Incumbent
from .master import MasterProblem

ROUNDS, NODES, MASTER_GAP = 40, 50, 1e-5
LOOSE = 0.015  # a continuous recourse that is this much too cheap does not stand for the true one


def screen(result: Result, scorer: Scorer) -> Result:
    """Improve a result's decision and its bound."""
    problem, best = result.problem, Incumbent(result, scorer)
    n, master = problem.n_first, MasterProblem(problem)
    master.add([problem.nominal], relaxed=True)
    closed = problem.cost_scale.closed
    ruled_out = np.inf  # the least cost of the decisions that have a row of their own
    for _ in progress(range(ROUNDS), "Candidates"):
        if best.is_final:
            break
        limits = replace(milp_limits(MASTER_GAP, NODES, scorer.deadline), insist=best.result.decision is None)
        solved = master.propose(limits, [master.at_most(best.cutoff)])
        best.raise_bound(min(solved.bound, best.cutoff, ruled_out))
        if solved.point is None or best.is_final:
            break
        decision, hoped = solved.point, solved.value
        if (found := best.seen.get(decision.tobytes())) is None:
            found = best.attempt(decision)
        relaxed_cost = solve_recourse(problem, decision, found.scenario, EXACT, relaxed=True).bound
        can_exclude = problem.binary[:n].all()
        if not closed(relaxed_cost, found.least_cost, LOOSE if can_exclude else result.gap):
            master.add([found.scenario])
        elif not closed(hoped, relaxed_cost, result.gap):
            master.add([found.scenario], relaxed=True)
        elif not can_exclude:
            break
        if can_exclude:
            master.exclude(decision)
            ruled_out = min(ruled_out, found.least_cost)
    improved = best.result.decision is not result.decision
    return replace(best.result, method="screening") if improved else best.result
