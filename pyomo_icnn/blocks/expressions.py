"""The reader of Pyomo expressions: from a tree to its linear terms, and what is left over."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, TypeAlias

from pyomo.common.collections import ComponentSet
from pyomo.common.numeric_types import native_types
from pyomo.core.base.var import ScalarVar, VarData
from pyomo.core.expr import (
    DivisionExpression,
    Expr_ifExpression,
    MonomialTermExpression,
    NegationExpression,
    NumericValue,
    PowExpression,
    ProductExpression,
    SumExpression,
    identify_variables,
    value,
)

from ..errors import Error

Node: TypeAlias = NumericValue | float
NUMBERS = frozenset((float, int))
PLAIN_VARIABLES = frozenset((VarData, ScalarVar))


class UnreadableExpression(Error):
    """A part of an expression has no numerical value. The caller knows whose expression it is."""


class Linear:
    """An expression as `constant + sum(coefficients[i] * variables[i]) + sum(weight * node in nonlinear)`.

    Params count at their present values. So does a fixed variable in a product, a function or the
    condition of `Expr_if`, but one that stands alone stays a term. A variable may occur in several
    terms, and a term stays though its coefficient is now 0.

    Args:
        expression: A Pyomo expression, variable, Param or number.
        keep_whole: Says which named expressions to list under `nonlinear` as they are.

    Raises:
        UnreadableExpression: If a Param or fixed variable has no value, or a part cannot be evaluated.

    >>> import pyomo.environ as pyo
    >>> m = pyo.ConcreteModel()
    >>> m.x, m.price = pyo.Var(), pyo.Param(initialize=3, mutable=True)
    >>> linear = Linear(m.price * (m.x + 2))
    >>> linear.coefficients, linear.constant, linear.nonlinear
    ([3.0], 6.0, [])
    >>> m.price = 4
    >>> linear.is_current()
    False
    """

    __slots__ = ("_premises", "coefficients", "constant", "nonlinear", "variables")

    def __init__(self, expression: Node, keep_whole: Callable[[Any], bool] | None = None) -> None:
        self.variables: list[VarData] = []
        self.coefficients: list[float] = []
        self.constant = 0.0
        self.nonlinear: list[tuple[float, NumericValue]] = []
        # What the reading rests on: a named expression and its tree, or a fixed part and its value.
        self._premises: list[tuple[NumericValue, Node]] = []
        self._read(expression, keep_whole)

    def is_current(self) -> bool:
        """Whether reading the same expression again is sure to give the same terms."""
        for node, before in self._premises:
            if type(before) is not float:
                if node.expr is not before:
                    return False
            elif not _is_fixed(node) or _value_or_none(node) != before:
                return False
        return not self.nonlinear  # fixing a variable may have made it linear

    def number(self, expression: Node) -> float:
        """Evaluate a fixed expression, such as a constraint's bound, and have `is_current` watch it too.

        Args:
            expression: A number, or an expression without free variables.

        Returns:
            Its value.

        Raises:
            UnreadableExpression: If it has none.
        """
        number = value_of(expression)
        if type(expression) not in native_types:
            self._premises.append((expression, number))
        return number

    def _read(self, expression: Node, keep_whole: Callable[[Any], bool] | None) -> None:
        """Add up the terms. A stack stands in for recursion, as a tree may be thousands of nodes deep."""
        variables, coefficients = self.variables, self.coefficients
        stack: list[tuple[float, Iterator[Any]]] = [(1.0, iter((expression,)))]
        while stack:
            weight, terms = stack[-1]
            for term in terms:
                kind = type(term)
                if kind is MonomialTermExpression:
                    factor, variable = term.args
                    variables.append(variable)
                    coefficients.append(weight * (factor if type(factor) in NUMBERS else self.number(factor)))
                elif kind in PLAIN_VARIABLES:
                    variables.append(term)
                    coefficients.append(weight)
                elif isinstance(term, SumExpression):
                    stack.append((weight, iter(term.args)))
                    break
                elif _is_constant(term):
                    self.constant += weight * self.number(term)
                elif isinstance(term, VarData):
                    variables.append(term)
                    coefficients.append(weight)
                elif keep_whole and term.is_named_expression_type() and keep_whole(term):
                    self.nonlinear.append((weight, term))
                elif (scaled := self._as_multiple(term)) is not None:
                    stack.append((weight * scaled[0], iter(scaled[1:])))
                    break
                elif _is_fixed(term):
                    self.constant += weight * self.number(term)
                else:
                    self.nonlinear.append((weight, term))
            else:
                stack.pop()

    def _as_multiple(self, node: NumericValue) -> tuple[float, Node] | None:
        """A number and one of the node's arguments whose product equals the node, if there are such."""
        if node.is_named_expression_type():
            if node.expr is None:
                raise UnreadableExpression(f"the expression '{node.name}' is empty")
            self._premises.append((node, node.expr))
            return 1.0, node.expr
        if isinstance(node, NegationExpression):
            return -1.0, node.arg(0)
        if isinstance(node, ProductExpression):
            for is_factor in (_is_constant, _is_fixed):  # the quick test first
                for factor, rest in (node.args, node.args[::-1]):
                    if is_factor(factor):
                        return self.number(factor), rest
        elif isinstance(node, DivisionExpression) and _is_fixed(node.arg(1)):
            if not (divisor := self.number(node.arg(1))):
                raise UnreadableExpression(f"{node} divides by zero")
            return 1 / divisor, node.arg(0)
        elif isinstance(node, PowExpression) and _is_fixed(node.arg(1)) and self.number(node.arg(1)) == 1:
            return 1.0, node.arg(0)
        elif isinstance(node, Expr_ifExpression) and _is_fixed(node.arg(0)):
            return 1.0, node.arg(1 if self.number(node.arg(0)) else 2)
        return None


def quadratic_terms(expression: Node) -> list[tuple[float, tuple[VarData, ...]]] | None:
    """Multiply out an expression of degree 2 at most. Params and fixed variables count at their values.

    Args:
        expression: A Pyomo expression, variable, Param or number.

    Returns:
        Each term's coefficient with its 0, 1 or 2 free variables, or None if the expression is of another
        kind. The same variables may occur in several terms.

    Raises:
        UnreadableExpression: If a Param or fixed variable has no value, or a part cannot be evaluated.
    """
    linear = Linear(expression)
    terms = _affine_terms(linear)
    for weight, node in linear.nonlinear:
        if isinstance(node, ProductExpression):
            factors = [Linear(argument) for argument in node.args]
        elif isinstance(node, PowExpression) and _is_fixed(node.arg(1)) and value_of(node.arg(1)) == 2:
            factors = [Linear(node.arg(0))] * 2
        else:
            return None
        if any(factor.nonlinear for factor in factors):
            return None
        for (a, left), (b, right) in product(*map(_affine_terms, factors)):
            terms.append((weight * a * b, left + right))
    return terms


def free_variables(expressions: Iterable[Node]) -> ComponentSet:
    """The variables in some expressions that are not fixed.

    Args:
        expressions: Pyomo expressions, variables, Params or numbers.

    Returns:
        The variables, in the order of their first occurrence.
    """
    return ComponentSet(v for e in expressions for v in identify_variables(e, include_fixed=False))


def _affine_terms(linear: Linear) -> list[tuple[float, tuple[VarData, ...]]]:
    pairs = zip(linear.coefficients, linear.variables, strict=True)
    terms: list[tuple[float, tuple[VarData, ...]]] = [
        (c * value_of(v), ()) if v.fixed else (c, (v,)) for c, v in pairs
    ]
    return [(linear.constant, ()), *terms] if linear.constant else terms


def _is_constant(node: Any) -> bool:
    return type(node) in native_types or not node.is_potentially_variable()


def _is_fixed(node: Any) -> bool:
    """Whether it holds no free variable. Pyomo's own test passes over one whose factor is now 0."""
    stack = [node]
    while stack:
        node = stack.pop()
        if _is_constant(node):
            continue
        if node.is_expression_type():
            stack += node.args
        elif not node.is_fixed():
            return False
    return True


def value_of(node: Node) -> float:
    """The present value of an expression.

    Args:
        node: A Pyomo expression, variable, Param or number.

    Returns:
        The number.

    Raises:
        UnreadableExpression: If it has none.
    """
    try:
        number = node if type(node) in native_types else value(node, exception=False)
        if number is None:
            raise UnreadableExpression(f"{node} has no value")
        return float(number)
    except (ArithmeticError, TypeError, ValueError) as error:
        raise UnreadableExpression(f"{node} is not a real number ({error})") from error


def _value_or_none(node: Node) -> float | None:
    try:
        return value_of(node)
    except UnreadableExpression:
        return None
