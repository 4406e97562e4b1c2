"""Rows that are affine in the variables for each scenario, and in the scenario for each point."""

from dataclasses import dataclass, replace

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
        return self._summed(self.row, self.data * np.append(scenario, 1.0)[self.param], len(self))

    def given(self, point: Array) -> Array:
        """The rows at one point, as a dense matrix that multiplies the scenario followed by 1."""
        width = self.shape[2] + 1
        terms = self.data * np.append(point, 1.0)[self.column]
        return np.bincount(self.row * width + self.param % width, terms, len(self) * width).reshape(-1, width)

    def slopes(self, width: int) -> Affine:
        """The factor of each parameter in each row, as a map of the variables, padded to `width` per row."""
        place = np.where(self.param < 0, 0, self.row * width + self.param)
        return self._summed(place, self.data * (self.param >= 0), len(self) * width)

    def normalised(self) -> "Biaffine":
        """Each row divided by its largest coefficient."""
        largest = np.zeros(len(self))
        np.maximum.at(largest, self.row, abs(self.data))
        return replace(self, data=self.data / largest[self.row])

    def _summed(self, rows: Array, terms: Array, count: int) -> Affine:
        varies = self.column >= 0
        weight = csr_array((terms[varies], (rows[varies], self.column[varies])), (count, self.shape[1]))
        weight.eliminate_zeros()
        return Affine(weight, np.bincount(rows[~varies], terms[~varies], count).astype(float))
