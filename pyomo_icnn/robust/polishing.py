"""Improving any method's decision by exact scoring of its neighbours."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..network import Array
from ..progress import progress
from .generation import is_among
from .milp import Deadline, require_counts
from .results import GAP, Result, Score, Step
from .scoring import STEPS, Scorer

BUDGET = 400
HINTS = 4  # scenarios that are tried on a neighbour before any search


def polish(
    result: Result, *, budget: int = BUDGET, steps: int | None = STEPS, timelimit: float | None = None
) -> Result:
    """Try the method's other iterates, then steps of one in one integer variable, then swaps.

    A decision is replaced only by one that is proved better.

    Args:
        budget: No new decision is tried once this many scenarios have been looked at in all.
        steps: The most scenarios that one scoring looks at.
    """
    require_counts(budget=budget)
    state = _Polisher(result, Scorer(result.problem, steps, Deadline(timelimit)))
    with progress(None, "Polishing", budget) as bar:
        for decision in state.candidates():
            if state.spent >= budget or not state.scorer.deadline.left or state.best.status == "optimal":
                break
            bar.update(state.attempt(decision))
    return replace(state.best, method=f"{result.method} + polish")


class _Polisher:
    def __init__(self, result: Result, scorer: Scorer) -> None:
        self.best, self.scorer, self.spent = result, scorer, 0
        self.hints = [] if result.scenario is None else [result.scenario]
        self.seen = {step.decision.tobytes(): step.score.least_cost for step in result.history if step.score}

    def candidates(self) -> Iterator[Array]:
        yield from [step.decision for step in reversed(self.best.history)]
        centre = None
        while self.best.decision is not None and self.best.decision is not centre:
            centre = self.best.decision
            yield from self._neighbours(centre)

    def _neighbours(self, centre: Array) -> Iterator[Array]:
        """Single steps, each from the best decision so far. If none helped, swaps until one does."""
        program, first = self.best.problem.program, slice(len(centre))
        units = np.eye(len(centre))[program.integer[first]]
        moves = np.vstack([units, -units])
        moves = moves[
            ((program.lower[first] <= centre + moves) & (centre + moves <= program.upper[first])).all(axis=1)
        ]
        yield from (self.best.decision + move for move in moves)
        if self.best.decision is not centre:
            return
        ranked = sorted(moves, key=lambda move: self.seen[(centre + move).tobytes()])
        ups, downs = ([move for move in ranked if move.sum() == sign] for sign in (1, -1))
        for up, down in sorted(np.ndindex(len(ups), len(downs)), key=sum):
            if self.best.decision is centre:
                yield centre + ups[up] + downs[down]

    def attempt(self, decision: Array) -> int:
        """Keep the decision if it is better, and return the scenarios that this took."""
        if decision.tobytes() in self.seen:
            return 0
        best = self.best
        cutoff = np.inf if best.score is None else best.score.least_cost - GAP * abs(best.score.least_cost)
        found = self.scorer(decision, self.hints, cutoff)
        self.seen[decision.tobytes()] = found.least_cost
        self.spent += found.steps
        self._remember(found)
        if found.most_cost < cutoff:
            step = Step(decision, found.scenario, best.bound, found)
            self.best = replace(best, decision=decision, score=found, history=[*best.history, step])
        return found.steps

    def _remember(self, found: Score) -> None:
        others = [hint for hint in self.hints if not is_among(hint, [found.scenario])]
        self.hints = [found.scenario, *others[: HINTS - 1]]
