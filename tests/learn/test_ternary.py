import itertools

import numpy as np
import onnxruntime
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.learn import fit_ternary


def test_a_ternary_function_is_recovered_and_exported(tmp_path):
    X = np.random.default_rng(0).uniform(4, 6, (12, 2))
    y = np.maximum(X[:, 0] - X[:, 1], 0) - np.maximum(X[:, 0] - 5, 0) + 3
    network = fit_ternary(X, y)
    assert network.optimal and network.loss < 1e-6
    assert set(network.weights.flat) <= {-1, 0, 1}
    network.save(path := tmp_path / "ternary.onnx")
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(path).run(None, {"x": X.astype("f")})[0][:, 0], y, 1e-5
    )


def test_the_loss_equals_brute_force():
    """With whole data and one unit, some best bias and offset are whole too."""
    random = np.random.default_rng(1)
    X, y = random.integers(-2, 3, (10, 2)), random.integers(-2, 4, 10)
    choices = itertools.product((-1, 0, 1), (-1, 0, 1), range(-4, 5), range(-12, 5))
    best = min(np.abs(np.maximum(X @ [a, b] + bias, 0) + offset - y).mean() for a, b, bias, offset in choices)
    assert fit_ternary(X, y, units=1).loss == pytest.approx(best)


def test_a_convex_classifier_embeds_as_an_lp():
    X = np.array(list(itertools.product(range(-2, 3), range(2))))
    network = fit_ternary(X, abs(X[:, 0]) <= 1, convex=True)
    assert ((network(X) <= 0) == (abs(X[:, 0]) <= 1)).all()
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2))
    m.set = icnn.FeasibleSetBlock(network=network, inputs=m.x)
    m.cost = pyo.Objective(expr=m.x[0])
    pyo.SolverFactory("highs").solve(m)
    assert m.set.summary().binaries == 0 and -2 < m.x[0].value < -1


def test_too_much_data_is_refused():
    with pytest.raises(icnn.Error, match="units and rows"):
        fit_ternary(np.zeros((30_000, 1)), np.zeros(30_000))
