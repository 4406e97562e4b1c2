"""The best recourse in one scenario, and how it fares in the others."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ...backends import HighsModel, Limits, Outcome, Status
from ...errors import Error
from ...network import Array
from ..components import values_for
from ..problem import MARGIN, Problem
from ..programs import EXACT, LP_OPTIONS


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
    decision = problem.completed(decision)
    if problem.recourse_solver is not None:
        answer = problem.recourse_solver(decision[: problem.n_first].copy(), scenario.copy())
        return None if answer is None else _checked(problem, decision, scenario, answer)
    found = solve_recourse(problem, decision, scenario, limits)
    if not limits.deadline.left:
        raise TimeoutError
    if found.status == Status.INFEASIBLE:
        return None
    if found.status != Status.OPTIMAL or found.point is None:
        raise Error("HiGHS could not solve the recourse problem. Lower the model's big-M values.")
    return np.append(decision, problem.scaled.unscaled(found.point)[len(decision) :])


def solve_recourse(
    problem: Problem, decision: Array, scenario: Array, limits: Limits, *, relaxed: bool = False
) -> Outcome:
    """Minimise the cost in one scenario, with HiGHS. The point is scaled."""
    scaled = problem.scaled
    program = scaled.at(scenario).fixing(slice(problem.n_early), scaled.scaled(problem.completed(decision)))
    if relaxed:
        program = replace(program, integer=np.zeros(program.width, bool))
    return scaled.minimize(program, scaled.cost.at(scenario), limits)


def _checked(problem: Problem, decision: Array, scenario: Array, answer: ArrayLike) -> Array:
    recourse = values_for(problem.recourse, answer, "the answer of recourse_solver")
    if recourse.size != problem.n_recourse:
        raise Error(f"recourse_solver must return {problem.n_recourse} numbers, in the order of `recourse`.")
    given = np.append(decision, recourse)
    point = problem.rounded(given)
    excess = problem.rows.given(point) @ np.append(scenario, 1)
    if not problem.scaled.admits(given) or (excess > MARGIN / 2).any():
        raise Error("recourse_solver returned values that break the model's constraints. Fix it, or omit it.")
    return point


def best_plan(problem: Problem, decision: Array, limits: Limits, scenario: Array) -> Plan | None:
    """The best recourse in a scenario, as a plan for others. Continuous variables adapt where they can."""
    point = best_point(problem, decision, scenario, limits)
    if point is None:
        return None
    movable = ~problem.program.integer & (np.arange(len(point)) >= problem.n_early)
    if len(problem.rows) and movable.any():
        for rows in (problem.rows, problem.cost):
            movable[rows.column[(rows.param >= 0) & (rows.column >= 0)]] = False
        if movable.any():
            return _following(problem, point, scenario, movable)
    return Plan.constant(problem, point)


def _following(problem: Problem, point: Array, scenario: Array, movable: Array) -> Plan:
    """Let the movable columns follow the scenario, so that the tight rows of their optimal basis stay tight.

    If the tight rows drift by D (ξ - ξ₀) at a constant point, the basic columns, whose matrix in those rows
    is B, move by -B⁻¹ D (ξ - ξ₀). The plan is feasible where the other rows and the bounds still hold.
    """
    scaled, width, u = problem.scaled, len(point), problem.scaled.scaled(point)
    program, cost = scaled.at(scenario).fixing(~movable, u[~movable]), scaled.cost.at(scenario)
    lp = HighsModel(program, cost.weight.toarray()[0], **LP_OPTIONS)
    if lp.solve() != Status.OPTIMAL:
        return Plan.constant(problem, point)
    u = np.where(movable, lp.point, u)
    basic, slack = np.split(lp.basis_masks()[0], [width])
    held = Plan.constant(problem, scaled.unscaled(u))

    drift = np.vstack([np.zeros((len(scaled.stage_rows[1]), len(scenario))), held.rows[:, :-1]])
    basis = program.rows.body.matrix(width)[~slack].toarray()[:, basic]
    slopes = np.zeros((width, len(scenario)))
    slopes[basic] = -np.linalg.solve(basis, drift[~slack])
    slopes[~movable] = 0
    move = np.column_stack([slopes, -slopes @ scenario])  # of u, over (ξ, 1)

    body, ceiling = replace(program, rows=scaled.stage_rows[1]).inequalities()
    certain = body.matrix(width) @ move
    certain[:, -1] += np.minimum(body(u) - ceiling, 0)
    certain /= (abs(certain[:, :-1]) * problem.extent).max(axis=1, keepdims=True).clip(1)
    uncertain = held.rows + scaled.rows.at(scenario).weight @ move
    return Plan(
        held.cost + problem.cost_scale.unit * (cost.weight @ move)[0], np.vstack([uncertain, certain])
    )
