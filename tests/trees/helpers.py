"""Random ensembles in each of ONNX's three operators, and their optima by enumeration of cells."""

from itertools import pairwise, product

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
GRID = np.arange(9) / 4  # the thresholds, so that cells are easy to list


def random_nodes(rng, features, trees, depth, modes, places):
    """Per tree, a list of (mode, feature, value, true child, false child), or None for a leaf."""

    def grow(nodes, level):
        number = len(nodes)
        nodes.append(None)
        if level == 0 or (level < depth and rng.random() < 0.8):
            test = rng.choice(modes), int(rng.integers(features)), float(rng.choice(places))
            nodes[number] = (*test, grow(nodes, level + 1), grow(nodes, level + 1))
        return number

    forest = [[] for _ in range(trees)]
    for nodes in forest:
        grow(nodes, 0)
    return forest


def model_of(node, features, outputs, *, double=False):
    kind = TensorProto.DOUBLE if double else TensorProto.FLOAT
    graph = helper.make_graph(
        [node], "trees", [helper.make_tensor_value_info("x", kind, [None, features])], outputs
    )
    opsets = [
        helper.make_opsetid("", 18),
        helper.make_opsetid("ai.onnx.ml", 5 if node.op_type == "TreeEnsemble" else 3),
    ]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def listed(forest, weights, prefix):
    """The attributes of the older operators. `weights()` gives a leaf's, by target."""
    nodes = [
        (t, n, *(node or ("LEAF", 0, 0.0, 0, 0)))
        for t, tree in enumerate(forest)
        for n, node in enumerate(tree)
    ]
    leaves = [(t, n, *pair) for t, n, mode, *_ in nodes if mode == "LEAF" for pair in weights().items()]
    names = "treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"
    attributes = dict(zip([f"nodes_{name}" for name in names], zip(*nodes, strict=True), strict=True))
    names = [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return attributes | dict(zip(names, zip(*leaves, strict=True), strict=True))


def regressor(
    seed, features=2, trees=4, depth=3, targets=1, modes=MODES, places=GRID, size=1.0, **attributes
):
    rng = np.random.default_rng(seed)
    forest = random_nodes(rng, features, trees, depth, modes, places)
    attributes |= listed(forest, lambda: dict(enumerate(size * rng.normal(size=targets))), "target")
    attributes |= {"n_targets": targets, "base_values": size * rng.normal(size=targets)}
    node = helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    return model_of(node, features, [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, targets])])


def classifier(seed, labels, scored, post_transform, *, positive=False):
    rng = np.random.default_rng(seed)
    forest = random_nodes(rng, 2, 4, 3, MODES[:4], GRID)
    attributes = listed(forest, lambda: {c: rng.uniform(-1 * (not positive), 0.25) for c in scored}, "class")
    attributes |= {"classlabels_strings": labels, "post_transform": post_transform}
    node = helper.make_node(
        "TreeEnsembleClassifier", ["x"], ["label", "p"], domain="ai.onnx.ml", **attributes
    )
    label = helper.make_tensor_value_info("label", TensorProto.STRING, [None])
    return model_of(
        node, 2, [label, helper.make_tensor_value_info("p", TensorProto.FLOAT, [None, len(labels)])]
    )


def newest(seed, features=2, targets=2, *, double=False, **attributes):
    """A TreeEnsemble, in which a test for equality is one for membership in two values."""
    rng, dtype = np.random.default_rng(seed), np.float64 if double else np.float32
    forest = random_nodes(rng, features, 4, 3, MODES, GRID)
    keys = [(t, n) for t, tree in enumerate(forest) for n in range(len(tree))]
    splits, leaves = ([(t, n) for t, n in keys if bool(forest[t][n]) == kind] for kind in (True, False))
    modes, ids, values, *children = zip(*(forest[t][n] for t, n in splits), strict=True)
    codes = np.array([6 if mode == "BRANCH_EQ" else MODES.index(mode) for mode in modes], np.uint8)
    members = [
        x
        for code, value in zip(codes, values, strict=True)
        if code == 6
        for x in (value, value + 0.5, np.nan)
    ]
    for side, child in zip(("true", "false"), children, strict=True):
        pairs = [(t, n) for (t, _), n in zip(splits, child, strict=True)]
        attributes[f"nodes_{side}leafs"] = [int(pair in leaves) for pair in pairs]
        attributes[f"nodes_{side}nodeids"] = [
            (leaves if pair in leaves else splits).index(pair) for pair in pairs
        ]
    tensors = {"nodes_splits": values, "leaf_weights": rng.normal(size=len(leaves))}
    tensors |= {"membership_values": members} if members else {}
    attributes |= {name: numpy_helper.from_array(np.array(items, dtype)) for name, items in tensors.items()}
    attributes |= {
        "nodes_modes": numpy_helper.from_array(codes),
        "nodes_featureids": ids,
        "n_targets": targets,
    }
    attributes |= {"tree_roots": [splits.index((t, 0)) for t in range(4)]}
    attributes |= {"leaf_targetids": [t % targets for t, _ in leaves]}
    node = helper.make_node("TreeEnsemble", ["x"], ["y"], domain="ai.onnx.ml", **attributes)
    kind = TensorProto.DOUBLE if double else TensorProto.FLOAT
    return model_of(
        node, features, [helper.make_tensor_value_info("y", kind, [None, targets])], double=double
    )


def run(model, X):
    """onnxruntime's scores for many rows."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    dtype = np.float64 if "double" in session.get_inputs()[0].type else np.float32
    return session.run(None, {"x": np.atleast_2d(X).astype(dtype)})[-1].astype(float)


def cells(lower, upper, places=GRID):
    """The lower and upper corners of each cell in a box. A threshold is a cell of its own."""
    sides = []
    for low, high in zip(lower, upper, strict=True):
        ends = np.unique(np.clip([low, *places, high], low, high)).repeat(2)
        sides.append(list(pairwise(ends)))
    return np.moveaxis(np.array(list(product(*sides))), 2, 0)
