"""The batched simplex against SciPy, and each way through the unit search against HiGHS's MIP."""

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyomo_icnn.backends import HighsModel, Program, Rows
from pyomo_icnn.network import Affine
from pyomo_icnn.solver import tree
from pyomo_icnn.solver.methods import box_search, unit_search
from pyomo_icnn.solver.search.tableaux import Tableaux
from tests.networks import block_model, lp, mlp, optimum, random_graph, runtime


@settings(max_examples=30)
@given(st.integers(0, 10_000), st.sampled_from([1, 100]))
def test_tableaux_match_scipy(seed, pivots):
    rng = np.random.default_rng(seed)
    size = 10.0 ** rng.integers(-2, 3, 6)
    A, b, cost = rng.normal(size=(8, 6)) / size, rng.uniform(0, 1, 8), rng.normal(size=6) / size
    program = Program(Rows(Affine.dense(A, -b), np.full(8, -np.inf), 0 * b), -size, size, size < 0)
    highs = HighsModel(program, cost, presolve="off")
    highs.solve()
    tableaux = Tableaux(program, Affine.dense(cost[None], np.ones(1)), highs.basis_masks(), np.arange(6))
    tableaux.pivots = pivots
    lower, upper = np.sort(rng.uniform(-2, 2, (2, 20, 6)), axis=0).clip(-1, 1) * size
    bounds = tableaux(np.full(20, tableaux.root), lower, upper, np.inf).bound
    true = 1 + np.array([lp(cost, A, b, *box) for box in zip(lower, upper, strict=True)])
    assert (bounds <= true + 1e-7).all()
    assert pivots == 1 or bounds == pytest.approx(true, abs=1e-6)


@pytest.mark.parametrize(
    "patch",
    [(unit_search, "LARGEST", 0), (unit_search, "FIRST", 0), (tree, "MAX_BYTES", 0)],
    ids=lambda p: p[1],
)
@pytest.mark.parametrize("seed", range(4))
def test_each_path_finds_the_optimum(monkeypatch, patch, seed):
    monkeypatch.setattr(*patch)
    monkeypatch.setattr(box_search, "FEW_INPUTS", 0)
    monkeypatch.setattr(box_search, "DEEP_INPUTS", 0)
    network, n = (mlp(seed, 8, 8, 8, 1), 8) if seed % 2 else (random_graph(seed, width=4), 2)
    m = block_model(network, -np.ones(n), np.ones(n))
    m.x[0].domain = pyo.Integers
    m.row = pyo.Constraint(expr=sum(m.x.values()) == 0.3)
    results = pyo.SolverFactory("icnn").solve(m)
    assert results.solver.message.startswith("unit search") and m.net.check()
    assert m.cost() == pytest.approx(optimum(m), rel=2e-4, abs=1e-5)


@pytest.mark.parametrize("radius", [1e-3, 1])
def test_rows_that_leave_no_freedom(radius):
    """In the narrow box no unit is open either."""
    network, rng = mlp(0, 10, 6, 1), np.random.default_rng(0)
    m = block_model(network, np.full(10, 0.5 - radius), np.full(10, 0.5 + radius))
    A = rng.normal(size=(10, 10))
    m.rows = pyo.Constraint(range(10), rule=lambda m, i: sum(A[i, j] * (m.x[j] - 0.5) for j in m.x) == 0)
    assert optimum(m, "icnn") == pytest.approx(runtime(network, np.full(10, 0.5)).item(), abs=1e-6)
