"""The product of two factors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..affine import Array
from .operation import HUGE, Interval, Lines, Operation, saturated


class Product(Operation):
    """Each pair of consecutive pre-activations (a, b) gives the pair of units (a * b, 0).

    Both factors need bounds of their own, which is why a product takes the place of two units. Its lines are
    planes over the pair: the pair's two slopes, and the first unit's intercept. With a and b measured from
    the centre of their box, whose radii are r and s, each t in [-1, 1] gives

        t (s a + r b) - r s  <=  a b  <=  t (s a - r b) + r s.

    These are McCormick's planes for t = -1 and 1, and their mean for t = 0.
    """

    width = 2

    def value(self, a: Array) -> Array:
        return _paired(a[..., ::2] * a[..., 1::2], 0.0)

    def backward(self, a: Array, weights: Array) -> Array:
        return self.spread(weights) * _paired(a[..., 1::2], a[..., ::2])

    def spread(self, weights: Array) -> Array:
        return weights[..., ::2].repeat(2, axis=-1)

    def expressions(self, a: Sequence[Any], functions: Any, low: Array, high: Array) -> list[Any]:
        return [unit for first, second in zip(a[::2], a[1::2], strict=True) for unit in (first * second, 0.0)]

    def interval(self, pieces: Sequence[Interval], low: Array, high: Array) -> Interval:
        ends = np.array([low, high]).clip(-1e150, 1e150)  # so that 0 times infinity is 0
        corners = ends[:, None, ..., ::2] * ends[None, :, ..., 1::2]
        least, most = saturated(corners.min(axis=(0, 1)), corners.max(axis=(0, 1)))
        return _paired(least, 0.0), _paired(most, 0.0)

    def lines(self, low: Array, high: Array) -> Lines:
        return self._planes(low, high, None)

    def touching(self, lines: Lines, low: Array, high: Array, state: Array) -> Lines:
        return self._planes(low, high, state)

    def _planes(self, low: Array, high: Array, at: Array | None) -> Lines:
        low, high = low.clip(-HUGE, HUGE), high.clip(-HUGE, HUGE)
        centre, radius = (low + high) / 2, (high - low) / 2
        a, b, r, s = centre[..., ::2], centre[..., 1::2], radius[..., ::2], radius[..., 1::2]
        planes = []
        for side in (1, -1):
            t = 0.0 if at is None else np.sign(s * (at[..., ::2] - a) + side * r * (at[..., 1::2] - b))
            on_a, on_b = b + t * s, a + side * t * r
            intercept = a * b - on_a * a - on_b * b - side * r * s
            planes.append((_paired(on_a, on_b), _paired(intercept, 0.0)))
        return Lines.between(*planes)


def _paired(first: Array, second: Array | float) -> Array:
    both = np.empty((*first.shape[:-1], 2 * first.shape[-1]))
    both[..., ::2], both[..., 1::2] = first, second
    return both
