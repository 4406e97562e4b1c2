"""The score of a decision: its objective in its worst scenario."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import numbers, require_counts
from ...deadline import Deadline
from ...network import Array
from ..components import values_for
from ..problem import MARGIN, Problem
from ..problem.counterpart import solve_counterpart
from ..programs import milp_limits
from ..results import Score
from .corners import score_at_corners
from .recourse import Plan, best_plan
from .search import ScenarioSearch

PROBE = 100  # steps of a short search
STEPS = 2000  # of one scoring, where a method does not promise an exact one
SEARCH = 3 / 4  # the share of a time limit that a method may use before it scores its decision


def score(
    problem: Problem, decision: ArrayLike, *, steps: int | None = None, timelimit: float | None = None
) -> Score:
    """Score a decision: find its objective in its worst scenario, under the best recourse there.

    Args:
        problem: The problem.
        decision: A value per first-stage variable, in order. Labels are matched to the variables' names,
            or to their indices.
        steps, timelimit: The most scenarios to look at, and the most seconds.

    Returns:
        The exact score, or bounds on it if a limit was reached.

    Raises:
        Error: If the decision has the wrong size, a limit is invalid, or the objective is unbounded.
    """
    return Scorer(problem, steps, Deadline(timelimit))(
        numbers(
            values_for(problem.first_stage, decision, "decision"),
            (problem.n_first,),
            "decision",
            repeat=False,
        )
    )


class Scorer:
    """Scores decisions of one problem, each within the same limits."""

    def __init__(self, problem: Problem, steps: int | None, deadline: Deadline) -> None:
        require_counts(steps=steps)
        self.problem, self.steps, self.deadline = problem, steps, deadline

    def __call__(
        self,
        decision: Array,
        hints: Sequence[Array] = (),
        cutoff: float = np.inf,
        start: Array | None = None,
        target: float = -np.inf,
    ) -> Score:
        """Try the scenarios `hints` first, and stop once the cost must reach `cutoff` or stay under `target`.

        `start` is the decision followed by a recourse that is likely to suit every scenario.
        """
        problem = self.problem
        if not problem.scaled.admits(problem.completed(decision)):
            return Score(problem.cost_scale, np.inf, np.inf, problem.nominal, 1)
        decision = problem.completed(problem.rounded(decision))
        if not problem.n_recourse:
            return self._without_recourse(decision)
        if (
            problem.recourse_solver is None
            and problem.parts
            and len(problem.parts.copies) < (self.steps or np.inf)
        ):
            return score_at_corners(problem, problem.parts, decision, self.deadline)
        search = ScenarioSearch(
            problem, partial(best_plan, problem, decision, milp_limits(deadline=self.deadline))
        )
        for scenario in hints or [problem.nominal]:
            search.visit(scenario)
            if search.cost >= cutoff:
                return Score(problem.cost_scale, search.cost, np.inf, search.scenario, search.steps)
        if start is None and len(problem.rows):  # a static recourse proves feasibility at once
            limits = replace(milp_limits(1e-3, 20, self.deadline), insist=False)
            start = solve_counterpart(problem, limits, decision=decision).point
        if start is not None:
            search.add(Plan.constant(problem, start[: len(problem.program.lower)]))
        return search.run(self.steps, self.deadline, cutoff, target)

    def feasibility(self, decision: Array, hints: Sequence[Array]) -> Score:
        """Search only until it is clear whether every scenario has a recourse."""
        return self(decision, hints, target=np.finfo(float).max)

    def _without_recourse(self, decision: Array) -> Score:
        problem = self.problem
        rows = [problem.worst_case(row) for row in problem.rows.given(decision)]
        if (broken := max(rows, key=lambda found: found.value, default=None)) and broken.value > MARGIN:
            return Score(problem.cost_scale, np.inf, np.inf, broken.point, 1)
        worst = problem.worst_case(problem.cost.given(decision)[0])
        proved = all(found.bound <= MARGIN for found in rows)
        return Score(problem.cost_scale, worst.value, worst.bound if proved else np.inf, worst.point, 1)
