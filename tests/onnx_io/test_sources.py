"""Where networks come from, and what is refused."""

import json
import pickle
import subprocess
import sys

import numpy as np
import onnx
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
from sklearn.preprocessing import MinMaxScaler, Normalizer, OneHotEncoder, RobustScaler, StandardScaler

import pyomo_icnn as icnn
from pyomo_icnn.network import Metadata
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
        ([("Tanh", "x", "t"), ("Relu", "t", "y")], "Tanh 't'"),
        ([("Sigmoid", "x", "s"), ("MatMul", "s c", "y")], "Sigmoid 's'"),
        ([("Sigmoid", "x", "s"), ("Add", "s x", "y")], "Sigmoid 's'"),
        ([("Relu", "x", "r"), ("Mul", "r x", "y")], "Mul 'y': it multiplies"),
        ([("Div", "c x", "y")], "Div 'y'"),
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


def test_a_misreading_is_an_error(monkeypatch):
    without_bias = lambda step, a, b, c, **options: rules.arithmetic.gemm(step, a, b, **options)  # noqa: E731
    monkeypatch.setitem(rules.AFFINE, "Gemm", without_bias)
    with pytest.raises(icnn.Error, match="onnxruntime gives"):
        icnn.load(mlp(0, 3, 8, 1))


def test_context():
    with pytest.raises(icnn.Error, match="context="):
        icnn.load(PICNN)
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


@pytest.mark.parametrize("classes", [2, 3])
def test_a_logistic_regression_gives_its_probabilities(classes):
    labels = np.digitize(X[:, 0] + X[:, 1] / 10, [0, 1][: classes - 1])
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, labels)
    net = icnn.load(convert(pipeline, X[:1]))
    np.testing.assert_allclose(net(X), pipeline.predict_proba(X), atol=1e-5)
    assert (net.logits(X).argmax(axis=1) == pipeline.predict(X)).all()


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([OneHotEncoder(), LogisticRegression()], "one binary input"),
        ([Normalizer("l1"), LogisticRegression()], "divides each row"),
        ([OneVsRestClassifier(LogisticRegression())], "not at the end"),
    ],
)
def test_pipelines_that_are_not_piecewise_linear(steps, message):
    pipeline = make_pipeline(*steps).fit(X.round().clip(-1, 1), np.arange(60) % 3)
    with pytest.raises(icnn.Error, match=message):
        icnn.load(convert(pipeline, X[:1]))
