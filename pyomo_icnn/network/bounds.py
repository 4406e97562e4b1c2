"""Bounds on a network over boxes, by backward linear relaxation (CROWN: Zhang et al., 2018).

Each unit is f(a) plus a linear part, where a is its pre-activation. Between bounds on a, the operation gives
a line under f and a line over it. To bound a linear function of the units from below, walk back through
the layers, and put the lower line in place of f where its weight is positive and the upper line where it is
negative. That leaves a plane over the inputs, whose least value is at a corner of the box. The bounds on
each layer's pre-activations are found in the same way, from the lines of the layers before it.

A unit is *unstable* while f is not linear between its bounds.
"""

from functools import cached_property

import numpy as np

from ..deadline import NEVER, Deadline
from .affine import Array
from .network import BATCH_ENTRIES, Network
from .operations import HUGE, Interval, Lines

TIE = 1e-11  # a kink that moves no logit by this share of its range is rounding
MAX_WORK = 3e9  # multiplications for one layer's backward bounds; past this, it keeps its intervals
FEW_BOXES = 8


class Relaxation:
    """Lines around every unit, over each of a batch of boxes.

    Args:
        network: The network.
        lower, upper: The finite boxes, a row each.
        known: Bounds that hold on the pre-activations, such as those of an enclosing box, with shape
            (boxes, units). They are tightened in place, as `low` and `high`.
        attribute: Whether to record in `input_shares`, for each unstable unit, the share of its
            pre-activation's range that each input causes.
    """

    def __init__(
        self,
        network: Network,
        lower: Array,
        upper: Array,
        known: Interval,
        *,
        attribute: bool = False,
    ) -> None:
        self.network = network
        self.centre, self.radius = (upper + lower) / 2, (upper - lower) / 2
        self.low, self.high = known
        self.lines: list[Lines] = []
        self.input_shares = np.zeros((*self.low.shape, network.n_inputs * attribute))
        # A smooth unit's interval often says more than its lines do: tanh is below 1, and a square above 0.
        self.intervals = None if network.is_piecewise_linear else [(lower, upper)]
        work, step = 0, max(1, min(512, BATCH_ENTRIES // network.n_values))
        for index, (layer, span) in enumerate(zip(network.layers, network.unit_spans, strict=True)):
            low, high = self.low[:, span], self.high[:, span]
            if self.intervals:
                least, most = network.batched[index].pre_activation.interval(self.intervals)
                np.maximum(low, least, out=low)
                np.minimum(high, most, out=high)
            boxes, units = np.nonzero(layer.operation.is_unstable(low, high))
            work += layer.arguments[0].weight.nnz
            if len(boxes) * work <= MAX_WORK * len(lower):
                for start in range(0, len(boxes), step):
                    self._tighten(index, low, high, boxes[start : start + step], units[start : start + step])
            self.lines.append(layer.operation.lines(low, high))
            if self.intervals:
                pieces = network.batched[index].pieces
                ends = (
                    [(low, high)] if len(pieces) == 1 else [rows.interval(self.intervals) for rows in pieces]
                )
                least, most = layer.operation.interval(ends, low, high)
                self.intervals.append((least.clip(-HUGE), most.clip(max=HUGE)))

    def planes(self, weights: Array, boxes: Array, at: Array | None = None) -> tuple[Array, Array]:
        """Slopes and constants of planes that lie under `weights[r] @ logits` on box `boxes[r]`.

        With points `at`, the lines under the units of plane r touch them at `at[r]`.
        """
        terms: dict[int, Array] = {}
        constant = self.network.batched_output.pull_back(weights, terms)
        return self._planes(terms, constant, boxes, None if at is None else self.network.forward(at)[1])

    def pre_activation_planes(self, index: int, weights: Array, boxes: Array) -> tuple[Array, Array]:
        """The same, for `weights[r] @ pre-activations` of one layer."""
        terms: dict[int, Array] = {}
        constant = np.zeros(len(weights))
        self.network.batched[index].pull_back(0.0, weights, terms, constant)
        return self._planes(terms, constant, boxes)

    def minimum(self, slopes: Array, constant: Array, boxes: Array) -> Array:
        """The least value of each plane on its box."""
        return constant + np.vecdot(slopes, self.centre[boxes]) - np.vecdot(abs(slopes), self.radius[boxes])

    def logits(self) -> Interval:
        """Bounds on the logits, with a row per box."""
        count, boxes = self.network.n_logits, len(self.centre)
        signs, box = (
            np.tile(np.vstack([np.eye(count), -np.eye(count)]), (boxes, 1)),
            np.arange(boxes).repeat(2 * count),
        )
        least = self.minimum(*self.planes(signs, box), box).reshape(boxes, 2, count)
        if not self.intervals:
            return least[:, 0], -least[:, 1]
        low, high = self.network.batched_output.interval(self.intervals)
        return np.fmax(low, least[:, 0]), np.fmin(high, -least[:, 1])

    def _planes(
        self, terms: dict[int, Array], constant: Array, boxes: Array, states: list[Array] | None = None
    ) -> tuple[Array, Array]:
        def slopes(index: int, weights: Array) -> Array:
            operation, span = self.network.layers[index].operation, self.network.unit_spans[index]
            lines, weights = self.lines[index].of(boxes), operation.spread(weights)
            if states is not None:
                lines = operation.touching(
                    lines, self.low[boxes, span], self.high[boxes, span], states[index]
                )
            if lines.intercept is not None:
                constant[:] += np.vecdot(weights, lines.intercept)
            negative = np.minimum(weights, 0.0)
            constant[:] += np.vecdot(negative, lines.extra_intercept)
            negative *= lines.extra_slope
            negative += weights * lines.slope
            return negative

        return self.network.pull_back(terms, constant, slopes)

    def _tighten(self, index: int, low: Array, high: Array, boxes: Array, units: Array) -> None:
        """Bound each pre-activation `units[r]` of a layer on box `boxes[r]`, from below and from above."""
        count, twice = len(units), np.tile(boxes, 2)
        signs = np.zeros((2 * count, low.shape[1]))
        signs[np.arange(2 * count), np.tile(units, 2)] = np.repeat([1.0, -1.0], count)
        slopes, constant = self.pre_activation_planes(index, signs, twice)
        least = self.minimum(slopes, constant, twice)
        if self.input_shares.size:
            swing = (abs(slopes[:count]) + abs(slopes[count:])) * self.radius[boxes]
            shares = self.input_shares[:, self.network.unit_spans[index]]
            shares[boxes, units] = swing / (swing.sum(axis=1, keepdims=True) + 1e-300)
        low[boxes, units] = np.fmax(low[boxes, units], least[:count])
        high[boxes, units] = np.fmin(high[boxes, units], -least[count:])


class Bounds:
    """Bounds over one box: `lower` and `upper` per value, and `low` and `high` per pre-activation.

    The box may be infinite; whatever depends on an unbounded input gets interval bounds only.
    """

    def __init__(self, network: Network, lower: Array, upper: Array, known: Interval | None = None) -> None:
        self.network = network
        self.lower = np.append(lower, np.zeros(network.n_units))
        self.upper = np.append(upper, np.zeros(network.n_units))
        self.low, self.high = known or (np.full(network.n_units, -np.inf), np.full(network.n_units, np.inf))
        self._intervals()
        self.relaxation = None
        if np.isfinite([self.lower, self.upper]).all():  # else a unit has a pole, or an input no bound
            self.relaxation = Relaxation(network, lower[None], upper[None], (self.low[None], self.high[None]))
            self._intervals()

    @property
    def on(self) -> Array:
        """Which units equal their first piece on the whole box."""
        return (self.low >= -self._ties) & self.network.is_kinked

    @property
    def off(self) -> Array:
        """Which other units equal their second piece."""
        return (self.high <= self._ties) & (self.low < -self._ties) & self.network.is_kinked

    @property
    def unstable(self) -> Array:
        return ((self.low < -self._ties) & (self.high > self._ties)) | ~self.network.is_kinked

    def logits(self) -> tuple[Array, Array]:
        """Bounds on the logits."""
        low, high = self.network.output.interval(self.lower, self.upper)
        count = self.network.n_logits
        if self.relaxation is None or count * max(count, self.network.n_values) > BATCH_ENTRIES:
            return low, high
        least, most = self.relaxation.logits()
        return np.maximum(low, least[0]), np.minimum(high, most[0])

    @cached_property
    def _ties(self) -> Array:
        """How far each pre-activation may cross zero, and the unit still count as stable.

        It is at most `TIE`, and less where that much could move a logit by `TIE` of its range.
        """
        network, crossing = self.network, np.minimum(-self.low, self.high)
        if not ((crossing > 0) & (crossing <= TIE)).any():
            return np.zeros(network.n_units)
        low, high = network.output.interval(self.lower, self.upper)
        ranges = high - low + 1e-4 * np.maximum(-low, high) + 1e-150  # the second term is for a point
        effect = abs(network.output.matrix(network.n_values)).T @ (1 / ranges)
        for layer, span in zip(network.layers[::-1], network.spans[::-1], strict=True):
            effect += sum(abs(rows.matrix(network.n_values)).T @ effect[span] for rows in layer.pieces)
        return TIE / np.maximum(effect[network.n_inputs :], 1.0)

    def _intervals(self) -> None:
        network, box = self.network, (self.lower, self.upper)
        for layer, span, units in zip(network.layers, network.spans, network.unit_spans, strict=True):
            least, most = layer.pre_activation.interval(*box)
            low = self.low[units] = np.maximum(self.low[units], least)
            high = self.high[units] = np.minimum(self.high[units], most)
            pieces = [rows.interval(*box) for rows in layer.pieces]
            self.lower[span], self.upper[span] = layer.operation.interval(pieces, low, high)


def logit_bounds(network: Network, lower: Array, upper: Array, deadline: Deadline = NEVER) -> Interval:
    """Bounds on the logits over many boxes, a row each. Those not reached by the deadline are looser."""
    boxes, which = np.unique(np.hstack([lower, upper]), axis=0, return_inverse=True)
    lower, upper = np.hsplit(boxes, 2)
    hull = Bounds(network, lower.min(axis=0), upper.max(axis=0))
    least, most = (np.tile(end, (len(boxes), 1)) for end in hull.logits())
    step = min(1024, BATCH_ENTRIES // (2 * network.n_logits * max(network.n_logits, network.n_values)))
    if len(boxes) <= FEW_BOXES or hull.relaxation is None or not step:
        step = 1
    for start in range(0, len(boxes) if len(boxes) > 1 else 0, step):
        if not deadline.left:
            break
        at = slice(start, start + step)
        if step == 1:
            low, high = Bounds(network, lower[start], upper[start]).logits()
        else:
            low, high = (np.tile(end, (len(boxes[at]), 1)) for end in (hull.low, hull.high))
            low, high = Relaxation(network, lower[at], upper[at], (low, high)).logits()
        least[at], most[at] = np.maximum(least[at], low), np.minimum(most[at], high)
    return least[which.ravel()], most[which.ravel()]
