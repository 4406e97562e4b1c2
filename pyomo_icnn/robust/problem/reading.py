"""From a Pyomo model with uncertain Params to arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyomo.core import Var, value
from pyomo.core.expr.visitor import identify_mutable_parameters, replace_expressions
from pyomo.repn import generate_standard_repn

from ...backends import Program
from ...blocks.inputs import bounds_of
from ...errors import Error
from ...solver import Compiled
from ..components import positions
from .biaffine import Biaffine


def read(compiled: Compiled, variables: list[Any], params: list[Any]) -> tuple[Program, Biaffine, Biaffine]:
    """The certain rows, the uncertain rows (each at most 0) and the cost, over `variables`."""
    reader, host = _Reader(variables, params), compiled.problem.host
    for variable in variables:
        if any(reader.is_uncertain(end) for end in (variable.lower, variable.upper)):
            raise Error(f"A bound of '{variable.name}' is uncertain. State it as a constraint instead.")
    certain, rows = np.ones(len(host.rows), bool), []
    for index, constraint in enumerate(compiled.constraints):
        if reader.is_uncertain(constraint.expr):
            certain[index] = False
            lower, body, upper = constraint.to_bounded_expression()
            ends = (-1, lower, host.rows.lower[index]), (1, upper, host.rows.upper[index])
            rows += [(sign * (body - end), constraint) for sign, end, now in ends if np.isfinite(now)]
    cost = reader.biaffine([(compiled.sign * compiled.objective.expr, compiled.objective)])

    kept, position = host.rows[certain], positions(compiled.variables, variables)
    program = Program(
        replace(kept, body=kept.body.renumbered(position, len(variables))),
        *bounds_of(variables),
        np.array([v.is_integer() and not v.fixed for v in variables]),
    )
    return program, reader.biaffine(rows), cost


class _Reader:
    """Expands an expression with a stand-in Var for each uncertain Param."""

    def __init__(self, variables: list[Any], params: list[Any]) -> None:
        self._component = Var(range(len(params)))
        self._component.construct()
        self._stand_ins = dict(zip(map(id, params), self._component.values(), strict=True))
        self._columns = {id(variable): column for column, variable in enumerate(variables)}
        self._params = {id(stand_in): index for index, stand_in in self._component.items()}

    def is_uncertain(self, expression: Any) -> bool:
        found = () if expression is None else identify_mutable_parameters(expression)
        return any(id(param) in self._stand_ins for param in found)

    def biaffine(self, rows: list[tuple[Any, Any]]) -> Biaffine:
        entries = [(index, *term) for index, row in enumerate(rows) for term in self._terms(*row) if term[2]]
        table = np.array(entries, float).reshape(-1, 4).T
        row, column, param = table[:3].astype(int)
        return Biaffine(row, column, param, table[3], (len(rows), len(self._columns), len(self._params)))

    def _terms(self, expression: Any, owner: Any) -> list[tuple[int, int, float]]:
        repn = generate_standard_repn(replace_expressions(expression, self._stand_ins), quadratic=True)
        products = [(), *((variable,) for variable in repn.linear_vars), *repn.quadratic_vars]
        terms = []
        for factors, number in zip(
            products, (repn.constant, *repn.linear_coefs, *repn.quadratic_coefs), strict=True
        ):
            columns = [self._columns[id(factor)] for factor in factors if id(factor) in self._columns]
            params = [self._params[id(factor)] for factor in factors if id(factor) in self._params]
            if repn.nonlinear_expr is not None or len(params) > 1:
                raise Error(
                    f"The uncertainty enters '{owner.name}' nonlinearly. Each coefficient must be affine in "
                    "the uncertain Params; make the nonlinear term an uncertain Param of its own."
                )
            terms.append((max(columns, default=-1), max(params, default=-1), float(value(number))))
        return terms
