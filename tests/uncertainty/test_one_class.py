import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import pyomo_icnn as icnn
from benchmarks.uncertainty import FOLDER, allocate, arrays, chain, published_set, records, route
from pyomo_icnn.robust.sets import OneClassSet, load_uncertainty, patterns

needs_data = pytest.mark.skipif(FOLDER is None, reason="PYOMO_ICNN_DATA is not set")
# |x| and |y|, so the set around (2, 2) is four separate discs.
FOLD = chain([np.vstack([np.eye(2), -np.eye(2)]), np.hstack([np.eye(2), np.eye(2)])])


def grid_of(region, count):
    return np.stack(np.meshgrid(*np.linspace(region.lower, region.upper, count).T), -1).reshape(-1, 2)


def random_set(seed, norm, size=2):
    random = np.random.default_rng(seed)
    weights = [random.normal(size=shape) for shape in ((7, size), (6, 7), (4, 6))]

    def phi(X):
        return ((X @ weights[0].T).clip(0) @ weights[1].T).clip(0) @ weights[2].T

    X = random.uniform(-1, 2, (40, size))
    center = phi(X[0]) + 0.1
    radius = np.median(np.linalg.norm(phi(X) - center, norm, axis=1)) * 1.01
    region = OneClassSet(chain(weights), center, radius, -1, 2, norm, seen=X[: 40 * (seed % 2)])
    return region, lambda points: np.linalg.norm(phi(points) - center, norm, axis=-1) / radius


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.sampled_from([1, 2, np.inf]), st.floats(0, 6.28))
def test_no_grid_point_beats_the_worst_case(seed, norm, angle):
    region, distance = random_set(seed, norm)
    grid, direction = grid_of(region, 300), np.array([np.cos(angle), np.sin(angle)])
    found = region.worst_case(direction)
    assert found.proved and found.scope == "whole set"
    assert distance(found.point) <= 1 + 1e-6 and region.contains(found.point)
    assert found.value == pytest.approx(direction @ found.point)
    assert found.value >= (grid[distance(grid) <= 1] @ direction).max() - 1e-6


@pytest.mark.parametrize(("norm", "reach"), [(2, 5**0.5), (1, 2), ("inf", 3)])
def test_the_whole_set_includes_islands_that_were_never_seen(norm, reach):
    region = OneClassSet(FOLD, [2, 2], 1, -5, 5, norm, seen=[[-2, -2.1], [4, 4]])
    part = region.seen_only()
    whole, seen = region.worst_case([1, 2]), part.worst_case([1, 2])
    assert whole.value == pytest.approx(6 + reach, abs=1e-5)
    assert (seen.value, seen.scope) == (pytest.approx(-6 + reach, abs=1e-5), "seen patterns")
    assert region.contains(whole.point) and part.contains(seen.point) and not part.contains(whole.point)


def test_one_pattern_agrees_with_a_nonlinear_solver():
    random = np.random.default_rng(0)
    A, direction = random.normal(size=(12, 8)), random.normal(size=8)
    ball = {"type": "ineq", "fun": lambda x: 1 - np.sum((A @ x) ** 2)}
    best = minimize(
        lambda x: -direction @ x, np.zeros(8), bounds=[(-0.3, 0.2)] * 8, constraints=ball, tol=1e-10
    )
    found = OneClassSet(chain([A]), 0, 1, -0.3, 0.2).worst_case(direction)
    assert found.value == pytest.approx(-best.fun, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1e7])
def test_units_do_not_matter(unit):
    found = OneClassSet(FOLD, [2 * unit] * 2, unit, -5 * unit, 5 * unit).worst_case([3 / unit, -4 / unit])
    assert found.value == pytest.approx(14 + 5, rel=1e-5)


def test_a_stopped_search_brackets_the_truth():
    exact = random_set(3, 2, size=6)[0].worst_case(np.ones(6))
    for limit in ({"nodes": 1}, {"timelimit": 0}, {"enough": -100}):
        region = random_set(3, 2, size=6)[0]
        early = region.worst_case(np.ones(6), **limit)
        assert not early.proved and region.contains(early.point)
        assert early.value - 1e-5 <= exact.value <= early.bound


def test_a_fixed_entry_stays_fixed():
    found = OneClassSet(FOLD, [2, 2], 1, [-5, 2.6], [5, 2.6]).worst_case([1, 1])
    np.testing.assert_allclose(found.point, [2.8, 2.6], atol=1e-5)


def test_a_constant_network_is_collapsed():
    assert OneClassSet(chain([np.zeros((3, 2)), np.ones((2, 3))]), 0, 1, 0, 1).collapsed
    assert not OneClassSet(FOLD, [2, 2], 1, -5, 5).collapsed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"center": [1, 2, 3]}, "center needs 2"),
        ({"radius": 0}, "radius must be positive"),
        ({"radius": np.nan}, "NaN"),
        ({"lower": 6}, "lower is above upper"),
        ({"upper": np.inf}, "infinity"),
        ({"norm": 3}, "norm must be"),
        ({"scope": "seen patterns"}, "no seen patterns"),
        ({"seen": np.ones((4, 3))}, "2 values per row"),
        ({"center": [-2, -2]}, "empty"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(icnn.Error, match=message):
        arguments = {"center": [2, 2], "radius": 1, "lower": -5, "upper": 5} | change
        OneClassSet(FOLD, **arguments).worst_case([1, 1])


def test_it_survives_pickling_and_saving_and_needs_no_torch(tmp_path):
    region = OneClassSet(FOLD, [2, 2], 1, -5, 5, "inf", seen=[[-2, -2]])
    assert region.worst_case([1, 1]).value == pytest.approx(6)
    assert pickle.loads(pickle.dumps(region)).worst_case([1, 1]).value == pytest.approx(6)
    region.seen_only().save(tmp_path / "set.onnx")
    assert load_uncertainty(tmp_path / "set.onnx").scope == "seen patterns"
    code = (
        "import sys; from pyomo_icnn import robust;"
        "print(robust.load_uncertainty(sys.argv[1]).worst_case([1, 1]).value);"
        "assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "set.onnx"], text=True)
    assert float(printed) == pytest.approx(-2)


@needs_data
@pytest.mark.parametrize(
    ("key", "optimum"), [("d2_t1_s26", 37.9645), ("d2_t2_s21", 50.9857), ("d2_t3_s21", 62.6244)]
)
def test_published_optima_and_a_fine_grid(key, optimum):
    region = published_set(key)
    result = allocate(region, 0.3)
    assert (result.status, result.scope) == ("optimal", "whole set")
    assert result.value == pytest.approx(optimum, rel=1e-4)
    grid = grid_of(region, 400)
    inside, step = grid[region.contains(grid, 0)], (region.upper - region.lower).max() / 399
    for direction in ([1, 1], [-1, 0.3], [0.4, -1]):
        assert -1e-4 <= region.worst_case(direction).value - (inside @ direction).max() <= 3 * step


@needs_data
def test_published_radius_and_path():
    wide = published_set("d20_t1_s1")
    assert (wide.radius, len(wide.seen)) == (pytest.approx(4.0908, abs=1e-4), 98)
    record = records("path")[0]
    result = route(published_set("path", 0.95).seen_only(), record["source"], record["target"])
    assert np.flatnonzero(result.decision).tolist() == record["net"]["edges"]
    assert (arrays()["path_test"] @ result.decision).mean() == pytest.approx(record["net"]["test_mean"], 1e-4)


@pytest.mark.parametrize("norm", [1, 2])
def test_narrowing_keeps_the_maximum(norm, monkeypatch):
    monkeypatch.setattr(patterns, "PATIENCE", 1)
    narrowed = [random_set(seed, norm, size=4)[0].worst_case([1, -1, 2, 0.5]) for seed in range(8)]
    monkeypatch.setattr(patterns, "PATIENCE", np.inf)
    for seed, found in enumerate(narrowed):
        plain = random_set(seed, norm, size=4)[0].worst_case([1, -1, 2, 0.5])
        assert found.proved and found.value == pytest.approx(plain.value, abs=1e-5)
