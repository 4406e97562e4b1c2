"""The standard normal distribution function, of which erf is a multiple, and the GELU that it gates."""

from functools import reduce
from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve, SCurve

# Of a, a**3 and so on: a minimax fit, whose sigmoid is within 7e-8 of the distribution function everywhere.
LOG_ODDS = (
    1.5957689852612649,
    0.07266782190619561,
    -6.590873753093318e-05,
    -0.00011055614196727496,
    7.946263297184675e-06,
    -2.6729605728554154e-07,
    3.6187788732640315e-09,
)
SATURATED = 6.2  # past this, the function is within 3e-10 of 0 or 1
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
        """Modelling languages lack erf, so this one form is an approximation, as fine as float32."""
        if low < -SATURATED or high > SATURATED:  # the polynomial would overflow
            a = (abs(a + SATURATED) - abs(a - SATURATED)) / 2
        return 1 / (1 + functions.exp(-_log_odds(a)))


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


def _log_odds(a: Any) -> Any:
    return a * reduce(lambda higher, coefficient: higher * a**2 + coefficient, reversed(LOG_ODDS))
