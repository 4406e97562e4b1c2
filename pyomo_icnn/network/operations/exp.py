"""The exponential."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve


class Exp(Curve):
    """`exp(a)`, where `a` may be known never to pass a `ceiling`."""

    curvature = "convex"
    monotonicity = 1

    def __init__(self, ceiling: float = np.inf) -> None:
        self.known_range = -np.inf, ceiling

    def value(self, a: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(a)

    def derivative(self, a: Array) -> Array:
        return self.value(a)

    def second_derivative(self, a: Array) -> Array:
        return self.value(a)

    def third_derivative(self, a: Array) -> Array:
        return self.value(a)

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        return functions.exp(a)
