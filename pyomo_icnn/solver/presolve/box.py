"""Tightening the columns' bounds from the host's rows and the networks' ranges."""

import numpy as np

from ...backends import Rows, propagate
from ...deadline import NEVER, Deadline
from ...formulation import outward
from ...network import Array, Bounds
from ..problem import HostProblem


def tight_box(
    problem: HostProblem, cutoff: float = np.inf, deadline: Deadline = NEVER
) -> tuple[Array, Array]:
    """Bounds that keep every settled feasible point whose value is at most `cutoff`."""
    host = problem.host
    rows = Rows.stack([host.rows, Rows.between(-np.inf, problem.objective, cutoff)])
    lower, upper = propagate(rows, host.lower.copy(), host.upper.copy(), host.integer)
    feeds_on = any(problem.exact[group.inputs.weight.indices].any() for group in problem.groups)
    switched = rows.body.row_max(host.integer[rows.body.weight.indices])[:-1]
    in_big_m = problem.exact[host.rows.body[switched].weight.indices].any()
    if np.isfinite(upper - lower)[~problem.exact].all() and not feeds_on and not in_big_m:
        return lower, upper  # nothing waits for the networks' ranges
    for stage in problem.stages:
        ranges: dict[bytes, tuple[Array, Array]] = {}
        for results, *box in zip(stage.results, *stage.input_box(lower, upper), strict=True):
            if (key := np.array(box).tobytes()) not in ranges:
                if not deadline.left:
                    return lower, upper
                ranges[key] = outward(*Bounds(stage.network, *box).logits())
            exact, (low, high) = problem.exact[results], ranges[key]
            lower[results] = np.maximum(lower[results], np.where(stage.sides.lower | exact, low, -np.inf))
            upper[results] = np.minimum(upper[results], np.where(stage.sides.upper | exact, high, np.inf))
    return propagate(rows, lower, upper, host.integer)
