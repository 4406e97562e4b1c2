import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import pyomo_icnn as icnn
from pyomo_icnn.learn import ICNN, PICNN, train


def scrambled(n_inputs, n_context, hidden, slope, classifier, seed):
    options = {"slope": slope, "classifier": classifier}
    module = PICNN(n_inputs, n_context, hidden, **options) if n_context else ICNN(n_inputs, hidden, **options)
    generator = torch.Generator().manual_seed(seed)
    for parameter in module.parameters():
        parameter.data.normal_(generator=generator)
    module.project()
    return module.double()


modules = st.builds(
    scrambled,
    st.integers(1, 4),
    st.integers(0, 2),
    st.lists(st.integers(1, 6), min_size=1, max_size=3),
    st.sampled_from([0.0, 0.01]),
    st.booleans(),
    st.integers(0, 1000),
)


def forward(module, X, context):
    return module(torch.tensor(X), torch.tensor(np.tile(context, (len(X), 1)))).detach().numpy()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(modules)
def test_any_weights_are_convex_once_projected(module):
    random = np.random.default_rng(0)
    (a, b), context = 3 * random.normal(size=(2, 200, module.n_inputs)), random.normal(size=module.n_context)
    ga, gb, middle = (forward(module, X, context) @ [-1, 1][-module.n_outputs :] for X in (a, b, (a + b) / 2))
    assert (middle <= (ga + gb) / 2 + 1e-9).all()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(modules)
def test_onnxruntime_matches_torch(module):
    random = np.random.default_rng(0)
    X, context = (
        random.integers(-9, 9, (20, module.n_inputs)) / 4,
        random.integers(-9, 9, module.n_context) / 4,
    )
    feeds = {"x": X, "context": np.tile(context, (20, 1))}
    session = onnxruntime.InferenceSession(module.to_onnx().SerializeToString())
    [outputs] = session.run(None, {item.name: feeds[item.name].astype("f") for item in session.get_inputs()})
    np.testing.assert_allclose(outputs, forward(module, X, context), rtol=1e-5, atol=1e-5)


def test_folded_scaling_takes_raw_inputs():
    module, random = ICNN(4, (5, 3)).double(), np.random.default_rng(0)
    X, matrix, offset = random.normal(size=(9, 2)), random.normal(size=(4, 2)), random.normal(size=4)
    expected = forward(module, X @ matrix.T + offset, [])
    module.fold(matrix, offset)
    np.testing.assert_allclose(icnn.load(module)(X), expected)
    with pytest.raises(icnn.Error, match="cannot be folded"):
        PICNN(4, 1).fold(matrix, offset)


@pytest.mark.parametrize("options", [{"hidden": ()}, {"hidden": 8}, {"hidden": (4, 0)}, {"slope": 1.5}])
def test_bad_shapes_are_refused(options):
    with pytest.raises(icnn.Error, match=next(iter(options))):
        ICNN(2, **options)


def constant():
    module = torch.nn.ParameterList([torch.zeros(1)])
    return module, module[0]


def test_training_finds_the_weighted_mean_though_hard_rows_are_drawn_more():
    values, weights = torch.tensor([0.0] * 98 + [5, 10]), np.array([1.0] * 98 + [20, 2])
    module, guess = constant()
    train(
        module,
        lambda rows: (guess - values[rows]) ** 2,
        np.arange(100),
        weights=weights,
        steps=300,
        rate=0.05,
    )
    assert guess.item() == pytest.approx(np.average(values, weights=weights), abs=0.03)


def test_training_stops_early_and_keeps_the_best_weights():
    values = torch.tensor([3.0] * 50 + [1.0] * 50)
    module, guess = constant()
    history = train(module, lambda rows: (guess - values[rows]) ** 2, np.arange(50), np.arange(50, 100))
    assert history.kept < history.steps[-1] < 1000
    assert (guess.item() - 1) ** 2 == pytest.approx(min(history.validation), rel=1e-4)


def test_divergence_is_an_error():
    module, guess = constant()
    with pytest.raises(icnn.Error, match="diverged"):
        train(module, lambda rows: guess / (rows * 0), np.arange(5), steps=2)
