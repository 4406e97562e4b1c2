"""Inputs that lie next to a tree's threshold, in the sliver that its rows leave out (see `Thresholds`).

A fixed input can lie there, and is then nudged into its own cell for the solver. A free one can end there by
a solver's tolerance, and is then moved to the side that the solver meant.
"""

from typing import Any

import numpy as np

from ..network.jumps import CLEAR, Jumps, crosses_threshold, nearest_threshold
from .expressions import Linear, Node
from .inputs import box_of, intervals_of, values_of
from .pyomo_hooks import overwrite_value
from .scaled import unscaled


def set_nudges(block: Any) -> None:
    """Set the Param that is added to each input: the step into its cell if it is fixed, and otherwise 0."""
    if not block.function.has_jumps:
        return
    (low, high), (lower, upper) = box_of(unscaled(block, block.inputs), may_unfix=False), block.plan.box()
    steps, fixed = np.zeros(len(low)), np.flatnonzero((low == high) & (lower < upper))
    near = [index for index in fixed.tolist() if nearest_threshold(block.function, index, low[index], np.inf)]
    if near:
        jumps = Jumps(block.function, lower, upper)
        for index in near:
            (below, above), cell = jumps.edges[index], np.searchsorted(jumps.boundaries[index], low[index])
            ends = np.append(-np.inf, above)[cell], np.append(below, np.inf)[cell]
            steps[index] = np.clip(low[index], *ends) - low[index]
    for index, nudge in block.interior.parts["nudges"].sparse_items():
        nudge.set_value(float(steps[index]))


def leave_slivers(block: Any) -> None:
    """Move each free input that rounding could carry over a threshold. It moves by a solver's tolerance."""
    if not block.function.has_jumps:
        return
    inputs = unscaled(block, block.inputs)
    x = np.nan_to_num(values_of(inputs))
    for index, item in enumerate(inputs):
        if type(item) is float:
            continue
        low, high = block.plan.intervals[index]
        found = nearest_threshold(block.function, index, x[index], high - low)
        if found is None or found[0] >= CLEAR or (move := _move(item, found[1] - x[index])) is None:
            continue
        variable, value, step = move
        moved = x + step * (np.arange(len(x)) == index)
        before, after = (block.violation(true).sum() for true in block.function.logits([x, moved]))
        # A move into another cell must mend this block, as other blocks may need the cell that it leaves.
        crosses = crosses_threshold(block.function, index, x[index], moved[index])
        if after < before if crosses else after <= before:
            overwrite_value(variable, value)
            x = np.nan_to_num(values_of(inputs))


def _move(item: Node, step: float) -> tuple[Any, float, float] | None:
    """A variable and its new value that move an input by up to a step, and how far they do."""
    linear = Linear(item)
    terms = zip(
        linear.variables, linear.coefficients, intervals_of(linear.variables, may_unfix=False), strict=True
    )
    moves = []
    for variable, weight, (low, high) in terms:
        if weight and variable.value is not None:
            wanted = variable.value + step / weight if variable.is_continuous() else round(variable.value)
            value = float(min(max(wanted, low), high))
            moves.append((variable, value, weight * (value - variable.value)))
    return max(moves, key=lambda move: move[2] * step, default=None)
