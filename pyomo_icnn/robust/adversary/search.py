"""The exact adversary: branch and bound over the scenarios.

A node is a region of the set. Its LP finds the scenario that is worst for the plans met on the way
there. A plan for that scenario splits the region: either one of the plan's rows is violated, or its
cost is an upper bound. If only the objective is uncertain there is one child, and this is a
cutting-plane method.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...backends import HighsModel, Status, session
from ...deadline import Deadline
from ...errors import Error
from ...network import Array
from ...progress import progress
from ...solver.tree import Tree
from ..nodes import best_first, push
from ..problem import GAP, MARGIN, Problem
from ..programs import LP_OPTIONS
from ..results import Score
from .recourse import Plan

SATISFIED, VIOLATED, COSTS = range(3)
NEAR = 1e-5  # a region with this relative gap is searched at its costliest scenario
SHARE = 0.1  # of a wider gap, that a scenario must be able to close
STEP = 0.4  # of the way from the worst scenario so far to the LP's, if only the cost is uncertain
PLAIN_STEPS = 10  # before that


@dataclass(frozen=True, eq=False)
class RegionRow:
    """A row over (ξ, 1) that is satisfied, is violated, or bounds the cost."""

    kind: int
    row: Array


Region = tuple[RegionRow, ...]
UNKNOWN = Plan(np.zeros(0), np.zeros(0))  # time ran out; it has no rows, so its region stays whole


class RegionLP:
    """One LP for all nodes, over the scaled scenario t, the scaled cost θ and the least violation v.

    A region's rows are `row @ (t, 1) <= MARGIN` if satisfied, `>= v` if violated, and `>= θ` for a cost.
    """

    def __init__(self, problem: Problem) -> None:
        self.polyhedron, self.costs = problem.polyhedron, problem.cost_scale
        self.width = self.polyhedron.scaled.width
        program = self.polyhedron.scaled.extended([], [-np.inf, MARGIN], [np.inf, 1 / MARGIN])
        self.highs, self.fixed_rows = HighsModel(program, **LP_OPTIONS), len(program.rows)
        self.loaded: Region = ()

    def worst(self, region: Region) -> tuple[Array, float] | None:
        """The costliest scenario of a region with a bound on its cost, or None if the region is empty."""
        self._load(region)
        values = self._maximise(self.width, -np.inf)
        if values is None:
            return None
        return self.polyhedron.unscaled(values), self.costs.unscaled(values[self.width])

    def deepest(self, region: Region, least_cost: float) -> Array | None:
        """Of the scenarios that may cost this much, the one where the region's plans fail most."""
        self._load(region)
        values = self._maximise(self.width + 1, least_cost)
        return None if values is None else self.polyhedron.unscaled(values)

    def _maximise(self, column: int, least_cost: float) -> Array | None:
        last = self.width + np.arange(2, dtype=np.int32)
        self.highs.set_costs(last, -1.0 * (last == column))
        self.highs.set_column_bounds(last[:1], np.array([self.costs.scaled(least_cost)]), np.array([np.inf]))
        if (status := self.highs.solve()) == Status.INFEASIBLE:
            return None
        if status != Status.OPTIMAL:
            raise Error("HiGHS could not solve an LP of the scenario search. Lower the model's big-M values.")
        return self.highs.point

    def _load(self, region: Region) -> None:
        """Replace the rows in which this region differs from the last."""
        shared = [*map(operator.is_, region, self.loaded), False].index(False)
        if stale := len(self.loaded) - shared:
            self.highs.delete_rows(self.fixed_rows + shared + np.arange(stale))
        for condition in region[shared:]:
            row = self.polyhedron.over_scaled(condition.row)
            if condition.kind == COSTS:
                row = np.append(row[:-1] / self.costs.unit, self.costs.scaled(row[-1]))
            columns = np.flatnonzero(row[:-1])
            if condition.kind == SATISFIED:
                self.highs.add_cuts(columns[None], row[None, columns], MARGIN - row[-1:])
            else:
                bounded = np.append(columns, self.width + (condition.kind == VIOLATED))
                self.highs.add_cuts(bounded[None], np.append(-row[columns], 1.0)[None], row[-1:])
        self.loaded = region


class ScenarioSearch:
    """The worst scenario for a decision whose best plan in each scenario comes from `respond`."""

    def __init__(self, problem: Problem, respond: Callable[[Array], Plan | None]) -> None:
        self.problem, self.respond = problem, respond
        self.cost, self.scenario, self.steps = -np.inf, problem.nominal, 0
        self._plans: list[Plan] = []
        self._costs = self._rows = np.zeros((0, problem.n_uncertain + 1))  # of those plans, stacked
        self._starts = np.zeros(0, int)
        self._last: list[Array] = []
        self._everywhere: Region = ()  # the costs of plans that are feasible in every scenario

    @cached_property
    def _lp(self) -> RegionLP:
        return RegionLP(self.problem)

    def visit(self, scenario: Array) -> Plan | None:
        """Find the best plan in a scenario. Its cost is a lower bound on the score."""
        try:
            plan = self.respond(scenario)
        except TimeoutError:
            return UNKNOWN
        cost = np.inf if plan is None else float(plan.cost @ np.append(scenario, 1))
        self.steps += 1
        if cost > self.cost:
            self.cost, self.scenario = cost, scenario
        return None if plan is None else self.add(plan)

    def add(self, plan: Plan) -> Plan:
        """Keep a plan, with only the rows that some scenario violates."""
        if len(plan.rows):
            excess = (
                self.problem.polyhedron.largest(plan.rows[:, :-1], MARGIN - plan.rows[:, -1])
                + plan.rows[:, -1]
            )
            plan = Plan(plan.cost, plan.rows[np.argsort(-excess)[: (excess > MARGIN).sum()]])
        if len(plan.rows):
            self._plans.append(plan)
            self._starts = np.append(self._starts, len(self._rows))
            self._costs, self._rows = np.vstack([self._costs, plan.cost]), np.vstack([self._rows, plan.rows])
        else:
            self._everywhere += (RegionRow(COSTS, plan.cost),)
        return plan

    def run(
        self, steps: int | None, deadline: Deadline, cutoff: float = np.inf, target: float = -np.inf
    ) -> Score:
        """Search until the bounds meet, one of them passes `cutoff` or `target`, or a limit is hit."""
        tree = Tree(self._cutoff, batch=1)  # it minimises, so it holds minus the bounds on the cost
        push(tree, -np.inf, [()])
        with progress(None, "Scoring", steps) as bar:
            for inherited, region in best_first(tree):
                if self.cost >= cutoff:
                    tree.close(inherited)
                    break
                with session():
                    found = self._worst(region)
                if found is None:
                    continue
                scenario, bound = found[0], min(found[1], -inherited)
                if -bound > self._cutoff():
                    tree.close(-bound)
                    continue
                if (steps is not None and self.steps >= steps) or not deadline.left or -inherited <= target:
                    tree.close(-bound)
                    break
                bar.update()
                if not len(self.problem.rows):
                    scenario = self._steadied(scenario)
                if plan := self._known_plan(scenario) or self.visit(scenario):
                    push(tree, -bound, self._split(region, plan))
        return Score(
            self.problem.cost_scale, self.cost, max(self.cost, -float(tree.bound)), self.scenario, self.steps
        )

    def _cutoff(self) -> float:
        """Minus the bound that a region needs, to be worth a search."""
        if np.isinf(self.cost):
            return -self.cost
        return -self.cost - self.problem.cost_scale.tolerance(self.cost, GAP / 2)

    def _worst(self, region: Region) -> tuple[Array, float] | None:
        """The scenario to look at next, and a bound on the region's costs."""
        conditions = self._everywhere + region
        kinds = {condition.kind for condition in conditions}
        if COSTS not in kinds:
            scenario = self._lp.deepest(conditions, -np.inf)
            return None if scenario is None else (scenario, np.inf)
        found = self._lp.worst(conditions)
        if (
            found is None
            or VIOLATED not in kinds
            or self.cost == -np.inf
            or self.problem.cost_scale.closed(self.cost, found[1], NEAR)
        ):
            return found
        # The costliest scenario barely violates the last plan, so its own plan would cover little more.
        scenario = self._lp.deepest(conditions, self.cost + SHARE * (found[1] - self.cost))
        return found if scenario is None else (scenario, found[1])

    def _steadied(self, scenario: Array) -> Array:
        """A scenario between the LP's and the worst so far (Ben-Ameur and Neto's in-out rule).

        If only the cost is uncertain it is concave in the scenario. So the plan there either cuts off the
        LP's scenario, or shows a worse one than before. In the second case the LP's own is taken next.
        """
        last, self._last = self._last, [scenario]
        if self.steps < PLAIN_STEPS or self.problem.is_among(scenario, last):
            return scenario
        return self.scenario + STEP * (scenario - self.scenario)

    def _known_plan(self, scenario: Array) -> Plan | None:
        """The roomiest kept plan that shows this scenario to be no worse than the worst so far."""
        if not self._plans:
            return None
        point = np.append(scenario, 1)
        excess = np.maximum.reduceat(self._rows @ point, self._starts)
        excess[self._costs @ point > self.cost] = np.inf
        if excess.min() > 0:
            return None
        self.steps += 1
        return self._plans[excess.argmin()]

    def _split(self, region: Region, plan: Plan) -> list[Region]:
        """A part for each row that is the first of the plan to fail, and one where the plan holds."""
        if not len(plan.rows):
            return [region]
        held = tuple(RegionRow(SATISFIED, row) for row in plan.rows)
        children = [(*region, *held[:index], RegionRow(VIOLATED, row)) for index, row in enumerate(plan.rows)]
        return [*children, (*region, *held, RegionRow(COSTS, plan.cost))]
