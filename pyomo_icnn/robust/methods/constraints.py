"""Constraint generation for problems without recourse, with an adversary that stops when it has enough."""

from dataclasses import replace

import numpy as np

from ...backends import Limits, Outcome, Status, minimize
from ...deadline import Deadline
from ...errors import Error
from ...network import Affine, Array
from ..adversary.scoring import SEARCH
from ..problem import MARGIN, Problem
from ..programs import OPTIONS, milp_limits, nonpositive
from ..results import Result, Score
from ..sets.convex import UnionSet
from ..sets.one_class import OneClassSet
from ..sets.polyhedron import Polyhedron, WorstCase
from .generation import Challenge, generate
from .levels import Iterates
from .master import MasterProblem

METHOD = "constraint generation"
SPARE = 10  # further scenarios that are taken from one quick look
DEEP = 0.3  # a search goes on until it finds this share of the last violation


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
    deadline = Deadline(timelimit)
    turns = _CuttingPlanes(problem, milp_limits(gap, nodes, deadline))
    share = SEARCH if isinstance(problem.uncertainty, OneClassSet) else 1  # its trials prove nothing
    history, bound = generate(problem, turns.propose, turns.adversary, iterations, deadline.share(share))
    result = Result.best_of(problem, METHOD, history, bound, gap)

    def finish(decision: Array) -> Result:
        score = turns.score(decision, np.inf)
        history[:] = [replace(s, score=score) if np.array_equal(s.decision, decision) else s for s in history]
        return Result.best_of(problem, METHOD, history, bound, gap)

    # The best guarantee may come from a search that stopped early. Finish the likeliest decisions' scores.
    if turns.iterates.least_cost < np.inf and result.status != Status.OPTIMAL and deadline.left:
        result = finish(turns.iterates.best)
    if result.decision is not None and result.value is None and deadline.left:
        result = finish(result.decision)
    return result


class _CuttingPlanes:
    """The master problem and the adversary."""

    def __init__(self, problem: Problem, limits: Limits) -> None:
        self.problem, self.limits, self.master = problem, limits, MasterProblem(problem)
        self.is_curved = not isinstance(problem.uncertainty, Polyhedron | UnionSet)
        self.iterates, self.least = Iterates(problem), np.inf  # the least cost that is proved
        self.scenarios: list[Array] = []
        self.spare: list[Array] = []  # found beside the last scenario
        self.is_trial = False  # whether the decision is only a step on the way, not worth a whole search
        self.rows, self.violation = Affine.constant([]), 0.0  # the scenarios' rows, and the last excess

    def propose(self, scenarios: list[Array]) -> Outcome:
        """On a curved set, optima jump about and are never quite feasible, so propose steadier points."""
        problem = self.problem
        self._add([*self.spare, scenarios[-1]])
        solved = self.master.propose(replace(self.limits, rel_gap=self.limits.rel_gap / 4, nodes=None))
        self.is_trial, hoped = False, self.iterates.least_cost
        if solved.point is None or not self.is_curved or problem.program.integer.any():
            return solved
        if self.violation:
            return self._roomiest(solved)
        if hoped == np.inf:
            return solved
        if problem.cost_scale.closed(solved.bound, hoped, self.limits.rel_gap * 2 / 3):
            return replace(solved, point=self.iterates.best)
        self.is_trial = True
        return replace(solved, point=self.iterates.next_decision(self.master, solved.point, solved.bound))

    def _add(self, scenarios: list[Array]) -> None:
        self.scenarios, self.spare = self.scenarios + scenarios, []
        self.master.add(scenarios)
        if len(self.problem.rows):
            self.rows = Affine.stack([self.rows, *map(self.problem.scaled.rows.at, scenarios)])
        for scenario in scenarios:
            self.iterates.meet(scenario)

    def _roomiest(self, solved: Outcome) -> Outcome:
        """The nearly optimal decision with the most slack in the uncertain rows."""
        master, slack = self.master, Affine.columns([self.master.program.width])
        level = solved.bound + self.problem.cost_scale.tolerance(solved.bound, self.limits.rel_gap / 3)
        rows = [nonpositive(self.rows + slack[np.zeros(len(self.rows), int)]), master.at_most(level)]
        program = master.program.extended(rows, [0.0], self.violation)
        found = minimize(program, -slack, self.limits, is_scaled=True, **OPTIONS)
        return solved if found.point is None else replace(solved, point=master.decision(found.point))

    def adversary(self, decision: Array, bound: float, scenarios: list[Array]) -> Challenge:
        problem, gap = self.problem, self.limits.rel_gap
        cost = problem.cost.given(problem.completed(decision))[0]
        known = float((np.array(self.scenarios) @ cost[:-1]).max() + cost[-1])
        enough = known + problem.cost_scale.tolerance(known, gap / 4)
        is_quick = self.is_trial and isinstance(problem.uncertainty, OneClassSet)
        score = self._quick_score(decision, known) if is_quick else self.score(decision, enough)
        self.iterates.add(decision, max(known, score.least_cost))
        self.least = min(self.least, score.most_cost)
        is_news = score.least_cost > enough and not problem.is_among(score.scenario, self.scenarios)
        is_stuck = not self.is_trial and not is_news
        return Challenge(score.scenario, is_stuck or problem.cost_scale.closed(bound, self.least, gap), score)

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

    def _quick_score(self, decision: Array, known: float) -> Score:
        """What a look at a one-class set's likely patterns shows. It proves nothing to be safe."""
        problem, region, point = self.problem, self.problem.uncertainty, self.problem.completed(decision)
        assert isinstance(region, OneClassSet)
        for row in problem.rows.given(point):
            if row[:-1].any() and len(found := region.bad_scenarios(row[:-1], MARGIN - row[-1])):
                self.violation = float(row[:-1] @ found[0] + row[-1])
                return Score(problem.cost_scale, np.inf, np.inf, found[0])
        cost = problem.cost.given(point)[0]
        found = region.bad_scenarios(cost[:-1], known - cost[-1])
        self.spare = list(found[1 : 1 + SPARE])
        scenario = found[0] if len(found) else max(self.scenarios, key=lambda other: cost[:-1] @ other)
        return Score(problem.cost_scale, float(cost[:-1] @ scenario + cost[-1]), np.inf, scenario)

    def _worst(self, row: Array, enough: float) -> WorstCase:
        region, direction, constant = self.problem.uncertainty, row[:-1], float(row[-1])
        if not isinstance(region, OneClassSet) or not direction.any():
            return self.problem.worst_case(row)
        found = region.worst_case(
            direction, nodes=self.limits.nodes, timelimit=self.limits.deadline.left, enough=enough - constant
        )
        return replace(found, value=found.value + constant)
