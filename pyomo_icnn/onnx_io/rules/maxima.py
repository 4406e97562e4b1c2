"""Operators whose units are maxima."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ...errors import Error
from ...network import Affine, Array, Builder, Node
from ..node import GraphNode
from ..tensors import Condition, Operand, Tensor, broadcast
from .arithmetic import add, constant, multiply, negate, subtract
from .spatial import pooled, reduced
from .windows import windows

NO_LIMIT = float(np.finfo(np.float32).max)  # exporters write this for an absent limit


def with_units(
    builder: Builder, node: GraphNode, x: Tensor, make: Callable[[Node], Affine], shape: Any
) -> Tensor:
    """The tensor of the units that `make` adds, with a note of the weights that led from `x` to them."""
    first = len(builder.nodes)
    rows = make(Node(node.label, x.via))
    return Tensor(rows, shape, dict.fromkeys(range(first, len(builder.nodes)), ""))


def leaky(builder: Builder, node: GraphNode, x: Tensor, slope: Any) -> Tensor:
    slopes = np.broadcast_to(constant(slope), x.shape).ravel()
    return with_units(builder, node, x, partial(builder.leaky, x.rows, slopes), x.shape)


def larger(builder: Builder, node: GraphNode, a: Any, b: Any) -> Tensor:
    a, b = (a, b) if isinstance(a, Tensor) else (b, a)
    if not isinstance(b, Tensor) and np.max(b) == np.inf:
        raise Error("its result is infinite")
    absent = np.asarray(False if isinstance(b, Tensor) else constant(b) <= -NO_LIMIT)
    a, b = broadcast(a, np.where(absent, 0.0, b) if absent.any() else b)
    if absent.all():
        return a
    second = b.rows + a.rows.scaled(np.broadcast_to(absent, a.shape).ravel()) if absent.any() else b.rows
    both = Tensor.joined(a.rows, a.shape, [a, b])
    return with_units(builder, node, both, partial(builder.maximum, a.rows, second), a.shape)


def maximum(builder: Builder, node: GraphNode, *terms: Any) -> Tensor:
    varying_first = sorted(terms, key=lambda term: not isinstance(term, Tensor))
    return reduce(partial(larger, builder, node), varying_first[1:], Tensor.of(varying_first[0]))


def minimum(builder: Builder, node: GraphNode, *terms: Any) -> Tensor:
    return negate(node, maximum(builder, node, *(negate(node, term) for term in terms)))


def clip(builder: Builder, node: GraphNode, x: Operand, min: Any = None, max: Any = None) -> Tensor:
    raised = maximum(builder, node, x, -np.inf if min is None else min)
    return minimum(builder, node, raised, np.inf if max is None else max)


def hard_sigmoid(
    builder: Builder, node: GraphNode, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5
) -> Tensor:
    return clip(builder, node, add(node, multiply(node, x, alpha), np.array(beta)), 0.0, 1.0)


def largest(builder: Builder, node: GraphNode, x: Tensor, positions: Array) -> Tensor:
    table = positions.reshape(-1, positions.shape[-1])
    return with_units(builder, node, x, partial(builder.largest, x.rows, table), positions.shape[:-1])


def max_pool(
    builder: Builder, node: GraphNode, x: Tensor, *, storage_order: int = 0, **layout: Any
) -> Tensor:
    table, out_shape = windows(x.shape[2:], **layout)
    table = np.where(table < 0, table.max(axis=1, keepdims=True), table)  # padding never wins
    return largest(builder, node, x, pooled(x, table, out_shape))


def reduce_max(builder: Builder, node: GraphNode, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    return largest(builder, node, x, reduced(node, x, *operands, **attributes))


def reduce_min(builder: Builder, node: GraphNode, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    return negate(node, reduce_max(builder, node, negate(node, x), *operands, **attributes))


def reduce_l1(builder: Builder, node: GraphNode, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    return leaky(builder, node, x, -1.0).combine(reduced(node, x, *operands, **attributes), 1.0)


def compare(builder: Builder, node: GraphNode, a: Operand, b: Operand) -> Condition:
    greater, smaller = (a, b) if node.kind.startswith("Greater") else (b, a)
    return Condition(subtract(node, greater, smaller), node)


def where(builder: Builder, node: GraphNode, condition: Condition, a: Operand, b: Operand) -> Tensor:
    """A selection that is continuous: `a - b = factor * sign`, where sign is what was compared with 0."""
    sign, a, b = broadcast(condition.sign, a, b)
    factor = (a.rows - b.rows).multiple_of(sign.rows, sizes=[a.rows, b.rows])
    if factor is None:
        raise Error("its result jumps where the condition changes, which is not continuous")
    flip = np.where(factor < 0, -1.0, 1.0).reshape(a.shape)
    return multiply(node, larger(builder, node, multiply(node, a, flip), multiply(node, b, flip)), flip)
