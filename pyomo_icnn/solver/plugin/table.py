"""The rows of a model while it is being read, over its variables and nonlinear terms."""

from typing import Any, Literal

import numpy as np
from pyomo.core.base.var import VarData
from pyomo.core.expr import ExternalFunctionExpression
from scipy.sparse import csr_array

from ...blocks import EmbeddedData
from ...blocks.expressions import Linear, Node, UnreadableExpression, free_variables
from ...blocks.thresholds import is_head_output
from ...errors import Error
from ...network import Affine, Array
from .terms import Sum, Term, Terms, UnknownFunction

Nonlinear = Literal["refuse", "lock", "terms"]


class RowTable:
    """Sparse rows over Pyomo variables, in plain lists, as a NumPy call for each row would be slow."""

    def __init__(self, reader: str, nonlinear: Nonlinear) -> None:
        self._reader, self._nonlinear = reader, nonlinear
        self.items: list[Any] = []  # variables and terms
        self.coefficients: list[float] = []
        self.row_ends: list[int] = []
        self.constants: list[float] = []
        self.owners: list[Any] = []
        self.locked: list[VarData] = []
        self.terms = Terms()

    def variables(self) -> list[VarData]:
        items = [item for item in self.items if type(item) is not Term] if self.terms.items else self.items
        return [*items, *self.locked, *self.terms.variables.values()]

    def add(self, linear: Linear, owner: Any) -> None:
        self.items += linear.variables
        self.coefficients += linear.coefficients
        if linear.nonlinear:
            self.add_sum(self._read_nonlinear(linear.nonlinear, owner).times(1.0, linear.constant), owner)
            return
        self.row_ends.append(len(self.items))
        self.constants.append(linear.constant)
        self.owners.append(owner)

    def add_sum(self, row: Sum, owner: Any) -> None:
        self.items += map(self.terms.items.__getitem__, row.weights)
        self.coefficients += row.weights.values()
        self.row_ends.append(len(self.items))
        self.constants.append(row.constant)
        self.owners.append(owner)

    def add_inputs(self, block: EmbeddedData) -> None:
        for item in block.inputs:
            if type(item) is float:
                self.constants.append(item)
            elif type(item) is VarData:
                self.items.append(item)
                self.coefficients.append(1.0)
                self.constants.append(0.0)
            else:
                self.add(read_expression(item, block), block)
                continue
            self.row_ends.append(len(self.items))
            self.owners.append(block)

    def matrix(self, columns: Array, values: Array, kept: Array) -> Affine:
        """The rows over the `kept` columns, given each item's column. The others stand at their `values`."""
        rows = np.repeat(np.arange(len(self.row_ends)), np.diff(self.row_ends, prepend=0))
        data, bias = np.array(self.coefficients, dtype=float), np.array(self.constants, dtype=float)
        for row in (*rows[~np.isfinite(data)], *np.flatnonzero(~np.isfinite(bias))):
            raise Error(f"'{self.owners[row].name}' holds NaN or infinity. Check the data behind it.")
        stays = kept[columns]
        bias += np.bincount(rows[~stays], data[~stays] * values[columns[~stays]], len(bias))
        starts = np.searchsorted(rows[stays], np.arange(len(bias) + 1))
        parts = data[stays], (np.cumsum(kept) - 1)[columns[stays]], starts
        weight = csr_array(parts, shape=(len(bias), int(kept.sum())))
        weight.sum_duplicates()
        weight.eliminate_zeros()
        return Affine(weight, bias)

    def _read_nonlinear(self, parts: list[tuple[float, Any]], owner: Any) -> Sum:
        if self._nonlinear == "lock":
            self.locked += free_variables(node for _, node in parts)
            return Sum({})
        if self._nonlinear == "refuse":
            raise Error(
                f"'{owner.name}' is nonlinear in {_described(parts[0][1])}. {self._reader} takes only linear "
                "models. After a head, a block's logits are linear."
            )
        try:
            return self.terms.sum_of(parts, owner)
        except UnreadableExpression as error:
            raise Error(f"'{owner.name}' cannot be evaluated: {error}.") from error
        except UnknownFunction as error:
            raise Error(
                f"'{owner.name}' is nonlinear in {_described(error.args[0])}. {self._reader} takes products, "
                "quotients, powers, sqrt, abs, exp, log, log10, sin, cos, tan, sinh, cosh and tanh. Restate "
                "it with those and with binaries, or use Ipopt."
            ) from None


def _described(node: Any) -> str:
    is_external = isinstance(node, ExternalFunctionExpression)
    return f"the external function {node.getname()}" if is_external else str(node)[:100]


def read_expression(expression: Node, owner: Any) -> Linear:
    """The linear terms of an expression that belongs to the component `owner`, and what is left over."""
    try:
        return Linear(expression, is_head_output)
    except UnreadableExpression as error:
        raise Error(f"'{owner.name}' cannot be evaluated: {error}.") from error
