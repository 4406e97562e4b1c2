"""The natural logarithm."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve, inside


class Log(Curve):
    """`log(a)`, which is NaN for a negative argument."""

    curvature = "concave"
    monotonicity = 1
    domain = (1e-300, np.inf)

    def value(self, a: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(a)

    def derivative(self, a: Array) -> Array:
        return 1 / a

    def second_derivative(self, a: Array) -> Array:
        return -1 / a**2

    def third_derivative(self, a: Array) -> Array:
        return 2 / a**3

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        return functions.log(a)

    def tangent(self, state: Array, weights: Array, constant: Array) -> Array:
        return super().tangent(inside(state), weights, constant)
