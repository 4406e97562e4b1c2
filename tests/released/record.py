"""Save one file of each kind, and record what it gives and which names are public.

This was run once, with version 0.1.0 (commit a98e512) first on the path: `python tests/released/record.py`.
Running it with a later version would make the tests compare that version with itself.
"""

import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn
from pyomo_icnn import learn, robust

FILES = Path(__file__).with_name("files")
POINTS = np.array([[0.0, 0.0], [0.5, -0.25], [-0.8, 0.7], [0.2, 0.9]])
KINDS = ("convex", "union", "deep", "box", "budget", "ellipsoid")
METHODS = ("picnn", "clusters", "joint")


def trucks(**options):
    """Trucks are bought for two depots, and more are hired once the demand is known."""
    m = pyo.ConcreteModel()
    m.own = pyo.Var(range(2), within=pyo.Integers, bounds=(0, 5))
    m.hire = pyo.Var(range(2), within=pyo.Integers, bounds=(0, 2))
    m.surge = pyo.Param(range(2), mutable=True, initialize=0)
    m.demand = pyo.Constraint(range(2), rule=lambda m, i: m.own[i] + m.hire[i] >= 2 + 3 * m.surge[i])
    m.cost = pyo.Objective(expr=sum(4 * m.own[i] + 5 * m.hire[i] for i in range(2)))
    surges = robust.Polyhedron.budget(2, 1)
    return robust.Problem(m, uncertain=m.surge, uncertainty=surges, recourse=m.hire, **options)


def save_files():
    rng = np.random.default_rng(0)
    X, context = rng.uniform(-1, 1, (2000, 2)), rng.uniform(0.4, 0.9, (2000, 1))
    small = {"hidden": (6,), "steps": 300}
    radius, names = np.hypot(*X.T), ["flow", "heat"]
    learn.fit_set(X, radius < 0.7, names=names, error_rate=0.05, **small).save(FILES / "set.onnx")
    learn.fit_set(X, radius < context[:, 0], context=context, **small).save(FILES / "set-with-context.onnx")
    learn.fit_function(X, X[:, 0] * X[:, 1], shape="general", **small).save(FILES / "function.onnx")
    signal = rng.normal(size=(300, 1))
    past = 0.4 * rng.normal(size=(300, 2)) + signal * [0.3, 0.1]
    convex, deep = {"width": 6, "steps": 100}, {"hidden": (5, 3), "steps": 100}
    options = {
        "convex": convex,
        "union": convex,
        "picnn": convex,
        "clusters": convex,
        "deep": deep,
        "joint": deep,
    }
    for kind in KINDS:
        robust.fit_uncertainty(past, kind, **options.get(kind, {})).save(FILES / f"{kind}.onnx")
    for method in METHODS:
        robust.fit_contextual(past, signal, method, **options[method]).save(FILES / f"{method}.onnx")
    samples = robust.collect([trucks()], decisions=12, scenarios=6, checkpoint=FILES / "checkpoint.npz")
    robust.fit_value_network(samples, widths=(4, 3, 4, 3), steps=200).save(FILES / "value-network.onnx")


def least(block_of):
    """The optimum of a model on two inputs, given a function that adds its block and returns its cost."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2))
    m.cost = pyo.Objective(expr=block_of(m))
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m))
    return pyo.value(m.cost)


def read_set(path, **options):
    def block_of(m):
        m.set = icnn.FeasibleSetBlock(network=path, inputs=m.x, **options)
        return m.x[0] + 2 * m.x[1]

    network = icnn.load(path, context=options.get("context"))
    facts = network.metadata
    found = {"outputs": network(POINTS), "box": [facts.lower, facts.upper], "least": least(block_of)}
    return found | {
        "names": facts.input_names or (),
        "levels": [*map(facts.levels.get, sorted(facts.levels))],
    }


def read_function(path):
    def block_of(m):
        m.net = icnn.NetworkBlock(network=path, inputs=m.x)
        return m.net.outputs[0]

    return {"outputs": icnn.load(path)(POINTS), "least": least(block_of)}


def read_uncertainty(path):
    scenarios = robust.load_uncertainty(path)
    found = {"class": type(scenarios).__name__}
    if isinstance(scenarios, robust.ContextualSet):
        scenarios = scenarios.at([0.5])
    found |= {"distance": scenarios.distance(POINTS), "contains": scenarios.contains(POINTS)}
    found |= {"radius": scenarios.radius, "box": [scenarios.lower, scenarios.upper]}
    return found | {"worst": scenarios.worst_case([1, 2]).value}


def read_value_network(path):
    stored = robust.ValueNetwork.load(path).to_onnx().graph.initializer
    weights = sorted(
        float(np.frombuffer(tensor.raw_data).sum()) for tensor in stored if len(tensor.dims) == 2
    )
    return {"weights": weights, "value": robust.neur2ro(trucks(), path).value}


def read_checkpoint(path):
    def unwanted(decision, scenario):
        raise AssertionError("The checkpoint holds this cost")

    with tempfile.TemporaryDirectory() as folder:
        copy, problem = shutil.copy(path, folder), trucks(recourse_solver=unwanted)
        (samples,) = robust.collect([problem], decisions=12, scenarios=6, checkpoint=copy)
    return {"decisions": samples.decisions, "scenarios": samples.scenarios, "costs": samples.costs}


READERS = {
    "set.onnx": lambda path: read_set(path, level="inner"),
    "set-with-context.onnx": lambda path: read_set(path, context=[0.6]),
    "function.onnx": read_function,
    **{f"{name}.onnx": read_uncertainty for name in (*KINDS, *METHODS)},
    "value-network.onnx": read_value_network,
    "checkpoint.npz": read_checkpoint,
}


def record():
    lines = (
        f'"{name}": {json.dumps(read(FILES / name), default=np.ndarray.tolist)}'
        for name, read in READERS.items()
    )
    (FILES / "values.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    reference = (Path(icnn.__file__).parent.parent / "docs" / "api.md").read_text("utf-8")
    headings = re.findall(r"^(?:## .*|[\w.]+(?:\(.*\))?)$", reference, re.MULTILINE)
    (FILES / "api.txt").write_text("\n".join(headings) + "\n", "utf-8")


if __name__ == "__main__":
    save_files()
    record()
