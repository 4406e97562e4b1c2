"""Tightening the ranges of pre-activations, by minimising and maximising each over an LP relaxation.

A range is the pair of big-M values: how far the pre-activation goes below 0, and how far above. A block
tightens them layer by layer. A search does so on its own LP, which also holds the host's rows, the later
layers, and a row that admits only points better than its incumbent.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends import HighsModel, Rows, Status, session
from ..deadline import NEVER, Deadline
from ..network import Affine, Array, Bounds, Sides, needed_sides
from ..network.operations import Kinks, chords
from ..progress import progress
from .formulate import formulate

# Only the objective changes between solves, so the last basis stays feasible for the primal simplex.
NEW_OBJECTIVES: dict[str, Any] = {
    "presolve": "off",
    "simplex_strategy": 4,
    "primal_simplex_bound_perturbation_multiplier": 0.0,
}
MARGIN = 1e-6  # for the tolerances of an LP whose rows and columns are of order 1
SIGNS = np.array([-1.0, 1.0])

# Work counts visits to the LP's nonzeros, and so is the same on every machine.
WORK = 1e9  # for one block: about two seconds
PER_ROW, PER_ITERATION, PER_SOLVE = 20, 5_000, 100_000
SETUP_ITERATIONS = 10  # what a solve costs before its first iteration


def tighten_ranges(
    lp: HighsModel,
    targets: Affine,
    ranges: Array,
    solve: Callable[[], Status],
    changed: Callable[[int], None] = lambda index: None,
    kept: float = 0.9,
) -> Status:
    """Lower the ranges of some functions to what an LP allows. One that stays on one side of 0 is done.

    Args:
        lp: The LP. Its objective is replaced.
        targets: The functions, over its columns.
        ranges: For each, how far it goes below 0 and how far above. They are lowered in place.
        solve: Solves the LP. Any status but OPTIMAL ends the work.
        changed: Told the index of each function whose range has shrunk, so that it can update the LP.
        kept: An end is not worth an LP once an earlier solution has reached this share of it.

    Returns:
        The status that ended the work, or OPTIMAL.
    """
    weight, reached = targets.weight, np.zeros(ranges.shape)
    for index, ends in enumerate(ranges):
        entries, margin = slice(*weight.indptr[index : index + 2]), MARGIN * (1 + ends.sum())
        cost = np.bincount(weight.indices[entries], weight.data[entries], lp.width)
        for side in np.argsort(ends):  # the end nearer to 0 is the likelier to pass it
            if ends.min() <= 2 * margin or reached[index, side] > kept * ends[side]:
                continue
            lp.set_objective(-SIGNS[side] * cost)
            if (status := solve()) != Status.OPTIMAL:
                return status
            values = targets(lp.point)[:, None] * SIGNS
            reached = np.maximum(reached, values)
            if values[index, side] + margin < ends[side]:
                ends[side] = values[index, side] + margin
                changed(index)
    return Status.OPTIMAL


def chord_rows(pairs: Array, big_m: Array) -> Rows:
    """The chords of a triangle relaxation, over these pairs of columns."""
    weights, ceilings = chords(big_m)
    return Rows.between(-np.inf, Affine.indexed(weights, pairs), ceilings)


def shrink_triangles(
    lp: HighsModel, pairs: Array, big_m: Array, rows: Array, deadline: Deadline = NEVER
) -> float:
    """Tighten a triangle relaxation on itself. It is fastest under the options `NEW_OBJECTIVES`.

    Args:
        lp: An LP that holds the relaxation. Its chords are kept up to date.
        pairs, big_m, rows: As in `Kinks`, numbered as in `lp`. `big_m` is lowered, but stays positive.
        deadline: When to stop.

    Returns:
        The mean share removed from the big-M values.
    """

    def move_chord(unit: int) -> None:
        big_m[unit] = np.maximum(big_m[unit], MARGIN)
        weights, ceiling = chords(big_m[unit])
        lp.set_row_bounds(rows[unit], -np.inf, float(ceiling))
        for column, weight in zip(pairs[unit], weights, strict=True):
            lp.set_coefficient(rows[unit], column, weight)

    before, pre_activations = big_m.copy(), Affine.indexed(np.tile(SIGNS, (len(pairs), 1)), pairs)
    with session():
        tighten_ranges(lp, pre_activations, big_m, lambda: lp.solve(deadline), move_chord)
    return float(np.sum(1 - big_m / before) / max(before.size, 1))


def shrink_big_m(lp: HighsModel, kinks: Kinks, solve: Callable[[], Status]) -> Status:
    """Tighten a big-M formulation on its own relaxation.

    Args:
        lp: An LP that starts with the formulation's rows and columns. Its big-M rows are kept up to date.
        kinks: The formulation's, with a copy of `big_m`, which is lowered in place. A unit with a big-M of
            0 is stable, and its binary is fixed in `lp`.
        solve: As for `tighten_ranges`.

    Returns:
        The status that ended the work, or OPTIMAL.
    """
    written = kinks.big_m.copy()
    ceilings = lp.rows(np.arange(lp.height)).upper[kinks.rows[:, 0]]

    def move_rows(unit: int) -> None:
        big_m, binary, (first, second) = kinks.big_m[unit], kinks.binaries[unit], kinks.rows[unit]
        if big_m.min() <= 0:
            is_on = np.array([float(big_m[0] <= 0)])
            lp.set_column_bounds(kinks.binaries[[unit]], is_on, is_on)
        big_m[:] = big_m.clip(0)
        lp.set_coefficient(first, binary, big_m[0])
        lp.set_row_bounds(first, -np.inf, ceilings[unit] - written[unit, 0] + big_m[0])
        lp.set_coefficient(second, binary, -big_m[1])

    with session():
        return tighten_ranges(lp, kinks.pre_activations, kinks.big_m, solve, move_rows)


def tighten(bounds: Bounds, sides: Sides, seconds: float | None = None, work: float = WORK) -> Bounds:
    """Tighten a network's bounds, one layer after another. Only units that get a binary are tried.

    Args:
        bounds: The bounds so far.
        sides: Which sides of each logit are needed.
        seconds: A cap on the time. Without one, the result is the same on every machine.
        work: The budget of work.

    Returns:
        Bounds that are at least as tight.
    """
    network, budget = bounds.network, _WorkBudget(work, Deadline(seconds))
    wanted = needed_sides(network, sides).upper[network.n_inputs :] & ~network.is_smooth
    with session():
        for span in progress(network.unit_spans[1:], "Tightening bounds"):  # the first layer's are exact
            if budget.is_spent or network.is_smooth[: span.start].any():
                break
            is_finite = np.isfinite(bounds.high - bounds.low)
            units = span.start + np.flatnonzero((bounds.unstable & wanted & is_finite)[span])
            if len(units) and is_finite[: span.start].all():
                bounds = _tightened(bounds, units, budget)
    return bounds


def _tightened(bounds: Bounds, units: Array, budget: "_WorkBudget") -> Bounds:
    """The bounds after LPs for these units, over the triangle relaxation of the layers before them."""
    network, n = bounds.network, bounds.network.n_inputs
    before = network.with_output(network.pre_activations[units])
    relaxation = formulate(before, Sides.of("==", len(units)), bounds, relaxed=True)
    rows = relaxation.program.rows
    rows = rows[np.delete(np.arange(len(rows)), relaxation.row_groups["logits"])]  # they become objectives
    lp = HighsModel(replace(relaxation.program, rows=rows), **NEW_OBJECTIVES)

    scale, low, high = relaxation.logit_scale, bounds.low.copy(), bounds.high.copy()
    ranges = np.column_stack([-low[units], high[units]]) / scale[:, None]
    tighten_ranges(lp, relaxation.logits, ranges, lambda: budget.solve(lp, rows), kept=0.99)
    low[units], high[units] = -ranges[:, 0] * scale, ranges[:, 1] * scale
    return Bounds(network, bounds.lower[:n], bounds.upper[:n], (low, high))


@dataclass
class _WorkBudget:
    left: float
    deadline: Deadline

    @property
    def is_spent(self) -> bool:
        return self.left <= 0 or not self.deadline.left

    def solve(self, lp: HighsModel, rows: Rows) -> Status:
        """Solve an LP with these rows for as long as the budget lasts, and charge for it."""
        if self.is_spent:
            return Status.UNKNOWN
        iteration = rows.body.weight.nnz + PER_ROW * len(rows) + PER_ITERATION
        lp.set_options(simplex_iteration_limit=int(min(self.left / iteration, 1e9)) + 1)
        status = lp.solve(self.deadline)
        self.left -= PER_SOLVE + iteration * (SETUP_ITERATIONS + lp.iterations)
        return status
