"""Inner and outer levels, from order statistics of points that training did not see."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import binom


@dataclass(frozen=True)
class Level:
    """With the stated confidence, at most the share `rate` of one class is on the wrong side of `value`."""

    value: float
    rate: float
    confidence: float
    points: int


def outer_level(g: np.ndarray, rate: float, confidence: float) -> Level:
    """The lowest level, from 0 up, that new values like `g` exceed at most at `rate`, or the best rate they support.

    >>> outer_level(np.arange(100.0), 0.05, 0.95).value.__round__()
    98
    """
    points = len(g)
    # If more than `rate` lay above the (k+1)-th largest value, k or fewer such points would be unlikely.
    allowed = (
        np.count_nonzero(binom.cdf(np.arange(int(points * rate) + 1), points, rate) <= 1 - confidence) - 1
    )
    if allowed < 0:
        allowed, rate = 0, 1 - (1 - confidence) ** (1 / points)
    value = float(np.sort(g)[-1 - allowed])
    return Level(max(value + 1e-6 * (1 + abs(value)), 0.0), rate, confidence, points)


def inner_level(g: np.ndarray, rate: float, confidence: float) -> Level:
    """The highest level, from 0 down, that new values like `g` fall below at most at `rate`."""
    mirrored = outer_level(-g, rate, confidence)
    return Level(0.0 - mirrored.value, mirrored.rate, confidence, len(g))
