"""Models with tree ensembles, which the solver was not tuned to. All are minimised."""

from functools import partial

import lightgbm
import numpy as np
import pyomo.environ as pyo
import xgboost
from sklearn import ensemble

import pyomo_icnn as icnn
from pyomo_icnn.onnx_io.final_steps import converted
from tests.suite import Case

from .networks import cached

ESTIMATORS = {
    "XGBoost": lambda **size: xgboost.XGBRegressor(learning_rate=0.08, subsample=0.8, n_jobs=1, **size),
    "LightGBM": lambda **size: lightgbm.LGBMRegressor(n_jobs=1, verbose=-1, **size),
    "Boosting": lambda **size: ensemble.GradientBoostingRegressor(max_features=0.5, **size),
    "Forest": lambda **size: ensemble.RandomForestRegressor(max_features=0.4, **size),
}


def sample(inputs, rng, rows=4000):
    """Ridges in random directions, a bump and noise, on inputs of different scales."""
    shares = rng.beta(1.5, 1.5, (rows, inputs))
    ridges = np.sin(shares @ (rng.normal(0, 3, (inputs, 8)) * (rng.random((inputs, 8)) < 0.3)) + np.arange(8))
    bump = 3 * np.exp(-4 * ((shares[:, :3] - 0.7) ** 2).sum(axis=1))
    scales = 10.0 ** rng.integers(0, 3, inputs)
    return shares * scales, ridges.sum(axis=1) + bump + rng.normal(0, 0.3, rows), scales


def generated(seed, library, trees, depth, inputs, in_row):
    """A case with four side rows, and the prediction in the objective or in a row of its own."""
    rng = np.random.default_rng(200 + seed)
    X, y, scales = sample(inputs, rng)
    estimator = ESTIMATORS[library](n_estimators=trees, max_depth=depth, random_state=seed)
    path = cached(f"{library}_{trees}_{depth}_{inputs}_{seed}", lambda: converted(estimator.fit(X, y)))
    use, price = rng.random((4, inputs)), rng.uniform(0.5, 2, inputs)
    wanted = float(np.quantile(icnn.load(path)(X), 0.99)) if in_row else None
    return Case("trees", partial(_model, path, scales, use, price, wanted), path)


def _model(path, scales, use, price, wanted):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(scales)), bounds=lambda m, i: (0, float(scales[i])))
    shares = np.array([x / scale for x, scale in zip(m.x.values(), scales, strict=True)])
    m.rows = pyo.Constraint(range(len(use)), rule=lambda m, k: use[k] @ shares <= 0.45 * use[k].sum())
    m.trees = icnn.NetworkBlock(network=path, inputs=m.x)
    if wanted is not None:
        m.enough = pyo.Constraint(expr=m.trees.outputs[0] >= wanted)
    m.cost = pyo.Objective(expr=-m.trees.outputs[0] if wanted is None else price @ shares)
    return m
