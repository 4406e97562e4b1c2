"""`check()` gives the same verdict in any units."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.network import Metadata
from pyomo_icnn.onnx_io.write import Graph
from tests.blocks.helpers import in_units
from tests.networks import ABS, block_model, chain, graph, model_on, random_layers, runtime


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("reach", [1, 1e4, None])
def test_outputs_and_levels(seed, reach):
    """An error of 1e-3 of the network's own scale is found, and one of 1e-8 is not, however loose the box."""
    rng = np.random.default_rng(seed)
    layers, u = random_layers(rng, [3, 10, 6, 1], convex=True), rng.uniform(-1, 1, 3)
    width, factor = 10 ** rng.uniform(-3, 7), 10 ** rng.uniform(-6, 7)
    centre, offset = width * 10 ** rng.uniform(0, 3), factor * 10 ** rng.uniform(0, 5)
    network, x = in_units(layers, centre, width, offset, factor), centre + width * u
    box = [[None if reach is None else centre + side * reach * width] * 3 for side in (-1, 1)]
    for error, ok in [(1e-3, False), (1e-8, True)]:
        wrong = runtime(network, x).item() - error * factor
        m = block_model(network, *box, relation=">=")
        m.set = icnn.FeasibleSetBlock(network=network, inputs=m.x, level=wrong)
        m.x.set_values(dict(enumerate(x)))
        m.net.outputs[0].value = wrong
        assert (m.net.check().ok, m.set.check().ok) == (ok, ok)


@pytest.mark.parametrize(
    ("network", "lower", "upper", "x", "variation"),
    [
        (ABS, None, None, 0, 1),  # every kink is at the point
        (ABS, 0.5, 0.5, 0.5, 1),
        (ABS, 1e6, 1e6 + 1, 1e6, 1),
        (ABS, -1e6, 1e6, 5e5, 1e6),
        (chain(([[1e-6], [-1e-6]], [0, 0]), ([[1, 1]], [0])), -1, 1, 0, 1e-6),
        (chain(([[1e-6]], [5])), -1, 1, 0.5, 1e-6),  # no kinks
        (chain(([[1]], [0]), ([[0]], [7])), -1, 1, 0.5, 1),  # flat
    ],
)
def test_degenerate_networks_and_boxes(network, lower, upper, x, variation):
    m = block_model(network, [lower], [upper], relation=">=")
    m.x[0].value = x
    for error, ok in [(1e-3, False), (1e-7, True)]:
        m.net.outputs[0].value = runtime(network, [x]).item() - error * variation
        assert m.net.check().ok is ok


def test_a_classifier_with_tiny_logits():
    weights = {"w": 1e-7 * np.array([[1.0, 2, 3]]), "b": 1e-7 * np.array([0.0, -1, -3])}
    m = model_on([None], [None])
    network = graph([("Gemm", "x w b", "y")], {"x": [1, 1]}, weights, dtype=np.float64)
    m.set = icnn.FeasibleSetBlock(network=network, inputs=m.x, feasible_class=0)
    for x, ok in [(1 + 1e-8, True), (1.5, False)]:
        m.x[0].value = x
        assert m.set.check().ok is ok


@pytest.mark.parametrize(("start", "width"), [(0, 1), (1e6, 1), (0, 1e-4), (3e7, 1e7)])
def test_the_saved_box(start, width):
    builder = Graph()
    y = builder.node("Abs", builder.input("x", 1))
    m = model_on([None], [None])
    model = builder.model({"y": (y, 1)}, Metadata(lower=(start,), upper=(start + width,)))
    m.set = icnn.FeasibleSetBlock(network=model, inputs=m.x, level=1e9)
    for share, ok in [(1 + 1e-7, True), (1.001, False), (-0.001, False)]:
        m.x[0].value = start + share * width
        assert m.set.check().ok is ok


def test_an_indexed_block_reports_its_worst_copy():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(-1, 1), initialize=0.5)
    m.net = icnn.NetworkBlock(range(3), network=ABS, inputs=lambda m, i: [m.x[i]])
    for block in m.net.values():
        block.initialize()
    assert m.net.check().ok
    m.net[1].outputs[0].value = 0.75
    found = m.net.check()
    assert not found.ok and found.error == pytest.approx(0.25) and "'net[1]'" in found.message


def test_highs_names_a_smooth_block():
    m = block_model(graph([("Tanh", "x", "z"), ("Mul", "z x", "y")], {"x": [1, 1]}, {}), [-1], [1])
    with pytest.raises(icnn.Error, match="'net' has nonlinear rows"):
        pyo.SolverFactory("highs").solve(m)
