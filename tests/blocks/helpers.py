"""Models and solvers that several files of tests share."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from tests.networks import chain, model_on, random_layers


def solver_named(name):
    """A solver, or a skipped test if it is not installed."""
    if name.startswith(("scip", "gurobi")):
        pytest.importorskip("pyscipopt" if name.startswith("scip") else "gurobipy")
    solver = pyo.SolverFactory(name)
    if not solver.available(exception_flag=False):
        pytest.skip(f"needs {name}")
    return solver


def solved(m, name, **options):
    """The optimal value."""
    pyo.assert_optimal_termination(solver_named(name).solve(m, **options))
    return pyo.value(m.cost)


def in_units(layers, centre=0.0, width=1.0, offset=0.0, factor=1.0):
    """The network offset + factor * f((x - centre) / width)."""
    (W, b), *middle, (V, c) = layers
    return chain((W / width, b - W.sum(axis=1) * centre / width), *middle, (V * factor, c * factor + offset))


def bowl():
    """Its minimum is -0.1, and that of its relaxation -2.025."""
    m = model_on([-1, -1], [1, 1])
    m.x.set_values({0: 0.1, 1: 0.1})
    m.net = icnn.NetworkBlock(network=chain(([[1, 1], [1, -1]], [0, 0]), ([[1, 1]], [0])), inputs=m.x)
    m.cost = pyo.Objective(expr=10 * m.x[0] ** 2 + 10 * m.x[1] ** 2 - m.net.outputs[0])
    return m


def raw_inputs(seed, unit):
    """A network under a side row, on inputs between 2 and 4 units."""
    rng = np.random.default_rng(seed)
    layers, row = random_layers(rng, [2, 8, 5, 1]), rng.normal(size=2)
    m = model_on([2 * unit] * 2, [4 * unit] * 2)
    m.net = icnn.NetworkBlock(network=in_units(layers, 3 * unit, unit), inputs=m.x)
    m.row = pyo.Constraint(expr=row[0] * m.x[0] + row[1] * m.x[1] <= row.sum() * 3 * unit)
    m.cost = pyo.Objective(expr=m.net.outputs[0])
    return m
