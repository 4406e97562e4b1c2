"""The sine."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve
from .operation import Interval


class Sine(Curve):
    """`sin(a)`. A cosine is the sine of `a + pi / 2`."""

    def value(self, a: Array) -> Array:
        return np.sin(a)

    def derivative(self, a: Array) -> Array:
        return np.cos(a)

    def second_derivative(self, a: Array) -> Array:
        return -np.sin(a)

    def third_derivative_bound(self, low: Array, high: Array) -> Array:
        return np.ones(low.shape)

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        return functions.sin(a)

    def image(self, low: Array, high: Array) -> Interval:
        low, high = self._within_domain(low, high)
        ends, level = self.value(np.array([low, high])), np.zeros(low.shape)
        least, negated_most = (self._least_inside(sign, level, low, high) for sign in (1, -1))
        return np.minimum(ends.min(axis=0), least), np.maximum(ends.max(axis=0), -negated_most)

    def _shape(self, low: Array, high: Array) -> tuple[Array, Array]:
        first, last = np.floor(low / np.pi), np.floor(high / np.pi)
        return first % 2 == 1, first < last

    def _least_inside(self, sign: int, slope: Array, low: Array, high: Array) -> Array:
        """The local minima are a period apart, so the lowest is the first or the last."""
        phase = -sign * np.arccos((sign * slope).clip(-1, 1))
        first, last = np.ceil((low - phase) / (2 * np.pi)), np.floor((high - phase) / (2 * np.pi))
        a = phase + 2 * np.pi * np.where(slope > 0, last, first)
        return np.where(first <= last, sign * np.sin(phase) - slope * a, np.inf)
