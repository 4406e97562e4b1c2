"""Sparse affine maps: the one kind of expression that networks are made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, issparse

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Affine:
    """The vector `weight @ values + bias`. Columns that `weight` lacks count as zero."""

    weight: csr_array
    bias: Array

    @classmethod
    def constant(cls, values: ArrayLike) -> "Affine":
        bias = np.asarray(values, dtype=float).ravel()
        return cls.indexed(np.zeros((len(bias), 0)), np.zeros((len(bias), 0), int)).shifted(bias)

    @classmethod
    def dense(cls, weight: Array, bias: Array) -> "Affine":
        stored = weight != 0
        parts = weight[stored], np.nonzero(stored)[1], np.append(0, stored.sum(axis=1).cumsum())
        return cls(csr_array(parts, shape=weight.shape), bias)

    @classmethod
    def columns(cls, indices: ArrayLike) -> "Affine":
        """The map that picks out the values at `indices`."""
        picked = np.asarray(indices, dtype=int)[:, None]
        return cls.indexed(np.ones(picked.shape), picked)

    @classmethod
    def indexed(cls, weights: Array, columns: Array) -> "Affine":
        """Row i has the `weights[i]` on the `columns[i]`."""
        count, each = weights.shape
        parts = weights.ravel(), columns.ravel(), each * np.arange(count + 1)
        return cls(csr_array(parts, shape=(count, columns.max(initial=-1) + 1)), np.zeros(count))

    @classmethod
    def stack(cls, maps: Sequence["Affine"]) -> "Affine":
        maps = [part for part in maps if len(part)] or maps[:1]
        if len(maps) == 1:
            return maps[0]
        bias = np.concatenate([part.bias for part in maps])
        data = np.concatenate([part.weight.data for part in maps])
        indices = np.concatenate([part.weight.indices for part in maps])
        indptr = np.concatenate([[0], *(np.diff(part.weight.indptr) for part in maps)]).cumsum()
        return cls(csr_array((data, indices, indptr), shape=(len(bias), max(m.width for m in maps))), bias)

    @classmethod
    def placed(cls, rows: Array, start: int) -> "Affine":
        """Consecutive columns from `start` in the marked rows, and zero in the others."""
        count = int(rows.sum())
        parts = np.ones(count), start + np.arange(count), np.append(0, rows.cumsum())
        return cls(csr_array(parts, shape=(len(rows), start + count)), np.zeros(len(rows)))

    def __len__(self) -> int:
        return len(self.bias)

    @property
    def width(self) -> int:
        return int(self.weight.shape[1])

    @cached_property
    def entry_rows(self) -> Array:
        """The row of each stored coefficient."""
        return np.repeat(np.arange(len(self)), np.diff(self.weight.indptr))

    @property
    def varies(self) -> Array:
        """Which rows are not constant."""
        return np.diff(self.weight.indptr) > 0

    @property
    def has_single_terms(self) -> bool:
        """Whether each row is a multiple of one value, plus a constant."""
        return bool((np.diff(self.weight.indptr) == 1).all())

    @property
    def is_plain(self) -> bool:
        """Whether each row is just one value."""
        return self.has_single_terms and bool((self.weight.data == 1).all()) and not self.bias.any()

    @property
    def linear(self) -> "Affine":
        """The map without its bias."""
        return Affine(self.weight, np.zeros(len(self)))

    @cached_property
    def is_identity(self) -> bool:
        """Whether row i is just value i."""
        weight, count = self.weight, np.arange(len(self) + 1)
        in_place = np.array_equal(weight.indptr, count) and np.array_equal(weight.indices, count[:-1])
        return in_place and bool((weight.data == 1).all()) and not self.bias.any()

    def matrix(self, width: int) -> csr_array:
        """The weight, with exactly `width` columns."""
        old = self.weight
        if width == self.width:
            return old
        return csr_array((old.data, old.indices, old.indptr), shape=(len(self), width))

    def __call__(self, values: Array) -> Array:
        return self.weight @ values[: self.width] + self.bias

    def __getitem__(self, rows: Array) -> "Affine":
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        if not len(rows):
            return _EMPTY
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        if not self.weight.nnz:
            return Affine.constant(self.bias[rows])
        return Affine(self.weight[rows], self.bias[rows])

    def __add__(self, other: "Affine") -> "Affine":
        bias = self.bias + other.bias
        if not other.weight.nnz or not self.weight.nnz:
            return Affine(self.weight if self.weight.nnz else other.weight, bias)
        width = max(self.width, other.width)
        return Affine(self.matrix(width) + other.matrix(width), bias)

    def shifted(self, offsets: Array | float) -> "Affine":
        return Affine(self.weight, self.bias + offsets)

    def __neg__(self) -> "Affine":
        return self.scaled(-1.0)

    def __sub__(self, other: "Affine") -> "Affine":
        if not other.weight.nnz or not self.weight.nnz:
            return self + -other
        width = max(self.width, other.width)
        return Affine(self.matrix(width) - other.matrix(width), self.bias - other.bias)

    def scaled(self, factors: Array | float) -> "Affine":
        """Each row times its factor."""
        old = self.weight
        if not old.nnz or np.all(factors == 1):
            return Affine(old, self.bias * factors)
        data = old.data * (factors[self.entry_rows] if isinstance(factors, np.ndarray) else factors)
        weight = csr_array((data, old.indices.copy(), old.indptr.copy()), shape=old.shape)
        weight.eliminate_zeros()
        return Affine(weight, self.bias * factors)

    def scattered(self, rows: Array) -> "Affine":
        """These rows in the marked places, with zero in the others."""
        return self if rows.all() else Affine.placed(rows, 0).of(self)

    def multiple_of(self, other: "Affine", sizes: Sequence["Affine"] = ()) -> Array | None:
        """The factor on each row of `other` that gives this row, or None if some row has none.

        It may be off by rounding in each weight and bias alone, so that no offset hides a difference. Where
        this map is a difference of others, give those as the `sizes` that the rounding is relative to.
        """
        sizes, width = sizes or [self], max(rows.width for rows in (self, other, *sizes))
        norms, products = ((other.matrix(width) * x.matrix(width)).sum(axis=1) for x in (other, self))
        with np.errstate(all="ignore"):
            factor = np.nan_to_num(np.where(other.varies, products / norms, self.bias / other.bias))
        rest = self - other.scaled(factor)
        excess = abs(rest.matrix(width)) - 1e-12 * sum(abs(rows.matrix(width)) for rows in sizes)
        is_off = (excess.data > 0).any() or (abs(rest.bias) > 1e-12 * sum(abs(x.bias) for x in sizes)).any()
        return None if is_off else factor

    def mapped(self, matrix: Any) -> "Affine":
        """`matrix @ self`, for a dense or sparse matrix."""
        matrix = matrix if isinstance(matrix, csr_array) else csr_array(matrix)
        return Affine(matrix @ self.weight, matrix @ self.bias)

    def of(self, values: "Affine") -> "Affine":
        """This map, applied to values that are themselves affine."""
        if values.is_identity:
            return self
        return values.mapped(self.matrix(len(values))).shifted(self.bias)

    def renumbered(self, position: Array, width: int) -> "Affine":
        """Move column j to `position[j]`."""
        old = self.weight
        parts = (old.data.copy(), position[old.indices], old.indptr.copy())
        return Affine(csr_array(parts, shape=(len(self), width)), self.bias)

    def expressions(self, values: Sequence[Any]) -> list[Any]:
        """Each row, for values that are objects with an arithmetic of their own."""
        rows, weight = self.bias.tolist(), self.weight
        for row, factor, column in zip(self.entry_rows, weight.data.tolist(), weight.indices, strict=True):
            rows[row] = factor * values[column] + rows[row]
        return rows

    def row_max(self, per_entry: Array) -> Array:
        """The largest of a non-negative quantity over each row's coefficients, or 0."""
        largest = np.zeros(len(self), per_entry.dtype)
        np.maximum.at(largest, self.entry_rows, per_entry)
        return largest

    def largest_terms(self, sizes: Array) -> Array:
        """The size of each row's largest term, the bias included, for values of these sizes."""
        return np.maximum(self.row_max(abs(self.weight.data) * sizes[self.weight.indices]), abs(self.bias))

    def interval(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Bounds on each row, for values in a box, which may be infinite."""
        data, columns = self.weight.data, self.weight.indices
        ends = data * lower[columns], data * upper[columns]
        low = np.bincount(self.entry_rows, np.minimum(*ends), len(self))
        high = np.bincount(self.entry_rows, np.maximum(*ends), len(self))
        return low + self.bias, high + self.bias


_EMPTY = Affine.constant([])


class BatchedAffine:
    """An affine map cut into one matrix per group of values, for work on many points at once."""

    def __init__(self, affine: Affine, starts: Array) -> None:
        self.bias = affine.bias
        self.parts: dict[int, Any] = {}
        data, rows, columns = affine.weight.data, affine.entry_rows, affine.weight.indices
        groups = np.searchsorted(starts, columns, side="right") - 1
        for group in np.flatnonzero(np.bincount(groups)).tolist():
            inside = groups == group
            where = rows[inside], columns[inside] - starts[group]
            shape = len(affine), starts[group + 1] - starts[group]
            if shape[0] * shape[1] <= 10_000 + 20 * len(where[0]):
                self.parts[group] = np.zeros(shape)
                self.parts[group][where] = data[inside]
            else:
                self.parts[group] = csr_array((data[inside], where), shape=shape)

    def __call__(self, values: Sequence[Array], is_point: Array | None = None) -> Array:
        """One result row per row of `values`, which has an array per group.

        Rows that `is_point` leaves unmarked are directions, and get no bias.
        """
        total = np.empty((len(values[0]), len(self.bias)))
        total[:] = self.bias if is_point is None else is_point[:, None] * self.bias
        for group, matrix in self.parts.items():
            total += values[group] @ matrix.T
        return total

    @cached_property
    def signed_parts(self) -> dict[int, tuple[Any, Any]]:
        """The positive and the negative part of each matrix."""
        return {group: ((part + abs(part)) / 2, (part - abs(part)) / 2) for group, part in self.parts.items()}

    def signed_rows(self, rows: Array) -> tuple[dict[int, Array], Array]:
        """These rows and then their negatives: the coefficients by group, and the constants."""
        picked = {group: part[rows] for group, part in self.parts.items()}
        dense = {group: part.toarray() if issparse(part) else part for group, part in picked.items()}
        bias = self.bias[rows]
        return {group: np.concatenate([part, -part]) for group, part in dense.items()}, np.append(bias, -bias)

    def interval(self, boxes: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
        """Bounds on each row, for finite bounds on each group of values, with a row per box."""
        low, high = np.tile(self.bias, (2, len(boxes[0][0]), 1))
        for group, (positive, negative) in self.signed_parts.items():
            lower, upper = boxes[group]
            low += lower @ positive.T + upper @ negative.T
            high += upper @ positive.T + lower @ negative.T
        return low, high

    def pull_back(self, weights: Array, into: dict[int, Array]) -> Array:
        """Add the coefficients of `weights @ self` to `into`, by group, and return its constants."""
        for group, matrix in self.parts.items():
            term = weights @ matrix
            if group in into:
                term += into[group]
            into[group] = term
        return weights @ self.bias
