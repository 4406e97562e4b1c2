"""Models with many copies of a network, which the solver was not tuned to.

Each network is fitted to a simulated response, in that response's own units. `CASES` maps a name to a
function that builds the model. Every objective is minimised.
"""

from functools import partial

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn

from .networks import cached, fitted, plain


def _network(response, ranges, hidden):
    def make():
        X = np.random.default_rng(0).uniform(*np.transpose(ranges), (8192, len(ranges)))
        Y = np.column_stack(response(*X.T))
        (W, b), *middle, (V, c) = fitted((X - X.mean(0)) / X.std(0), (Y - Y.mean(0)) / Y.std(0), hidden, 0)
        first = W / X.std(0), b - W @ (X.mean(0) / X.std(0))
        return plain([first, *middle, ((V.T * Y.std(0)).T, c * Y.std(0) + Y.mean(0))])

    return cached(f"{response.__name__.strip('_')}_{'x'.join(map(str, hidden))}", make)


def _features(count, ranges):
    return np.random.default_rng(count).uniform(*np.transpose(ranges), (count, len(ranges))).tolist()


def _crop(water, nitrogen, rain, soil):
    wet = (water + rain) / 600
    harvest = 11 * soil * wet**3 / (0.3 + wet**3) * (1 - np.exp(-(nitrogen + 30) / 90)) - 3 * (wet - 1).clip(
        0
    )
    return harvest, 0.3 * nitrogen * wet**2 * (1.4 - soil)


def fields(count):
    """Water and nitrogen for each field. Four districts share water, and the river limits the run-off."""
    decisions, features, each = [(0, 500), (0, 250)], [(80, 400), (0.5, 1.2)], range(count)
    network, known = _network(_crop, decisions + features, (32, 32)), _features(count, features)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(each, range(2), bounds=lambda m, i, j: decisions[j])
    m.net = icnn.NetworkBlock(each, network=network, inputs=lambda m, i: [m.x[i, 0], m.x[i, 1], *known[i]])
    m.water = pyo.Constraint(range(4), rule=lambda m, d: sum(m.x[i, 0] for i in each[d::4]) <= 30 * count)
    m.river = pyo.Constraint(expr=sum(block.outputs[1] for block in m.net.values()) <= 5 * count)
    m.cost = pyo.Objective(expr=sum(1.2 * m.x[i, 1] - 200 * m.net[i].outputs[0] for i in each))
    return m


def _sales(spend, size, rivals):
    return (size * spend**3 / ((8e3 + 2e4 * rivals) ** 3 + spend**3),)


def campaigns(count):
    """An advertising budget. A campaign has a set-up cost and a least size, and few can run at once."""
    features, each = [(2e4, 9e4), (0, 1)], range(count)
    network, known = _network(_sales, [(0, 6e4), *features], (24, 24)), _features(count, features)
    m = pyo.ConcreteModel()
    m.spend, m.on = pyo.Var(each, bounds=(0, 6e4)), pyo.Var(each, domain=pyo.Binary)
    m.net = icnn.NetworkBlock(each, network=network, inputs=lambda m, i: [m.spend[i], *known[i]])
    m.least = pyo.Constraint(each, rule=lambda m, i: m.spend[i] >= 1e4 * m.on[i])
    m.most = pyo.Constraint(each, rule=lambda m, i: m.spend[i] <= 6e4 * m.on[i])
    m.budget = pyo.Constraint(expr=sum(m.spend.values()) <= 7e3 * count)
    m.staff = pyo.Constraint(expr=sum(m.on.values()) <= 0.3 * count)
    m.cost = pyo.Objective(expr=sum(2e3 * m.on[i] - m.net[i].outputs[0] for i in each))
    return m


def _well(gas, choke, speed, depth, cut):
    lift = np.sqrt(gas) * np.exp(-gas / (4 + depth)) + 0.5 * np.sin(speed / 15 + depth) + speed / 60
    flow = 400 * choke / (0.3 + choke) * (0.5 + lift)
    return flow * (1 - cut), flow * cut * (0.5 + choke)


def wells(count):
    """Lift gas, a choke and a pump for each oil well, under limits on gas, power and water."""
    decisions, features, each = [(0, 6), (0, 1), (0, 60)], [(1, 4), (0.1, 0.7)], range(count)
    network, known = _network(_well, decisions + features, (20, 20, 20)), _features(count, features)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(each, range(3), bounds=lambda m, i, j: decisions[j])
    m.net = icnn.NetworkBlock(each, network=network, inputs=lambda m, i: [*m.x[i, :], *known[i]])
    m.gas = pyo.Constraint(expr=sum(m.x[:, 0]) <= 0.9 * count)
    m.power = pyo.Constraint(expr=sum(m.x[:, 2]) <= 18 * count)
    m.water = pyo.Constraint(expr=sum(block.outputs[1] for block in m.net.values()) <= 110 * count)
    m.cost = pyo.Objective(expr=-sum(block.outputs[0] for block in m.net.values()))
    return m


def _risk(*marks):
    a, b, c, d, e, f = marks
    return (a * b + np.sin(2 * c) + np.maximum(d, e) ** 2 - 1.5 * np.abs(f - 0.3 * a) + 0.5 * e,)


def audits(count):
    """Spend six budgets on sites, so that the most of them pass a learned test."""
    network, each = _network(_risk, [(-1.5, 1.5)] * 6, (16, 16)), range(count)
    known = _features(count, [(-1, 0.2)] * 6)
    m = pyo.ConcreteModel()
    m.x, m.passes = pyo.Var(each, range(6), bounds=(0, 1.2)), pyo.Var(each, domain=pyo.Binary)
    m.net = icnn.NetworkBlock(
        each, network=network, inputs=lambda m, i: [*map(sum, zip(m.x[i, :], known[i], strict=True))]
    )
    m.test = pyo.Constraint(each, rule=lambda m, i: m.net[i].outputs[0] >= 0.8 - 10 * (1 - m.passes[i]))
    m.budget = pyo.Constraint(range(6), rule=lambda m, j: sum(m.x[:, j]) <= 0.1 * count)
    m.cost = pyo.Objective(expr=-sum(m.passes.values()))
    return m


def _grid(solar, wind, store, sun, breeze, load):
    spare = solar * sun + wind * breeze**2 - load
    short = (-spare - store * (0.3 + 0.5 * np.tanh(solar / 60))).clip(0)
    return (900 * short + 60 * (spare - store).clip(0) + 4e3 * np.sin(wind / 25) * breeze,)


def microgrid(count, tail=False):
    """Three capacities, against the mean running cost over scenarios, or that of their worst tenth."""
    decisions, features, each = [(0, 150), (0, 150), (0, 80)], [(0, 1), (0, 1), (40, 100)], range(count)
    network, known = _network(_grid, decisions + features, (32, 16)), _features(count, features)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=lambda m, j: decisions[j])
    m.net = icnn.NetworkBlock(each, network=network, inputs=lambda m, k: [*m.x.values(), *known[k]])
    running = sum(block.outputs[0] for block in m.net.values()) / count
    if tail:
        m.level, m.excess = pyo.Var(), pyo.Var(each, bounds=(0, None))
        m.tail = pyo.Constraint(each, rule=lambda m, k: m.excess[k] >= m.net[k].outputs[0] - m.level)
        running = m.level + 10 * sum(m.excess.values()) / count
    m.cost = pyo.Objective(expr=running + 130 * m.x[0] + 110 * m.x[1] + 190 * m.x[2])
    return m


CASES = {
    "fields-40": partial(fields, 40),
    "fields-2000": partial(fields, 2000),
    "campaigns-30": partial(campaigns, 30),
    "campaigns-800": partial(campaigns, 800),
    "wells-15": partial(wells, 15),
    "wells-150": partial(wells, 150),
    "audits-25": partial(audits, 25),
    "microgrid-1000": partial(microgrid, 1000),
    "microgrid-tail-200": partial(microgrid, 200, tail=True),
}
