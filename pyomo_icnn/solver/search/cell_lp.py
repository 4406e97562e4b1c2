"""A small problem over tree ensembles as flat arrays, which shrink as a search narrows its box.

With the results substituted out, the objective (function 0) and each row (at most 0) have the form

    constant + slopes @ x + the jumps of the thresholds passed + the values of the leaves reached.

The jumps stand for the trees that the box has left with a single column, and so are exact in any relaxation.
"""

from typing import NamedTuple

import numpy as np

from ...backends import Rows
from ...network import Affine, Array, Network
from ...network.jumps import Forest, forests
from ...network.trees import Thresholds
from ..problem import HostProblem

MAX_OTHERS = 4  # columns that are no feature; the first-order method is slow on more
PI_STEP, X_STEP = 0.3, 1e-3

Steps = tuple[Array, Array, Array, Array, Array]


class CellLP(NamedTuple):
    """The arrays, with a point and multipliers of their LP. The functions that hold trees come first."""

    # Per function, and per column x
    constants: Array
    pi: Array
    slopes: Array
    lower: Array
    upper: Array
    x: Array  # counts only for a column without thresholds
    column_starts: Array
    # Per threshold: its edges, and how far they are from the start of the cell before and the end of the next
    column: Array
    below: Array
    above: Array
    rise: Array
    fall: Array
    jumps: Array
    b: Array
    # Per leaf, tree after tree
    tree: Array
    tree_starts: Array
    values: Array
    y: Array
    # Per row of the splits, ordered as in `network.trees.rows`. An odd chain holds leaves on the right.
    chain: Array
    cut: Array
    mu: Array
    # Per leaf and chain, the first row that holds the leaf
    leaf: Array
    row: Array

    def narrowed(self, to_left: Array, to_right: Array) -> "CellLP":
        """The LP for points to the left of some thresholds and to the right of others."""
        is_free, cut, is_right = ~(to_left | to_right), self.cut[self.row], self.chain[self.row] % 2 == 1
        lower, upper, constants = self.lower.copy(), self.upper.copy(), self.constants.copy()
        np.maximum.at(lower, self.column[to_right], self.above[to_right])
        np.minimum.at(upper, self.column[to_left], self.below[to_left])
        is_reached = np.ones(len(self.y), bool)
        is_reached[self.leaf[np.where(is_right, to_left[cut], to_right[cut])]] = False
        is_open = is_reached[self.leaf] & is_free[cut]
        leaf, row, cut, is_right = self.leaf[is_open], self.row[is_open], cut[is_open], is_right[is_open]

        # In a tree with one column, a leaf counts from the threshold at its start to that at its end.
        tree, column = self.tree[leaf], self.column[cut]
        some_column, is_mixed = np.zeros(len(self.tree_starts), int), np.zeros(len(self.tree_starts), bool)
        some_column[tree] = column
        is_mixed[tree[some_column[tree] != column]] = True
        stays, leaves = is_mixed[tree], is_reached & is_mixed[self.tree]
        jumps, from_start = self.jumps.copy(), is_reached & ~leaves
        np.add.at(jumps, cut[~stays], self.values[leaf[~stays]] * np.where(is_right[~stays], 1, -1)[:, None])
        from_start[leaf[is_right]] = False
        constants[: jumps.shape[1]] += self.values[from_start].sum(axis=0) + jumps[to_right].sum(axis=0)

        rows, cuts = np.zeros(len(self.mu), bool), is_free & (abs(jumps) > 1e-14).any(axis=1)
        rows[row[stays]], cuts[cut[stays]] = True, True
        column, below, above = self.column[cuts], self.below[cuts], self.above[cuts]
        starts = np.searchsorted(column, np.arange(len(lower) + 1))
        used = np.flatnonzero(starts[:-1] < starts[1:])
        before, after = np.append(0.0, above[:-1])[: len(above)], np.append(below[1:], 0.0)[: len(below)]
        before[starts[used]], after[starts[used + 1] - 1] = lower[used], upper[used]
        tree = _places(is_mixed)[self.tree[leaves]]
        return CellLP(
            *(constants, self.pi.copy(), self.slopes, lower, upper, self.x.clip(lower, upper), starts),
            *(column, below, above, above - before, after - below, jumps[cuts], self.b[cuts]),
            *(
                tree,
                np.searchsorted(tree, np.arange(is_mixed.sum() + 1)),
                self.values[leaves],
                self.y[leaves],
            ),
            *(self.chain[rows], _places(cuts)[self.cut[rows]], self.mu[rows]),
            *(_places(leaves)[leaf[stays]], _places(rows)[row[stays]]),
        )

    def steps(self) -> Steps:
        """Step sizes for each tree's y, and for b, x, mu and pi: one over the entries that each moves.

        That is the rule of Pock and Chambolle (2011). The multipliers' steps are also in proportion to how
        much the cost of a tree varies, and the others' in inverse proportion.
        """
        rows, starts, scored = np.arange(len(self.mu)), self.tree_starts[:-1], self.values.shape[1]
        following = np.searchsorted(self.chain, self.chain, "right") - rows
        held = np.append(0, np.bincount(self.row, minlength=len(rows)).cumsum())
        held = held[1:] - held[np.searchsorted(self.chain, self.chain)]
        b_step = 1 / (np.bincount(self.cut, minlength=len(self.b)) + 0.1)
        rates = self.slopes[:, self.column] * (self.rise + self.fall) / 2
        rates[:scored] += self.jumps.T
        x_step = (self.upper - self.lower) ** 2 * np.where(np.diff(self.column_starts), 1e-4, X_STEP)
        sizes = rates**2 @ b_step + self.slopes**2 @ x_step + 1e-12
        y_step, weight = np.zeros(0), 0.0
        if len(self.y):
            y_step = 1 / np.maximum.reduceat(np.bincount(self.leaf, following[self.row], len(self.y)), starts)
            least, most = (end.reduceat(self.values, starts) for end in (np.minimum, np.maximum))
            sizes[:scored] += y_step[self.tree] @ (self.values - (least + most)[self.tree] / 2) ** 2
            weight = (most - least).mean(axis=0) @ (self.pi[:scored] + 0.02)
        weight = weight if weight > 0 else 0.01
        return (
            y_step / weight,
            b_step / weight,
            x_step / weight,
            weight / (held + 1),
            PI_STEP * weight / sizes,
        )

    def cell_box(self, cells: Array) -> tuple[Array, Array]:
        """The box in which `cells[j]` is the first of column j's thresholds that is not passed."""
        lower = np.where(cells > self.column_starts[:-1], np.append(0.0, self.above)[cells], self.lower)
        return lower, np.where(cells < self.column_starts[1:], np.append(self.below, 0.0)[cells], self.upper)

    def tree_sums(self, cells: Array) -> Array:
        """What the constants, jumps and leaves add to each function in a cell."""
        is_passed, is_reached = np.arange(len(self.b)) < cells[self.column], np.ones(len(self.y), bool)
        is_reached[self.leaf[is_passed[self.cut[self.row]] != self.chain[self.row] % 2]] = False
        sums = self.jumps[is_passed].sum(axis=0) + self.values[is_reached].sum(axis=0)
        return self.constants + np.append(sums, np.zeros(len(self.pi) - len(sums)))


def _places(kept: Array) -> Array:
    return kept.cumsum() - 1


def cell_lp(problem: HostProblem, lower: Array, upper: Array) -> tuple[CellLP, Array] | None:
    """The problem on a box, and the host's columns that are its x, if it has that form.

    Its networks must be sums of ensembles, and each feature must follow a single column. Few other columns
    may be free, and none of those an integer.
    """
    host, is_result = problem.host, problem.is_result
    columns = np.flatnonzero(~is_result & (lower < upper))
    n, identity = len(columns), Affine.columns(np.arange(problem.width))
    is_x = np.isin(np.arange(problem.width), columns)
    if (is_result & (~problem.exact | host.integer)).any() or not np.isfinite(upper - lower)[columns].all():
        return None

    # Each column of the host, in terms of x and then of the ensembles' outputs.
    values = Affine.placed(is_x, 0).shifted(np.where(is_x | is_result, 0.0, lower))
    found: list[Forest] = []
    for copy in (copy for group in problem.binding for copy in group):
        is_of_trees = all(layer.operation.has_jumps for layer in copy.network.layers)
        if not is_of_trees or is_result[copy.inputs.weight.indices].any():
            return None
        logits = _logits(copy.network, copy.inputs.of(values), n, found)
        values += logits.mapped(identity[copy.results[0]].matrix(problem.width).T)
    features = Affine.stack([Affine.constant([]), *(forest.features for forest in found)]).weight
    if not found or (features.indices >= n).any() or (np.diff(features.indptr) > 1).any():
        return None
    others = np.delete(host.integer[columns], features.indices)
    if others.any() or len(others) > MAX_OTHERS:
        return None

    body, ceiling = Rows.stack([host.rows, Rows(identity, host.lower, host.upper)[is_result]]).at_most()
    functions = Affine.stack([problem.objective, body.shifted(-ceiling)]).of(values)
    matrix = functions.matrix(n + sum(len(forest.outputs) for forest in found)).toarray()
    has_trees = matrix[:, n:].any(axis=1) | (np.arange(len(matrix)) == 0)
    order = np.argsort(~has_trees, kind="stable")
    box = lower[columns], upper[columns]
    parts = found, matrix[order], functions.bias[order], int(has_trees.sum())
    return _assembled(*parts, box, host.integer[columns]), columns


def _logits(network: Network, inputs: Affine, n: int, found: list[Forest]) -> Affine:
    """A copy's logits. Each of its ensembles that is not constant is added to `found`, with new columns."""
    values = Affine.stack([inputs, Affine.constant(np.zeros(network.n_units))])
    for ensemble, features, units in forests(network):
        features, columns = (
            features.of(values),
            n + sum(len(x.outputs) for x in found) + np.arange(len(units)),
        )
        if features.varies.any():
            found.append(Forest(ensemble, features, columns))
        outputs = (
            Affine.columns(columns)
            if features.varies.any()
            else Affine.constant(ensemble(features.bias[None]))
        )
        values += Affine.placed(np.isin(np.arange(len(values)), units), 0).of(outputs)
    return network.output.of(values)


def _assembled(
    found: list[Forest],
    matrix: Array,
    constants: Array,
    scored: int,
    box: tuple[Array, Array],
    integer: Array,
) -> CellLP:
    """The arrays for functions of x and of the forests' outputs, of which the first `scored` hold trees."""
    trees: list[Array] = []
    n, values, entries, pulled = len(integer), [], [], []
    for ensemble, features, outputs in found:
        paths, weight = ensemble.paths(*features.interval(*box)), features.weight.sum(axis=1)
        thresholds = ensemble.thresholds[ensemble.threshold[paths.split]]
        pulled.append(
            thresholds.pulled_back(features.row_max(features.weight.indices), weight, features.bias)
        )
        entries.append(
            [paths.leaf + sum(len(part) for part in trees), paths.side ^ (weight[thresholds.feature] < 0)]
        )
        trees.append(ensemble.tree[paths.leaves] + (trees[-1][-1] + 1 if trees else 0))
        values.append(ensemble.values[paths.leaves] @ matrix[:scored, outputs].T)
    tree, (leaf, side), (cuts, cut) = np.concatenate(trees), np.hstack(entries), Thresholds.joined(pulled)
    column, (below, above) = cuts.feature, cuts.edges(*box)
    # Of the thresholds between two whole numbers, an integer column needs one.
    below = np.where(integer[column], np.floor(cuts.boundary), below)
    above = np.where(integer[column], below + 1, above)
    is_new = ~integer[column] | np.diff([column, below], prepend=np.nan).any(axis=0)
    column, below, above, cut = column[is_new], below[is_new], above[is_new], _places(is_new)[cut]

    # Keep each leaf's innermost split on each side of each column, and drop the leaves that are empty.
    chain = (tree[leaf] * n + column[cut]) * 2 + side
    outward = np.where(side, len(column) - 1 - cut, cut)
    order = np.lexsort((outward, chain, leaf))
    order = order[np.diff([leaf[order], chain[order]], prepend=-1).any(axis=0)]
    leaf, chain, cut, outward = leaf[order], chain[order], cut[order], outward[order]
    is_empty = np.zeros(len(tree), bool)
    is_empty[leaf[1:][(np.diff(leaf) == 0) & (np.diff(chain // 2) == 0) & (np.diff(cut) >= 0)]] = True
    leaf, chain, cut, outward = (part[~is_empty[leaf]] for part in (leaf, chain, cut, outward))
    _, first, row = np.unique(chain * len(column) + outward, return_index=True, return_inverse=True)

    tree, none, unset = tree[~is_empty], np.zeros(len(column), bool), np.zeros(0)
    return CellLP(
        *(constants, np.eye(1, len(constants))[0], matrix[:, :n].copy(), *box, box[0].copy(), unset),
        *(column, below, above, unset, unset, np.zeros((len(column), scored)), np.full(len(column), 0.5)),
        *(tree, np.arange(tree[-1] + 2), np.vstack(values)[~is_empty], 1 / np.bincount(tree)[tree]),
        *(chain[first], cut[first], np.zeros(len(first))),
        *(_places(~is_empty)[leaf], row),
    ).narrowed(none, none)
