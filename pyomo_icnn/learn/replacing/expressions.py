"""Pyomo expressions, evaluated on many points at once."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core import expr as nodes

from ...errors import Error

FUNCTIONS = {
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "asinh": "arcsinh",
    "acosh": "arccosh",
    "atanh": "arctanh",
}


class Expressions:
    """From rows of values of `variables` to rows of values of `expressions`.

    Params and fixed variables keep the values they have now. It holds nothing of the model, so it
    travels to workers cheaply.

    >>> m = pyo.ConcreteModel()
    >>> m.x = pyo.Var()
    >>> Expressions([m.x**2 - 1], [m.x])(np.array([[2.0], [3.0]])).ravel()
    array([3., 8.])
    """

    def __init__(self, expressions: Iterable[Any], variables: Sequence[Any]) -> None:
        # Step k makes value number len(variables) + k: a constant, or a function of earlier values.
        self._steps: list[float | tuple[Callable[..., Any], list[int]]] = []
        places = {id(variable): place for place, variable in enumerate(variables)}
        visited = []  # keeps each node alive, as `places` relies on its id

        def compile_node(node: Any) -> int:
            if id(node) not in places:
                if not pyo.is_potentially_variable(node) or node.is_variable_type():
                    self._steps.append(_constant(node))
                else:
                    self._steps.append((_operation(node), [compile_node(child) for child in node.args]))
                places[id(node)] = len(variables) + len(self._steps) - 1
                visited.append(node)
            return places[id(node)]

        self._outputs = [compile_node(expression) for expression in expressions]

    def __call__(self, X: np.ndarray) -> np.ndarray:
        values: list[Any] = list(X.T)
        with np.errstate(all="ignore"):
            for step in self._steps:
                values.append(step if isinstance(step, float) else step[0](*(values[i] for i in step[1])))
        return np.array([np.broadcast_to(values[i], len(X)) for i in self._outputs]).reshape(-1, len(X)).T


def free_variables(expressions: Iterable[Any]) -> ComponentSet:
    return ComponentSet(v for e in expressions for v in nodes.identify_variables(e, include_fixed=False))


def violations(constraint: Any) -> list[Any]:
    """One expression per bound of the constraint, at most 0 where that bound holds."""
    lower, body, upper = constraint.lb, constraint.body, constraint.ub
    return ([] if lower is None else [lower - body]) + ([] if upper is None else [body - upper])


def _constant(node: Any) -> float:
    value = pyo.value(node, exception=False)
    if value is None:
        raise Error(f"'{node}' has no value. Give it one before replacing the constraints that use it.")
    return float(value)


def _total(*terms: Any) -> Any:
    return sum(terms)


def _between(lower: Any, body: Any, upper: Any) -> Any:
    return (lower <= body) & (body <= upper)


def _operation(node: Any) -> Callable[..., Any]:
    if node.is_named_expression_type() or isinstance(node, nodes.SumExpression):
        return _total
    if isinstance(node, nodes.UnaryFunctionExpression):
        return getattr(np, FUNCTIONS.get(node.getname(), node.getname()))
    if isinstance(node, nodes.InequalityExpression):
        return np.less if node.strict else np.less_equal
    operations: dict[type, Callable[..., Any]] = {
        nodes.ProductExpression: np.multiply,
        nodes.DivisionExpression: np.divide,
        nodes.PowExpression: np.power,
        nodes.NegationExpression: np.negative,
        nodes.Expr_ifExpression: np.where,
        nodes.EqualityExpression: np.equal,
        nodes.RangedExpression: _between,
    }
    for kind, operation in operations.items():
        if isinstance(node, kind):
            return operation
    raise Error(f"Cannot evaluate '{node}' in batches. Give oracle=, a Python function that labels a point.")
