"""Networks that other people published or exported, against onnxruntime and their labels."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from tests.blocks.helpers import solved
from tests.corpus import exports, published, smooth_peers
from tests.networks import block_model, optimum, runtime

SMOOTH = [
    e for e in published() if not e.facts["piecewise_linear"] and "LogSoftmax" not in e.facts["operators"]
]
PIECEWISE_LINEAR = [e for e in (*published(), *exports()) if e.name not in {e.name for e in SMOOTH}]


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=[entry.name for entry in entries])


def context_of(entry):
    return {"context": [0.3, -0.2, 0.7]} if entry.facts.get("partial") else {}


@each(PIECEWISE_LINEAR)
def test_matches_onnxruntime(entry):
    context = context_of(entry)
    net = icnn.load(entry.path, context=context or None)
    lower, upper = entry.lower[: net.n_inputs], entry.upper[: net.n_inputs]
    X = np.random.default_rng(0).uniform(lower, upper, (8, net.n_inputs)).astype(np.float32)
    expected = runtime(entry.path, X, **context)
    tolerance = 1e-4 * (1 + abs(expected).max())
    np.testing.assert_allclose(net(X), expected, atol=tolerance)

    radius = (upper - lower) * (0.1 if net.n_units < 50 else 1e-3 if net.n_units < 500 else 1e-5)
    m = block_model(net, X[0] - radius, X[0] + radius)
    assert optimum(m) <= net.logits(X[0])[0, 0] + tolerance
    outputs = [pyo.value(y) for y in m.net.outputs.values()]
    np.testing.assert_allclose(
        outputs, runtime(entry.path, [v.value for v in m.x.values()], **context)[0], atol=tolerance
    )
    assert m.net.check().ok


@each([*SMOOTH, *smooth_peers()])
def test_a_smooth_block_matches_onnxruntime(entry):
    net = icnn.load(entry.path)
    X = np.random.default_rng(0).uniform(entry.lower, entry.upper, (8, net.n_inputs)).astype(np.float32)
    expected = runtime(entry.path, X)
    tolerance = 1e-4 * (1 + abs(expected).max())
    np.testing.assert_allclose(net(X), expected, atol=tolerance)

    m = block_model(
        net, *np.broadcast_arrays(entry.lower, entry.upper, X[0])[:2], formulation="complementarity"
    )
    m.x.set_values(dict(enumerate(X[0].tolist())), skip_validation=True)
    assert solved(m, "ipopt") <= net.logits(X[0])[0, 0] + tolerance
    outputs = [pyo.value(y) for y in m.net.outputs.values()]
    np.testing.assert_allclose(
        outputs, runtime(entry.path, [v.value for v in m.x.values()])[0], atol=tolerance
    )
    assert m.net.check().ok


@each(list(exports()))
def test_curvature(entry):
    facts = entry.facts
    net = icnn.load(entry.path, context=context_of(entry) or None)
    labels = [label for output in facts["outputs"] for label in output["curvature"] or ()]
    labels = facts["head"]["curvature_before"] if facts["head"] else labels
    labels = [facts["partial"]["curvature"]] if facts["partial"] else labels
    assert net.curvature() == [label.replace("none", "unknown") for label in labels]
    if facts["difference"] or (facts["head"] or {}).get("difference_before"):  # h0 - h1 is convex
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(net.n_inputs))
        m.set = icnn.FeasibleSetBlock(network=net, inputs=m.x, feasible_class=1)
        assert m.set.summary().kind == "LP"
