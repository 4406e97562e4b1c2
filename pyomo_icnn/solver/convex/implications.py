"""The bounds that one binary's value puts on other columns, and the cuts that mix them.

A unit that is off gives no power, so by its ramp limits it can give little in the hours around. Such bounds
follow from rows of two columns. Let x <= u[j] hold when the binary term f[j] is 0, with u rising to the
bound that x always has. Any choice among them gives a mixing cut (Günlük and Pochet, 2001):

    x <= u[first] + the sum over the chosen j of (u[the next chosen] - u[j]) * f[j].

An *end* is a column with a sign, numbered 2 * column for x and 2 * column + 1 for -x.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from ...backends import Program, Rows
from ...network import Affine, Array
from ..search.tables import places, table

HOPS = 6  # rows between a binary and a column that it bounds
MAX_PER_END = 12
DEPTH = 1e-3


class Implied(NamedTuple):
    """`ends[i] <= limits[i]` whenever the binary end `causes[i]` is at its least."""

    causes: Array
    ends: Array
    limits: Array


def binaries(program: Program) -> Array:
    """Which columns are integers between 0 and 1."""
    return program.integer & (program.lower == 0) & (program.upper == 1)


def implied_bounds(program: Program, hops: int = HOPS) -> Implied:
    """The bounds that each value of each binary implies through at most so many rows, the tightest first."""
    body, ceiling = program.rows[np.diff(program.rows.body.weight.indptr) == 2].at_most()
    pairs, weights = body.weight.indices.reshape(-1, 2), body.weight.data.reshape(-1, 2)
    # Each row, read both ways: target <= offset + gain * source.
    targets, sources = (2 * pairs + (weights < 0)).ravel(), (2 * pairs + (weights > 0))[:, ::-1].ravel()
    gains, offsets = (
        abs(weights[:, ::-1] / weights).ravel(),
        ((ceiling - body.bias)[:, None] / abs(weights)).ravel(),
    )
    is_binary, always = binaries(program).repeat(2), _end_bounds(program)
    rows = np.flatnonzero(~is_binary[targets])
    rows = rows[np.argsort(sources[rows], kind="stable")]
    starts = np.searchsorted(sources[rows], np.arange(len(always) + 1))

    causes = np.flatnonzero(is_binary)
    known = fresh = Implied(causes, causes, always[causes] - 1)
    for _ in range(hops):
        counts = starts[fresh.ends + 1] - starts[fresh.ends]
        at = np.arange(len(counts)).repeat(counts)
        row = rows[starts[fresh.ends][at] + np.arange(len(at)) - (counts.cumsum() - counts)[at]]
        found = Implied(fresh.causes[at], targets[row], offsets[row] + gains[row] * fresh.limits[at])
        both = Implied(*map(np.append, known, found))
        kept = _tightest(both)
        kept = kept[both.limits[kept] < always[both.ends[kept]] - DEPTH]
        known, fresh = (Implied(*(part[i] for part in both)) for i in (kept, kept[kept >= len(known.ends)]))
    return Implied(*(part[~is_binary[known.ends]] for part in known))


def switches(program: Program) -> tuple[Array, Array, Array]:
    """Per column: a binary that can fix it, or -1; the value at which it does; and where it fixes it."""
    (causes, ends, limits), always = implied_bounds(program, hops=1), _end_bounds(program)
    pairs, pair = np.unique([ends // 2, causes], axis=1, return_inverse=True)
    bounds = always.reshape(-1, 2)[pairs[0]]
    bounds[pair.ravel(), ends % 2] = limits
    fixes = abs(bounds.sum(axis=1)) <= 1e-10
    (column, cause), found = pairs[:, fixes], np.zeros((2, program.width))
    switch = np.full(program.width, -1)
    switch[column], found[0, column], found[1, column] = cause // 2, cause % 2, bounds[fixes, 0]
    return switch, found[0], found[1]


class Mixing:
    """The ends that several binaries bound, as tables with the tightest bound first."""

    def __init__(self, program: Program, box: tuple[Array, Array]) -> None:
        implied = implied_bounds(program)
        always = np.column_stack([box[1], -box[0]]).ravel()
        useful = (implied.limits < always[implied.ends]) & np.isfinite(always[implied.ends])
        useful &= np.bincount(implied.ends[useful], minlength=len(always))[implied.ends] > 1
        self.ends, owners = np.unique(implied.ends[useful], return_inverse=True)
        items = table(owners, len(self.ends))
        self.causes = np.append(implied.causes[useful], 0)[items]
        limits = np.minimum(np.append(implied.limits[useful], np.inf)[items], always[self.ends, None])
        self.levels = np.column_stack([limits, always[self.ends]])

    def cuts(self, point: Array) -> Rows:
        """The deepest cut of each end, where the point breaks it."""
        signs, steps = 1 - 2 * (self.causes % 2), np.diff(self.levels, axis=1)
        terms = self.causes % 2 + signs * point[self.causes // 2]
        # Each step from one level to the next is charged to the least term so far.
        is_least = terms <= np.minimum.accumulate(terms, axis=1)
        chosen = np.maximum.accumulate(is_least * np.arange(terms.shape[1]), axis=1)
        causes = np.take_along_axis(self.causes, chosen, 1)
        weights = np.column_stack([1 - 2 * (self.ends % 2), steps * (2 * (causes % 2) - 1)])
        columns = np.column_stack([self.ends, causes]) // 2
        ceilings = self.levels[:, 0] + np.vecdot(steps, causes % 2)
        broken = np.vecdot(weights, point[columns]) - ceilings > DEPTH
        entries = np.indices(weights[broken].shape)[0].ravel(), columns[broken].ravel()
        weight = coo_array((weights[broken].ravel(), entries), shape=(broken.sum(), len(point))).tocsr()
        weight.eliminate_zeros()
        return Rows(Affine(weight, np.zeros(broken.sum())), np.full(broken.sum(), -np.inf), ceilings[broken])


def _end_bounds(program: Program) -> Array:
    return np.column_stack([program.upper, -program.lower]).ravel()


def _tightest(implied: Implied) -> Array:
    """The places of each end's few tightest bounds, one for each cause, by end and then by limit."""
    order = np.lexsort((implied.limits, implied.ends))
    keys = implied.ends[order].astype(np.int64) * (implied.causes.max(initial=0) + 1) + implied.causes[order]
    order = order[np.sort(np.unique(keys, return_index=True)[1])]
    return order[places(implied.ends[order]) < MAX_PER_END]
