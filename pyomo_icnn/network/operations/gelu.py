"""The standard normal distribution function, of which erf is a multiple, and the GELU that it gates."""

from functools import reduce
from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve, SCurve

# The distribution function is sigmoid(a P(a**2) / Q(a**2)), to within 2e-13. These are the coefficients of
# P and of Q, in rising order, from a minimax fit on the range up to `SATURATED`.
NUMERATOR = (
    1.5957691216089496,
    0.5257552770382636,
    0.07285927842599127,
    0.006042146006770993,
    0.0002900474523986677,
    6.99115212452485e-06,
    4.643603236547041e-08,
)
DENOMINATOR = (
    1.0,
    0.2839283366352944,
    0.03277405538549072,
    0.0023723580130618266,
    9.022997978573097e-05,
    1.4131172546250802e-06,
    2.7399065051750405e-09,
)
SATURATED = 7.5
FLAT = 40.0  # past this, the density is 0 in floating point


class NormalCdf(SCurve):
    """`(1 + erf(a / sqrt(2))) / 2`."""

    steepness = 0.8

    def value(self, a: Array) -> Array:
        from scipy.special import ndtr  # slow to import

        return ndtr(a)

    def derivative(self, a: Array) -> Array:
        return np.exp(-(np.clip(a, -FLAT, FLAT) ** 2) / 2) / np.sqrt(2 * np.pi)

    def second_derivative(self, a: Array) -> Array:
        return -a * self.derivative(a)

    def third_derivative(self, a: Array) -> Array:
        return (a * a - 1) * self.derivative(a)

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        """Modelling languages lack erf, so this is a fit, which is as good as exact to any solver."""
        if low < -SATURATED or high > SATURATED:
            a = (abs(a + SATURATED) - abs(a - SATURATED)) / 2
        return 1 / (1 + functions.exp(-a * _polynomial(NUMERATOR, a**2) / _polynomial(DENOMINATOR, a**2)))


class Gelu(Curve):
    """`a * NormalCdf(a)`."""

    inflections = (-(2**0.5), 2**0.5)
    starts_convex = False
    turning_points = (-0.7517915246935644,)

    def value(self, a: Array) -> Array:
        return a * NormalCdf().value(a)

    def derivative(self, a: Array) -> Array:
        return NormalCdf().value(a) + a * NormalCdf().derivative(a)

    def second_derivative(self, a: Array) -> Array:
        return (2 - a * a) * NormalCdf().derivative(a)

    def third_derivative(self, a: Array) -> Array:
        return a * (a * a - 4) * NormalCdf().derivative(a)

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        return a * NormalCdf().expression(a, functions, low, high)


def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    return reduce(lambda higher, coefficient: higher * x + coefficient, reversed(coefficients))
