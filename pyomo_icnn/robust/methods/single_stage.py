"""The default method for problems without recourse."""

import numpy as np

from ...deadline import Deadline
from ..adversary.scoring import Scorer
from ..milp import Limits, minimise
from ..problem import Problem
from ..problem.counterpart import counterpart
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
    if result is None or result.status == "unknown":
        return generate_constraints(problem, timelimit=deadline.left)
    return result


def _dualised(problem: Problem, inner: Polyhedron, outer: Polyhedron, deadline: Deadline) -> Result:
    """A decision that is safe for a polyhedron around the set, and a bound from one inside it."""
    limits = Limits(3e-5, None, deadline, interior=inner is not outer)  # simplex crawls on a round set
    safe = minimise(*counterpart(problem, outer), limits)
    loose = safe if inner is outer else minimise(*counterpart(problem, inner), limits)
    steps = []
    if safe.point is not None:
        decision = safe.point[: problem.n_first]
        found = Scorer(problem, None, deadline)(decision)
        steps.append(Step(decision, found.scenario, -problem.sign * np.inf, found))
    return Result.best_of(problem, "duality", steps, loose.bound)
