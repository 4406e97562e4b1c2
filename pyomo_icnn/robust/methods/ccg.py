"""Column-and-constraint generation."""

from dataclasses import replace

import numpy as np

from ...backends import Limits, Outcome, Status
from ...deadline import Deadline
from ...network import Array
from ..adversary.deepest import repair_problem
from ..adversary.scoring import PROBE, SEARCH, Scorer
from ..problem import Problem
from ..programs import milp_limits
from ..results import Result, Score
from .generation import Challenge, generate
from .master import MasterProblem

FIRST_NODES, GROWTH, MOST_NODES = 200, 10, 2 * 10**9  # of a master problem
REPAIRS = 30  # steps of a search for the scenario that refutes a decision most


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
        nodes: Each master problem ends after so many nodes, once it has a solution.
        steps: The most scenarios that one scoring looks at.
        timelimit: Seconds, of which a quarter are kept for scoring.

    Returns:
        The best decision that is proved feasible, with its score and a bound on the optimum.

    Raises:
        Error: If a limit is invalid, the objective is unbounded, or there is recourse and the set is no
            `Polyhedron`.
    """
    scorer = Scorer(problem, steps, Deadline(timelimit))
    return with_copies(
        problem, "ccg", scorer, milp_limits(gap, nodes, scorer.deadline.share(SEARCH)), iterations
    )


def with_copies(
    problem: Problem,
    method: str,
    scorer: Scorer,
    limits: Limits,
    iterations: int | None,
    relaxed: bool = False,
) -> Result:
    """The loop with true scores.

    Finding a bad scenario is quick and proving the worst is not, so a decision gets only a short search
    until it looks like the best. Likewise a master problem gets more nodes only when the scenarios have
    nothing to say against its decision (after Tsang, Shehadeh and Curtis, 2023).
    """
    master, solved = MasterProblem(problem), Outcome(Status.UNKNOWN)
    inner = replace(limits, rel_gap=limits.rel_gap / 2, nodes=limits.nodes or FIRST_NODES)
    probe = Scorer(problem, min(scorer.steps or PROBE, PROBE), scorer.deadline)
    closed = problem.cost_scale.closed
    creeps = problem.has_uncertain_inputs and not problem.program.integer[: problem.n_first].all()
    repair = Scorer(repair_problem(problem), REPAIRS, scorer.deadline) if creeps else None
    scores: dict[bytes, Score] = {}
    finished: set[bytes] = set()

    def finish(decision: Array) -> Score:
        key = decision.tobytes()
        if key not in finished and not scores[key].exact and scorer.steps != probe.steps:
            scores[key] = scores[key].joined(scorer(decision, [scores[key].scenario]))
        finished.add(key)
        return scores[key]

    def propose(scenarios: list[Array]) -> Outcome:
        nonlocal solved
        if not problem.is_among(scenarios[-1], scenarios[:-1]):
            master.add(scenarios[-1:], relaxed=relaxed)
        solved = master.propose(inner)
        return solved

    def adversary(decision: Array, bound: float, scenarios: list[Array]) -> Challenge:
        nonlocal inner
        key, is_final = (
            decision.tobytes(),
            solved.status == Status.OPTIMAL or inner.nodes in (limits.nodes, MOST_NODES),
        )
        found = scores[key] = scores.get(key) or probe(decision, scenarios[-3:])
        if closed(bound, found.least_cost, limits.rel_gap) or (
            is_final and problem.is_among(found.scenario, scenarios)
        ):
            found = finish(decision)
        if repair and found.feasible is False:
            found = replace(found, scenario=repair(decision, [found.scenario]).scenario)
        is_old = problem.is_among(found.scenario, scenarios)
        if not is_final and (is_old or closed(solved.value, found.least_cost, limits.rel_gap)):
            inner = replace(inner, nodes=min(GROWTH * (inner.nodes or 0), MOST_NODES))
        best = min(other.most_cost for other in scores.values())
        settled = best < np.inf and closed(bound, best, limits.rel_gap)
        return Challenge(found.scenario, settled or (is_old and is_final), found)

    history, bound = generate(problem, propose, adversary, iterations, limits.deadline)
    while history:
        hope = min((step.decision for step in history), key=lambda x: scores[x.tobytes()].least_cost)
        if hope.tobytes() in finished:
            break
        finish(hope)
    history = [replace(step, score=scores[step.decision.tobytes()]) for step in history]
    return Result.best_of(problem, method, history, bound, limits.rel_gap)
