"""Where networks come from, and what is refused."""

import json
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from skl2onnx import to_onnx as convert
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVR
from torch.nn.utils import prune

import pyomo_icnn as icnn
from pyomo_icnn.network import Bounds, Metadata
from pyomo_icnn.network.operations.curve import SCurve
from pyomo_icnn.onnx_io import rules
from pyomo_icnn.onnx_io.write import Graph, save
from tests.networks import PICNN, chain, graph, mlp, runtime

X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32) * [1, 10, 100]
X = X.astype(np.float32)


def saved(path, **options):
    onnx.save(mlp(0, 3, 20, 1), path, **options)
    return path


def test_external_data(tmp_path, monkeypatch):
    path = saved(tmp_path / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    monkeypatch.chdir("/")
    np.testing.assert_allclose(icnn.load(path)(X), runtime(mlp(0, 3, 20, 1), X))
    with pytest.raises(icnn.Error, match="path"):
        icnn.load(onnx.load(path, load_external_data=False))
    (tmp_path / "net.data").unlink()
    with pytest.raises(icnn.Error, match=r"net\.data"):
        icnn.load(path)


@pytest.mark.parametrize("content", [None, b"", b"x,y\n1,2\n", pickle.dumps({"weights": 1}), "half"])
def test_a_bad_file_is_named(tmp_path, content):
    path = tmp_path / "bad.onnx"
    if content is not None:
        path.write_bytes(mlp(0, 3, 20, 1).SerializeToString()[:400] if content == "half" else content)
    with pytest.raises(icnn.Error, match=r"bad\.onnx"):
        icnn.load(path)


def test_the_callers_model_is_not_changed():
    model = mlp(0, 2, 3, 1)
    model.opset_import[0].version = onnx.defs.onnx_opset_version()
    before = model.SerializeToString()
    icnn.load(model)
    assert model.SerializeToString() == before


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_weights_must_be_finite(bad):
    with pytest.raises(icnn.Error, match="'w1' hold NaN or infinite"):
        icnn.load(chain(([[1.0]], [0]), ([[bad]], [0])))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("Tanh", "x", "t"), ("Floor", "t", "y")], "Floor 'y'"),
        ([("Einsum", "x x", "y", {"equation": "ij,jk->ik"})], "Einsum 'y'"),
        ([("Cast", "x", "i", {"to": 7}), ("Cast", "i", "y", {"to": 1})], "Cast 'i'"),
        (
            [("Greater", "x c", "on"), ("Neg", "x", "n"), ("Where", "on x n", "y")],
            "Where 'y'.*not continuous",
        ),
        ([("LeakyRelu", "x", "y", {"beta": 2.0})], "LeakyRelu 'y'.*beta"),
        ([("Relu", "missing", "y")], "missing"),
    ],
)
def test_refusals_name_the_node(nodes, message):
    with pytest.raises(icnn.Error, match=message):
        icnn.load(graph(nodes, {"x": [2, 2]}, {"c": np.ones((2, 2))}))


@pytest.mark.parametrize(
    "nodes",
    [
        [("Tanh", "x", "t"), ("Relu", "t", "y")],
        [("Sigmoid", "x", "s"), ("MatMul", "s c", "y")],
        [("Sigmoid", "x", "s"), ("Add", "s x", "y")],
        [("Sigmoid", "x", "s"), ("Sigmoid", "s", "y")],
        [("Softmax", "x", "s"), ("Relu", "s", "y")],
        [("Sigmoid", "x", "s"), ("ReduceSum", "s", "t"), ("Div", "s t", "y")],
        [("Softmax", "x", "s"), ("ReduceSum", "s", "t"), ("Div", "s t", "y")],
        [("Relu", "x", "r"), ("Mul", "r x", "y")],
        [("Div", "c x", "y")],
    ],
)
def test_smooth_operators_in_any_place(nodes):
    model, points = graph(nodes, {"x": [2, 2]}, {"c": np.ones((2, 2))}), X.reshape(-1, 4)
    np.testing.assert_allclose(icnn.load(model)(points), runtime(model, points), rtol=1e-5, atol=1e-6)


def test_a_misreading_is_an_error(monkeypatch):
    without_bias = lambda step, a, b, c, **options: rules.arithmetic.gemm(step, a, b, **options)  # noqa: E731
    monkeypatch.setitem(rules.AFFINE, "Gemm", without_bias)
    with pytest.raises(icnn.Error, match="onnxruntime gives"):
        icnn.load(mlp(0, 3, 8, 1))


def test_context():
    with pytest.raises(icnn.Error, match="context="):
        icnn.load(PICNN)(X[:, :2])
    net = icnn.load(PICNN, context={"u": [0.3]})
    for context in (net, icnn.load(PICNN, context={"u": [9.0]}).with_context([0.3])):
        np.testing.assert_allclose(context(X[:, :2]), runtime(PICNN, X[:, :2], u=[0.3]), rtol=1e-5)
    assert net.curvature() == ["convex"]
    for context, message in [
        ({"u": [1, 2]}, "takes 1 values, but 2"),
        ({"v": 1}, "no input 'v'"),
        (np.nan, "NaN"),
    ]:
        with pytest.raises(icnn.Error, match=message):
            net.with_context(context)


def test_a_context_by_the_names_of_its_columns():
    builder = Graph()
    y = builder.node("Add", builder.input("x", 1), builder.linear(builder.input("u", 2), [[1, 10]]))
    model = builder.model({"y": (y, 1)}, Metadata(context="u", context_names=("wind", "x")))
    named = {"x": 2, "wind": 1}
    for context in ([1, 2], named, {"u": named}, pd.Series(named), pd.DataFrame([named])):
        assert icnn.load(model, context=context)([0]).item() == 21
    assert icnn.load(model, context=[0, 0]).with_context(named)([0]).item() == 21
    with pytest.raises(icnn.Error, match="Missing: 'x'"):
        icnn.load(model, context={"wind": 1, "sun": 2})


def test_inputs_of_one_number_each_are_matched_by_name():
    net = icnn.load(graph([("Sub", "price cost", "y")], {"price": ["batch", 1], "cost": ["batch", 1]}))
    assert net(pd.DataFrame([{"cost": 1, "price": 5}])).item() == net([5, 1]).item() == 4


def test_a_wrong_count_names_the_inputs_of_the_graph():
    net = icnn.load(graph([("Sub", "x mean", "y")], {"x": [1, 2], "mean": [1, 2]}))
    with pytest.raises(icnn.Error, match=r"'x' \[1, 2\], 'mean' \[1, 2\].*context="):
        net([1, 2])


def test_a_new_activation_needs_only_its_operation_and_one_rule(monkeypatch):
    class Atan(SCurve):
        value, derivative = staticmethod(np.arctan), staticmethod(lambda a: 1 / (1 + a * a))

    monkeypatch.setitem(rules.WITH_UNITS, "Atan", partial(rules.activations.curve, Atan()))
    net, expected = icnn.load(mlp(0, 3, 4, 2, head="Atan")), np.arctan(runtime(mlp(0, 3, 4, 2), X))
    np.testing.assert_allclose(net(X), expected, atol=1e-6)
    low, high = Bounds(net, X.min(axis=0), X.max(axis=0)).logits()
    assert ((low <= expected) & (expected <= high)).all()


def with_metadata():
    builder = Graph()
    y = builder.linear(builder.relu(builder.linear(builder.input("x", 2), np.eye(2)), 0.1), [[1, 1]], [-1])
    return builder.model({"y": (y, 1)}, Metadata(("a", "b"), (0, 0), (1, 2), {"inner": -0.5}, 0))


def test_metadata_survives_a_file(tmp_path):
    save(with_metadata(), tmp_path / "set.onnx")
    assert icnn.load(tmp_path / "set.onnx").metadata == Metadata(
        ("a", "b"), (0, 0), (1, 2), {"inner": -0.5}, 0
    )
    with pytest.raises(icnn.Error, match="Cannot write"):
        save(with_metadata(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["set.onnx"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "Upgrade"),
        ({"lower": [5, 5]}, "damaged"),
        ({"lower": [0], "upper": [1]}, "1 inputs"),
    ],
)
def test_bad_metadata(change, message):
    model = with_metadata()
    model.metadata_props[0].value = json.dumps(json.loads(model.metadata_props[0].value) | change)
    with pytest.raises(icnn.Error, match=message):
        icnn.load(model)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_scikit_learn_pipelines(classes):
    columns = ColumnTransformer([("a", MinMaxScaler(), [0, 2]), ("b", RobustScaler(), [1])])
    last = (MLPClassifier if classes else MLPRegressor)(hidden_layer_sizes=(6,), max_iter=5, random_state=0)
    y = np.array(list("abc"))[np.arange(60) % classes] if classes else X[:, :2]
    pipeline = make_pipeline(columns, SimpleImputer(), StandardScaler(), PCA(2), last).fit(X, y)
    expected = pipeline.predict_proba(X) if classes else pipeline.predict(X)
    np.testing.assert_allclose(icnn.load(convert(pipeline, X[:1]))(X), expected, atol=1e-5)


def test_torch_module():
    torch.manual_seed(0)
    module = torch.nn.Sequential(
        torch.nn.Linear(3, 5), torch.nn.Dropout(), torch.nn.PReLU(), torch.nn.Linear(5, 2)
    )
    net = icnn.load(module, torch.zeros(1, 3))
    assert module.training
    np.testing.assert_allclose(net(X), module.eval()(torch.tensor(X)).detach(), atol=1e-4)
    with pytest.raises(icnn.Error, match="example input"):
        icnn.load(module)


def test_modelling_never_imports_torch():
    code = "import sys, pyomo_icnn.cli, pyomo_icnn.robust, pyomo_icnn.demo as demo; demo.run()"
    code += "; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_logistic_regression_gives_its_probabilities(classes, dtype):
    labels = np.digitize(X[:, 0] + X[:, 1] / 10, [0, 1][: classes - 1])
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, labels)
    net = icnn.load(convert(pipeline, X[:1].astype(dtype)))
    assert net.n_units == 0
    np.testing.assert_allclose(net(X), pipeline.predict_proba(X), atol=1e-5)
    assert (net.logits(X).argmax(axis=1) == pipeline.predict(X)).all()


def test_probabilities_that_are_divided_by_their_sum():
    classifier = OneVsRestClassifier(LogisticRegression()).fit(X, np.arange(60) % 3)
    np.testing.assert_allclose(
        icnn.load(convert(classifier, X[:1]))(X), classifier.predict_proba(X), atol=1e-5
    )


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Normalizer("l1"), LogisticRegression()], "divides each row"),
    ],
)
def test_pipelines_that_cannot_be_read(steps, message):
    pipeline = make_pipeline(*steps).fit(X.round().clip(-1, 1), np.arange(60) % 3)
    with pytest.raises(icnn.Error, match=message):
        icnn.load(convert(pipeline, X[:1]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("net.keras", b"PK\x03\x04\x14\x00", 'a Keras file.*format="onnx"'),
        ("NET.H5", b"\x89HDF\r\n\x1a\n", "a Keras file"),
        ("net.pt", b"PK\x03\x04\x00\x00", r"a PyTorch file.*load\(module"),
        ("net.joblib", pickle.dumps([1]), "a pickle.*skl2onnx"),
    ],
)
def test_other_formats_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(icnn.Error, match=message):
        icnn.load(tmp_path / name)
    (tmp_path / name).write_bytes(mlp(0, 3, 2, 1).SerializeToString())
    assert icnn.load(tmp_path / name).n_inputs == 3  # a suffix alone refuses nothing


def test_kernels_are_not_told_to_change_their_activation():
    with pytest.raises(icnn.Error, match=r"machines are not supported.*fit_function") as error:
        icnn.load(convert(SVR().fit(X, np.arange(60) % 2), X[:1]))
    assert "Retrain" not in str(error.value)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("encoder", [OneHotEncoder, OrdinalEncoder])
def test_a_pipeline_with_categories_as_context(encoder):
    frame = pd.DataFrame({"price": X[:, 0], "region": ["north", "south"] * 30, "size": [1, 5, 9] * 20})
    columns = ColumnTransformer([("a", StandardScaler(), ["price"]), ("b", encoder(), ["region", "size"])])
    pipeline = make_pipeline(columns, MLPRegressor(hidden_layer_sizes=(4,), max_iter=5, random_state=0))
    model = convert(pipeline.fit(frame, X[:, 1]), frame[:1])
    net = icnn.load(model, context={"region": "south", "size": 5})
    expected = pipeline.predict(frame.assign(region="south", size=5))
    np.testing.assert_allclose(net(X[:, :1]).ravel(), expected, atol=1e-5)
    with pytest.raises(icnn.Error, match="'South' is none of"):
        icnn.load(model, context={"region": "South", "size": 5})


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_module_with_computed_weights():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(3, 4), torch.nn.ReLU(), torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)]
    prune.l1_unstructured(layers[0], "weight", 0.5)
    torch.nn.utils.weight_norm(layers[2])
    torch.nn.utils.spectral_norm(layers[3])
    module = torch.nn.Sequential(*layers)
    module(torch.tensor(X)).sum().backward()
    torch.optim.SGD(module.parameters(), 1e-4).step()  # the computed weights are now out of date
    net = icnn.load(module, [[0, 0, 0]])
    np.testing.assert_allclose(net(X), module.eval()(torch.tensor(X)).detach(), rtol=1e-4, atol=1e-4)


def test_an_embedding_as_context():
    class Shifted(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding.from_pretrained(torch.tensor([[1.0], [3.0], [7.0]]))

        def forward(self, x, kind):
            return x.relu() + self.table(kind)

    net = icnn.load(Shifted(), (torch.zeros(1, 1), torch.zeros(1, dtype=torch.long)), context={"kind": [2]})
    assert net([0.5]).item() == 7.5 and net.with_context(1)([0.5]).item() == 3.5


def test_a_recurrent_module():
    torch.manual_seed(0)
    module = torch.nn.RNN(1, 2, nonlinearity="relu", batch_first=True)
    sequences, last = module(torch.tensor(X)[:, :, None])
    expected = torch.hstack([sequences.flatten(1), last[0]]).detach()
    np.testing.assert_allclose(icnn.load(module, torch.zeros(1, 3, 1))(X), expected, atol=1e-4)


def test_categories_coded_as_numbers_in_a_matrix():
    codes = X.round().clip(-1, 1)
    pipeline = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(codes, np.arange(60) % 3)
    np.testing.assert_allclose(
        icnn.load(convert(pipeline, X[:1]))(codes), pipeline.predict_proba(codes), atol=1e-5
    )
