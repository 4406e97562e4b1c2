"""The logistic function."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..affine import Array
from .operation import Lines, Operation


class Sigmoid(Operation):
    """`1 / (1 + exp(-a))`."""

    monotonicity = 1

    def value(self, a: Array) -> Array:
        return np.exp(-np.logaddexp(0.0, -a))

    def derivative(self, a: Array) -> Array:
        return self.value(a) * self.value(-a)

    def expression(self, arguments: Sequence[Any], functions: Any) -> list[Any]:
        return [1 / (1 + functions.exp(-arguments[0]))]

    def inequality(self, weights: Array, limit: float) -> tuple[Array, float] | None:
        used = weights[weights != 0]
        if len(used) == 2 and used.sum() == 0 and limit == 0:  # the larger unit has the larger argument
            return weights, 0.0
        if len(used) != 1:
            return None
        sign, probability = np.sign(used[0]), limit / used[0]
        if not 0 < probability < 1:  # always or never true
            return np.zeros(len(weights)), sign * (1 if probability >= 1 else -1)
        return np.sign(weights), sign * np.log(probability / (1 - probability))

    def lines(self, low: Array, high: Array) -> Lines:
        """Lines through the two ends, with the least slope that the curve has between them."""
        slope = np.minimum(self.derivative(low), self.derivative(high))
        return Lines.between((slope, self.value(low) - slope * low), (slope, self.value(high) - slope * high))
