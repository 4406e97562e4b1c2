"""What the methods return. Fields named `cost` are minimised; properties are in the model's own sense."""

from dataclasses import dataclass, field

import numpy as np

from ..backends import Status
from ..errors import Error
from ..network import Array
from .problem import CostScale, Problem
from .sets.polyhedron import WHOLE


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """Proved bounds on a decision's objective in its worst scenario. `scenario` is the worst one found."""

    scale: CostScale
    least_cost: float
    most_cost: float
    scenario: Array
    steps: int = 0

    @property
    def exact(self) -> bool:
        """Whether the bounds have met."""
        return self.scale.closed(self.least_cost, self.most_cost)

    @property
    def value(self) -> float | None:
        """The exact score, or None if the search stopped early. It is infinite for an infeasible decision."""
        return self.scale.sign * self.least_cost if self.exact else None

    @property
    def bounds(self) -> tuple[float, float]:
        """The score lies between these."""
        ends = self.scale.sign * self.least_cost, self.scale.sign * self.most_cost
        return min(ends), max(ends)

    @property
    def guaranteed(self) -> float:
        """No scenario is worse than this."""
        return self.scale.sign * self.most_cost

    @property
    def feasible(self) -> bool | None:
        """Whether every scenario has a recourse; None if that is neither proved nor refuted."""
        return True if self.most_cost < np.inf else False if self.exact else None

    def joined(self, other: "Score") -> "Score":
        """What this and another search of the same decision prove together."""
        worse = other if other.least_cost >= self.least_cost else self
        most = max(worse.least_cost, min(self.most_cost, other.most_cost))
        return Score(self.scale, worse.least_cost, most, worse.scenario, self.steps + other.steps)

    def __repr__(self) -> str:
        if self.feasible is False:
            return "Score(infeasible)"
        return (
            f"Score({self.value:.7g})"
            if self.exact
            else "Score(between {:.7g} and {:.7g})".format(*self.bounds)
        )


@dataclass(frozen=True, eq=False)
class Step:
    """One round: a decision, the scenario found against it, and what is known of it.

    `bound` is proved for the optimum. `prediction` is a network's guess, and never a score.
    """

    decision: Array
    scenario: Array
    bound: float
    score: Score | None = None
    prediction: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A decision that is proved feasible, with its score, or None for both."""

    problem: Problem
    method: str
    decision: Array | None
    score: Score | None
    least_cost: float  # of any decision
    history: list[Step] = field(default_factory=list)
    gap: float = 1e-4

    @classmethod
    def best_of(
        cls,
        problem: Problem,
        method: str,
        history: list[Step],
        least_cost: float = -np.inf,
        gap: float = 1e-4,
    ) -> "Result":
        """The step with the best guarantee, under the best of the bounds."""
        least_cost = max([least_cost, *(problem.sign * step.bound for step in history)])
        scored = [(step.decision, step.score) for step in history if step.score and step.score.feasible]
        decision, score = min(scored, key=lambda pair: pair[1].most_cost, default=(None, None))
        least_cost = least_cost if score is None else min(least_cost, score.most_cost)
        return cls(problem, method, decision, score, least_cost, history, gap)

    @property
    def status(self) -> Status:
        """One of "optimal" (within `gap`), "feasible", "infeasible" (no decision is robust) and "unknown"."""
        if self.score is None:
            return Status.INFEASIBLE if self.least_cost == np.inf else Status.UNKNOWN
        is_closed = self.score.scale.closed(self.least_cost, self.score.most_cost, self.gap)
        return Status.OPTIMAL if is_closed else Status.FEASIBLE

    @property
    def value(self) -> float | None:
        """The decision's exact score. If scoring stopped early this is None; see `score.bounds`."""
        return None if self.score is None else self.score.value

    @property
    def scenario(self) -> Array | None:
        """The worst scenario found for the decision."""
        return None if self.score is None else self.score.scenario

    @property
    def bound(self) -> float:
        """No decision scores better than this."""
        return self.problem.sign * self.least_cost

    @property
    def scope(self) -> str:
        """What the status and score hold for: the "whole set", or only its "seen patterns"."""
        return getattr(self.problem.uncertainty, "scope", WHOLE)

    def load(self) -> None:
        """Write the decision into the model's first-stage variables, and the outputs that follow from it.

        Raises:
            Error: If there is no decision.
        """
        if self.decision is None:
            raise Error(f"There is no decision to load: the status is '{self.status}'.")
        variables, values = (
            self.problem.first_stage + self.problem.outputs,
            self.problem.completed(self.decision),
        )
        for variable, number in zip(variables, values.tolist(), strict=False):
            variable.set_value(number, skip_validation=True)

    def __repr__(self) -> str:
        where = "" if self.scope == WHOLE else f" on the {self.scope}"
        return f"Result({self.method}: {self.status}{where}, {self.score}, bound {self.bound:.7g})"
