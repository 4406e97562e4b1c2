"""A host's nonlinear expressions, taken apart into *terms*: one operation each, on linear arguments.

A term gets a column, and is a copy of a small network. So `exp(x * y) + 1` is `t2 + 1`, with `t1 = x * y`
and `t2 = exp(t1)`. Equal terms are one term, and the terms of one form make one group.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from pyomo.core.base.var import VarData
from pyomo.core.expr import DivisionExpression, PowExpression, ProductExpression, UnaryFunctionExpression
from scipy.sparse import csr_array

from ...blocks import NetworkBlockData
from ...blocks.expressions import Linear, Node, UnreadableExpression, value_of
from ...blocks.thresholds import is_head_output
from ...network import Bounds, Builder, Metadata, Network, with_head_inside
from ...network import Node as Origin
from ...network.operations import Exp, Log, Power, Sigmoid, Sine, Softplus, Tanh
from ...network.operations.entropy import XLogX
from .columns import as_bounds, stated_range
from .quadratics import definite_parts

CURVES = {
    "exp": Exp,
    "log": Log,
    "sigmoid": Sigmoid,
    "sin": Sine,
    "softplus": Softplus,
    "tanh": Tanh,
    "xlogx": XLogX,
}


class UnknownFunction(Exception):
    """An expression holds something that no operation stands for. Its argument is that node."""


class Sum(NamedTuple):
    """A linear function of variables and terms, which `weights` names by their ids."""

    weights: dict[int, float]
    constant: float = 0.0

    def times(self, factor: float, plus: float = 0.0) -> "Sum":
        """`factor * self + plus`."""
        return Sum(
            {key: factor * w for key, w in self.weights.items() if factor}, factor * self.constant + plus
        )

    def normalised(self) -> tuple[float, "Sum"]:
        """The first weight, and the sum divided by it."""
        first = next(iter(self.weights.values()))
        return first, Sum({key: w / first for key, w in self.weights.items()}, self.constant / first)


def total(parts: Iterable[Sum]) -> Sum:
    """The sum of sums."""
    weights: dict[int, float] = {}
    constant = 0.0
    for part in parts:
        constant += part.constant
        for key, weight in part.weights.items():
            weights[key] = weights.get(key, 0.0) + weight
    return Sum({key: weight for key, weight in weights.items() if weight}, constant)


@dataclass(eq=False, slots=True)
class Term:
    """The one logit of `network`, at the `arguments`. It first turned up in the component `owner`."""

    network: Network
    arguments: tuple[Sum, ...]
    owner: Any
    range: tuple[float, float] | None = None


@cache
def form(name: str, exponent: float = 1.0, *, nonnegative: bool = False, guarded: bool = False) -> Network:
    """The network of one operation. A `guarded` one has the domain from 0 up, which the host must keep to."""
    builder, origin = Builder(2 if name == "product" else 1), Origin(name)
    x = builder.inputs
    if name == "product":
        value = builder.product(x[np.array([0])], x[np.array([1])], origin)
    elif name == "abs":
        value = builder.leaky(x, np.array([-1.0]), origin)
    else:
        curve = Power(exponent, nonnegative=nonnegative) if name == "power" else CURVES[name]()
        value = builder.curve(curve, x, origin)
    network = builder.finish(value)
    return replace(network, metadata=Metadata(lower=(0.0,), upper=(math.inf,))) if guarded else network


class Terms:
    """The terms of one model.

    Attributes:
        items: Each free variable and term that has turned up, by its id.
        variables: The variables that have turned up, fixed ones too.
    """

    def __init__(self) -> None:
        self.items: dict[int, Any] = {}
        self.variables: dict[int, VarData] = {}
        self._terms: dict[Hashable, Term] = {}
        self._read: dict[int, tuple[Node, Sum]] = {}  # by the node's id, which holding the node keeps its own
        self._heads: dict[tuple[int, int], Network] = {}
        self._owner: Any = None

    def sum_of(self, nonlinear: list[tuple[float, Any]], owner: Any) -> Sum:
        """What a `Linear` has left over, as a sum of terms.

        Raises:
            UnknownFunction: If there is no operation for a part.
            UnreadableExpression: If a part cannot be evaluated.
        """
        self._owner = owner
        try:
            return self._with_squares(total(self._node(node).times(weight) for weight, node in nonlinear))
        except RecursionError:
            raise UnreadableExpression("it is nested too deeply, so give its parts variables") from None
        except (ArithmeticError, ValueError) as error:
            raise UnreadableExpression(f"a part of it is not a real number ({error})") from error

    def grouped(self, roots: Iterable[Any]) -> list[list[Term]]:
        """The terms among `roots`, and those that they take as arguments, by form."""
        used = {id(item) for item in roots} if self._terms else set()
        for term in reversed(self._terms.values()):  # a term is made after its arguments
            if id(term) in used:
                used.update(key for argument in term.arguments for key in argument.weights)
        groups: dict[int, list[Term]] = {}
        for term in self._terms.values():
            if id(term) in used:
                groups.setdefault(id(term.network), []).append(term)
        return list(groups.values())

    def _argument(self, expression: Node) -> Sum:
        linear = Linear(expression, is_head_output)
        parts = [
            self._variable(v).times(c) for v, c in zip(linear.variables, linear.coefficients, strict=True)
        ]
        parts += [self._node(node).times(weight) for weight, node in linear.nonlinear]
        return total([*parts, Sum({}, linear.constant)])

    def _variable(self, variable: VarData) -> Sum:
        self.variables[id(variable)] = self.items[id(variable)] = variable
        return Sum({}, value_of(variable)) if variable.fixed else Sum({id(variable): 1.0})

    def _node(self, node: Any) -> Sum:
        if id(node) not in self._read:
            self._read[id(node)] = node, self._operation(node)
        return self._read[id(node)][1]

    def _operation(self, node: Any) -> Sum:
        if node.is_named_expression_type():
            return self._head(node.parent_block(), node.index())
        if isinstance(node, UnaryFunctionExpression):
            return self._function(node, self._argument(node.arg(0)))
        if not isinstance(node, ProductExpression | DivisionExpression | PowExpression):
            raise UnknownFunction(node)
        first, second = map(self._argument, node.args)
        if isinstance(node, ProductExpression):
            return self._product(first, second)
        if isinstance(node, DivisionExpression):
            return self._product(first, self._power(second, -1.0))
        if not second.weights:
            return self._power(first, second.constant)
        if not first.weights and first.constant <= 0:
            raise UnknownFunction(node)
        return self._curve("exp", self._product(second, self._log(first)))

    def _function(self, node: Any, x: Sum) -> Sum:
        match name := node.getname():
            case "exp" | "sin" | "tanh" | "abs":
                return self._curve(name, x)
            case "log" | "log10":
                return self._log(x).times(1.0 if name == "log" else 1 / math.log(10))
            case "sqrt":
                return self._power(x, 0.5)
            case "cos":
                return self._curve("sin", x.times(1.0, math.pi / 2))
            case "tan":
                cosine = self._curve("sin", x.times(1.0, math.pi / 2))
                return self._product(self._curve("sin", x), self._power(cosine, -1.0))
            case "cosh" | "sinh":
                rising, falling = self._curve("exp", x), self._curve("exp", x.times(-1.0))
                return total([rising.times(0.5), falling.times(0.5 if name == "cosh" else -0.5)])
        raise UnknownFunction(node)

    def _head(self, block: NetworkBlockData, output: int) -> Sum:
        head = block.network.head
        assert head is not None
        if (key := (id(head), output)) not in self._heads:
            builder = Builder(head.n_inputs)
            outputs = builder.embed(
                with_head_inside(replace(builder.finish(builder.inputs), head=head)), builder.inputs
            )
            self._heads[key] = builder.finish(outputs[np.array([output])])
        network, logits = self._heads[key], [self._variable(logit) for logit in block.results]
        if not network.layers:  # an output that passes the head by
            (weight,), (column,) = network.output.weight.data, network.output.weight.indices
            return logits[column].times(weight, network.output.bias[0])
        return self._term(network, *logits)

    def _curve(self, name: str, x: Sum) -> Sum:
        return self._term(form(name), x)

    def _log(self, x: Sum) -> Sum:
        if (exponent := self._one_plus_exp(x)) is not None and x.constant > 0:
            return self._curve("softplus", exponent).times(1.0, math.log(x.constant))
        return self._term(form("log", guarded=self._range(x)[0] < 0), x)

    def _product(self, first: Sum, second: Sum) -> Sum:
        if not first.weights or not second.weights:
            return first.times(second.constant) if first.weights else second.times(first.constant)
        (a, first), (b, second) = first.normalised(), second.normalised()
        if first == second:
            return self._power(first, 2.0).times(a * b)
        for x, other in ((first, second), (second, first)):
            for guarded in (False, True):  # x log(k x) is convex, though no product is
                inner = self._argument_of(form("log", guarded=guarded), other)
                if inner is not None and not other.constant and inner.normalised()[1] == x:
                    return self._term(form("xlogx", guarded=guarded), inner).times(
                        a * b / inner.normalised()[0]
                    )
        return self._term(form("product"), first, second).times(a * b)

    def _power(self, x: Sum, exponent: float) -> Sum:
        if exponent in (0, 1):
            return x if exponent else Sum({}, 1.0)
        if not x.weights:
            return Sum({}, math.pow(x.constant, exponent))
        if exponent == -1 and (inner := self._one_plus_exp(x)) is not None:
            return self._curve("sigmoid", inner.times(-1.0)).times(1 / x.constant)
        if not exponent.is_integer():
            return self._term(form("power", exponent, nonnegative=True, guarded=self._range(x)[0] < 0), x)
        factor, x = x.normalised()
        # A known sign makes a power monotone, and convex or concave. A plain square has no need of that.
        is_plain = exponent == 2 and all(type(self.items[key]) is not Term for key in x.weights)
        low, high = (-math.inf, math.inf) if is_plain else self._range(x)
        if high <= 0:
            factor, x = -factor, x.times(-1.0)
        network = form("power", exponent, nonnegative=low >= 0 or high <= 0)
        return self._term(network, x).times(math.pow(factor, exponent))

    def _argument_of(self, network: Network, x: Sum) -> Sum | None:
        """If x holds just one item, and that is a term of this form: its argument."""
        term = self.items[next(iter(x.weights))] if len(x.weights) == 1 else None
        return term.arguments[0] if type(term) is Term and term.network is network else None

    def _one_plus_exp(self, x: Sum) -> Sum | None:
        """The `a` for which x is `x.constant * (1 + exp(a))`, if there is one."""
        inner, weight = self._argument_of(form("exp"), x), sum(x.weights.values())
        if inner is None or weight * x.constant <= 0:
            return None
        return inner.times(1.0, math.log(weight / x.constant))

    def _term(self, network: Network, *arguments: Sum) -> Sum:
        if not any(argument.weights for argument in arguments):
            constants = [argument.constant for argument in arguments]
            if not math.isfinite(value := network.logits(constants).item()):
                raise UnreadableExpression(f"{network.name} has no value at {constants[0]:g}")
            return Sum({}, value)
        if network.n_inputs == 1:
            arguments = (self._with_squares(arguments[0]),)
        keys = [(frozenset(argument.weights.items()), argument.constant) for argument in arguments]
        key = id(network), (frozenset if network is form("product") else tuple)(keys)
        term = self._terms.setdefault(key, Term(network, arguments, self._owner))
        self.items[id(term)] = term
        return Sum({id(term): 1.0})

    def _range(self, x: Sum) -> tuple[float, float]:
        """Bounds on a sum, from those on the variables."""
        low = high = x.constant
        for key, weight in x.weights.items():
            item = self.items[key]
            if type(item) is Term and item.range is None:
                box = np.array([self._range(argument) for argument in item.arguments]).T
                least, most = Bounds(item.network, *box).logits()
                item.range = least.item(), most.item()
            ends: Any = (
                item.range if type(item) is Term else np.ravel(as_bounds([stated_range(item)])).tolist()
            )
            low, high = low + weight * ends[weight < 0], high + weight * ends[weight > 0]
        return low, high

    def _with_squares(self, x: Sum) -> Sum:
        """The same sum, with each convex or concave quadratic form in it written as squares."""
        product, square = form("product"), form("power", 2.0, nonnegative=False)
        terms = [self.items[key] for key in x.weights]
        terms = [term for term in terms if type(term) is Term and term.network in (product, square)]
        weights = np.array([x.weights[id(term)] for term in terms])
        is_square = np.array([term.network is square for term in terms], bool)
        if is_square.all() and ((weights > 0).all() or (weights < 0).all()):
            return x
        first, second = ([term.arguments[end] for term in terms] for end in (0, -1))
        if not any(a.weights.keys() & b.weights.keys() for a, b in zip(first, second, strict=True)):
            return x  # a definite form has a diagonal
        keys = list(dict.fromkeys(key for factor in first + second for key in factor.weights))
        parts = [x]
        factors = _matrix(first, keys), _matrix(second, keys)
        for members, sign, roots in definite_parts(*factors, weights, is_square):
            for index in members.tolist():  # (a + a0) (b + b0) = a b + b0 (a + a0) + a0 b
                a, b, weight = first[index], second[index], weights[index].item()
                parts += [Sum({id(terms[index]): -weight}), a.times(weight * b.constant)]
                parts.append(Sum(b.weights).times(weight * a.constant))
            for start, stop in zip(roots.indptr, roots.indptr[1:], strict=False):
                row = zip(roots.indices[start:stop], roots.data[start:stop].tolist(), strict=True)
                parts.append(self._power(Sum({keys[column]: w for column, w in row}), 2.0).times(sign))
        return total(parts)


def _matrix(sums: list[Sum], keys: list[int]) -> csr_array:
    """The weights of some sums, with a column for each key."""
    place = {key: column for column, key in enumerate(keys)}
    entries = [(w, row, place[key]) for row, each in enumerate(sums) for key, w in each.weights.items()]
    data, rows, columns = zip(*entries, strict=True)
    return csr_array((data, (rows, columns)), shape=(len(sums), len(keys)))
