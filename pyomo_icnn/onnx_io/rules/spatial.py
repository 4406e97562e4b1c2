"""Operators over channels, windows and axes."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import Error
from ...network import Array
from ..node import GraphNode
from ..tensors import MAX_WEIGHTS, Operand, Tensor, check_size
from .arithmetic import add, constant, multiply
from .windows import OVERHANG, windows


def per_channel(x: Tensor, values: Operand) -> Array:
    array = constant(values)
    return array.reshape(array.shape + (1,) * (len(x.shape) - 1 - array.ndim))


def batch_norm(
    node: GraphNode,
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
    return add(node, multiply(node, x, factor), bias - mean * factor)


def conv(
    node: GraphNode,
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
    return y if bias is None else add(node, y, per_channel(y, bias))


def pooled(x: Tensor, table: Array, out_shape: tuple[int, ...]) -> Array:
    """The positions in `x` of each window of each channel, along a last axis."""
    check_size(x.shape[0] * x.shape[1] * table.size, MAX_WEIGHTS, "weights")
    return x.positions.reshape(*x.shape[:2], -1)[..., table].reshape(*x.shape[:2], *out_shape, -1)


def average_pool(node: GraphNode, x: Tensor, *, count_include_pad: int = 0, **layout: Any) -> Tensor:
    table, out_shape = windows(x.shape[2:], **layout)
    counted = (table != OVERHANG if count_include_pad else table >= 0).sum(axis=1, keepdims=True)
    return x.combine(pooled(x, table.clip(0), out_shape), ((table >= 0) / counted).reshape(*out_shape, -1))


def reduced(node: GraphNode, x: Tensor, *operands: Any, **attributes: Any) -> Array:
    """The positions in `x` that a reduction or a global pool gathers, along a last axis."""
    rank = len(x.shape)
    axes = attributes.pop("axes", None if not operands or operands[0] is None else operands[0].ravel())
    keep, skip = attributes.pop("keepdims", 1), attributes.pop("noop_with_empty_axes", 0)
    if attributes:
        raise Error(f"its attribute '{next(iter(attributes))}' is not supported")
    if axes is None or not len(axes):
        axes = range(2 if node.kind.startswith("Global") else rank if skip else 0, rank)
    axes = sorted({axis % rank for axis in axes})
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
    return np.moveaxis(x.positions, axes, range(rank - len(axes), rank)).reshape(*kept, -1)


def reduce_mean(node: GraphNode, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    positions = reduced(node, x, *operands, **attributes)
    return x.combine(positions, 1 / positions.shape[-1])
