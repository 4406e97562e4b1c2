"""A reactor with a recycle loop, designed to a proven optimum: `python -m examples.flowsheet`.

A turns into the product B, and B into waste. A tanh network learns the reactor from simulations. The
flowsheet around it mixes, splits and prices the flows, which brings in products and a power.
"""

import warnings

import numpy as np
import pyomo.environ as pyo
from scipy.integrate import solve_ivp
from skl2onnx import to_onnx
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyomo_icnn as icnn

FEED = 100.0  # kmol of A per hour
TEMPERATURES, HOURS = (330.0, 400.0), (0.05, 1.0)  # at the inlet, in K; and in the reactor


def reactor(temperature, hours):
    """The shares of A and of B at the outlet of a tubular reactor, which the first reaction heats."""
    temperature, hours = np.atleast_1d(temperature, hours)

    def rates(_, shares):
        a, b = shares.reshape(2, -1)
        warmth = 1 / 360 - 1 / (temperature + 15 * (1 - a))
        first, second = 2.0 * np.exp(5000 * warmth) * a, 0.3 * np.exp(8000 * warmth) * b
        return (hours * np.array([-first, first - second])).ravel()

    return solve_ivp(rates, (0, 1), np.repeat([1.0, 0.0], len(hours)), rtol=1e-6).y[:, -1].reshape(2, -1).T


def surrogate(seed=0):
    """A network from the temperature and the time to the two shares."""
    X = np.random.default_rng(seed).uniform(*zip(TEMPERATURES, HOURS, strict=True), (600, 2))
    network = MLPRegressor(
        hidden_layer_sizes=(12, 12),
        activation="tanh",
        solver="lbfgs",
        alpha=0,
        tol=1e-9,
        max_iter=600,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):  # that it could go on improving
        model = make_pipeline(StandardScaler(), network).fit(X, reactor(*X.T))
    return icnn.load(to_onnx(model, X[:1].astype(np.float32)))


def flowsheet(network):
    """Unreacted A is separated, and a share of it goes back to the reactor. The rest is purged."""
    m = pyo.ConcreteModel()
    m.temperature, m.hours = pyo.Var(bounds=TEMPERATURES), pyo.Var(bounds=HOURS)
    m.returned, m.inflow = pyo.Var(bounds=(0, 0.95)), pyo.Var(bounds=(FEED, 6 * FEED))
    m.recycle, m.product, m.volume = pyo.Var(), pyo.Var(), pyo.Var(bounds=(0, 15))
    m.reactor = icnn.NetworkBlock(network=network, inputs=[m.temperature, m.hours])
    unreacted, made = m.reactor.outputs.values()

    m.mixer = pyo.Constraint(expr=m.inflow == FEED + m.recycle)
    m.splitter = pyo.Constraint(expr=m.recycle == m.returned * unreacted * m.inflow)
    m.separator = pyo.Constraint(expr=m.product == made * m.inflow)
    m.size = pyo.Constraint(expr=m.volume == m.hours * m.inflow / 10)
    m.purity = pyo.Constraint(expr=made >= 0.9 * (1 - unreacted))  # of what has reacted

    heating, equipment = 0.02 * m.inflow * (m.temperature - 300), 90 * m.volume**0.6 + 1.5 * m.recycle
    m.profit = pyo.Objective(expr=30 * m.product - 12 * FEED - heating - equipment, sense=pyo.maximize)
    return m


def main():
    m = flowsheet(surrogate())
    results = pyo.SolverFactory("icnn").solve(m)
    pyo.assert_optimal_termination(results)
    print(f"Profit {m.profit():.2f} per hour. No design earns over {results.problem.upper_bound:.2f}.")
    print(f"{m.temperature():.1f} K, {m.volume():.2f} m3, and {m.returned():.0%} of unreacted A returned.")
    simulated = reactor(m.temperature(), m.hours())[0, 1] * m.inflow()
    print(f"Product: {m.product():.2f} kmol per hour by the network, and {simulated:.2f} by the simulator.")
    print(f"Method: {results.solver.message}.")
    return m, simulated


if __name__ == "__main__":
    main()
