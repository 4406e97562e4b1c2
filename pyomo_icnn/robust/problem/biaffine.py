"""Rows that are affine in the variables for each scenario, and in the scenario for each point."""

from dataclasses import dataclass, replace
from functools import cached_property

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
        terms = self.data * np.append(point, 1.0)[self.column]
        return np.bincount(self.row * width + self.param % width, terms, len(self) * width).reshape(-1, width)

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
        parts = self.row, self.column, self.param, self.data
        row, column, param, data = map(np.append, parts, (0, -1, -1, constant))
        return Biaffine(row, column, param, data, self.shape)

    def substituted(self, shift: Array, scale: Array) -> "Biaffine":
        """The rows over u, where `z = shift + scale * u`."""
        scaled = replace(self, data=self.data * np.append(scale, 1.0)[self.column])
        if not shift.any():
            return scaled
        constants, varies = self.given(shift), self.column >= 0
        row, param = np.nonzero(constants)
        kept = (part[varies] for part in (self.row, self.column, self.param, scaled.data))
        new = row, np.full(len(row), -1), np.where(param < self.shape[2], param, -1), constants[row, param]
        row, column, param, data = map(np.append, kept, new)
        return Biaffine(row, column, param, data, self.shape)

    @cached_property
    def _pattern(self) -> tuple[Array, Array, Array]:
        """Each variable entry's place in the sparse matrix of a scenario, its columns and row starts."""
        varies, width = self.column >= 0, self.shape[1]
        cells, places = np.unique((self.row * width + self.column)[varies], return_inverse=True)
        starts = np.searchsorted(cells, width * np.arange(len(self) + 1))
        return places, (cells % width).astype(np.int32), starts.astype(np.int32)
