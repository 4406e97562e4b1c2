"""Planes around a network over boxes, by backward linear relaxation (CROWN: Zhang et al., 2018).

Each unit is f(a) plus a linear part, where a is its pre-activation. Between bounds on a, the operation gives
a line under f and a line over it. To bound a linear function of the units from below, walk back through
the layers, and put the lower line in place of f where its weight is positive and the upper line where it is
negative. That leaves a plane over the inputs, whose least value is at a corner of the box. The bounds on
each layer's pre-activations are found in the same way, from the lines of the layers before it.

A unit is *unstable* while f is not linear between its bounds.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .affine import Array, BatchedAffine
from .network import BATCH_ENTRIES, Network
from .operations import HUGE, Interval, Lines

MAX_WORK = 3e9  # multiplications for one layer's backward bounds; past this, it keeps its intervals
CHUNK_ENTRIES, FEWEST_ROWS = 1 << 13, 128  # of a backward pass: small enough for the cache, yet worth a call
FEW_BOXES = 8


class Relaxation:
    """Lines around every unit, over each of a batch of boxes.

    Args:
        network: The network.
        lower, upper: The finite boxes, a row each.
        known: Bounds that hold on the pre-activations, such as those of an enclosing box, with shape
            (boxes, units). They are tightened in place, as `low` and `high`. Those of a stable maximum
            need only have the right sign.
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
        self._intervals = [(lower, upper)]  # of each group of values, as far as they have been needed
        self._varying, work = np.flatnonzero(self.radius.any(axis=0)), 0
        for index, (layer, span) in enumerate(zip(network.layers, network.unit_spans, strict=True)):
            low, high = self.low[:, span], self.high[:, span]
            work += layer.arguments[0].weight.nnz
            self._tighten(index, low, high, work)
            self.lines.append(layer.operation.lines(low, high))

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
        if self.network.is_piecewise_linear:
            return least[:, 0], -least[:, 1]
        low, high = self._interval(self.network.batched_output)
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

    def _tighten(self, index: int, low: Array, high: Array, work: int) -> None:
        """Tighten the bounds on a layer's unstable pre-activations, by the cheapest of equal ways."""
        network, rows, count = self.network, self.network.batched[index].pre_activation, len(low)
        is_first = rows.parts.keys() <= {0}
        unstable = network.layers[index].operation.is_unstable(low, high)
        if not (is_first or network.is_piecewise_linear):
            _narrow(low, high, *self._interval(rows), unstable)
        each = np.count_nonzero(unstable) / max(count, 1)
        if not each:
            return
        if is_first:
            sizes: Any = abs(rows.parts[0]) if rows.parts else np.zeros((low.shape[1], network.n_inputs))
            middle, swing = rows([self.centre]), self.radius @ sizes.T
            _narrow(low, high, middle - swing, middle + swing, unstable)
            if self.input_shares.size:
                self._attribute(index, (sizes.toarray() if issparse(sizes) else sizes).T[self._varying])
        elif (
            count >= FEW_BOXES
            and (second := network.second_layers[index])
            and second.is_cheaper(len(self._varying), each)
        ):
            least, most, sizes = second.bounds(self.lines, self.centre, self.radius, self._varying)
            _narrow(low, high, least, most, unstable)
            if self.input_shares.size:
                self._attribute(index, sizes[0] + sizes[1])
        elif each * work <= MAX_WORK:
            boxes, units = np.nonzero(unstable)
            step = max(
                CHUNK_ENTRIES // network.widest, min(FEWEST_ROWS, BATCH_ENTRIES // network.n_values), 1
            )
            for start in range(0, len(boxes), step):
                self._backward(index, low, high, boxes[start : start + step], units[start : start + step])

    def _backward(self, index: int, low: Array, high: Array, boxes: Array, units: Array) -> None:
        """Bound each pre-activation `units[r]` of a layer on box `boxes[r]`, from below and from above."""
        count, twice = len(units), np.concatenate([boxes, boxes])
        slopes, constant = self._planes(*self.network.batched[index].pre_activation.signed_rows(units), twice)
        least = self.minimum(slopes, constant, twice)
        if self.input_shares.size:
            swing = (abs(slopes[:count]) + abs(slopes[count:])) * self.radius[boxes]
            shares = self.input_shares[:, self.network.unit_spans[index]]
            shares[boxes, units] = swing / (swing.sum(axis=1, keepdims=True) + 1e-300)
        low[boxes, units] = np.fmax(low[boxes, units], least[:count])
        high[boxes, units] = np.fmin(high[boxes, units], -least[count:])

    def _attribute(self, index: int, sizes: Array) -> None:
        """Record a layer's shares, from the sizes of its slopes, by varying input and then by unit."""
        swing = sizes * self.radius[:, self._varying, None]
        swing /= swing.sum(axis=1, keepdims=True) + 1e-300
        self.input_shares[:, self.network.unit_spans[index], self._varying] = swing.swapaxes(1, 2)

    def _interval(self, rows: BatchedAffine) -> Interval:
        """Interval arithmetic, which may know more than lines do: tanh is below 1, and a square above 0."""
        for index in range(len(self._intervals) - 1, max(rows.parts, default=0)):
            layer, span = self.network.batched[index], self.network.unit_spans[index]
            low, high = self.low[:, span], self.high[:, span]
            pieces = [(low, high)] if len(layer.pieces) == 1 else list(map(self._interval, layer.pieces))
            if layer.operation.is_piecewise_linear:
                unstable = layer.operation.is_unstable(low, high)
                low, high = np.where(unstable, low, -np.inf), np.where(unstable, high, np.inf)
            least, most = layer.operation.interval(pieces, low, high)
            self._intervals.append((np.maximum(least, -HUGE), np.minimum(most, HUGE)))
        return rows.interval(self._intervals)


def _narrow(low: Array, high: Array, least: Array, most: Array, where: Array | bool = True) -> None:
    if where is not True and not np.all(where):
        least, most = np.where(where, least, low), np.where(where, most, high)
    np.fmax(low, least, out=low)
    np.fmin(high, most, out=high)
