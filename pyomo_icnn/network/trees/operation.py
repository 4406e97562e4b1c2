"""A tree ensemble as an operation."""

from collections.abc import Hashable, Sequence

import numpy as np

from ..affine import Array
from ..operations import Draft, Interval, Operation, UnitTerms
from .ensemble import Ensemble
from .rows import write_rows


class Trees(Operation):
    """Groups of units: one for each output of an ensemble, and then one for each of its features.

    The argument of a feature's unit is that feature, and the unit is 0. The argument of an output's is 0.
    """

    has_jumps = True

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble, self.width = ensemble, ensemble.n_outputs + ensemble.n_features

    def features(self, a: Array) -> Array:
        """From an entry per unit, a row of features per group."""
        return a.reshape(-1, self.width)[:, self.ensemble.n_outputs :]

    def value(self, a: Array) -> Array:
        return self._units(self.ensemble(self.features(a)), a.shape)

    def derivative(self, a: Array) -> Array:
        return np.zeros(a.shape)

    def interval(self, pieces: Sequence[Interval], low: Array, high: Array) -> Interval:
        least, most = self.ensemble.bounds(self.features(low), self.features(high))
        return self._units(least, low.shape), self._units(most, low.shape)

    def write_rows(self, draft: Draft, terms: UnitTerms) -> None:
        z, a = (rows.scaled(terms.scale) for rows in (terms.z, terms.pieces[0]))
        for units in np.arange(len(z)).reshape(-1, self.width):
            outputs, features = np.split(units, [self.ensemble.n_outputs])
            at_least, at_most = terms.at_least[outputs], terms.at_most[outputs]
            if (needed := (at_least | at_most) & z.varies[outputs]).any():
                sums = write_rows(draft, self.ensemble, a[features], *(end[features] for end in terms.exact))
                ends = np.where(at_least, 0, -np.inf)[needed], np.where(at_most, 0, np.inf)[needed]
                draft.add_rows("sums of trees", ends[0], (z[outputs] - sums)[needed], ends[1])

    @property
    def kind(self) -> Hashable:
        return Trees, self.ensemble

    def _units(self, outputs: Array, shape: tuple[int, ...]) -> Array:
        units = np.zeros((len(outputs), self.width))
        units[:, : self.ensemble.n_outputs] = outputs
        return units.reshape(shape)
