"""Scatters, which put updates in place of some elements of a tensor, or reduce them with those."""

from dataclasses import replace

import numpy as np

from ...errors import Error
from ...network import Array, Builder
from ..node import GraphNode
from ..tensors import Operand, Tensor
from .arithmetic import multiply
from .maxima import NO_LIMIT, largest
from .moves import move
from .refusals import INDICES, PRODUCT


def scatter(
    builder: Builder,
    node: GraphNode,
    data: Operand,
    indices: Operand,
    updates: Operand,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Tensor:
    if isinstance(indices, Tensor):
        raise Error(INDICES)
    if reduction == "none":
        return move(node, data, indices, updates)[0]
    data, updates = Tensor.of(data), Tensor.of(updates)
    if node.kind == "ScatterND":
        where = list(np.moveaxis(indices, -1, 0))
    else:
        where = list(np.indices(indices.shape))
        where[axis] = indices
    # Each element of the data, and each update, is a term of one element of the result.
    terms = Tensor.stacked([data, updates])
    targets = np.append(data.positions, data.positions[tuple(where)].reshape(updates.shape))
    if reduction == "min":
        terms = multiply(node, terms, -1.0)
    if reduction in ("max", "min"):  # exporters fill the data with the lowest float to leave it out
        absent = ~terms.rows.varies & (terms.rows.bias <= -NO_LIMIT)
        absent &= np.isin(targets, targets[~absent])
        terms, targets = terms.take(np.flatnonzero(~absent)), targets[~absent]
    # Reduce the elements that have the same number of terms together, from a table with a row for each.
    order, counts = np.argsort(targets, kind="stable"), np.bincount(targets)
    tables = [order[counts[targets[order]] == count].reshape(-1, count) for count in np.unique(counts)]
    reduced = Tensor.stacked([_reduce(builder, node, terms, table, reduction) for table in tables])
    result = reduced.take(np.argsort(np.concatenate([targets[table[:, 0]] for table in tables])))
    return replace(multiply(node, result, -1.0) if reduction == "min" else result, shape=data.shape)


def _reduce(builder: Builder, node: GraphNode, terms: Tensor, table: Array, reduction: str) -> Tensor:
    if reduction in ("add", "mean"):
        return terms.combine(table, 1.0 if reduction == "add" else 1 / table.shape[1])
    if reduction in ("max", "min"):
        return largest(builder, node, terms, table)
    if reduction != "mul":
        raise Error(f"its reduction '{reduction}' is not supported")
    varying_first = np.take_along_axis(table, np.argsort(~terms.rows.varies[table], axis=1), axis=1)
    factors = varying_first[:, 1:]
    if terms.rows.varies[factors].any():
        raise Error(PRODUCT)
    return multiply(node, terms.take(varying_first[:, 0]), terms.rows.bias[factors].prod(axis=1))
