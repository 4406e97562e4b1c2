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


def widened(level: Level | None, value: float) -> Level | None:
    """The level, or the same claim at `value` if that is further from 0 on its side, where it holds too."""
    if level is None or abs(value) <= abs(level.value):
        return level
    return Level(float(value), level.rate, level.confidence, level.points)


def margins(g: np.ndarray, feasible: np.ndarray, violation: np.ndarray | None) -> tuple[float, float]:
    """An inner and an outer level that cover the errors of `g`, which never saw these rows.

    Between the last feasible row and the first infeasible one the boundary may lie anywhere. And where g
    stands for a `violation`, it may be as wrong at the boundary as it is on the rows nearest to that.
    """
    below, above = g[feasible & (g < 0)], g[~feasible & (g > 0)]
    inner = min(g[~feasible].min(initial=0), below.max() if len(below) else 0)
    outer = max(g[feasible].max(initial=0), above.min() if len(above) else 0)
    if violation is not None and len(known := np.flatnonzero(np.isfinite(violation) & (violation != 0))):
        near = known[np.argsort(abs(g[known]))[: max(len(known) // 4, 10)]]
        errors = g[near] - violation[near]
        inner, outer = min(inner, errors.min()), max(outer, errors.max())
    return float(inner), float(outer)
