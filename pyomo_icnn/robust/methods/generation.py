"""The one scenario-generation loop."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...arguments import require_counts
from ...backends import Outcome
from ...deadline import Deadline
from ...network import Array
from ...progress import progress
from ..problem import Problem
from ..results import Score, Step


@dataclass(frozen=True, eq=False)
class Challenge:
    """An adversary's scenario against a decision. `settled` ends the loop."""

    scenario: Array
    settled: bool
    score: Score | None = None
    prediction: float | None = None


# From the scenarios so far to an outcome with a decision as its point, and a bound on the optimal cost.
Master = Callable[[list[Array]], Outcome]
# From a decision, the best bound on the optimal cost, and the scenarios so far.
Adversary = Callable[[Array, float, list[Array]], Challenge]


def generate(
    problem: Problem, master: Master, adversary: Adversary, iterations: int | None, deadline: Deadline
) -> tuple[list[Step], float]:
    """Let the two take turns, from the nominal scenario. Return the steps and a bound on the optimal cost."""
    require_counts(iterations=iterations)
    scenarios, bound = [problem.nominal], -np.inf
    history: list[Step] = []
    with progress(None, "Scenarios", iterations) as bar:
        while len(history) != iterations and deadline.left:
            solved = master(scenarios)
            bound = max(bound, solved.bound)
            if solved.point is None:
                break
            decision = solved.point
            reply = adversary(decision, bound, scenarios)
            history.append(
                Step(decision, reply.scenario, problem.sign * bound, reply.score, reply.prediction)
            )
            bar.update()
            if reply.settled:
                break
            scenarios.append(reply.scenario)
    return history, bound
