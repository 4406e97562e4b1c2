"""The exact adversary: branch and bound over the scenarios.

A node is a region of the set. Its LP finds the scenario that is worst for the plans met on the way
there. A plan for that scenario splits the region: either one of the plan's rows is violated, or its
cost is an upper bound. If only the objective is uncertain there is one child, and this is a
cutting-plane method.
"""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import Error
from ..network import Array
from ..progress import progress
from .milp import OPTIONS, Deadline, Status, extended, run
from .recourse import Plan
from .results import GAP, Score, closed
from .statement import MARGIN, Problem

SATISFIED, VIOLATED, COSTS = range(3)


@dataclass(frozen=True, eq=False)
class Condition:
    """A row over (ξ, 1) that is satisfied, is violated, or bounds the cost."""

    kind: int
    row: Array


Region = tuple[Condition, ...]


class RegionLP:
    """One LP for all nodes. Its last columns are the cost and the least violation."""

    def __init__(self, problem: Problem) -> None:
        self.size, self.width = problem.n_uncertain, len(problem.polyhedron.program.lower)
        program = extended(problem.polyhedron.program, [], [-np.inf, MARGIN], [np.inf, 1.0])
        self.highs, self.fixed_rows = program.to_highs(**OPTIONS, presolve="off"), len(program.rows)
        self.loaded: Region = ()

    def worst(self, region: Region) -> tuple[Array, float] | None:
        """The most promising scenario of a region and a bound on its costs, or None if it is empty."""
        self._load(region)
        has_cost = any(condition.kind == COSTS for condition in region)
        weights = np.array([-1.0, 0.0] if has_cost else [0.0, -1.0])
        self.highs.changeColsCost(2, self.width + np.arange(2), weights)
        if (status := run(self.highs)) == Status.kInfeasible:
            return None
        if status != Status.kOptimal:
            raise Error(
                "HiGHS could not solve an LP of the scenario search. Rescale the model's coefficients."
            )
        values = self.highs.getSolution().col_value
        return np.array(values[: self.size]) + 0.0, values[self.width] if has_cost else np.inf

    def _load(self, region: Region) -> None:
        shared = sum(
            1
            for _ in itertools.takewhile(
                lambda pair: pair[0] is pair[1], zip(region, self.loaded, strict=False)
            )
        )
        if stale := len(self.loaded) - shared:
            self.highs.deleteRows(stale, self.fixed_rows + shared + np.arange(stale))
        for condition in region[shared:]:
            columns = np.flatnonzero(condition.row[:-1])
            slopes, constant = condition.row[columns], condition.row[-1]
            if condition.kind == SATISFIED:
                self.highs.addRow(-np.inf, MARGIN - constant, len(columns), columns, slopes)
            else:
                columns = np.append(columns, self.width + (condition.kind == VIOLATED))
                self.highs.addRow(-constant, np.inf, len(columns), columns, np.append(slopes, -1.0))
        self.loaded = region


class Search:
    """The worst scenario for a decision whose best plan in each scenario comes from `respond`."""

    def __init__(self, problem: Problem, respond: Callable[[Array], Plan | None]) -> None:
        self.problem, self.respond = problem, respond
        self.cost, self.scenario, self.steps = -np.inf, problem.nominal, 0
        self._plans: list[Plan] = []
        self._costs = np.zeros((0, problem.n_uncertain + 1))
        self._everywhere: Region = ()  # the costs of plans that are feasible in every scenario

    @cached_property
    def _lp(self) -> RegionLP:
        return RegionLP(self.problem)

    def visit(self, scenario: Array) -> Plan | None:
        """Find the best plan in a scenario. Its cost is a lower bound on the score."""
        plan = self.respond(scenario)
        cost = np.inf if plan is None else float(plan.cost @ np.append(scenario, 1))
        self.steps += 1
        if cost > self.cost:
            self.cost, self.scenario = cost, scenario
        return None if plan is None else self.add(plan)

    def add(self, plan: Plan) -> Plan:
        """Keep a plan, with only the rows that some scenario violates."""
        if len(plan.rows):
            polyhedron, slopes = self.problem.polyhedron, plan.rows[:, :-1]
            in_box = np.maximum(*(slopes * end for end in polyhedron.box)).sum(axis=1) + plan.rows[:, -1]
            rows = plan.rows[in_box > MARGIN]
            excess = np.array([polyhedron.worst_case(row[:-1]).value + row[-1] for row in rows])
            plan = Plan(plan.cost, rows[np.argsort(-excess)[: (excess > MARGIN).sum()]])
        if len(plan.rows):
            self._plans.append(plan)
            self._costs = np.vstack([self._costs, plan.cost])
        else:
            self._everywhere += (Condition(COSTS, plan.cost),)
        return plan

    def run(
        self, steps: int | None, deadline: Deadline, cutoff: float = np.inf, target: float = -np.inf
    ) -> Score:
        """Search until the bounds meet, one of them passes `cutoff` or `target`, or a limit is hit."""
        order = itertools.count()
        nodes: list[tuple[float, int, Region]] = [(-np.inf, 0, ())]  # minus the bound; the newest first
        most = -np.inf
        with progress(None, "Scoring", steps) as bar:
            while nodes and self.cost < cutoff and not closed(self.cost, -nodes[0][0], GAP / 2):
                key, _, region = heapq.heappop(nodes)
                if (found := self._worst(region)) is None:
                    continue
                scenario, bound = found[0], min(found[1], -key)
                if closed(self.cost, bound, GAP / 2):
                    most = max(most, bound)
                    continue
                if (steps is not None and self.steps >= steps) or not deadline.left or -key <= target:
                    most = max(most, bound)
                    break
                bar.update()
                if plan := self._known_plan(scenario) or self.visit(scenario):
                    for child in self._split(region, plan):
                        heapq.heappush(nodes, (-bound, -next(order), child))
        most = max(most, self.cost, -nodes[0][0] if nodes else -np.inf)
        return Score(self.problem.sign, self.cost, most, self.scenario, self.steps)

    def _worst(self, region: Region) -> tuple[Array, float] | None:
        conditions = self._everywhere + region
        costs = [condition.row for condition in conditions if condition.kind == COSTS]
        if any(row[:-1].any() for row in costs):
            return self._lp.worst(conditions)
        # The bound is the same all over the region, so go where its plans fail most.
        found = self._lp.worst(tuple(condition for condition in region if condition.kind != COSTS))
        return found and (found[0], min((row[-1] for row in costs), default=np.inf))

    def _known_plan(self, scenario: Array) -> Plan | None:
        """The roomiest kept plan that shows this scenario to be no worse than the worst so far."""
        point = np.append(scenario, 1)
        cheap = [self._plans[index] for index in np.flatnonzero(self._costs @ point <= self.cost)]
        excess = [(plan.rows @ point).max() for plan in cheap]
        if min(excess, default=1) > 0:
            return None
        self.steps += 1
        return cheap[np.argmin(excess)]

    def _split(self, region: Region, plan: Plan) -> list[Region]:
        if not len(plan.rows):
            return [region]
        held = tuple(Condition(SATISFIED, row) for row in plan.rows)
        children = [(*region, *held[:index], Condition(VIOLATED, row)) for index, row in enumerate(plan.rows)]
        return [(*region, *held, Condition(COSTS, plan.cost)), *reversed(children)]
