"""Powers with a constant exponent: squares, roots and reciprocals among them."""

from typing import Any

import numpy as np

from ..affine import Array
from .curve import Curve, inside
from .operation import Interval

TINY = 1e-300


class Power(Curve):
    """`a ** exponent`, for an exponent other than 0 and 1. A fractional power of a negative number is NaN.

    Args:
        exponent: The exponent.
        nonnegative: Whether the argument is known never to be negative. Then every power is monotone, and
            convex or concave.
    """

    def __init__(self, exponent: float, *, nonnegative: bool = False) -> None:
        self.exponent, self.nonnegative = float(exponent), nonnegative
        is_whole = self.exponent.is_integer()
        self.has_pole = exponent < 0 and is_whole and not nonnegative  # between two branches
        if nonnegative or not is_whole:
            self.curvature = "concave" if 0 < exponent < 1 else "convex"
            # A convex argument could not be kept out of the negative numbers by a convex constraint.
            self.monotonicity = 0 if exponent > 1 and not nonnegative else int(np.sign(exponent))
            self.known_range = TINY * (exponent < 0), np.inf
            self.domain = (-np.inf, np.inf) if nonnegative else self.known_range
        elif exponent < 0 or exponent % 2:
            self.monotonicity, self.starts_convex = int(exponent > 0), exponent % 2 == 0
        else:
            self.curvature, self.turning_points = "convex", (0.0,)

    @property
    def name(self) -> str:
        return {2.0: "Square", 0.5: "Sqrt", -1.0: "Reciprocal"}.get(self.exponent, "Power")

    def value(self, a: Array) -> Array:
        return self._power(a, self.exponent)

    def derivative(self, a: Array) -> Array:
        return self.exponent * self._power(a, self.exponent - 1)

    def second_derivative(self, a: Array) -> Array:
        return self.exponent * (self.exponent - 1) * self._power(a, self.exponent - 2)

    def tangent(self, state: Array, weights: Array, constant: Array) -> Array:
        if self.known_range[0] >= 0:
            state = inside(state) if self.exponent < 1 else np.maximum(state, 0.0)
        return super().tangent(state, weights, constant)

    def third_derivative_bound(self, low: Array, high: Array) -> Array:
        p = self.exponent
        if p == 2:
            return np.zeros(low.shape)
        nearest, farthest = np.maximum(np.maximum(low, -high), 0.0), np.maximum(-low, high)
        bound = abs(p * (p - 1) * (p - 2)) * self._power(nearest if p < 3 else farthest, p - 3)
        return np.where(low < self.domain[0], np.inf, bound)

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        return a ** (int(self.exponent) if self.exponent.is_integer() else self.exponent)

    def image(self, low: Array, high: Array) -> Interval:
        least, most = super().image(low, high)
        if not self.has_pole:
            return least, most
        across = (low < 0) & (high > 0)
        return np.where(across & (self.exponent % 2 == 1), -np.inf, least), np.where(across, np.inf, most)

    def _power(self, a: Array, exponent: float) -> Array:
        with np.errstate(all="ignore"):
            return (np.maximum(a, 0.0) if self.nonnegative and self.exponent % 1 else a) ** exponent

    def _within_domain(self, low: Array, high: Array) -> Interval:
        low, high = super()._within_domain(low, high)
        if self.has_pole:  # an end at the pole belongs to the branch that the interval lies on
            return np.where(low == 0, TINY, low), np.where(high == 0, np.where(low < 0, -TINY, TINY), high)
        return low, high

    def _shape(self, low: Array, high: Array) -> tuple[Array, Array]:
        return (low >= 0) | self.starts_convex, (low < 0) & (high > 0)

    def _least_inside(self, sign: int, slope: Array, low: Array, high: Array) -> Array:
        """A whole power has a given slope at two points at most, which are opposite."""
        root = abs(slope / self.exponent) ** (1 / (self.exponent - 1))
        a = np.array([-root, root]).clip(low, high)
        least = (sign * self.value(a) - slope * a).min(axis=0)
        falls_away = self.has_pole and (sign < 0 or self.exponent % 2 == 1)
        return np.where(falls_away & (low < 0) & (high > 0), -np.inf, least)
