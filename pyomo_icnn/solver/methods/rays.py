"""A ray of the host along which the cost falls for ever, and no network's input or result moves.

With one, the problem is unbounded if it has any point. A search could never close on that.
"""

from dataclasses import replace

import numpy as np

from ...backends import Limits, Program, Rows, Status
from ...network import Affine, Array
from ..run import Run

DESCENT, ROUNDING = 1e-6, 1e-9  # of the terms of the cost and of a row, along the ray


def accepts(run: Run) -> bool:
    """A problem that is no LP or plain MILP, with a column that lacks a bound where it gets cheaper."""
    problem = run.problem
    if problem.is_convex and not problem.is_smooth:
        return False
    return bool((problem.cost * _directions(run) < 0).any())


def solve(run: Run) -> None:
    """Look for a ray, and if there is one, for a point."""
    if not _has_ray(run):
        return
    run.method, problem = "ray", run.problem
    found = run.solve_part(replace(problem, cost=np.zeros(problem.width), offset=0.0), Limits(run.deadline))
    run.unbounded = found.point is not None
    if found.status == Status.INFEASIBLE:
        run.conclude(found)


def _directions(run: Run) -> Array:
    """The least and the most that each column can move along a ray of length 1."""
    held = run.problem.is_result.copy()
    for group in run.problem.groups:
        held[group.inputs.weight.indices] = True
    return np.where(np.isinf(run.box) & ~held, [[-1.0], [1.0]], 0.0)


def _has_ray(run: Run) -> bool:
    rows, (lower, upper) = run.problem.host.rows, _directions(run)
    body = Affine(rows.body.weight, np.zeros(len(rows)))
    cone = Rows(body, *(np.where(np.isinf(end), end, 0.0) for end in (rows.lower, rows.upper)))
    lp = run.highs(Program(cone, lower, upper, np.zeros(len(lower), bool)))
    if lp.solve(run.deadline) != Status.OPTIMAL:
        return False
    ray, cost = lp.point.clip(lower, upper), run.problem.cost
    is_ray = (cone.excess(ray) <= ROUNDING * body.largest_terms(abs(ray))).all()
    return bool(is_ray and cost @ ray < -DESCENT * (abs(cost) @ abs(ray)))
