"""A smooth function of one argument, and the lines around it that follow from its shape.

Any slope s gives a valid line under f on an interval, with the intercept

    c(s) = the least value of f(a) - s a,

which is taken at an end of the interval, or where f is convex and f'(a) = s. So the choice of a slope decides
only how tight a line is. A convex f gets a tangent under it and its chord over it, which are the best there
are. Any other gets whichever of those two slopes brings its line nearer to f. A line over f is one under -f.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..affine import Array
from .operation import HUGE, Interval, Lines, Operation, saturated

Line = tuple[Array, Array]  # slopes and intercepts

LARGEST = 1e300  # stands in for infinity, at which a formula may give NaN
ROUNDING = 8 * np.finfo(float).eps
GRID = np.sinh(np.linspace(-6, 6, 4001))  # where the slopes of a curve are tabulated


class Ends(NamedTuple):
    """The ends of intervals, and a curve's values there."""

    low: Array
    high: Array
    first: Array
    last: Array

    def chord_slope(self) -> Array:
        return (self.last - self.first) / np.maximum(self.high - self.low, 1 / LARGEST)


def inside(a: Array) -> Array:
    """Where to take a tangent, for a function that has none at or below 0."""
    return np.where(a > 0, a, 1e-9)


class Curve(Operation):
    """A new activation states `value`, its two derivatives, `expression`, and these attributes.

    Attributes:
        inflections: Where f changes between convex and concave, in rising order.
        starts_convex: Whether f is convex before the first of those.
        turning_points: Where f changes between falling and rising.
        known_range: What the argument is known to keep to, whatever the network's inputs are.
    """

    inflections: tuple[float, ...] = ()
    starts_convex = True
    turning_points: tuple[float, ...] = ()
    known_range = (-np.inf, np.inf)

    @property
    def limits(self) -> tuple[float, float]:
        return max(self.domain[0], self.known_range[0]), min(self.domain[1], self.known_range[1])

    def value_and_derivative(self, a: Array) -> tuple[Array, Array]:
        """Worth replacing where the one follows cheaply from the other."""
        return self.value(a), self.derivative(a)

    def second_derivative(self, a: Array) -> Array:
        raise NotImplementedError

    def third_derivative(self, a: Array) -> Array:
        """Optional. Without it, a search relies on the lines alone."""
        return np.full(a.shape, np.inf)

    def third_derivative_bound(self, low: Array, high: Array) -> Array:
        """A bound on the size of the third derivative between these bounds, which may be infinite."""
        with np.errstate(all="ignore"):
            points = np.array([low, high, *(np.clip(a, low, high) for a in self._third_peaks)])
            bound = 1.001 * abs(self.third_derivative(points)).max(axis=0)  # as the peaks are from a grid
        return np.where((low < self.domain[0]) | np.isnan(bound), np.inf, bound)

    @cached_property
    def _third_peaks(self) -> list[float]:
        sizes = abs(self.third_derivative(GRID))
        is_peak = (sizes[1:-1] > sizes[:-2]) & (sizes[1:-1] >= sizes[2:]) & (sizes[1:-1] > 1e-9)
        return GRID[1:-1][is_peak].tolist()

    def interval(self, pieces: Sequence[Interval], low: Array, high: Array) -> Interval:
        return self.image(low, high)

    def image(self, low: Array, high: Array) -> Interval:
        """The least and the largest value of f between bounds, which may be infinite."""
        low, high = self._within_domain(low, high)
        points = low, high, *(np.minimum(np.maximum(low, a), high) for a in self.turning_points)
        with np.errstate(over="ignore"):
            values = list(map(self.value, points))
        return saturated(reduce(np.minimum, values), reduce(np.maximum, values))

    def lines(self, low: Array, high: Array) -> Lines:
        return self._lines(low, high, None)

    def touching(self, lines: Lines, low: Array, high: Array, state: Array) -> Lines:
        return self._lines(low, high, state)

    def _within_domain(self, low: Array, high: Array) -> Interval:
        start, end = max(self.limits[0], -LARGEST), min(self.limits[1], LARGEST)
        return np.minimum(np.maximum(low, start), end), np.minimum(np.maximum(high, start), end)

    def _lines(self, low: Array, high: Array, at: Array | None) -> Lines:
        start, end = self._within_domain(low, high)
        at = (start + end) / 2 if at is None else np.fmin(np.fmax(at, start), end)
        with np.errstate(all="ignore"):
            ends = Ends(start, end, self.value(start), self.value(end))
            size, (under, over) = np.maximum(-start, end), self._both_lines(ends, at)
            (slope, intercept), over = self._tamed(0, under, low, high), self._tamed(1, over, low, high)
        # The upper line is stored as a difference from the lower, which must not round it away.
        margin = ROUNDING * (abs(intercept) + abs(slope) * size)
        return Lines(slope, intercept, over[0] - slope, over[1] - intercept + margin)

    def _both_lines(self, ends: Ends, at: Array) -> tuple[Line, Line]:
        """The line under f and the line over it, which are near it at `at`."""
        (value, slope), chord_slope = self.value_and_derivative(at), ends.chord_slope()
        tangent, chord = (
            (slope, value - slope * at),
            (chord_slope, ends.first - chord_slope * ends.low),
        )
        if self.curvature != "unknown":
            return (tangent, chord) if self.curvature == "convex" else (chord, tangent)
        is_convex, is_bent = self._shape(ends.low, ends.high)
        under, over = _either(is_convex, tangent, chord), _either(is_convex, chord, tangent)
        if is_bent.any():
            slopes, bent = np.array([slope[is_bent], chord_slope[is_bent]]), Ends(*(x[is_bent] for x in ends))
            for sign, line in ((1, under), (-1, over)):
                line[0][is_bent], line[1][is_bent] = self._nearer(sign, slopes, bent, at[is_bent])
        return under, over

    def _shape(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Whether f is convex just after `low`, and whether that changes before `high`."""
        is_convex, is_bent = np.full(low.shape, self.starts_convex), np.zeros(low.shape, bool)
        for inflection in self.inflections:
            is_convex ^= low > inflection
            is_bent |= (low <= inflection) & (high >= inflection)
        return is_convex, is_bent

    def _nearer(self, sign: int, slopes: Array, ends: Ends, at: Array) -> Line:
        """Of the lines with two slopes that lie under f (sign 1) or over it (-1), the one nearer to it."""
        at_ends = np.minimum(sign * (ends.first - slopes * ends.low), sign * (ends.last - slopes * ends.high))
        intercepts = sign * np.minimum(at_ends, self._least_inside(sign, sign * slopes, ends.low, ends.high))
        heights = sign * (slopes * at + intercepts)
        return _either(heights[1] > heights[0], (slopes[1], intercepts[1]), (slopes[0], intercepts[0]))

    def _least_inside(self, sign: int, slope: Array, low: Array, high: Array) -> Array:
        """A bound under the local minima of `g(a) = sign * f(a) - slope * a` between `low` and `high`.

        On a stretch where g is convex, a table of slopes brackets the minimum. A tangent to g at a point
        of the bracket bounds it.
        """
        least = np.full(slope.shape, np.inf)
        for points, slopes in self._slope_tables[sign]:
            cell = np.searchsorted(slopes, slope).clip(1, len(points) - 1)
            left, right = points[cell - 1].clip(low, high), points[cell].clip(low, high)
            a = np.interp(slope, slopes, points).clip(left, right)
            residual = sign * self.derivative(a) - slope
            bound = (
                sign * self.value(a) - slope * a + np.minimum(residual * (left - a), residual * (right - a))
            )
            least = np.where((low < points[-1]) & (high > points[0]), np.minimum(least, bound), least)
        return least

    @cached_property
    def _slope_tables(self) -> dict[int, list[tuple[Array, Array]]]:
        """By sign, for each stretch on which `sign * f` is convex: points, and its slopes there."""
        tables: dict[int, list[tuple[Array, Array]]] = {1: [], -1: []}
        for index, (start, end) in enumerate(pairwise((-HUGE, *self.inflections, HUGE))):
            sign = 1 if self.starts_convex == (index % 2 == 0) else -1
            points = np.concatenate([[start], GRID[(start < GRID) & (end > GRID)], [end]])
            tables[sign].append((points, np.maximum.accumulate(sign * self.derivative(points))))
        return tables

    def _tamed(self, side: int, line: Line, low: Array, high: Array) -> Line:
        """The lower (0) or upper (1) line, or a level one where its numbers are too large to work with."""
        if all(abs(part).max(initial=0.0) < HUGE for part in line):
            return line
        level = self.image(low, high)[side].clip(-HUGE, HUGE)
        return _either((abs(line[0]) < HUGE) & (abs(line[1]) < HUGE), line, (np.zeros(level.shape), level))


def _either(condition: Array, first: Line, second: Line) -> Line:
    return np.where(condition, first[0], second[0]), np.where(condition, first[1], second[1])


class SCurve(Curve):
    """A rising curve that is convex up to 0, and its own mirror image from there, as tanh is.

    Its convex envelope follows it up to a point d, and then the tangent there, which meets it again at the
    interval's upper end u. If d lies before the interval, the envelope is the chord.

    Attributes:
        steepness: The k for which its shape is most like that of tanh(k a).
    """

    monotonicity = 1
    steepness = 1.0

    def _both_lines(self, ends: Ends, at: Array) -> tuple[Line, Line]:
        def contact(u: Array) -> Array:  # d, to a few percent; any point up to 0 gives a valid line
            v = 1.12 * self.steepness * np.maximum(u, 0.0)
            arcsinh = np.log(v + np.sqrt(v * v + 1))  # in a third of NumPy's time
            return -0.5 / self.steepness * arcsinh

        def line(d: Array, is_at_end: Array, far: Array, far_value: Array, nearer: np.ufunc) -> Line:
            value, slope = self.value_and_derivative(d)
            slope = np.where(is_at_end, np.minimum(slope, chord_slope), slope)
            return slope, nearer(value - slope * d, far_value - slope * far)

        low, high, chord_slope = ends.low, ends.high, ends.chord_slope()
        left, right = np.minimum(at, contact(high)), np.maximum(at, -contact(-low))
        return (
            line(np.maximum(left, low), left <= low, high, ends.last, np.minimum),
            line(np.minimum(right, high), right >= high, low, ends.first, np.maximum),
        )
