"""Continuous recourse and convex blocks at the corners of a set, against enumeration and the search."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.spatial import ConvexHull

import pyomo_icnn as icnn
from pyomo_icnn import robust
from pyomo_icnn.robust.sets.corners import corners_of
from tests.networks import mlp


@pytest.mark.parametrize("seed", range(12))
def test_the_corners_reach_as_far_as_the_set_in_every_direction(seed):
    rng, count = np.random.default_rng(seed), seed % 4 + 1
    units, A = 10.0 ** rng.integers(-4, 5, 5), rng.normal(size=(3, 5))
    b = rng.uniform(0.2, 1, 3)
    if seed % 3 == 0:  # an equation makes the shadow flat
        A[:2], b[:2] = np.outer([1, -1], [1, 2, 0, 0, 0]), 0
    region = robust.Polyhedron(-units, units, A / units, b)
    corners = corners_of(region, np.arange(count), np.zeros(5))
    assert all(map(region.contains, corners))
    for direction in rng.normal(size=(30, 5)) * (np.arange(5) < count) / units:
        assert (corners @ direction).max() == pytest.approx(region.worst_case(direction).value, abs=1e-7)
    if count > 1 and seed % 3:
        assert len(ConvexHull(corners[:, :count] / units[:count]).vertices) == len(corners)


def periods_with_errors(net, level, periods, errors):
    """A learned set in each period. `errors(m, t)` gives what is added to its inputs."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(periods), range(2), bounds=(-2, 2))
    m.u = pyo.Param(range(2 * periods), mutable=True, initialize=0)
    m.ramp = pyo.Constraint(range(1, periods), rule=lambda m, t: m.x[t, 0] - m.x[t - 1, 0] <= 0.5)
    m.cost = pyo.Objective(expr=sum(np.cos(t + 2 * i) * x for (t, i), x in m.x.items()))
    for number, error in enumerate(errors):
        inputs = {t: [m.x[t, i] + error(m, t, i) for i in range(2)] for t in range(periods)}
        block = icnn.FeasibleSetBlock(range(periods), network=net, inputs=lambda _, t: inputs[t], level=level)  # noqa: B023
        m.add_component(f"safe{number}", block)
    return m


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("budget", [1.5, 99])
def test_many_convex_blocks_with_errors_of_their_own(seed, budget):
    net, periods = icnn.load(mlp(seed, 2, 8, 6, 1, convex=True)), 12
    level = net([[0, 0], [0.3, 0], [0, 0.3], [0.3, 0.3]]).max() + 0.5
    m = periods_with_errors(net, level, periods, [lambda m, t, i: 0.3 * m.u[2 * t + i]])
    problem = robust.Problem(m, uncertain=m.u, uncertainty=robust.Polyhedron.budget(2 * periods, budget))
    result = robust.solve(problem)

    corners = [(0, 0), (1, 0), (0, 1), *([(1, 0.5), (0.5, 1)] if budget < 2 else [(1, 1)])]
    plain = periods_with_errors(net, level, periods, [lambda m, t, i, c=c: 0.3 * c[i] for c in corners])
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(plain))
    assert (result.method, result.status) == ("corners", "optimal")
    assert result.value == pytest.approx(plain.cost(), abs=1e-5)

    free = robust.score(problem, -2 * np.sign([np.cos(t + 2 * i) for t, i in m.x]))
    assert free.feasible is False and problem.polyhedron.contains(free.scenario)


@pytest.mark.parametrize("seed", range(8))
def test_a_recourse_with_a_cost_agrees_with_the_search_over_scenarios(seed):
    """Two depots ship to three towns. A row and part of the cost are uncertain, and hold no recourse."""
    rng, m = np.random.default_rng(seed), pyo.ConcreteModel()
    m.stock = pyo.Var(range(2), bounds=(0, 30), within=pyo.Integers if seed % 2 else pyo.Reals)
    m.ship, m.u = (
        pyo.Var(range(2), range(3), bounds=(0, None)),
        pyo.Param(range(3), mutable=True, initialize=0),
    )
    m.supply = pyo.Constraint(
        range(2), rule=lambda m, d: sum(m.ship[d, :]) <= m.stock[d] * (1 - 0.1 * m.u[d])
    )
    m.demand = pyo.Constraint(range(3), rule=lambda m, t: sum(m.ship[:, t]) >= 4 + (2 + t) * m.u[t])
    m.share = pyo.Constraint(expr=m.stock[0] * (1 + m.u[2]) <= 3 * m.stock[1])
    shipping = sum(rng.uniform(1, 4) * m.ship[at] for at in itertools.product(range(2), range(3)))
    m.cost = pyo.Objective(expr=(2 + m.u[0]) * m.stock[0] + 3 * m.stock[1] + shipping * int(seed < 6))
    problems = [
        robust.Problem(m, uncertain=m.u, uncertainty=robust.Polyhedron.budget(3, 1.7), recourse=m.ship)
        for _ in range(2)
    ]
    problems[1].parts = None
    ours, searched = map(robust.solve, problems)
    assert (ours.method, searched.method, ours.status) == ("corners", "ccg", "optimal")
    assert ours.value == pytest.approx(searched.value, rel=2e-4)
    for decision in ([0, 5], [30, 5], [10, 20], [2, 30]):
        first, second = (robust.score(problem, decision).value for problem in problems)
        assert first == pytest.approx(second, rel=1e-5)
