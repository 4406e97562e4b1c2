"""Learned dynamics: the chain method against plain HiGHS, and against simulation."""

from itertools import product

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.solver.chains import ChainSearch, graph, search
from pyomo_icnn.solver.methods import chain as method
from pyomo_icnn.solver.methods import taylor_search
from tests.networks import chain, random_layers, runtime
from tests.solver.test_random_hosts import reference

Condition = pyo.TerminationCondition
CHANCES = {"residual": 0.5, "memory": 0.2, "free start": 0.2, "integer": 0.25, "switch": 0.2, "ramp": 0.3}
CHANCES |= {"budget": 0.3, "peak": 0.2, "floor at the end": 0.3, "cycle": 0.15, "unbounded": 0.1}


def dynamics(rng, inputs, states, hidden, unit=1.0):
    """A network of `(states, other inputs)`, whose states are measured in this unit."""
    layers = random_layers(rng, [inputs, *hidden, states])
    layers[0][0][:, :states] /= unit
    return chain(*layers[:-1], (layers[-1][0] * unit, layers[-1][1] * unit))


def random_chain(seed, unit=1.0, money=1.0):
    """A few periods with a random choice of integer actions, features and rows across periods."""
    rng = np.random.default_rng(seed)
    periods, states, actions, features = rng.integers([3, 1, 1, 0], [6, 3, 3, 2]).tolist()
    hidden = rng.integers(3, 6, rng.integers(1, 3))
    network = icnn.load(dynamics(rng, states + actions + features, states, hidden, unit))
    has = dict(zip(CHANCES, rng.random(len(CHANCES)) < list(CHANCES.values()), strict=True))
    m = pyo.ConcreteModel()
    m.state = pyo.Var(range(periods + 1), range(states), bounds=(-2 * unit, 2 * unit))
    m.action = pyo.Var(range(periods), range(actions), bounds=(-1, 1))
    m.miss = pyo.Var(range(periods), bounds=(0, None))
    m.on = pyo.Var(range(periods * has["switch"]), domain=pyo.Binary)
    m.rows, m.period, cost = pyo.ConstraintList(), pyo.Block(range(periods)), 0
    for state in m.state[0, :]:
        start = rng.uniform(-1, 1) * unit
        state.bounds = start, start + 0.3 * unit * has["free start"]
    for t in range(periods):
        state, action = list(m.state[t, :]), list(m.action[t, :])
        remembered = m.state[max(t - 1, 0), states - 1] if has["memory"] and states > 1 else state[-1]
        inputs = [*state[:-1], remembered, *action, *rng.normal(size=features).tolist()]
        m.period[t].net = icnn.NetworkBlock(network=network, inputs=inputs)
        for i, output in m.period[t].net.outputs.items():
            m.rows.add(m.state[t + 1, i] == (0.6 * state[i] + 0.5 * output if has["residual"] else output))
        error = m.state[t + 1, 0] / unit - rng.uniform(-0.5, 0.5)
        m.rows.add(m.miss[t] >= error)
        m.rows.add(m.miss[t] >= -error)
        cost += (
            m.miss[t]
            + 0.1 * rng.normal() * action[0]
            + 0.2 * rng.normal() * m.state[t + 1, states - 1] / unit
        )
        if has["integer"]:
            action[-1].domain = pyo.Integers
        if has["switch"]:
            m.rows.add(action[0] + 1 <= 2 * m.on[t])
            cost += 0.1 * m.on[t]
        if has["ramp"] and t:
            m.rows.add((-0.5, action[0] - m.action[t - 1, 0], 0.5))
    if has["peak"]:
        m.peak = pyo.Var(bounds=(-1, 1 if seed % 2 else None))
        m.under_peak = pyo.Constraint(range(periods), rule=lambda m, t: m.action[t, 0] <= m.peak)
        cost += 0.3 * m.peak
    if has["budget"]:
        m.rows.add(sum(m.action[:, 0]) <= rng.uniform(-0.8, 0.2) * periods)
    if has["floor at the end"]:
        m.rows.add(m.state[periods, 0] >= rng.uniform(-0.5, 1) * unit)
    if has["cycle"]:
        m.rows.add(m.state[periods, 0] == m.state[1, 0])
    if has["unbounded"]:
        m.gain = pyo.Var()
        m.rows.add(m.gain >= m.action[1, 0])
        cost -= m.gain
    m.cost = pyo.Objective(expr=money * cost)
    return m


@pytest.fixture(autouse=True)
def no_taylor_search(monkeypatch):
    """It would come first, and finish the short smooth chains."""
    monkeypatch.setattr(taylor_search, "accepts", lambda run: False)


@pytest.fixture
def bounds(monkeypatch):
    """Every bound that the method finds, before the incumbent's value caps it. It takes any chain."""
    found, conclude = [], ChainSearch._conclude

    def record(self, bound):
        found.append(self.run.scaled.original_value(bound))
        conclude(self, bound)

    monkeypatch.setattr(ChainSearch, "_conclude", record)
    monkeypatch.setattr(method, "FEW_DECISIONS", 0)
    monkeypatch.setattr(search, "MAX_BEAMS", 1)
    return found


def only_moves(monkeypatch):
    """These networks are so small that LPs and HiGHS would leave the moves nothing to do."""
    monkeypatch.setattr(search, "LP_UNITS", -1)
    monkeypatch.setattr(search, "FIRST_REVIEW", 100)
    monkeypatch.setattr(search, "MAX_BYTES", 1 << 18)
    monkeypatch.setattr(search, "FEW_UNSTABLE", -1)


def poor_points(monkeypatch):
    """So that a box which loses the optimum gives a wrong answer."""
    monkeypatch.setattr(search, "FIRST_WIDTH", 1)
    monkeypatch.setattr(search, "WIDTH", 1)
    monkeypatch.setattr(search, "improve", lambda run, point, box: None)


@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_highs(seed, bounds, monkeypatch):
    if seed % 2:
        only_moves(monkeypatch)
    if seed % 3 == 0:
        poor_points(monkeypatch)
    unit, money = [(1, 1), (1, 1), (1e4, 1e-4), (1e-3, 1e6), (1, 1)][seed % 5]
    m = random_chain(seed, unit, money)
    results = pyo.SolverFactory("icnn").solve(m, rel_gap=1e-6, timelimit=60)
    condition, expected = reference(random_chain(seed))
    assert results.solver.termination_condition == condition
    if condition == Condition.optimal:
        assert pyo.value(m.cost) / money == pytest.approx(expected, abs=2e-5)
        assert bounds
        assert max(bounds) / money <= expected + 2e-6


def tracking(network, periods, levels=None, squared=False):
    """Two states, one action, and a target for the first state. With `levels`, the action is an integer."""
    m = pyo.ConcreteModel()
    m.state = pyo.Var(range(periods + 1), range(2), bounds=(-3, 3))
    m.action = pyo.Var(range(periods), bounds=levels or (-1, 1), domain=pyo.Integers if levels else pyo.Reals)
    m.state[0, :].fix(0.5)
    m.net = icnn.NetworkBlock(
        range(periods), network=network, inputs=lambda m, t: [*m.state[t, :], m.action[t]]
    )
    m.follow = pyo.Constraint(
        range(periods), range(2), rule=lambda m, t, i: m.state[t + 1, i] == m.net[t].outputs[i]
    )
    size = (lambda x: x**2) if squared else abs
    m.cost = pyo.Objective(
        expr=sum(size(m.state[t + 1, 0] - np.sin(t)) + 0.1 * size(m.action[t]) for t in range(periods))
    )
    return m


def simulated(network, plans, squared=False):
    """The cost of each row of actions in `tracking`, by onnxruntime."""
    states, cost, size = np.full((len(plans), 2), 0.5), 0.0, np.square if squared else abs
    for t, actions in enumerate(plans.T):
        states = runtime(network, np.column_stack([states, actions]))
        cost = cost + size(states[:, 0] - np.sin(t)) + 0.1 * size(actions)
        cost = np.where(abs(states).max(axis=1) <= 3, cost, np.inf)
    return cost


def plant(seed, activation="Relu"):
    network = dynamics(np.random.default_rng(seed), 3, 2, [12, 12])
    for node in network.graph.node:
        node.op_type = node.op_type.replace("Relu", activation)
    return network


@pytest.mark.parametrize(("seed", "activation"), [(0, "Relu"), (1, "Tanh"), (2, "Softplus")])
def test_finds_the_best_of_all_plans(seed, activation, bounds, monkeypatch):
    poor_points(monkeypatch)
    monkeypatch.setattr(search, "FIRST_REVIEW", 50)
    network, squared = plant(seed, activation), activation != "Relu"
    best = simulated(network, np.array([*product([-1.0, 0.0, 1.0], repeat=5)]), squared).min()
    m = tracking(network, 5, (-1, 1), squared)
    pyo.assert_optimal_termination(pyo.SolverFactory("icnn").solve(m, timelimit=60))
    assert pyo.value(m.cost) == pytest.approx(best, rel=2e-4)
    assert 0.9 * best < max(bounds) <= best + 1e-6


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_proves_a_long_chain_alike_on_any_number_of_threads(activation, bounds, monkeypatch):
    monkeypatch.setattr(graph, "CHUNK_ENTRIES", 1 << 13)
    monkeypatch.setattr(search, "FEW_UNSTABLE", -1)  # so that no other method finishes
    network, squared, ends = plant(3, activation), activation != "Relu", []
    for threads in (1, 3):
        m = tracking(network, 8, squared=squared)
        results = pyo.SolverFactory("icnn").solve(m, threads=threads, rel_gap=1e-3, timelimit=60)
        pyo.assert_optimal_termination(results)
        ends.append(
            (results.solver.message, results.problem.lower_bound, [a.value for a in m.action.values()])
        )
    assert ends[0] == ends[1]
    assert ends[0][0].startswith("chain")
    plan = np.array([ends[0][2]])
    assert simulated(network, plan, squared) == pytest.approx(pyo.value(m.cost), rel=1e-5)
    nearby = (plan + np.random.default_rng(0).normal(0, 0.03, (200, 8))).clip(-1, 1)
    assert max(bounds) <= simulated(network, np.vstack([plan, nearby]), squared).min() + 1e-6


def test_costs_join_the_periods_of_their_inputs(monkeypatch):
    found = []

    def record(self, tube):
        found.append(self.chain)
        self.run.update_dual_bound(np.inf)  # ends the solve

    monkeypatch.setattr(ChainSearch, "prove", record)
    pyo.SolverFactory("icnn").solve(tracking(plant(0), 6, squared=True))
    (periods,) = (own.periods for own in found)
    assert [period.state.stop for period in periods] == [0, 2, 2, 2, 2, 2, 1]
    assert [period.x.stop - period.state.stop for period in periods] == [1] * 6 + [0]
    assert not len(found[0].joining)
