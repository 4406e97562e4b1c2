"""The models that networks are put into."""

from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn
from tests.networks import model_on

KINDS = ("box", "rows", "limit")


@dataclass
class Host:
    """Minimise `cost @ x + weight * y[0]` with `A @ x <= b` and `y[0] <= limit`, over a box."""

    lower: np.ndarray
    upper: np.ndarray
    cost: np.ndarray
    weight: float
    A: np.ndarray
    b: np.ndarray
    limit: float | None

    def pyomo(self):
        return model_on(self.lower, self.upper)

    def around(self, path):
        """The whole model, with our block."""
        m = self.pyomo()
        m.net = icnn.NetworkBlock(network=path, inputs=m.x)
        return self.finish(m, m.net.outputs[0])

    def finish(self, m, y):
        x = list(m.x.values())
        m.rows = pyo.ConstraintList()
        for row, side in zip(self.A, self.b, strict=True):
            m.rows.add(dot(row, x) <= side)
        if self.limit is not None:
            m.rows.add(y <= self.limit)
        m.cost = pyo.Objective(expr=dot(self.cost, x) + self.weight * y)
        return m


def dot(coefficients, variables):
    return sum(float(c) * v for c, v in zip(coefficients, variables, strict=True) if c)


def host(path, kind, seed, lower=None, upper=None):
    """Kind "box" minimises the network, "rows" adds a cost and rows, and "limit" makes it a constraint."""
    net, rng = icnn.load(path), np.random.default_rng(seed)
    n = net.n_inputs
    lower, upper = (np.full(n, -1.0), np.full(n, 1.0)) if lower is None else (lower, upper)
    X = rng.uniform(lower, upper, (4000, n))
    y = net(X)[:, 0]
    width = np.where(upper > lower, upper - lower, 1.0)
    cost, A = rng.normal(size=n) / width / np.sqrt(n), rng.normal(size=(2, n)) / width
    if kind == "box":
        return Host(lower, upper, 0 * cost, 1 / y.std(), A[:0], np.zeros(0), None)
    b = np.quantile(X @ A.T, 0.5, axis=0)
    if kind == "rows":
        return Host(lower, upper, cost, 1 / y.std(), A, b, None)
    return Host(lower, upper, cost, 0.0, A[:1], b[:1], float(np.quantile(y[X @ A[0] <= b[0]], 0.05)))


def schedule(n, periods, seed, integers=False):
    """Prices that drift, and ramp limits between periods. With integers, three inputs can be switched off."""
    rng = np.random.default_rng(seed)
    price = rng.normal(size=n) + np.sin(np.arange(periods)[:, None] / 4 + rng.uniform(0, 6.3, n))
    price += 0.3 * rng.normal(size=(periods, n))
    m = pyo.ConcreteModel()
    m.T = pyo.RangeSet(0, periods - 1)
    m.x = pyo.Var(m.T, range(n), bounds=(-1, 1))
    m.ramp = pyo.Constraint(
        range(1, periods), range(n), rule=lambda m, t, i: (-0.25, m.x[t, i] - m.x[t - 1, i], 0.25)
    )
    cost = dot(price.ravel(), m.x.values())
    if integers:
        m.on = pyo.Var(m.T, range(min(n, 3)), domain=pyo.Binary)
        m.up = pyo.Constraint(m.on.index_set(), rule=lambda m, t, i: m.x[t, i] <= m.on[t, i])
        m.down = pyo.Constraint(m.on.index_set(), rule=lambda m, t, i: m.x[t, i] >= -m.on[t, i])
        cost += dot(rng.uniform(0.1, 0.6, len(m.on)), m.on.values())
    m.cost = pyo.Objective(expr=cost)
    return m
