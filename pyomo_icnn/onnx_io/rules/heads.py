"""Sigmoid, Softmax and LogSoftmax nodes, which are readable only at the end of a network."""

import math

import numpy as np

from ...errors import Error
from ...network import Affine, Array, Builder, Head
from ..step import Step
from ..tensors import Tensor


def hidden_activation(label: str) -> str:
    return f"{label} is a smooth activation that is not at the end of the network. Retrain with ReLU"


class Heads:
    """Gives the results of each such node placeholder columns, and sorts them out at the end."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._seen: list[tuple[str, str, Affine, Array, Array]] = []

    def apply(self, step: Step, x: Tensor, *, axis: int | None = None, kind: str | None = None) -> Tensor:
        """`kind` is for a node that ends in a head, but is not one."""
        if (kind := kind or step.kind) == "Sigmoid":
            groups = x.positions.reshape(-1, 1)
        elif step.opset < 13:  # these flatten the tensor into a matrix at the axis
            groups = x.positions.reshape(math.prod(x.shape[: 1 if axis is None else axis]), -1)
        else:
            groups = np.moveaxis(x.positions, -1 if axis is None else axis, -1)
            groups = groups.reshape(-1, groups.shape[-1])
        columns = self._builder.reserve(len(x.rows))
        self._seen.append((step.label, kind, x.rows, groups, columns))
        return Tensor(Affine.columns(columns), x.shape, x.via, step.label)

    def sums_to_one(self, x: Tensor) -> bool:
        """Whether a matrix is the unchanged result of a Softmax over its rows."""
        weight = x.rows.weight
        plain = (np.diff(weight.indptr) == 1).all() and (weight.data == 1).all() and not x.rows.bias.any()
        return bool(plain) and any(
            kind == "Softmax" and np.array_equal(columns[table], weight.indices.reshape(x.shape))
            for _, kind, _, table, columns in self._seen
        )

    def split(self, outputs: Affine) -> tuple[Affine, Head | None]:
        """The logits, and the head that turns them into these outputs."""
        entries, rows = outputs.weight.indices, outputs.entry_rows
        source = np.full(len(outputs), -1)
        scale, shift = np.ones(len(outputs)), np.zeros(len(outputs))
        logits, groups, count = [], [], 0
        for label, kind, inner, table, columns in self._seen:
            found = np.isin(entries, columns)
            if (np.diff(outputs.weight.indptr)[rows[found]] > 1).any():
                raise Error(hidden_activation(label) + ".")
            if found.any():
                source[rows[found]] = count + entries[found] - columns[0]
                scale[rows[found]], shift[rows[found]] = outputs.weight.data[found], outputs.bias[rows[found]]
                logits.append(inner)
                groups.append((kind, table + count))
                count += len(inner)
        if not groups:
            return outputs, None
        plain = source < 0
        source[plain] = count + np.arange(plain.sum())
        # Number the logits as the outputs first use them, so that logit i belongs to output i.
        first_use = np.full(count + plain.sum(), len(source))
        np.minimum.at(first_use, source, np.arange(len(source)))
        order = np.argsort(first_use, kind="stable")
        rank = np.argsort(order)
        head = Head(tuple((kind, rank[table]) for kind, table in groups), rank[source], scale, shift)
        return Affine.stack([*logits, outputs[plain]])[order], head
