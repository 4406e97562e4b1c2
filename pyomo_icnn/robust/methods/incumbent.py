"""The best decision so far, against which candidates are scored."""

from dataclasses import replace

import numpy as np

from ...backends import Status
from ...network import Array
from ..adversary.scoring import Scorer
from ..results import Result, Score, Step

HINTS = 4  # scenarios that are tried on a candidate before any search


class Incumbent:
    """A result that gives way only to a decision that is proved better."""

    def __init__(self, result: Result, scorer: Scorer) -> None:
        self.result, self.scorer = result, scorer
        self.seen = {step.decision.tobytes(): step.score for step in result.history if step.score}
        self._hints: list[Array] = []
        if result.decision is not None and result.score is not None:
            self.seen[result.decision.tobytes()] = result.score
            self._hints.append(result.score.scenario)

    @property
    def cutoff(self) -> float:
        """The cost that a candidate must stay under."""
        score = self.result.score
        return np.inf if score is None else score.least_cost - score.scale.tolerance(score.least_cost)

    @property
    def is_final(self) -> bool:
        return self.result.status in (Status.OPTIMAL, Status.INFEASIBLE) or not self.scorer.deadline.left

    def attempt(self, decision: Array) -> Score:
        """Score a decision until it is clear whether it is better, and keep it if so."""
        found = self.seen[decision.tobytes()] = self.scorer(decision, self._hints, self.cutoff)
        others = [hint for hint in self._hints if not self.result.problem.is_among(hint, [found.scenario])]
        self._hints = [found.scenario, *others[: HINTS - 1]]
        if found.most_cost < self.cutoff:
            history = [*self.result.history, Step(decision, found.scenario, self.result.bound, found)]
            self.result = replace(self.result, decision=decision, score=found, history=history)
        return found

    def raise_bound(self, least_cost: float) -> None:
        """Record a bound on the optimal cost."""
        least_cost = min(least_cost, self.result.score.most_cost if self.result.score else np.inf)
        self.result = replace(self.result, least_cost=max(least_cost, self.result.least_cost))
