"""K-adaptability (Subramanyam, Gounaris and Wiesemann, 2020): a few recourse plans, fixed in advance."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from ...arguments import require_counts
from ...backends import session
from ...deadline import Deadline
from ...network import Array
from ...progress import progress
from ...solver.tree import Tree
from ..adversary.recourse import Plan
from ..adversary.scoring import SEARCH, STEPS, Scorer
from ..adversary.search import ScenarioSearch
from ..nodes import best_first, push
from ..problem import MARGIN, Problem
from ..problem.counterpart import solve_counterpart
from ..programs import THOROUGH, milp_limits
from ..results import Result, Step
from .master import MasterProblem

NODES = 100  # of the static MILP
Assignment = tuple[tuple[Array, ...], ...]  # the scenarios that each plan must serve


def k_adaptable(
    problem: Problem,
    k: int = 2,
    *,
    gap: float = 1e-4,
    iterations: int | None = 100,
    steps: int | None = STEPS,
    timelimit: float | None = None,
) -> Result:
    """Choose the decision with `k` plans, of which each scenario gets the best. Score it with free recourse.

    A branch and bound, from the static solution, assigns scenarios to plans.

    Args:
        problem: The problem.
        k: The number of plans.
        gap: The relative gap at which the plans count as the best.
        iterations: The most nodes of that search, each a MILP.
        steps: The most scenarios that one scoring looks at.
        timelimit: Seconds, of which a quarter are kept for scoring.

    Returns:
        The decision and its score. It proves no bound.

    Raises:
        Error: If a limit is invalid, the objective is unbounded, or the set is no `Polyhedron`.
    """
    require_counts(k=k, iterations=iterations)
    scorer = Scorer(problem, steps, Deadline(timelimit))
    limits = milp_limits(gap / 2, None, scorer.deadline.share(SEARCH))
    static = solve_counterpart(problem, milp_limits(gap, NODES, limits.deadline), **THOROUGH)
    best, best_cost, closed = static.point, static.value, problem.cost_scale.closed

    def cutoff() -> float:
        return np.inf if best is None else best_cost - problem.cost_scale.tolerance(best_cost, gap)

    tree = Tree(cutoff, batch=1)
    push(tree, -np.inf, [((problem.nominal,),)])
    assignment: Assignment
    for _, assignment in progress(islice(best_first(tree), iterations), "K-adaptability", iterations):
        if not limits.deadline.left:
            break
        master = MasterProblem(problem)
        columns = [master.add(scenarios) for scenarios in assignment]
        solved = master.solve(limits)
        if solved.point is None or closed(solved.bound, best_cost, gap):
            continue
        plans = [Plan.constant(problem, problem.scaled.unscaled(solved.point[own])) for own in columns]
        with session():
            worst = ScenarioSearch(problem, partial(_best_of, plans)).run(None, limits.deadline)
        if worst.most_cost < best_cost:
            best, best_cost = master.decision(solved.point), worst.most_cost
        if not closed(solved.bound, worst.most_cost, gap):
            groups = assignment + ((),) * (len(assignment) < k)  # unused plans are all alike
            children = [
                (*assignment[:index], (*group, worst.scenario), *assignment[index + 1 :])
                for index, group in enumerate(groups)
            ]
            push(tree, solved.bound, children[::-1])
    if best is None:
        return Result.best_of(problem, f"{k}-adaptable", [])
    best = best[: problem.n_first]
    found = scorer(best)
    found = replace(found, most_cost=max(found.least_cost, min(found.most_cost, best_cost)))
    return Result.best_of(
        problem, f"{k}-adaptable", [Step(best, found.scenario, problem.sign * -np.inf, found)]
    )


def _best_of(plans: list[Plan], scenario: Array) -> Plan | None:
    point = np.append(scenario, 1)
    feasible = (plan for plan in plans if (plan.rows @ point <= MARGIN / 2).all())
    return min(feasible, key=lambda plan: float(plan.cost @ point), default=None)
