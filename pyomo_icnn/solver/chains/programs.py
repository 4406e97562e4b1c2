"""Periods as linear programs: exactly near a point, or relaxed over a box. And such programs in a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from ...backends import Program, Rows
from ...network import Affine, Array, Bounds, Network
from ...network.affine import BatchedAffine
from ...network.operations import Operation
from .period import Period, as_affine

RADIUS = 1e-3  # of the LP around a point, for networks that are not piecewise linear
TANGENTS = 3  # pairs of lines around a smooth unit


@dataclass(frozen=True, eq=False)
class PeriodLP:
    """Functions that are 0, functions that are at most 0, and a box: over `v` and any inner columns."""

    period: Period
    equations: Array
    inequalities: Array
    lower: Array
    upper: Array

    @cached_property
    def functions(self) -> Affine:
        """The equations, and then the inequalities."""
        both = np.vstack([self.equations, self.inequalities])
        both /= np.maximum(abs(both[:, :-1]).max(axis=1, keepdims=True, initial=0.0), 1e-6)
        return as_affine(both)


@dataclass(frozen=True, eq=False)
class RelaxedLP(PeriodLP):
    """With an inner column for f(pre-activation) of each `unstable` unit, and those `pre_activations`."""

    unstable: Array
    pre_activations: Array


def linked(parts: Sequence[PeriodLP]) -> tuple[Program, list[Array]]:
    """The LPs of consecutive periods as one, and the columns of each.

    The first rows are the state equations, `state - next state of the period before = 0`. The first
    columns are `v` of each period in turn, and the inner columns follow.
    """
    outer = [len(part.period.lower) for part in parts]
    inner = [len(part.lower) - count for part, count in zip(parts, outer, strict=True)]
    ranges = np.split(np.arange(width := sum(outer + inner)), np.cumsum(outer + inner))
    columns = [np.append(ranges[index], ranges[len(parts) + index]) for index in range(len(parts))]
    links = [
        (before.period.state_equations, np.append(ranges[index], ranges[index + 1][part.period.state]))
        for index, (before, part) in enumerate(pairwise(parts))
    ]
    body = _stacked([*links, *((part.functions, at) for part, at in zip(parts, columns, strict=True))], width)
    floors = [np.repeat([0.0, -np.inf], [len(part.equations), len(part.inequalities)]) for part in parts]
    floor = np.concatenate([np.zeros(sum(len(link) for link, _ in links)), *floors])
    lower, upper = np.zeros((2, width))
    for part, at in zip(parts, columns, strict=True):
        lower[at], upper[at] = part.lower, part.upper
    return Program(Rows(body, floor, np.zeros(len(body))), lower, upper, np.zeros(width, bool)), columns


def region_lp(period: Period, v: Array) -> PeriodLP:
    """The period in the linear region of `v`, with its integers fixed."""
    network, x, count = period.network, v[None, period.x], period.network.n_logits
    at_x, radius = np.append(np.arange(period.x.stop), -1), np.full(len(v), np.inf)
    tangents, walls = np.zeros((count, len(v) + 1)), np.zeros((0, len(v) + 1))
    tangents[:, at_x] = np.column_stack(
        network.linearise(network.forward(x.repeat(count, 0))[1], np.eye(count))
    )
    tangents[:, period.results] = -np.eye(count)
    if network.is_kinked.all():
        on, walls = network.pattern(x), np.zeros((network.n_units, len(v) + 1))
        walls[:, at_x] = network.regions(on)[0][0] * np.where(on[0], -1.0, 1.0)[:, None]
    else:
        radius[period.actions] = RADIUS
    radius[period.integer] = 0.0
    lower, upper = (np.clip(v + sign * radius, period.lower, period.upper) for sign in (-1, 1))
    lower[period.state], upper[period.state] = -np.inf, np.inf  # the period before has the same bounds
    return PeriodLP(period, tangents, np.vstack([period.rows, walls]), lower, upper)


def relaxed_lp(period: Period, lower: Array, upper: Array, bounds: Bounds) -> RelaxedLP:
    """The period over a box, with each unstable unit between its lines. Smooth units count as unstable."""
    network, size = period.network, len(lower)
    is_unstable = ((bounds.low < 0) & (bounds.high > 0)) | ~network.is_kinked
    unstable = np.flatnonzero(is_unstable)
    functions = _over_unstable_units(network, is_unstable, bounds.low >= 0)
    pre_activations, logits = np.split(_widened(functions, period.x.stop, size), [len(unstable)])
    logits[:, period.results] -= np.eye(len(logits))
    inner = np.eye(len(unstable), logits.shape[1], size)
    rows = [_widened(period.rows, size, size + len(unstable))]
    for layer, span in zip(network.layers, network.unit_spans, strict=True):
        own, ends = (unstable >= span.start) & (unstable < span.stop), (bounds.low, bounds.high)
        low, high = (end[None, unstable[own]] for end in ends)
        rows += _between_lines(layer.operation, low, high, pre_activations[own], inner[own])
    floor = np.where(network.is_kinked[unstable], 0.0, -np.inf)
    box = np.append(lower, floor), np.append(upper, np.full(len(unstable), np.inf))
    return RelaxedLP(period, logits, np.vstack(rows), *box, unstable, pre_activations)


def _over_unstable_units(network: Network, is_unstable: Array, is_on: Array) -> Array:
    """The unstable units' pre-activations and the logits, over the inputs and f of those pre-activations."""
    wanted = Affine.stack([network.pre_activations[is_unstable], network.output])
    terms: dict[int, Array] = {}
    constant = BatchedAffine(wanted, network.starts).pull_back(np.eye(len(wanted)), terms)
    on_units = np.zeros((len(wanted), network.n_units))

    def slopes(index: int, weights: Array) -> Array:
        span = network.unit_spans[index]
        on_units[:, span] = weights
        return weights * (is_on & ~is_unstable)[span]

    on_inputs, constant = network.pull_back(terms, constant, slopes)
    return np.column_stack([on_inputs, on_units[:, is_unstable], constant])


def _between_lines(operation: Operation, low: Array, high: Array, a: Array, f: Array) -> list[Array]:
    """Functions that are at most 0 if `f` is the operation's value at the pre-activations `a`."""

    def line(slope: Array, intercept: Array) -> Array:
        return operation.spread(np.eye(len(a))) @ (slope.T * a + intercept.T * np.eye(len(a.T))[-1])

    lines, rows = operation.lines(low, high), []
    if operation.is_piecewise_linear:
        return [a - f, f - line(lines.slope + lines.extra_slope, lines.extra_intercept)]
    for share in np.linspace(0, 1, TANGENTS):
        near = operation.touching(lines, low, high, low + share * (high - low))
        intercept = np.zeros_like(low) if near.intercept is None else near.intercept
        over = line(near.slope + near.extra_slope, intercept + near.extra_intercept)
        rows += [line(near.slope, intercept) - f, f - over]
    return rows


def _widened(functions: Array, start: int, stop: int) -> Array:
    """With zeros as the columns from `start` to `stop`."""
    return np.hstack([functions[:, :start], np.zeros((len(functions), stop - start)), functions[:, start:]])


def _stacked(parts: list[tuple[Affine, Array]], width: int) -> Affine:
    """Functions, each over its own list of columns."""
    data = np.concatenate([rows.weight.data for rows, _ in parts])
    indices = np.concatenate([columns[rows.weight.indices] for rows, columns in parts])
    starts = np.concatenate([[0], *(np.diff(rows.weight.indptr) for rows, _ in parts)]).cumsum()
    bias = np.concatenate([rows.bias for rows, _ in parts])
    return Affine(csr_array((data, indices, starts), shape=(len(bias), width)), bias)
