"""The linear constraints around a model's blocks, as a program."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from pyomo.core import Constraint
from pyomo.core.base.block import BlockData
from pyomo.core.base.var import VarData
from scipy.sparse import coo_array

from ..backends import Program, Rows
from ..network import Affine
from .expressions import Linear, Node, UnreadableExpression
from .inputs import bounds_of, ends_of
from .pyomo_hooks import DeferredConstraint


def host_lp(model: BlockData, expressions: Sequence[Node]) -> tuple[Program, Affine]:
    """A relaxation of a model that keeps only its own linear rows, and some linear expressions over that."""
    bodies, ends = [], []
    for component in model.component_objects(Constraint, active=True):
        for row in () if isinstance(component, DeferredConstraint) else component.values():
            with suppress(UnreadableExpression, ValueError):  # the solver says what is wrong with it
                if row.active and not (body := Linear(row.body)).nonlinear:
                    ends.append((row.lb, row.ub))
                    bodies.append(body)
    linears = [*bodies, *map(Linear, expressions)]
    variables: dict[int, VarData] = {id(v): v for linear in linears for v in linear.variables}
    column = {key: place for place, key in enumerate(variables)}
    rows = np.arange(len(linears)).repeat([len(linear.variables) for linear in linears])
    columns = np.array([column[id(v)] for linear in linears for v in linear.variables], int)
    entries = np.array([c for linear in linears for c in linear.coefficients], float)
    weight = coo_array((entries, (rows, columns)), shape=(len(linears), len(variables))).tocsr()
    weight.eliminate_zeros()
    functions, is_row = (
        Affine(weight, np.array([x.constant for x in linears])),
        np.arange(len(linears)) < len(ends),
    )
    lower, upper = bounds_of([*variables.values()])
    program = Program(Rows(functions[is_row], *ends_of(ends)), lower, upper, np.zeros(len(lower), bool))
    return program, functions[~is_row]
