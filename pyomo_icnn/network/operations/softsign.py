"""The softsign."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve


class Softsign(Curve):
    """`a / (1 + |a|)`."""

    monotonicity = 1
    inflections = (0.0,)

    def value(self, a: Array) -> Array:
        return a / (1 + abs(a))

    def derivative(self, a: Array) -> Array:
        return (1 + abs(a)) ** -2.0

    def second_derivative(self, a: Array) -> Array:
        return -2 * np.sign(a) * (1 + abs(a)) ** -3.0

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        return a / (1 + abs(a))
