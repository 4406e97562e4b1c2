"""The "icnn" solver against plain HiGHS on the same models."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.solver.methods import box_search, unit_search
from tests.networks import mlp

Condition = pyo.TerminationCondition


def random_host(seed):
    """One to three blocks, chained or sharing inputs, in an LP or MILP that may have no optimum."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 3, 4, 9, 12]))
    convex = rng.random() < 0.4
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(n), bounds=lambda m, i: (-rng.uniform(0.5, 2), rng.uniform(0.5, 2)))
    m.w = pyo.Var(range(rng.choice([0, 0, 2, 50])), bounds=(0, 3))
    m.k = pyo.Var(range(rng.choice([0, 0, 1, 4])), domain=pyo.Integers, bounds=(-1, 2))
    m.free = pyo.Var(range(int(rng.random() < 0.15)))
    pool, outputs = [*m.x.values(), *m.k.values()], []
    for index in range(rng.integers(1, 4) if n < 9 else 1):
        picks = rng.choice(len(pool), n, replace=rng.random() < 0.2)
        inputs = [pool[i] if rng.random() < 0.85 else 0.5 * pool[i] - m.x[0] + 0.1 for i in picks]
        hidden = [14, 14] if convex else rng.integers(3, 8 if n > 4 else 6, rng.integers(1, 3))
        is_set = rng.random() < 0.3
        net = icnn.load(
            mlp(rng.integers(1 << 30), n, *hidden, 1 if is_set else rng.integers(1, 3), convex=convex)
        )
        if is_set:
            level = np.quantile(net(rng.uniform(-1, 1, (50, n))), rng.uniform(0, 0.6))
            block = icnn.FeasibleSetBlock(network=net, inputs=inputs, level=level)
        else:
            relation = str(rng.choice(["==", ">=", ">="] if convex else ["==", "==", ">=", "<="]))
            block = icnn.NetworkBlock(network=net, inputs=inputs, relation=relation)
        m.add_component(f"net{index}", block)
        if not is_set:
            outputs += block.outputs.values()
            pool += list(block.outputs.values()) if relation == "==" and not convex else []

    def combination(density):
        plain = [*m.x.values(), *m.w.values(), *m.k.values(), *m.free.values()]
        terms = [rng.normal() * v for v in plain if rng.random() < density]
        terms += [(abs if convex else float)(rng.normal()) * v for v in outputs if rng.random() < density]
        return sum(terms) + 0.1 * m.x[0]

    m.rows = pyo.ConstraintList()
    for _ in range(rng.integers(0, 4)):
        body, side = combination(0.6), rng.normal() + 0.5
        m.rows.add(body == side if rng.random() < (0.05 if convex else 0.2) else body <= side)
    sense = 1 if convex or rng.random() < 0.5 else -1
    m.cost = pyo.Objective(expr=combination(0.8) + 1, sense=sense)
    return m


def reference(m):
    """HiGHS's verdict, with "infeasible or unbounded" resolved."""
    options = {"mip_rel_gap": 1e-7, "mip_feasibility_tolerance": 1e-8}
    results = pyo.SolverFactory("highs").solve(m, load_solutions=False, options=options)
    condition = results.solver.termination_condition
    if condition == Condition.optimal:
        m.solutions.load_from(results)
        return condition, pyo.value(m.cost)
    m.cost.expr = 0
    feasible = pyo.check_optimal_termination(pyo.SolverFactory("highs").solve(m, load_solutions=False))
    return Condition.unbounded if feasible else Condition.infeasible, None


@pytest.mark.parametrize("seed", range(300))
def test_agrees_with_highs(seed, monkeypatch):
    if seed % 2:  # bring in the methods that these small networks would not get
        monkeypatch.setattr(unit_search, "FIRST", 0)
        monkeypatch.setattr(unit_search, "FEW_UNITS", 0)
        monkeypatch.setattr(box_search, "FEW_INPUTS", 2)
        monkeypatch.setattr(box_search, "DEEP_INPUTS", 2)
    m = random_host(seed)
    results = pyo.SolverFactory("icnn").solve(m, rel_gap=1e-6)
    condition, expected = reference(random_host(seed))
    assert results.solver.termination_condition == condition
    if condition == Condition.optimal:
        assert pyo.value(m.cost) == pytest.approx(expected, rel=1e-5, abs=1e-5)
        assert results.problem.lower_bound - 1e-5 <= expected <= results.problem.upper_bound + 1e-5
        for row in m.component_data_objects(pyo.Constraint):  # the blocks' own rows too
            assert min(row.lslack(), row.uslack()) > -2e-5, row.name
