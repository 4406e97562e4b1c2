"""Integers, text and short floats, and operators that only ONNX's reference can run."""

import numpy as np
import pytest
from onnx import parser
from pytest import approx

import pyomo_icnn as icnn
from tests.networks import graph, runtime


def text(body, opset=18):
    return parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "ai.onnx.ml": 2]> {body}')


@pytest.mark.parametrize(
    ("kind", "nodes", "message"),
    [
        ("int64", "a = Div (x, k)", "Div 'a': it divides integers"),
        ("int64", "s = Neg (x) t = Transpose (s) a = Div (t, k)", "Div 'a': it divides integers"),
        ("int32", "a = ReduceMean (x)", "ReduceMean 'a': it divides integers"),
        ("int64", "f = Cast <to = 1> (x) h = Div (f, o) a = CastLike (h, x)", "CastLike 'a': it rounds"),
        ("uint8", "a = Sub (x, k)", "Sub 'a': its uint8 result can wrap around"),
        ("int8", "a = Add (x, k)", "Add 'a': its int8 result can wrap around"),
    ],
)
def test_integer_arithmetic_that_rounds_or_wraps_is_refused(kind, nodes, message):
    head = f"g ({kind}[1,2] x) => (float[?,?] y) <{kind} k = {{60}}, float o = {{1000}}>"
    with pytest.raises(icnn.Error, match=message):
        icnn.load(text(f"{head} {{ {nodes} b = Cast <to = 1> (a) y = Add (b, o) }}"))


def test_integers_are_read_where_they_are_exact():
    model = text("""g (int64[1,2] x, uint8[1] pixel, bool[1] on) => (float[1,2] y)
        <int64 k = {60}, float o = {8}> {
        a = Sub (x, k) b = Cast <to = 1> (a) c = Div (b, o)
        p = Cast <to = 1> (pixel) q = Cast <to = 1> (on) y = Sum (c, p, q) }""")
    assert icnn.load(model)([64, 40, 200, 1]).ravel() == approx([201.5, 198.5])


def test_a_bfloat16_output_is_not_left_out():
    model = text("""g (float[1,2] x) => (float[1,2] y, bfloat16[1,2] z)
        { y = Relu (x) n = Neg (x) z = Cast <to = 16> (n) }""")
    net = icnn.load(model)
    assert net([1, -2]).tolist() == [[1, 0, -1, 2]] and net.precision == 2**-8


def test_bfloat16_weights():
    model = text("g (bfloat16[2] x) => (bfloat16[2] y) { y = Mul (x, k) }")
    model.graph.initializer.add(name="k", data_type=16, dims=[2], raw_data=b"\xc0\x3f\x20\xc1")
    assert icnn.load(model)([2, 1]).tolist() == [[3, -10]]


def test_a_float8_output_is_refused():
    model = text(
        "g (float[2] x) => (float[2] y, float8e4m3fn[2] z) { y = Relu (x) z = Cast <to = 17> (x) }", 19
    )
    with pytest.raises(icnn.Error, match="Cast 'z': rounding"):
        icnn.load(model)


@pytest.mark.parametrize(("dtype", "bits"), [(np.float16, 11), (np.float32, 24), (np.float64, 53)])
def test_probed_operators_in_each_float_type(dtype, bits):
    nodes = [("ConvTranspose", "x k b", "c"), ("Einsum", "c v", "y", {"equation": "bcw,w->bw"})]
    constants = {"k": [[[1.0, -2.0]]], "b": [4.0], "v": [1.0, 2.0, 0.5]}
    net = icnn.load(graph(nodes, {"x": [1, 1, 2]}, constants, dtype=dtype))
    assert net([1, 3]).tolist() == [[5, 10, -1]] and net.precision == 2.0**-bits


def test_a_large_bias_costs_small_weights_no_digits():
    slope = float(np.float32(1e-6))
    regression = [("ai.onnx.ml.LinearRegressor", "x", "y", {"coefficients": [slope], "intercepts": [1e7]})]
    for model in (
        graph(regression, {"x": [1, 1]}),
        graph([("ConvTranspose", "x k b", "y")], {"x": [1, 1, 1]}, {"k": [[[slope]]], "b": [1e7]}),
    ):
        assert icnn.load(model).gradient([0]).item() == approx(slope, rel=1e-12)


def test_a_small_jump_at_a_large_threshold_is_refused():
    nodes = [("Greater", "x far", "on"), ("Where", "on small zero", "y")]
    with pytest.raises(icnn.Error, match="not continuous"):
        icnn.load(graph(nodes, {"x": [1]}, {"far": 1e7, "small": 1e-6, "zero": 0.0}))


def test_a_sum_over_the_edges_of_a_graph():
    model = text("""g (float[1,3] x) => (float[1,3] y)
        <int64[4] tails = {0,1,1,2}, int64[1,4] heads = {1,0,2,1}, float[1,3] zero = {0,0,0}> {
        sent = Gather <axis = 1> (x, tails)
        sums = ScatterElements <axis = 1, reduction = "add"> (zero, heads, sent)
        y = Relu (sums) }""")
    assert icnn.load(model)([1, -2, 4]).ravel() == approx([0, 5, 0])
    model.graph.node[1].attribute[1].s = b"mul"
    with pytest.raises(icnn.Error, match="ScatterElements 'sums': it takes a product"):
        icnn.load(model)


@pytest.mark.parametrize(("dtype", "layout"), [(np.float64, 0), (np.float32, 1)])
def test_an_rnn_that_onnxruntime_cannot_run(dtype, layout):
    if layout:
        pytest.importorskip("onnx", minversion="1.24", reason="older references misread the layout")
    rng = np.random.default_rng(0)
    weights, X = {"W": rng.normal(size=(1, 3, 2)), "R": rng.normal(size=(1, 3, 3))}, rng.normal(size=(5, 8))

    def rnn(shape, dtype, layout):
        node = ("RNN", "x W R", "all y", {"hidden_size": 3, "activations": ["Relu"], "layout": layout})
        return graph([node], {"x": shape}, weights, dtype=dtype)

    net = icnn.load(rnn([1, 4, 2] if layout else [4, 1, 2], dtype, layout))
    np.testing.assert_allclose(net(X), runtime(rnn([4, 1, 2], np.float32, 0), X), atol=1e-4)


def test_a_model_of_mixed_types_is_invalid():
    with pytest.raises(icnn.Error, match="not a valid ONNX model"):
        icnn.load(text("g (float[2] x) => (float[2] y) <double k = {2}> { y = Mul (x, k) }"))


CATEGORIES = text("""g (float[1,1] x, string[1] region, int64[1] size) => (float[1,1] y)
    <float[2,1] effect = {10, 20}, float[3] table = {1, 2, 3}> {
    hot = ai.onnx.ml.OneHotEncoder <cats_strings = ["north", "south"], zeros = 0> (region)
    shift = MatMul (hot, effect) slope = Gather (table, size) a = Mul (x, slope) y = Add (a, shift) }""")


def test_categories_as_context():
    assert icnn.load(CATEGORIES, context={"region": "south", "size": 2.0})([0.5]).item() == 21.5
    assert icnn.load(CATEGORIES, context={"size": [0], "region": np.array(["north"])})([0.5]).item() == 10.5


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (None, r"Gather 'slope'.*one of \['x', 'region', 'size'\] is a context"),
        ({"region": "north"}, r"Gather 'slope'.*one of \['x', 'size'\] is a context"),
        ({"region": "west", "size": 0}, "OneHotEncoder 'hot'.*'west' is none of.*'north', 'south'"),
        ({"region": 1, "size": 0}, "takes text"),
        ({"region": "north", "size": 1.5}, "whole numbers of type int64, not 1.5"),
        ({"region": "north", "size": 3}, "Gather 'slope'.*index 3 is outside.*3 entries"),
        ({"region": "north", "size": "big"}, "must hold numbers"),
    ],
)
def test_bad_categories(context, message):
    with pytest.raises(icnn.Error, match=message):
        icnn.load(CATEGORIES, context=context)
