"""Operators that add units."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ...errors import Error
from ...network import Affine, Array, Builder, Node
from ..step import Step
from ..tensors import Condition, Operand, Tensor, broadcast
from .arithmetic import add, constant, multiply, negate, subtract
from .spatial import pooled, reduce_sum, reduced
from .windows import windows

NO_LIMIT = float(np.finfo(np.float32).max)  # exporters write this for an absent limit


def _units(builder: Builder, step: Step, x: Tensor, make: Callable[[Node], Affine], shape: Any) -> Tensor:
    first = len(builder.nodes)
    rows = make(Node(step.label, x.via))
    return Tensor(rows, shape, dict.fromkeys(range(first, len(builder.nodes)), ""))


def leaky(builder: Builder, step: Step, x: Tensor, slope: Any) -> Tensor:
    slopes = np.broadcast_to(constant(slope), x.shape).ravel()
    return _units(builder, step, x, partial(builder.leaky, x.rows, slopes), x.shape)


def larger(builder: Builder, step: Step, a: Any, b: Any) -> Tensor:
    a, b = (a, b) if isinstance(a, Tensor) else (b, a)
    if not isinstance(b, Tensor) and np.max(b) == np.inf:
        raise Error("its result is infinite")
    absent = np.asarray(False if isinstance(b, Tensor) else constant(b) <= -NO_LIMIT)
    a, b = broadcast(a, np.where(absent, 0.0, b) if absent.any() else b)
    if absent.all():
        return a
    second = b.rows + a.rows.scaled(np.broadcast_to(absent, a.shape).ravel()) if absent.any() else b.rows
    both = Tensor.joined(a.rows, a.shape, [a, b])
    return _units(builder, step, both, partial(builder.maximum, a.rows, second), a.shape)


def maximum(builder: Builder, step: Step, *terms: Any) -> Tensor:
    varying_first = sorted(terms, key=lambda term: not isinstance(term, Tensor))
    return reduce(partial(larger, builder, step), varying_first[1:], Tensor.of(varying_first[0]))


def minimum(builder: Builder, step: Step, *terms: Any) -> Tensor:
    return negate(step, maximum(builder, step, *(negate(step, term) for term in terms)))


def clip(builder: Builder, step: Step, x: Operand, min: Any = None, max: Any = None) -> Tensor:
    raised = maximum(builder, step, x, -np.inf if min is None else min)
    return minimum(builder, step, raised, np.inf if max is None else max)


def hard_sigmoid(builder: Builder, step: Step, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return clip(builder, step, add(step, multiply(step, x, alpha), np.array(beta)), 0.0, 1.0)


def largest(builder: Builder, step: Step, x: Tensor, positions: Array) -> Tensor:
    table = positions.reshape(-1, positions.shape[-1])
    return _units(builder, step, x, partial(builder.largest, x.rows, table), positions.shape[:-1])


def max_pool(builder: Builder, step: Step, x: Tensor, *, storage_order: int = 0, **layout: Any) -> Tensor:
    table, out_shape = windows(x.shape[2:], **layout)
    table = np.where(table < 0, table.max(axis=1, keepdims=True), table)  # padding never wins
    return largest(builder, step, x, pooled(x, table, out_shape))


def reduce_max(builder: Builder, step: Step, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    return largest(builder, step, x, reduced(step, x, *operands, **attributes))


def reduce_min(builder: Builder, step: Step, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    return negate(step, reduce_max(builder, step, negate(step, x), *operands, **attributes))


def reduce_l1(builder: Builder, step: Step, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    return reduce_sum(step, leaky(builder, step, x, -1.0), *operands, **attributes)


def compare(builder: Builder, step: Step, a: Operand, b: Operand) -> Condition:
    greater, smaller = (a, b) if step.kind.startswith("Greater") else (b, a)
    return Condition(subtract(step, greater, smaller), step.label)


def where(builder: Builder, step: Step, condition: Condition, a: Operand, b: Operand) -> Tensor:
    """A selection that is continuous: a - b must be a multiple of what was compared."""
    sign, a, b = broadcast(condition.sign, a, b)
    gap, test = a.rows - b.rows, sign.rows
    width = max(gap.width, test.width)
    norm = (test.weight**2).sum(axis=1) + test.bias**2
    factor = ((gap.matrix(width) * test.matrix(width)).sum(axis=1) + gap.bias * test.bias) / norm.clip(1e-300)
    rest = gap - test.scaled(factor)
    error = np.maximum(rest.row_max(abs(rest.weight.data)), abs(rest.bias))
    if (error > 1e-12 * (1 + abs(factor)) * np.sqrt(norm)).any():
        raise Error("its result jumps where the condition changes, which is not continuous")
    flip = np.where(factor < 0, -1.0, 1.0).reshape(a.shape)
    return multiply(step, larger(builder, step, multiply(step, a, flip), multiply(step, b, flip)), flip)


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Greater", "GreaterOrEqual", "Less", "LessOrEqual"], compare),
    "Abs": partial(leaky, slope=-1.0),
    "Clip": clip,
    "GlobalMaxPool": reduce_max,
    "HardSigmoid": hard_sigmoid,
    "LeakyRelu": lambda builder, step, x, *, alpha=0.01: leaky(builder, step, x, alpha),
    "Max": maximum,
    "MaxPool": max_pool,
    "Min": minimum,
    "PRelu": leaky,
    "ReduceL1": reduce_l1,
    "ReduceMax": reduce_max,
    "ReduceMin": reduce_min,
    "Relu": partial(leaky, slope=0.0),
}
