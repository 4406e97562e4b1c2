"""The exponential linear unit, of which CELU and SELU are multiples."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve


class Elu(Curve):
    """`a` where it is positive, and `alpha * (exp(a) - 1)` elsewhere, for a positive `alpha`."""

    monotonicity = 1

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha
        if alpha <= 1:
            self.curvature = "convex"
        else:  # its slope drops at 0
            self.inflections = (0.0,)

    def value(self, a: Array) -> Array:
        return np.maximum(a, 0.0) + self.alpha * np.expm1(np.minimum(a, 0.0))

    def derivative(self, a: Array) -> Array:
        return np.where(a > 0, 1.0, self.alpha * np.exp(np.minimum(a, 0.0)))

    def second_derivative(self, a: Array) -> Array:
        return np.where(a > 0, 0.0, self.derivative(a))

    def third_derivative_bound(self, low: Array, high: Array) -> Array:
        return np.where((low <= 0) & (high > 0), np.inf, self.second_derivative(high))

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        if low >= 0:
            return a
        if high <= 0:
            return self.alpha * (functions.exp(a) - 1)
        return (a + abs(a)) / 2 + self.alpha * (functions.exp((a - abs(a)) / 2) - 1)
