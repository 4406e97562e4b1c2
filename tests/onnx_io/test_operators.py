"""Each operator, in the spellings that exporters use, against onnxruntime."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import pyomo_icnn as icnn
from pyomo_icnn.onnx_io.write import to_onnx
from tests.networks import graph, runtime

rng = np.random.default_rng(0)


def w(*shape):
    return rng.normal(size=shape)


def one(operator, shape, *operands, opset=18, **attributes):
    """One node on the input x. An operand is an array, "x", or None where it is left out."""
    operands = operands or ("x",)
    names = [
        item if isinstance(item, str) else "_" if item is None else f"c{i}" for i, item in enumerate(operands)
    ]
    constants = {name: item for name, item in zip(names, operands, strict=True) if name.startswith("c")}
    return graph([(operator, " ".join(names), "y", attributes)], {"x": shape}, constants, opset=opset)


def branch(operator):
    out = helper.make_tensor_value_info(operator, 1, None)
    return helper.make_graph([helper.make_node(operator, ["x"], [operator])], operator, [], [out])


X23 = {"x": [2, 3]}
TARGETS = np.array([[1, 0, 1, -1], [2, 2, 2, 0]])
INT8 = np.array([[-128, 127], [3, -4], [100, 7]], np.int8)
BOTH_WAYS = {"hidden_size": 2, "direction": "bidirectional", "activations": ["LeakyRelu", "LeakyRelu"]}
BOTH_WAYS |= {"activation_alpha": [0.2, 0.4], "clip": 1.5}
CROP_AND_FILL = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 2.0}
CASES = {
    "gemm defaults": one("Gemm", [2, 3], "x", w(3, 4)),
    "gemm scaled": one("Gemm", [3, 2], "x", w(4, 3), w(4), alpha=0.5, beta=-2.0, transA=1, transB=1),
    "gemm weight first": one("Gemm", [3, 2], w(4, 3), "x", w(4, 1)),
    "gemm varying bias": one("Gemm", [1, 4], w(2, 3), w(3, 4), "x", beta=3.0),
    "matmul vector right": one("MatMul", [3], w(4, 3), "x"),
    "matmul vector left": one("MatMul", [3], "x", w(2, 3, 4)),
    "matmul by vector": one("MatMul", [2, 2, 3], "x", w(3)),
    "matmul batched": one("MatMul", [2, 1, 2, 3], "x", w(3, 3, 2)),
    "matmul batched left": one("MatMul", [2, 3, 2], w(4, 3), "x"),
    "einsum": one("Einsum", [2, 3], "x", w(4, 3), equation="bi,oi->bo"),
    "cumsum": one("CumSum", [2, 3], "x", np.array(1)),
    "add to itself": one("Add", [3], "x", "x"),
    "sub broadcast": one("Sub", [3, 1], w(2, 1, 4), "x"),
    "div": one("Div", [2, 3], "x", w(3)),
    "pow one": one("Pow", [3], "x", np.array(1.0)),
    "mean": one("Mean", [3], "x", w(3), "x"),
    "leaky default": one("LeakyRelu", [4]),
    "leaky steep": one("LeakyRelu", [4], alpha=2.5),
    "prelu": one("PRelu", [1, 5], "x", np.array([-1.5, 0.0, 0.3, 1.0, 4.0])),
    "abs": one("Abs", [4]),
    "hard sigmoid": one("HardSigmoid", [6], alpha=0.7),
    "clip attributes": one("Clip", [6], opset=9, min=-0.5, max=0.25),
    "clip no limits": one("Clip", [6]),
    "clip only max": one("Clip", [6], "x", None, np.array(0.3)),
    "clip infinite": one("Clip", [6], "x", np.array(0.0), np.array(np.inf)),
    "clip crossed": one("Clip", [6], "x", np.array(1.0), np.array(-1.0)),
    "max of three": one("Max", [2, 3], w(3), "x", w(2, 1)),
    "max partly absent": one("Max", [3], "x", np.array([-np.inf, 0.0, 0.5])),
    "min": one("Min", [2, 3], "x", w(3)),
    "reduce max attribute": one("ReduceMax", [2, 5, 2], opset=13, axes=[1], keepdims=0),
    "reduce min input": one("ReduceMin", [2, 3, 2], "x", np.array([0, -1])),
    "reduce sum all": one("ReduceSum", [2, 3], keepdims=0),
    "reduce sum none": one("ReduceSum", [2, 3], noop_with_empty_axes=1),
    "reduce l1": one("ReduceL1", [2, 3], "x", np.array([1])),
    "global average": one("GlobalAveragePool", [1, 2, 3, 2]),
    "global max": one("GlobalMaxPool", [1, 2, 3]),
    "conv 3d": one("Conv", [1, 1, 3, 3, 3], "x", w(2, 1, 2, 2, 2), w(2)),
    "conv transpose": one("ConvTranspose", [1, 2, 3], "x", w(2, 1, 2), w(1), strides=[2]),
    "batch norm": one("BatchNormalization", [1, 3, 2], "x", w(3), w(3), w(3), w(3) ** 2, epsilon=0.1),
    "pad value attribute": one("Pad", [2, 2], opset=9, pads=[0, 1, 1, 0], value=2.5),
    "pad value input": one("Pad", [2, 2], "x", np.array([0, 1, 1, 0]), np.array(-1.5)),
    "pad reflect": one("Pad", [1, 4], "x", np.array([0, 2, 0, 1]), mode="reflect"),
    "slice attributes": one("Slice", [2, 5], opset=9, starts=[1], ends=[99], axes=[1]),
    "slice backwards": one("Slice", [5], "x", *np.array([[-1], [-99], [0], [-2]])),
    "gather scalar": one("Gather", [2, 3], "x", np.array(-1), axis=1),
    "scatter": one("ScatterND", [2], w(4), np.array([[3], [0]]), "x"),
    "scatter of opset 9": one("Scatter", [1, 2], w(1, 4), np.array([[3, 0]]), "x", opset=9, axis=1),
    **{
        f"scatter {how}": one("ScatterElements", [2, 4], w(2, 3), TARGETS, "x", axis=1, reduction=how)
        for how in ("add", "max", "min")
    },
    **{
        f"scatter rows {how}": one(
            "ScatterND", [3, 2], "x", np.array([[2], [0], [2]]), w(3, 2), reduction=how
        )
        for how in ("add", "mul", "max", "min")
    },
    "scatter max without the data": one(
        "ScatterElements", [1, 4], np.full((1, 3), -np.inf), TARGETS[:1], "x", axis=1, reduction="max"
    ),
    "rnn": one("RNN", [3, 2, 2], "x", w(1, 4, 2), w(1, 4, 4), hidden_size=4, activations=["Relu"]),
    "rnn backwards": one(
        "RNN",
        [3, 1, 2],
        "x",
        w(1, 2, 2),
        w(1, 2, 2),
        hidden_size=2,
        activations=["Relu"],
        direction="reverse",
    ),
    "rnn both ways": graph(
        [("RNN", "x W R B _ h", "y last", BOTH_WAYS)],
        {"x": [3, 2, 1], "h": [2, 2, 2]},
        {"W": w(2, 2, 1), "R": w(2, 2, 2), "B": w(2, 4)},
        outputs=("y", "last"),
    ),
    **{
        f"int8 weights in opset {opset}, {len(scale)} scales": graph(
            [
                ("DequantizeLinear", "q scale zero", "k", {"axis": 0} if opset > 10 else {}),
                ("MatMul", "k x", "y"),
            ],
            X23,
            {"q": INT8, "scale": np.squeeze(scale), "zero": np.squeeze(INT8[: len(scale), 0])},
            opset=opset,
        )
        for opset, scale in [(10, [0.01]), (13, [0.01, 0.02, 0.03]), (18, [0.01]), (21, [0.01, 0.02, 0.03])]
    },
    "resize with a fill": one(
        "Resize", [1, 3], "x", np.array([0, 0.4, 1, 1.7]), None, np.array([1, 4]), **CROP_AND_FILL
    ),
    "squeeze attribute": one("Squeeze", [1, 3, 1], opset=11, axes=[2]),
    "unsqueeze input": one("Unsqueeze", [3], "x", np.array([0, -1])),
    "expand": one("Expand", [3, 1], "x", np.array([2, 1, 2])),
    "tile": one("Tile", [1, 2], "x", np.array([2, 2])),
    "concat with constant": one("Concat", [1, 2], "x", w(1, 3), "x", axis=1),
    "where constant": one("Where", [3], np.array([True, False, True]), "x", w(3)),
    "resize nearest": one("Resize", [1, 1, 2, 2], "x", None, np.array([1.0, 1, 2, 2])),
    "resize linear": one("Resize", [1, 1, 2, 2], "x", None, np.array([1.0, 1, 2, 2]), mode="linear"),
    "dropout": one("Dropout", [3], opset=9, ratio=0.5),
    "scaler": one("ai.onnx.ml.Scaler", [1, 2], offset=[1.0, 2.0], scale=[3.0, 4.0]),
    "linear regressor": one("ai.onnx.ml.LinearRegressor", [1, 2], coefficients=[1.0, 2.0], intercepts=[3.0]),
    "softmax flattening": one("Softmax", [2, 2, 2], opset=11),
    "softmax first axis": one("Softmax", [2, 3], axis=0),
    "log softmax": one("LogSoftmax", [1, 3]),
    "scaled sigmoid": graph([("Sigmoid", "x", "p"), ("Mul", "p c", "y")], X23, {"c": w(3)}),
    "head beside a plain output": graph([("Relu", "x", "y"), ("Softmax", "x", "p")], X23, outputs=("y", "p")),
    "softmax of one": one("Softmax", [3, 1]),
    "softmax in the middle": one("LogSoftmax", [2, 3, 2], axis=1),
    "two heads": graph([("Sigmoid", "x", "y"), ("Softmax", "x", "p")], X23, outputs=("p", "y")),
    "leaky by where": graph(
        [("Greater", "x zero", "on"), ("Mul", "x c", "low"), ("Where", "on x low", "y")],
        X23,
        {"zero": 0.0, "c": np.array([0.1, 2.0, -1.0])},
    ),
    "min by where": graph([("Less", "x c", "on"), ("Where", "on x c", "y")], X23, {"c": w(3)}),
    "constant branch": graph(
        [("If", "c", "y", {"then_branch": branch("Abs"), "else_branch": branch("Relu")})], X23, {"c": True}
    ),
    "unused smooth branch": graph([("Tanh", "x", "t"), ("Relu", "x", "y")], X23),
    "computed reshape": graph(
        [("Shape", "x", "s", {"end": 1}), ("Concat", "s rest", "to", {"axis": 0}), ("Reshape", "x to", "y")],
        {"x": ["batch", 2, 3]},
        {"rest": np.array([-1])},
    ),
    "split": graph([("Split", "x", "a b", {"num_outputs": 2}), ("Max", "a b", "y")], X23),
    "two inputs": graph([("Min", "b a", "y")], {"a": [1, 2], "b": [2, 1]}),
    "positive weights": graph(
        [("Softplus", "c", "p"), ("Transpose", "p", "t"), ("MatMul", "x t", "y")], X23, {"c": w(4, 3)}
    ),
}


def assert_matches(model, net=None):
    net = net or icnn.load(model)
    X = np.random.default_rng(1).normal(size=(12, net.n_inputs)).astype(np.float32)
    np.testing.assert_allclose(net(X), runtime(model, X), rtol=1e-4, atol=1e-5)
    return net


@pytest.mark.parametrize("name", CASES)
def test_reads_and_writes(name):
    if name == "reduce sum none" and onnxruntime.__version__.startswith("1.20."):
        pytest.skip("onnxruntime 1.20 cannot run it")
    net = assert_matches(CASES[name])
    assert_matches(to_onnx(net), net)


@st.composite
def layouts(draw, dilated=True):
    rank = draw(st.integers(1, 2))

    def each(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    layout = {"kernel_shape": each(2, 3), "strides": each(1, 3)}
    if mode := draw(st.sampled_from(["", "", "VALID", "SAME_UPPER", "SAME_LOWER"])):
        return each(5, 7), layout | {"auto_pad": mode, "strides": each(1, 2)}
    return each(5, 7), layout | {"pads": each(0, 1) + each(0, 1), "dilations": each(1, 2)}


@given(layouts(), st.integers(1, 2))
def test_conv(case, group):
    sizes, layout = case
    weights = np.random.default_rng(0).normal(size=(4, 2 // group, *layout["kernel_shape"]))
    assert_matches(one("Conv", [1, 2, *sizes], "x", weights, np.arange(4.0), group=group, **layout))


@given(layouts(), st.integers(0, 1), st.sampled_from([None, 0, 1]))
def test_pools(case, ceil_mode, include_pad):
    sizes, layout = case
    layout |= {} if "auto_pad" in layout else {"ceil_mode": ceil_mode}
    layout |= {} if include_pad is None else {"count_include_pad": include_pad}
    assert_matches(
        one("MaxPool" if include_pad is None else "AveragePool", [1, 2, *sizes], opset=19, **layout)
    )


def test_opset_6_broadcasting():
    bias = np.array([1.0, -2.0])
    nodes = [("Add", "x b", "s", {"broadcast": 1, "axis": 1}), ("Relu", "s", "y")]
    model = graph(nodes, {"x": [1, 2, 2]}, {"b": bias}, opset=6)
    model.graph.input.append(helper.make_tensor_value_info("b", 1, [2]))  # as files of that age do
    net = icnn.load(model)
    assert net([[1, 2, 3, 1]]).tolist() == [[2, 3, 1, 0]]


def test_newest_opset():
    import onnx.defs

    assert icnn.load(one("Relu", [2], opset=onnx.defs.onnx_opset_version()))([[-1, 2]]).tolist() == [[0, 2]]


def test_an_operator_that_onnxruntime_lacks_in_float64():
    model = graph([("Conv", "x k", "y")], {"x": [1, 1, 3]}, {"k": [[[1.0, -1.0]]]}, dtype=np.float64)
    assert icnn.load(model)([[5, 3, 4]]).tolist() == [[2, -1]]


def test_weights_listed_as_inputs():
    model = one("MatMul", [1, 2], "x", w(2, 2))
    model.graph.input.append(helper.make_tensor_value_info("c1", 1, [2, 2]))
    assert assert_matches(model).n_inputs == 2


def test_local_functions():
    body = [helper.make_node("Abs", ["a"], ["b"])]
    model = graph([("mine.Fold", "x", "y")], X23)
    model.functions.append(helper.make_function("mine", "Fold", ["a"], ["b"], body, model.opset_import[:1]))
    model.opset_import.append(helper.make_opsetid("mine", 1))
    assert assert_matches(model).n_units == 6


def test_a_declared_output_shape_is_not_trusted():
    model = one("Relu", [1, 2])
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, [None, 1]))
    assert icnn.load(model).n_outputs == 2


def test_signs_are_judged_after_folding():
    nodes = [
        ("Relu", "x", "z"),
        ("Constant", "", "c", {"value": numpy_helper.from_array(-np.ones((3, 1), "f4"))}),
    ]
    nodes += [("Exp", "c", "p"), ("MatMul", "z p", "y")]
    assert icnn.load(graph(nodes, {"x": [1, 3]})).curvature() == ["convex"]
