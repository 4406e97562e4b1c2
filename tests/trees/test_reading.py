"""Ensembles in ONNX, against onnxruntime."""

import numpy as np
import pytest
from click.testing import CliRunner

import pyomo_icnn as icnn
from pyomo_icnn.cli import main
from pyomo_icnn.network import logit_bounds
from pyomo_icnn.network.jumps import Jumps
from pyomo_icnn.onnx_io.rules import splits
from tests.trees.helpers import GRID, MODES, cells, classifier, newest, regressor, run

POINTS = np.mean(cells([-1, -1], [3, 3], np.arange(11) / 4), axis=0)
MODELS = {
    **{mode: regressor(0, modes=[mode]) for mode in MODES},
    **{how: regressor(1, targets=2, aggregate_function=how) for how in ("SUM", "AVERAGE", "MIN", "MAX")},
    **{f"targets {how}": regressor(2, targets=3, post_transform=how) for how in ("LOGISTIC", "SOFTMAX")},
    **{
        f"classes {how}": classifier(3, list("abc"), range(3), how) for how in ("NONE", "LOGISTIC", "SOFTMAX")
    },
    **{f"one score {how}": classifier(4, list("ab"), [0], how) for how in ("NONE", "LOGISTIC")},
    "one probability": classifier(5, list("ab"), [0], "NONE", positive=True),
    "two scores": classifier(6, list("ab"), [0, 1], "SOFTMAX"),
    **{f"newest {seed}": newest(seed, double=seed % 2, aggregate_function=seed // 2) for seed in range(4)},
}


@pytest.mark.parametrize("name", MODELS)
def test_every_cell_and_threshold_has_the_runtimes_value(name):
    np.testing.assert_allclose(icnn.load(MODELS[name])(POINTS), run(MODELS[name], POINTS), atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
def test_a_number_is_rounded_to_float32_before_it_is_compared(mode):
    places = np.float32([0.1, 0.7, 1000.3])
    model = regressor(0, features=1, modes=[mode], places=places)
    X = (places[:, None] + np.spacing(places)[:, None] * np.array([-1, -0.6, -0.4, 0, 0.4, 0.6, 1])).reshape(
        -1, 1
    )
    np.testing.assert_allclose(icnn.load(model)(X), run(model, X), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_bounds_hold_on_boxes_and_are_exact_in_a_cell(seed):
    model, rng = regressor(seed, targets=2, modes=MODES[:4]), np.random.default_rng(seed)
    net, (lower, upper) = icnn.load(model), np.sort(rng.uniform(-0.2, 2.2, (2, 30, 2)), axis=0)
    for low, high, least, most in zip(lower, upper, *logit_bounds(net, lower, upper), strict=True):
        values = run(model, np.mean(cells(low, high), axis=0))
        assert (least <= values + 1e-6).all() and (values <= most + 1e-6).all()
    least, most = logit_bounds(net, lower, lower + 1e-9)
    np.testing.assert_allclose(least, most)


def test_splitting_at_jumps_ends_in_every_cell():
    model = regressor(0, features=1, trees=20, modes=MODES[:4])
    jumps, waiting, found = Jumps(icnn.load(model), [-1.0], [3.0]), [(-1.0, 3.0)], []
    while waiting:
        low, high = waiting.pop()
        below, above = (edge.item() for edge in jumps.split(np.array([[low]]), np.array([[high]])))
        (found if np.isnan(below) else waiting).extend(
            [(low, high)] if np.isnan(below) else [(low, below), (above, high)]
        )
    at_ends = run(model, np.reshape(found, (-1, 1))).reshape(-1, 2)
    assert (at_ends[:, 0] == at_ends[:, 1]).all()
    assert set(at_ends[:, 0]) == set(run(model, np.mean(cells([-1], [3]), axis=0))[:, 0])
    assert np.ptp(found, axis=1).sum() == pytest.approx(4, abs=1e-4 * len(GRID))


def changed(model, name, change):
    attribute = next(item for item in model.graph.node[0].attribute if item.name == name)
    change(attribute.floats or attribute.ints)
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (regressor(0, targets=2, post_transform="PROBIT"), "PROBIT is not supported"),
        (changed(regressor(0), "target_weights", lambda items: items.__setitem__(0, np.nan)), "NaN"),
        (changed(regressor(0), "nodes_truenodeids", lambda items: items.__setitem__(0, 99)), "does not list"),
        (changed(regressor(0), "nodes_truenodeids", lambda items: items.__setitem__(0, 0)), "limit"),
    ],
)
def test_what_cannot_be_read_is_named(model, message):
    with pytest.raises(icnn.Error, match=message):
        icnn.load(model)


def test_an_ensemble_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(splits, "MAX_NODES", 10)
    with pytest.raises(icnn.Error, match="past the limit of 10"):
        icnn.load(regressor(77))


def test_inspect_counts_the_trees(tmp_path):
    (path := tmp_path / "trees.onnx").write_bytes(
        classifier(0, list("ab"), [0], "LOGISTIC").SerializeToString()
    )
    result = CliRunner().invoke(main, ["inspect", str(path)])
    assert result.exit_code == 0
    assert "4 trees" in result.output and "MIP" in result.output and "'a', 'b'" in result.output
