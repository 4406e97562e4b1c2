"""The learned sets and the schedules of `benchmarks.sets`. The solver was tuned on none of them."""

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn

from .hosts import dot
from .networks import cached


def heat(X, rng):
    """The sum of many exponentials, like the temperatures of a network's lines."""
    n = X.shape[1]
    return np.exp(X @ rng.normal(0, 2 / np.sqrt(n), (n, 4 * n))).sum(axis=1)


def losses(X, rng):
    """A cubic norm of flows, beside a limit on the largest of some others."""
    n = X.shape[1]
    flows = (X - rng.uniform(-0.15, 0.15, n)) @ rng.normal(0, 1 / np.sqrt(n), (n, 3 * n))
    return np.cbrt((abs(flows[:, n:]) ** 3).mean(axis=1)) + 0.3 * flows[:, :n].max(axis=1)


def learned_set(function, n, hidden):
    """The file of a convex classifier of the 35% of [-1, 1]^n on which the function is lowest."""

    def make():
        rng = np.random.default_rng([n, len(function.__name__)])
        X = rng.uniform(-1, 1, (12_000, n))
        size, box = function(X, rng), {"lower": np.full(n, -1.0), "upper": np.full(n, 1.0)}
        return icnn.learn.fit_set(X, size < np.quantile(size, 0.35), hidden=hidden, **box).to_onnx()

    return cached(f"{function.__name__}_{n}_{'x'.join(map(str, hidden))}", make)


def _with_sets(path, n, periods, seed):
    """Inputs that lie in the set in each period, and prices that follow a day with some noise."""
    rng, m = np.random.default_rng([seed, n]), pyo.ConcreteModel()
    m.T, m.N = pyo.RangeSet(0, periods - 1), pyo.RangeSet(0, n - 1)
    m.x = pyo.Var(m.T, m.N, bounds=(-1, 1))
    m.safe = icnn.FeasibleSetBlock(m.T, network=path, inputs=lambda m, t: m.x[t, :])
    day = np.cos(2 * np.pi * (np.arange(periods)[:, None] / 24 + rng.uniform(0, 1, n)))
    return m, rng, day * rng.uniform(0.5, 2, n) + 0.5 * rng.normal(size=(periods, n))


def storage(path, n, periods=24, seed=0, quadratic=0.0):
    """Each input charges a store of limited size, which leaks. They share one connection to the grid."""
    m, _, price = _with_sets(path, n, periods, seed)
    m.level = pyo.Var(m.T, m.N, bounds=(0, 3))
    m.balance = pyo.Constraint(
        m.T, m.N, rule=lambda m, t, i: m.level[t, i] == 0.98 * m.level[(t - 1) % periods, i] + m.x[t, i]
    )
    m.connection = pyo.Constraint(m.T, rule=lambda m, t: (-0.2 * n, sum(m.x[t, :]), 0.2 * n))
    wear = quadratic * sum(x**2 for x in m.x.values()) if quadratic else 0
    m.cost = pyo.Objective(expr=dot(price.ravel(), m.x.values()) + wear)
    return m


def plants(path, n, periods=24, seed=0, quadratic=0.0):
    """Half of the inputs are plants with a least output, a ramp, a cost of starting and two hours of rest."""
    m, rng, price = _with_sets(path, n, periods, seed)
    m.G = pyo.RangeSet(0, (n - 1) // 2)
    m.on, m.start = pyo.Var(m.T, m.G, domain=pyo.Binary), pyo.Var(m.T, m.G, bounds=(0, 1))
    m.rows, price[:, : len(m.G)] = pyo.ConstraintList(), price[:, : len(m.G)] - 1
    for (t, g), on in m.on.items():
        m.rows.add(m.x[t, g] <= on)
        m.rows.add(m.x[t, g] >= 0.15 * on)
        if t > 0:
            m.rows.add((-0.4, m.x[t, g] - m.x[t - 1, g], 0.4))
            m.rows.add(m.start[t, g] >= on - m.on[t - 1, g])
        if t > 1:
            m.rows.add(m.start[t, g] <= 1 - m.on[t - 2, g])
    running = dot(np.tile(rng.uniform(0.3, 0.7, len(m.G)), periods), m.on.values())
    fuel = quadratic * sum(m.x[at] ** 2 for at in m.on) if quadratic else 0
    m.cost = pyo.Objective(
        expr=dot(price.ravel(), m.x.values()) + running + 0.2 * sum(m.start.values()) + fuel
    )
    return m
