"""The logarithm of the softmax."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..affine import Array
from .operation import SAFE_EXPONENT, Interval, Operation

LARGEST_EXPONENT = 700.0  # in floating point
FEW_CLASSES = 16  # with more, the form that cannot overflow is long, and is written only where it must be


class LogSoftmax(Operation):
    """`a[i] - log(sum(exp(a)))`, over each group of `width` consecutive units."""

    curvature = "concave"

    def __init__(self, width: int) -> None:
        self.width = width

    def value(self, a: Array) -> Array:
        groups = self._grouped(a)
        groups = groups - groups.max(axis=-1, keepdims=True)
        return (groups - np.logaddexp.reduce(groups, axis=-1, keepdims=True)).reshape(a.shape)

    def backward(self, a: Array, weights: Array) -> Array:
        totals = self._grouped(weights).sum(axis=-1).repeat(self.width, axis=-1)
        return weights - totals * np.exp(self.value(a))

    def expressions(self, a: Sequence[Any], functions: Any, low: Array, high: Array) -> list[Any]:
        spread = high.max() - low.min()
        if spread <= (SAFE_EXPONENT if self.width <= FEW_CLASSES else LARGEST_EXPONENT):
            return [-functions.log(total) for total in self.totals(a, functions.exp)]
        sums = [_log_sum_exp(a[at : at + self.width], functions) for at in range(0, len(a), self.width)]
        return [own - sums[index // self.width] for index, own in enumerate(a)]

    def totals(self, arguments: Sequence[Any], exp: Callable[[Any], Any]) -> list[Any]:
        """`sum(exp(a - a[i]))` for each i, which a large part common to all arguments cannot overflow."""
        groups = (arguments[start : start + self.width] for start in range(0, len(arguments), self.width))
        return [
            1 + sum(exp(other - own) for j, other in enumerate(group) if j != i)
            for group in groups
            for i, own in enumerate(group)
        ]

    def inequality(self, weights: Array, limit: float) -> tuple[Array, float] | None:
        """Weights that sum to zero in each group cancel the logarithm."""
        return None if self._grouped(weights).sum(axis=-1).any() else (weights, limit)

    def interval(self, pieces: Sequence[Interval], low: Array, high: Array) -> Interval:
        """A unit rises with its own argument, and falls with the others."""
        return -np.logaddexp(0.0, self._others(high) - low), -np.logaddexp(0.0, self._others(low) - high)

    def _others(self, a: Array) -> Array:
        """`log(sum(exp(a)))` over the other units of each unit's group."""
        groups = self._grouped(a)
        before, after = np.full((2, *groups.shape), -np.inf)
        before[..., 1:] = np.logaddexp.accumulate(groups[..., :-1], axis=-1)
        after[..., -2::-1] = np.logaddexp.accumulate(groups[..., :0:-1], axis=-1)
        return np.logaddexp(before, after).reshape(a.shape)

    def _grouped(self, a: Array) -> Array:
        return a.reshape(*a.shape[:-1], a.shape[-1] // self.width, self.width)


def _log_sum_exp(a: Sequence[Any], functions: Any) -> Any:
    """`log(sum(exp(a)))` by halves, with no positive exponent."""
    if len(a) == 1:
        return a[0]
    first, second = (_log_sum_exp(half, functions) for half in (a[: len(a) // 2], a[len(a) // 2 :]))
    distance = abs(first - second)
    return (first + second + distance) / 2 + functions.log(1 + functions.exp(-distance))
