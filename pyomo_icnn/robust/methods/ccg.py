"""Column-and-constraint generation."""

from dataclasses import replace

import numpy as np

from ...deadline import Deadline
from ...network import Array
from ..adversary.scoring import SEARCH, Scorer
from ..milp import Limits, Solved, minimise
from ..problem import Problem
from ..results import Result, Score, closed
from .generation import Reply, generate, is_among
from .master import MasterProblem

PROBE = 100  # steps of a short search


def ccg(
    problem: Problem,
    *,
    gap: float = 1e-4,
    iterations: int | None = None,
    nodes: int | None = None,
    steps: int | None = None,
    timelimit: float | None = None,
) -> Result:
    """Solve a problem exactly, or until a limit, with a recourse copy for each scenario found.

    Args:
        problem: The problem.
        gap: The relative gap at which a decision counts as optimal.
        iterations: The most scenarios to generate.
        nodes: Each main problem ends after so many nodes, once it has a solution.
        steps: The most scenarios that one scoring looks at.
        timelimit: Seconds, of which a quarter are kept for scoring.

    Returns:
        The best decision that is proved feasible, with its score and a bound on the optimum.

    Raises:
        Error: If a limit is invalid, the objective is unbounded, or there is recourse and the set is no
            `Polyhedron`.
    """
    scorer = Scorer(problem, steps, Deadline(timelimit))
    return with_copies(problem, "ccg", scorer, Limits(gap, nodes, scorer.deadline.share(SEARCH)), iterations)


def with_copies(
    problem: Problem,
    method: str,
    scorer: Scorer,
    limits: Limits,
    iterations: int | None,
    relaxed: bool = False,
) -> Result:
    """The loop with true scores. Finding a bad scenario is quick and proving the worst is not, so a
    decision gets only a short search until it looks like the best."""
    master, inner = MasterProblem(problem), replace(limits, gap=limits.gap / 2)
    probe = Scorer(problem, min(scorer.steps or PROBE, PROBE), scorer.deadline)
    scores: dict[bytes, Score] = {}
    finished: set[bytes] = set()

    def finish(decision: Array) -> Score:
        key = decision.tobytes()
        if key not in finished and not scores[key].exact and scorer.steps != probe.steps:
            scores[key] = scores[key].joined(scorer(decision, [scores[key].scenario]))
        finished.add(key)
        return scores[key]

    def main(scenarios: list[Array]) -> Solved:
        master.add(scenarios[-1:], relaxed=relaxed)
        return minimise(master.program, master.cost, inner)

    def adversary(decision: Array, bound: float, scenarios: list[Array]) -> Reply:
        key = decision.tobytes()
        found = scores[key] = scores.get(key) or probe(decision, scenarios[-3:])
        if closed(bound, found.least_cost, limits.gap) or is_among(found.scenario, scenarios):
            found = finish(decision)
        best = min(other.most_cost for other in scores.values())
        settled = best < np.inf and closed(bound, best, limits.gap)
        return Reply(found.scenario, settled or is_among(found.scenario, scenarios), found)

    history, bound = generate(problem, main, adversary, iterations, limits.deadline)
    while history:
        hope = min((step.decision for step in history), key=lambda x: scores[x.tobytes()].least_cost)
        if hope.tobytes() in finished:
            break
        finish(hope)
    history = [replace(step, score=scores[step.decision.tobytes()]) for step in history]
    return Result.best_of(problem, method, history, bound, limits.gap)
