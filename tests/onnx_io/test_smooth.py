"""Smooth networks as torch's two exporters and scikit-learn write them."""

import io

import numpy as np
import onnx
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.network import Bounds, Builder

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")


class Sandwich(nn.Module):
    """Each function on a linear layer of its own, summed with positive weights to an output of its own."""

    def __init__(self, functions):
        super().__init__()
        self.functions = functions
        self.kept = nn.ModuleList(f for f in functions if isinstance(f, nn.Module))
        self.first = nn.ModuleList(nn.Linear(3, 6) for _ in functions)

    def forward(self, x):
        hidden = (f(first(x)).flatten(1) for f, first in zip(self.functions, self.first, strict=True))
        return torch.cat([(h * (1 + torch.arange(h.shape[1]) / 6)).sum(1, keepdim=True) for h in hidden], 1)


class Recurrent(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.cell = kind(2, 3, batch_first=True, **options)

    def forward(self, x):
        return self.cell(x.reshape(1, 3, 2))[0]


def stable_log_sum_exp(a):
    top = a.max(1, keepdim=True).values
    return top + (a - top).exp().sum(1, keepdim=True).log()


# A function, its curvature, and the operations that it is read as, where that matters.
FUNCTIONS = [
    (torch.tanh, "unknown", "Tanh"),
    (torch.sigmoid, "unknown", "Sigmoid"),
    (F.softplus, "convex", "Softplus"),
    (nn.Softplus(beta=3), "convex", "Softplus"),
    (lambda a: F.softplus(F.softplus(a) * 2 - a), "convex", "Softplus"),
    (lambda a: F.softplus(-F.softplus(a)), "unknown", "Softplus"),
    (lambda a: (1 + a.exp()).log(), "convex", "LogAddExp"),
    (F.logsigmoid, "concave", "Softplus"),
    (F.elu, "convex", "Elu"),
    (nn.ELU(1.5), "unknown", "Elu"),
    (lambda a: torch.where(a > 0, a, 0.5 * (a.exp() - 1)), "convex", "Elu"),
    (nn.CELU(2.0), "convex", "Elu"),
    (F.selu, "unknown", "Elu"),
    (F.silu, "unknown", "Silu"),
    (F.gelu, "unknown", "Gelu"),
    (lambda a: a * 0.5 * (1 + torch.erf(a / 2**0.5)), "unknown", "Gelu"),
    (nn.GELU("tanh"), "unknown", None),
    (F.mish, "unknown", None),
    (F.hardswish, "unknown", None),
    (F.softsign, "unknown", None),
    (F.glu, "unknown", "Product and Sigmoid"),
    (torch.exp, "convex", "Exp"),
    (lambda a: 2**a, "convex", "Exp"),
    (lambda a: (a + 9).log(), "concave", "Log"),
    (lambda a: (a + 9).sqrt(), "concave", "Sqrt"),
    (lambda a: 1 / (2 + a * a), "unknown", "Reciprocal and Square"),
    (lambda a: a / (2 + a.cos()), "unknown", None),
    (torch.square, "convex", "Square"),
    (lambda a: a**3, "unknown", "Power"),
    (lambda a: F.relu(a) ** 3, "convex", "Maximum and Power"),
    (lambda a: F.leaky_relu(a, 0.2) ** 2, "convex", "Maximum and Square"),
    (lambda a: (F.softplus(a) + a.abs()) ** 2, "convex", None),
    (lambda a: (F.relu(a) - 1) ** 2, "unknown", None),
    (lambda a: torch.logsumexp(F.relu(a), 1, keepdim=True), "convex", "LogAddExp and Maximum"),
    (stable_log_sum_exp, "convex", "LogAddExp"),
    (lambda a: F.softmax(a, 1), "unknown", "Exp and LogAddExp"),
    (lambda a: F.log_softmax(a, 1), "concave", "LogAddExp"),
    (lambda a: F.softmax(a.reshape(1, 3, 2), 2), "unknown", "Sigmoid"),
    (lambda a: a.reshape(1, 2, 3) @ a.reshape(1, 3, 2), "unknown", None),
    (lambda a: a.prod(1, keepdim=True), "unknown", "Product"),
    (lambda a: F.normalize(a), "unknown", None),
    (nn.LayerNorm(6), "unknown", None),
    (Recurrent(nn.GRU), "unknown", None),
    (Recurrent(nn.LSTM, bidirectional=True), "unknown", None),
    (Recurrent(nn.RNN), "unknown", "Tanh"),
]


def operations_behind(net, output):
    builder = Builder(net.n_inputs)
    return builder.finish(builder.embed(net, builder.inputs)[np.array([output])]).name


@pytest.mark.parametrize(("dynamo", "opset"), [(False, 14), (False, 20), (True, 20)])
def test_torch(dynamo, opset, tmp_path):
    if dynamo:
        pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    module, path = Sandwich([function for function, *_ in FUNCTIONS]).eval(), tmp_path / "net.onnx"
    torch.onnx.export(module, (torch.zeros(1, 3),), path, dynamo=dynamo, opset_version=opset, verbose=False)
    net, X = icnn.load(path), torch.rand(20, 1, 3) * 4 - 2
    with torch.no_grad():
        expected = np.vstack([module(x).numpy() for x in X])
    np.testing.assert_allclose(net(X[:, 0].numpy()), expected, rtol=1e-4, atol=2e-5)
    low, high = Bounds(net, np.full(3, -2.0), np.full(3, 2.0)).logits()
    assert (low <= expected + 1e-4).all() and (expected <= high + 1e-4).all()
    assert list(enumerate(net.curvature())) == list(enumerate(curvature for _, curvature, _ in FUNCTIONS))
    names = {output: name for output, (*_, name) in enumerate(FUNCTIONS) if name}
    assert {output: operations_behind(net, output) for output in names} == names


def test_a_softplus_that_jumps_at_its_threshold_is_refused():
    module = Sandwich([lambda a: torch.where(a > 3, a, F.softplus(a))])
    torch.onnx.export(module, (torch.zeros(1, 3),), file := io.BytesIO(), dynamo=False)
    with pytest.raises(icnn.Error, match="not continuous"):
        icnn.load(onnx.load_from_string(file.getvalue()))


@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_scikit_learn(activation):
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    X = np.random.default_rng(0).normal(3, 2, (60, 2)).astype(np.float32)
    classifier = MLPClassifier((5, 4), activation=activation, max_iter=5, random_state=0)
    model = make_pipeline(PolynomialFeatures(3), StandardScaler(), classifier).fit(X, X[:, 0] > X[:, 1])
    net = icnn.load(skl2onnx.to_onnx(model, X[:1]))
    assert (net.head.name, net.n_logits) == ("Sigmoid", 1)
    np.testing.assert_allclose(net(X), model.predict_proba(X), atol=1e-5)
