"""Inputs and contexts whose labels are the network's names are matched by name."""

from dataclasses import replace

import pandas as pd
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.network import Metadata
from pyomo_icnn.onnx_io.write import Graph
from tests.networks import chain, graph

NAMED = replace(icnn.load(chain(([[1, 10]], [0]))), metadata=Metadata(input_names=("price", "promotion")))
VALUES = {"promotion": 3, "price": 2}


def model():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(list(VALUES), initialize=VALUES)
    m.y = pyo.Var([0, 1], list(VALUES), initialize=lambda m, t, name: VALUES[name])
    m.given = pyo.Param(list(VALUES), initialize=VALUES, mutable=True)
    m.first, m.second = (pyo.Var([name], initialize=number) for name, number in VALUES.items())
    m.other = pyo.Var(["price", "advert"])
    m.plain = pyo.Var(["a", "b"], initialize={"a": 2, "b": 3})
    return m


@pytest.mark.parametrize("as_rule", [False, True])
@pytest.mark.parametrize(
    "inputs",
    [
        lambda m: m.x,
        lambda m: m.given,
        lambda m: m.x[:],
        lambda m: m.y[1, :],
        lambda m: m.y[1, ...],
        lambda m: [m.y[1, :]],
        lambda m: pyo.Reference(m.y[1, :]),
        lambda m: [m.first, m.second],
        lambda m: [m.second, 3],
        lambda m: {"promotion": m.x["promotion"], "price": 2},
        lambda m: {"promotion": m.x["price"] + 1, "price": m.given["price"]},
        lambda m: {"x": m.x},
        lambda m: pd.Series({"promotion": m.x["promotion"], "price": 2.0}),
        lambda m: pd.DataFrame([{"shop": "north", **VALUES}]),
        lambda m: pd.DataFrame([{"promotion": m.x["promotion"], "price": m.x["price"]}]),
        lambda m: m.plain,
        lambda m: pd.DataFrame([[2, 3]]),
        lambda m: [m.x["price"], m.x["promotion"]],
    ],
)
def test_inputs_in_any_order(inputs, as_rule):
    m = model()
    m.net = icnn.NetworkBlock(network=NAMED, inputs=inputs if as_rule else inputs(m))
    m.net.initialize()
    assert m.net.outputs[0].value == pytest.approx(32)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (lambda m: m.other, "Missing: 'promotion'. Extra: 'advert'"),
        (lambda m: m.other[:], "only in part"),
        (lambda m: [m.first, 2], "only in part"),
        (lambda m: {"price": 2}, "Missing: 'promotion'"),
        (lambda m: {"Price": 2, "Promotion": 3}, "only in part"),
        (lambda m: {"a": 2, "b": 3}, "named 'price', 'promotion'"),
        (lambda m: {"price": m.x, "promotion": 3}, "'price' takes 1 values, but 2"),
        (lambda m: pd.DataFrame([VALUES, VALUES]), "Repeated"),
        (lambda m: [2], "takes 2 inputs, but 1 were given. They are named price, promotion"),
    ],
)
def test_labels_that_do_not_fit(inputs, message):
    m = model()
    with pytest.raises(icnn.Error, match=message):
        m.net = icnn.NetworkBlock(network=NAMED, inputs=inputs(m))


def test_a_graph_with_several_inputs():
    network = graph([("Sub", "x mean", "y")], {"x": [1, 2], "mean": [1, 2]})
    m = model()
    with pytest.raises(icnn.Error, match=r"'x' \[1, 2\], 'mean' \[1, 2\].*context="):
        m.net = icnn.NetworkBlock(network=network, inputs=m.plain)
    m.net = icnn.NetworkBlock(network=network, inputs={"mean": [1, 1], "x": m.plain})
    m.net.initialize()
    assert m.net.outputs.get_values() == {0: 1, 1: 2}


@pytest.mark.parametrize(
    "context", [lambda m: m.given, lambda m: VALUES, lambda m: pd.Series(VALUES), lambda m: {"u": m.given}]
)
def test_a_context_by_name(context):
    builder = Graph()
    y = builder.node("Mul", builder.input("x", 1), builder.linear(builder.input("u", 2), [[1, 10]]))
    network = builder.model({"y": (y, 1)}, Metadata(context="u", context_names=("price", "promotion")))
    m = model()
    m.net = icnn.NetworkBlock(network=network, inputs=[1], context=context(m))
    assert m.net.network([1]).item() == pytest.approx(32)
    m.net.set_context({"promotion": 1, "price": 0})
    assert m.net.network([1]).item() == pytest.approx(10)
