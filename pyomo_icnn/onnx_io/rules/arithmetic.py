"""Sums and products with constants."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ...errors import Error
from ...network import Affine, Array
from ..node import GraphNode
from ..tensors import MAX_WEIGHTS, Operand, Tensor, broadcast, check_size
from .moves import move
from .refusals import PRODUCT

STEP = 2.0**100  # so long that no bias costs a weight any digits


def constant(value: Any) -> Array:
    if isinstance(value, Tensor):
        raise Error(PRODUCT)
    return np.asarray(value, dtype=float)


def add(node: GraphNode, *terms: Operand) -> Tensor:
    parts = broadcast(*terms)
    return Tensor.joined(reduce(Affine.__add__, (part.rows for part in parts)), parts[0].shape, parts)


def multiply(node: GraphNode, a: Any, b: Any) -> Tensor:
    x, factor = (a, constant(b)) if isinstance(a, Tensor) else (Tensor.of(b), constant(a))
    x = x.broadcast(np.broadcast_shapes(x.shape, factor.shape))
    return replace(x, rows=x.rows.scaled(np.broadcast_to(factor, x.shape).ravel()))


def negate(node: GraphNode, x: Any) -> Any:
    return replace(x, rows=-x.rows) if isinstance(x, Tensor) else -constant(x)


def subtract(node: GraphNode, a: Operand, b: Operand) -> Tensor:
    return add(node, a, negate(node, b))


def mean(node: GraphNode, *terms: Operand) -> Tensor:
    return multiply(node, add(node, *terms), 1 / len(terms))


def divide(node: GraphNode, a: Operand, b: Operand) -> Tensor:
    if not constant(b).all():
        raise Error("it divides by zero")
    return multiply(node, a, 1 / constant(b))


def paired(left: Array, right: Array) -> tuple[Array, Array]:
    """The operands of a matrix product, such that it is the sum of `left * right` over the last axis."""
    if left.shape[-1] != right.shape[max(right.ndim - 2, 0)]:
        raise Error(f"the shapes {left.shape} and {right.shape} do not match")
    if right.ndim == 1:
        return left, right
    right = right.swapaxes(-1, -2)
    return (left[..., :, None, :], right[..., None, :, :]) if left.ndim > 1 else (left, right)


def matmul(node: GraphNode, a: Any, b: Any) -> Tensor:
    if isinstance(a, Tensor):
        return a.combine(*paired(a.positions, constant(b)))
    return b.combine(*paired(constant(a), b.positions)[::-1])


def gemm(
    node: GraphNode,
    a: Any,
    b: Any,
    c: Operand | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    times: Callable[[GraphNode, Any, Any], Tensor] = matmul,
) -> Tensor:
    def turned(x: Any, turn: int) -> Any:
        if not turn or len(x.shape) < 2:
            return x
        return x.take(x.positions.swapaxes(-1, -2)) if isinstance(x, Tensor) else x.swapaxes(-1, -2)

    varies = isinstance(a, Tensor) or isinstance(b, Tensor)
    product = times(node, turned(a, transA), turned(b if varies else Tensor.of(b), transB))
    if alpha != 1:
        product = multiply(node, product, alpha)
    return product if c is None else add(node, product, c if beta == 1 else multiply(node, beta, c))


def probe(node: GraphNode, *operands: Any, **attributes: Any) -> Tensor | list[Tensor]:
    """Find the matrix of a rare affine operator f in float64: column i is `(f(STEP e_i) - f(0)) / STEP`."""
    if node.kind in ("Resize", "Upsample") and attributes.get("mode", "nearest") == "nearest":
        return move(node, *operands, **attributes)
    place, *others = (i for i, operand in enumerate(operands) if isinstance(operand, Tensor))
    if others:
        raise Error(PRODUCT)
    x, feeds = operands[place], list(operands)
    check_size(len(x.rows), 4096, "input elements")
    if node.kind in ("ConvTranspose", "Einsum"):  # all their operands have the type of x
        feeds = [None if value is None or value is x else constant(value) for value in operands]

    def at(position: int) -> Array:
        feeds[place] = np.asarray(STEP * (x.positions == position))
        return node.run(feeds)[0]

    origin = at(-1)
    check_size(origin.size * len(x.rows), MAX_WEIGHTS, "weights")
    matrix = np.stack([(at(i) - origin) / STEP for i in range(len(x.rows))], axis=-1)
    return add(node, x.combine(x.positions.ravel(), matrix), origin)
