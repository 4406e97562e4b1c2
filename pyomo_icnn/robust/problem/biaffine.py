"""Rows that are affine in the variables for each scenario, and in the scenario for each point."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...network import Affine, Array


@dataclass(frozen=True, eq=False)
class Biaffine:
    """Row r is the sum of `data * z[column] * ξ[param]` over its entries. The index -1 stands for 1."""

    row: Array
    column: Array
    param: Array
    data: Array
    shape: tuple[int, int, int]  # rows, variables, uncertain parameters

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, marked: Array) -> "Biaffine":
        """The marked rows."""
        kept = self.with_entries(marked[self.row])
        return replace(kept, row=(marked.cumsum() - 1)[kept.row], shape=(int(marked.sum()), *self.shape[1:]))

    @property
    def is_certain(self) -> bool:
        return bool((self.param < 0).all())

    def at(self, scenario: Array) -> Affine:
        """The rows in one scenario, as a map of the variables."""
        terms, varies = self.data * np.append(scenario, 1.0)[self.param], self.column >= 0
        places, columns, starts = self._pattern
        parts = np.bincount(places, terms[varies], len(columns)).astype(float), columns.copy(), starts.copy()
        weight = csr_array(parts, shape=self.shape[:2])
        weight.eliminate_zeros()
        return Affine(weight, np.bincount(self.row[~varies], terms[~varies], len(self)).astype(float))

    def given(self, point: Array) -> Array:
        """The rows at one point, as a dense matrix that multiplies the scenario followed by 1."""
        width = self.shape[2] + 1
        if not len(self):
            return np.zeros((0, width))
        terms = self.data * np.concatenate([point, [1.0]])[self.column]
        return np.bincount(self._cells, terms, len(self) * width).reshape(-1, width)

    def slopes(self, width: int) -> Affine:
        """The factor of each parameter in each row, as a map of the variables, padded to `width` per row."""
        uncertain = self.param >= 0
        place, column = (self.row * width + self.param)[uncertain], self.column[uncertain]
        certain = np.full(len(place), -1)
        shape = len(self) * width, self.shape[1], 0
        return Biaffine(place, column, certain, self.data[uncertain], shape).at(np.zeros(0))

    def magnitudes(self, scenario: Array, extent: Array) -> Array:
        """About how large each variable's coefficient in the first row gets, around a scenario."""
        varies = (self.row == 0) & (self.column >= 0) & (self.param >= 0)
        moves = abs(self.data[varies]) * extent[self.param[varies]]
        at_scenario = self.at(scenario).matrix(self.shape[1]).toarray()[0]
        return abs(at_scenario) + np.bincount(self.column[varies], moves, self.shape[1])

    def swings(self, variation: Array, extent: Array) -> Array:
        """The most that a parameter moves a term of each row, given how much each quantity varies."""
        sizes = np.append(variation, 1.0)[self.column] * np.append(extent, 0.0)[self.param]
        return self.row_max(abs(self.data) * sizes)

    def row_max(self, per_entry: Array) -> Array:
        """The largest of a non-negative quantity over each row's entries, or 0."""
        largest = np.zeros(len(self))
        np.maximum.at(largest, self.row, per_entry)
        return largest

    def divided(self, divisors: Array) -> "Biaffine":
        """Each row divided by its number."""
        return replace(self, data=self.data / divisors[self.row])

    def shifted(self, constant: float) -> "Biaffine":
        """With a constant added to the first row."""
        return self._extended(0, -1, -1, constant)

    def plus(self, linear: Affine) -> "Biaffine":
        """With certain linear terms added to each row."""
        weight = linear.weight
        total = self._extended(linear.entry_rows, weight.indices, np.full(weight.nnz, -1), weight.data)
        return replace(total, shape=(len(self), max(self.shape[1], linear.width), self.shape[2]))

    def joined(self, other: "Biaffine") -> "Biaffine":
        """These rows, and then the others."""
        shape = len(self) + len(other), max(self.shape[1], other.shape[1]), self.shape[2]
        both = self._extended(len(self) + other.row, other.column, other.param, other.data)
        return replace(both, shape=shape)

    def with_entries(self, marked: Array) -> "Biaffine":
        """Without the other entries."""
        return Biaffine(
            self.row[marked], self.column[marked], self.param[marked], self.data[marked], self.shape
        )

    def renumbered(self, position: Array, width: int) -> "Biaffine":
        """Move column j to `position[j]`."""
        return replace(
            self, column=np.append(position, -1)[self.column], shape=(len(self), width, self.shape[2])
        )

    def interval(self, variables: tuple[Array, Array], scenarios: tuple[Array, Array]) -> tuple[Array, Array]:
        """Bounds on each row, over a box of the variables, which may be infinite, and one of the scenario."""
        factors = [self.data * np.append(end, 1.0)[self.param] for end in scenarios]
        values = [np.append(end, 1.0)[self.column] for end in variables]
        corners = np.array([factor * np.where(factor, value, 0) for factor in factors for value in values])
        return np.bincount(self.row, corners.min(0), len(self)), np.bincount(
            self.row, corners.max(0), len(self)
        )

    def coefficient_ranges(self, scenarios: tuple[Array, Array]) -> tuple[Array, Array]:
        """The least and the largest coefficient of each variable, or 0, over all rows and a box."""
        terms, width = self.with_entries(self.column >= 0), self.shape[1]
        cells, cell = np.unique(terms.row * width + terms.column, return_inverse=True)
        coefficients = Biaffine(cell, np.full(len(cell), -1), terms.param, terms.data, (len(cells), 0, 0))
        low, high = coefficients.interval((np.zeros(0), np.zeros(0)), scenarios)
        least, most = np.zeros((2, width))
        np.minimum.at(least, cells % width, low)
        np.maximum.at(most, cells % width, high)
        return least, most

    def substituted(self, shift: Array, scale: Array) -> "Biaffine":
        """The rows over u, where `z = shift + scale * u`."""
        scaled = replace(self, data=self.data * np.append(scale, 1.0)[self.column])
        if not shift.any():
            return scaled
        constants, varies = self.given(shift), self.column >= 0
        row, param = np.nonzero(constants)
        new = row, np.full(len(row), -1), np.where(param < self.shape[2], param, -1), constants[row, param]
        return scaled.with_entries(varies)._extended(*new)

    def _extended(self, row: Any, column: Any, param: Any, data: Any) -> "Biaffine":
        """With more entries."""
        old = self.row, self.column, self.param, self.data
        row, column, param, data = map(np.append, old, (row, column, param, data))
        return Biaffine(row, column, param, data, self.shape)

    @cached_property
    def _cells(self) -> Array:
        """Each entry's place in the dense matrix of a point."""
        width = self.shape[2] + 1
        return self.row * width + self.param % width

    @cached_property
    def _pattern(self) -> tuple[Array, Array, Array]:
        """Each variable entry's place in the sparse matrix of a scenario, its columns and row starts."""
        varies, width = self.column >= 0, self.shape[1]
        cells, places = np.unique((self.row * width + self.column)[varies], return_inverse=True)
        starts = np.searchsorted(cells, width * np.arange(len(self) + 1))
        return places, (cells % width).astype(np.int32), starts.astype(np.int32)
