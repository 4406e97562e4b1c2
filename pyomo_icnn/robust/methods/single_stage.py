"""The default method for problems without recourse."""

from typing import Any

import numpy as np

from ...backends import Status
from ...deadline import Deadline
from ..adversary.scoring import Scorer
from ..problem import Problem
from ..problem.counterpart import solve_counterpart
from ..programs import milp_limits
from ..results import Result, Step
from ..sets import Ellipsoid, UnionSet
from ..sets.polyhedron import Polyhedron
from .constraints import generate_constraints


def solve_single_stage(problem: Problem, deadline: Deadline) -> Result:
    """Dualise a set that polyhedra can stand for, and generate scenarios from any other."""
    region, result = problem.uncertainty, None
    if isinstance(region, Ellipsoid):
        result = _dualised(problem, *region.polyhedra, deadline)
    elif isinstance(region, UnionSet | Polyhedron):
        hull = region.hull if isinstance(region, UnionSet) else region
        result = _dualised(problem, hull, hull, deadline)
    if result is None or result.status == Status.UNKNOWN:
        return generate_constraints(problem, timelimit=deadline.left)
    return result


def _dualised(problem: Problem, inner: Polyhedron, outer: Polyhedron, deadline: Deadline) -> Result:
    """A decision that is safe for a polyhedron around the set, and a bound from one inside it."""
    limits = milp_limits(3e-5, None, deadline)
    is_round_lp = inner is not outer and not problem.program.integer.any()
    options: dict[str, Any] = {"solver": "ipm"} if is_round_lp else {}  # simplex crawls on a round set
    safe = solve_counterpart(problem, limits, polyhedron=outer, **options)
    loose = safe if inner is outer else solve_counterpart(problem, limits, polyhedron=inner, **options)
    steps = []
    if safe.point is not None:
        decision = safe.point[: problem.n_first]
        found = Scorer(problem, None, deadline)(decision)
        steps.append(Step(decision, found.scenario, -problem.sign * np.inf, found))
    return Result.best_of(problem, "duality", steps, loose.bound)
