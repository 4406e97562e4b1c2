"""Prices for 200 products, from a data frame and a fitted pipeline: `python -m examples.pricing`.

Revenue is price times demand, and the goods that are sold must be paid for from one budget. The same Pyomo
model is solved with boosted trees for the demand, and with a neural network.
"""

import warnings

import numpy as np
import pandas as pd
import pyomo.environ as pyo
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import pyomo_icnn as icnn

SENSITIVITY = {
    "staple": 0.9,
    "treat": 1.6,
    "premium": 0.6,
}  # how fast each kind's demand falls with its price
PRICES = 2.0, 9.0


def catalogue(count, seed):
    """Products with a kind, a rating, a rival's price and a cost."""
    rng = np.random.default_rng(seed)
    columns = {"kind": rng.choice(list(SENSITIVITY), count), "rating": rng.uniform(1, 5, count).round(1)}
    columns |= {"rival": rng.uniform(3, 8, count).round(2), "cost": rng.uniform(1, 3, count).round(2)}
    return pd.DataFrame(columns, index=[f"product {number}" for number in range(count)])


def true_demand(products):
    """What the models learn from noisy sales."""
    dearer = products.kind.map(SENSITIVITY) * (products.price - products.rival)
    return (4 + products.rating) / (1 + np.exp(dearer))


def fitted(estimator, seed=0):
    """A pipeline that has learned demand from 4,000 past offers."""
    rng, history = np.random.default_rng(seed), catalogue(4000, seed).drop(columns="cost")
    history["price"] = rng.uniform(*PRICES, len(history)).round(2)
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(columns, estimator).fit(history, true_demand(history) + rng.normal(0, 0.2, 4000))


def pricing(pipeline, products, budget):
    m = pyo.ConcreteModel()
    m.products = pyo.Set(initialize=products.index)
    m.price = pyo.Var(m.products, bounds=PRICES)
    m.demand = icnn.NetworkBlock(m.products, network=pipeline, inputs=[products, {"price": m.price}])
    sold = {p: m.demand[p].output("prediction") for p in m.products}
    m.budget = pyo.Constraint(expr=sum(products.cost[p] * sold[p] for p in m.products) <= budget)
    m.revenue = pyo.Objective(expr=sum(m.price[p] * sold[p] for p in m.products), sense=pyo.maximize)
    return m


def main(count=200):
    products, found = catalogue(count, seed=1), {}
    estimators = {
        "boosted trees": GradientBoostingRegressor(n_estimators=100, max_depth=4, random_state=0),
        "network": MLPRegressor(
            hidden_layer_sizes=(16, 16), learning_rate_init=0.01, max_iter=60, random_state=0
        ),
    }
    for name, estimator in estimators.items():
        pipeline = fitted(estimator)
        m = pricing(pipeline, products, budget=7.0 * count)
        results = pyo.SolverFactory("icnn").solve(m, timelimit=60)
        offers = products.assign(price=[m.price[p].value for p in products.index])
        predicted, true = offers.price @ pipeline.predict(offers), offers.price @ true_demand(offers)
        print(
            f"{name}: {results.solver.termination_condition}, revenue {m.revenue():.1f}; "
            f"at those prices the pipeline predicts {predicted:.1f}, and the true demand gives {true:.1f}"
        )
        found[name] = m.revenue(), predicted, results
    return found


if __name__ == "__main__":
    main()
