"""A problem restated in other units keeps its answer, and what is called feasible is so."""

from types import SimpleNamespace

import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

from pyomo_icnn import learn

QUICK = {"samples": 300, "steps": 100, "hidden": (8,)}
needs_ipopt = pytest.mark.skipif(not pyo.SolverFactory("ipopt").available(False), reason="needs Ipopt")


def restated(seed, bounds):
    """An empty model in random units, and its variables, rows and objective in the natural ones."""
    random = np.random.default_rng(seed)
    lower, upper = np.array(bounds, float).T
    scale = 10 ** random.uniform(-7, 8, len(bounds))
    shift = scale * random.choice([0, 1e3], len(bounds))
    m = pyo.ConcreteModel()
    ends = zip((shift + scale * lower).tolist(), (shift + scale * upper).tolist(), strict=True)
    m.x = pyo.Var(range(len(bounds)), bounds=dict(enumerate(ends)))
    factor, offset = 10 ** random.uniform(-9, 9), random.choice([0, 1e5])
    return m, SimpleNamespace(
        x=[(x - c) / s for x, c, s in zip(m.x.values(), shift.tolist(), scale.tolist(), strict=True)],
        point=lambda x: shift[: len(x)] + scale[: len(x)] * x,
        row=lambda: 10 ** random.uniform(-9, 9),
        goal=lambda value: pyo.Objective(expr=factor * (value + offset)),
    )


def disc(seed, curved):
    """On the unit disc with y <= 0.6, x + y is largest at (0.8, 0.6), also less 0.1 x^2."""
    m, units = restated(seed, [(-2, 2)] * 2)
    x, y = units.x
    m.disc = pyo.Constraint(expr=units.row() * (x**2 + y**2 - 1) <= 0)
    m.cap = pyo.Constraint(expr=units.row() * (y - 0.6) <= 0)
    m.goal = units.goal(-x - y + (0.1 * x**2 if curved else 0))
    return m, units, learn.replace_constraints(m, m.disc, m.x, **QUICK)


@pytest.mark.parametrize("seed", range(6))
def test_refinement_and_a_sweep(seed):
    m, units, replacement = disc(seed, curved=seed % 2)
    solution = replacement.refine(starts=1)
    x, y = map(pyo.value, units.x)
    assert solution.feasible and x**2 + y**2 <= 1 + 1e-9 and y <= 0.6 + 1e-7
    assert (x, y) == approx((0.8, 0.6), abs=2e-3)
    assert solution.objective == approx(pyo.value(m.goal.expr), rel=1e-9, abs=0)
    assert replacement.sweep().feasible.any()


@needs_ipopt
@pytest.mark.parametrize("seed", range(6))
def test_polishing(seed):
    m, units, replacement = disc(seed, curved=True)
    m.x.set_values(dict(enumerate(units.point([0.5, 0.3]).tolist())))
    assert replacement.polish().feasible
    assert tuple(map(pyo.value, units.x)) == approx((0.8, 0.6), abs=1e-5)
    m.beyond = pyo.Constraint(expr=units.row() * (units.x[0] - 1.001) >= 0)
    assert not replacement.polish().feasible


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("power", [1, pytest.param(3, marks=needs_ipopt)])
def test_a_sub_model(seed, power):
    """Two units of 1 to 2 meet a demand, and the first is the cheaper."""
    m, units = restated(seed, [(0, 20), (1, 2), (1, 2)])
    demand, first, second = units.x
    m.meet = pyo.Constraint(expr=units.row() * (first**power + second**power - demand) == 0)
    size, most = units.row(), 2 * 2**power
    oracle = learn.SubModel([m.meet], [m.x[0]], cost=size * (first + 9 * second))
    for value, holds in ((1.999, False), (2.001, True), (most - 0.001, True), (most + 0.001, False)):
        assert (oracle(units.point([value]))[0] <= 0) == holds
    assert oracle(units.point([2.5]))[-1] / size == approx(1.5 ** (1 / power) + 9, abs=1e-4)


def test_a_loose_bound_does_not_loosen_a_sub_model():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(-1, 1)), pyo.Var(bounds=(0, 1e9))
    m.law = pyo.Constraint(expr=m.y == m.x)
    oracle = learn.SubModel([m.law], [m.x])
    assert [max(oracle([x])) <= 0 for x in (-1e-4, 0, 1e-4)] == [False, True, True]


@pytest.mark.parametrize(("size", "height"), [(1e-6, 1e-9), (1e7, 1e8), (1e7, 1e-6)])
def test_a_fitted_difference_and_its_minimum(size, height):
    Z = np.random.default_rng(0).uniform(-2, 2, (1000, 1))
    learned = learn.fit_function(size * Z, height * (np.cos(3 * Z) + 0.3 * Z)[:, 0], shape="difference")
    m = pyo.ConcreteModel()
    m.x = pyo.Var()
    m.row = pyo.Constraint(expr=m.x >= -0.5 * size)
    least = learned(size * np.linspace(-0.5, Z.max(), 20_000)).min() / height
    assert least == approx(-0.69, abs=0.05)
    assert learn.minimize_difference(m, learned, [m.x]).objective / height == approx(least, abs=1e-3)


@pytest.mark.parametrize("size", [1e-8, 1e8])
def test_a_ternary_network(size):
    random = np.random.default_rng(1)
    X, y = random.integers(-2, 3, (10, 2)), random.integers(-2, 4, 10)
    network = learn.fit_ternary(size * X, size * (y + 1e5), units=1)
    assert network.optimal and network.loss / size == approx(learn.fit_ternary(X, y, units=1).loss)
