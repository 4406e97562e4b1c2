"""Inner and outer levels, from order statistics of points that training did not see."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, bdtri


@dataclass(frozen=True)
class Level:
    """With this `confidence`, at most the share `rate` of one class is on the wrong side of `value`.

    The claim rests on `points` distinct held-out points of that class. It is about points drawn so.
    """

    value: float
    rate: float
    confidence: float
    points: int


def outer_level(g: np.ndarray, rate: float, confidence: float) -> Level | None:
    """The lowest level, from 0 up, that new values like `g` exceed at `rate` or less.

    Where `g` cannot support that rate, the level has the best rate that it can. Infinity stands
    for a point that no level holds.

    >>> round(outer_level(np.arange(100.0), rate=0.05, confidence=0.95).value)
    98
    """
    points, lost = len(g), int(np.isinf(g).sum())
    if points == lost:
        return None
    # Were the true share above a value more than `rate`, so few points above it would be unlikely.
    above = int((bdtr(np.arange(points), points, rate) <= 1 - confidence).sum()) - 1
    if above < lost:
        above, rate = lost, float(bdtri(lost, points, 1 - confidence))
    value = float(np.sort(g)[-1 - above])
    return Level(max(value + 1e-6 * (1 + abs(value)), 0.0), rate, confidence, points)


def inner_level(g: np.ndarray, rate: float, confidence: float) -> Level | None:
    """The highest level, from 0 down, that new values like `g` fall below at `rate` or less."""
    mirrored = outer_level(-g, rate, confidence)
    return mirrored and Level(0.0 - mirrored.value, mirrored.rate, confidence, len(g))
