"""From a Pyomo model with uncertain Params to arrays."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyomo.core import Var, value
from pyomo.core.expr.visitor import identify_mutable_parameters, replace_expressions
from pyomo.repn import generate_standard_repn

from ...backends import Program
from ...blocks import owner_of
from ...blocks.inputs import bounds_of
from ...errors import Error
from ...network import Array
from ...network.requirements import require_piecewise_linear
from ...solver import Compiled
from ..components import positions
from .biaffine import Biaffine

PLACEHOLDERS = 1, -1, 0.5, 0


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A model as arrays, but for what its network blocks say.

    Attributes:
        variables: One for each column.
        program: The certain rows.
        rows: The uncertain rows, each at most 0.
        cost: What is minimised.
        inputs, results: The blocks' inputs, and the columns of their results, block after block.
    """

    variables: list[Any]
    program: Program
    rows: Biaffine
    cost: Biaffine
    inputs: Biaffine
    results: Array


@contextmanager
def with_finite_values(params: list[Any]) -> Iterator[None]:
    """While inside, Params that have no finite value have one, as a model cannot be read without."""
    before = [(param, value(param, exception=False)) for param in params]
    lacking = [(param, old) for param, old in before if old is None or not np.isfinite(old)]
    try:
        for param, _ in lacking:
            domain = param.parent_component().domain
            param.set_value(next((number for number in PLACEHOLDERS if number in domain), 1))
        yield
    finally:
        for param, old in lacking:
            param.clear() if old is None else param.set_value(old)


def read(compiled: Compiled, variables: list[Any], params: list[Any]) -> LinearModel:
    """The model over `variables`, in which the Params are uncertain."""
    reader, host, blocks = _Reader(variables, params), compiled.problem.host, compiled.blocks
    _require_readable(reader, compiled, variables)
    certain, rows = [], []
    for index, constraint in enumerate(compiled.constraints):
        if reader.is_uncertain(constraint.expr):
            lower, body, upper = constraint.to_bounded_expression()
            ends = (-1, lower, host.rows.lower[index]), (1, upper, host.rows.upper[index])
            rows += [(sign * (body - end), constraint) for sign, end, now in ends if np.isfinite(now)]
        else:
            certain.append(index)
    assert compiled.objective is not None
    cost = reader.biaffine([(compiled.sign * compiled.objective.expr, compiled.objective)])
    inputs = reader.biaffine([(item, block) for block in blocks for item in block.inputs])

    # The bounds that a block puts on its results hold only for the Params' present values.
    results = positions([result for block in blocks for result in block.results], variables)
    implied = np.array([pair for block in blocks for pair in block.implied_bounds()], bool).reshape(-1, 2)
    implied[[variables[column].fixed for column in results]] = False
    low, high = bounds_of(variables)
    low[results[implied[:, 0]]], high[results[implied[:, 1]]] = -np.inf, np.inf

    kept, position = host.rows[np.array(certain, int)], positions(compiled.variables, variables)
    kept = replace(kept, body=kept.body.renumbered(position, len(variables)))
    program = Program(kept, low, high, np.array([v.is_integer() and not v.fixed for v in variables]))
    return LinearModel(variables, program, reader.biaffine(rows), cost, inputs, results)


def _require_readable(reader: "_Reader", compiled: Compiled, variables: list[Any]) -> None:
    for variable in variables:
        if any(reader.is_uncertain(end) for end in (variable.lower, variable.upper)):
            raise Error(f"A bound of '{variable.name}' is uncertain. State it as a constraint instead.")
    for block in compiled.blocks:
        require_piecewise_linear(block.function, f"In a robust problem, '{block.name}'")
        if any(map(reader.is_uncertain, _items(block.plan.context))):
            raise Error(
                f"The context of '{block.name}' is uncertain. Make it an input of the network instead."
            )


def require_whole_blocks(compiled: Compiled) -> None:
    """Refuse a block that is read by its rows, whose big-M values suit only the Params' present values."""
    for variable in compiled.variables:
        if (block := owner_of(variable)) is not None:
            raise Error(
                f"The model uses or changes the inside of '{block.name}', which a robust problem cannot "
                "follow. Use only the block's inputs and outputs."
            )


def _items(context: Any) -> list[Any]:
    if isinstance(context, Mapping):
        return [item for part in context.values() for item in _items(part)]
    return context if isinstance(context, list) else []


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
