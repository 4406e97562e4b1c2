"""The static counterpart: one recourse for all scenarios, by LP duality.

Over the set `G ξ <= h`, the worst case of a row `a(z) + b(z) @ ξ` is

    a(z) + min {h @ λ : Gᵀ λ = b(z), λ >= 0},

so each uncertain row, and the cost, gets columns λ of its own.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import eye_array, kron

from ...backends import Limits, Outcome, Program, Rows
from ...network import Affine, Array
from ..programs import nonpositive
from ..sets import Polyhedron
from .biaffine import Biaffine
from .statement import Problem


def solve_counterpart(
    problem: Problem,
    limits: Limits,
    *,
    polyhedron: Polyhedron | None = None,
    decision: Array | None = None,
    relaxed: bool = False,
    **options: Any,
) -> Outcome:
    """Minimise the worst cost. The point is the decision followed by its recourse.

    Args:
        problem: The problem.
        limits: When the solve ends.
        polyhedron: The set, if it is not the problem's own.
        decision: Fixes the first stage.
        relaxed: Makes the recourse continuous.
        options: HiGHS options.
    """
    scaled, polyhedron = problem.scaled, polyhedron or problem.polyhedron
    program, worst_rows = dualised(scaled.program, scaled.rows, polyhedron)
    program, worst_cost = dualised(program.extended([nonpositive(worst_rows)]), scaled.cost, polyhedron)
    if decision is not None:
        program = program.fixing(slice(problem.n_early), scaled.scaled(problem.completed(decision)))
    if relaxed:
        program = replace(program, integer=program.integer & (np.arange(program.width) < problem.n_early))
    found = scaled.minimize(program, worst_cost, limits, **options)
    if found.point is None:
        return found
    return replace(found, point=scaled.unscaled(found.point[: scaled.program.width]))


def dualised(program: Program, rows: Biaffine, polyhedron: Polyhedron) -> tuple[Program, Affine]:
    """Add the columns λ with the rows `Gᵀ λ = b(z)`, and return `a(z) + h @ λ`, all for the scaled set."""
    scaling, width = polyhedron.scaling, polyhedron.scaled.width
    constant = rows.at(scaling.shift[: polyhedron.size])
    if rows.is_certain:
        return program, constant
    slopes = rows.slopes(width).scaled(np.tile(scaling.scale, len(rows)))
    body, ceiling = polyhedron.scaled.inequalities()
    duals, per_row = Affine.columns(program.width + np.arange(len(rows) * len(body))), eye_array(len(rows))
    balance = duals.mapped(kron(per_row, body.matrix(width).T, "csr")) - slopes
    worst = constant + duals.mapped(kron(per_row, (ceiling - body.bias)[None], "csr"))
    return program.extended([Rows.between(0, balance, 0)], np.zeros(len(duals))), worst
