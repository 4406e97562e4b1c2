"""The negative entropy."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve, inside


class XLogX(Curve):
    """`a * log(a)`, for an argument that is known never to be negative. It is 0 at 0."""

    curvature = "convex"
    known_range = (0.0, np.inf)
    turning_points = (float(np.exp(-1)),)

    def value(self, a: Array) -> Array:
        return np.maximum(a, 0.0) * np.log(np.maximum(a, 1e-300))

    def derivative(self, a: Array) -> Array:
        return np.log(np.maximum(a, 1e-300)) + 1

    def second_derivative(self, a: Array) -> Array:
        return 1 / a

    def third_derivative(self, a: Array) -> Array:
        return -1 / a**2

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        return a * functions.log(a)

    def tangent(self, state: Array, weights: Array, constant: Array) -> Array:
        return super().tangent(inside(state), weights, constant)
