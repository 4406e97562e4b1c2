"""A tree ensemble on a box as mixed-integer rows (after Misic, Operations Research 68, 2020).

Each threshold k inside the box has a binary b_k, shared by all trees, which is 1 if its feature a is to the
right. Each leaf that the box reaches has a weight y_l. With the edges of `thresholds`:

    b_k >= b_(k+1)                                            for neighbours on one feature
    a >= low + sum_k (above_k - above_(k-1)) b_k              and likewise from above
    sum of y over a tree = 1
    sum of y over a tree's leaves that lie left of k  <= 1 - b_k,     and right of k  <= b_k
    output = sum_l value_l y_l

Misic writes the fourth line once for each split, over the leaves below that split. Taking all of a tree's
leaves that lie on one side, whichever split put them there, gives fewer rows and a tighter relaxation
(Kim, Richard and Tawarmalani, 2024). A tree that the box leaves with one feature needs no weights at all:
each of its leaves is the difference of two binaries.
"""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from ..affine import Affine, Array
from ..operations.rows import Draft
from .ensemble import Ensemble, Paths
from .thresholds import Thresholds

FURTHER_ROWS = 12  # a leaf enters at most so many rows beyond that of a split above it, so the size is linear


def write_rows(draft: Draft, ensemble: Ensemble, a: Affine, low: Array, high: Array) -> Affine:
    """Add the columns and rows for the features `a` in a finite box, and return the outputs."""
    paths = ensemble.paths(low, high)
    numbers, cut = np.unique(ensemble.threshold[paths.split], return_inverse=True)
    cuts = ensemble.thresholds[numbers]
    b = _add_binaries(draft, cuts, a, low, high)

    tree, feature = ensemble.tree[paths.leaves], cuts.feature[cut]
    features_of_tree = np.bincount(
        np.unique(tree[paths.leaf] * len(low) + feature) // len(low), None, tree[-1] + 1
    )
    has_weight = features_of_tree[tree] > 1
    y = draft.add_columns("leaves", has_weight, 0, 1, partial(_is_reached, ensemble, a, paths.leaves))
    draft.add_rows("trees", 1, _sums(y, tree, np.arange(len(y)), tree[-1] + 1)[features_of_tree > 1], 1)
    if (kept := has_weight[paths.leaf]).any():
        chain = (tree[paths.leaf] * len(low) + feature) * 2 + paths.side
        _add_splits(draft, b, y, paths.leaf[kept], chain[kept], cut[kept])
    y += _between_binaries(b, paths, cut).scaled(~has_weight)
    return y.mapped(ensemble.values[paths.leaves].T)


def _add_binaries(draft: Draft, cuts: Thresholds, a: Affine, low: Array, high: Array) -> Affine:
    """The first two lines. Each row of the second is divided by its feature's range."""
    feature, each = cuts.feature, np.arange(len(cuts))
    excess = a[feature].shifted(-cuts.boundary)
    b = draft.add_columns("thresholds", each >= 0, 0, 1, excess, integer=not draft.relaxed)
    draft.add_rows("order", 0, b[each[cuts.has_next]] - b[each[cuts.has_next] + 1], np.inf)
    below, above = cuts.edges(low, high)
    rises = above - np.where(np.roll(cuts.has_next, 1), np.roll(above, 1), low[feature])
    falls = np.where(cuts.has_next, np.roll(below, -1), high[feature]) - below
    over_start = a.shifted(-low) - _sums(b.scaled(rises), feature, each, len(a))
    under_end = (-a).shifted(high) - _sums((-b).shifted(1.0).scaled(falls), feature, each, len(a))
    used = np.unique(feature)
    unit = np.clip((high - low)[used], 1e-6, 1.0)
    draft.add_rows(
        "cells", 0, Affine.stack([end[used].scaled(1 / unit) for end in (over_start, under_end)]), np.inf
    )
    return b


def _add_splits(draft: Draft, b: Affine, y: Affine, leaf: Array, chain: Array, cut: Array) -> None:
    """The fourth line, from an entry for each leaf and each split above it.

    A *chain* is the rows of one tree, feature and side, which is its number's last bit. They are ordered so
    that a leaf that belongs in one belongs in all that follow.
    """
    outward = np.where(chain % 2, len(b) - 1 - cut, cut)
    _, first, row = np.unique(chain * len(b) + outward, return_index=True, return_inverse=True)
    count = np.minimum(np.searchsorted(chain[first], chain, "right") - row, 1 + FURTHER_ROWS)
    rows = np.repeat(row - count.cumsum() + count, count) + np.arange(count.sum())
    is_right = chain[first] % 2
    room = b[cut[first]].scaled(2.0 * is_right - 1).shifted(1 - is_right)
    draft.add_rows("splits", -np.inf, _sums(y, rows, leaf.repeat(count), len(first)) - room, 0)


def _between_binaries(b: Affine, paths: Paths, cut: Array) -> Affine:
    """For leaves whose splits are on one feature: 1 if that is past the leaf's start and not past its end."""
    start, end = np.full((2, len(paths.leaves)), [[-1], [len(b)]])
    np.maximum.at(start, paths.leaf[paths.side == 1], cut[paths.side == 1])
    np.minimum.at(end, paths.leaf[paths.side == 0], cut[paths.side == 0])
    passed = Affine.stack([Affine.constant(1.0), b, Affine.constant(0.0)])
    return (passed[start + 1] - passed[end + 1]).scaled(start < end)


def _sums(terms: Affine, rows: Array, places: Array, height: int) -> Affine:
    """Row `rows[i]` holds the term at `places[i]`, once."""
    matrix = csr_array((np.ones(len(rows)), (rows, places)), shape=(height, len(terms)))
    matrix.data[:] = 1.0
    return terms.mapped(matrix)


def _is_reached(ensemble: Ensemble, a: Affine, leaves: Array, point: Array) -> Array:
    return np.isin(leaves, ensemble.leaves_at(a(point)[None]))
