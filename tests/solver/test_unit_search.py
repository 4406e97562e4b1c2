"""The compiled simplex against SciPy, and each way through the unit search against HiGHS's MIP."""

from concurrent.futures import Future

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyomo_icnn.backends import HighsModel, Program, Rows
from pyomo_icnn.deadline import NEVER
from pyomo_icnn.network import Affine
from pyomo_icnn.solver import kernels, tree
from pyomo_icnn.solver.kernels.dive_arrays import Dives
from pyomo_icnn.solver.methods import box_search, unit_search
from pyomo_icnn.solver.search.local_search import LocalSearch
from tests.networks import block_model, lp, mlp, optimum, random_graph, runtime


@settings(max_examples=30, deadline=None)
@given(st.integers(0, 10_000))
def test_the_compiled_simplex_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    size = 10.0 ** rng.integers(-2, 3, 6)
    A, b, cost = rng.normal(size=(8, 6)) / size, rng.uniform(0, 1, 8), rng.normal(size=6) / size
    program = Program(Rows(Affine.dense(A, -b), np.full(8, -np.inf), 0 * b), -size, size, size < 0)
    highs = HighsModel(program, cost, presolve="off")
    highs.solve()
    dives = Dives(program, Affine.dense(cost[None], np.ones(1)), np.zeros((0, 2), int), highs)
    assert dives.load(NEVER)
    for lower, upper in np.sort(rng.uniform(-2, 2, (20, 2, 6)), axis=1).clip(-1, 1) * size:
        bound = dives(lower, upper, np.inf, 1).left["bound"].min(initial=np.inf)
        assert bound == pytest.approx(1 + lp(cost, A, b, lower, upper), abs=1e-6)


@pytest.mark.parametrize("seed", range(30))
def test_shrinking_triangles_keeps_the_optimum(seed, monkeypatch):
    """With no help from local search, so that a wrongly pruned node shows."""
    monkeypatch.setattr(LocalSearch, "descend", lambda self: None)
    monkeypatch.setattr(LocalSearch, "improve", lambda self, points: None)
    rng, n = np.random.default_rng(seed), 7
    m = block_model(mlp(seed, n, *[[14], [8, 7], [6, 5, 5]][seed % 3], 2), -np.ones(n), np.ones(n))
    m.x[0].domain = pyo.Integers if seed % 4 == 0 else pyo.Reals
    m.row = pyo.Constraint(expr=m.net.outputs[1] <= m.net.network(rng.uniform(-1, 1, n))[0, 1])
    results = pyo.SolverFactory("icnn").solve(m, rel_gap=1e-6)
    assert results.solver.message.startswith("unit search") and m.net.check()
    assert m.cost() == pytest.approx(optimum(m, options={"mip_rel_gap": 1e-7}), abs=2e-5)


def test_highs_solves_the_nodes_while_the_kernel_compiles(monkeypatch):
    monkeypatch.setitem(kernels._loading, "dive.dive", Future())
    m = block_model(mlp(0, 8, 8, 8, 1), -np.ones(8), np.ones(8))
    monkeypatch.setattr(unit_search, "COMPILING_SHARE", 1e-3)
    assert optimum(m, "icnn", timelimit=60) == pytest.approx(optimum(m), rel=2e-4)


@pytest.mark.parametrize(
    "patch",
    [(unit_search, "LARGEST", 0), (unit_search, "FIRST", 0), (tree, "MAX_BYTES", 0)],
    ids=lambda p: p[1],
)
@pytest.mark.parametrize("seed", range(4))
def test_each_path_finds_the_optimum(monkeypatch, patch, seed):
    monkeypatch.setattr(*patch)
    monkeypatch.setattr(unit_search, "FEW_UNITS", 0)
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
