"""Fitted models of three libraries, against their own predictions."""

import lightgbm
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, PolynomialFeatures, StandardScaler

import pyomo_icnn as icnn
from pyomo_icnn.onnx_io.rules import splits
from tests.networks import runtime

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG, ROWS = np.random.default_rng(0), 240
FRAME = pd.DataFrame(
    {
        "price": RNG.uniform(1000, 1010, ROWS).round(2),
        "shelves": RNG.integers(0, 6, ROWS),
        "region": RNG.choice(["north", "south", "west"], ROWS),
        "size": RNG.choice([0, 5, 9], ROWS),
    }
)
Y = (
    3
    + np.sin(FRAME.price)
    + FRAME.shelves / 3
    + (FRAME.region == "south")
    + (FRAME["size"] == 5) * FRAME.shelves
)
NUMBERS, TYPED = FRAME.drop(columns="region"), FRAME.astype({"region": "category", "size": "category"})
TWO, THREE, BOTH = Y > 5, np.digitize(Y, [4, 6]), np.column_stack([Y, FRAME.price])
FEW = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
XGB, LGB = FEW | {"n_jobs": 1}, FEW | {"n_jobs": 1, "verbose": -1, "min_data_per_group": 5}


def encoded(final, encoder=None, numbers=None, **options):
    parts = (
        (numbers or StandardScaler(), ["price", "shelves"]),
        (encoder or OneHotEncoder(), ["region", "size"]),
    )
    return make_pipeline(make_column_transformer(*parts, **options), final)


def sparse(final):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["region", "size"]), sparse_threshold=1), final
    )


POLYNOMIAL = make_pipeline(SimpleImputer(), StandardScaler(), PolynomialFeatures(2))
IMPUTED = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
FITS = {
    "tree": (tree.DecisionTreeRegressor(), NUMBERS, Y),
    "forest of two targets": (ensemble.RandomForestRegressor(**FEW), NUMBERS.to_numpy(), BOTH),
    "forest of two classes": (ensemble.RandomForestClassifier(**FEW), NUMBERS, TWO),
    "forest of named classes": (ensemble.ExtraTreesClassifier(**FEW), NUMBERS, FRAME.region),
    "boosting of three classes": (ensemble.GradientBoostingClassifier(**FEW), NUMBERS, THREE),
    "histograms": (ensemble.HistGradientBoostingRegressor(max_iter=3, loss="poisson"), NUMBERS, Y),
    "search": (GridSearchCV(tree.DecisionTreeRegressor(), {"max_depth": [2, 3]}, cv=2), NUMBERS, Y),
    "xgboost": (xgboost.XGBRegressor(**XGB), NUMBERS, Y),
    "xgboost of two targets": (xgboost.XGBRegressor(**XGB), NUMBERS.to_numpy(), BOTH),
    "xgboost of two classes": (xgboost.XGBClassifier(**XGB), NUMBERS, TWO),
    "xgboost of three classes": (xgboost.XGBClassifier(**XGB), NUMBERS, THREE),
    "xgboost forest": (xgboost.XGBRFRegressor(**XGB), NUMBERS, Y),
    "xgboost of counts": (xgboost.XGBRegressor(objective="count:poisson", **XGB), NUMBERS, Y),
    "xgboost with categories": (xgboost.XGBRegressor(enable_categorical=True, **XGB), TYPED, Y),
    "xgboost in a pipeline": (encoded(xgboost.XGBRegressor(**XGB)), FRAME, Y),
    "xgboost on a sparse matrix": (sparse(xgboost.XGBRegressor(**XGB)), FRAME, Y),
    "lightgbm": (lightgbm.LGBMRegressor(objective="tweedie", **LGB), NUMBERS.to_numpy(), Y),
    "lightgbm of two classes": (lightgbm.LGBMClassifier(**LGB), NUMBERS, TWO),
    "lightgbm with categories": (lightgbm.LGBMClassifier(**LGB), TYPED, THREE),
    "lightgbm in a pipeline": (encoded(lightgbm.LGBMRegressor(**LGB), OrdinalEncoder()), FRAME, Y),
    "imputed": (encoded(ensemble.GradientBoostingRegressor(**FEW), IMPUTED), FRAME, Y),
    "log link": (encoded(linear_model.PoissonRegressor(), OneHotEncoder(drop="first"), POLYNOMIAL), FRAME, Y),
    "logistic": (encoded(linear_model.LogisticRegression()), FRAME, TWO),
    "network": (encoded(MLPRegressor(hidden_layer_sizes=4, max_iter=3, random_state=0)), FRAME, Y),
    "only categories": (make_pipeline(OneHotEncoder(), linear_model.Ridge()), FRAME[["region", "size"]], Y),
    "scaled array": (make_pipeline(StandardScaler(), xgboost.XGBRegressor(**XGB)), NUMBERS.to_numpy(), Y),
}


@pytest.mark.parametrize("name", FITS)
def test_a_fitted_model_predicts_as_its_library_does(name):
    """The training rows lie on XGBoost's thresholds."""
    estimator, X, y = FITS[name]
    net = icnn.load(estimator.fit(X, y))
    expected = getattr(estimator, "predict_proba", estimator.predict)(X)
    np.testing.assert_allclose(net(X), expected.reshape(ROWS, -1), rtol=1e-5, atol=1e-5)


def test_boosters_and_early_stopping():
    stopped = xgboost.XGBClassifier(n_estimators=30, early_stopping_rounds=2, n_jobs=1)
    stopped.fit(NUMBERS, THREE, eval_set=[(NUMBERS, THREE[::-1])], verbose=False)
    np.testing.assert_allclose(icnn.load(stopped)(NUMBERS), stopped.predict_proba(NUMBERS), atol=1e-5)
    booster = stopped.get_booster()
    np.testing.assert_allclose(icnn.load(booster)(NUMBERS), booster.inplace_predict(NUMBERS), atol=1e-5)
    booster = lightgbm.LGBMClassifier(**LGB).fit(NUMBERS, TWO).booster_
    np.testing.assert_allclose(icnn.load(booster)(NUMBERS)[:, 1], booster.predict(NUMBERS), atol=1e-5)


@pytest.mark.parametrize("encoder", [OneHotEncoder, OrdinalEncoder])
def test_a_pipeline_that_the_user_has_exported(encoder):
    pipeline = encoded(ensemble.RandomForestRegressor(**FEW), encoder()).fit(FRAME, Y)
    example = FRAME[:1].astype({"price": np.float32})
    np.testing.assert_allclose(
        icnn.load(to_onnx(pipeline, example))(FRAME)[:, 0], pipeline.predict(FRAME), 1e-5
    )


@pytest.mark.parametrize("solver", ["highs", "scip_direct", "icnn"])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-3, 0), (1e4, 0), (1, 2000)])
@pytest.mark.parametrize("library", ["sklearn", "xgboost", "lightgbm", "scaled"])
def test_the_library_agrees_at_an_optimum_on_thresholds(library, unit, offset, solver):
    rng = np.random.default_rng(1)
    shares = np.column_stack([rng.random(200), rng.integers(0, 6, 200) / 5, rng.integers(0, 3, 200) / 2])
    X, y = offset + 10 * unit * shares, (2 * np.sqrt(shares).sum(axis=1) + rng.normal(0, 0.05, 200)) * unit
    estimator = {
        "sklearn": ensemble.GradientBoostingRegressor(learning_rate=0.5, **FEW),
        "xgboost": xgboost.XGBRegressor(**XGB),
        "lightgbm": lightgbm.LGBMRegressor(learning_rate=0.5, **LGB),
        "scaled": make_pipeline(StandardScaler(), xgboost.XGBRegressor(**XGB)),
    }[library].fit(X, y)
    for sense in (pyo.maximize, pyo.minimize):  # one pushes inputs to their cells' starts, one to the ends
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(3), bounds=(offset, offset + 10 * unit))
        m.trees = icnn.NetworkBlock(network=estimator, inputs=m.x)
        m.gain = pyo.Objective(
            expr=(m.trees.outputs[0] - 0.1 * (sum(m.x.values()) - 3 * offset)) / unit, sense=sense
        )
        pyo.assert_optimal_termination(pyo.SolverFactory(solver).solve(m))
        x = np.array([[variable.value for variable in m.x.values()]])
        assert estimator.predict(x)[0] == pytest.approx(m.trees.outputs[0].value, rel=1e-5)
        if library == "sklearn":
            exported = to_onnx(estimator, X[:1].astype(np.float32))
            assert runtime(exported, x).item() == pytest.approx(m.trees.outputs[0].value, rel=1e-5)


@pytest.mark.parametrize("solver", ["highs", "icnn"])
@pytest.mark.parametrize(("least", "step"), [(9.0, 0.1), (199.99, 0.05)])
@pytest.mark.parametrize("library", ["sklearn", "xgboost", "lightgbm", "scaled"])
def test_each_price_of_a_list_can_be_chosen_and_has_the_librarys_value(library, least, step, solver):
    """The data has every second price, so the thresholds lie within rounding of the prices."""
    prices = np.round(least + step * np.arange(9), 2)
    X = np.random.default_rng(0).choice(prices[::2], (200, 1))
    estimator = {
        "sklearn": ensemble.GradientBoostingRegressor(learning_rate=0.5, **FEW),
        "xgboost": xgboost.XGBRegressor(**XGB),
        "lightgbm": lightgbm.LGBMRegressor(learning_rate=0.5, **LGB),
        "scaled": make_pipeline(StandardScaler(), ensemble.GradientBoostingRegressor(**FEW)),
    }[library].fit(X, np.sin(7 * X[:, 0] / step))
    m, opt = pyo.ConcreteModel(), pyo.SolverFactory(solver)
    m.chosen, m.price = pyo.Var(range(9), domain=pyo.Binary), pyo.Var(bounds=(prices[0], prices[-1]))
    m.bonus = pyo.Param(range(9), mutable=True, initialize=0)
    m.one = pyo.Constraint(expr=sum(m.chosen.values()) == 1)
    m.listed = pyo.Constraint(expr=m.price == sum(prices[k] * m.chosen[k] for k in m.chosen))
    m.trees = icnn.NetworkBlock(network=estimator, inputs=[m.price])
    m.cost = pyo.Objective(expr=m.trees.outputs[0] - pyo.sum_product(m.bonus, m.chosen))
    for wanted, value in enumerate(estimator.predict(prices[:, None])):
        m.bonus.store_values({k: 10 * (k == wanted) for k in m.chosen})
        pyo.assert_optimal_termination(opt.solve(m))
        assert m.cost() == pytest.approx(value - 10, abs=1e-5)


def test_a_converter_that_predicts_something_else_is_caught():
    shifted = tree.DecisionTreeRegressor(max_depth=2).fit(NUMBERS, Y)
    shifted.predict = lambda X: tree.DecisionTreeRegressor.predict(shifted, X) + 0.1
    with pytest.raises(icnn.Error, match="its own predict gives"):
        icnn.load(shifted)


@pytest.mark.parametrize(
    ("estimator", "X", "message"),
    [
        (tree.DecisionTreeRegressor(), None, "not fitted"),
        (xgboost.XGBRegressor(), None, "not fitted"),
        (KNeighborsRegressor(), NUMBERS, "Cannot read the KNeighborsRegressor"),
        (ensemble.HistGradientBoostingRegressor(max_iter=1), TYPED, "Put a OneHotEncoder"),
        (ensemble.HistGradientBoostingRegressor(max_iter=1, categorical_features=[2]), NUMBERS, "OneHot"),
        (xgboost.XGBRegressor(booster="gblinear"), NUMBERS, "gblinear"),
        (lightgbm.LGBMRegressor(linear_tree=True, **LGB), NUMBERS, "linear_tree"),
    ],
)
def test_what_cannot_be_read_is_named(estimator, X, message):
    with pytest.raises(icnn.Error, match=message):
        icnn.load(estimator if X is None else estimator.fit(X, Y))


def test_a_forest_past_the_limit_is_refused_before_it_is_converted(monkeypatch):
    monkeypatch.setattr(splits, "MAX_NODES", 20)
    monkeypatch.setattr("pyomo_icnn.onnx_io.final_steps.convert_sklearn", None)
    with pytest.raises(icnn.Error, match="past the limit of 20"):
        icnn.load(ensemble.RandomForestRegressor(**FEW).fit(NUMBERS, Y))
