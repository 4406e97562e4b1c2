"""Bounds on every value of a network over one box, and on its logits over many."""

from functools import cached_property

import numpy as np

from ..deadline import NEVER, Deadline
from .affine import Array
from .network import BATCH_ENTRIES, Network
from .operations import Interval
from .relaxation import FEW_BOXES, Relaxation

TIE = 1e-11  # a kink that moves no logit by this share of its range is rounding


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
