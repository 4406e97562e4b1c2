"""Tightening the bounds of units by LP, one layer after another."""

from dataclasses import replace
from typing import Any

import highspy
import numpy as np

from ..deadline import Deadline
from ..network import Array, Bounds, Sides, needed_sides
from ..progress import progress
from .formulate import formulate
from .program import own_threads

# Only the objective changes between solves, so the last basis stays feasible for the primal simplex.
NEW_OBJECTIVES: dict[str, Any] = {
    "presolve": "off",
    "simplex_strategy": 4,
    "primal_simplex_bound_perturbation_multiplier": 0.0,
}
MARGIN = 1e-6  # for the LP's tolerances


def tighten(bounds: Bounds, sides: Sides, seconds: float) -> Bounds:
    """Bounds at least as tight, found within about `seconds`. Only units that get a binary are tried."""
    network, n = bounds.network, bounds.network.n_inputs
    deadline = Deadline(seconds)
    wanted = needed_sides(network, sides).upper[n:]
    with own_threads():
        for index in progress(range(1, len(network.layers)), "Tightening bounds"):  # the first is exact
            span = network.unit_spans[index]
            chosen = (bounds.unstable & wanted)[span]
            chosen &= np.isfinite(bounds.high - bounds.low)[span]
            if not deadline.left:
                break
            if chosen.any() and np.isfinite(bounds.high - bounds.low)[: span.start].all():
                low, high = bounds.low.copy(), bounds.high.copy()
                _solve_layer(bounds, index, chosen, low, high, deadline)
                bounds = Bounds(network, bounds.lower[:n], bounds.upper[:n], (low, high))
    return bounds


def _solve_layer(
    bounds: Bounds, index: int, chosen: Array, low: Array, high: Array, deadline: Deadline
) -> None:
    network = bounds.network
    gaps = network.layers[index].pre_activation[chosen]
    program = formulate(network.with_output(gaps), Sides.of("==", len(gaps)), bounds).program
    # The gaps' own rows come last. They become objectives, which keeps the LP small.
    rows = program.rows[np.arange(len(program.rows) - len(gaps))]
    targets = program.rows.body[np.arange(len(rows), len(program.rows))]
    highs = replace(program, rows=rows).to_highs(relaxed=True, **NEW_OBJECTIVES)
    highs.setOptionValue("time_limit", deadline.left)
    columns = np.arange(len(program.lower), dtype=np.int32)
    matrix = targets.matrix(len(columns))
    for row, unit in enumerate(network.unit_spans[index].start + np.flatnonzero(chosen)):
        entries = slice(*matrix.indptr[row : row + 2])
        cost = np.bincount(matrix.indices[entries], matrix.data[entries], len(columns))
        scale = -cost[network.n_inputs + row]
        cost[network.n_inputs + row] = 0.0
        for sign in (1, -1) if high[unit] > -low[unit] else (-1, 1):  # first the end nearer to zero
            if not deadline.left:
                return
            highs.changeColsCost(len(columns), columns, cost * (sign / scale))
            highs.run()
            if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
                least = highs.getObjectiveValue() + sign * targets.bias[row] / scale
                least -= MARGIN * (1 + high[unit] - low[unit])
                if sign > 0:
                    low[unit] = max(low[unit], least)
                else:
                    high[unit] = min(high[unit], -least)
                if least >= 0:
                    break
