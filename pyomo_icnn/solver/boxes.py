"""Tightening the columns' bounds from the host's rows and the networks' ranges."""

import numpy as np

from ..formulation import Rows, outward
from ..network import Array, Bounds
from .problem import Problem

PASSES = 8


def tight_box(problem: Problem, cutoff: float = np.inf) -> tuple[Array, Array]:
    """Bounds that keep every settled feasible point whose value is at most `cutoff`."""
    host = problem.host
    objective = Rows.between(-np.inf, problem.objective, cutoff)
    rows = Rows.stack([host.rows, objective])
    lower, upper = _propagate(rows, host.lower.copy(), host.upper.copy(), host.integer)
    fed = np.concatenate([use.inputs.weight.indices for use in problem.uses])
    if np.isfinite(upper - lower)[~problem.exact].all() and not problem.exact[fed].any():
        return lower, upper  # nothing waits for the networks' ranges
    ranges: dict[tuple[int, bytes], tuple[Array, Array]] = {}
    for use in (problem.uses[index] for index in problem.in_order()):
        box = use.inputs.interval(lower, upper)
        key = id(use.network), np.array(box).tobytes()
        if key not in ranges:
            ranges[key] = outward(*Bounds(use.network, *box).logits())
        exact, (low, high) = problem.exact[use.results], ranges[key]
        lower[use.results] = np.maximum(lower[use.results], np.where(use.sides.lower | exact, low, -np.inf))
        upper[use.results] = np.minimum(upper[use.results], np.where(use.sides.upper | exact, high, np.inf))
    return _propagate(rows, lower, upper, host.integer)


def _propagate(rows: Rows, lower: Array, upper: Array, integer: Array) -> tuple[Array, Array]:
    """Stops short of crossing any bounds, and leaves it to an LP to prove infeasibility."""
    body, ceiling = rows.at_most()
    data, columns, row = body.weight.data, body.weight.indices, body.entry_rows
    for _ in range(PASSES):
        least = data * np.where(data > 0, lower[columns], upper[columns])
        infinite = np.isinf(least)
        least[infinite] = 0.0
        others = np.bincount(row, least, len(body))[row] - least
        rounding = 1e-12 * (np.bincount(row, abs(least), len(body)) + abs(ceiling))
        limit = ((ceiling - body.bias + rounding)[row] - others) / data
        usable = np.bincount(row, infinite, len(body))[row] == infinite
        low, high = lower.copy(), upper.copy()
        np.maximum.at(low, columns[usable & (data < 0)], limit[usable & (data < 0)])
        np.minimum.at(high, columns[usable & (data > 0)], limit[usable & (data > 0)])
        low, high = (
            np.where(integer, np.ceil(low - 1e-6), low),
            np.where(integer, np.floor(high + 1e-6), high),
        )
        if (low > high).any() or (np.array_equal(low, lower) and np.array_equal(high, upper)):
            break
        lower, upper = low, high
    return lower, upper
