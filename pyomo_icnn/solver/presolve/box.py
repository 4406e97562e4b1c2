"""Tightening the columns' bounds from the host's rows and the networks' ranges."""

import numpy as np

from ...backends import Rows, propagate
from ...deadline import NEVER, Deadline
from ...formulation import outward
from ...network import Array, logit_bounds
from ..problem import HostProblem

MAX_ROUNDS = 8


def tight_box(
    problem: HostProblem, cutoff: float = np.inf, deadline: Deadline = NEVER, *, with_results: bool = False
) -> tuple[Array, Array]:
    """Bounds that keep every settled feasible point whose value is at most `cutoff`.

    The networks' ranges are worked out only if other columns need them, or `with_results`.
    """
    host = problem.host
    rows = Rows.stack([host.rows, Rows.between(-np.inf, problem.objective, cutoff)])
    lower, upper = propagate(rows, host.lower.copy(), host.upper.copy(), host.integer)
    feeds_on = any(problem.exact[group.inputs.weight.indices].any() for group in problem.groups)
    switched = rows.body.row_max(host.integer[rows.body.weight.indices])[:-1]
    in_big_m = problem.exact[host.rows.body[switched].weight.indices].any()
    if np.isfinite(upper - lower)[~problem.exact].all() and not (feeds_on or in_big_m or with_results):
        return lower, upper  # nothing waits for the networks' ranges
    for _ in range(MAX_ROUNDS if problem.has_terms else 1):  # a row may pass one term's range on to the next
        for stage in problem.stages:
            if not deadline.left:
                return lower, upper
            low, high = outward(*logit_bounds(stage.network, *stage.input_box(lower, upper), deadline))
            results, exact = stage.results, problem.exact[stage.results]
            np.maximum.at(lower, results, np.where(stage.sides.lower | exact, low, -np.inf))
            np.minimum.at(upper, results, np.where(stage.sides.upper | exact, high, np.inf))
        was_open = np.isinf([lower, upper])
        lower, upper = propagate(rows, lower, upper, host.integer)
        is_bounded = np.isfinite([lower, upper])
        if is_bounded[:, ~problem.is_result].all() or not (was_open & is_bounded).any():
            break
    return lower, upper


def bounded_box(problem: HostProblem, lower: Array, upper: Array) -> tuple[Array, Array]:
    """A box that keeps an optimal point, with bounds on auxiliary columns such as `excess >= ...`.

    If lowering a column costs nothing, it need be no higher than where all the rows that hold it up are
    met whatever the other columns do. The same goes for raising one.
    """
    body, ceiling = problem.host.rows.at_most()
    data, columns, row = body.weight.data, body.weight.indices, body.entry_rows
    auxiliary = ~problem.is_result & ~problem.host.integer
    for group in problem.groups:
        auxiliary[group.inputs.weight.indices] = False
    lower, upper = lower.copy(), upper.copy()
    for sign, near, far in ((1, lower, upper), (-1, upper, lower)):
        most = data * np.where(data > 0, upper[columns], lower[columns])
        infinite = np.isinf(most)
        most[infinite] = 0.0
        others = np.bincount(row, most, len(body))[row] - most
        others[np.bincount(row, infinite, len(body))[row] > infinite] = np.inf
        holds, enough = sign * data < 0, sign * near
        np.maximum.at(enough, columns[holds], (sign * ((ceiling - body.bias)[row] - others) / data)[holds])
        settles = auxiliary & np.isinf(far) & np.isfinite(enough) & (sign * problem.cost >= 0)
        far[settles] = sign * enough[settles]
    return lower, upper
