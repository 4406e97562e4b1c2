"""The LP of a tree ensemble by the primal-dual method of Chambolle and Pock, and a descent over its cells.

The LP is that of `network.trees.rows`, in the terms of `search.cell_lp`: minimise function 0 while the other
functions are at most 0. Each tree's weights y lie in a simplex, and each column's binaries b fall from 1 to
0. Those two conditions are kept by projection. The rows of the splits have the multipliers mu, and the
functions the multipliers pi, with pi[0] = 1. Any multipliers give a bound:

    sum over trees of the least reduced cost of a leaf  +  sum over columns of that of a cell  +  a constant

Plain loops stand in for array expressions, which would take several times as long to compile.
"""

import numpy as np

from ...network import Array
from ..search.cell_lp import CellLP, Steps
from .jit import kernel

PERIOD = 10  # iterations between two bounds
PATIENCE = 6.0  # it goes on while the bound would reach the cutoff in so many more periods


@kernel
def relax(lp: CellLP, steps: Steps, cutoff: float, least: int, most: int) -> tuple[float, Array, Array]:
    """Improve the LP's y, b, mu and pi in place, for between `least` and `most` periods.

    Returns the best bound, and by how much it rises on the left and on the right of each threshold.
    """
    y_cost, b_cost, x_cost = np.empty(len(lp.y)), np.empty(len(lp.b)), np.empty(len(lp.lower))
    y_far, b_far = np.empty(len(lp.y)), np.empty(len(lp.b))
    on_left, on_right = np.empty(len(lp.b)), np.empty(len(lp.b))
    new_left, new_right = np.empty(len(lp.b)), np.empty(len(lp.b))
    y_step, b_step, x_step, mu_step, pi_step = steps
    per_row, pools = np.empty(len(lp.mu)), np.empty(3 * len(lp.b))
    best, gain = -np.inf, np.inf
    for iteration in range(most * PERIOD + 1):
        constant = _reduced_costs(lp, y_cost, b_cost, x_cost, per_row)
        if iteration % PERIOD == 0:
            bound = constant + _least(lp, y_cost, b_cost, new_left, new_right)
            if iteration:
                gain = max(bound - best, 0.0) if iteration == PERIOD else (gain + max(bound - best, 0.0)) / 2
            if bound > best:
                best = bound
                on_left, on_right, new_left, new_right = new_left, new_right, on_left, on_right
            is_slow = iteration >= least * PERIOD and best + PATIENCE * gain < cutoff
            if best > cutoff or is_slow or not len(lp.mu) + len(lp.pi) - 1:
                break
        _project_trees(lp, y_cost, y_step, y_far)
        _project_columns(lp, b_cost, b_step, b_far, pools)
        _raise_multipliers(lp, y_far, b_far, x_cost, x_step, mu_step, pi_step, per_row)
    return best, on_left, on_right


@kernel
def _reduced_costs(lp: CellLP, y_cost: Array, b_cost: Array, x_cost: Array, per_row: Array) -> float:
    """Fill in the costs, with each column at its cell's cheaper end, and return the constant."""
    constant, scored = 0.0, lp.values.shape[1]
    x_cost[:] = 0.0
    for function in range(len(lp.pi)):
        constant += lp.pi[function] * lp.constants[function]
        for j in range(len(x_cost)):
            x_cost[j] += lp.pi[function] * lp.slopes[function, j]
    for j in range(len(x_cost)):
        end = lp.lower[j] if x_cost[j] > 0 else lp.upper[j]
        for k in range(lp.column_starts[j], lp.column_starts[j + 1]):
            if x_cost[j] <= 0 and k == lp.column_starts[j]:
                end = lp.below[k]
            b_cost[k] = x_cost[j] * (lp.rise[k] if x_cost[j] > 0 else lp.fall[k])
            for function in range(scored):
                b_cost[k] += lp.pi[function] * lp.jumps[k, function]
        constant += x_cost[j] * end
    for row in range(len(lp.mu) - 1, -1, -1):
        is_last = row == len(lp.mu) - 1 or lp.chain[row] != lp.chain[row + 1]
        per_row[row] = lp.mu[row] if is_last else lp.mu[row] + per_row[row + 1]
        is_left = 1 - lp.chain[row] % 2
        b_cost[lp.cut[row]] += lp.mu[row] * (2 * is_left - 1)
        constant -= lp.mu[row] * is_left
    for leaf in range(len(y_cost)):
        y_cost[leaf] = 0.0
        for function in range(scored):
            y_cost[leaf] += lp.pi[function] * lp.values[leaf, function]
    for entry in range(len(lp.leaf)):
        y_cost[lp.leaf[entry]] += per_row[lp.row[entry]]
    return constant


@kernel
def _least(lp: CellLP, y_cost: Array, b_cost: Array, on_left: Array, on_right: Array) -> float:
    """The least cost of all trees and columns. It fills in how much more each side of a threshold costs."""
    total = 0.0
    for tree in range(len(lp.tree_starts) - 1):
        least = np.inf
        for leaf in range(lp.tree_starts[tree], lp.tree_starts[tree + 1]):
            least = min(least, y_cost[leaf])
        total += least
    for j in range(len(lp.lower)):
        cost, least = 0.0, 0.0
        for k in range(lp.column_starts[j], lp.column_starts[j + 1]):
            on_left[k] = least
            cost += b_cost[k]
            on_right[k], least = cost, min(least, cost)
        cost = np.inf
        for k in range(lp.column_starts[j + 1] - 1, lp.column_starts[j] - 1, -1):
            cost = min(cost, on_right[k])
            on_left[k], on_right[k] = on_left[k] - least, cost - least
        total += least
    return total


@kernel
def _project_trees(lp: CellLP, costs: Array, steps: Array, far: Array) -> None:
    """Step y against its costs, and back into each simplex (Michelot). `far` goes twice as far."""
    for tree in range(len(steps)):
        first, end = lp.tree_starts[tree], lp.tree_starts[tree + 1]
        level, before = -np.inf, 0
        for leaf in range(first, end):
            far[leaf] = lp.y[leaf] - steps[tree] * costs[leaf]
            level = max(level, far[leaf] - 1.0)
        for _ in range(end - first):
            total, count = -1.0, 0
            for leaf in range(first, end):
                total += far[leaf] * (far[leaf] > level)
                count += far[leaf] > level
            if count == before:
                break
            level, before = total / count, count
        for leaf in range(first, end):
            new = max(far[leaf] - level, 0.0)
            far[leaf], lp.y[leaf] = 2 * new - lp.y[leaf], new


@kernel
def _project_columns(lp: CellLP, costs: Array, steps: Array, far: Array, pools: Array) -> None:
    """The same for b, by pooling neighbours that are out of order."""
    sums, weights, ends = pools[0::3], pools[1::3], pools[2::3]
    for j in range(len(lp.lower)):
        top, first = -1, lp.column_starts[j]
        for k in range(first, lp.column_starts[j + 1]):
            weight = 1 / steps[k]
            total = lp.b[k] * weight - costs[k]
            while top >= 0 and sums[top] * weight <= total * weights[top]:
                total, weight, top = total + sums[top], weight + weights[top], top - 1
            top += 1
            sums[top], weights[top], ends[top] = total, weight, k + 1
        for pool in range(top + 1):
            new = min(max(sums[pool] / weights[pool], 0.0), 1.0)
            for k in range(first, int(ends[pool])):
                far[k], lp.b[k] = 2 * new - lp.b[k], new
            first = int(ends[pool])


@kernel
def _raise_multipliers(
    lp: CellLP,
    y: Array,
    b: Array,
    x_cost: Array,
    x_step: Array,
    mu_step: Array,
    pi_step: Array,
    per_row: Array,
) -> None:
    """Step the columns that have no thresholds, and then mu and pi along what the point violates."""
    per_row[:] = 0.0
    for entry in range(len(lp.leaf)):
        per_row[lp.row[entry]] += y[lp.leaf[entry]]
    held = 0.0
    for row in range(len(lp.mu)):
        held = per_row[row] + (held if row and lp.chain[row] == lp.chain[row - 1] else 0.0)
        room = b[lp.cut[row]] if lp.chain[row] % 2 else 1 - b[lp.cut[row]]
        lp.mu[row] = max(lp.mu[row] + mu_step[row] * (held - room), 0.0)
    if len(lp.pi) == 1:
        return
    for j in range(len(x_cost)):
        x = lp.lower[j] if x_cost[j] > 0 else lp.upper[j]
        for k in range(lp.column_starts[j], lp.column_starts[j + 1]):
            x += lp.rise[k] * b[k] if x_cost[j] > 0 else lp.fall[k] * (b[k] - 1)
        if lp.column_starts[j] == lp.column_starts[j + 1]:
            new = min(max(lp.x[j] - x_step[j] * x_cost[j], lp.lower[j]), lp.upper[j])
            x, lp.x[j] = 2 * new - lp.x[j], new
        for function in range(1, len(lp.pi)):
            lp.pi[function] += pi_step[function] * lp.slopes[function, j] * x
    for function in range(1, len(lp.pi)):
        rest = lp.constants[function]
        if function < lp.values.shape[1]:
            for leaf in range(len(y)):
                rest += lp.values[leaf, function] * y[leaf]
            for k in range(len(b)):
                rest += lp.jumps[k, function] * b[k]
        lp.pi[function] = max(lp.pi[function] + pi_step[function] * rest, 0.0)


@kernel
def descend(lp: CellLP, cells: Array, penalty: float, sweeps: int) -> Array:
    """Move one column after another to its best cell, in place. Return the functions' least values there.

    `cells[j]` is the first of column j's thresholds that the point has not passed. A function that is above 0
    costs a `penalty` per unit.
    """
    functions, scored = len(lp.pi), lp.values.shape[1]
    start, end = np.empty(len(lp.y), np.int64), np.empty(len(lp.y), np.int64)
    changes, found, current = np.empty((len(lp.b) + 2, scored)), np.empty(functions), np.empty(functions)
    unmoved = 0
    for turn in range(sweeps * len(cells)):
        j = turn % len(cells)
        first, last = lp.column_starts[j], lp.column_starts[j + 1]
        # The cells of this column in which each leaf is reached, while the other columns stay.
        start[:], end[:] = first, last + 1
        for entry in range(len(lp.leaf)):
            leaf, k, is_right = lp.leaf[entry], lp.cut[lp.row[entry]], lp.chain[lp.row[entry]] % 2
            if lp.column[k] != j:
                if (k < cells[lp.column[k]]) != is_right:
                    start[leaf] = last + 1
            elif is_right:
                start[leaf] = max(start[leaf], k + 1)
            else:
                end[leaf] = k + 1
        changes[first : last + 2] = 0.0
        for leaf in range(len(lp.y)):
            for function in range(scored if start[leaf] < end[leaf] else 0):
                changes[start[leaf], function] += lp.values[leaf, function]
                changes[end[leaf], function] -= lp.values[leaf, function]
        for function in range(functions):
            current[function] = lp.constants[function]
            for other in range(len(cells)):
                if other != j:
                    current[function] += _cheaper_end(lp, function, other, cells[other])
                    for k in range(lp.column_starts[other], cells[other] if function < scored else 0):
                        current[function] += lp.jumps[k, function]
        best, before = np.inf, cells[j]
        for cell in range(first, last + 1):
            merit = 0.0
            for function in range(functions):
                if function < scored:
                    current[function] += changes[cell, function]
                    current[function] += lp.jumps[cell - 1, function] if cell > first else 0.0
                value = current[function] + _cheaper_end(lp, function, j, cell)
                merit += penalty * max(value, 0.0) if function else value
            if merit < best:
                best, cells[j] = merit, cell
                for function in range(functions):
                    found[function] = current[function] + _cheaper_end(lp, function, j, cell)
        unmoved = unmoved + 1 if cells[j] == before else 1
        if unmoved == len(cells):
            break
    return found


@kernel
def _cheaper_end(lp: CellLP, function: int, j: int, cell: int) -> float:
    slope = lp.slopes[function, j]
    if slope > 0:
        return slope * (lp.lower[j] if cell == lp.column_starts[j] else lp.above[cell - 1])
    return slope * (lp.upper[j] if cell == lp.column_starts[j + 1] else lp.below[cell])
