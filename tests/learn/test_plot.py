from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

import pyomo_icnn as icnn
from pyomo_icnn.learn import History
from pyomo_icnn.network import Metadata
from pyomo_icnn.onnx_io.write import Graph


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def diamond():
    """g = |a| + |b| + |c| - 1"""
    graph = Graph()
    g = graph.linear(graph.node("Abs", graph.input("x", 3)), np.ones((1, 3)), [-1])
    return graph.model({"g": (g, 1)}, Metadata(("a", "b", "c"), (-2,) * 3, (2,) * 3, {"outer": 0.5}))


def test_outlines_lie_on_the_levels_of_the_slice(diamond, ax):
    icnn.plot.region(diamond, inputs=("c", 0), at=[0, 0.25, 0], levels=["outer", 0, -3], ax=ax)
    outlines = [item.get_paths()[0].vertices for item in ax.collections if not item.filled]
    for outline, size in zip(outlines, (0.75, 1.25), strict=True):
        np.testing.assert_allclose(abs(outline).sum(axis=1), size, atol=0.02)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
    assert [text.get_text() for text in ax.get_legend().texts] == [
        "g ≤ -3, empty",
        "g ≤ 0",
        "g ≤ 0.5 (outer)",
    ]


def test_only_samples_near_the_slice_are_drawn(diamond, ax):
    X = np.random.default_rng(0).uniform(-2, 2, (2000, 3))
    icnn.plot.region(diamond, X, abs(X).sum(axis=1) <= 1, at=0, ax=ax)
    infeasible, feasible = (abs(line.get_xydata()).sum(axis=1) for line in ax.lines)
    assert feasible.max() <= 1 and infeasible.min() > 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": (0, "d")}, "two different"),
        ({"levels": ["inner"]}, "saved levels"),
        ({"X": np.zeros((4, 2))}, "3 columns"),
        ({"at": [0, 0]}, "3 values"),
        ({"lower": 2}, "no window"),
    ],
)
def test_bad_input_names_its_cause(diamond, options, message):
    with pytest.raises(icnn.Error, match=message):
        icnn.plot.region(diamond, **options)


def test_a_sweep_marks_checked_solutions(ax):
    levels, objectives = np.array([1.0, -1, 0]), np.array([3.0, 5, 4])
    icnn.plot.sweep(SimpleNamespace(levels=levels, objectives=objectives, feasible=levels < 1, best=4), ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines[:3]] == [[5, 4, 3], [5, 4], [3]]


def test_the_training_curve(ax):
    icnn.plot.training(History([10, 20], [2, 1], [3, 4], kept=10), ax=ax)
    assert [line.get_xydata().tolist() for line in ax.lines[:2]] == [[[10, 2], [20, 1]], [[10, 3], [20, 4]]]
