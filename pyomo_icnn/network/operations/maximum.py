"""The maximum of two affine pieces, of which every piecewise-linear activation is made."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from ..affine import Affine, Array
from .operation import Interval, Lines, Operation
from .rows import Draft, Kinks, UnitTerms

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

    def linear_part(self, first: Affine, second: Affine) -> Affine:  # type: ignore[override]
        return second

    def interval(self, pieces: Sequence[Interval], low: Array, high: Array) -> Interval:
        """A unit is the larger piece, and is also the second piece plus relu(pre-activation)."""
        first, second = pieces
        least = np.maximum(first[0], second[0] + np.maximum(low, 0))
        return least, np.minimum(np.maximum(first[1], second[1]), second[1] + np.maximum(high, 0))

    def least(self, first: Affine, rest: Affine) -> Array:  # type: ignore[override]
        """Two pieces that slope opposite ways are lowest where they meet."""
        has_floor = (self.slope <= 0) & ~rest.varies
        return np.where(has_floor, rest.bias / (1 - np.minimum(self.slope, 0)), -np.inf)

    def is_unstable(self, low: Array, high: Array) -> Array:
        return (low < 0) & (high > 0)

    def lines(self, low: Array, high: Array) -> Lines:
        """The chord over relu, and a line through its kink under it. Both are exact for a stable unit."""
        above, below = np.maximum(high, 0.0), np.maximum(-low, 0.0)
        chord = above / np.maximum(above + below, np.finfo(above.dtype).tiny)
        slope = (0.5 + STEEP * (chord - 0.5)).clip(0, 1)
        return Lines(slope, None, chord - slope, chord * below)

    def touching(self, lines: Lines, low: Array, high: Array, state: Array) -> Lines:
        turn = (state - lines.slope) * (lines.extra_intercept > 0)
        return Lines(lines.slope + turn, None, lines.extra_slope - turn, lines.extra_intercept)

    def write_rows(self, draft: Draft, terms: UnitTerms) -> None:
        """With p = z - first and q = z - second, and a pre-activation in [-Mp, Mq]:

            stable:      p = 0 if it is on, and q = 0 if it is off
            lower side:  p >= 0 and q >= 0
            upper side:  p <= Mp (1 - b) and q <= Mq b, for a binary b

        Relaxing b leaves the triangle's chord p / Mp + q / Mq <= 1, with p <= Mp and q <= Mq.
        """
        z, (first, second), at_least, at_most = terms.z, terms.pieces, terms.at_least, terms.at_most
        p, q, floor = z - first, z - second, np.where(at_least, 0.0, -np.inf)

        # A column for p, the slack, lets the weights of the first piece be written only once.
        has_slack = (at_least & (at_most | (self.slope != 0))) | (at_most & draft.relaxed)
        slack = draft.add_columns("slacks", has_slack, floor, -terms.low, p)
        draft.add_rows("first pieces", 0, (p - slack)[has_slack | terms.on], 0)
        if has_slack.any():
            p = p.scaled(~has_slack) + slack
        if (leaky := has_slack & (self.slope != 0)).any():  # second = slope * first, and first = z - p
            q = q.scaled(~leaky) + (z - (z - slack).scaled(self.slope)).scaled(leaky)

        # Where the second piece is constant, q >= 0 is a bound on the unit's column.
        draft.add_floors(q[z.varies & ~second.varies])
        is_column = ~second.varies & (q.bias == 0)
        has_excess = at_most & draft.relaxed & ~is_column
        if has_excess.any():  # a chord needs q as a column too
            excess = draft.add_columns("excesses", has_excess, floor, terms.high, q)
            draft.add_rows("excesses", 0, (q - excess)[has_excess], 0)
            q = q.scaled(~has_excess) + excess
        draft.add_rows("second pieces", 0, q[terms.off], 0)
        draft.add_rows("over first pieces", 0, p[at_least & ~has_slack], np.inf)
        draft.add_rows("over second pieces", 0, q[at_least & second.varies & ~has_excess], np.inf)

        if at_most.any():
            big_m = np.column_stack([-terms.low, terms.high])[at_most]
            write = _write_chords if draft.relaxed else _write_big_m
            draft.kinks = write(draft, terms.units[at_most], p[at_most], q[at_most], big_m)

    @property
    def kind(self) -> Hashable:
        return Maximum

    def __getitem__(self, units: Array) -> "Maximum":
        return Maximum(self.slope[units])

    def joined(self, others: Sequence["Maximum"]) -> "Maximum":
        return Maximum(np.concatenate([part.slope for part in (self, *others)]))


def _write_big_m(draft: Draft, units: Array, p: Affine, q: Affine, big_m: Array) -> Kinks:
    pre_activations = q - p
    b = draft.add_columns("binaries", np.ones(len(units), bool), 0, 1, pre_activations, integer=True)
    rows = [
        draft.add_rows("under first pieces", -np.inf, (p + b.scaled(big_m[:, 0])).shifted(-big_m[:, 0]), 0),
        draft.add_rows("under second pieces", -np.inf, q - b.scaled(big_m[:, 1]), 0),
    ]
    return Kinks(units, pre_activations, big_m, np.column_stack(rows), binaries=b.weight.indices)


def _write_chords(draft: Draft, units: Array, p: Affine, q: Affine, big_m: Array) -> Kinks:
    pairs = np.column_stack([p.weight.indices, q.weight.indices])
    draft.upper[pairs] = np.minimum(draft.upper[pairs], big_m)
    if draft.complementary:
        return Kinks(units, q - p, big_m, pairs[:0, 0], pairs=pairs)
    weights, ceilings = chords(big_m)
    rows = draft.add_rows("chords", -np.inf, Affine.indexed(weights, pairs), ceilings)
    return Kinks(units, q - p, big_m, rows, pairs=pairs)


def chords(big_m: Array) -> tuple[Array, Array]:
    """The weights on p and q, and the ceiling of their sum. A weight too small for solvers is raised."""
    weights = (big_m[..., ::-1] / big_m.sum(axis=-1, keepdims=True)).clip(1e-8)
    return weights, (weights * big_m).max(axis=-1)
