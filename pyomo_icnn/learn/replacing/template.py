"""Constraints and costs that repeat over an index, written once, with the data that differ as a context."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.expr import PowExpression, ProductExpression, SumExpression, identify_variables

from ...blocks.expressions import Linear, Node
from ...blocks.inputs import bounds_of
from ...errors import Error
from .indexing import SHARED, spread_to_inner


class FormsDiffer(Exception):
    """Two expressions differ in more than their data. The argument is the number of the second's copy."""


class Template:
    """One copy of the repeated parts, in variables of its own.

    Args:
        variables: The sampled variables.
        copies: For each, the number of its copy, or SHARED.
        indices: The name of each copy.
        constraints: Those of all copies.

    Attributes:
        places: For each copy, the places of its variables in `variables`.
        inputs: The variables that stand for those.
        constraints: The first copy's, in `inputs` and `parameters`.
        parameters: The variables that stand for data that differ between the copies.
        inner: For each inner variable of the first copy, its like in every copy.

    Raises:
        Error: If a constraint links two copies, or they differ in form.
    """

    def __init__(
        self,
        variables: Sequence[VarData],
        copies: np.ndarray,
        indices: Sequence[Any],
        constraints: Sequence[ConstraintData],
    ) -> None:
        self._indices = indices
        rows = [np.flatnonzero((copies == copy) | (copies == SHARED)) for copy in range(len(indices))]
        self._require_as_many(rows, "variables")
        self.places = np.array(rows)
        self._own = own = pyo.ConcreteModel()
        own.x, own.context, own.rows = pyo.VarList(), pyo.VarList(), pyo.ConstraintList()
        lower, upper = (end[self.places] for end in bounds_of(variables))
        self.inputs = [own.x.add() for _ in rows[0]]
        for x, low, high in zip(self.inputs, lower.min(axis=0), upper.max(axis=0), strict=True):
            x.bounds = float(low), float(high)
        self._input_of = ComponentMap(
            (variables[int(place)], x) for row in rows for place, x in zip(row, self.inputs, strict=True)
        )
        self._copy_of = ComponentMap(zip(variables, copies.tolist(), strict=True))
        spread_to_inner(self._copy_of, constraints)
        self._parameters: dict[tuple[float, ...], VarData] = {}
        self.inner, self._first_like = ComponentMap(), ComponentMap()

        by_copy = self._sorted([(row.body, f"'{row.name}'", row) for row in constraints])
        self._require_as_many(by_copy, "constraints")
        for alike in zip(*by_copy, strict=True):
            self._add_constraint(alike)
        self.constraints = list(own.rows.values())

    @property
    def parameters(self) -> list[VarData]:
        return list(self._parameters.values())

    @property
    def context(self) -> np.ndarray:
        """The parameters' values, a row per copy."""
        return np.array(list(self._parameters)).reshape(-1, len(self.places)).T

    def cost(self, total: Node) -> Node:
        """The cost of one copy, where `total` is the sum of all."""
        linear, count = Linear(total), len(self.places)
        terms = [*linear.nonlinear, *zip(linear.coefficients, linear.variables, strict=True)]
        described = [(node, f"The objective's term {str(node)[:80]}", (w, node)) for w, node in terms]
        by_copy = self._sorted(described)
        self._require_as_many(by_copy, "nonlinear terms of the objective")
        cost = linear.constant / count
        for alike in zip(*by_copy, strict=True):
            weights, nodes = zip(*alike, strict=True)
            share = 1 / count if count > 1 and nodes[0] is nodes[1] else 1
            try:
                cost = cost + share * self._merged(weights) * self._merged(nodes)
            except FormsDiffer as differ:
                first, other = (str(nodes[copy])[:80] for copy in (0, differ.args[0]))
                raise self._differs(f"The objective's term {other}", first) from None
        return cost

    def _sorted(self, parts: list[tuple[Node, str, Any]]) -> list[list[Any]]:
        """Items by the copy of their expressions. One in shared variables alone belongs to every copy."""
        by_copy: list[list[Any]] = [[] for _ in self.places]
        for expression, name, item in parts:
            used = {self._copy_of.get(variable, SHARED) for variable in identify_variables(expression)}
            if len(found := sorted(used - {SHARED})) > 1:
                first, second = (self._indices[copy] for copy in found[:2])
                raise Error(
                    f"{name} links the indices {first!r} and {second!r}, so one set cannot serve both. "
                    "Keep it in the model, or leave over out."
                )
            for copy in found or range(len(by_copy)):
                by_copy[copy].append(item)
        return by_copy

    def _add_constraint(self, alike: Sequence[ConstraintData]) -> None:
        try:
            _require_alike([(row.equality, row.has_lb(), row.has_ub()) for row in alike])
            first, body = alike[0], self._merged([row.body for row in alike])
            lower = self._merged([row.lower for row in alike]) if first.has_lb() else None
            upper = self._merged([row.upper for row in alike]) if first.has_ub() else None
        except FormsDiffer as differ:
            raise self._differs(f"'{alike[differ.args[0]].name}'", f"'{alike[0].name}'") from None
        if first.equality:
            self._own.rows.add(body - upper == 0)
            return
        for low, high in (lower, body), (body, upper):
            if low is not None and high is not None:
                self._own.rows.add(low - high <= 0)

    def _merged(self, nodes: Sequence[Any]) -> Any:
        """One expression that gives each of these under its copy's context."""
        nodes = [_unnamed(node) for node in nodes]
        _require_alike([self._form(node) for node in nodes])
        first = nodes[0]
        if not _is_operation(first):
            if isinstance(first, VarData) and first in self._input_of:
                return self._input_of[first]
            return (
                self._inner(nodes) if isinstance(first, VarData) and not first.fixed else self._datum(nodes)
            )
        arguments = [self._merged(alike) for alike in zip(*(node.args for node in nodes), strict=True)]
        return (
            sum(arguments)
            if isinstance(first, SumExpression)
            else first.create_node_with_local_data(tuple(arguments))
        )

    def _form(self, node: Any) -> Any:
        """What has to be the same in every copy."""
        if _is_operation(node):
            exponent = node.arg(1) if isinstance(node, PowExpression) else None
            name = "prod" if isinstance(node, ProductExpression) else node.getname()
            return name, node.nargs(), exponent if isinstance(exponent, int | float) else None
        if isinstance(node, VarData) and node in self._input_of:
            return id(self._input_of[node])
        if isinstance(node, VarData) and not node.fixed:
            return node.bounds, node.is_integer()
        return node if isinstance(node, str) else None

    def _inner(self, alike: Sequence[VarData]) -> VarData:
        known = self.inner.setdefault(alike[0], alike)
        for copy, variable in enumerate(alike):
            if variable is not known[copy] or self._first_like.setdefault(variable, alike[0]) is not alike[0]:
                raise FormsDiffer(copy)
        return alike[0]

    def _datum(self, nodes: Sequence[Any]) -> Any:
        values = tuple(pyo.value(node, exception=False) for node in nodes)
        if None in values:
            raise Error(f"'{nodes[values.index(None)]}' has no value. Give it one first.")
        if len(set(values)) == 1:
            return values[0]
        if values not in self._parameters:
            self._parameters[values] = self._own.context.add()
            self._parameters[values].bounds = min(values), max(values)
        return self._parameters[values]

    def _require_as_many(self, by_copy: Sequence[Any], what: str) -> None:
        for index, parts in zip(self._indices, by_copy, strict=True):
            if len(parts) != len(by_copy[0]):
                longer = max(parts, by_copy[0], key=len)
                names = ", ".join(f"'{part.name}'" for part in longer[:6] if hasattr(part, "name"))
                raise Error(
                    f"The index {index!r} has {len(parts)} {what}, but {self._indices[0]!r} has "
                    f"{len(by_copy[0])}{names and f' (compare {names})'}. One set needs the same at each."
                )

    def _differs(self, other: str, first: str) -> Error:
        return Error(
            f"{other} differs in form from {first}, so one set cannot serve both. Write what differs "
            "as mutable Params, give inner variables the same bounds, or leave over out."
        )


def _unnamed(node: Any) -> Any:
    while hasattr(node, "is_named_expression_type") and node.is_named_expression_type():
        node = node.expr
    return node


def _is_operation(node: Any) -> bool:
    return hasattr(node, "is_expression_type") and node.is_expression_type()


def _require_alike(forms: Sequence[Any]) -> None:
    for copy, form in enumerate(forms):
        if form != forms[0]:
            raise FormsDiffer(copy)
