"""Scenario generation that keeps its main problem cheap, and scores only what may win.

The main problem proposes a decision that could beat the best one. The scenario that refutes it gets
a continuous copy of the recourse, and an integer copy only if that misses much of the harm. A binary
decision is also ruled out by a row of its own, so the search goes on where the relaxation sees no more.
"""

from dataclasses import replace

import numpy as np

from ...formulation import Rows
from ...network import Affine, Array
from ...progress import progress
from ..adversary.scoring import Scorer
from ..milp import Limits, fixing, minimise
from ..problem import Problem
from ..results import Result, closed
from .incumbent import Incumbent
from .master import MasterProblem

ROUNDS, NODES, MAIN_GAP = 40, 50, 1e-5
LOOSE = 0.015  # a continuous recourse that is this much too cheap does not stand for the true one


def screen(result: Result, scorer: Scorer) -> Result:
    """Improve a result's decision and its bound."""
    problem, best = result.problem, Incumbent(result, scorer)
    n, master = problem.n_first, MasterProblem(problem)
    master.add([problem.nominal], relaxed=True)
    ruled_out = np.inf  # the least cost of the decisions that have a row of their own
    for _ in progress(range(ROUNDS), "Candidates"):
        if best.is_final:
            break
        program = master.program.extended([Rows.between(-np.inf, master.cost, best.cutoff)])
        limits = Limits(MAIN_GAP, NODES, scorer.deadline, insist=best.result.decision is None)
        solved = minimise(program, master.cost, limits)
        best.prove(min(solved.bound, best.cutoff, ruled_out))
        if solved.point is None or best.is_final:
            break
        decision, hoped = solved.point[:n], solved.point[n]
        if (found := best.seen.get(decision.tobytes())) is None:
            found = best.attempt(decision)
        relaxed_cost = _relaxed_cost(problem, decision, found.scenario)
        can_exclude = problem.binary[:n].all()
        if not closed(relaxed_cost, found.least_cost, LOOSE if can_exclude else result.gap):
            master.add([found.scenario])
        elif not closed(hoped, relaxed_cost, result.gap):
            master.add([found.scenario], relaxed=True)
        elif not can_exclude:
            break
        if can_exclude:
            distance = Affine.dense((1 - 2 * decision)[None], decision.sum(keepdims=True))
            master.program = master.program.extended([Rows.between(1, distance, np.inf)])
            ruled_out = min(ruled_out, found.least_cost)
    improved = best.result.decision is not result.decision
    return replace(best.result, method="screening") if improved else best.result


def _relaxed_cost(problem: Problem, decision: Array, scenario: Array) -> float:
    program = fixing(problem.at(scenario), slice(len(decision)), decision)
    return minimise(replace(program, integer=program.integer & False), problem.cost.at(scenario)).bound
