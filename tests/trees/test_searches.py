"""The solver's own methods for trees, each alone, against enumeration and against HiGHS."""

from unittest.mock import patch

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.solver import solving
from pyomo_icnn.solver.methods import METHODS, cell_search
from tests.trees.helpers import MODES, cells, regressor, run

PLACES = np.float32(np.linspace(0.03, 1.97, 14)).astype(float)


def alone(m, method, **options):
    with (
        patch.object(solving, "METHODS", {method: METHODS[method]}),
        patch.object(cell_search, "MIN_LEAVES", 0),
    ):
        return pyo.SolverFactory("icnn").solve(m, threads=1, **options)


def solve(m, method):
    results = alone(m, method)
    pyo.assert_optimal_termination(results)
    return results


@pytest.mark.parametrize("seed", range(40))
def test_the_cell_search_agrees_with_enumeration(seed):
    """One output is in the objective and another in a row. Every other seed has a budget that binds."""
    rng, model = np.random.default_rng(seed), regressor(seed, 3, 40, 5, 2, MODES[:4], PLACES)
    cost, use, (low, high) = rng.uniform(0, 2, 3), rng.uniform(0.5, 1, 3), cells([0] * 3, [2] * 3, PLACES)
    values, budget, weight = run(model, (low + high) / 2), use.sum() * (0.7 + seed % 2), float(seed % 3 > 0)
    limit = np.quantile(values[low @ use < budget, 1], 0.1 if weight else 0.01) + 1e-3
    best = (weight * values[:, 0] + low @ cost)[(low @ use < budget) & (values[:, 1] <= limit)].min()
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(0, 2))
    x = [m.x[0], 2 - m.x[1], m.x[2]]
    m.trees = icnn.NetworkBlock(network=model, inputs=x)
    m.budget = pyo.Constraint(expr=np.dot(use, x) <= budget)
    m.limit = pyo.Constraint(expr=m.trees.outputs[1] <= limit)
    m.cost = pyo.Objective(expr=weight * m.trees.outputs[0] + np.dot(cost, x))
    assert solve(m, "cell_search").problem.lower_bound <= best + 1e-3
    assert m.cost() == pytest.approx(best, abs=5e-3)
    found = [output.value for output in m.trees.outputs.values()]
    np.testing.assert_allclose(run(model, [*map(pyo.value, x)])[0], found, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_the_methods_agree_on_copies_integers_and_equations(seed):
    models = [regressor(seed + shift, 3, 6, 3, 1, MODES[:4], np.arange(9) / 2) for shift in (0, 100)]
    found = []
    for method in ("cell_search", "threshold_dive", "lifted"):
        m = pyo.ConcreteModel()
        m.x, m.n = pyo.Var(range(2), bounds=(0, 4)), pyo.Var(bounds=(0, 4), domain=pyo.Integers)
        m.first = icnn.NetworkBlock([0.2, 3], network=models[0], inputs=lambda m, s: [m.x[0], m.n, s])
        m.second = icnn.NetworkBlock(network=models[1], inputs=[m.x[1], 4 - m.n, m.x[0] / 2])
        m.spare = pyo.Var(bounds=(0, 0.5 * (seed % 2)))
        m.total = pyo.Constraint(expr=m.x[0] + m.x[1] + 0.3 * m.n + m.spare == 4.17)
        outputs = [block.outputs[0] for block in (*m.first.values(), m.second)]
        m.gain = pyo.Objective(expr=sum(outputs) - 0.2 * m.x[0] - m.spare, sense=pyo.maximize)
        solve(m, method)
        found.append(m.gain())
    assert np.ptp(found) < 2e-3


def test_the_cell_search_proves_that_no_cell_will_do():
    model, m = regressor(0, 3, 40, 5, 1, MODES[:4], PLACES), pyo.ConcreteModel()
    least = run(model, np.mean(cells([0] * 3, [2] * 3, PLACES), axis=0)).min()
    m.x = pyo.Var(range(3), bounds=(0, 2))
    m.trees = icnn.NetworkBlock(network=model, inputs=m.x)
    m.limit, m.cost = pyo.Constraint(expr=m.trees.outputs[0] <= least - 0.01), pyo.Objective(expr=0)
    results = alone(m, "cell_search", load_solutions=False)
    assert results.solver.termination_condition == pyo.TerminationCondition.infeasible


def test_the_cell_search_takes_a_fixed_input_that_is_tested_for_equality():
    model, m = regressor(4, 2, 8, 3, 1, MODES[:4], PLACES), pyo.ConcreteModel()
    given = {item.name: item for item in model.graph.node[0].attribute}
    pairs = zip(given["nodes_modes"].strings, given["nodes_featureids"].ints, strict=True)
    given["nodes_modes"].strings[:] = [b"BRANCH_EQ" if feature else mode for mode, feature in pairs]
    m.x = pyo.Var(bounds=(0, 2))
    m.trees = icnn.NetworkBlock(network=model, inputs=[m.x, PLACES[3]])
    m.cost = pyo.Objective(expr=m.trees.outputs[0])
    solve(m, "cell_search")
    assert m.cost() == pytest.approx(
        run(model, np.mean(cells([0, PLACES[3]], [2, PLACES[3]], PLACES), 0)).min(), abs=1e-3
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_cell_search_finds_the_nearest_cell_that_will_do(seed):
    """The distances are columns without thresholds, which each node's box narrows."""
    rng, model = np.random.default_rng(seed), regressor(seed, 3, 40, 5, 1, MODES[:4], PLACES)
    start, (low, high) = rng.uniform(0, 2, 3), cells([0] * 3, [2] * 3, PLACES)
    values = run(model, (low + high) / 2)[:, 0]
    limit = np.quantile(values, 0.02) + 1e-3
    m = pyo.ConcreteModel()
    m.x, m.distance = pyo.Var(range(3), bounds=(0, 2)), pyo.Var(range(3), bounds=(0, 2))
    m.trees = icnn.NetworkBlock(network=model, inputs=m.x)
    m.moves = pyo.Constraint(range(3), [-1, 1], rule=lambda m, i, s: m.distance[i] >= s * (m.x[i] - start[i]))
    m.limit = pyo.Constraint(expr=m.trees.outputs[0] <= limit)
    m.cost = pyo.Objective(expr=sum(m.distance.values()))
    solve(m, "cell_search")
    assert m.cost() == pytest.approx(
        abs(start.clip(low, high) - start).sum(axis=1)[values <= limit].min(), abs=1e-3
    )
