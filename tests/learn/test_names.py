"""Column names are recorded, saved, and matched by every call that takes points."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from matplotlib.figure import Figure
from pytest import approx

import pyomo_icnn as icnn
from pyomo_icnn import learn

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.uniform(0, [10, 1], (500, 2)), columns=["price", "promotion"])
WEATHER = pd.DataFrame(RANDOM.uniform(0, [1, 30], (500, 2)), columns=["rain", "heat"])
SWAPPED, POINT = X[["promotion", "price"]], {"promotion": 0.9, "price": 1.0}
FITS = {
    "function": lambda X: learn.fit_function(X, X["price"], steps=30),
    "set": lambda X: learn.fit_set(X, X["price"] < 5, steps=30),
    "ternary": lambda X: learn.fit_ternary(X[:8], X["price"][:8], units=1),
}


@pytest.mark.parametrize("kind", FITS)
def test_names_are_saved_and_matched(kind, tmp_path):
    learned = FITS[kind](X)
    learned.save(path := tmp_path / "network.onnx")
    expected = learned([1.0, 0.9]).item()
    assert learned([0.9, 1.0]).item() != approx(expected)
    for given in (POINT, [POINT], pd.Series(POINT), pd.DataFrame([POINT | {"other": "text"}])):
        assert learned(given).item() == approx(expected)
        assert icnn.load(path)(given).item() == approx(expected)
    with pytest.raises(icnn.Error, match="only in part"):
        learned(X.rename(columns={"promotion": "advert"}))

    m = pyo.ConcreteModel()
    m.x = pyo.Var(["promotion", "price"], bounds=(0, 10), initialize=POINT)
    m.net = icnn.NetworkBlock(network=path, inputs=m.x)
    m.net.initialize()
    assert m.net.outputs[0].value == approx(expected)


def test_a_dict_of_columns_a_series_and_given_names_are_recorded():
    assert FITS["function"](SWAPPED.to_dict("list")).input_names == ("promotion", "price")
    assert learn.fit_function(X.price, X.price, steps=1).input_names == ("price",)
    by_name = learn.fit_function(SWAPPED, X.price, names=["price", "promotion"], steps=30)
    assert by_name.to_onnx() == FITS["function"](X).to_onnx()


def test_the_box_is_matched_by_name():
    learned = learn.fit_set(X, X.price < 5, lower=SWAPPED.min(), upper={"promotion": 2, "price": 20}, steps=1)
    assert (learned.lower.tolist(), learned.upper.tolist()) == (X.min().tolist(), [20, 2])


def test_a_context_is_matched_by_name_also_after_saving(tmp_path):
    learned = learn.fit_set(X, X.price < 5 * WEATHER.rain, context=WEATHER, steps=50)
    learned.save(path := tmp_path / "set.onnx")
    today, expected = pd.Series({"heat": 20.0, "rain": 0.5}), learned(X, [0.5, 20])
    np.testing.assert_array_equal(learned(SWAPPED, today), expected)
    np.testing.assert_array_equal(
        learned.contains(X, context=WEATHER.iloc[:, ::-1]), learned(X, WEATHER) <= 0
    )
    for context in (today, dict(today)):
        np.testing.assert_allclose(icnn.load(path, context=context)(X)[:, 0], expected, atol=1e-6)
    with pytest.raises(icnn.Error, match="only in part"):
        learned(X, {"rain": 0.5, "wind": 3})

    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), initialize={0: X.price[0], 1: X.promotion[0]})
    m.today = pyo.Param(["heat", "rain"], initialize=dict(today), mutable=True)
    m.net = icnn.NetworkBlock(network=path, inputs=m.x, context=m.today, relation=">=")
    m.net.initialize()
    assert m.net.outputs[0].value == approx(expected[0], abs=1e-6)


def test_going_on_matches_the_columns_of_the_start():
    first = learn.fit_function(X, X.price, context=WEATHER, steps=20)
    tables = (X, WEATHER), (SWAPPED, WEATHER.iloc[:, ::-1]), (X.to_numpy(), WEATHER.to_numpy())
    a, b, c = (learn.fit_function(x, X.price, context=u, start=first, steps=20).to_onnx() for x, u in tables)
    assert a == b == c
    with pytest.raises(icnn.Error, match="only in part"):
        learn.fit_function(X.rename(columns={"price": "cost"}), X.price, context=WEATHER, start=first)


def test_ambiguous_labels_are_refused():
    with pytest.raises(icnn.Error, match="Two columns of X are named 'price'"):
        learn.fit_function(X[["price", "price"]], X.price)
    with pytest.raises(icnn.Error, match="same row labels in another order"):
        learn.fit_function(X.sort_values("price"), X.price)


def test_a_labeller_and_the_sampler_keep_one_order():
    label = learn.Labeller(lambda x: x[0] - 5)
    np.testing.assert_array_equal(label(X), label(SWAPPED))
    assert len(label) == len(X)
    points, _ = learn.sample(label, {"promotion": 0, "price": 2}, SWAPPED.max(), 100)
    assert points[:, 0].min() >= 2 and points[:, 1].max() <= 1


def test_a_picture_matches_its_samples():
    learned, ax = FITS["set"](X), Figure().subplots()
    icnn.plot.region(learned, SWAPPED, upper={"promotion": 1, "price": 10}, ax=ax)
    assert sorted(ax.lines[0].get_xdata()) == sorted(X.price)
    assert (ax.get_xlabel(), ax.get_xlim()[1]) == ("price", 10)


def test_the_terms_of_a_difference_may_order_their_inputs_differently():
    f, h = learn.fit_function(X, (X.price - 3) ** 2), learn.fit_function(SWAPPED, 4 * X.price)
    m = pyo.ConcreteModel()
    m.x = pyo.Var(["promotion", "price"])
    assert learn.minimize_difference(m, (f, h), m.x).objective == approx(-16, abs=0.3)
    assert m.x["price"].value == approx(5, abs=0.5)
