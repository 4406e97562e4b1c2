"""Handing a point to a nonlinear solver."""

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap

from ...backends import Status
from ...blocks.inputs import values_of
from ..expressions import Variation, start_of
from ..solving import ModelSolver, fixed_at
from .problem import TrueProblem
from .results import Solution

# By default Ipopt pushes its start into the interior, and ends a little outside the bounds.
WARM_START = {"mu_init": 1e-6, "bound_push": 1e-8, "bound_frac": 1e-8, "bound_relax_factor": 0}
ATTEMPTS = 2  # the second is scaled for the point that the first reached


def solve_from_here(
    problem: TrueProblem, solver: ModelSolver, extent: np.ndarray, tolerance: float
) -> Solution:
    """Solve the model as it stands, with its integers fixed, and keep the result if it is feasible."""
    before, objective = problem.values(), problem.objective.component
    integers = [v for v in problem.all_variables if v.is_integer() and not v.fixed and v.value is not None]
    feasible, violation = False, np.nan
    try:
        with fixed_at((variable, round(variable.value)) for variable in integers):
            for attempt in range(ATTEMPTS if solver.is_ipopt else 1):
                variations = _variations(problem, extent, at_start=not attempt) if solver.is_ipopt else None
                if solver.solve(problem.model, variations, **WARM_START) != Status.OPTIMAL:
                    break
                violation, broken = problem.check_active(extent, tolerance)
                if feasible := broken is None:
                    break
        value = None if not feasible else 0.0 if objective is None else pyo.value(objective)
        return Solution(feasible, value, values_of(problem.variables), violation)
    finally:
        if not feasible:
            problem.restore(before)


def _variations(problem: TrueProblem, extent: np.ndarray, at_start: bool) -> ComponentMap:
    """How much each variable, constraint and objective varies around the model's values."""
    rows = problem.active_constraints()
    objectives = list(problem.model.component_data_objects(pyo.Objective, active=True))
    variation = Variation([row.body for row in rows] + [o.expr for o in objectives], problem.ranges(extent))
    point = np.array([start_of(variable) for variable in variation.variables], float)
    ranges = variation.rough_ranges(point)
    sizes = [*ranges, *variation(point, ranges if at_start else None)[1]]
    return ComponentMap(zip([*variation.variables, *rows, *objectives], sizes, strict=True))
