"""Learned dynamics: the chain method against plain HiGHS, and against simulation."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.solver.chains import ChainSearch, search
from pyomo_icnn.solver.methods import chain as method
from tests.networks import chain, random_layers
from tests.solver.test_random_hosts import reference

Condition = pyo.TerminationCondition


def dynamics(rng, inputs, states, hidden, unit=1.0):
    """A network of `(states, other inputs)`, whose states are measured in this unit."""
    layers = random_layers(rng, [inputs, *hidden, states])
    layers[0][0][:, :states] /= unit
    return chain(*layers[:-1], (layers[-1][0] * unit, layers[-1][1] * unit))


def random_chain(seed, unit=1.0, money=1.0):
    """A few periods with a random choice of integer actions, features and rows across periods."""
    rng = np.random.default_rng(seed)
    periods, states, actions, features = rng.integers([3, 1, 1, 0], [7, 3, 3, 2]).tolist()
    hidden = rng.integers(3, 6, rng.integers(1, 3))
    network = icnn.load(dynamics(rng, states + actions + features, states, hidden, unit))
    has = dict(zip(OPTIONS, rng.random(len(OPTIONS)) < list(OPTIONS.values()), strict=True))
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
        inputs = [*state, *action, *rng.normal(size=features).tolist()]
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


OPTIONS = {
    **{"residual": 0.5, "free start": 0.2, "integer": 0.25, "switch": 0.2, "ramp": 0.3, "budget": 0.3},
    **{"floor at the end": 0.3, "cycle": 0.15, "unbounded": 0.1},
}


@pytest.fixture
def bounds(monkeypatch):
    """Every bound that the method finds, before the incumbent's value caps it. It takes any chain."""
    found, conclude = [], ChainSearch._conclude

    def record(self, bound):
        found.append(self.run.scaled.original_value(bound))
        conclude(self, bound)

    monkeypatch.setattr(ChainSearch, "_conclude", record)
    monkeypatch.setattr(method, "FEW_DECISIONS", 0)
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
    monkeypatch.setattr(search, "improve", lambda run, point: None)


@pytest.mark.parametrize("seed", range(30))
def test_agrees_with_highs(seed, bounds, monkeypatch):
    if seed % 2:
        only_moves(monkeypatch)
    if seed % 3 == 0:
        poor_points(monkeypatch)
    unit, money = [(1, 1), (1, 1), (1e4, 1e-4), (1e-3, 1e6), (1, 1)][seed % 5]
    m = random_chain(seed, unit, money)
    results = pyo.SolverFactory("icnn").solve(m, rel_gap=1e-6, timelimit=4)
    condition, expected = reference(random_chain(seed))
    assert results.solver.termination_condition == condition
    if condition == Condition.optimal:
        assert pyo.value(m.cost) / money == pytest.approx(expected, abs=2e-5)
        assert bounds
        assert max(bounds) / money <= expected + 2e-6
