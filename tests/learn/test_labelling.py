"""Labels: their values, their independence of workers, and that none is lost."""

import os
import time

import numpy as np
import pyomo.environ as pyo
import pytest
from joblib import parallel_config

import pyomo_icnn as icnn
from pyomo_icnn.learn import Interrupted, Labeller, OracleDied, SubModel, sample
from pyomo_icnn.learn.expressions import Expressions

POINTS = np.random.default_rng(0).uniform(-1, 1, (300, 2))
needs_ipopt = pytest.mark.skipif(not pyo.SolverFactory("ipopt").available(False), reason="needs Ipopt")


def flaky(x):
    if x[0] > 0.8:
        raise RuntimeError("diverged")
    time.sleep(0.002 * (x[1] > 0.9))  # so that workers finish out of order
    return None if x[0] < -0.9 else np.nan if x[0] < -0.8 else [x @ x - 0.5, x[0]]


@pytest.mark.parametrize("workers", [1, 3])
def test_failed_points_are_nan_and_workers_change_nothing(workers):
    expected = np.c_[(POINTS**2).sum(axis=1) - 0.5, POINTS[:, 0]]
    expected[np.abs(POINTS[:, 0]) > 0.8] = np.nan
    label = Labeller(flaky, n_jobs=workers)
    with parallel_config(backend="threading"):
        np.testing.assert_allclose(label(POINTS), expected)
    np.testing.assert_array_equal(label.X, POINTS)
    np.testing.assert_allclose(label.violations, expected)


def test_one_bad_point_does_not_cost_its_batch():
    def oracle(X):
        if (X[:, 0] > 0.95).any():
            raise ValueError("too far")
        return X[:, 1] < 0

    label = Labeller(oracle, batched=True)
    expected = np.where(POINTS[:, 0] > 0.95, np.nan, np.sign(POINTS[:, 1]))
    np.testing.assert_array_equal(label(POINTS)[:, 0], expected)
    assert not label.signed
    assert label.last_failure == "ValueError: too far"


def test_ctrl_c_keeps_the_labels_and_no_point_is_asked_twice():
    asked = []

    def oracle(x):
        asked.append(x)
        if len(asked) == 101:
            raise KeyboardInterrupt
        return x[0]

    with pytest.raises(Interrupted) as stop:
        Labeller(oracle)(POINTS)
    label = stop.value.labeller
    assert len(label) == 100
    np.testing.assert_array_equal(label(np.vstack([POINTS, POINTS]))[300:, 0], POINTS[:, 0])
    assert len(asked) == 301

    later = Labeller(oracle)
    later.add(label.X, label.violations)
    np.testing.assert_array_equal(later(POINTS)[:, 0], POINTS[:, 0])
    assert len(asked) == 301


def test_saved_yes_no_labels_stay_yes_no():
    label = Labeller(lambda x: x[0] < 0)
    label(POINTS)
    later = Labeller(label.oracle)
    later.add(label.X, label.violations)
    assert not later.signed


@pytest.mark.parametrize(
    ("oracle", "batched", "message"),
    [
        (lambda x: "yes", False, "Return True or False"),
        (lambda x: [0.5] * (1 + (x[0] > 0)), False, "same number"),
        (lambda X: X[:3, 0], True, "one answer per row"),
        (3, False, "must be a function"),
    ],
)
def test_a_malformed_oracle_is_named(oracle, batched, message):
    with pytest.raises(icnn.Error, match=message):
        Labeller(oracle, batched=batched)(POINTS)


def test_expressions_match_pyomo():
    m = pyo.ConcreteModel()
    m.x, m.fixed, m.p = pyo.Var(range(2)), pyo.Var(), pyo.Param(initialize=1.5, mutable=True)
    m.fixed.fix(2)
    x, y = m.x.values()
    m.named = pyo.Expression(expr=x * y - m.p)
    functions = [pyo.sin, pyo.tanh, pyo.exp, pyo.asin, pyo.atan, pyo.asinh, pyo.ceil, abs]
    expressions = [function(x) for function in functions] + [
        -m.named / (2 + y) + m.named**2,
        m.fixed**x * pyo.log10(2 + y) - m.p * 3,
        pyo.Expr_if(x <= y, pyo.sqrt(1 + x), pyo.Expr_if(pyo.inequality(0, x, 0.5), 1, y)),
        2 * x + m.p * y + 1,
        m.p,
    ]
    expected = []
    for x.value, y.value in POINTS.tolist():
        expected.append([pyo.value(expression) for expression in expressions])
    np.testing.assert_allclose(Expressions(expressions, [x, y])(POINTS), expected, atol=1e-12)


def test_a_linear_sub_model_gives_the_depth_and_the_least_cost():
    m = pyo.ConcreteModel()
    m.demand, m.make = pyo.Var(), pyo.Var(range(2), bounds=(0, 1))
    m.meet = pyo.Constraint(expr=m.make[0] + m.make[1] == m.demand)
    label = Labeller(SubModel([m.meet], [m.demand], cost=m.make[0] + 3 * m.make[1]))
    np.testing.assert_allclose(label([[0.5], [1.5]]), [[-0.25, 0.5], [-0.25, 2.5]], atol=1e-5)
    assert label([[3.0]])[0, 0] == pytest.approx(0.5, abs=1e-5)
    assert m.make[0].value is None


@needs_ipopt
def test_a_determined_sub_model_gives_each_violation():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(), pyo.Var(bounds=(1, 2))
    m.state = pyo.Constraint(expr=m.y**3 == m.x)
    roots = np.array([[0.5], [1.5], [3.0]])
    answers = Labeller(SubModel([m.state], [m.x]))(roots**3)
    np.testing.assert_allclose(answers, np.c_[1 - roots, roots - 2], atol=1e-5)


def test_sampling_finds_and_covers_a_thin_tilted_set():
    """An ellipsoid in 8 dimensions that fills less than 1e-12 of the box, whose units differ by 1e7."""
    units, radii = 10.0 ** np.arange(-3, 5), np.geomspace(0.003, 0.2, 8)
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]

    def ball(X):
        return (X / units - 0.3) @ axes / radii

    X, V = sample(Labeller(lambda X: np.linalg.norm(ball(X), axis=1) - 1, batched=True), -units, units, 8000)
    inside = ball(X[V[:, 0] <= 0])
    assert len(inside) > 1000
    assert inside.std(axis=0).min() > 0.5 * (8 + 2) ** -0.5  # half that of a uniform ball


def test_sampling_finds_a_rare_set_from_yes_and_no():
    X, V = sample(Labeller(lambda X: np.abs(X - 0.4).max(axis=1) < 0.03, batched=True), [0] * 3, [1] * 3)
    inside = X[V[:, 0] <= 0]
    assert len(inside) > 500
    assert np.ptp(inside, axis=0).min() > 0.055


class Licence(Exception):
    """An exception that pickle cannot rebuild."""

    def __init__(self, server, port):
        super().__init__(f"licence lost at {server} {port}")


def mortal(lives, how, batched):
    """An oracle for x[0] that answers so many points, and the list of its calls."""
    calls, answered = [], []

    def one(x):
        if len(answered) < lives[0]:
            answered.append(x)
            return [x[0], 1.0]
        if how == "raises":
            raise RuntimeError("licence lost")
        return {"None": None, "NaN": [np.nan] * 2, "part": [0.5, np.nan]}[how]

    def oracle(x):
        calls.append(x)
        return [one(row) for row in x] if batched else one(x)

    return oracle, calls


@pytest.mark.parametrize("how", ["raises", "None", "NaN", "part"])
@pytest.mark.parametrize(
    ("batched", "lives"), [(False, 1), (False, 100), (False, 299), (True, 128), (True, 290)]
)
def test_a_dead_oracle_stops_the_run_and_a_mended_one_goes_on(batched, lives, how):
    oracle, calls = mortal(left := [lives], how, batched)
    with pytest.raises(OracleDied, match="licence lost" if how == "raises" else "returned") as stop:
        Labeller(oracle, batched=batched)(POINTS)
    label = stop.value.labeller
    assert isinstance(stop.value.__cause__, RuntimeError) == (how == "raises")
    assert len(calls) <= (0 if batched else lives) + 22
    assert len(label) == lives or (batched and how == "raises" and len(label) == lives // 128 * 128)
    np.testing.assert_array_equal(label.violations[:, 0], label.X[:, 0])
    left[0] = np.inf
    np.testing.assert_array_equal(label(POINTS)[:, 0], POINTS[:, 0])


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing"])
def test_every_backend_labels_and_reports_a_death(backend, tmp_path):
    lost = tmp_path / "lost"

    def oracle(x):
        if lost.exists():
            raise Licence("north", 1)
        return None if x[0] > 0.8 else x[0]

    label = Labeller(oracle, n_jobs=2)
    with parallel_config(backend=backend):
        answers = label(POINTS[:100])
        lost.touch()
        with pytest.raises(OracleDied, match="Licence: licence lost at north"):
            label(POINTS)
    np.testing.assert_array_equal(answers[:, 0], np.where(POINTS[:100, 0] > 0.8, np.nan, POINTS[:100, 0]))
    np.testing.assert_array_equal(label.violations, answers)


def test_an_oracle_that_kills_its_worker_is_dead():
    label = Labeller(lambda x: os._exit(1) if x[0] > 5 else x[0], n_jobs=2)
    label(POINTS[:10])
    with pytest.raises(OracleDied, match="worker died"):
        label([[9, 0], [8, 0]])
    assert len(label) == 10


def test_an_oracle_that_mostly_fails_or_is_flaky_is_not_dead_and_seldom_tested():
    calls, random = [], np.random.default_rng(0)

    def oracle(x):
        calls.append(x)
        return x[0] if x @ x < 0.1 and random.random() > 0.1 else None

    label = Labeller(oracle)
    label(POINTS)
    assert len(label) == 300 and len(calls) < 330


def test_labels_from_an_earlier_run_expose_a_dead_oracle():
    label = Labeller(lambda x: 1 / 0)
    label.add(POINTS[:3], POINTS[:3, 0])
    with pytest.raises(OracleDied, match="ZeroDivisionError"):
        label(POINTS[:4])
