"""The main problem over a finite set of scenarios."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...formulation import Program
from ...network import Affine, Array
from ..milp import nonpositive
from ..problem import Problem


class MasterProblem:
    """Columns for the decision, then for its worst cost, then for any number of copies of the recourse."""

    def __init__(self, problem: Problem) -> None:
        self.problem, first, whole = problem, slice(problem.n_first), problem.program
        self.cost = Affine.columns([problem.n_first])
        decision = Program(
            problem.stage_rows[0], whole.lower[first], whole.upper[first], whole.integer[first]
        )
        self.program = decision.extended([], [-np.inf])

    def add(self, scenarios: Sequence[Array], *, relaxed: bool = False) -> Affine:
        """Add one recourse that must serve all these scenarios, and return the problem's variables."""
        problem, later, whole = self.problem, slice(self.problem.n_first, None), self.problem.program
        new = len(self.program.lower) + np.arange(problem.n_recourse)
        variables = Affine.columns(np.append(np.arange(problem.n_first), new))
        rows = [replace(problem.stage_rows[1], body=problem.stage_rows[1].body.of(variables))]
        for scenario in scenarios:
            rows.append(nonpositive(problem.rows.at(scenario).of(variables)))
            rows.append(nonpositive(problem.cost.at(scenario).of(variables) - self.cost))
        integer = whole.integer[later] & (not relaxed)
        self.program = self.program.extended(rows, whole.lower[later], whole.upper[later], integer)
        return variables
