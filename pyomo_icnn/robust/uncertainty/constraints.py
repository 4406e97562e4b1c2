"""Constraint generation for problems without recourse, with an adversary that stops when it has enough."""

from dataclasses import dataclass

import numpy as np

from ...errors import Error
from ...network import Array
from ..copies import Copies
from ..generation import Reply, generate, is_among
from ..milp import Deadline, Effort, Solved, minimise
from ..results import Result, Score, closed
from ..statement import MARGIN, Problem
from .base import WHOLE, Worst
from .one_class import OneClassSet


@dataclass(frozen=True, eq=False, repr=False)
class ScopedResult(Result):
    """A result whose status and score hold for `scope`: the "whole set", or its "seen patterns"."""

    @property
    def scope(self) -> str:
        return getattr(self.problem.uncertainty, "scope", WHOLE)

    def __repr__(self) -> str:
        return f"{super().__repr__()} on the {self.scope}"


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
        iterations: The most scenarios to generate.
        nodes: The most nodes in one search of a one-class set.
    """
    if problem.n_recourse:
        raise Error("generate_constraints is for problems without recourse. Use ccg, with a convex set.")
    effort, copies, region = Effort(gap, nodes, Deadline(timelimit)), Copies(problem), problem.uncertainty
    inner, least = Effort(gap / 4, None, effort.deadline), np.inf
    rounds_left = np.inf if iterations is None else iterations

    def main(scenarios: list[Array]) -> Solved:
        copies.add(scenarios[-1:])
        return minimise(copies.program, copies.cost, inner)

    def worst(row: Array, enough: float) -> Worst:
        direction, constant = row[:-1], float(row[-1])
        if not direction.any():
            return Worst(constant, problem.nominal, constant)
        if not isinstance(region, OneClassSet):
            exact = region.worst_case(direction)
            return Worst(exact.value + constant, exact.point, exact.value + constant)
        enough = enough - constant if rounds_left else np.inf  # the last decision is scored in full
        found = region.worst_case(direction, nodes=nodes, timelimit=effort.deadline.left, enough=enough)
        return Worst(found.value + constant, found.point, found.bound + constant)

    def adversary(decision: Array, bound: float, scenarios: list[Array]) -> Reply:
        nonlocal least, rounds_left
        rounds_left -= 1
        proved = True
        for row in problem.rows.given(decision):
            found = worst(row, MARGIN)
            if found.value > MARGIN:
                infeasible = Score(problem.sign, np.inf, np.inf, found.point)
                return Reply(found.point, is_among(found.point, scenarios), infeasible)
            proved &= found.bound <= MARGIN
        cost = problem.cost.given(decision)[0]
        known = max(cost @ np.append(scenario, 1) for scenario in scenarios)
        enough = known + gap / 2 * abs(known) + 1e-9
        found = worst(cost, enough)
        score = Score(problem.sign, found.value, found.bound if proved else np.inf, found.point)
        least = min(least, score.most_cost)
        return Reply(found.point, found.value <= enough or closed(bound, least, gap), score)

    history, bound = generate(problem, main, adversary, iterations, effort.deadline)
    return ScopedResult.best_of(problem, "constraint generation", history, bound, gap)
