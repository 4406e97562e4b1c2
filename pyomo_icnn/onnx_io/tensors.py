"""What a tensor is while a graph is read, and the limits on its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..errors import Error
from ..network import Affine, Array

MAX_ELEMENTS = 5_000_000  # in a tensor that depends on the inputs
MAX_WEIGHTS = 50_000_000  # in a constant, or in one operator written as a matrix
MAX_TOTAL = 250_000_000  # of both, over the whole graph


def check_size(size: float, limit: int, what: str) -> None:
    if size > limit:
        raise Error(f"it expands to {size:,.0f} {what}, past the limit of {limit:,}. Use a smaller network")


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor that is affine in the inputs and the units, in C order."""

    rows: Affine
    shape: tuple[int, ...]
    via: dict[int, str] = field(default_factory=dict)  # per node of units: the last weights applied since

    @classmethod
    def of(cls, value: "Tensor | Array | float") -> "Tensor":
        return value if isinstance(value, Tensor) else cls(Affine.constant(value), np.shape(value))

    @classmethod
    def joined(cls, rows: Affine, shape: tuple[int, ...], parts: Sequence["Tensor"]) -> "Tensor":
        via = {node: text for part in parts for node, text in part.via.items()}
        return cls(rows, shape, via)

    @classmethod
    def stacked(cls, parts: Sequence["Tensor"]) -> "Tensor":
        """The vector of all their elements, in order."""
        rows = Affine.stack([part.rows for part in parts])
        return cls.joined(rows, (len(rows),), parts)

    @property
    def positions(self) -> Array:
        return np.arange(len(self.rows)).reshape(self.shape)

    def take(self, positions: Array) -> "Tensor":
        check_size(positions.size, MAX_ELEMENTS, "elements")
        flat = positions.ravel()
        check_size(np.diff(self.rows.weight.indptr)[flat].sum(), MAX_WEIGHTS, "weights")
        return replace(self, rows=self.rows[flat], shape=positions.shape)

    def broadcast(self, shape: tuple[int, ...]) -> "Tensor":
        return self if shape == self.shape else self.take(np.broadcast_to(self.positions, shape))

    def combine(self, positions: Array, weights: Array | float) -> "Tensor":
        """Weighted sums along the last axis of `positions`, which is broadcast against `weights`."""
        *shape, terms = full = np.broadcast_shapes(positions.shape, np.shape(weights))
        count = math.prod(shape)
        check_size(count, MAX_ELEMENTS, "elements")
        check_size(count * terms, MAX_WEIGHTS, "weights")
        data = np.broadcast_to(weights, full).astype(float, order="C").ravel()
        columns = np.broadcast_to(positions, full).flatten()
        matrix = csr_array((data, columns, np.arange(count + 1) * terms), shape=(count, len(self.rows)))
        matrix.eliminate_zeros()
        filled = np.diff(self.rows.weight.indptr)[matrix.indices].sum()
        check_size(min(filled, count * self.rows.width), MAX_WEIGHTS, "weights")
        return replace(self, rows=self.rows.mapped(matrix), shape=tuple(shape))


def broadcast(*values: "Tensor | Array | float") -> list[Tensor]:
    tensors = [Tensor.of(value) for value in values]
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return [tensor.broadcast(shape) for tensor in tensors]


@dataclass(frozen=True)
class Condition:
    """True where `sign` is positive. Only a selection that is continuous can use it.

    Once it is cast to numbers, `branches` holds its values where it is true, and where it is false.
    """

    sign: Tensor
    node: Any  # the comparison
    branches: "tuple[Operand, Operand] | None" = None

    @property
    def reason(self) -> str:
        """Why nothing else can use it."""
        return f"{self.node.label} compares values that depend on the inputs, which is not continuous"


@dataclass(frozen=True)
class Unreadable:
    """A tensor that no rule can read. That is an error only if a float output depends on it."""

    reason: str


Operand = Tensor | Array
