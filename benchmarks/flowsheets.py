"""Models with smooth networks or nonlinear hosts, which the solver was not tuned to. All are minimised."""

import warnings
from functools import cache

import numpy as np
import pyomo.environ as pyo
from skl2onnx import to_onnx
from sklearn.neural_network import MLPRegressor

import pyomo_icnn as icnn
from examples import flowsheet

from .networks import cached, wells


def fitted(n, hidden, activation):
    """A network for two functions on [-1, 1]^n."""

    def make():
        rng = np.random.default_rng(n)
        X = rng.uniform(-1, 1, (1500, n))
        Y = np.column_stack([wells(X, rng), wells(X, rng)])
        options = {"solver": "lbfgs", "alpha": 0.01, "max_iter": 500, "random_state": 0}
        model = MLPRegressor(hidden_layer_sizes=hidden, activation=activation, **options)
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, (Y - Y.mean(axis=0)) / Y.std(axis=0))
        return to_onnx(model, X[:1].astype(np.float32))

    return cached(f"wells_{activation}_{n}_{'x'.join(map(str, hidden))}", make)


def limited(n, hidden, activation):
    """The first output is the cost, and the second is limited."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(n), bounds=(-1, 1))
    m.net = icnn.NetworkBlock(network=fitted(n, hidden, activation), inputs=m.x)
    m.limit = pyo.Constraint(expr=m.net.outputs[1] <= 0)
    m.cost = pyo.Objective(expr=m.net.outputs[0])
    return m


def priced(n, hidden, activation):
    """The same, where the cost is paid at a price that an input sets, and the inputs' norm is limited."""
    m = limited(n, hidden, activation)
    m.norm = pyo.Constraint(expr=sum(x**2 for x in m.x.values()) <= n / 2)
    m.cost.expr *= 1 + 0.3 * m.x[0]
    return m


def sites(count, hidden, activation, squared=0.0):
    """Each site has two decisions and a feature. They share a budget and a limit on the second output."""
    network, each = fitted(3, hidden, activation), range(count)
    known = np.random.default_rng(count).uniform(-1, 1, count).tolist()
    m = pyo.ConcreteModel()
    m.x = pyo.Var(each, range(2), bounds=(-1, 1))
    m.net = icnn.NetworkBlock(each, network=network, inputs=lambda m, i: [*m.x[i, :], known[i]])
    m.budget = pyo.Constraint(expr=sum(m.x[:, 0]) <= -0.2 * count)
    m.limit = pyo.Constraint(expr=sum(m.net[i].outputs[1] for i in each) <= -0.3 * count)
    m.cost = pyo.Objective(expr=sum(m.net[i].outputs[0] for i in each))
    if squared:
        m.cost.expr += squared * sum(m.x[i, 0] * m.net[i].outputs[1] + m.x[i, 1] ** 2 for i in each)
    return m


@cache
def _reactor():
    return flowsheet.surrogate()


def recycle():
    """The reactor in a recycle loop of examples/flowsheet.py."""
    m = flowsheet.flowsheet(_reactor())
    m.profit.expr, m.profit.sense = -m.profit.expr, pyo.minimize
    return m
