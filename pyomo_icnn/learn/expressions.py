"""Pyomo expressions, evaluated on many points at once, and how much each varies around a point."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap
from pyomo.core import expr as nodes
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData

from ..blocks.expressions import Node, free_variables
from ..blocks.inputs import bounds_of
from ..errors import Error
from ..network import Affine

FUNCTIONS = {
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "asinh": "arcsinh",
    "acosh": "arccosh",
    "atanh": "arctanh",
}
STEP = 0.01  # of a variable's range, for a finite difference


class Expressions:
    """From rows of values of `variables` to rows of values of `expressions`.

    Params and fixed variables keep the values they have now. Apart from external functions it holds
    nothing of the model, so it travels to workers cheaply.

    >>> m = pyo.ConcreteModel()
    >>> m.x = pyo.Var()
    >>> Expressions([m.x**2 - 1], [m.x])(np.array([[2.0], [3.0]])).ravel()
    array([3., 8.])
    """

    def __init__(self, expressions: Iterable[Node], variables: Sequence[VarData]) -> None:
        # Step k makes value number len(variables) + k: a constant, or a function of earlier values.
        self._steps: list[float | str | tuple[Callable[..., Any], list[int]]] = []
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
                values.append(step[0](*[values[i] for i in step[1]]) if isinstance(step, tuple) else step)
        results = np.empty((len(X), len(self._outputs)))
        for column, place in enumerate(self._outputs):
            results[:, column] = values[place]
        return results


class Variation:
    """How much each of some expressions g varies around a point p: the scale for a tolerance on it.

        variation(p) = max over a few fixed directions d in [-1, 1]^n of |g(p + STEP r d) - g(p)| / STEP

    A variable's range r is its entry in `ranges`. Without one it is a tenth of its size, but no more than
    the width of its bounds, which alone would mislead, as users write 1e9 for "no bound". An integer
    gets next to none, so that a big-M does not loosen its row.

    Attributes:
        variables: Those of the expressions that are free, in the order that a point has.
    """

    def __init__(self, expressions: Sequence[Node], ranges: ComponentMap) -> None:
        self.variables = list(free_variables([*ranges, *expressions]))
        self._evaluate = Expressions(expressions, self.variables)
        lower, upper = bounds_of(self.variables)
        self._width = upper - lower
        self._given = np.array([ranges.get(variable, np.nan) for variable in self.variables])
        self._integer = np.array([variable.is_integer() for variable in self.variables], bool)
        random, shape = np.random.default_rng(0), (3, len(self.variables))
        directions = random.choice([-1, 1], shape) * random.uniform(0.5, 1, shape)
        self._directions = np.vstack([np.zeros(shape[1]), directions, -directions])

    def __call__(self, point: np.ndarray, ranges: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The expressions' values at a point, and their variations: by default, for the ranges above."""
        if ranges is None:
            least = 1e-7 * np.where(np.isfinite(self._width), self._width, 1.0)
            ranges = self._unless_given(np.clip(abs(point) / 10, least, self._width))
        values = self._evaluate(point + STEP * ranges * self._directions)
        return values[0], abs(_changes(values)).max(axis=0) / STEP

    def rough_ranges(self, point: np.ndarray) -> np.ndarray:
        """Ranges for the start of a solve, where a value says little: the bounds' width, if there is one."""
        size = np.where(abs(point) > 1e-12, abs(point), 1.0)
        return self._unless_given(np.where(np.isfinite(self._width), self._width, size))

    def linearised(self, point: np.ndarray) -> Affine:
        """The expressions' tangents at a point, by finite differences."""
        steps = STEP * np.where((ranges := self.rough_ranges(point)) > 0, ranges, 1.0)
        chunks = np.array_split(np.diag(steps), 1 + len(steps) // 256)
        changes = [_changes(self._evaluate(np.vstack([point, point + chunk]))) for chunk in chunks]
        slopes = np.vstack(changes).T / steps
        values = np.nan_to_num(self._evaluate(point[None])[0], posinf=0, neginf=0)
        return Affine.dense(slopes, values - slopes @ point)

    def _unless_given(self, ranges: np.ndarray) -> np.ndarray:
        return np.where(self._integer, 1e-6, np.where(np.isfinite(self._given), self._given, ranges))


def _changes(values: np.ndarray) -> np.ndarray:
    """The other rows less the first, and 0 where a step has left an expression's domain."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(values[1:] - values[0], posinf=0, neginf=0)


def violations(constraint: ConstraintData) -> list[Node]:
    """One expression per bound of the constraint, at most 0 where that bound holds."""
    lower, body, upper = constraint.lb, constraint.body, constraint.ub
    return ([] if lower is None else [lower - body]) + ([] if upper is None else [body - upper])


def start_of(variable: VarData) -> float:
    """Where a local solver starts a variable: at its value, or else inside its bounds."""
    if variable.value is not None:
        return variable.value
    if variable.has_lb() and variable.has_ub():
        return (variable.lb + variable.ub) / 2
    return variable.lb + 1 if variable.has_lb() else variable.ub - 1 if variable.has_ub() else 1.0


def _constant(node: Any) -> float | str:
    value = pyo.value(node, exception=False)
    if value is None:
        raise Error(f"'{node}' has no value. Give it one before replacing the constraints that use it.")
    return value if isinstance(value, str) else float(value)  # text is for an external function


def _total(*terms: Any) -> Any:
    return sum(terms)


def _between(strict: tuple[bool, bool], lower: Any, body: Any, upper: Any) -> Any:
    return (lower < body if strict[0] else lower <= body) & (body < upper if strict[1] else body <= upper)


def _by_pyomo(node: nodes.ExpressionBase, *arguments: Any) -> np.ndarray:
    """A node that NumPy has no function for, point by point."""

    def evaluate(*numbers: Any) -> float:
        try:
            return pyo.value(node.create_node_with_local_data(numbers))
        except (ArithmeticError, ValueError):
            return np.nan

    return np.vectorize(evaluate, otypes=[float])(*arguments)


def _operation(node: nodes.ExpressionBase) -> Callable[..., Any]:
    if node.is_named_expression_type() or isinstance(node, nodes.SumExpression):
        return _total
    if isinstance(node, nodes.UnaryFunctionExpression):
        return getattr(np, FUNCTIONS.get(node.getname(), node.getname()))
    if isinstance(node, nodes.InequalityExpression):
        return np.less if node.strict else np.less_equal
    if isinstance(node, nodes.RangedExpression):
        return partial(_between, node.strict)
    operations: dict[type, Callable[..., Any]] = {
        nodes.ProductExpression: np.multiply,
        nodes.DivisionExpression: np.divide,
        nodes.PowExpression: np.power,
        nodes.NegationExpression: np.negative,
        nodes.Expr_ifExpression: np.where,
        nodes.EqualityExpression: np.equal,
    }
    for kind, operation in operations.items():
        if isinstance(node, kind):
            return operation
    return partial(_by_pyomo, node)
