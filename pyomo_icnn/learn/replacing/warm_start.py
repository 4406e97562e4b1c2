"""Handing a point to a nonlinear solver."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from .expressions import violations
from .problem import Problem
from .results import Solution
from .solving import find_solver, solve

# By default Ipopt pushes its start into the interior, and ends a little outside the bounds.
IPOPT_OPTIONS = {"mu_init": 1e-6, "bound_push": 1e-8, "bound_frac": 1e-8, "bound_relax_factor": 0}


def solve_from_here(problem: Problem, solver: Any, tolerance: float) -> Solution:
    """Solve the model as it stands, with its integers fixed, and keep the result if it is feasible."""
    found = find_solver(solver)
    if isinstance(solver, str) and solver == "ipopt":
        found.options.update(IPOPT_OPTIONS)
    model, before = problem.model, problem.values()
    integers = [v for v in problem.all_variables if v.is_integer() and not v.fixed and v.value is not None]
    feasible = False
    try:
        for variable in integers:
            variable.fix(round(variable.value))
        solved = solve(found, model)
        sides = [
            side for c in model.component_data_objects(pyo.Constraint, active=True) for side in violations(c)
        ]
        violation = float(np.max([pyo.value(side, exception=False) for side in sides])) if solved else np.nan
        feasible = violation <= tolerance
        x = np.array([variable.value for variable in problem.variables], dtype=float)
        objective = 0.0 if problem.objective is None or not feasible else pyo.value(problem.objective)
        return Solution(feasible, objective if feasible else None, x, violation)
    finally:
        for variable in integers:
            variable.unfix()
        if not feasible:
            problem.restore(before)
