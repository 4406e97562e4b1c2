"""Where trees split their features, and how near to a split a solution may come.

The thresholds of a feature cut it into *cells*. An optimum lies at the end of a cell, where rounding or a
solver's tolerance could carry it into the next one. So a sliver around each threshold is left out:

    left cell ---------|  doubt  place  gap  |--------- right cell      (mirrored if `place` goes right)
                     below                 above

`place` is the number that is likely to occur: a round number that would lie in the sliver, or else the
threshold itself. On its own side, the sliver is only as wide as the *doubt* about how the model rounds. A
round number stays in its cell even so, as an integer variable or a list of prices has to reach it. On the
other side is a *gap*, which is wide enough for solvers to see.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..affine import Array

GAP = 4e-6  # of a feature's range; a MIP solver lets a binary or a row be off by 1e-6
LOOSE = 25.0  # a range counts as at most this many times the span of the thresholds
SPARSE = 5.0  # a decimal is round if the step of its last digit is so many times a sliver's width
ROUNDING = 1e-12  # relative, of our own arithmetic and of a solver's


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Sorted by feature, and then from left to right.

    Attributes:
        feature: The feature of each.
        boundary: A value goes right if it is above this.
        place, doubt: As described above.
        inset: How much is left out on the side of `place`.
        span: About how far its feature's thresholds spread.
        zero, one: Where the user's input is 0, and how far it is to where that is 1.
    """

    feature: Array
    boundary: Array
    place: Array
    doubt: Array
    inset: Array
    span: Array
    zero: Array
    one: Array

    @classmethod
    def of_splits(
        cls, feature: Array, value: Array, goes_left: Array, tie: Array, doubt: Array
    ) -> tuple["Thresholds", Array]:
        """The distinct thresholds, and the number of each split's.

        Args:
            feature, value: What each split compares, and with what.
            goes_left: Whether that value itself goes left.
            tie: How far beyond the value the model still takes a number for it.
            doubt: How far inside the value a number is sure to stay on its side.
        """
        least, most = np.full((2, feature.max(initial=0) + 1), [[np.inf], [-np.inf]])
        np.minimum.at(least, feature, value)
        np.maximum.at(most, feature, value)
        span, size = (most - least)[feature], abs(value)
        span = np.where(span > 1e-5 * size + 1e-30, span, np.where(size > 1e-30, 2 * size, 1.0))
        blur = ROUNDING * (size + span)
        boundary = value + np.where(goes_left, tie, -tie)
        rounded = _round_number(value, 2 * np.maximum(tie, doubt) + blur, GAP * span)
        place, inset = np.where(
            np.isnan(rounded), [value, (doubt + blur) * (doubt > 0)], [rounded, 0 * doubt]
        )
        goes_left = np.where(place == value, goes_left, place <= boundary)
        boundary = np.where(goes_left, np.maximum(boundary, place + blur), np.minimum(boundary, place - blur))

        return cls(feature, boundary, place, doubt + blur, inset, span, 0 * span, 0 * span + 1)._distinct()

    @classmethod
    def joined(cls, parts: Sequence["Thresholds"]) -> tuple["Thresholds", Array]:
        """The distinct thresholds of several sets, and the number that each has among those."""
        none = cls(np.zeros(0, int), *np.zeros((7, 0)))
        return cls(*map(np.concatenate, zip(*(x._parts for x in (none, *parts)), strict=True)))._distinct()

    def _distinct(self) -> tuple["Thresholds", Array]:
        order = np.lexsort((self.boundary, self.feature))
        is_new = np.diff([self.boundary[order], self.feature[order]], prepend=np.nan).any(axis=0)
        number = np.empty(len(order), int)
        number[order] = is_new.cumsum() - 1
        return self[order[is_new]], number

    def __len__(self) -> int:
        return len(self.feature)

    def __getitem__(self, chosen: Array) -> "Thresholds":
        return Thresholds(*(part[chosen] for part in self._parts))

    @property
    def _parts(self) -> tuple[Array, ...]:
        return self.feature, self.boundary, self.place, self.doubt, self.inset, self.span, self.zero, self.one

    def pulled_back(self, column: Array, weight: Array, bias: Array) -> "Thresholds":
        """Along other variables x, where feature j is `weight[j] * x[column[j]] + bias[j]`. Not sorted."""
        weight, bias = weight[self.feature], bias[self.feature]
        boundary, place, zero = ((part - bias) / weight for part in (self.boundary, self.place, self.zero))
        doubt, inset, span, one = (
            part / abs(weight) for part in (self.doubt, self.inset, self.span, self.one)
        )
        return Thresholds(column[self.feature], boundary, place, doubt, inset, span, zero, one)

    def inside(self, low: Array, high: Array) -> Array:
        """Which thresholds cut a box of the features."""
        return (low[self.feature] <= self.boundary) & (self.boundary < high[self.feature])

    @cached_property
    def has_next(self) -> Array:
        """Which are followed by another of the same feature."""
        return np.diff(self.feature, append=-1) == 0

    def edges(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Where the cell to the left of each threshold ends, and where that to its right begins.

        All the thresholds must be inside the box. No cell is lost: one that is narrower than its slivers
        keeps a single point.
        """
        low, high, place, goes_left = low[self.feature], high[self.feature], self.place, self.goes_left
        count = (place - self.zero) / self.one
        is_whole = abs(count - count.round()) <= ROUNDING * (abs(place) + self.span) / self.one
        count = np.where(is_whole, count.round(), count)
        gap = GAP * np.minimum(high - low, LOOSE * self.span)
        to_whole = self.one * np.where(goes_left, np.floor(count) + 1 - count, count + 1 - np.ceil(count))
        gap = np.where(gap < self.one / 2, np.minimum(gap, to_whole), gap)
        gap = np.maximum(gap, abs(self.boundary - place) + self.doubt)
        below = np.maximum(place - np.where(goes_left, self.inset, gap), low)
        above = np.minimum(place + np.where(goes_left, gap, self.inset), high)

        left = np.flatnonzero(self.has_next & (above > np.roll(below, -1)))
        start, end = self.boundary[left], self.boundary[left + 1]

        def if_inside(points: Array, otherwise: Array) -> Array:
            return np.where((start < points) & (points <= end), points, otherwise)

        middle = (if_inside(place[left], start) + if_inside(place[left + 1], end)) / 2
        is_round = self.inset == 0
        for side in (left, left + 1):
            middle = np.where(is_round[side], if_inside(place[side], middle), middle)
        above[left] = below[left + 1] = if_inside((self.zero + self.one * np.floor(count))[left + 1], middle)
        return below, above

    @property
    def is_doubtful(self) -> Array:
        """Where the doubt is more than the rounding of float64."""
        return self.doubt > 4 * ROUNDING * (abs(self.place) + self.span)

    @cached_property
    def goes_left(self) -> Array:
        """Whether each `place` goes left."""
        return self.place <= self.boundary


def _round_number(value: Array, rounding: Array, gap: Array) -> Array:
    """A round number within either distance of each value, or NaN. A whole number within rounding counts."""
    found = np.full(len(value), np.nan)
    for reach in (rounding, np.maximum(rounding, gap)):  # the second gives the rounder number
        digits = np.floor(-np.log10(SPARSE * reach))
        up, down = 10 ** digits.clip(0), 10 ** (-digits).clip(0)  # both exact, so the decimal is too
        decimal = np.round(value * up / down) * down / up
        found = np.where(abs(decimal - value) <= reach, decimal, found)
    return np.where(abs(value.round() - value) <= rounding, value.round(), found)
