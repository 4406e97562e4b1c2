"""A rough optimum by gradient steps, so that the first cuts are taken where the LP will end.

In many dimensions, most rounds of Kelley's method only find the optimum's neighbourhood, at many pivots
each. The primal-dual hybrid gradient method (Chambolle and Pock, 2011) gets there for far less, with each
network standing as its tangent at the present point:

    y <- the projection of  y + dual steps * (rows @ (2 x - the last x) - sides)
    x <- the projection of  x - primal steps * (cost + y @ rows)

At a kink its points jump to and fro, and so visit the very facets that meet at the optimum. Nothing rests
on its convergence: a tangent is valid wherever it is taken.
"""

import numpy as np

from ...backends import Program
from ...deadline import Deadline
from ...network import Array
from .epigraphs import Epigraphs

FIRST_STEP, LAST_STEP, DUAL_STEP = 0.3, 0.05, 4.0  # for costs of size 1


def last_steps(
    program: Program, cost: Array, epigraphs: list[Epigraphs], steps: int, kept: int, deadline: Deadline
) -> Array:
    """Take so many steps, and return a row for each of the last few points.

    The program's bounds should be as tight as its rows of one column make them, as those rows are left out.
    """
    rows = program.rows[np.diff(program.rows.body.weight.indptr) > 1]
    matrix, floors, ceilings = (
        rows.body.matrix(program.width),
        *(end - rows.body.bias for end in (rows.lower, rows.upper)),
    )
    by_column, sizes = matrix.T.tocsr(), abs(matrix)
    dual_steps, primal_steps = DUAL_STEP / sizes.sum(axis=1), 1 / (sizes.sum(axis=0) + 1)
    cost = cost / np.sqrt(np.mean(cost[cost != 0] ** 2))

    x = np.clip(0.0, program.lower, program.upper)
    for each in epigraphs:  # a result that costs nothing, as a set's does, goes straight to its level
        results = each.columns[:, each.network.n_inputs]
        level = (program.upper if each.weights.sum() > 0 else program.lower)[results]
        x[results] = np.where(np.isfinite(level) & (cost[results] == 0), level, x[results])
    of_rows, of_cuts = np.zeros(len(rows)), [np.zeros(len(each)) for each in epigraphs]
    ahead, points = x, [x]
    for length in np.geomspace(FIRST_STEP, LAST_STEP, steps):
        if not deadline.left:
            break
        values = of_rows / dual_steps + matrix @ ahead
        of_rows = dual_steps * (values - values.clip(floors, ceilings))
        gradient = cost + by_column @ of_rows
        for each, duals in zip(epigraphs, of_cuts, strict=True):
            cuts, limits = each.cuts(x[each.columns])
            norms = np.sqrt(np.vecdot(cuts, cuts)) + 1e-300
            duals[:] = np.maximum(
                duals + DUAL_STEP * (np.vecdot(cuts, ahead[each.columns]) - limits) / norms, 0
            )
            gradient += np.bincount(each.columns.ravel(), (cuts * (duals / norms)[:, None]).ravel(), len(x))
        last, x = x, (x - length * primal_steps * gradient).clip(program.lower, program.upper)
        ahead, points = 2 * x - last, [*points[1 - kept :], x]
    return np.array(points)
