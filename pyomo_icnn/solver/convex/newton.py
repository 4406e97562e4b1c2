"""The exact optimum and prices of a smooth convex problem, from the cuts' nearly optimal point.

Cuts that are right to 1e-8 place a smooth optimum, and its prices, only to 1e-4. But they show which rows
bind. With those as equations `J @ v = sides`, among them one for each curve, Newton's method solves

    cost + J' y = 0,   by steps   [H  J'] [step in v]     [cost + J' y  ]
                                  [J  0 ] [step in y] = - [J @ v - sides],

where H sums each curve's second derivatives times its multiplier. After each step, a row whose multiplier has
the wrong sign is let go, and a broken row is taken in. The end is checked, so a failure only costs time.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import block_array, coo_array, csr_array, eye_array
from scipy.sparse.linalg import splu

from ...backends import Rows
from ...network import Affine, Array
from .cuts import CutLoop
from .epigraphs import Epigraphs

MAX_STEPS = 10
EXACT = 1e-9
DIFFERENCE = 1e-4  # the step for second derivatives
REGULARISATION = 1e-9  # keeps the equations solvable where the optimum or its prices are not unique
MAX_ENTRIES = 2_000_000  # of the equations


@dataclass(frozen=True, eq=False)
class Optimum:
    """A point that meets the conditions of optimality, with the duals of the host's rows and columns."""

    point: Array
    row_duals: Array
    reduced_costs: Array


def exact_optimum(loop: CutLoop) -> Optimum | None:
    """The optimum near the point of the loop's LP, or None if Newton's method does not reach it."""
    lp, program, cost = loop.lp, loop.program, loop.cost
    point, width = lp.point, program.width
    smooth = [each for each in loop.epigraphs if each.is_smooth]
    kinked = [each for each in loop.epigraphs if not each.is_smooth]

    # The rows are the curves, the bounds, the host's rows and the cuts of kinked networks, in that order.
    held, duals = lp.rows(np.arange(lp.height)), lp.row_duals
    is_curved = np.isin(held.body.weight.indices, np.concatenate([_results(each) for each in smooth]))
    is_tangent = held.body.row_max(is_curved) & (np.arange(len(held)) >= len(program.rows))
    pulls = (duals * is_tangent) @ held.body.matrix(width)
    flat = Rows.stack(
        [Rows(Affine.columns(np.arange(width)), program.lower, program.upper), held[~is_tangent]]
    )
    on_curves = [np.maximum(each.weights.sum() * pulls[_results(each)], 0.0) for each in smooth]
    multipliers = np.concatenate([*on_curves, -lp.reduced_costs, -duals[~is_tangent]])
    side, curves = np.sign(multipliers), sum(map(len, smooth))  # 1 where the upper side binds, -1 the lower

    for step in range(MAX_STEPS + 1):
        if step:
            facets = _cuts_at(kinked, point)
            facets = facets[facets.excess(point) > EXACT]
            flat = Rows.stack([flat, facets])
            multipliers, side = (np.append(old, np.zeros(len(facets))) for old in (multipliers, side))
        rows = Rows.stack([_cuts_at(smooth, point), flat])
        matrix, values, is_equation = rows.body.matrix(width), rows.body(point), rows.lower == rows.upper
        broken = 1.0 * (values > rows.upper + EXACT) - (values < rows.lower - EXACT)
        side = np.where(side * multipliers < -EXACT, 0.0, side)
        side = np.where(is_equation, 1.0, np.where(side == 0, broken, side))
        multipliers[side == 0] = 0.0
        binding = np.flatnonzero(side)
        misses = (values - np.where(side > 0, rows.upper, rows.lower))[binding]
        residual = np.append(cost + multipliers @ matrix, misses)
        if abs(residual[:width]).max() <= EXACT * (1 + abs(cost).max()) and (abs(misses) <= EXACT).all():
            found = -multipliers[curves:]
            return Optimum(point, found[width : width + len(program.rows)], found[:width])
        hessian, jacobian = _hessian(smooth, point, multipliers), matrix[binding]
        is_too_large = hessian.nnz + 2 * jacobian.nnz > MAX_ENTRIES
        if step == MAX_STEPS or is_too_large or not np.isfinite(residual).all() or not loop.run.deadline.left:
            break
        damping = [REGULARISATION * eye_array(size) for size in (width, len(binding))]
        equations = block_array([[hessian + damping[0], jacobian.T], [jacobian, -damping[1]]], format="csc")
        try:
            change = splu(equations).solve(-residual)
        except RuntimeError:  # they are singular
            break
        point, multipliers[binding] = point + change[:width], multipliers[binding] + change[width:]
    return None


def _results(epigraphs: Epigraphs) -> Array:
    return epigraphs.columns[:, epigraphs.network.n_inputs]


def _cuts_at(parts: list[Epigraphs], point: Array) -> Rows:
    """Each copy's tangent at a point."""
    found = [Rows.between(0, Affine.constant([]), 0)]
    for each in parts:
        with np.errstate(all="ignore"):
            slopes, ceilings = each.tangents(point[each.columns[:, :-1]])
        body = Affine.indexed(
            np.column_stack([slopes, np.full(len(each), -each.weights.sum())]), each.columns
        )
        found.append(Rows(body, np.full(len(each), -np.inf), ceilings))
    return Rows.stack(found)


def _hessian(smooth: list[Epigraphs], point: Array, multipliers: Array) -> csr_array:
    """The curves' second derivatives, by differences of their slopes, times the first multipliers."""
    total, start = csr_array((len(point), len(point))), 0
    for each in smooth:
        inputs, weights = each.columns[:, :-1], multipliers[start : start + len(each)].clip(0)
        steps, start = DIFFERENCE * np.eye(inputs.shape[1])[:, None], start + len(each)
        with np.errstate(all="ignore"):
            change = each.tangents(point[inputs] + steps)[0] - each.tangents(point[inputs] - steps)[0]
        entries = np.nan_to_num(change * weights[:, None] / (2 * DIFFERENCE), posinf=0.0, neginf=0.0)
        at = [index.ravel() for index in np.broadcast_arrays(inputs.T[:, :, None], inputs[None])]
        total += coo_array((entries.ravel(), tuple(at)), shape=total.shape).tocsr()
    return total
