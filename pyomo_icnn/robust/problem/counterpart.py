"""The static counterpart: one recourse for all scenarios, by LP duality."""

import numpy as np
from scipy.sparse import eye_array, kron

from ...formulation import Program, Rows
from ...network import Affine
from ..milp import nonpositive
from ..sets.polyhedron import Polyhedron
from .biaffine import Biaffine
from .statement import Problem


def counterpart(problem: Problem, polyhedron: Polyhedron | None = None) -> tuple[Program, Affine]:
    """A program whose first columns are the problem's, and its worst cost over a set, by default its own."""
    polyhedron = polyhedron or problem.polyhedron
    program, rows = _worst(problem.program, problem.rows, polyhedron)
    return _worst(program.extended([nonpositive(rows)]), problem.cost, polyhedron)


def _worst(program: Program, rows: Biaffine, polyhedron: Polyhedron) -> tuple[Program, Affine]:
    """Add dual columns, and return an upper bound on each row that they can lower to its worst case."""
    base = rows.at(np.zeros(polyhedron.size))
    if rows.is_certain:
        return program, base
    width, (body, ceiling) = len(polyhedron.program.lower), polyhedron.program.inequalities()
    duals, each = Affine.columns(len(program.lower) + np.arange(len(rows) * len(body))), eye_array(len(rows))
    balance = duals.mapped(kron(each, body.matrix(width).T, "csr")) - rows.slopes(width)
    worst = base + duals.mapped(kron(each, (ceiling - body.bias)[None], "csr"))
    return program.extended([Rows.between(0, balance, 0)], np.zeros(len(duals))), worst
