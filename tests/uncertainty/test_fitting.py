from functools import cache

import numpy as np
import onnx
import pytest
import torch
from matplotlib.figure import Figure

import pyomo_icnn as icnn
from examples.portfolio import backtest
from pyomo_icnn.robust.sets import fit_contextual, fit_uncertainty, load_uncertainty
from pyomo_icnn.robust.sets.training.deep import quantile_loss

from .test_one_class import FOLD, grid_of

KINDS = ["box", "budget", "ellipsoid", "convex", "union", "deep"]
METHODS = ["picnn", "clusters", "joint"]


def draw(count, seed):
    """Two tilted blobs, and a context whose first entry says which."""
    random = np.random.default_rng(seed)
    side = random.choice([-1.0, 1.0], (count, 1))
    X = random.normal(size=(count, 2)) @ [[0.7, 0.6], [0, 0.5]] * np.hstack([side**2, side]) + side * [3, 0]
    return X + np.array([100, 10]), np.hstack([2 * side, 0 * side]) + 0.3 * random.normal(size=(count, 2))


def quick(kind):
    return {} if kind in ("box", "budget", "ellipsoid") else {"steps": 10}


@cache
def fitted(name):
    X, context = draw(1500, 0)
    return fit_uncertainty(X, name) if name in KINDS else fit_contextual(X, context, name, steps=150)


def area(region):
    return region.contains(grid_of(region, 100)).mean() * np.prod(region.upper - region.lower)


@pytest.mark.parametrize("kind", KINDS)
def test_coverage_worst_case_and_file(kind, tmp_path):
    region, new = fitted(kind), draw(5000, 1)[0]
    assert region.contains(new).mean() == pytest.approx(0.9, abs=0.04)
    region.save(tmp_path / "set.onnx")
    onnx.checker.check_model(tmp_path / "set.onnx")
    loaded, grid = load_uncertainty(tmp_path / "set.onnx"), grid_of(region, 300)
    np.testing.assert_allclose(loaded.distance(new), region.distance(new), atol=1e-9)
    found = loaded.worst_case([1, -2])
    assert found.proved and region.contains(found.point)
    assert -1e-5 <= found.value - (grid[region.contains(grid, 0)] @ [1, -2]).max() <= 0.15


def test_learned_sets_are_smaller():
    mean_loss = fit_uncertainty(draw(1500, 0)[0], "deep", loss="mean", norm=1)
    assert area(fitted("convex")) < area(fitted("ellipsoid"))
    for region in (fitted("union"), fitted("deep"), mean_loss):
        assert area(region) < 0.8 * area(fitted("convex")) and not region.contains([100, 10])


def test_coverage_holds_in_many_dimensions_with_declared_outliers():
    random = np.random.default_rng(0)
    X = np.vstack([random.normal(size=(950, 30)), random.uniform(-30, 30, (50, 30))])
    region = fit_uncertainty(X, coverage=0.8, outliers=0.05, steps=20)
    assert region.contains(random.normal(size=(4000, 30))).mean() == pytest.approx(0.8, abs=0.05)
    assert region.upper.max() < 6


def test_the_quantile_loss_is_the_published_one():
    squares = np.random.default_rng(0).random(100)
    D = np.sort(squares)
    expected = sum(5 * i * D[90 - i] - i * D[90 + i] for i in range(1, 6))
    assert 60 * float(quantile_loss(torch.tensor(squares), 0.9)) == pytest.approx(expected)


def test_a_collapse_is_detected():
    X = draw(300, 0)[0]
    assert not fit_uncertainty(X, "deep", contrast=False, steps=20).collapsed
    with pytest.raises(icnn.Error, match="collapsed"):
        fit_uncertainty(X, "deep", contrast=False, loss="mean", hidden=[4, 4, 4], rate=5.0, steps=50)


@pytest.mark.parametrize("kind", KINDS)
def test_constant_and_copied_columns_in_odd_units(kind):
    X = draw(300, 0)[0] * [1e4, 1e-3]
    X = np.column_stack([X[:, 0], np.full(300, 0.7), X[:, 1], 2 * X[:, 1]])
    region = fit_uncertainty(X, kind, **quick(kind))
    assert region.contains(X).mean() > 0.8 and not region.contains(X + np.array([0, 0.1, 0, 0])).any()
    found = region.worst_case([0, 1, 1e3, 0])
    assert found.point[1] == pytest.approx(0.7) and 10.5 < 1e3 * found.point[2] < 14
    assert region.contains(found.point, 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_one_dimension(kind):
    region = fit_uncertainty(np.random.default_rng(0).normal(size=600), kind)
    assert region.worst_case([1]).value + region.worst_case([-1]).value == pytest.approx(2 * 1.645, rel=0.2)


def test_the_seed_decides_and_global_state_is_left_alone():
    X, state = draw(200, 0)[0], torch.get_rng_state()
    radii = [fit_uncertainty(X, "deep", steps=5, seed=seed).radius for seed in (1, 1, 2)]
    assert radii[0] == radii[1] != radii[2] and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": draw(5, 0)[0]}, "too few"),
        ({"X": draw(18, 0)[0]}, "Too few scenarios"),
        ({"coverage": 0.999}, "Too few scenarios"),
        ({"X": np.ones((50, 2))}, "the same"),
        ({"X": np.vstack([draw(50, 0)[0], [np.nan, 1]])}, "nan in row 50"),
        ({"coverage": 90}, "coverage is a share"),
        ({"outliers": -0.1}, "outliers is a share"),
        ({"kind": "ball"}, "kind must be one of"),
        ({"parts": 2}, "no option parts"),
        ({"kind": "union", "parts": 0}, "positive whole number"),
        ({"kind": "deep", "loss": "hinge"}, "loss must be"),
        ({"kind": "deep", "hidden": [4, 0]}, "positive whole number"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(icnn.Error, match=message):
        fit_uncertainty(**{"X": draw(200, 0)[0]} | arguments)


@pytest.mark.parametrize("method", METHODS)
def test_contextual_sets_follow_the_context(method, tmp_path):
    fitted(method).save(tmp_path / "set.onnx")
    loaded, (X, context) = load_uncertainty(tmp_path / "set.onnx"), draw(4000, 1)
    covered = loaded.contains(X, context)
    assert covered.mean() == pytest.approx(0.9, abs=0.04)
    assert (covered == fitted(method).contains(X, context)).all()
    left, right = loaded.at([-2, 0]), loaded.at([2, 0])
    assert left.worst_case([1, 0]).value < 100 < -right.worst_case([-1, 0]).value
    assert (left.contains(X) == loaded.contains(X, [-2, 0])).all()
    with pytest.raises(icnn.Error, match="context needs 2 values, but has 3"):
        loaded.at([1, 2, 3])
    with pytest.raises(icnn.Error, match="4000 rows but context has 2"):
        loaded.contains(X, context[:2])
    with pytest.raises(icnn.Error, match=r"at\(context\)"):
        loaded.worst_case([1, 0])


def test_a_picnn_set_moves_continuously():
    random = np.random.default_rng(0)
    context = random.uniform(-2, 2, 1500)
    X = np.column_stack([context**2, context]) + 0.2 * random.normal(size=(1500, 2))
    moving = fit_contextual(X, np.column_stack([context, np.ones(1500)]))
    steps = np.array([-1.5, 0, 1, 1.001])
    reach = np.array([moving.at([step, 1]).worst_case([1, 0]).value for step in steps])
    np.testing.assert_allclose(reach, steps**2 + 0.2 * 2.146, atol=0.25)  # the 90% radius of a 2-D Gaussian
    assert abs(reach[3] - reach[2]) < 0.01
    with pytest.raises(icnn.Error, match="no set for this context"):
        moving.at([1e3, 1])


def test_bad_context():
    X, context = draw(100, 0)
    for given, options, message in (
        (context[:50], {}, "100 rows but context has 50"),
        (None, {}, "use fit_uncertainty"),
        (context * np.nan, {}, "context holds nan"),
        (context, {"method": "clusters", "clusters": 8, "kind": "box"}, "Fewer clusters"),
        (context, {"method": "clusters", "hidden": [3]}, "no option hidden"),
    ):
        with pytest.raises(icnn.Error, match=message):
            fit_contextual(X, given, **options)


def test_files_that_hold_no_set(tmp_path):
    onnx.save(FOLD, path := tmp_path / "set.onnx")
    with pytest.raises(icnn.Error, match="no uncertainty set"):
        load_uncertainty(path)
    fitted("box").save(path)
    path.write_bytes(path.read_bytes().replace(b'"radius"', b'"radios"'))
    with pytest.raises(icnn.Error, match="damaged"):
        load_uncertainty(path)


def test_the_outline_lies_on_the_radius():
    region, X = fitted("ellipsoid"), draw(300, 1)[0]
    ax = icnn.plot.uncertainty(region, X, inputs=(1, 0), ax=Figure().subplots())
    outline = next(item for item in ax.collections if not item.filled).get_paths()[0].vertices
    np.testing.assert_allclose(region.distance(outline[:, ::-1]), region.radius, rtol=0.02)
    assert len(ax.lines[0].get_xdata()) == region.contains(X).sum()


def test_context_lowers_the_portfolios_risk():
    (plain, _), (moving, coverage) = (backtest(name, 0, days=20) for name in ("convex, no context", "PICNN"))
    assert moving < plain and coverage == pytest.approx(0.9, abs=0.05)
