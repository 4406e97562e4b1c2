"""Whatever is done to one of our files, only `icnn.Error` comes out; and a huge graph is refused in time."""

import contextlib
import json
import subprocess
import sys
from itertools import pairwise

import numpy as np
import onnx
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from examples import knapsack
from pyomo_icnn import learn, robust
from tests.networks import graph

X = np.random.default_rng(0).normal(size=(200, 3))
JUNK = [None, True, -1, 0, 2.5, 1e308, 10**30, float("nan"), "", "x", [], [[]], [None], {}, {"a": 1}, [1] * 7]


def use_set(path):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(-1, 1))
    m.set = icnn.FeasibleSetBlock(network=path, inputs=m.x, level="outer")
    m.set.summary()


def use_uncertainty(path):
    found = robust.load_uncertainty(path)
    (found.at([0.0]) if isinstance(found, robust.ContextualSet) else found).contains(np.zeros(found.size))


def value_network():
    samples = robust.collect([knapsack.problem(knapsack.generate(0, 4))], decisions=2, scenarios=2)
    return robust.fit_value_network(samples, widths=(2, 2, 2, 2), steps=1)


KINDS = {
    "set": (lambda: learn.fit_set(X, (X**2).sum(1) < 3, names=[*"abc"], hidden=[4], steps=1), use_set),
    "union": (lambda: robust.fit_uncertainty(X, "union", width=6, steps=1), use_uncertainty),
    "deep": (lambda: robust.fit_uncertainty(X, "deep", hidden=[6, 6], steps=1), use_uncertainty),
    "ellipsoid": (lambda: robust.fit_uncertainty(X, "ellipsoid"), use_uncertainty),
    "moving": (lambda: robust.fit_contextual(X[:, :2], X[:, 2], width=4, steps=1), use_uncertainty),
    "clusters": (lambda: robust.fit_contextual(X[:, :2], X[:, 2], "clusters", kind="box"), use_uncertainty),
    "value": (value_network, robust.ValueNetwork.load),
}


def mutated(item, rng):
    """JSON with one value, somewhere, replaced by junk or removed."""
    if not isinstance(item, dict | list) or not item or rng.random() < 0.15:
        return JUNK[rng.integers(len(JUNK))]
    key = (list(item) if isinstance(item, dict) else range(len(item)))[rng.integers(len(item))]
    if rng.random() < 0.15:
        del item[key]
    else:
        item[key] = mutated(item[key], rng)
    return item


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_damage_gives_our_error(kind, tmp_path, rounds=60):
    (make, use), path, rng = KINDS[kind], tmp_path / "saved.onnx", np.random.default_rng(0)
    make().save(path)
    use(path)
    whole, worked = path.read_bytes(), 0
    for number in range(rounds):
        model = onnx.load_from_string(whole)
        if number % 3:
            entry = model.metadata_props[-1]
            entry.value = json.dumps(mutated(json.loads(entry.value), rng))
        content = bytearray(model.SerializeToString())
        if not number % 3:
            content[rng.integers(len(content))] = rng.integers(256)
        path.write_bytes(content)
        with contextlib.suppress(icnn.Error):
            use(path)
            worked += 1
    assert worked < rounds


DOUBLINGS = pairwise(["x", *(f"t{i}" for i in range(40)), "y"])
HUGE = [
    ([("Relu", "x", "y")], [10**6, 10**6]),
    ([("Expand", "x c", "y")], [1]),
    ([("Tile", "x c", "y")], [1, 1]),
    ([("ConstantOfShape", "c", "k"), ("Add", "x k", "y")], [1]),
    ([("Pad", "x p", "y")], [1, 1]),
    ([("Transpose", "x", "t"), ("Add", "x t", "y")], [1, 10**5]),
    ([("ReduceSum", "x", "s"), ("Add", "x s", "y")], [10**5]),
    ([("AveragePool", "x", "y", {"kernel_shape": [300, 300]})], [1, 1, 600, 600]),
    ([("MaxPool", "x", "y", {"kernel_shape": [1000, 1000]})], [1, 1, 2000, 2000]),
    ([("Concat", f"{a} {a}", b, {"axis": 1}) for a, b in DOUBLINGS], [1, 1]),
]
CAPPED = """
import resource, sys, pyomo_icnn as icnn, onnxruntime
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[1:]:
    try:
        icnn.load(path)
    except icnn.Error as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_size_limits_refuse_under_a_cap_on_memory_and_time(tmp_path):
    constants = {"c": np.array([10**6, 10**6]), "p": np.array([0, 0, 10**6, 10**6])}
    paths = [tmp_path / f"{index}.onnx" for index in range(len(HUGE))]
    for path, (nodes, shape) in zip(paths, HUGE, strict=True):
        onnx.save(graph(nodes, {"x": shape}, constants), path)
    lines = subprocess.check_output([sys.executable, "-c", CAPPED, *paths], text=True).splitlines()
    assert ["past the limit" in line for line in lines] == [True] * len(HUGE), lines
