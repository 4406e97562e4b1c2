"""The maximum of two affine pieces, of which every piecewise-linear activation is made."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ..affine import Affine, Array
from .operation import Interval, Lines, Operation

STEEP = 4.0  # the line under an unstable unit turns from flat to steep this much faster than its chord


class Maximum(Operation):
    """`max(first, second)`, of the arguments `first` and `rest`, where `second = slope * first + rest`.

    ReLU has slope 0, leaky ReLU a slope below 1, and abs a slope of -1. Any other maximum has slope 0
    and its second piece in `rest`; a maximum of many is a tree of these. A `rest` of None is zero.

    The pre-activation is `first - second`, so a unit is `relu(pre-activation) + second`. It is *on* where
    its pre-activation is positive, and which units are on is the state.
    """

    curvature = "convex"
    monotonicity = 1
    is_piecewise_linear = True
    is_homogeneous = True

    def __init__(self, slope: Array) -> None:
        self.slope, self.leaks = slope, bool(slope.any())

    def second(self, first: Array, rest: Array | None = None) -> Array | float:
        if not self.leaks:
            return 0.0 if rest is None else rest
        return first * self.slope if rest is None else first * self.slope + rest

    def forward(self, first: Array, rest: Array | None = None) -> tuple[Array, Array]:  # type: ignore[override]
        second = self.second(first, rest)
        on = first > second
        return np.maximum(first, second, out=first), on

    def on_piece(self, on: Array, first: Array, rest: Array | None = None) -> tuple[Array, Array]:  # type: ignore[override]
        second = self.second(first, rest)
        return np.where(on, first, second), first - second

    def tangent(self, state: Array, weights: Array, constant: Array) -> Array:
        return weights * state

    def on_arguments(self, on_units: Array | float, on_pre_activations: Array) -> Iterator[Array]:
        on_first = on_pre_activations
        yield on_first + (on_units - on_first) * self.slope if self.leaks else on_first
        yield on_units - on_first

    def pieces(self, first: Affine, rest: Affine) -> tuple[Affine, Affine]:  # type: ignore[override]
        return first, first.scaled(self.slope) + rest if self.leaks else rest

    def pre_activation(self, first: Affine, second: Affine) -> Affine:  # type: ignore[override]
        return first - second

    def interval(self, pieces: Sequence[Interval], low: Array, high: Array) -> Interval:
        """A unit is the larger piece, and is also the second piece plus relu(pre-activation)."""
        first, second = pieces
        least = np.maximum(first[0], second[0] + np.maximum(low, 0))
        return least, np.minimum(np.maximum(first[1], second[1]), second[1] + np.maximum(high, 0))

    def is_unstable(self, low: Array, high: Array) -> Array:
        return (low < 0) & (high > 0)

    def lines(self, low: Array, high: Array) -> Lines:
        """The chord over relu, and a line through its kink under it. Both are exact for a stable unit."""
        above, below = np.maximum(high, 0.0), np.maximum(-low, 0.0)
        chord = above / np.maximum(above + below, np.finfo(above.dtype).tiny)
        slope = (0.5 + STEEP * (chord - 0.5)).clip(0, 1)
        return Lines(slope, None, chord - slope, chord * below)

    def touching(self, lines: Lines, state: Array) -> Lines:
        turn = (state - lines.slope) * (lines.extra_intercept > 0)
        return Lines(lines.slope + turn, None, lines.extra_slope - turn, lines.extra_intercept)

    @property
    def kind(self) -> Hashable:
        return Maximum

    def __getitem__(self, units: Array) -> "Maximum":
        return Maximum(self.slope[units])

    def joined(self, others: Sequence["Maximum"]) -> "Maximum":
        return Maximum(np.concatenate([part.slope for part in (self, *others)]))
