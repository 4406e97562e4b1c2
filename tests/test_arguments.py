"""The array check, and the rule for labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.arguments import numbers, order_by_name, points, table
from pyomo_icnn.network import Metadata
from tests.networks import PHI

NAMES = ("price", "promotion")


@pytest.mark.parametrize(
    "given",
    [
        [1, 9],
        {"promotion": 9, "price": 1},
        {"promotion": [9], "price": [1]},
        [{"promotion": 9, "price": 1}],
        pd.Series({"promotion": 9, "price": 1}),
        [pd.Series({"promotion": 9, "price": 1})],
        pd.DataFrame([{"promotion": 9, "site": "north", "price": 1}]),
        pd.DataFrame([{"b": 1, "a": 9}]),
    ],
)
def test_labels_that_are_names_are_matched(given):
    plain = icnn.load(PHI)
    named = replace(plain, metadata=Metadata(input_names=NAMES))
    assert points(given, "X", 2, NAMES).tolist() == [[1, 9]]
    assert numbers(given, (2,), "x", names=NAMES).tolist() == [1, 9]
    for method in ("__call__", "logits", "gradient", "pattern"):
        np.testing.assert_array_equal(getattr(named, method)(given), getattr(plain, method)([1, 9]))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["promo", "price"], "Missing: 'promotion'. Extra: 'promo'"),
        (["Promotion", " price"], "Missing: 'price', 'promotion'. Extra: 'Promotion', ' price'"),
        (["price", "promotion", "site"], "Extra: 'site'"),
        (["price", "promotion", "price"], "Repeated: 'price'"),
    ],
)
def test_a_partial_match_is_refused(labels, message):
    with pytest.raises(icnn.Error, match=message):
        order_by_name(labels, NAMES, "inputs")


def test_whole_numbers_match_entirely_or_not_at_all():
    assert order_by_name([2021, 2020], ("2020", "2021"), "X") == [1, 0]
    assert order_by_name([1, 2], ("0", "1"), "X") is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"a": 1, "b": 2}, "keys 'a', 'b', but the inputs are named 'price', 'promotion'"),
        ([[1, 2], [3]], "differ in length"),
        ([[1, 2j]], "not a number"),
        (np.ma.array([[1, 2]], mask=[[False, True]]), "nan in row 0, column 1"),
        (pd.DataFrame({"promotion": ["x"], "price": 1}), "'x' in row 0, column 'promotion'"),
        ([1, 2, 3], "2 values per row"),
    ],
)
def test_bad_points_are_refused(given, message):
    with pytest.raises(icnn.Error, match=message):
        points(given, "X", 2, NAMES)


def test_a_table_may_allow_infinity_but_never_nan():
    assert table([1, np.inf], "y", 2, finite=False).tolist() == [[1], [np.inf]]
    with pytest.raises(icnn.Error, match="y holds nan in row 1"):
        table([1, np.nan], "y", finite=False)
