"""A sum of decision trees: its value, its bounds over boxes, and the leaves that a box can reach."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..affine import Array
from .thresholds import Thresholds

BATCH_ENTRIES = 1 << 20


class Paths(NamedTuple):
    """The leaves that a box reaches, with the splits inside the box that lead to each.

    Attributes:
        leaves: Their nodes, tree after tree.
        leaf, split, side: An entry for each such split above a leaf: the leaf's place in `leaves`, the
            split's node, and 1 if the leaf is to its right or 0 if to its left.
    """

    leaves: Array
    leaf: Array
    split: Array
    side: Array


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The nodes of all trees, level after level, so that node t is the root of tree t.

    Attributes:
        thresholds: Those of all splits.
        tree: The tree of each node.
        threshold: The number of each node's threshold, or -1 for a leaf.
        left: Each split's left child. The right child is the node after it.
        values: What each leaf adds to each output, with a row per node.
    """

    thresholds: Thresholds
    tree: Array
    threshold: Array
    left: Array
    values: Array

    @cached_property
    def n_trees(self) -> int:
        return int(self.tree.max()) + 1

    @cached_property
    def n_leaves(self) -> int:
        return int((self.threshold < 0).sum())

    @property
    def n_features(self) -> int:
        return int(self.thresholds.feature[-1]) + 1

    @property
    def n_outputs(self) -> int:
        return int(self.values.shape[1])

    def __call__(self, X: Array) -> Array:
        """The outputs for each row of features. A row with NaN gives NaN."""
        parts = [self.values[self.leaves_at(X[at])].sum(axis=1) for at in _batches(len(X), 8 * self.n_trees)]
        return np.where(np.isnan(X).any(axis=1, keepdims=True), np.nan, np.concatenate(parts))

    def leaves_at(self, X: Array) -> Array:
        """For each row of features, the leaf of each tree."""
        feature, boundary, left = self._steps
        nodes, rows = np.tile(np.arange(self.n_trees), (len(X), 1)), np.arange(len(X))[:, None]
        for _ in range(self._depth):
            nodes = left[nodes] + (X[rows, feature[nodes]] > boundary[nodes])
        return nodes

    def bounds(self, low: Array, high: Array) -> tuple[Array, Array]:
        """For each box, the sums of each tree's least and greatest values in it."""
        least, most = np.empty((2, len(low), self.n_outputs))
        for at in _batches(len(low), len(self.tree)):
            box, leaves = self.reached(low[at], high[at])
            pair = box * self.n_trees + self.tree[leaves]
            for output, values in enumerate(self.values[leaves].T):
                ends = np.full((2, len(low[at]) * self.n_trees), [[np.inf], [-np.inf]])
                np.minimum.at(ends[0], pair, values)
                np.maximum.at(ends[1], pair, values)
                least[at, output], most[at, output] = ends.reshape(2, -1, self.n_trees).sum(axis=2)
        return least, most

    def reached(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Each pair of a box and a leaf that it reaches. A box that rounding has emptied reaches one."""
        feature, boundary, left = self._steps
        box, nodes = np.divmod(np.arange(len(low) * self.n_trees), self.n_trees)
        for _ in range(self._depth):
            to_right = high[box, feature[nodes]] > boundary[nodes]
            both = np.flatnonzero(to_right & (low[box, feature[nodes]] <= boundary[nodes]))
            box, nodes = np.append(box, box[both]), np.append(left[nodes] + to_right, left[nodes[both]])
        return box, nodes

    def paths(self, low: Array, high: Array) -> Paths:
        """The part of the trees that one box reaches."""
        leaves = self.reached(low[None], high[None])[1]
        leaves = leaves[np.lexsort((leaves, self.tree[leaves]))]
        inside, entries = self.thresholds.inside(low, high), []
        leaf, nodes = np.arange(len(leaves)), leaves
        for _ in range(self._depth):
            leaf, nodes = leaf[nodes >= self.n_trees], nodes[nodes >= self.n_trees]
            parents = self._parent[nodes]
            entries.append(np.array([leaf, parents, nodes - self.left[parents]]))
            nodes = parents
        found = np.hstack(entries)
        return Paths(leaves, *found[:, inside[self.threshold[found[1]]]])

    @cached_property
    def _steps(self) -> tuple[Array, Array, Array]:
        """Each node's feature, boundary and left child. A leaf leads to itself."""
        is_leaf, thresholds = self.threshold < 0, self.thresholds
        boundary = np.where(is_leaf, np.inf, thresholds.boundary[self.threshold])
        return (
            thresholds.feature[self.threshold],
            boundary,
            np.where(is_leaf, np.arange(len(is_leaf)), self.left),
        )

    @cached_property
    def _parent(self) -> Array:
        parent, splits = np.full(len(self.tree), -1), np.flatnonzero(self.threshold >= 0)
        parent[self.left[splits]] = parent[self.left[splits] + 1] = splits
        return parent

    @cached_property
    def _depth(self) -> int:
        depth, node = 0, len(self.tree) - 1
        while node >= self.n_trees:
            depth, node = depth + 1, self._parent[node]
        return depth


def _batches(count: int, entries: int) -> Iterator[slice]:
    step = max(1, BATCH_ENTRIES // entries)
    return (slice(start, start + step) for start in range(0, max(count, 1), step))
