"""What refinement, polishing and a sweep give back."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Solution:
    """A point and its verdict from the true constraints.

    Attributes:
        feasible: The point passed the check, and the model's variables hold it.
            Otherwise they are as they were, and `x` is the least violated point that was tried.
        objective: The true objective, or None if the point is not feasible.
        x: The values of the sampled variables. From `repair`, the inputs of one copy after another.
        violation: The largest one. NaN where the oracle failed.
        rounds: How often the model was solved again with what the oracle had said.
    """

    feasible: bool
    objective: float | None
    x: np.ndarray
    violation: float
    rounds: int = 0

    def __str__(self) -> str:
        if self.feasible:
            return f"Checked feasible, with objective {self.objective:.7g}."
        if np.isnan(self.violation):
            return "No feasible point was found: the oracle failed, or max_labels left too few for a check."
        return f"No feasible point was found. The closest has a violation of {self.violation:.3g}."


@dataclass(frozen=True)
class Sweep:
    """The model's solution at each level. A level where the model is infeasible has NaN.

    Attributes:
        objectives: The model's optimal values.
        X: Its solutions, in the sampled variables.
        feasible: Whether each meets the true constraints.
        best: The best true objective among those that do: the true optimum is at least this good.
        estimate: The model's value at the widest default level: an estimate, not a proof, of how good
            the true optimum can be. None if that level was not solved, or `best` refutes it.
    """

    levels: np.ndarray
    objectives: np.ndarray
    X: np.ndarray
    feasible: np.ndarray
    best: float | None
    estimate: float | None

    def __str__(self) -> str:
        lines = [f"{'level':>10} {'objective':>14}  true constraints"]
        for level, objective, feasible in zip(self.levels, self.objectives, self.feasible, strict=True):
            verdict = "no solution" if np.isnan(objective) else "met" if feasible else "violated"
            lines.append(f"{level:10.4g} {objective:14.7g}  {verdict}")
        found = "none" if self.best is None else f"{self.best:.7g}"
        hoped = "none" if self.estimate is None else f"{self.estimate:.7g}"
        return "\n".join(
            [*lines, f"Best checked objective: {found}. Unproved estimate of the limit: {hoped}."]
        )
