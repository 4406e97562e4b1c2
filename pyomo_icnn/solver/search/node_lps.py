"""The LPs of a batch of boxes: minimise plane 0 where the other planes are at most 0.

Planes have `slopes` (boxes, planes, columns) and `constants` (boxes, planes). A solver returns a lower bound
per box, which is infinite if it is infeasible, a point, and a weight per plane from the duals.
"""

import numpy as np

from ...backends import Program, Rows, Status
from ...network import Affine, Array
from ..run import Run
from .composite import Composite

SLACK = 1e-9  # a plane counts as violated from here on
SMALL_TABLE = 4000  # entries in the simplex table of one box


def suits_tables(composite: Composite, planes: int) -> bool:
    """Whether `batched_simplex` suits so many planes, with the composite's static rows and its box."""
    width, rows = len(composite.lower), planes + 2 * len(composite.static)
    is_bounded = np.isfinite(composite.upper - composite.lower).all()
    return bool(is_bounded) and (rows + 2 * width) * width <= SMALL_TABLE


def batched_simplex(
    slopes: Array, constants: Array, lower: Array, upper: Array
) -> tuple[Array, Array, Array]:
    """A dense dual simplex on all boxes at once, for few columns.

    Bounds are computed afresh from the final duals, so they hold whatever happens to the pivots.
    """
    boxes, planes, width = slopes.shape
    rows, radius, centre = planes - 1, (upper - lower) / 2, (upper + lower) / 2
    scaled = slopes * radius[:, None]  # over the cube [-1, 1]
    middle = constants + np.vecdot(slopes, centre[:, None])
    middle[:, 1:] -= SLACK
    norms = abs(scaled).sum(axis=2) + 1e-13 * abs(middle) + 1e-300
    corner = np.where(scaled[:, 0] > 0, -1.0, 1.0)
    weights = np.zeros((boxes, planes))
    weights[:, 0] = 1.0
    # Per constraint (planes, near faces, far faces): its slack's rate along each edge, then its slack.
    table = np.zeros((boxes, rows + 2 * width, width + 1))
    table[:, :rows, :width] = scaled[:, 1:] * corner[:, None] / norms[:, 1:, None]
    table[:, :rows, width] = -(middle + np.vecdot(scaled, corner[:, None]))[:, 1:] / norms[:, 1:]
    table[:, rows:, :width] = np.vstack([np.eye(width), -np.eye(width)])
    table[:, rows + width :, width] = 2.0
    duals = abs(scaled[:, 0]) / norms[:, :1] + 1e-10 * np.arange(1, width + 1)  # perturbed against cycling
    active = np.tile(rows + np.arange(width), (boxes, 1))
    moved, todo = np.zeros((boxes, width)), np.arange(boxes)
    for steps_left in reversed(range(3 * (rows + width) + 1)):
        each = np.arange(len(todo))
        worst = table[:, :, width].argmin(axis=1)
        row = table[each, worst]
        rates = row[:, :width]
        ratios = np.where(rates > 1e-9, duals / np.maximum(rates, 1e-9), np.inf)
        leaving = ratios.argmin(axis=1)
        step = ratios[each, leaving]
        violated = row[:, width] < -1e-11
        going = violated & (step < np.inf) & (steps_left > 0)
        if not going.all():
            done, ray = each[~going], (violated & (step == np.inf))[~going]
            found = np.zeros((len(done), rows + 2 * width))
            np.put_along_axis(
                found, active[done], np.where(ray[:, None], -rates[done], duals[done]).clip(0), 1
            )
            found[ray, worst[done][ray]] = 1.0
            at = todo[done]
            weights[at, 1:] = found[:, :rows] / norms[at, 1:] * np.where(ray, 1.0, norms[at, 0])[:, None]
            weights[at, 0] = ~ray
            moved[at] = table[done, rows : rows + width, width]
            todo, table, duals, active = todo[going], table[going], duals[going], active[going]
            row, leaving, step, worst, each = (
                row[going],
                leaving[going],
                step[going],
                worst[going],
                each[: len(todo)],
            )
            if not len(todo):
                break
        column = table[each, :, leaving] / row[each, leaving][:, None]
        table -= column[:, :, None] * row[:, None]
        table[each, :, leaving] = column
        duals -= step[:, None] * row[:, :width]
        duals[each, leaving], active[each, leaving] = step, worst
    least = np.vecdot(weights, middle) - abs(np.einsum("bp,bpc->bc", weights, scaled)).sum(axis=1)
    bounds = np.where(weights[:, 0] > 0, least, np.where(least > 0, np.inf, -np.inf))
    return bounds, centre + radius * corner * (1 - moved.clip(0, 2)), weights


class HostLP:
    """HiGHS, one box after another, for a host too large for dense tables. It holds the static rows."""

    def __init__(self, run: Run, composite: Composite) -> None:
        self.run, self.static = run, len(composite.static)
        program = Program(composite.static, composite.lower, composite.upper, composite.integer)
        self.highs = run.highs(program, priced=False, relaxed=True, presolve="off")
        self.held = np.zeros((0, len(composite.lower)))

    def __call__(
        self, slopes: Array, constants: Array, lower: Array, upper: Array
    ) -> tuple[Array, Array, Array]:
        highs, (boxes, planes, width) = self.highs, slopes.shape
        while len(self.held) < planes - 1:
            highs.add_rows(Rows.between(-np.inf, Affine.constant(0.0), np.inf))
            self.held = np.vstack([self.held, np.zeros(width)])
        columns, rows = (
            np.arange(width, dtype=np.int32),
            self.static + np.arange(len(self.held), dtype=np.int32),
        )
        bounds, points = np.full(boxes, -np.inf), np.clip(0.0, lower, upper)
        weights = np.eye(1, planes).repeat(boxes, axis=0)
        ceilings = np.full(len(rows), np.inf)
        for box in range(boxes):
            for row, column in np.argwhere(self.held[: planes - 1] != slopes[box, 1:]).tolist():
                highs.set_coefficient(self.static + row, column, slopes[box, 1 + row, column])
            self.held[: planes - 1], ceilings[: planes - 1] = slopes[box, 1:], SLACK - constants[box, 1:]
            for row, ceiling in zip(rows.tolist(), ceilings.tolist(), strict=True):
                highs.set_row_bounds(row, -np.inf, ceiling)
            highs.set_column_bounds(columns, lower[box], upper[box])
            highs.set_costs(columns, slopes[box, 0])
            status = highs.solve(self.run.deadline)
            if status == Status.OPTIMAL:
                bounds[box], points[box] = highs.value + constants[box, 0], highs.point
                weights[box, 1:] = np.abs(highs.row_duals[self.static : self.static + planes - 1])
            elif status == Status.INFEASIBLE:
                bounds[box] = np.inf
        return bounds, points, weights
