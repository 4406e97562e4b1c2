"""What rows imply about the bounds of columns, and about their own big-M values."""

import numpy as np
from scipy.sparse import csr_array

from ..network import Affine, Array
from .program import Rows

PASSES = 8
ROUNDING = 1e-13  # relative to the terms of a row


def propagate(rows: Rows, lower: Array, upper: Array, integer: Array) -> tuple[Array, Array]:
    """Narrow a box to what the rows allow.

    In a row `a @ x <= b`, each term is at most b minus the least that the others can be.
    This stops short of crossing any bounds, and leaves it to an LP to prove infeasibility.
    """
    body, ceiling = rows.at_most()
    data, columns, row = body.weight.data, body.weight.indices, body.entry_rows
    for _ in range(PASSES if len(data) else 0):
        least = data * np.where(data > 0, lower[columns], upper[columns])
        infinite = np.isinf(least)
        least[infinite] = 0.0
        others = np.bincount(row, least, len(body))[row] - least
        rounding = ROUNDING * (np.bincount(row, abs(least), len(body)) + abs(ceiling) + abs(body.bias))
        limit = ((ceiling - body.bias + rounding)[row] - others) / data
        usable = np.bincount(row, infinite, len(body))[row] == infinite
        low, high = lower.copy(), upper.copy()
        np.maximum.at(low, columns[usable & (data < 0)], limit[usable & (data < 0)])
        np.minimum.at(high, columns[usable & (data > 0)], limit[usable & (data > 0)])
        low[integer], high[integer] = np.ceil(low[integer] - 1e-6), np.floor(high[integer] + 1e-6)
        if (low > high).any() or (np.array_equal(low, lower) and np.array_equal(high, upper)):
            break
        lower, upper = low, high
    return lower, upper


def tighten_big_m(rows: Rows, lower: Array, upper: Array, integer: Array) -> Rows:
    """The same rows for integer points of a box, with no big-M larger than it needs to be.

    Over the box, let `a @ x <= b` be broken by at most d. If an integer column has |a_j| > d, one step
    from its worst bound makes the row hold whatever the rest does, and so does a coefficient of size d.
    The box need not be enforced elsewhere, but the integers' own bounds must be.
    """
    weight, row = rows.body.weight, rows.body.entry_rows
    one_sided = np.isinf(rows.lower) != np.isinf(rows.upper)
    sign = np.where(np.isinf(rows.lower), 1.0, -1.0)
    data, columns = weight.data * sign[row], weight.indices
    candidates = one_sided[row] & (integer & (upper - lower == 1))[columns]
    if not candidates.any():
        return rows
    worst = np.where(data > 0, upper[columns], lower[columns])
    ceiling = np.where(one_sided, sign * (np.where(sign > 0, rows.upper, rows.lower) - rows.body.bias), 0.0)
    excess = np.bincount(row, data * worst, len(rows)) - ceiling
    excess = excess + ROUNDING * np.bincount(row, abs(data * worst), len(rows))
    shrunk = np.flatnonzero(candidates & (excess[row] > 0) & (abs(data) > 1.001 * excess[row]))
    if not len(shrunk):
        return rows
    change = np.copysign(excess[row[shrunk]], weight.data[shrunk]) - weight.data[shrunk]
    tightened = weight.data.copy()
    tightened[shrunk] += change
    bias = rows.body.bias - np.bincount(row[shrunk], change * worst[shrunk], len(rows))
    body = Affine(csr_array((tightened, columns, weight.indptr), shape=weight.shape), bias)
    return Rows(body, rows.lower, rows.upper)
