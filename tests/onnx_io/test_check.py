"""The check at load sees a misreading in any units, and passes a right reading in any units."""

import numpy as np
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.onnx_io import rules
from tests.networks import chain, graph, random_layers

UNITS = [  # of the inputs and of the outputs: centre, width, offset, factor
    (0, 1, 0, 1),
    (0, 1, 1e5, 1),
    (0, 1, 0, 1e-6),
    (0, 1, 1e11, 1e7),
    (0, 1e-6, 0, 1),
    (0, 1e7, 0, 1e-6),
    (3e7, 1e7, 0, 1),
    (1e3, 1, 1e3, 1),
]


def in_units(layers, centre, width, offset, factor):
    """offset + factor * f((x - centre) / width)"""
    (W, b), *middle, (V, c) = layers
    return [(W / width, b - W.sum(axis=1) * centre / width), *middle, (V * factor, c * factor + offset)]


def without_hidden_bias(node, a, b, c, **options):
    return rules.arithmetic.gemm(node, a, b, None if node.label == "Gemm 'fc1'" else c, **options)


def with_slight_leak(builder, node, x):
    return rules.maxima.leaky(builder, node, x, 0.03)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("units", UNITS, ids=str)
@pytest.mark.parametrize("misreading", ["bias", "leak"])
def test_a_misreading_is_seen(misreading, units, dtype, monkeypatch):
    if misreading == "bias":
        monkeypatch.setitem(rules.AFFINE, "Gemm", without_hidden_bias)
    else:
        monkeypatch.setitem(rules.WITH_UNITS, "Relu", with_slight_leak)
    layers = random_layers(np.random.default_rng(41), [3, 8, 8, 1])
    with pytest.raises(icnn.Error, match="onnxruntime gives"):
        icnn.load(chain(*in_units(layers, *units), dtype=dtype))


def test_a_misreading_is_seen_behind_a_sigmoid_and_beside_a_huge_output(monkeypatch):
    monkeypatch.setitem(rules.AFFINE, "Gemm", without_hidden_bias)
    layers = random_layers(np.random.default_rng(42), [3, 8, 8, 2])
    with pytest.raises(icnn.Error, match="onnxruntime gives"):
        icnn.load(chain(*in_units(layers, 1e6, 1, 0, 1), head="Sigmoid"))
    beside = [("Gemm", "x w0 b0", "fc1"), ("Relu", "fc1", "y"), ("Mul", "x big", "z")]
    constants = {"w0": np.eye(2), "b0": [0.5, 0.5], "big": 1e12}
    with pytest.raises(icnn.Error, match="onnxruntime gives"):
        icnn.load(graph(beside, {"x": [1, 2]}, constants, outputs=("y", "z")))


def test_rounding_by_a_large_offset_is_seen():
    nodes = [("Add", "x big", "a"), ("Sub", "a big", "whole"), ("Add", "whole offset", "y")]
    with pytest.raises(icnn.Error, match="onnxruntime gives"):
        icnn.load(graph(nodes, {"x": [1, 2]}, {"big": 1.5 * 2**23, "offset": 1e4}))


def test_a_right_reading_passes_in_any_units(rounds=120):
    for seed in range(rounds):
        rng = np.random.default_rng(seed)
        sizes = [rng.integers(1, 9), *rng.choice([1, 3, 10, 60], rng.integers(1, 7)), rng.integers(1, 5)]
        width, factor = 10 ** rng.uniform(-6, 7, 2)
        centre, offset = rng.choice([0, 1, 1e3, 1e5], 2) * [width, factor]
        head = rng.choice([None, None, "Relu", "Sigmoid", "Softmax", "LogSoftmax"])
        layers = in_units(random_layers(rng, sizes, convex=seed % 3 == 0), centre, width, offset, factor)
        model = chain(*layers, head=head, dtype=[np.float32, np.float64][seed % 2])
        assert icnn.load(model).n_outputs == sizes[-1]
