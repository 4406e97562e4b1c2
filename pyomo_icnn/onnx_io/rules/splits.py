"""From the nodes that a file lists to an `Ensemble` in a network, whose only test is "above a threshold".

A test for equality, or for one of several values, becomes a feature of its own that is 0 or 1. Small trees
compute those features, so the large ones keep their size.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array

from ...errors import Error
from ...network import Affine, Array, Builder, Node
from ...network.trees import Ensemble, Thresholds, Trees
from ..tensors import MAX_WEIGHTS, check_size

MODES = (*(f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")), "LEAF")
LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF = range(len(MODES))
MAX_NODES, MAX_DEPTH = 2_000_000, 1000
SHORT_BITS, SMALL_INTEGER = 8, 2**13
ROUNDINGS = 4  # that may add up as a runtime shifts and scales a feature


@dataclass(frozen=True, eq=False)
class Splits:
    """An entry per node: how it compares which feature with what value, and the node that comes next.

    Attributes:
        members: For each node that tests for membership, its values.
        is_double: Whether the comparisons are made in float64, and not in float32.
        has_exact_features: Whether the graph computes the features in float64.
        compared_exactly: The features that are tested for equality, and so must reach their thresholds.
    """

    roots: Array
    mode: Array
    feature: Array
    value: Array
    true: Array
    false: Array
    members: dict[int, list[float]] = field(default_factory=dict)
    is_double: bool = False
    has_exact_features: bool = False
    compared_exactly: tuple[int, ...] = ()


def require_size(nodes: int) -> None:
    """Refuse an ensemble that is too large."""
    if nodes > MAX_NODES:
        raise Error(
            f"it has {nodes:,} nodes or more in its trees, past the limit of {MAX_NODES:,}. "
            "Train fewer trees, or limit their depth"
        )


def add_trees(
    builder: Builder,
    origin: Node,
    features: Affine,
    splits: Splits,
    weights: csr_array,
    *,
    apart: bool = False,
) -> Affine:
    """Add the trees to a network, and return their sum for each output.

    Args:
        builder, origin: The network so far, and what messages call the trees.
        features: What the splits compare.
        splits, weights: The nodes, and what each adds to each output.
        apart: Return each tree's outputs, tree after tree, in place of their sums.
    """
    if not np.isfinite(weights.data).all() or np.isnan(splits.value[splits.mode < MEMBER]).any():
        raise Error("its thresholds or leaves hold NaN or infinite values. Train it again")
    given = len(features)
    features, splits = _without_equalities(builder, origin, features, splits)
    features, splits, rounding = _on_plain_inputs(builder, features, splits)
    rounding[:, splits.feature >= given] = [[0.0], [0.5]]  # a test is 0 or 1, so all between is left out
    listed, tree, left = _levels(splits)
    is_split = splits.mode[listed] != LEAF
    check_size(len(listed) * weights.shape[1] * len(splits.roots) ** apart, MAX_WEIGHTS, "weights")
    values = weights[listed].toarray() * ~is_split[:, None]
    if apart:
        values = (np.eye(len(splits.roots))[tree][:, :, None] * values[:, None]).reshape(len(tree), -1)
    if not is_split.any():
        return Affine.constant(values.sum(axis=0))

    # Leaves are centred in their trees, and features and outputs are scaled to vary by about 1.
    least, most = np.full((2, len(splits.roots), values.shape[1]), [[[np.inf]], [[-np.inf]]])
    np.minimum.at(least, tree[~is_split], values[~is_split])
    np.maximum.at(most, tree[~is_split], values[~is_split])
    middle, unit = (least + most) / 2, _power_of_two(np.linalg.norm(most - least, axis=0))
    values = (values - middle[tree]) / unit * ~is_split[:, None]
    at = listed[is_split]
    used, feature = np.unique(splits.feature[at], return_inverse=True)
    goes_left = splits.mode[at] == LEQ
    thresholds, numbers = Thresholds.of_splits(feature, splits.value[at], goes_left, *rounding[:, at])
    factors = np.ones(len(used))
    factors[thresholds.feature] = 1 / _power_of_two(thresholds.span)
    threshold = np.full(len(listed), -1)
    threshold[is_split] = numbers
    ensemble = Ensemble(
        thresholds.pulled_back(np.arange(len(used)), 1 / factors, 0 * factors), tree, threshold, left, values
    )
    arguments = Affine.stack([Affine.constant(np.zeros(len(unit))), features[used].scaled(factors)])
    units = builder.apply(Trees(ensemble), [arguments], origin)
    return units[np.arange(len(unit))].scaled(unit).shifted(middle.sum(axis=0))


def _power_of_two(sizes: Array) -> Array:
    return 2.0 ** np.round(np.log2(np.where(sizes > 0, sizes, 1.0)))


def _without_equalities(
    builder: Builder, origin: Node, features: Affine, splits: Splits
) -> tuple[Affine, Splits]:
    """The same trees with only inequalities. A chain of tests that lead to one node becomes one test."""
    tests = np.flatnonzero(np.isin(splits.mode, (EQ, NEQ, MEMBER)))
    if not len(tests):
        return features, splits
    splits = replace(splits, compared_exactly=tuple(np.unique(splits.feature[tests])))
    swapped = splits.mode == NEQ
    true, false = np.where(swapped, splits.false, splits.true), np.where(swapped, splits.true, splits.false)
    sets = {n: (int(splits.feature[n]), splits.members.get(n, [splits.value[n]])) for n in tests.tolist()}
    inner = set()
    for first, (feature, values) in sets.items():
        while first not in inner and (following := int(false[first])) in sets and len(values) <= len(sets):
            if sets[following][0] != feature or true[following] != true[first] or following == first:
                break
            values, false[first] = values + sets[following][1], false[following]
            inner.add(following)
        sets[first] = feature, values

    # Each distinct pair of a feature and a value is tested once, and a set is the sum of those tests.
    pairs: dict[tuple[int, float], int] = {}
    sums: dict[frozenset[int], int] = {}
    tested = splits.feature.copy()
    for test, (column, values) in sets.items():
        terms = frozenset(pairs.setdefault((column, value), len(pairs)) for value in values)
        tested[test] = len(features) + sums.setdefault(terms, len(sums))
    matrix = np.zeros((len(sums), len(pairs)))
    for row, terms in enumerate(sums):
        matrix[row, list(terms)] = 1.0
    equals = _equalities(builder, origin, features, list(pairs), splits)
    mode, value = splits.mode.copy(), splits.value.copy()
    mode[tests], value[tests] = GT, 0.5
    changed = replace(splits, mode=mode, feature=tested, value=value, true=true, false=false)
    return Affine.stack([features, equals.mapped(matrix)]), changed


def _equalities(
    builder: Builder, origin: Node, features: Affine, pairs: list[tuple[int, float]], whole: Splits
) -> Affine:
    """For each feature and value, 1 where they are equal and otherwise 0."""
    column, value = map(np.array, zip(*pairs, strict=True))
    parts, order = [], []
    for index in np.unique(column):
        order.append(at := np.flatnonzero(column == index))
        # For each value, a tree of five nodes: below it, or else above it, or else equal.
        roots = 5 * np.arange(len(at))
        first = roots.repeat(5)
        mode, true, false = np.tile([[LT, GT, LEAF, LEAF, LEAF], [2, 3, 0, 0, 0], [1, 4, 0, 0, 0]], len(at))
        small = replace(whole, roots=roots, mode=mode, feature=0 * mode + index, value=value[at].repeat(5))
        ones = csr_array((np.ones(len(at)), (roots + 4, np.arange(len(at)))))
        parts.append(
            add_trees(builder, origin, features, replace(small, true=first + true, false=first + false), ones)
        )
    return Affine.stack(parts)[np.argsort(np.concatenate(order))]


def _on_plain_inputs(builder: Builder, features: Affine, splits: Splits) -> tuple[Affine, Splits, Array]:
    """Move the scaling of a single input into its thresholds, and write every test as LEQ or LT.

    It also returns, for each node, the `tie` and the `doubt` that `Thresholds.of_splits` takes.
    """
    weight, at = features.weight, np.where(splits.mode == LEAF, 0, splits.feature)
    is_single = (np.diff(weight.indptr) == 1) & (features.row_max(weight.indices) < builder.n_inputs)
    factor, bias = np.where(is_single, weight.sum(axis=1), 1.0), features.bias * is_single
    listed = np.nan_to_num(splits.value).clip(-3e38, 3e38)
    value = (listed - bias[at]) / factor[at]

    is_lower = np.isin(splits.mode, (LEQ, LT)) == (factor[at] > 0)  # whether lower values pass the test
    goes_left = np.isin(splits.mode, (LEQ, GTE)) == is_lower
    true, false = np.where(is_lower, [splits.true, splits.false], [splits.false, splits.true])
    mode = np.where(splits.mode == LEAF, LEAF, np.where(goes_left, LEQ, LT))

    # A feature is rounded to float32, even if the file is in float64: its library may do so. LightGBM
    # compares it unrounded, by LEQ, with a threshold that the file has rounded, unless it has few digits.
    is_upper_end, single = np.isin(splits.mode, (LEQ, GT)), listed.astype(np.float32)
    step = abs(np.nextafter(single, np.where(is_upper_end, np.inf, -np.inf).astype(np.float32)) - single)
    is_short = (np.frexp(value)[0] * 2**SHORT_BITS % 1 == 0) | (
        (value % 1 == 0) & (abs(value) < SMALL_INTEGER)
    )
    is_rounded = is_upper_end & ~is_short & ~np.isin(at, splits.compared_exactly)
    rounding = np.array([step * (not splits.is_double) / 2, 2.0**-23 * abs(listed) * is_rounded]) / abs(
        factor[at]
    )
    is_computed = (~is_single | (factor != 1) | (bias != 0))[at] & (not splits.has_exact_features)
    rounding[:, is_computed] = (ROUNDINGS * 2.0**-24 * (abs(value) + abs(features.bias / factor)[at]))[
        is_computed
    ]
    plain = features.shifted(-bias).scaled(1 / factor)
    plain.weight.data[is_single[plain.entry_rows]] = 1.0
    return plain, replace(splits, mode=mode, value=value, true=true, false=false), rounding


def _levels(splits: Splits) -> tuple[Array, Array, Array]:
    """The nodes level after level: where each is listed, its tree, and its left child.

    A node with several parents comes once for each.
    """
    listed, tree, left, count = [splits.roots], [np.arange(len(splits.roots))], [], len(splits.roots)
    while len(nodes := listed[-1]):
        is_split = splits.mode[nodes] != LEAF
        left.append(count + 2 * (is_split.cumsum() - 1))
        listed.append(np.column_stack([splits.true[nodes], splits.false[nodes]])[is_split].ravel())
        tree.append(tree[-1][is_split].repeat(2))
        require_size(count := count + len(listed[-1]))
        if len(left) > MAX_DEPTH:
            raise Error(f"a tree is deeper than the limit of {MAX_DEPTH} levels. Limit the depth")
    return np.concatenate(listed), np.concatenate(tree), np.concatenate(left)
