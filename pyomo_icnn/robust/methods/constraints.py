"""Constraint generation for problems without recourse, with an adversary that stops when it has enough."""

from dataclasses import replace

import numpy as np

from ...backends import Limits, Outcome, minimize
from ...deadline import Deadline
from ...errors import Error
from ...network import Affine, Array
from ..problem import MARGIN, Problem
from ..programs import OPTIONS, milp_limits, nonpositive
from ..results import Result, Score
from ..sets.convex import UnionSet
from ..sets.one_class import OneClassSet
from ..sets.polyhedron import Polyhedron, WorstCase
from .generation import Challenge, generate
from .master import MasterProblem

METHOD = "constraint generation"
DEEP = 0.3  # a search goes on until it finds this share of the last violation
STEP = 0.5  # the share of the way from one decision to the next optimum


def generate_constraints(
    problem: Problem,
    *,
    gap: float = 1e-4,
    iterations: int | None = None,
    nodes: int | None = None,
    timelimit: float | None = None,
) -> Result:
    """Add scenarios until the decision is robust and within `gap` of the optimum, or until a limit.

    A one-class set is searched to the end only when no easy scenario refutes the decision.

    Args:
        problem: The problem.
        gap: The relative gap at which a decision counts as optimal.
        iterations: The most scenarios to generate.
        nodes: The most nodes in one search of a one-class set.
        timelimit: Seconds.

    Returns:
        The best decision that is proved feasible, with its score and a bound on the optimum.

    Raises:
        Error: If a limit is invalid, the objective is unbounded, or the problem has recourse.
    """
    if problem.n_recourse:
        raise Error("generate_constraints is for problems without recourse. Use solve, with a convex set.")
    turns = _CuttingPlanes(problem, milp_limits(gap, nodes, Deadline(timelimit)))
    history, bound = generate(problem, turns.propose, turns.adversary, iterations, turns.limits.deadline)
    result = Result.best_of(problem, METHOD, history, bound, gap)
    # The best guarantee may come from a search that stopped early. Finish the likeliest decisions' scores.
    for decision in (history[-1].decision, result.decision) if result.decision is not None else ():
        if result.value is None and turns.limits.deadline.left:
            score = turns.score(decision, np.inf)
            history = [
                replace(step, score=score) if np.array_equal(step.decision, decision) else step
                for step in history
            ]
            result = Result.best_of(problem, METHOD, history, bound, gap)
    return result


class _CuttingPlanes:
    """The master problem and the adversary."""

    def __init__(self, problem: Problem, limits: Limits) -> None:
        self.problem, self.limits, self.master = problem, limits, MasterProblem(problem)
        self.is_curved = not isinstance(problem.uncertainty, Polyhedron | UnionSet)
        self.previous: Array | None = None  # the last decision, while a scenario raises its cost
        self.is_optimum, self.least = True, np.inf  # whether the decision is the master problem's own
        self.rows, self.violation = Affine.constant([]), 0.0  # the scenarios' rows, and the last excess

    def propose(self, scenarios: list[Array]) -> Outcome:
        """On a curved set, optima jump about and are never quite feasible, so propose a point near one."""
        problem = self.problem
        self.master.add(scenarios[-1:])
        self.rows = Affine.stack([self.rows, problem.scaled.rows.at(scenarios[-1])])
        solved = self.master.propose(replace(self.limits, rel_gap=self.limits.rel_gap / 4, nodes=None))
        self.is_optimum = True
        if solved.point is None or not self.is_curved or problem.program.integer.any():
            return solved
        if self.violation:
            return self._roomiest(solved)
        if self.previous is None:
            return solved
        self.is_optimum = False
        return replace(solved, point=self.previous + STEP * (solved.point - self.previous))

    def _roomiest(self, solved: Outcome) -> Outcome:
        """The nearly optimal decision with the most slack in the uncertain rows."""
        master, slack = self.master, Affine.columns([self.master.program.width])
        level = solved.bound + self.problem.cost_scale.tolerance(solved.bound, self.limits.rel_gap / 3)
        rows = [nonpositive(self.rows + slack[np.zeros(len(self.rows), int)]), master.at_most(level)]
        program = master.program.extended(rows, [0.0], self.violation)
        found = minimize(program, -slack, self.limits, is_scaled=True, **OPTIONS)
        return solved if found.point is None else replace(solved, point=master.decision(found.point))

    def adversary(self, decision: Array, bound: float, scenarios: list[Array]) -> Challenge:
        cost, gap = self.problem.cost.given(self.problem.completed(decision))[0], self.limits.rel_gap
        known = max(cost @ np.append(scenario, 1) for scenario in scenarios)
        enough = known + self.problem.cost_scale.tolerance(known, gap / 2)
        score = self.score(decision, enough)
        self.least = min(self.least, score.most_cost)
        is_news = score.least_cost > enough and not self.problem.is_among(score.scenario, scenarios)
        self.previous = decision if is_news and score.least_cost < np.inf else None
        return Challenge(
            score.scenario,
            self.problem.cost_scale.closed(bound, self.least, gap) or (self.is_optimum and not is_news),
            score,
        )

    def score(self, decision: Array, enough: float) -> Score:
        """Bounds on a decision's worst cost, which are left open once it exceeds `enough`."""
        problem, proved, last, self.violation = self.problem, True, self.violation, 0.0
        decision = problem.completed(decision)
        for row in problem.rows.given(decision):
            found = self._worst(row, max(MARGIN, DEEP * last))
            if found.value > MARGIN:
                self.violation = found.value
                return Score(problem.cost_scale, np.inf, np.inf, found.point)
            proved &= found.bound <= MARGIN
        found = self._worst(problem.cost.given(decision)[0], enough)
        return Score(problem.cost_scale, found.value, found.bound if proved else np.inf, found.point)

    def _worst(self, row: Array, enough: float) -> WorstCase:
        region, direction, constant = self.problem.uncertainty, row[:-1], float(row[-1])
        if not isinstance(region, OneClassSet) or not direction.any():
            return self.problem.worst_case(row)
        found = region.worst_case(
            direction, nodes=self.limits.nodes, timelimit=self.limits.deadline.left, enough=enough - constant
        )
        return replace(found, value=found.value + constant)
