"""The hyperbolic tangent."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import SCurve
from .sigmoid import Sigmoid


class Tanh(SCurve):
    """`tanh(a)`."""

    def value(self, a: Array) -> Array:
        return np.tanh(a)

    def derivative(self, a: Array) -> Array:
        return 1 - np.tanh(a) ** 2

    def value_and_derivative(self, a: Array) -> tuple[Array, Array]:
        t = np.tanh(a)
        return t, 1 - t * t

    def second_derivative(self, a: Array) -> Array:
        t = np.tanh(a)
        return -2 * t * (1 - t * t)

    def third_derivative(self, a: Array) -> Array:
        square = np.tanh(a) ** 2
        return (1 - square) * (6 * square - 2)

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        """In terms of exp, because SCIP and BARON do not read tanh."""
        return 2 * Sigmoid().expression(2 * a, functions, 2 * low, 2 * high) - 1
