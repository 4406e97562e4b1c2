"""Parabolas that keep within a known error of a function, on many intervals at once.

A *fit* has seven rows, each with an entry per interval: the function's least and largest value, a point m,
and the four numbers for which

    | f(a) - (value + slope (a - m) + bend (a - m)^2) |  <=  error.

The parabola through three Chebyshev points of an interval of radius r has an error of at most
max |f'''| r^3 / 24. On a wide interval that is several times the truth, which only sampling finds. So an
activation's intervals are rounded outward to a grid, and the sampled fits of those are kept in a table.
"""

from collections.abc import Hashable

import numpy as np

from ...network import Array
from ...network.operations import HUGE, Curve, Operation, Power

UNKNOWN = HUGE**2  # stands for infinity, which would spoil every sum that has it with the weight 0
NODE = np.sqrt(3) / 2  # of the outer Chebyshev points
POOR_FIT = 0.1  # a parabola whose error is this share of a curve's own range is compared with a line
SAMPLES = np.linspace(-1, 1, 25)
POWERS = SAMPLES ** np.arange(3)[:, None]
_WEIGHTS = (1.02 - SAMPLES**2) ** -0.25  # Chebyshev's, which bring least squares near the least error
LEAST_SQUARES = np.linalg.pinv(POWERS * _WEIGHTS) * _WEIGHTS[:, None]
# An interval in the table spans CELLS to twice as many cells, whose width is a power of two. It starts within
# REACH cells of 0.
CELLS, REACH, FINEST, LEVELS = 12, 512, -6, 12
_TABLES: dict[Hashable, tuple[Array, Array]] = {}  # by kind of curve: the fits, and which have been made
SPAN, STEPS = 12, 8  # third derivatives are tabulated this far from 0, in so many cells per unit
_THIRDS: dict[Hashable, Array | None] = {}


def fit(operation: Operation, low: Array, high: Array, *, by_table: bool) -> Array:
    """The fit of a curve, or of the relu in a maximum. It holds where the function is defined."""
    if not isinstance(operation, Curve):
        return _kinked(low, high)
    start, end = operation.limits
    if not by_table or start > -np.inf or end < np.inf or isinstance(operation, Power):
        return _interpolated(operation, low.clip(start, end), high.clip(start, end))
    level = np.frexp((high - low) / CELLS)[1] - 1
    first, last = np.floor(np.ldexp(low, -level)), np.ceil(np.ldexp(high, -level))
    is_listed = (level >= FINEST) & (level < FINEST + LEVELS) & (abs(first) < REACH) & (low < high)
    places = ((level - FINEST) * 2 * REACH + first + REACH) * (CELLS + 3) + (last - first - CELLS)
    if is_listed.all():
        return _looked_up(operation, places.astype(int))
    found, rest = np.empty((7, *low.shape)), ~is_listed
    found[:, is_listed] = _looked_up(operation, places[is_listed].astype(int))
    found[:, rest] = _interpolated(operation, low[rest], high[rest])
    return found


def _kinked(low: Array, high: Array) -> Array:
    """Relu lies between its chord and the parallel line through its kink."""
    least, most, middle = np.maximum(low, 0.0), np.maximum(high, 0.0), (low + high) / 2
    slope = np.where(low >= 0, 1.0, most / np.maximum(high - low, 1e-300))
    error = slope * np.maximum(-low, 0.0) / 2
    return np.array([least, most, middle, slope * middle + error, slope, 0 * slope, error])


def _interpolated(curve: Curve, low: Array, high: Array) -> Array:
    least, most = curve.image(low, high)
    if isinstance(curve, Power) and curve.has_pole:  # at the pole, a quotient can be anything
        at_pole = (low <= 0) & (high >= 0)
        least, most = np.where(at_pole, -np.inf, least), np.where(at_pole, np.inf, most)
    least, most = np.fmax(least, -UNKNOWN), np.fmin(most, UNKNOWN)
    middle, radius = (low + high) / 2, (high - low) / 2
    step = NODE * radius
    before, value, after = curve.value(np.array([middle - step, middle, middle + step]))
    slope, bend = (after - before) / (2 * step), (after + before - 2 * value) / (2 * step * step)
    error = _third_derivative_bound(curve, low, high) * (radius * radius * radius / 24)
    found = np.array([least, most, middle, value, slope, bend, error])
    poor = ~(error <= POOR_FIT * (most - least)) & (most - least > 1e-9 * abs(most))
    if poor.any():
        line = _between_lines(curve, low[poor], high[poor])
        found[3:, poor] = np.where(error[poor] < line[3], found[3:, poor], line)
    return found


def _third_derivative_bound(curve: Curve, low: Array, high: Array) -> Array:
    """The curve's own bound. That of an activation is looked up, for the interval's first and last cell."""
    if curve.kind not in _THIRDS:
        edges = np.concatenate([[-HUGE], np.arange(-SPAN * STEPS, SPAN * STEPS + 1) / STEPS, [HUGE]])
        cells = curve.third_derivative_bound(edges[:-1], edges[1:])
        is_bounded = np.isfinite(cells).all() and not isinstance(curve, Power)
        _THIRDS[curve.kind] = (
            np.maximum.accumulate(np.triu(np.tile(cells, (len(cells), 1))), 1) if is_bounded else None
        )
    if (table := _THIRDS[curve.kind]) is None:
        return curve.third_derivative_bound(low, high)
    first, last = (
        (end * STEPS + (SPAN * STEPS + 1)).clip(0, len(table) - 1).astype(int) for end in (low, high)
    )
    return table.take(first * len(table) + last)


def _between_lines(curve: Curve, low: Array, high: Array) -> Array:
    """The last four rows of the fit that runs midway between the curve's own lines."""
    lines, middle = curve.lines(low, high), (low + high) / 2
    half = (lines.extra_slope * middle + lines.extra_intercept) / 2
    error = half + abs(lines.extra_slope) * (high - low) / 4
    value, slope = lines.slope * middle + lines.intercept + half, lines.slope + lines.extra_slope / 2
    return np.array([value, slope, 0 * slope, np.where(error < HUGE / 10, error, np.inf)])


def _sampled(curve: Curve, low: Array, high: Array) -> Array:
    """Between samples h apart, a residual e strays from their chord by at most max |e''| h^2 / 8.

    A second difference of the samples is h^2 e'' at a point within 2 h of any in its two cells.
    """
    found, radius = _interpolated(curve, low, high), (high - low) / 2
    values = curve.value(found[2][:, None] + radius[:, None] * SAMPLES)
    terms = values @ LEAST_SQUARES
    residuals, h = values - terms @ POWERS, radius * (SAMPLES[1] - SAMPLES[0])
    stray = abs(np.diff(residuals, 2)).max(axis=1) + 2 * curve.third_derivative_bound(low, high) * h**3
    least, most = residuals.min(axis=1), residuals.max(axis=1)
    error = (most - least) / 2 + stray / 8 + 1e-15 * abs(values).max(axis=1)
    sampled = terms[:, 0] + (least + most) / 2, terms[:, 1] / radius, terms[:, 2] / radius**2, error
    found[3:] = np.where(error < found[6], sampled, found[3:])
    return found


def _looked_up(curve: Curve, places: Array) -> Array:
    if curve.kind not in _TABLES:  # memory is taken only as entries are made
        size = LEVELS * 2 * REACH * (CELLS + 3)
        _TABLES[curve.kind] = np.zeros((7, size)), np.zeros(size, bool)
    fits, is_made = _TABLES[curve.kind]
    if len(new := np.unique(places[~is_made[places]])):
        level, first, cells = np.unravel_index(new, (LEVELS, 2 * REACH, CELLS + 3))
        low, width = first - REACH, 2.0 ** (level + FINEST)
        fits[:, new] = _sampled(curve, low * width, (low + cells + CELLS) * width)
        is_made[new] = True
    return fits.take(places, axis=1)
