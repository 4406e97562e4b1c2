"""Sums and products with constants."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ...errors import Error
from ...network import Affine, Array
from ..step import Step
from ..tensors import MAX_WEIGHTS, Operand, Tensor, broadcast, check_size
from .moves import move

PRODUCT = "it multiplies or divides by a tensor that depends on the inputs, which is not piecewise linear"


def constant(value: Any) -> Array:
    if isinstance(value, Tensor):
        raise Error(PRODUCT)
    return np.asarray(value, dtype=float)


def add(step: Step, *terms: Operand) -> Tensor:
    parts = broadcast(*terms)
    return Tensor.joined(reduce(Affine.__add__, (part.rows for part in parts)), parts[0].shape, parts)


def multiply(step: Step, a: Any, b: Any) -> Tensor:
    x, factor = (a, constant(b)) if isinstance(a, Tensor) else (Tensor.of(b), constant(a))
    x = x.broadcast(np.broadcast_shapes(x.shape, factor.shape))
    return replace(x, rows=x.rows.scaled(np.broadcast_to(factor, x.shape).ravel()))


def negate(step: Step, x: Any) -> Any:
    return replace(x, rows=-x.rows) if isinstance(x, Tensor) else -constant(x)


def subtract(step: Step, a: Operand, b: Operand) -> Tensor:
    return add(step, a, negate(step, b))


def mean(step: Step, *terms: Operand) -> Tensor:
    return multiply(step, add(step, *terms), 1 / len(terms))


def divide(step: Step, a: Operand, b: Operand) -> Tensor:
    if not constant(b).all():
        raise Error("it divides by zero")
    return multiply(step, a, 1 / constant(b))


def power(step: Step, x: Operand, exponent: Operand) -> Tensor:
    if isinstance(exponent, Tensor) or (exponent != 1).any():
        raise Error("a power other than 1 is not piecewise linear")
    return multiply(step, x, exponent)


def matmul(step: Step, a: Any, b: Any) -> Tensor:
    x = a if isinstance(a, Tensor) else b
    left, right = (x.positions, constant(b)) if x is a else (constant(a), x.positions)
    if left.shape[-1] != right.shape[max(right.ndim - 2, 0)]:
        raise Error(f"the shapes {left.shape} and {right.shape} do not match")
    if right.ndim > 1:  # put the summed axis last in both
        right = right.swapaxes(-1, -2)
        if left.ndim > 1:
            left, right = left[..., :, None, :], right[..., None, :, :]
    return x.combine(left, right) if x is a else x.combine(right, left)


def gemm(
    step: Step,
    a: Any,
    b: Any,
    c: Operand | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    def turned(x: Any, turn: int) -> Any:
        return x if not turn else x.take(x.positions.T) if isinstance(x, Tensor) else x.T

    varies = isinstance(a, Tensor) or isinstance(b, Tensor)
    product = matmul(step, turned(a, transA), turned(b if varies else Tensor.of(b), transB))
    if alpha != 1:
        product = multiply(step, product, alpha)
    return product if c is None else add(step, product, c if beta == 1 else multiply(step, beta, c))


def probe(step: Step, *operands: Any, **attributes: Any) -> Tensor | list[Tensor]:
    """Find the matrix of a rare affine operator by running it on unit vectors."""
    if attributes.get("post_transform", "NONE") != "NONE":
        raise Error("a post_transform is not supported")
    if step.kind in ("Resize", "Upsample") and attributes.get("mode", "nearest") == "nearest":
        return move(step, *operands, **attributes)
    place, *others = (i for i, operand in enumerate(operands) if isinstance(operand, Tensor))
    if others:
        raise Error(PRODUCT)
    x = operands[place]
    check_size(len(x.rows), 4096, "input elements")
    floats = [v.dtype for v in operands if isinstance(v, np.ndarray) and v.dtype.kind == "f" and v.size]

    def at(position: int) -> Array:
        unit = np.asarray(x.positions == position, dtype=floats[0] if floats else np.float32) * 2**20
        return step.run([*operands[:place], unit, *operands[place + 1 :]])[0].astype(float)

    origin = at(-1)
    check_size(origin.size * len(x.rows), MAX_WEIGHTS, "weights")
    # The long step keeps a bias from costing the weights any digits.
    matrix = np.stack([(at(i) - origin) / 2**20 for i in range(len(x.rows))], axis=-1)
    return add(step, x.combine(x.positions.ravel(), matrix), origin)
