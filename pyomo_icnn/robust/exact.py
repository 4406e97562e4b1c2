"""Column-and-constraint generation."""

import numpy as np

from ..network import Array
from .copies import Copies
from .generation import Reply, generate, is_among
from .milp import Deadline, Effort, Solved, minimise
from .results import Result, Score, closed
from .scoring import Scorer
from .statement import Problem


def ccg(
    problem: Problem,
    *,
    gap: float = 1e-4,
    iterations: int | None = None,
    steps: int | None = None,
    timelimit: float | None = None,
) -> Result:
    """Solve a problem exactly, or until a limit, with a recourse copy for each scenario found.

    Args:
        gap: The relative gap at which a decision counts as optimal.
        iterations: The most scenarios to generate.
        steps: The most scenarios that one scoring looks at.
    """
    effort = Effort(gap, None, Deadline(timelimit))
    return with_copies(problem, "ccg", Scorer(problem, steps, effort.deadline), effort, iterations)


def with_copies(
    problem: Problem,
    method: str,
    scorer: Scorer,
    effort: Effort,
    iterations: int | None,
    relaxed: bool = False,
) -> Result:
    copies, inner = Copies(problem), Effort(effort.gap / 2, effort.nodes, effort.deadline)
    scores: dict[bytes, Score] = {}

    def main(scenarios: list[Array]) -> Solved:
        copies.add(scenarios[-1:], relaxed=relaxed)
        return minimise(copies.program, copies.cost, inner)

    def adversary(decision: Array, bound: float, scenarios: list[Array]) -> Reply:
        key = decision.tobytes()
        found = scores[key] = scores.get(key) or scorer(decision, scenarios[-3:])
        best = min(other.most_cost for other in scores.values())
        settled = best < np.inf and closed(bound, best, effort.gap)
        return Reply(found.scenario, settled or is_among(found.scenario, scenarios), found)

    history, bound = generate(problem, main, adversary, iterations, effort.deadline)
    return Result.best_of(problem, method, history, bound, effort.gap)
