"""The variables and rows inside a block, which are written out when Pyomo first looks at them.

Writing Pyomo expressions takes longer than the "icnn" solver needs for a whole solve, and that solver
never reads them. Every other solver, writer and transformation does, and so sees ordinary components.
"""

from typing import Any

import numpy as np
from pyomo.core import Binary, NonNegativeIntegers
from pyomo.core.base.constraint import IndexedConstraint
from pyomo.core.base.param import ParamData, ScalarParam
from pyomo.core.base.var import IndexedVar, VarData
from pyomo.core.expr.numeric_expr import LinearExpression, MonomialTermExpression

from ..formulation import Formulation
from ..network import Array

VARIABLES, CONSTRAINTS = ("hidden", "copies"), ("rows", "links", "box", "domain")


class _Deferred:
    """A component that lacks Pyomo's `_data` dictionary until something asks for it."""

    def __getattr__(self: Any, name: str) -> Any:
        if name != "_data":
            raise AttributeError(name)
        self.parent_block()._write_interior()
        return self.__dict__["_data"]


class DeferredVar(_Deferred, IndexedVar):
    pass


class DeferredConstraint(_Deferred, IndexedConstraint):
    pass


class Guard(ScalarParam):
    """A Param that is 0 while its block is up to date and numerically sound, and raises otherwise.

    Solvers and writers evaluate Params at each solve, so a solve that could be wrong fails loudly.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.parent_block()._require_solvable()
        return ParamData.__call__(self, *args, **kwargs)


def declare(block: Any) -> None:
    """Give a block a new, unwritten interior."""
    for name in (*VARIABLES, *CONSTRAINTS):
        block.del_component(name)
        sparse = DeferredVar(NonNegativeIntegers, dense=False) if name in VARIABLES else None
        component = DeferredConstraint(NonNegativeIntegers) if sparse is None else sparse
        block.add_component(name, component)
        del component._data


def is_written(block: Any) -> bool:
    return "_data" in vars(block.rows)


def constraints(block: Any) -> list[Any]:
    return [block.component(name) for name in CONSTRAINTS]


def fingerprint(block: Any) -> list[Any]:
    """Objects that are replaced when a transformation rewrites the interior."""
    rows = [row.expr for component in constraints(block) for row in component.values()]
    return rows + [variable.domain for variable in block.hidden.values()]


def write(block: Any, formulation: Formulation, inputs: list[Any], logits: list[Any]) -> None:
    """Write the formulation's columns and rows. An input that is not a variable gets a linked copy."""
    for name in (*VARIABLES, *CONSTRAINTS):
        block.component(name)._data = {}
    program = formulation.program
    lower, upper = nones(program.lower), nones(program.upper)
    columns = [*inputs, *logits]
    for index, item in enumerate(inputs):
        if not isinstance(item, VarData):
            copy = columns[index] = block.copies[index]
            copy.bounds = lower[index], upper[index]
            block.links[index] = copy == item
    for index, column in enumerate(range(len(columns), len(lower))):
        variable = block.hidden[index]
        if program.integer[column]:
            variable.domain = Binary
        else:
            variable.bounds = lower[column], upper[column]
        columns.append(variable)
    rows = program.rows
    weight, bias = rows.body.weight, rows.body.bias
    pairs = zip(weight.data.tolist(), map(columns.__getitem__, weight.indices.tolist()), strict=True)
    terms, starts = list(map(MonomialTermExpression, pairs)), weight.indptr.tolist()
    for index, (low, high) in enumerate(zip(nones(rows.lower - bias), nones(rows.upper - bias), strict=True)):
        body = LinearExpression(terms[starts[index] : starts[index + 1]])
        block.rows[index] = (body, low) if low == high else (low, body, high)
    n = len(inputs)
    for constraint, box in (
        (block.box, (program.lower, program.upper)),
        (block.domain, formulation.network.domain),
    ):
        for index, (low, high) in enumerate(zip(nones(box[0][:n]), nones(box[1][:n]), strict=True)):
            if low is not None or high is not None:
                constraint[index] = (low, columns[index], high)


def add_guard(block: Any) -> None:
    """Make solvers evaluate the block's guard, through a row on a variable of its own."""
    index = len(block.inputs)
    block.copies[index].bounds = 0, 1
    block.links[index] = block.copies[index] <= block.guard


def nones(bounds: Array) -> list[float | None]:
    """Bounds as Pyomo takes them."""
    return np.where(np.isinf(bounds), None, bounds).tolist()  # type: ignore[call-overload]
