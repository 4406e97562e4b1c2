"""A smooth function of one argument, and the lines around it that follow from its shape.

Any slope s gives a valid line under f on an interval, with the intercept

    c(s) = the least value of f(a) - s a,

which is taken at an end of the interval, or where f is convex and f'(a) = s. So the choice of a slope decides
only how tight a line is. A convex f gets a tangent under it and its chord over it, which are the best there
are. Any other gets whichever of those two slopes brings its line nearer to f. A line over f is one under -f.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..affine import Array
from .operation import HUGE, Interval, Lines, Operation, saturated

Line = tuple[Array, Array]  # slopes and intercepts

LARGEST = 1e300  # stands in for infinity, at which a formula may give NaN
ROUNDING = 4 * np.finfo(float).eps
GRID = np.sinh(np.linspace(-6, 6, 4001))  # where the slopes of a curve are tabulated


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
        with np.errstate(over="ignore"):
            values = self.value(np.array([low, high, *(np.clip(a, low, high) for a in self.turning_points)]))
        return saturated(values.min(axis=0), values.max(axis=0))

    def lines(self, low: Array, high: Array) -> Lines:
        return self._lines(low, high, None)

    def touching(self, lines: Lines, low: Array, high: Array, state: Array) -> Lines:
        return self._lines(low, high, state)

    def _within_domain(self, low: Array, high: Array) -> Interval:
        start, end = max(self.limits[0], -LARGEST), min(self.limits[1], LARGEST)
        return low.clip(start, end), high.clip(start, end)

    def _lines(self, low: Array, high: Array, at: Array | None) -> Lines:
        ends = np.array(self._within_domain(low, high))
        at = ends[0] / 2 + ends[1] / 2 if at is None else np.fmin(np.fmax(at, ends[0]), ends[1])
        with np.errstate(all="ignore"):
            values, width = self.value(ends), ends[1] - ends[0]
            chord = np.where(width > 0, (values[1] - values[0]) / width, self.derivative(at))
            under, over = (self._line(sign, ends, sign * values, sign * chord, at) for sign in (1, -1))
            size = abs(ends).max(axis=0)
            slope, intercept = self._tamed(1, under, low, high, size)
            over = self._tamed(-1, over, low, high, size)
        # The upper line is stored as a difference from the lower, which must not round it away.
        margin = ROUNDING * (abs(intercept) + abs(slope) * size)
        return Lines(slope, intercept, -over[0] - slope, -over[1] - intercept + 2 * margin)

    def _line(self, sign: int, ends: Array, values: Array, chord: Array, at: Array) -> Line:
        """A line under `sign * f` that is near it at `at`. `values` and `chord` are those of `sign * f`."""
        if self.curvature == ("concave" if sign > 0 else "convex"):
            return chord, (values - chord * ends).min(axis=0)
        tangent = sign * self.derivative(at)
        if self.curvature != "unknown":
            return tangent, sign * self.value(at) - tangent * at
        slopes = np.array([tangent, chord])
        at_ends = np.minimum(values[0] - slopes * ends[0], values[1] - slopes * ends[1])
        intercepts = np.minimum(at_ends, self._least_inside(sign, slopes, *ends))
        heights = slopes * at + intercepts
        by_chord = heights[1] > heights[0]
        return np.where(by_chord, chord, tangent), np.where(by_chord, intercepts[1], intercepts[0])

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

    def _tamed(self, sign: int, line: Line, low: Array, high: Array, size: Array) -> Line:
        """The line, or a level one where it is too steep or too far off to compute with."""
        slope, intercept = line
        is_tame = abs(slope) * (size + 1) + abs(intercept) < HUGE
        if is_tame.all():
            return line
        level = sign * self.image(low, high)[sign < 0]
        return np.where(is_tame, slope, 0.0), np.where(is_tame, intercept, level.clip(-HUGE, HUGE))


class SCurve(Curve):
    """A rising curve that is convex up to 0, and its own mirror image from there, as tanh is.

    Its convex envelope follows it up to a point d, and then the tangent there, which meets it again at the
    interval's upper end u. If d lies before the interval, the envelope is the chord.

    Attributes:
        steepness: The k for which its shape is most like that of tanh(k a).
    """

    monotonicity = 1
    steepness = 1.0

    def _line(self, sign: int, ends: Array, values: Array, chord: Array, at: Array) -> Line:
        near, far = (0, 1) if sign > 0 else (1, 0)  # a line over it mirrors one under it
        start, end, k = sign * ends[near], sign * ends[far], self.steepness
        d = (
            -0.5 / k * np.arcsinh(1.12 * k * end)
        )  # within a few percent; any point up to 0 gives a valid line
        contact = sign * np.maximum(np.minimum(sign * at, d), start)
        slope = self.derivative(contact)
        slope = sign * np.where(contact == ends[near], np.minimum(slope, sign * chord), slope)
        return slope, np.minimum(
            sign * self.value(contact) - slope * contact, values[far] - slope * ends[far]
        )
