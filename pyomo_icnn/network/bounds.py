"""Bounds on a network over boxes, by backward linear relaxation (CROWN: Zhang et al., 2018).

All functions work on a batch of boxes. The bounds of a unit are those of its *gap*, first piece minus
second: arrays of shape (boxes, units). A unit is *open* while its gap can have either sign.
"""

import numpy as np

from .affine import Array
from .network import BATCH_ENTRIES, Network

TIE = 1e-11  # a gap that crosses zero by less than this is rounding
STEEP = 4.0  # the line under an open unit turns from flat to steep this much faster than its chord
MAX_WORK = 3e9  # multiplications for one layer's backward bounds; past this, it keeps its intervals


class Relaxation:
    """Linear bounds on every unit over each of a batch of boxes.

    `gaps` are bounds known to hold, such as those of an enclosing box; they are tightened in place.
    With `blame`, it records for each open unit the share of its gap's range that each input causes.
    """

    def __init__(
        self, network: Network, lower: Array, upper: Array, gaps: tuple[Array, Array], *, blame: bool = False
    ) -> None:
        self.network = network
        self.centre, self.radius = (upper + lower) / 2, (upper - lower) / 2
        self.low, self.high = gaps
        self.lines: list[tuple[Array, Array, Array]] = []
        self.blame = np.zeros((*self.low.shape, network.n_inputs * blame))
        work = 0
        for index, (layer, units) in enumerate(zip(network.layers, network.unit_spans, strict=True)):
            low, high = self.low[:, units], self.high[:, units]
            boxes, opened = np.nonzero((low < 0) & (high > 0))
            work += layer.first.weight.nnz
            if len(boxes) * work <= MAX_WORK * len(lower):
                step = max(1, min(512, BATCH_ENTRIES // network.n_values))
                for start in range(0, len(boxes), step):
                    self._tighten(index, low, high, boxes[start : start + step], opened[start : start + step])
            chord, shift = upper_line(low, high)
            below = (0.5 + STEEP * (chord - 0.5)).clip(0, 1)
            self.lines.append((below, chord - below, shift))

    def planes(self, weights: Array, boxes: Array, at: Array | None = None) -> tuple[Array, Array]:
        """Slopes and constants of planes that lie under `weights[r] @ logits` on box `boxes[r]`.

        With points `at`, the lines under the units of plane r touch them at `at[r]`.
        """
        terms: dict[int, Array] = {}
        constant = self.network.batched_output.pull_back(weights, terms)
        return self._planes(terms, constant, boxes, None if at is None else self.network.forward(at)[1])

    def gap_planes(self, index: int, weights: Array, boxes: Array) -> tuple[Array, Array]:
        """The same, for `weights[r] @ gaps` of one layer."""
        terms: dict[int, Array] = {}
        constant = self.network.batched[index].pull_back(0.0, weights, terms)
        return self._planes(terms, constant, boxes)

    def minimum(self, slopes: Array, constant: Array, boxes: Array) -> Array:
        """The least value of each plane on its box."""
        return constant + np.vecdot(slopes, self.centre[boxes]) - np.vecdot(abs(slopes), self.radius[boxes])

    def _planes(
        self, terms: dict[int, Array], constant: Array, boxes: Array, on: list[Array] | None = None
    ) -> tuple[Array, Array]:
        def share(index: int, total: Array) -> Array:
            below, extra, shift = (line.take(boxes, axis=0) for line in self.lines[index])
            if on is not None:
                turn = (on[index] - below) * (shift > 0)
                below, extra = below + turn, extra - turn
            negative = np.minimum(total, 0.0)
            constant[:] += np.vecdot(negative, shift)
            negative *= extra
            negative += total * below
            return negative

        return self.network.pull_back(terms, constant, share)

    def _tighten(self, index: int, low: Array, high: Array, boxes: Array, units: Array) -> None:
        count, twice = len(units), np.tile(boxes, 2)
        signs = np.zeros((2 * count, low.shape[1]))
        signs[np.arange(2 * count), np.tile(units, 2)] = np.repeat([1.0, -1.0], count)
        slopes, constant = self.gap_planes(index, signs, twice)
        least = self.minimum(slopes, constant, twice)
        if self.blame.size:
            swing = (abs(slopes[:count]) + abs(slopes[count:])) * self.radius[boxes]
            units_here = self.blame[:, self.network.unit_spans[index]]
            units_here[boxes, units] = swing / (swing.sum(axis=1, keepdims=True) + 1e-300)
        low[boxes, units] = np.maximum(low[boxes, units], least[:count])
        high[boxes, units] = np.minimum(high[boxes, units], -least[count:])


def upper_line(low: Array, high: Array) -> tuple[Array, Array]:
    """Slope and shift of the chord over relu(gap). It is exact for a unit that is not open."""
    above, under = np.maximum(high, 0.0), np.maximum(-low, 0.0)
    slope = above / np.maximum(above + under, np.finfo(above.dtype).tiny)
    return slope, slope * under


class Bounds:
    """Bounds over one box: `lower` and `upper` per value, and `low` and `high` per unit's gap.

    The box may be infinite; whatever depends on an unbounded input gets interval bounds only.
    """

    def __init__(
        self, network: Network, lower: Array, upper: Array, gaps: tuple[Array, Array] | None = None
    ) -> None:
        self.network = network
        self.lower = np.append(lower, np.zeros(network.n_units))
        self.upper = np.append(upper, np.zeros(network.n_units))
        self.low, self.high = gaps or (np.full(network.n_units, -np.inf), np.full(network.n_units, np.inf))
        self._intervals()
        self.relaxation = None
        if np.isfinite([self.lower, self.upper]).all():
            self.relaxation = Relaxation(network, lower[None], upper[None], (self.low[None], self.high[None]))
            self._intervals()

    @property
    def on(self) -> Array:
        return self.low >= -TIE

    @property
    def off(self) -> Array:
        return (self.high <= TIE) & ~self.on

    @property
    def open(self) -> Array:
        return (self.low < -TIE) & (self.high > TIE)

    def logits(self) -> tuple[Array, Array]:
        """Bounds on the logits."""
        low, high = self.network.output.interval(self.lower, self.upper)
        count = self.network.n_logits
        if self.relaxation is None or count * max(count, self.network.n_values) > BATCH_ENTRIES:
            return low, high
        boxes = np.zeros(2 * count, dtype=int)
        planes = self.relaxation.planes(np.vstack([np.eye(count), -np.eye(count)]), boxes)
        least = self.relaxation.minimum(*planes, boxes)
        return np.maximum(low, least[:count]), np.minimum(high, -least[count:])

    def _intervals(self) -> None:
        network = self.network
        for layer, span, units in zip(network.layers, network.spans, network.unit_spans, strict=True):
            first, second, gap = (
                rows.interval(self.lower, self.upper) for rows in (layer.first, layer.second, layer.gap)
            )
            low = self.low[units] = np.maximum(self.low[units], gap[0])
            high = self.high[units] = np.minimum(self.high[units], gap[1])
            # A unit is at least each piece, and is its second piece plus relu(gap).
            self.lower[span] = np.maximum(first[0], second[0] + np.maximum(low, 0))
            self.upper[span] = np.minimum(np.maximum(first[1], second[1]), second[1] + np.maximum(high, 0))
