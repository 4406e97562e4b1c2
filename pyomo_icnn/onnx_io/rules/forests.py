"""The three operators for tree ensembles, each restated as `Splits` and the weights of its leaves."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper
from scipy.sparse import csr_array

from ...errors import Error
from ...network import Affine, Array, Builder, Node
from ...network.operations import Sigmoid, Softmax
from ..node import GraphNode
from ..tensors import Tensor, Unreadable
from . import smooth
from .splits import LEAF, MEMBER, MODES, Splits, add_trees, require_size

EXACT_FEATURES = "exact_features"  # an attribute of our own, which is set if the graph computes in float64
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
POST_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def regressor(
    builder: Builder,
    node: GraphNode,
    x: Tensor,
    *,
    n_targets: int,
    aggregate_function: str = "SUM",
    post_transform: str = "NONE",
    **attributes: Any,
) -> Tensor:
    splits, weights = _listed_by_id(attributes, "target", n_targets)
    scores = _scores(
        builder, node, x, splits, weights, aggregate_function, _floats(attributes, "base_values")
    )
    return _transformed(builder, node, scores, post_transform)


def classifier(
    builder: Builder, node: GraphNode, x: Tensor, *, post_transform: str = "NONE", **attributes: Any
) -> list[Tensor | Unreadable]:
    label = Unreadable(f"{node.label}: a class label is not a number to optimise. Use the scores")
    classes = len(attributes.get("classlabels_int64s") or attributes["classlabels_strings"])
    splits, weights = _listed_by_id(attributes, "class", classes)
    base, scored = _floats(attributes, "base_values"), set(attributes["class_ids"])
    if classes != 2 or len(scored) != 1:
        scores = _scores(builder, node, x, splits, weights, "SUM", base)
        return [label, _transformed(builder, node, scores, post_transform)]
    # The trees score only the second class. The first has the rest of the probability, or the opposite score.
    second = _scores(builder, node, x, splits, weights[:, list(scored)], "SUM", base[-1:])
    is_probability = post_transform == "LOGISTIC" or (post_transform == "NONE" and (weights.data >= 0).all())
    if post_transform == "LOGISTIC":
        second, post_transform = _transformed(builder, node, second, post_transform), "NONE"
    first = Tensor((-second.rows).shifted(float(is_probability)), second.shape)
    scores = Tensor.stacked([first, second]).take(np.arange(2 * len(first.rows)).reshape(2, -1).T)
    return [label, _transformed(builder, node, scores, post_transform)]


def ensemble(
    builder: Builder,
    node: GraphNode,
    x: Tensor,
    *,
    n_targets: int,
    aggregate_function: int = 1,
    post_transform: int = 0,
    **attributes: Any,
) -> Tensor:
    """TreeEnsemble lists its splits apart from its leaves, which are numbered after them here."""
    modes, values = (numpy_helper.to_array(attributes[name]) for name in ("nodes_modes", "nodes_splits"))
    leaf_weights = _floats(attributes, "leaf_weights")
    count, leaves = len(modes), len(leaf_weights)
    true, false = (
        np.array(attributes[f"nodes_{side}nodeids"]) + count * np.array(attributes[f"nodes_{side}leafs"])
        for side in ("true", "false")
    )
    listed = _floats(attributes, "membership_values")
    sets = [part[:-1].tolist() for part in np.split(listed, np.flatnonzero(np.isnan(listed)) + 1)[:-1]]
    parts = attributes["nodes_featureids"], values.astype(float), true, false
    features, values_of_all, true, false = (np.pad(part, (0, leaves)) for part in parts)
    splits = Splits(
        np.array(attributes["tree_roots"]),
        np.append(modes, np.full(leaves, LEAF)),
        features,
        values_of_all,
        true,
        false,
        members=dict(zip(np.flatnonzero(modes == MEMBER).tolist(), sets, strict=True)),
        is_double=values.dtype == np.float64,
    )
    where = count + np.arange(leaves), attributes["leaf_targetids"]
    weights = csr_array((leaf_weights, where), shape=(count + leaves, n_targets))
    scores = _scores(builder, node, x, splits, weights, AGGREGATES[aggregate_function], np.zeros(0))
    return _transformed(builder, node, scores, POST_TRANSFORMS[post_transform])


def _floats(attributes: dict[str, Any], name: str) -> Array:
    """An attribute that may be a list, a tensor or absent."""
    given = attributes.get(f"{name}_as_tensor", attributes.get(name, []))
    return np.array(numpy_helper.to_array(given) if isinstance(given, TensorProto) else given, float).ravel()


def _listed_by_id(attributes: dict[str, Any], prefix: str, outputs: int) -> tuple[Splits, csr_array]:
    """The older operators, which name a node by the ids of its tree and of itself."""
    require_size(len(attributes["nodes_modes"]))
    trees, ids = np.array(attributes["nodes_treeids"]), np.array(attributes["nodes_nodeids"])
    keys = (trees << 32) + ids
    order = np.argsort(keys)

    def places(of_trees: Any, of_nodes: Any, needed: Array | bool = True) -> Array:
        wanted = (np.asarray(of_trees) << 32) + of_nodes
        found = order[np.searchsorted(keys[order], wanted).clip(0, len(keys) - 1)]
        if ((keys[found] != wanted) & needed).any():
            raise Error("it refers to a node that it does not list. Export it again")
        return found

    codes = {name.encode(): code for code, name in enumerate(MODES)}
    modes = np.array([codes[mode] for mode in attributes["nodes_modes"]])
    splits = Splits(
        np.unique(trees, return_index=True)[1],
        modes,
        np.array(attributes["nodes_featureids"]),
        _floats(attributes, "nodes_values"),
        places(trees, attributes["nodes_truenodeids"], modes != LEAF),
        places(trees, attributes["nodes_falsenodeids"], modes != LEAF),
        is_double=attributes.get("nodes_values_as_tensor", TensorProto()).data_type == TensorProto.DOUBLE,
    )
    leaves = places(attributes[f"{prefix}_treeids"], attributes[f"{prefix}_nodeids"])
    entries = _floats(attributes, f"{prefix}_weights"), (leaves, attributes[f"{prefix}_ids"])
    return splits, csr_array(entries, shape=(len(keys), outputs))


def _scores(
    builder: Builder,
    node: GraphNode,
    x: Tensor,
    splits: Splits,
    weights: csr_array,
    aggregate: str,
    base: Array,
) -> Tensor:
    """The trees' aggregated values and the base values, for each row of `x`."""
    splits = replace(splits, has_exact_features=node.attributes.get(EXACT_FEATURES, False))
    trees, outputs, rows = len(splits.roots), weights.shape[1], []
    is_extreme, origin = aggregate in ("MIN", "MAX"), Node(node.label, x.via)
    if aggregate not in AGGREGATES:
        raise Error(f"its aggregate_function {aggregate!r} is none of {', '.join(AGGREGATES)}")
    if is_extreme and (np.diff(weights.indptr)[splits.mode == LEAF] < outputs).any():
        raise Error(f"its aggregate_function {aggregate} needs a weight for every target in every leaf")
    for features in np.atleast_2d(x.positions):
        sums = add_trees(builder, origin, x.rows[features], splits, weights, apart=is_extreme)
        if is_extreme:
            sign, table = 1.0 if aggregate == "MAX" else -1.0, np.arange(len(sums)).reshape(trees, outputs).T
            sums = builder.largest(sums.scaled(sign), table, origin).scaled(sign)
        rows.append(
            sums.scaled(1 / trees if aggregate == "AVERAGE" else 1.0).shifted(base if len(base) else 0)
        )
    return Tensor(Affine.stack(rows), (len(rows), outputs))


def _transformed(builder: Builder, node: GraphNode, scores: Tensor, post_transform: str) -> Tensor:
    if post_transform == "NONE":
        return scores
    if post_transform not in ("LOGISTIC", "SOFTMAX"):
        raise Error(f"the post_transform {post_transform} is not supported. Export its raw scores instead")
    operation = Sigmoid() if post_transform == "LOGISTIC" else Softmax(scores.shape[1])
    return smooth.elementwise(operation, builder, node, scores)


RULES: dict[str, Callable[..., Any]] = {
    "TreeEnsemble": ensemble,
    "TreeEnsembleClassifier": classifier,
    "TreeEnsembleRegressor": regressor,
}
