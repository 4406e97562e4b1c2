"""The sigmoid linear unit, also called swish."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve
from .sigmoid import Sigmoid


class Silu(Curve):
    """`a * sigmoid(a)`."""

    inflections = (-2.3993572805154675, 2.3993572805154675)  # where a tanh(a / 2) = 2
    starts_convex = False
    turning_points = (-1.278464542761074,)

    def value(self, a: Array) -> Array:
        return np.maximum(a, -700.0) * Sigmoid().value(a)

    def derivative(self, a: Array) -> Array:
        s = Sigmoid().value(a)
        return s * (1 + np.clip(a, -700.0, 700.0) * (1 - s))

    def second_derivative(self, a: Array) -> Array:
        return Sigmoid().derivative(a) * (2 - a * np.tanh(a / 2))

    def third_derivative(self, a: Array) -> Array:
        return 3 * Sigmoid().second_derivative(a) + a * Sigmoid().third_derivative(a)

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        return a * Sigmoid().expression(a, functions, low, high)
