"""Inputs that lie next to a tree's threshold, in the sliver that its rows leave out (see `Thresholds`).

An input that is fixed there, or that linear rows hold there, is nudged into its own cell for the solver.
A free one can end there by a solver's tolerance, and is then moved to the side that the solver meant.
"""

from typing import Any

import numpy as np

from ..backends import forced_values
from ..network import Array
from ..network.jumps import CLEAR, Jumps, crosses_threshold, nearest_threshold, sliver_widths
from .expressions import Linear, Node
from .guard import SolverCall
from .host_lp import host_lp
from .inputs import intervals_of, values_of
from .pyomo_hooks import notes_of_reader, overwrite_value
from .scaled import unscaled


def set_nudges(block: Any) -> None:
    """Set the Param that is added to each input of the model's trees, once for each solve or write.

    It is the step into its cell for an input that is held in a sliver, and otherwise 0.
    """
    if not block.function.has_jumps or (notes := notes_of_reader()) is None or id(block) in notes:
        return
    model = SolverCall.running().model or block.model()
    blocks = [x for x in model.block_data_objects(active=True) if x is not block and _has_nudges(x)] + [block]
    notes.update(dict.fromkeys(map(id, blocks)))  # first, as reading the model may ask a guard again
    ends = np.cumsum([len(each.inputs) for each in blocks])[:-1]

    def play(values: Array) -> Array:
        return np.concatenate([*map(_sliver_widths, blocks, np.split(values, ends))])

    inputs = [item for each in blocks for item in unscaled(each, each.inputs)]
    for each, held in zip(blocks, np.split(forced_values(*host_lp(model, inputs), play), ends), strict=True):
        steps = _steps_into_cells(each, held)
        for index in [index for index, item in enumerate(each.inputs) if type(item) is not float]:
            each.interior.parts["nudges"][index] = float(steps[index])


def _has_nudges(block: Any) -> bool:
    return "interior" in vars(block) and block.function.has_jumps and block.component("nudges") is not None


def _sliver_widths(block: Any, x: Array) -> Array:
    lower, upper = block.plan.box()
    return sliver_widths(block.function, x[None], (upper - lower)[None])[0]


def _steps_into_cells(block: Any, x: Array) -> Array:
    """From each input's value to the nearest one in its cell. The step from NaN is 0."""
    steps, held = np.zeros(len(x)), np.flatnonzero(~np.isnan(x))
    if len(held):
        jumps = Jumps(block.function, *block.plan.box())
        for index in held:
            (below, above), cell = jumps.edges[index], np.searchsorted(jumps.boundaries[index], x[index])
            ends = np.append(-np.inf, above)[cell], np.append(below, np.inf)[cell]
            steps[index] = np.clip(x[index], *ends) - x[index]
    return steps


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
