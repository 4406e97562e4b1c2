"""The logistic function."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import SCurve
from .operation import SAFE_EXPONENT


class Sigmoid(SCurve):
    """`1 / (1 + exp(-a))`."""

    steepness = 0.5

    def value(self, a: Array) -> Array:
        return 1 / (1 + np.exp(-np.maximum(a, -700.0)))

    def derivative(self, a: Array) -> Array:
        return self.value(a) * self.value(-a)

    def value_and_derivative(self, a: Array) -> tuple[Array, Array]:
        s = self.value(a)
        return s, s * (1 - s)

    def second_derivative(self, a: Array) -> Array:
        return -self.derivative(a) * np.tanh(a / 2)

    def third_derivative(self, a: Array) -> Array:
        slope = self.derivative(a)
        return slope * (1 - 6 * slope)

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        if low >= -SAFE_EXPONENT:
            return 1 / (1 + functions.exp(-a))
        if high <= SAFE_EXPONENT:
            return 1 - 1 / (1 + functions.exp(a))
        return functions.exp((a - abs(a)) / 2) / (1 + functions.exp(-abs(a)))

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
