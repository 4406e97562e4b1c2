"""Graphs in the forms that Keras 3 exports through TensorFlow."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from scipy.special import logsumexp, ndtr

import pyomo_icnn as icnn
from tests.networks import graph, runtime

X = np.random.default_rng(0).normal(0, 2, (20, 3))
TO_FLOAT = {"to": TensorProto.FLOAT}
CONSTANTS = {"zero": 0.0, "half": 0.5, "root": -(0.5**0.5), "axes": [1]}


def selection(condition, a, b):
    return [
        ("Not", condition, "not"),
        ("Cast", condition, "on", TO_FLOAT),
        ("Cast", "not", "off", TO_FLOAT),
        ("Mul", f"on {a}", "first"),
        ("Mul", f"off {b}", "second"),
        ("Add", "first second", "chosen"),
    ]


GELU = [("Mul", "x root", "a"), ("Erfc", "a", "gate"), ("Mul", "x half", "h"), ("Mul", "h gate", "y")]
CELU = [("Min", "x zero", "a"), ("Expm1", "a", "e"), ("Max", "x zero", "r"), ("Add", "r e", "y")]
ELU = [
    ("Greater", "x zero", "positive"),
    ("Elu", "x", "e"),
    ("Mul", "e half", "h"),
    *selection("positive", "e", "h"),
    ("Identity", "chosen", "y"),
]
LOG_SUM_EXP = [
    ("ReduceMax", "x axes", "top"),
    ("IsInf", "top", "infinite"),
    ("IsNaN", "top", "nan"),
    ("Or", "nan infinite", "bad"),
    *selection("bad", "zero", "top"),
    ("Sub", "x chosen", "a"),
    ("Exp", "a", "e"),
    ("ReduceSum", "e axes", "total"),
    ("Log", "total", "log"),
    ("Add", "log chosen", "y"),
]


@pytest.mark.parametrize(
    ("nodes", "expected", "name", "curvature"),
    [
        (GELU, X * ndtr(X), "Gelu", "unknown"),
        (CELU, np.where(X > 0, X, np.expm1(X)), "Exp and Maximum", "unknown"),
        (ELU, np.where(X > 0, X, np.expm1(X) / 2), "Elu", "convex"),
        ([("Exp", "x", "e"), ("Log1p", "e", "y")], np.logaddexp(X, 0), "LogAddExp", "convex"),
        (LOG_SUM_EXP, logsumexp(X, axis=1, keepdims=True), "LogAddExp", "convex"),
    ],
)
def test_activations(nodes, expected, name, curvature):
    net = icnn.load(graph(nodes, {"x": [1, 3]}, CONSTANTS))
    np.testing.assert_allclose(net(X), expected, atol=1e-6)
    assert (net.name, net.curvature()[0]) == (name, curvature)


def test_a_selection_that_jumps_is_refused():
    nodes = [("Greater", "x half", "large"), *selection("large", "x", "zero"), ("Relu", "chosen", "y")]
    with pytest.raises(icnn.Error, match=r"Greater 'large'.*not continuous"):
        icnn.load(graph(nodes, {"x": [1, 3]}, CONSTANTS))


def recurrence(trips, test=("Less", ["i", "last"])):
    """`h = tanh(h + x[i])`, for as long as the test holds. Gives the last h, and all of them."""
    steps = [(*test, ["more"]), ("Gather", ["x", "i"], ["own"]), ("Add", ["h", "own"], ["a"])]
    steps += [("Tanh", ["a"], ["next"]), ("Identity", ["next"], ["seen"])]
    kinds = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "more": TensorProto.BOOL}
    inputs, outputs = (
        [helper.make_tensor_value_info(name, kinds.get(name, TensorProto.FLOAT), []) for name in names]
        for names in (("i", "go", "h"), ("more", "next", "seen"))
    )
    body = helper.make_graph([helper.make_node(*step) for step in steps], "body", inputs, outputs)
    constants = CONSTANTS | {"trips": trips, "true": True, "last": 2}
    return graph(
        [("Loop", "trips true zero", "y every", {"body": body})], {"x": [3]}, constants, ("y", "every")
    )


@pytest.mark.parametrize("trips", [2, 2**31])
def test_a_loop_is_unrolled(trips):
    model = recurrence(trips)
    net = icnn.load(model)
    assert net.n_units == min(trips, 3)
    np.testing.assert_allclose(net(X), runtime(model, X), atol=1e-6)


def test_a_loop_that_the_inputs_end_or_that_never_ends_is_refused(monkeypatch):
    with pytest.raises(icnn.Error, match=r"Loop 'y'.*depend on the inputs"):
        icnn.load(recurrence(3, ("Less", ["h", "half"])))
    monkeypatch.setattr("pyomo_icnn.onnx_io.interpreter.MAX_UNROLLED", 10)
    with pytest.raises(icnn.Error, match="past the limit of 10"):
        icnn.load(recurrence(2**31, ("Identity", ["go"])))
