"""The master problem: the robust problem over a finite list of scenarios ξ_s.

    minimise θ  subject to  θ >= cost(x, y_s, ξ_s)  and  (x, y_s) feasible in ξ_s,  for each s.

Its optimum is a lower bound on the true one.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...backends import Limits, Outcome, Program, Rows
from ...network import Affine, Array
from ..adversary.scoring import PROBE, Scorer
from ..problem import Problem, UnboundedObjective
from ..programs import nonpositive

DEPTHS = 1e2, 1e5, 1e8  # scaled costs below zero; a decision that is safe at the last shows no bound


class MasterProblem:
    """A scaled `program` over the decision x with its networks, then θ, then each recourse y_s."""

    def __init__(self, problem: Problem) -> None:
        self.problem, first, whole = problem, slice(problem.n_early), problem.scaled.program
        self.cost = Affine.columns([problem.n_early])
        rows = problem.scaled.stage_rows[0]
        decision = Program(rows, whole.lower[first], whole.upper[first], whole.integer[first])
        self.program = decision.extended([], [-np.inf])
        self._bounding: list[Array] = []

    def add(self, scenarios: Sequence[Array], *, relaxed: bool = False) -> Array:
        """Add one recourse that must serve all these scenarios. Return the columns of x and of it."""
        scaled, n = self.problem.scaled, self.problem.n_early
        columns = np.append(np.arange(n), self.program.width + np.arange(self.problem.n_recourse))
        whole, certain, width = scaled.program, scaled.stage_rows[1], self.program.width + len(columns) - n
        rows = [replace(certain, body=certain.body.renumbered(columns, width))]
        position = np.append(columns, n)  # θ is the last column of `charged_rows`
        rows += [nonpositive(scaled.charged_rows.at(each).renumbered(position, width)) for each in scenarios]
        integer = whole.integer[n:] & (not relaxed)
        self.program = self.program.extended(rows, whole.lower[n:], whole.upper[n:], integer)
        return columns

    def exclude(self, decision: Array) -> None:
        """Rule out one binary decision."""
        distance = Affine.dense((1 - 2 * decision)[None], decision.sum(keepdims=True))
        self.program = self.program.extended([Rows.between(1, distance, np.inf)])

    def at_most(self, cost: float) -> Rows:
        """The row that keeps the worst cost under a level."""
        return Rows.between(-np.inf, self.cost, self.problem.cost_scale.scaled(cost))

    def decision(self, point: Array) -> Array:
        """The decision at a point of `program`, in the user's units."""
        return self.problem.scaled.unscaled(point[: self.problem.n_first])

    def propose(self, limits: Limits, rows: Sequence[Rows] = ()) -> Outcome:
        """As `solve`, with the decision as the point."""
        found = self.solve(limits, rows)
        return found if found.point is None else replace(found, point=self.decision(found.point))

    def solve(self, limits: Limits, rows: Sequence[Rows] = ()) -> Outcome:
        """Minimise θ, under further rows. While it has no lower bound, scenarios are added that give one."""
        while True:
            try:
                return self.problem.scaled.minimize(self.program.extended(rows), self.cost, limits)
            except UnboundedObjective:
                scenario = self._refute_unbounded(limits)
                if scenario is not None:
                    self._bounding.append(scenario)
                    self.add([scenario], relaxed=True)
                elif limits.deadline.left:
                    raise

    def _refute_unbounded(self, limits: Limits) -> Array | None:
        """A new scenario against a decision that seems to have a very low cost, if there is one."""
        problem = self.problem
        scorer = Scorer(problem, PROBE, limits.deadline)
        for depth in DEPTHS:
            floored = self.program.extended([Rows.between(-depth, self.cost, np.inf)])
            if (point := problem.scaled.minimize(floored, self.cost, limits).point) is None:
                return None
            level = problem.cost_scale.unscaled(-depth / 2)
            found = scorer(self.decision(point), cutoff=level)
            if found.least_cost >= level and not problem.is_among(found.scenario, self._bounding):
                return found.scenario
        return None
