"""Rules for operators that are affine. Operands arrive by position, and attributes by keyword."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from ..errors import Error
from ..network import Affine, Array
from .step import Step
from .tensors import MAX_WEIGHTS, Tensor, broadcast, check_size
from .windows import OVERHANG, windows

Operand = Tensor | Array
FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
PRODUCT = "it multiplies or divides by a tensor that depends on the inputs, which is not piecewise linear"

# Operators that only move data, with the places of their data operands (None for all).
MOVES: dict[str, tuple[int, ...] | None] = {
    "Concat": None,
    "Pad": (0, 2),
    "ScatterElements": (0, 2),
    "ScatterND": (0, 2),
    "Where": (1, 2),
    **dict.fromkeys(["Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"], (0,)),
    **dict.fromkeys(["Gather", "GatherElements", "GatherND", "Slice", "Split", "Compress", "Trilu"], (0,)),
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], (0,)),
}


def constant(value: Any) -> Array:
    if isinstance(value, Tensor):
        raise Error(PRODUCT)
    return np.asarray(value, dtype=float)


def move(step: Step, *operands: Any, **attributes: Any) -> list[Tensor]:
    """Run the node on arrays of positions, and fetch the rows that land in each result."""
    if attributes.get("reduction", "none") != "none":
        raise Error("a scatter with a reduction is not supported")
    places = MOVES.get(step.kind, (0,)) or range(len(operands))
    fill = attributes.get("value", 0.0)  # position 0 is what Pad and Trilu fill with
    parts, feeds, count = [Tensor.of(fill)], list(operands), 1
    for place, operand in enumerate(operands):
        if place in places and operand is not None:
            parts.append(Tensor.of(operand))
            feeds[place] = np.asarray(parts[-1].positions + count, dtype=np.float64)
            count += len(parts[-1].rows)
        elif isinstance(operand, Tensor):
            raise Error("its indices or shape depend on the inputs, which is not piecewise linear")
    pool = Tensor.joined(Affine.stack([part.rows for part in parts]), (count,), parts)
    return [pool.take(result.astype(int)) for result in (step.without("value") if fill else step).run(feeds)]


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


def identity(step: Step, x: Tensor, *ignored: Any, **attributes: Any) -> Tensor:
    return x


def cast(step: Step, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    if to not in FLOATS:
        raise Error("rounding to a type that is not a float is not piecewise linear")
    return x


def cast_like(step: Step, x: Operand, like: Operand, **attributes: Any) -> Operand:
    if isinstance(like, np.ndarray) and like.dtype.kind != "f":
        raise Error("rounding to a type that is not a float is not piecewise linear")
    return x if isinstance(x, Tensor) or x.dtype.kind == "f" else x.astype(np.float32)


def shape(step: Step, x: Tensor, **attributes: Any) -> list[Array]:
    return step.run([np.broadcast_to(np.float32(0), x.shape)])


def dropout(step: Step, x: Tensor, share: Any = None, training: Any = None, /, **attributes: Any) -> Tensor:
    if training is not None and training:
        raise Error("it is in training mode. Export the network in eval mode")
    return x


def imputer(step: Step, x: Tensor, *, replaced_value_float: float = 0.0, **fills: Any) -> Tensor:
    if not math.isnan(replaced_value_float):
        raise Error("it replaces a number, which is not continuous")
    return x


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


def per_channel(x: Tensor, values: Operand) -> Array:
    array = constant(values)
    return array.reshape(array.shape + (1,) * (len(x.shape) - 1 - array.ndim))


def batch_norm(
    step: Step,
    x: Tensor,
    *statistics: Operand,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    if training_mode:
        raise Error("it is in training mode. Export the network in eval mode")
    scale, bias, mean, variance = (per_channel(x, values) for values in statistics)
    factor = scale / np.sqrt(variance + epsilon)
    return add(step, multiply(step, x, factor), bias - mean * factor)


def scaler(step: Step, x: Tensor, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)) -> Tensor:
    return multiply(step, add(step, x, -constant(offset)), scale)


def pick_features(step: Step, x: Operand, indices: Operand) -> Tensor:
    x = Tensor.of(x)
    return x.take(np.atleast_2d(x.positions[..., constant(indices).astype(int).ravel()]))


def conv(
    step: Step,
    x: Tensor,
    kernel: Operand,
    bias: Operand | None = None,
    *,
    group: int = 1,
    kernel_shape: Any = None,
    **layout: Any,
) -> Tensor:
    weights = constant(kernel)
    batch, _, *sizes = x.shape
    table, out_shape = windows(sizes, weights.shape[2:], **layout)
    filters, depth = weights.shape[:2]
    check_size(batch * filters * depth * table.size, MAX_WEIGHTS, "weights")
    # Axes: batch, group, filter in group, output position, then channel in group and kernel cell.
    channels = x.positions.reshape(batch, group, 1, depth, -1)
    positions = channels[..., table.clip(0)].swapaxes(3, 4).reshape(batch, group, 1, len(table), -1)
    spread = weights.reshape(group, filters // group, 1, depth, -1) * (table >= 0)[:, None, :]
    y = x.combine(positions, spread.reshape(*spread.shape[:3], -1))
    y = replace(y, shape=(batch, filters, *out_shape))
    return y if bias is None else add(step, y, per_channel(y, bias))


def pooled(x: Tensor, table: Array, out_shape: tuple[int, ...]) -> Array:
    """The positions in `x` of each window of each channel, along a last axis."""
    check_size(x.shape[0] * x.shape[1] * table.size, MAX_WEIGHTS, "weights")
    return x.positions.reshape(*x.shape[:2], -1)[..., table].reshape(*x.shape[:2], *out_shape, -1)


def average_pool(step: Step, x: Tensor, *, count_include_pad: int = 0, **layout: Any) -> Tensor:
    table, out_shape = windows(x.shape[2:], **layout)
    counted = (table != OVERHANG if count_include_pad else table >= 0).sum(axis=1, keepdims=True)
    return x.combine(pooled(x, table.clip(0), out_shape), ((table >= 0) / counted).reshape(*out_shape, -1))


def reduced(step: Step, x: Tensor, *operands: Any, **attributes: Any) -> Array:
    """The positions in `x` that a reduction or a global pool gathers, along a last axis."""
    rank = len(x.shape)
    axes = attributes.pop("axes", None if not operands or operands[0] is None else operands[0].ravel())
    keep, skip = attributes.pop("keepdims", 1), attributes.pop("noop_with_empty_axes", 0)
    if attributes:
        raise Error(f"its attribute '{next(iter(attributes))}' is not supported")
    if axes is None or not len(axes):
        axes = range(2 if step.kind.startswith("Global") else rank if skip else 0, rank)
    axes = sorted({axis % rank for axis in axes})
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
    return np.moveaxis(x.positions, axes, range(rank - len(axes), rank)).reshape(*kept, -1)


def reduce_sum(step: Step, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    return x.combine(reduced(step, x, *operands, **attributes), 1.0)


def reduce_mean(step: Step, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    positions = reduced(step, x, *operands, **attributes)
    return x.combine(positions, 1 / positions.shape[-1])


# These may follow a head, as in 1 - p.
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(MOVES, move),
    "Add": add,
    "ArrayFeatureExtractor": pick_features,
    "Cast": cast,
    "CastLike": cast_like,
    "Div": divide,
    "Dropout": dropout,
    "Identity": identity,
    "Mul": multiply,
    "Neg": negate,
    "Scaler": scaler,
    "Shape": shape,
    "Size": shape,
    "Sub": subtract,
    "ZipMap": identity,
}

RULES: dict[str, Callable[..., Any]] = {
    **ELEMENTWISE,
    **dict.fromkeys(["ConvTranspose", "CumSum", "Einsum", "LinearRegressor", "Resize", "Upsample"], probe),
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "Conv": conv,
    "Gemm": gemm,
    "GlobalAveragePool": reduce_mean,
    "Imputer": imputer,
    "MatMul": matmul,
    "Mean": lambda step, *terms: multiply(step, add(step, *terms), 1 / len(terms)),
    "Pow": power,
    "ReduceMean": reduce_mean,
    "ReduceSum": reduce_sum,
    "Sum": add,
}
