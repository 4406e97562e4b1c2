"""The best recourse in one scenario, and how it fares in the others."""

from dataclasses import dataclass, replace

import highspy
import numpy as np

from ...errors import Error
from ...network import Array
from ..milp import EXACT, OPTIONS, Limits, Status, fixing, minimise, run, set_cost
from ..problem import MARGIN, Problem


@dataclass(frozen=True, eq=False)
class Plan:
    """A recourse as a function of (ξ, 1): it costs `cost`, and is feasible where all `rows` are at most 0."""

    cost: Array
    rows: Array

    @classmethod
    def constant(cls, problem: Problem, point: Array) -> "Plan":
        return cls(problem.cost.given(point)[0], problem.rows.given(point))


def best_point(problem: Problem, decision: Array, scenario: Array, limits: Limits = EXACT) -> Array | None:
    """The decision followed by its best recourse, or None if it has none. Raises TimeoutError."""
    if problem.recourse_solver is None:
        program = fixing(problem.at(scenario), slice(len(decision)), decision)
        solved = minimise(program, problem.cost.at(scenario), limits)
        if not limits.deadline.left:
            raise TimeoutError
        if solved.point is None and solved.bound < np.inf:
            raise Error("HiGHS could not solve the recourse problem. Rescale the model's coefficients.")
        return solved.point
    answer = problem.recourse_solver(decision.copy(), scenario.copy())
    if answer is None:
        return None
    point = np.append(decision, np.asarray(answer, float))
    if len(point) != len(problem.program.lower):
        raise Error(f"recourse_solver must return {problem.n_recourse} numbers, in the order of `recourse`.")
    if not problem.admits(point) or (problem.rows.given(point) @ np.append(scenario, 1) > MARGIN / 2).any():
        raise Error("recourse_solver returned values that break the model's constraints. Fix it, or omit it.")
    return point


def best_plan(problem: Problem, decision: Array, limits: Limits, scenario: Array) -> Plan | None:
    point = best_point(problem, decision, scenario, limits)
    if point is None:
        return None
    movable = ~problem.program.integer & (np.arange(len(point)) >= problem.n_first)
    if len(problem.rows) and movable.any():
        for rows in (problem.rows, problem.cost):
            movable[rows.column[(rows.param >= 0) & (rows.column >= 0)]] = False
        if movable.any():
            return _following(problem, point, scenario, movable)
    return Plan.constant(problem, point)


def _following(problem: Problem, point: Array, scenario: Array, movable: Array) -> Plan:
    """Let the movable columns follow the scenario, so that the rows of their optimal basis stay tight."""
    program, cost = fixing(problem.at(scenario), ~movable, point[~movable]), problem.cost.at(scenario)
    highs, width = program.to_highs(**OPTIONS, presolve="off"), len(point)
    set_cost(highs, cost.weight.toarray()[0])
    if run(highs) != Status.kOptimal:
        return Plan.constant(problem, point)
    point, basis = np.where(movable, highs.getSolution().col_value, point), highs.getBasis()
    basic, loose = (
        np.array([status == highspy.HighsBasisStatus.kBasic for status in statuses])
        for statuses in (basis.col_status, basis.row_status)
    )
    held = Plan.constant(problem, point)
    drift = np.vstack([np.zeros((len(problem.program.rows), len(scenario))), held.rows[:, :-1]])
    slopes = np.zeros((width, len(scenario)))
    slopes[basic] = -np.linalg.solve(
        program.rows.body.matrix(width)[~loose].toarray()[:, basic], drift[~loose]
    )
    slopes[~movable] = 0
    move = np.column_stack([slopes, -slopes @ scenario])

    body, ceiling = replace(program, rows=problem.program.rows).inequalities()
    certain = body.matrix(width) @ move
    certain[:, -1] += np.minimum(body(point) - ceiling, 0)
    certain /= np.maximum(abs(certain).max(axis=1, keepdims=True), 1)
    uncertain = held.rows + problem.rows.at(scenario).weight @ move
    return Plan(held.cost + (cost.weight @ move)[0], np.vstack([uncertain, certain]))
