"""Many small LPs at once, whose rows are too many to list: an oracle names one that a point breaks.

    minimise cost @ x   over   lower <= x <= upper   and   row @ (parameters, x) <= ceiling for each row

It is the dual simplex method. A vertex has n active rows, whose inverse holds the edges that leave it. The
broken row replaces the active row whose multiplier reaches zero first. Multipliers y >= 0 give, at any step
and for any parameters, the bound

    cost @ x  >=  the least over the box of  cost @ x + y @ (rows @ (parameters, x) - ceilings).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...network import Array

# From the numbers of some LPs and their (parameters, x): a row each, of length 1, and its ceiling.
Oracle = Callable[[Array, Array], tuple[Array, Array]]
PIVOT = 1e-7
STEPS_PER_COLUMN = 20


@dataclass(frozen=True, eq=False)
class Vertices:
    """Where the LPs ended, and their bounds `slopes @ parameters + constants`.

    For an LP that `is_infeasible`, there is no point at any parameters for which that is positive.
    `rows` are the active ones, and each has one of the `multipliers`.
    """

    points: Array
    slopes: Array
    constants: Array
    is_infeasible: Array
    rows: Array
    multipliers: Array


def minimize_all(
    cost: Array, lower: Array, upper: Array, parameters: Array, oracle: Oracle, tolerance: float
) -> Vertices:
    """Solve an LP for each row of the arrays, until no row is broken by more than the tolerance."""
    (count, n), k = cost.shape, parameters.shape[1]
    faces = np.vstack([np.eye(n, k + n, k), -np.eye(n, k + n, k)])
    sides = np.hstack([upper, -lower])

    # Start at the cheapest corner. The multipliers are perturbed against cycling.
    corner = np.arange(n) + n * (cost > 0)
    rows, ceilings = faces[corner], np.take_along_axis(sides, corner, 1)
    points, inverse = np.hstack([parameters, np.where(cost > 0, lower, upper)]), rows[:, :, k:].copy()
    multipliers = abs(cost) + 1e-8 * np.linspace(1, 2, n)
    is_infeasible, last_row, last_ceiling = np.zeros(count, bool), np.zeros((count, k + n)), np.zeros(count)

    lps = np.arange(count)  # those still going; `inverse` holds only theirs
    for _ in range(STEPS_PER_COLUMN * n):
        # The most broken of the oracle's row and the box's faces.
        here, each = points[lps], np.arange(len(lps))
        row, ceiling = oracle(lps, here)
        excess, outside = np.vecdot(row, here) - ceiling, here @ faces.T - sides[lps]
        face = outside.argmax(axis=1)
        is_face = outside[each, face] > excess
        row[is_face], ceiling[is_face] = faces[face[is_face]], sides[lps, face][is_face]
        excess = np.maximum(excess, outside[each, face])

        # The ratio test. If no multiplier falls, they can all grow for ever: there is no point.
        rates = (row[:, None, k:] @ inverse)[:, 0]
        ratios = np.where(rates > PIVOT, (multipliers[lps] + 1e-10) / np.maximum(rates, PIVOT), np.inf)
        leaving = ratios.argmin(axis=1)
        is_broken, is_ray = excess > tolerance, np.isinf(ratios[each, leaving])
        if not (going := is_broken & ~is_ray).all():
            ray = is_broken & is_ray
            is_infeasible[lps[ray]], multipliers[lps[ray]] = True, -rates[ray]
            last_row[lps[ray]], last_ceiling[lps[ray]] = row[ray], ceiling[ray]
            lps, inverse, row, ceiling, excess, rates, leaving = (
                part[going] for part in (lps, inverse, row, ceiling, excess, rates, leaving)
            )
            if not len(each := each[: len(lps)]):
                break

        # The pivot.
        edge = inverse[each, :, leaving] / rates[each, leaving][:, None]
        step = multipliers[lps, leaving] / rates[each, leaving]
        points[lps, k:] -= excess[:, None] * edge
        inverse -= edge[:, :, None] * rates[:, None]
        multipliers[lps] = np.maximum(multipliers[lps] - step[:, None] * rates, 0.0)
        inverse[each, :, leaving], multipliers[lps, leaving] = edge, step
        rows[lps, leaving], ceilings[lps, leaving] = row, ceiling

    # The bounds are worked out afresh, so that they hold whatever rounding did to the pivots.
    multipliers = np.maximum(multipliers, 0.0)
    combined = (multipliers[:, None] @ rows)[:, 0] + last_row
    left = combined[:, k:] + cost * ~is_infeasible[:, None]
    least = (
        np.minimum(left * lower, left * upper).sum(axis=1) - np.vecdot(multipliers, ceilings) - last_ceiling
    )
    return Vertices(points[:, k:], combined[:, :k], least, is_infeasible, rows, multipliers)
