"""Inputs by name: data frames, categories, named outputs and the hull of the data."""

import pickle

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import pyomo_icnn as icnn
from examples import pricing
from pyomo_icnn import analysis

RNG, REGIONS, PRICES = np.random.default_rng(0), ["north", "south", "west"], np.linspace(1, 5, 4001)
DATA = pd.DataFrame(
    {"price": RNG.uniform(1, 5, 200).round(1), "size cm": RNG.random(200), "region": RNG.choice(REGIONS, 200)}
)
SALES = 10 - DATA.price * (1 + (DATA.region == "south") * DATA["size cm"]) + 2 * (DATA.region == "south")
SHOPS = DATA[:3].drop(columns="price").set_axis(list("abc")).assign(owner="someone")


def fitted(final, target, encoder=OneHotEncoder):
    columns = make_column_transformer((encoder(), ["region"]), remainder="passthrough")
    return make_pipeline(columns, final).fit(DATA, target)


PIPELINE = fitted(GradientBoostingRegressor(n_estimators=6, learning_rate=0.5, random_state=0), SALES)
NET = icnn.load(PIPELINE)


def best(shop, pipeline=PIPELINE, **changes):
    rows = pd.DataFrame({"price": PRICES, **SHOPS.loc[shop], **changes})[DATA.columns]
    return (pipeline.predict(rows) + 1.2 * PRICES).max()


def shops():
    m = pyo.ConcreteModel()
    m.shops = pyo.Set(initialize=list("cab"))
    m.price, m.chosen = pyo.Var(m.shops, bounds=(1, 5)), pyo.Var(m.shops, REGIONS, domain=pyo.Binary)
    return m


def gain(m, solver):
    total = sum(m.sales[s].output("prediction") + 1.2 * m.price[s] for s in m.shops)
    m.gain = pyo.Objective(expr=total, sense=pyo.maximize)
    pyo.assert_optimal_termination(pyo.SolverFactory(solver).solve(m))
    return m.gain()


@pytest.mark.parametrize(
    "inputs",
    [
        lambda m: [SHOPS, {"price": m.price}],
        lambda m: {"price": m.price, **SHOPS.drop(columns="owner")},
        lambda m: SHOPS.assign(price=[m.price[s] for s in SHOPS.index]),
        lambda m: lambda m, s: [SHOPS.loc[s], {"price": m.price[s]}],
        lambda m: lambda m, s: [m.price[s], SHOPS["size cm"][s], SHOPS.region[s]],
    ],
)
def test_each_copy_takes_its_own_row(inputs):
    m = shops()
    m.sales = icnn.NetworkBlock(m.shops, network=NET, inputs=inputs(m))
    assert gain(m.clone(), "icnn") == pytest.approx(sum(map(best, "abc")), abs=1e-2)


@pytest.mark.parametrize("solver", ["highs", "icnn"])
@pytest.mark.parametrize("encoder", [OneHotEncoder, OrdinalEncoder])
def test_a_category_is_a_decision(encoder, solver):
    pipeline = fitted(
        GradientBoostingRegressor(n_estimators=6, learning_rate=0.5, random_state=0), SALES, encoder
    )
    m = shops()
    m.sales = icnn.NetworkBlock(
        m.shops, network=pipeline, inputs=[SHOPS, {"price": m.price, "region": m.chosen}]
    )
    m = pickle.loads(pickle.dumps(m))
    expected = sum(max(best(s, pipeline, region=r) for r in REGIONS) for s in "abc")
    assert gain(m, solver) == pytest.approx(expected, abs=1e-2)
    for s in m.shops:
        (region,) = (r for r in REGIONS if m.chosen[s, r].value > 0.5)
        row = SHOPS.loc[[s]].assign(price=m.price[s].value, region=region)[DATA.columns]
        assert pipeline.predict(row)[0] == pytest.approx(m.sales[s].outputs[0].value, abs=1e-5)


def test_a_category_that_a_dict_leaves_out_is_not_chosen():
    m = shops()
    choices = lambda s: {"north": m.chosen[s, "north"], "west": 1 - m.chosen[s, "north"]}  # noqa: E731
    inputs = lambda m, s: [SHOPS.loc[s], {"price": m.price[s], "region": choices(s)}]  # noqa: E731
    m.sales = icnn.NetworkBlock(m.shops, network=NET, inputs=inputs)
    expected = sum(max(best(s, region=r) for r in ("north", "west")) for s in "abc")
    assert gain(m, "highs") == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (lambda m: [SHOPS.drop(columns="size cm"), {"price": m.price}], "Missing: 'size cm'"),
        (lambda m: [SHOPS.drop(columns="region"), {"price": m.price}], "lacks the column 'region'"),
        (lambda m: [SHOPS, {"price": m.price, "colour": 1}], "Extra: 'colour'"),
        (lambda m: [SHOPS, {"price": m.price, "region": "east"}], "'east' is no category of 'region'"),
        (lambda m: [SHOPS, {"price": m.price, "region": {"east": 1}}], "'east' is no category"),
        (lambda m: [SHOPS.assign(region=None), {"price": m.price}], "None is no category of 'region'"),
        (lambda m: [SHOPS.assign(**{"size cm": np.nan}), {"price": m.price}], "'c'.*'size cm' holds nan"),
        (lambda m: [SHOPS, {"price": m.price, "region": m.price["a"]}], "'region' is a category"),
        (lambda m: [SHOPS, {"price": 2, "region": {"west": m.price}}], r"'price\[c\]'.*must be Binary"),
        (lambda m: [SHOPS, {"price": 2, "region": {"west": 1, "north": 1}}], "one must be 1"),
        (lambda m: [SHOPS[:2], {"price": m.price}], "no row labelled 'c'"),
        (lambda m: [SHOPS.set_axis(list("cca")), {"price": m.price}], "repeats a label"),
    ],
)
def test_bad_inputs_are_named_and_leave_no_trace(inputs, message):
    m = shops()
    with pytest.raises(icnn.Error, match=message):
        m.sales = icnn.NetworkBlock(m.shops, network=NET, inputs=inputs(m))
    assert m.component("sales") is None


def test_a_class_is_read_by_its_label():
    forest = fitted(RandomForestClassifier(3, random_state=0), np.where(SALES > 7, "good", "bad"))
    m = pyo.ConcreteModel()
    m.verdict = icnn.NetworkBlock(network=forest, inputs=DATA[:1])
    assert m.verdict.output("good") is m.verdict.outputs[1]
    with pytest.raises(icnn.Error, match=r"no output 'fine'\. It has 'bad', 'good'"):
        m.verdict.output("fine")


def test_analysis_keeps_to_one_category():
    lower, upper = {"price": 1, "size cm": 0.5}, {"price": 5, "size cm": 0.5}
    with pytest.raises(icnn.Error, match="'region' is a category"):
        analysis.output_range(NET, lower, upper)
    values = {
        r: PIPELINE.predict(pd.DataFrame({"price": PRICES, "size cm": 0.5, "region": r})) for r in REGIONS
    }
    found = analysis.output_range(NET, lower | {"region": "west"}, upper | {"region": "west"})
    assert found.upper[0] == pytest.approx(values["west"].max(), abs=1e-5)
    start, wanted = lower | {"region": "west"}, values["west"].max() + 0.1
    assert values["south"].max() > wanted
    found = analysis.counterfactual(NET, start, lower, upper, at_least=wanted)
    assert found.point[:2].tolist() == pytest.approx([1, 0.5]) and found.point[2:].tolist() == [0, 1, 0]
    assert (
        analysis.counterfactual(NET, start, lower, upper, at_least=wanted, frozen=["region"]).status == "none"
    )


@pytest.mark.parametrize("unit", [1e-3, 1, 1e5])
def test_the_hull_is_that_of_the_rows(unit):
    rows, cost = np.random.default_rng(0).normal(size=(30, 3)), np.array([1, -2, 0])
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2))
    m.near = icnn.convex_hull(rows * unit, [m.x, 0.3 * unit])
    m.cost = pyo.Objective(expr=(m.x[0] - 2 * m.x[1]) / unit)
    pyo.SolverFactory("highs").solve(m)
    assert m.cost() == pytest.approx(linprog(rows @ cost, A_eq=[np.ones(30), rows[:, 2]], b_eq=[1, 0.3]).fun)


def test_the_hull_of_a_data_frame_by_name():
    m = pyo.ConcreteModel()
    m.size = pyo.Var()
    m.near = icnn.convex_hull(DATA, {"region": "west", "size cm": m.size})
    m.cost = pyo.Objective(expr=m.size)
    pyo.SolverFactory("icnn").solve(m)
    assert m.cost() == pytest.approx(DATA["size cm"][DATA.region == "west"].min(), abs=1e-6)
    for rows, inputs, message in (
        (DATA, {"weight": m.size}, "no column 'weight'"),
        (DATA, {"region": "east"}, "'east' is no category"),
        (DATA.assign(price=np.nan), {"size cm": 1, "price": m.size}, "nan in row 0, column 'price'"),
        (np.eye(3), [m.size], "3 columns, but 1 inputs"),
    ):
        with pytest.raises(icnn.Error, match=message):
            icnn.convex_hull(rows, inputs)


def test_the_pricing_example():
    for revenue, predicted, results in pricing.main(count=12).values():
        pyo.assert_optimal_termination(results)
        assert revenue == pytest.approx(predicted, rel=1e-5)
