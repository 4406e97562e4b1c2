"""Any linear model with one tree ensemble, restated for OMLT and PySCIPOpt-ML.

Each gets our host and the same trees before its clock starts. They keep no gap at thresholds, so they may
report a value that the trees do not take.
"""

import logging

import numpy as np
import onnx
import pyomo.environ as pyo
from omlt import OmltBlock
from omlt.gbt import GBTBigMFormulation, GradientBoostedTreeModel
from pyscipopt import quicksum
from pyscipopt_ml.modelling.decision_tree import leaf_formulation

from pyomo_icnn.backends.scip import ScipModel
from pyomo_icnn.solver import Compiler

from .contenders import solved
from .peers import scip_outcome
from .racing import prepared_by

logging.getLogger("pyomo.core").setLevel(logging.ERROR)  # OMLT starts its inputs outside their bounds


def _blocks(m):
    return [block for block in m.block_data_objects() if hasattr(block, "embedding")]


def for_omlt(case):
    """The model and the trees. OMLT reads only `<=` splits, so a `<` moves to the float before."""
    model = onnx.load(case.path)
    attributes = {item.name: item for item in _trees(model).attribute}
    is_strict = np.array(attributes["nodes_modes"].strings) == b"BRANCH_LT"
    values = np.float32(attributes["nodes_values"].floats)
    attributes["nodes_values"].floats[:] = np.where(is_strict, np.nextafter(values, -np.inf), values).tolist()
    attributes["nodes_modes"].strings[:] = [
        x.replace(b"_LT", b"_LEQ") for x in attributes["nodes_modes"].strings
    ]
    for node in [node for node in model.graph.node if node.op_type != "TreeEnsembleRegressor"]:
        model.graph.node.remove(node)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None, 1]))
    return case.build(), model


def with_omlt(m, model):
    """The model, with OMLT's blocks in place of ours."""
    blocks = _blocks(m)
    m.peers, m.links = OmltBlock(range(len(blocks))), pyo.ConstraintList()
    for block, peer in zip(blocks, m.peers.values(), strict=True):
        box = dict(enumerate(np.transpose(block.plan.box()).tolist()))
        peer.build_formulation(GBTBigMFormulation(GradientBoostedTreeModel(model, scaled_input_bounds=box)))
        ends = [*block.inputs, *block.results], [*peer.inputs[:], *peer.outputs[:]]
        for given, own in zip(*ends, strict=True):
            m.links.add(own == given)
        block.deactivate()
    return m


@prepared_by(for_omlt)
def omlt(prepared, limit):
    return solved(with_omlt(*prepared), "highs", limit)


def for_pyscipopt_ml(case):
    """The host in SCIP, each copy with its box, and the arrays that it would take from an estimator."""
    m = case.build()
    problem = Compiler()(m).problem
    (group,) = problem.groups
    copies = [(copy, block.plan.box()) for copy, block in zip(group, _blocks(m), strict=True)]
    arrays = _tree_arrays(onnx.load(case.path), group.network.n_inputs)
    return ScipModel(problem.host, problem.cost, problem.offset), copies, *arrays


def with_pyscipopt_ml(host, copies, trees, base):
    """The SCIP model, with that package's formulation of each tree."""
    scip = host.scip
    for number, (copy, box) in enumerate(copies):
        x = np.array([[scip.addVar(lb=low, ub=high) for low, high in np.transpose(box)]])
        for variable, given in zip(x[0], host.expressions(copy.inputs), strict=True):
            scip.addCons(variable == given)
        parts = np.array([[[scip.addVar(lb=None)]] for _ in trees])
        for index, (tree, part) in enumerate(zip(trees, parts, strict=True)):
            leaf_formulation(scip, x, part, tree, f"{number}_{index}_", 0.0)
        scip.addCons(quicksum(parts.ravel()) + base == host.columns[copy.results.item()])
    return scip


@prepared_by(for_pyscipopt_ml)
def pyscipopt_ml(prepared, limit):
    return scip_outcome(with_pyscipopt_ml(*prepared), limit)


def _trees(model):
    return next(node for node in model.graph.node if node.op_type == "TreeEnsembleRegressor")


def _tree_arrays(model, inputs):
    given = {item.name: np.array(onnx.helper.get_attribute_value(item)) for item in _trees(model).attribute}
    trees = []
    for number in np.unique(given["nodes_treeids"]):
        nodes = np.flatnonzero(given["nodes_treeids"] == number)
        nodes, leaves = nodes[np.argsort(given["nodes_nodeids"][nodes])], given["target_treeids"] == number
        value, is_leaf = np.zeros((len(nodes), 1, 1)), given["nodes_modes"][nodes] == b"LEAF"
        value[given["target_nodeids"][leaves], 0, 0] = given["target_weights"][leaves]
        left, right = (
            np.where(is_leaf, -1, given[f"nodes_{side}nodeids"][nodes]) for side in ("true", "false")
        )
        splits = {"feature": given["nodes_featureids"][nodes], "threshold": given["nodes_values"][nodes]}
        sizes = {"node_count": len(nodes), "n_features": inputs}
        trees.append({"children_left": left, "children_right": right, "value": value, **splits, **sizes})
    return trees, float(given.get("base_values", np.zeros(1))[0])
