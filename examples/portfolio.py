"""A robust portfolio, with and without market signals: python -m examples.portfolio

The market is generated. One signal warns of stress, in which stocks fall and gold rises; one favours
one sector over the other; the third is noise.
"""

import numpy as np
import pyomo.environ as pyo

from pyomo_icnn import robust

ASSETS = "growth", "value", "bonds", "gold"
MEANS = np.array([[1.2, 1.0, 0.2, 0.0], [-1.5, -1.2, 0.5, 1.0]])  # of returns in %, when calm and in stress
SPREADS = np.array([[1.0, 1.0, 0.6, 1.2], [2.5, 2.5, 0.6, 1.2]])
MARKET = np.array([0.6, 0.6, -0.2, 0.0])  # each asset's correlation with the whole market
TILT = np.array([0.5, -0.5, 0.0, 0.0])
COVERAGE = 0.9

SETS = {
    "ellipsoid, no context": (False, {"kind": "ellipsoid"}),
    "deep, no context": (False, {"kind": "deep"}),
    "convex, no context": (False, {"kind": "convex"}),
    "cluster, then convex": (True, {"method": "clusters"}),
    "joint training": (True, {"method": "joint"}),
    "PICNN": (True, {"method": "picnn"}),
}


def signals(days, random):
    context = random.normal(size=(days, 3))
    context[:, 0] = 0.5 * context[:, 0] + np.where(random.random(days) < 0.35, 1.5, -1.5)
    return context


def returns(context, random):
    """One day's returns for each row of signals."""
    stress = (random.logistic(size=len(context)) < 4 * context[:, 0]).astype(int)
    common, own = random.normal(size=(len(context), 1)), random.normal(size=(len(context), len(ASSETS)))
    shocks = MARKET * common + np.sqrt(1 - MARKET**2) * own
    return MEANS[stress] + TILT * context[:, 1:2] + SPREADS[stress] * shocks


def portfolio_model():
    m = pyo.ConcreteModel()
    m.share = pyo.Var(ASSETS, bounds=(0, 1))
    m.gain = pyo.Param(ASSETS, initialize=0.0, mutable=True)
    m.invested = pyo.Constraint(expr=sum(m.share.values()) == 1)
    m.loss = pyo.Objective(expr=-sum(m.gain[asset] * m.share[asset] for asset in ASSETS))
    return m


def invest(m, scenarios):
    """The shares with the least worst loss over a set."""
    problem = robust.Problem(m, uncertain=m.gain, uncertainty=scenarios, first_stage=m.share)
    if isinstance(scenarios, robust.Polyhedron):
        return robust.static(problem).decision  # one LP
    return robust.generate_constraints(problem, gap=1e-3).decision


def backtest(name, seed, history=1000, days=60, draws=200):
    """Learn a set, invest on new days, and return the value-at-risk and the coverage over many outcomes."""
    random, (contextual, options), m = np.random.default_rng(seed), SETS[name], portfolio_model()
    past, today = signals(history, random), signals(days, random)
    X, context = returns(past, random), today.repeat(draws, axis=0)
    outcomes = returns(context, random)
    if contextual:
        learned = robust.fit_contextual(X, past, coverage=COVERAGE, seed=seed, **options)
        sets, covered = [learned.at(signal) for signal in today], learned.contains(outcomes, context)
    else:
        learned = robust.fit_uncertainty(X, coverage=COVERAGE, seed=seed, **options)
        sets, covered = [learned] * days, learned.contains(outcomes)
    shares = {scenarios: invest(m, scenarios) for scenarios in dict.fromkeys(sets)}
    losses = -np.vecdot(outcomes, np.repeat([shares[scenarios] for scenarios in sets], draws, axis=0))
    return np.quantile(losses, COVERAGE), covered.mean()


if __name__ == "__main__":
    print(f"{'set':<24}{'90% value-at-risk':>18}{'coverage':>10}")
    for name in SETS:
        at_risk, coverage = backtest(name, seed=0)
        print(f"{name:<24}{at_risk:>17.3f}%{coverage:>10.1%}", flush=True)
