"""The Neur2RO method."""

import os
from dataclasses import replace

import numpy as np

from ...deadline import Deadline
from ...errors import Error
from ...network import Array
from ..adversary.scoring import SEARCH, STEPS, Scorer
from ..methods.baselines import static
from ..methods.generation import Challenge, generate
from ..problem import Problem
from ..programs import milp_limits
from ..results import Result
from .adversaries import by_gradient, by_milp
from .masters import ArgmaxMaster, MaxMaster
from .surrogate import Surrogate
from .value_network import ValueNetwork

MASTERS = {"argmax": ArgmaxMaster, "max": MaxMaster}
ADVERSARIES = "milp", "gradient"


def neur2ro(
    problem: Problem,
    network: ValueNetwork | str | os.PathLike[str],
    *,
    main: str = "argmax",
    adversary: str | None = None,
    tolerance: float = 1e-3,
    iterations: int | None = 10,
    gap: float = 1e-3,
    nodes: int | None = 100,
    steps: int | None = STEPS,
    timelimit: float | None = None,
    seed: int = 0,
) -> Result:
    """Generate scenarios against a network's predictions, and score the last decision exactly.

    A scenario in which that decision has no recourse joins the master problem for good, and the loop
    goes on. If it ends without a decision that is proved feasible, the static one is returned.

    Args:
        problem: The problem.
        network: From `fit_value_network`, or the path of one.
        main: "argmax" optimises the true objective in the scenario that the network deems worst.
            "max" optimises the worst prediction.
        adversary: "milp" or "gradient". By default "milp" for a concave network, where it is an LP.
        tolerance: Stop once a new scenario worsens the prediction by less than this share of it.
        iterations: The most master problems to solve.
        gap, nodes: Each MILP ends at this relative gap, or after so many nodes once it has a solution.
        steps: The most scenarios that one scoring looks at.
        timelimit: Seconds, of which a quarter are kept for scoring.
        seed: Decides the starts of the gradient adversary.

    Returns:
        The best decision that is proved feasible, with its score and a bound on the optimum.

    Raises:
        Error: If a limit is invalid, the objective is unbounded, or the network does not fit the problem.
    """
    if main not in MASTERS or adversary not in (None, *ADVERSARIES):
        raise Error(f"main must be one of {tuple(MASTERS)}, and adversary one of {ADVERSARIES}.")
    if not tolerance >= 0:
        raise Error(f"tolerance must be at least 0, not {tolerance}.")
    surrogate = Surrogate(
        problem, network if isinstance(network, ValueNetwork) else ValueNetwork.load(network)
    )
    deadline = Deadline(timelimit)
    # Under uncertain constraints, as much time again is kept for the static decision.
    scorer = Scorer(problem, steps, deadline.share(1 / 2 if len(problem.rows) else 1))
    limits, random = milp_limits(gap, nodes, scorer.deadline.share(SEARCH)), np.random.default_rng(seed)
    polyhedron = problem.polyhedron
    fatal: list[Array] = []

    def attack(decision: Array, bound: float, scenarios: list[Array]) -> Challenge:
        function = surrogate.of_scenario(decision)
        exactly = adversary == "milp" or (adversary is None and function.proved[1].all())
        found = by_milp(function, polyhedron, limits) if exactly else None
        scenario = by_gradient(function, polyhedron, random) if found is None else found
        *old, new = surrogate.outputs(decision, np.array([*scenarios, scenario]))
        before, after = surrogate.cost(decision, max(old)), surrogate.cost(decision, new)
        prediction = problem.sign * max(before, after)
        if len(problem.rows) and (check := scorer.feasibility(decision, fatal)).feasible is False:
            repeated = problem.is_among(check.scenario, fatal)
            fatal.append(check.scenario)
            return Challenge(check.scenario, repeated, check, prediction)
        return Challenge(
            scenario, after <= before + problem.cost_scale.tolerance(before, tolerance), None, prediction
        )

    history, bound = generate(
        problem, MASTERS[main](surrogate, fatal, limits), attack, iterations, limits.deadline
    )
    for index, step in reversed(list(enumerate(history))):
        found = step.score or scorer(step.decision, [step.scenario])
        history[index] = replace(step, score=found)
        if found.feasible:
            return Result.best_of(problem, "neur2ro", history, bound)
    if bound < np.inf and (safe := static(problem, steps=steps, timelimit=deadline.left)).score:
        return Result.best_of(problem, "static", history + safe.history, bound)
    return Result.best_of(problem, "neur2ro", history, bound)
