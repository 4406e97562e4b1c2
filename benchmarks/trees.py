"""Tree ensembles against OMLT and PySCIPOpt-ML: `python -m benchmarks.trees [generated] [published]`.

Each peer gets the same host model and the same trees, and runs in a process that is stopped at its limit.
The published cases need the folder that PYOMO_ICNN_DATA names.
"""

import logging
import multiprocessing
import sys

import lightgbm
import numpy as np
import onnx
import pyomo.environ as pyo
import xgboost
from omlt import OmltBlock
from omlt.gbt import GBTBigMFormulation, GradientBoostedTreeModel
from pyscipopt import quicksum
from pyscipopt_ml.modelling.decision_tree import leaf_formulation
from sklearn import ensemble

import pyomo_icnn as icnn
from pyomo_icnn.backends.scip import ScipModel
from pyomo_icnn.onnx_io.final_steps import converted
from pyomo_icnn.solver import Compiler
from tests.suite import suite

from .report import run_parts, timed, write_table

SOLVE_LIMIT, PUBLISHED_LIMIT = 10, 20  # seconds, for building and again for solving
GAP = 1e-4
ESTIMATORS = {
    "XGBoost": lambda **size: xgboost.XGBRegressor(learning_rate=0.08, subsample=0.8, n_jobs=1, **size),
    "LightGBM": lambda **size: lightgbm.LGBMRegressor(n_jobs=1, verbose=-1, **size),
    "Boosting": lambda **size: ensemble.GradientBoostingRegressor(max_features=0.5, **size),
    "Forest": lambda **size: ensemble.RandomForestRegressor(max_features=0.4, **size),
}
# The library, trees, depth, inputs, and whether the prediction is in a row and not in the objective.
GENERATED = [
    ("XGBoost", 100, 4, 5, False),
    ("LightGBM", 100, 5, 10, True),
    ("Boosting", 200, 4, 15, False),
    ("Forest", 100, 8, 8, False),
    ("XGBoost", 300, 6, 12, True),
    ("LightGBM", 500, 8, 20, False),
]


def sample(inputs, rng, rows=4000):
    """Ridges in random directions, a bump and noise, on inputs of different scales."""
    shares = rng.beta(1.5, 1.5, (rows, inputs))
    ridges = np.sin(shares @ (rng.normal(0, 3, (inputs, 8)) * (rng.random((inputs, 8)) < 0.3)) + np.arange(8))
    bump = 3 * np.exp(-4 * ((shares[:, :3] - 0.7) ** 2).sum(axis=1))
    scales = 10.0 ** rng.integers(0, 3, inputs)
    return shares * scales, ridges.sum(axis=1) + bump + rng.normal(0, 0.3, rows), scales


def generated_case(number, library, trees, depth, inputs, in_row):
    """An ensemble in ONNX, and a function that builds the model around it."""
    rng = np.random.default_rng(200 + number)
    X, y, scales = sample(inputs, rng)
    estimator = ESTIMATORS[library](n_estimators=trees, max_depth=depth, random_state=number).fit(X, y)
    use, price = rng.random((4, inputs)), rng.uniform(0.5, 2, inputs)
    wanted = float(np.quantile(estimator.predict(X), 0.99))

    def build(model):
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(inputs), bounds=lambda m, i: (0, float(scales[i])))
        shares = np.array([m.x[i] / scales[i] for i in range(inputs)])
        m.rows = pyo.Constraint(range(len(use)), rule=lambda m, k: use[k] @ shares <= 0.45 * use[k].sum())
        m.trees = icnn.NetworkBlock(network=model, inputs=m.x)
        if in_row:
            m.enough = pyo.Constraint(expr=m.trees.outputs[0] >= wanted)
        m.cost = pyo.Objective(expr=price @ shares if in_row else -m.trees.outputs[0])
        return m

    return converted(estimator), build


def blocks_of(m):
    return [block for block in m.block_data_objects() if hasattr(block, "embedding")]


def ours(m, model, limit):
    """The block is built again on the side. "icnn" needs none of its Pyomo rows, so those are timed apart."""
    inputs, side = [block.inputs for block in blocks_of(m)], pyo.ConcreteModel()
    model.doc_string += " "  # so that it is read again

    def build():
        side.trees = icnn.NetworkBlock(range(len(inputs)), network=model, inputs=lambda _, i: inputs[i])

    built = timed(build)[0]
    written = timed(lambda: [len(block.rows) for block in side.trees.values()])[0]
    yield f"{built:.2g} s ({built + written:.2g} s)"
    seconds, results = timed(
        pyo.SolverFactory("icnn").solve, m, timelimit=limit, threads=1, load_solutions=False
    )
    yield seconds, pyo.check_optimal_termination(results), results.problem.upper_bound


def omlt(m, model, limit):
    """With HiGHS. It reads only `<=` splits, so a `<` moves to the float before."""
    attributes = {item.name: item for item in trees_of(model).attribute}
    is_strict = np.array(attributes["nodes_modes"].strings) == b"BRANCH_LT"
    values = np.float32(attributes["nodes_values"].floats)
    attributes["nodes_values"].floats[:] = np.where(is_strict, np.nextafter(values, -np.inf), values).tolist()
    attributes["nodes_modes"].strings[:] = [
        x.replace(b"_LT", b"_LEQ") for x in attributes["nodes_modes"].strings
    ]
    for node in [node for node in model.graph.node if node.op_type != "TreeEnsembleRegressor"]:
        model.graph.node.remove(node)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None, 1]))
    blocks = blocks_of(m)
    logging.getLogger("pyomo.core").setLevel(logging.ERROR)  # it starts its inputs outside their bounds

    def build():
        m.peers, m.links = OmltBlock(range(len(blocks))), pyo.ConstraintList()
        for block, peer in zip(blocks, m.peers.values(), strict=True):
            box = dict(enumerate(np.transpose(block.plan.box()).tolist()))
            peer.build_formulation(
                GBTBigMFormulation(GradientBoostedTreeModel(model, scaled_input_bounds=box))
            )
            for given, own in zip(
                [*block.inputs, *block.results], [*peer.inputs[:], *peer.outputs[:]], strict=True
            ):
                m.links.add(own == given)
            block.deactivate()

    yield f"{timed(build)[0]:.2g} s"
    options = {"timelimit": limit, "load_solutions": False, "options": {"threads": 1}}
    seconds, results = timed(pyo.SolverFactory("highs").solve, m, **options)
    yield seconds, pyo.check_optimal_termination(results), results.problem.upper_bound


def pyscipopt_ml(m, model, limit):
    """Its formulation of each tree, on the arrays that it would take from an estimator."""
    problem = Compiler()(m).problem
    host = ScipModel(problem.host, problem.cost, problem.offset)
    scip, (group,) = host.scip, problem.groups
    trees, base = tree_arrays(model, group.network.n_inputs)

    def build():
        for number, (copy, block) in enumerate(zip(group, blocks_of(m), strict=True)):
            x = np.array([[scip.addVar(lb=low, ub=high) for low, high in np.transpose(block.plan.box())]])
            for variable, given in zip(x[0], host.expressions(copy.inputs), strict=True):
                scip.addCons(variable == given)
            parts = np.array([[[scip.addVar(lb=None)]] for _ in trees])
            for index, (tree, part) in enumerate(zip(trees, parts, strict=True)):
                leaf_formulation(scip, x, part, tree, f"{number}_{index}_", 0.0)
            scip.addCons(quicksum(parts.ravel()) + base == host.columns[copy.results.item()])

    yield f"{timed(build)[0]:.2g} s"
    scip.setParams({"limits/time": limit, "limits/gap": GAP})
    seconds, _ = timed(scip.optimize)
    yield seconds, scip.getStatus() in ("optimal", "gaplimit"), scip.getObjVal() if scip.getNSols() else None


def trees_of(model):
    return next(node for node in model.graph.node if node.op_type == "TreeEnsembleRegressor")


def tree_arrays(model, inputs):
    given = {item.name: np.array(onnx.helper.get_attribute_value(item)) for item in trees_of(model).attribute}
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


def _serve(steps, pipe):
    for step in steps:
        pipe.send(step)


def cells(contender, m, model, limit):
    """The time to build, and the time and value of the solve, in a process of its own."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=_serve, args=(contender(m, model, limit), writer)
    )
    child.start()
    writer.close()
    try:
        if not reader.poll(limit):
            return [f"over {limit} s", "not run"]
        built = reader.recv()
        seconds, is_proved, value = reader.recv() if reader.poll(limit + 3) else (limit, False, None)
        found = f"{value:.6g}" if value is not None and np.isfinite(value) else "no point"
        return [built, f"{seconds:.2g} s, {found}" if is_proved else f"open at {limit} s, {found}"]
    finally:
        child.kill()


def table(name, cases, limit):
    rows = []
    for title, model, m in cases:
        found = [cells(contender, m, model, limit) for contender in (ours, omlt, pyscipopt_ml)]
        rows.append([title, *np.transpose(found)[::-1].ravel()])
        print(*rows[-1], sep="\t", file=sys.stderr, flush=True)
    names = ("ours", "OMLT", "PySCIPOpt-ML")
    write_table(
        name, ["Case", *(f"{step}: {who}" for step in ("Solve", "Build") for who in names)], rows, "trees.md"
    )


def generated():
    def cases():
        for number, (library, trees, depth, inputs, in_row) in enumerate(GENERATED):
            model, build = generated_case(number, library, trees, depth, inputs, in_row)
            place = "a row" if in_row else "the objective"
            yield (
                f"{library}, {trees} trees of depth {depth}, {inputs} inputs, in {place}",
                model,
                build(model),
            )

    table("generated trees", cases(), SOLVE_LIMIT)


def published():
    if chosen := {name: case for name, case in suite().items() if case.family == "trees"}:
        cases = ((name, onnx.load(case.path), case.build()) for name, case in chosen.items())
        table("published trees", cases, PUBLISHED_LIMIT)


def warm_up():
    """Compile and load our kernels, which happens once after installing."""
    model, build = generated_case(0, *GENERATED[0])
    pyo.SolverFactory("icnn").solve(build(model), threads=1)


if __name__ == "__main__":
    run_parts(generated, published, before=warm_up)
