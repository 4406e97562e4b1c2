"""The softmax."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..affine import Array
from .log_softmax import LogSoftmax
from .operation import SAFE_EXPONENT, Interval, Operation
from .sigmoid import Sigmoid


class Softmax(Operation):
    """`exp(a[i]) / sum(exp(a))`, over each group of `width` consecutive units."""

    def __init__(self, width: int) -> None:
        self.width = width

    @property
    def _logarithm(self) -> LogSoftmax:
        return LogSoftmax(self.width)

    def value(self, a: Array) -> Array:
        return np.exp(self._logarithm.value(a))

    def backward(self, a: Array, weights: Array) -> Array:
        return self._logarithm.backward(a, weights * self.value(a))

    def expressions(self, a: Sequence[Any], functions: Any, low: Array, high: Array) -> list[Any]:
        is_wide = high.max() - low.min() > SAFE_EXPONENT

        def exp(d: Any) -> Any:  # past the cap, the unit is 0 to within rounding
            return functions.exp((d + SAFE_EXPONENT - abs(d - SAFE_EXPONENT)) / 2 if is_wide else d)

        return [1 / total for total in self._logarithm.totals(a, exp)]

    def inequality(self, weights: Array, limit: float) -> tuple[Array, float] | None:
        used = np.flatnonzero(weights)
        if len(used) == 2 and limit == 0:  # a comparison of two units is one of their logarithms
            return self._logarithm.inequality(weights, 0.0)
        if len(used) != 1 or self.width != 2:
            return None
        # One of two units is the sigmoid of its own argument minus the other's.
        on_arguments, limit = Sigmoid().inequality(weights, limit)  # type: ignore[misc]
        on_arguments[used ^ 1] = -on_arguments[used]
        return on_arguments, limit

    def interval(self, pieces: Sequence[Interval], low: Array, high: Array) -> Interval:
        least, most = self._logarithm.interval(pieces, low, high)
        return np.exp(least), np.exp(most)
