import numpy as np
import onnxruntime
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.learn import fit_function, minimize_difference

X, FRESH = np.random.default_rng(0).uniform([-2, 0], [2, 300], (2, 2000, 2))


def bowl(X):
    return 1000 + 50 * (X[:, 0] ** 2 + abs(X[:, 1] / 100 - 1))


def wells(X):
    return np.cos(3 * X[:, 0]) + 0.3 * X[:, 0] + (X[:, 1] / 150 - 1) ** 2


@pytest.fixture(scope="module")
def difference():
    return fit_function(X, wells(X), shape="difference")


@pytest.mark.parametrize(
    ("shape", "function", "curvature"),
    [("convex", bowl, "convex"), ("concave", lambda X: -bowl(X), "concave"), ("general", wells, "unknown")],
)
def test_each_shape_fits_and_exports(shape, function, curvature):
    learned, truth = fit_function(X, function(X), shape=shape), function(FRESH)
    error = np.sqrt(np.mean((learned(FRESH) - truth) ** 2))
    assert error < 0.05 * truth.std()
    assert learned.test_error[0] == pytest.approx(error, rel=0.3)
    assert icnn.load(learned).curvature() == [curvature]
    session = onnxruntime.InferenceSession(learned.to_onnx().SerializeToString())
    np.testing.assert_allclose(
        session.run(None, {"x": FRESH.astype("f")})[0][:, 0], learned(FRESH), 1e-5, 1e-5
    )
    assert "do not look" not in str(learned)


def test_several_outputs_with_one_constant_and_one_of_the_wrong_shape():
    learned = fit_function(X, np.column_stack([np.full(len(X), 7.0), wells(X)]), steps=150)
    np.testing.assert_allclose(learned(FRESH)[:, 0], 7, rtol=1e-6)
    assert "do not look convex" in str(learned)


def test_a_difference_with_a_context_splits_into_convex_terms():
    learned = fit_function(X[:, 0], wells(X), context=X[:, 1], shape="difference", steps=20)
    f, h = (icnn.load(term, context=[120]) for term in learned.terms())
    assert f.curvature() == h.curvature() == ["convex"]
    np.testing.assert_allclose((f(X[:, :1]) - h(X[:, :1]))[:, 0], learned(X[:, 0], [120]), atol=1e-9)


def host():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), initialize=1)
    m.limit = pyo.Constraint(expr=m.x[1] - 100 * m.x[0] <= 200)
    m.cost = pyo.Objective(expr=0.001 * m.x[1])
    return m


def test_a_sequence_of_lps_reaches_the_minimum_found_by_brute_force(difference):
    m = host()
    result = minimize_difference(m, difference, m.x)
    grid = np.stack(np.meshgrid(*np.linspace(difference.lower, difference.upper, 400).T), -1).reshape(-1, 2)
    grid = grid[grid @ [-100, 1] <= 200]
    assert result.objective == pytest.approx((difference(grid) + 0.001 * grid[:, 1]).min(), abs=0.01)
    assert result.objective == pytest.approx(difference(result.x)[0] + pyo.value(m.cost))
    assert result.x.tolist() == [m.x[0].value, m.x[1].value]
    assert [component.name for component in m.component_objects(active=True)] == ["x", "limit", "cost"]


def test_a_failed_descent_leaves_the_model_as_it_was(difference):
    m = host()
    m.x[0].setub(-1.5)
    m.x[1].setlb(250)
    m.x.set_values({0: -2, 1: 260})
    with pytest.raises(icnn.Error, match="no solution"):
        minimize_difference(m, difference, m.x)
    assert m.x.get_values() == {0: -2, 1: 260}
    assert [component.name for component in m.component_objects(active=True)] == ["x", "limit", "cost"]
    with pytest.raises(icnn.Error, match="proved convex"):
        minimize_difference(m, (difference, difference), m.x)
    m.cost.sense = pyo.maximize
    with pytest.raises(icnn.Error, match="maximises"):
        minimize_difference(m, difference, m.x)


def test_bad_input_names_its_cause(difference):
    with pytest.raises(icnn.Error, match="shape must be"):
        fit_function(X, bowl(X), shape="round")
    with pytest.raises(icnn.Error, match="y holds inf in row 0"):
        fit_function(X, np.append(np.inf, bowl(X)[1:]))
    with pytest.raises(icnn.Error, match="Leave start out"):
        icnn.learn.fit_set(X, bowl(X) < 1100, start=difference)


@pytest.mark.parametrize("activation", ["softplus", "celu"])
def test_a_smooth_activation_is_saved_convex_and_as_it_was_trained(activation):
    X = np.random.default_rng(0).uniform(-2, 2, (1200, 2))
    y = (X**2).sum(axis=1)
    options = {"activation": activation, "hidden": (12, 6), "steps": 200}
    function = fit_function(X, y, **options)
    region = icnn.learn.fit_set(X, violation=y - 2, context=X[:, :1] ** 2, **options)
    assert function.test_error < 0.1
    for network, values in (
        (icnn.load(function), function(X)),
        (icnn.load(region, context=[1]), region(X, [1])),
    ):
        assert network.curvature() == ["convex"] and not network.is_piecewise_linear
        np.testing.assert_allclose(network(X)[:, 0], values, atol=1e-5)
    with pytest.raises(icnn.Error, match="activation"):
        fit_function(X, y, start=function, activation="relu")
    with pytest.raises(icnn.Error, match="activation must be"):
        fit_function(X, y, activation="tanh")
