"""The softplus."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve
from .operation import SAFE_EXPONENT
from .sigmoid import Sigmoid


class Softplus(Curve):
    """`log(1 + exp(a))`."""

    curvature = "convex"
    monotonicity = 1

    def value(self, a: Array) -> Array:
        return np.maximum(a, 0.0) + np.log1p(np.exp(-abs(a)))

    def derivative(self, a: Array) -> Array:
        return Sigmoid().value(a)

    def second_derivative(self, a: Array) -> Array:
        return Sigmoid().derivative(a)

    def third_derivative(self, a: Array) -> Array:
        return Sigmoid().second_derivative(a)

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        if high <= SAFE_EXPONENT:
            return functions.log(1 + functions.exp(a))
        if low >= -SAFE_EXPONENT:
            return a + functions.log(1 + functions.exp(-a))
        return (a + abs(a)) / 2 + functions.log(1 + functions.exp(-abs(a)))
