"""The operations that give probabilities. At the end of a network, they are its head."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...network import Array, Builder, Layer
from ...network.operations import LogSoftmax, Operation, Sigmoid, Softmax
from ..node import GraphNode
from ..tensors import Operand, Tensor
from . import maxima, spatial


def elementwise(operation: Operation, builder: Builder, node: GraphNode, x: Tensor) -> Tensor:
    y = maxima.with_units(builder, node, x, partial(builder.apply, operation, [x.rows]), x.shape)
    return replace(y, via=x.via | y.via)  # as a head, it leaves the weights before it the last


def along_axis(
    kind: type[Softmax | LogSoftmax], builder: Builder, node: GraphNode, x: Tensor, *, axis: int | None = None
) -> Tensor:
    if node.opset < 13:  # these flatten the tensor into a matrix at the axis
        groups = x.positions.reshape(math.prod(x.shape[: 1 if axis is None else axis]), -1)
    else:
        groups = np.moveaxis(x.positions, -1 if axis is None else axis, -1)
    y = elementwise(kind(groups.shape[-1]), builder, node, x.take(groups))
    return y.take(np.argsort(groups.ravel()).reshape(x.shape))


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
    for layer, columns in builder.batches if x.rows.is_plain else ():
        if isinstance(layer.operation, Sigmoid | Softmax) and np.isin(x.rows.weight.indices, columns).all():
            return layer, x.rows.weight.indices - columns[0]
    return None
