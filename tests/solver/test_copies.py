"""Models with many copies of a network, against plain HiGHS on the same blocks."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.solver import solving
from pyomo_icnn.solver.methods import decomposition, multistart, shared_decisions, warm_start
from tests.networks import chain, graph, mlp, random_layers
from tests.trees.helpers import regressor

from .test_random_hosts import Condition, reference


def budgeted(seed):
    """Copies with decisions of their own, some with switches and rows, under a few joining rows."""
    rng = np.random.default_rng(seed)
    each, n = range(rng.integers(5, 8)), int(rng.choice([1, 1, 2, 2, 5]))
    net, features = icnn.load(mlp(seed, n + 1, *[[4], [3, 3]][seed % 2], 2)), rng.uniform(-1, 1, len(each))
    m = pyo.ConcreteModel()
    m.x = pyo.Var(each, range(n), bounds=(-1, 2), domain=pyo.Integers if rng.random() < 0.15 else pyo.Reals)
    m.net = icnn.NetworkBlock(each, network=net, inputs=lambda m, i: [*m.x[i, :], features[i]])
    m.rows, cost = pyo.ConstraintList(), sum(block.outputs[0] for block in m.net.values())
    if rng.random() < 0.3:
        m.on = pyo.Var(each, domain=pyo.Binary)
        for i in each:
            m.rows.add(m.x[i, 0] + 1 <= 3 * m.on[i])
        cost += rng.uniform(0, 0.3) * sum(m.on.values())
    if rng.random() < 0.3:
        m.excess = pyo.Var(each, bounds=(0, None))
        for i in each:
            m.rows.add(m.excess[i] >= m.net[i].outputs[1] - rng.normal())
        cost += sum(m.excess.values())
    m.bought = pyo.Var(bounds=(0, rng.choice([0, 1, None])))
    m.rows.add(sum(m.x[:, 0]) <= len(each) * rng.uniform(-1.1, 1) + m.bought)
    cost += rng.uniform(-0.1, 1) * m.bought
    if rng.random() < 0.6:
        total = sum(block.outputs[1] for block in m.net.values())
        typical = net(np.column_stack([rng.uniform(-1, 2, (len(each), n)), features]))[:, 1].sum()
        m.rows.add(total == typical if rng.random() < 0.3 else total <= typical)
    m.cost = pyo.Objective(expr=cost)
    return m


def scenarios(seed):
    """Copies that share their decisions: a mean, with limits in each scenario, a tail mean or a quota."""
    rng = np.random.default_rng(seed)
    each, n = range(rng.integers(6, 9)), int(rng.integers(1, 4))
    net, features = icnn.load(mlp(seed, n + 1, 4, 2)), rng.uniform(-1, 1, len(each))
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(n), bounds=(-2, 2))
    m.x[0].domain = pyo.Integers if rng.random() < 0.25 else pyo.Reals
    m.net = icnn.NetworkBlock(each, network=net, inputs=lambda m, k: [*m.x.values(), features[k]])
    m.rows, cost = pyo.ConstraintList(), sum(block.outputs[0] for block in m.net.values()) / len(each)
    second = [block.outputs[1] for block in m.net.values()]
    typical = net(np.column_stack([np.tile(rng.uniform(-2, 2, n), (len(each), 1)), features]))[:, 1]
    m.level = pyo.Var(bounds=(-9, 9) if rng.random() < 0.6 else (None, None))
    m.excess, m.waived = pyo.Var(each, bounds=(0, None)), pyo.Var(each, domain=pyo.Binary)
    match seed % 6:
        case 1:
            for y in second:
                m.rows.add(y <= typical.max() - rng.uniform(0, 0.2))
        case 2:
            for y in second:
                m.rows.add(y <= m.level)
            cost += rng.choice([1, 1, -1]) * m.level
        case 3:
            for k in each:
                m.rows.add(m.excess[k] >= second[k] - m.level)
            cost += m.level + 0.4 * sum(m.excess.values())
        case 4:
            for k in each:
                m.rows.add(second[k] <= np.median(typical) + 50 * m.waived[k])
            m.rows.add(sum(m.waived.values()) <= 3)
        case 5:
            m.rows.add(sum(second) == typical.sum())
    m.cost = pyo.Objective(expr=cost + 0.2 * rng.normal(size=n) @ [*m.x.values()])
    return m


def assert_agreement(build, seed, **options):
    m = build(seed)
    results = pyo.SolverFactory("icnn").solve(m, rel_gap=1e-5, **options)
    condition, expected = reference(build(seed))
    assert results.solver.termination_condition == condition
    if condition == Condition.optimal:
        assert m.cost() == pytest.approx(expected, rel=5e-5, abs=5e-5)
        assert results.problem.lower_bound <= expected + 2e-6
        assert all(block.check().ok for block in m.net.values())
        assert all(min(row.lslack(), row.uslack()) > -2e-5 for row in m.rows.values())
    return results.solver.message


@pytest.mark.parametrize("seed", range(21))
def test_copies_under_budgets(seed, monkeypatch):
    monkeypatch.setattr(decomposition, "TINY", 0)  # or HiGHS would get these small models
    assert_agreement(budgeted, seed)


@pytest.mark.parametrize("seed", range(48))
def test_copies_that_share_decisions(seed, monkeypatch):
    if seed % 4 == 1:
        monkeypatch.setattr(shared_decisions, "KEPT_ROWS", 3)
    assert_agreement(scenarios, seed)


def wooded(seed):
    """Copies of a tree ensemble under a budget. Some take their decision through a negative factor."""
    rng, each, trees = (
        np.random.default_rng(seed),
        range(8),
        icnn.load(regressor(seed, 3, modes=["BRANCH_LEQ", "BRANCH_LT"])),
    )
    m = pyo.ConcreteModel()
    m.x = pyo.Var(each, range(2), bounds=(-1, 1))
    if seed % 3 == 0:
        m.x[:, 1].domain = pyo.Integers
    m.net = icnn.NetworkBlock(
        each,
        network=trees,
        inputs=lambda m, i: [0.1 + (-1) ** i * 0.8 * m.x[i, 0], m.x[i, 1], rng.uniform(-1, 1)],
    )
    m.rows = pyo.ConstraintList()
    m.rows.add(sum(m.x.values()) <= rng.uniform(-12, 0))
    m.cost = pyo.Objective(expr=sum(block.outputs[0] for block in m.net.values()))
    return m


@pytest.mark.parametrize("seed", range(12))
def test_copies_of_trees(seed):
    assert assert_agreement(wooded, seed).startswith("decomposition")


def priced(seed):
    """A smooth demand, and revenue as price times demand."""
    rng, each = np.random.default_rng(seed), range(12)
    (W, b), last = random_layers(rng, [2, 5, 1])
    nodes = [("Gemm", "x W b", "a"), ("Tanh", "a", "z"), ("Gemm", "z V c", "y")]
    net = icnn.load(graph(nodes, {"x": [1, 2]}, {"W": 2 * W.T, "b": b, "V": last[0].T, "c": last[1]}))
    m, features = pyo.ConcreteModel(), rng.uniform(-1, 1, len(each))
    m.price = pyo.Var(each, bounds=(0, 2))
    m.net = icnn.NetworkBlock(each, network=net, inputs=lambda m, i: [m.price[i], features[i]])
    m.budget = pyo.Constraint(expr=sum(m.price.values()) <= 6)
    m.gain = pyo.Objective(expr=sum((1 + m.price[i]) * m.net[i].outputs[0] for i in each), sense=pyo.maximize)
    return m, net, features


@pytest.mark.parametrize("seed", range(4))
def test_products_with_smooth_copies_match_dynamic_programming(seed):
    (m, net, features), grid = priced(seed), np.linspace(0, 2, 201)
    best = np.zeros(601)  # by the budget that is left, in steps of the grid
    for feature in features:
        gains = (1 + grid) * net(np.column_stack([grid, np.full(201, feature)]))[:, 0]
        best = np.max(
            [np.append(np.full(k, -np.inf), best[: 601 - k]) + gains[k] for k in range(201)], axis=0
        )
    results = pyo.SolverFactory("icnn").solve(m)
    assert results.solver.message.startswith("decomposition") and pyo.check_optimal_termination(results)
    assert results.problem.upper_bound >= best[-1] - 1e-9
    assert m.gain() == pytest.approx(best[-1], rel=2e-4, abs=2e-3)


def test_the_structure_picks_the_method():
    assert assert_agreement(scenarios, 0).startswith("shared decisions")
    assert pyo.SolverFactory("icnn").solve(market(20)).solver.message.startswith("decomposition")


def offers(count, seed=0):
    """Each customer accepts an offer of at least some size, by a steep ramp. The budget buys few of them."""
    needs = np.random.default_rng(seed).uniform(1, 1.2, count)
    ramp = chain(([[10.0, -10.0], [10.0, -10.0]], [1.0, 0.0]), ([[1.0, -1.0]], [0.0]))
    m = pyo.ConcreteModel()
    m.offer = pyo.Var(range(count), bounds=(0, 2))
    m.net = icnn.NetworkBlock(range(count), network=ramp, inputs=lambda m, i: [m.offer[i], needs[i]])
    m.budget = pyo.Constraint(expr=sum(m.offer.values()) <= np.sort(needs)[: count // 4].sum() + 0.6)
    m.gain = pyo.Objective(expr=sum(block.outputs[0] for block in m.net.values()), sense=pyo.maximize)
    return m


@pytest.mark.parametrize("count", [40, 200])
def test_a_budget_that_buys_a_fraction_of_a_jump(count):
    """What is left after the cheapest quarter buys nothing, though the relaxation makes half a sale of it."""
    results = pyo.SolverFactory("icnn").solve(m := offers(count))
    pyo.assert_optimal_termination(results)
    assert m.gain() == pytest.approx(count // 4, rel=1e-4)
    assert int(results.solver.message.split()[-2]) < 20


def market(products):
    rng, each = np.random.default_rng(0), range(products)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(each, range(2), bounds=(-1, 1))
    m.net = icnn.NetworkBlock(
        each, network=mlp(3, 3, 40, 40, 1), inputs=lambda m, i: [*m.x[i, :], rng.normal()]
    )
    m.budget = pyo.Constraint(expr=sum(m.x.values()) == 0.1 * products)
    m.cost = pyo.Objective(expr=sum(block.outputs[0] for block in m.net.values()))
    return m


def test_any_number_of_threads_gives_the_same_point():
    points = []
    for threads in (1, 3):
        pyo.assert_optimal_termination(pyo.SolverFactory("icnn").solve(m := market(300), threads=threads))
        points.append(m.x.get_values())
    assert points[0] == points[1]


def driven(periods=6):
    net = icnn.load(mlp(1, 2, 8, 8, 1))
    m = pyo.ConcreteModel()
    m.u, m.state = pyo.Var(range(periods), bounds=(-1, 1)), pyo.Var(range(periods + 1), bounds=(-50, 50))
    m.state[0].fix(0.3)
    m.net = icnn.NetworkBlock(range(periods), network=net, inputs=lambda m, t: [m.state[t], m.u[t]])
    m.moves = pyo.Constraint(range(periods), rule=lambda m, t: m.state[t + 1] == m.net[t].outputs[0])
    m.cost = pyo.Objective(expr=sum(m.state.values()))
    return m, net


def test_a_start_of_decisions_alone_is_completed(monkeypatch):
    monkeypatch.setattr(solving, "METHODS", {"only": warm_start})
    m, net = driven()
    states = [0.3]
    for u in m.u.values():
        u.value = 0.25
        states.append(net([states[-1], 0.25]).item())
    pyo.SolverFactory("icnn").solve(m, warmstart=True)
    assert [state.value for state in m.state.values()] == pytest.approx(states, abs=1e-6)


def test_local_search_alone_gives_a_checked_point_and_claims_no_more(monkeypatch):
    monkeypatch.setattr(solving, "METHODS", {"only": multistart})
    m, _ = driven()
    results = pyo.SolverFactory("icnn").solve(m)
    assert results.solver.termination_condition == Condition.feasible
    assert all(block.check().ok for block in m.net.values())
    assert m.cost() == pytest.approx(reference(driven()[0])[1], rel=0.05)


@pytest.mark.parametrize("method", ["shared decisions", "decomposition"])
def test_branching_does_not_follow_the_units_of_a_term(method):
    def solved(unit):
        m, each = pyo.ConcreteModel(), range(6)
        m.x = pyo.Var(each, range(2), bounds=(-unit, unit))
        x = [[v / unit for v in m.x[i * (method == "decomposition"), :]] for i in each]
        m.net = icnn.NetworkBlock(each, network=mlp(1, 3, 8, 8, 1), inputs=lambda m, i: [*x[i], i / 3 - 1])
        m.cost = pyo.Objective(expr=sum(m.net[i].outputs[0] + x[i][0] ** 2 for i in each))
        pyo.assert_optimal_termination(results := pyo.SolverFactory("icnn").solve(m, timelimit=20))
        assert results.solver.message.startswith(method)
        return m.cost()

    assert solved(2.0**30) == pytest.approx(solved(1.0), abs=1e-3)


@pytest.mark.parametrize("copies", [1, 7])
@pytest.mark.parametrize(("floor", "ending"), [(-9, "unbounded"), (9, "infeasible")])
def test_a_free_cost_beside_smooth_networks(copies, floor, ending):
    m = pyo.ConcreteModel()
    m.x, m.free = pyo.Var(range(copies), bounds=(-1, 1)), pyo.Var()
    m.net = icnn.NetworkBlock(
        range(copies), network=mlp(0, 1, 3, 1, head="Tanh"), inputs=lambda m, i: [m.x[i]]
    )
    total = sum(block.outputs[0] for block in m.net.values())
    m.enough, m.under = pyo.Constraint(expr=total >= floor), pyo.Constraint(expr=m.free <= total)
    m.cost = pyo.Objective(expr=total + m.free)
    assert str(pyo.SolverFactory("icnn").solve(m, timelimit=20).solver.termination_condition) == ending
