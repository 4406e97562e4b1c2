"""The logarithm of the softmax."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..affine import Array
from .operation import Interval, Operation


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
        return [-functions.log(total) for total in self.totals(a, functions.exp)]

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
