"""Smooth operations. A network may have them only at its end."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...network import Array, Builder, Layer, Node
from ...network.operations import LogSoftmax, Operation, Sigmoid, Softmax
from ..node import GraphNode
from ..tensors import Operand, Tensor
from . import maxima, spatial


def elementwise(operation: Operation, builder: Builder, node: GraphNode, x: Tensor) -> Tensor:
    return Tensor(builder.apply(operation, [x.rows], Node(node.label, x.via)), x.shape, x.via)


def along_axis(
    kind: type[Softmax | LogSoftmax], builder: Builder, node: GraphNode, x: Tensor, *, axis: int | None = None
) -> Tensor:
    if node.opset < 13:  # these flatten the tensor into a matrix at the axis
        groups = x.positions.reshape(math.prod(x.shape[: 1 if axis is None else axis]), -1)
    else:
        groups = np.moveaxis(x.positions, -1 if axis is None else axis, -1)
    y = elementwise(kind(groups.shape[-1]), builder, node, x.take(groups))
    return y.take(np.argsort(groups.ravel()).reshape(x.shape))


def sources(builder: Builder, x: Tensor) -> Iterator[tuple[Layer, Array]]:
    """The smooth units that are terms of `x`: each layer, and its columns."""
    for layer, columns in builder.batches:
        if not layer.operation.is_piecewise_linear and np.isin(x.rows.weight.indices, columns).any():
            yield layer, columns


# scikit-learn's exporter divides probabilities p by sum(|p|). The rest of this file sees that this is 1.


def absolute(builder: Builder, node: GraphNode, x: Tensor) -> Tensor:
    return x if _probabilities(builder, x) else maxima.leaky(builder, node, x, -1.0)


def reduce_sum(builder: Builder, node: GraphNode, x: Tensor, *operands: Any, **attributes: Any) -> Operand:
    table = spatial.reduced(node, x, *operands, **attributes)
    return np.ones(table.shape[:-1]) if sums_to_one(builder, x, table) else x.combine(table, 1.0)


def sums_to_one(builder: Builder, x: Tensor, table: Array) -> bool:
    """Whether each row of positions in `x` holds a whole Softmax, or the Sigmoids of a and of -a."""
    found = _probabilities(builder, x)
    if found is None:
        return False
    layer, units = found[0], np.sort(found[1][table].reshape(-1, table.shape[-1]))
    if isinstance(layer.operation, Softmax):
        width = layer.operation.width
        return np.array_equal(units, units[:, :1] // width * width + np.arange(width))
    if units.shape[1] != 2:
        return False
    total = layer.pre_activation[units[:, 0]] + layer.pre_activation[units[:, 1]]
    return not (total.weight.data.any() or total.bias.any())


def _probabilities(builder: Builder, x: Tensor) -> tuple[Layer, Array] | None:
    """If each element of `x` is just a unit of one Sigmoid or Softmax layer: that layer, and those units."""
    weight = x.rows.weight
    for layer, columns in sources(builder, x):
        plain = (np.diff(weight.indptr) == 1).all() and (weight.data == 1).all() and not x.rows.bias.any()
        if (
            plain
            and isinstance(layer.operation, Sigmoid | Softmax)
            and np.isin(weight.indices, columns).all()
        ):
            return layer, weight.indices - columns[0]
    return None
