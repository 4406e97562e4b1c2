"""Curvature, gradients and bounds, on random graphs of every kind of unit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyomo_icnn as icnn
from pyomo_icnn.formulation import tighten
from pyomo_icnn.network import Bounds, Sides, without_stable_units
from tests.networks import PHI, random_graph, runtime

seeds = st.integers(0, 10**6)


def points(seed, count=200):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 2))


@given(seeds)
def test_claimed_curvature_holds_at_midpoints(seed):
    model = random_graph(seed, positive=seed % 2)
    a, b = points(seed, 30), points(seed + 1, 30)
    bulge = runtime(model, (a + b) / 2) - (runtime(model, a) + runtime(model, b)) / 2
    claim = icnn.load(model).curvature()[0]
    assert claim not in ("convex", "affine") or bulge.max() < 1e-9
    assert claim not in ("concave", "affine") or bulge.min() > -1e-9


@given(seeds)
def test_gradient_matches_differences(seed):
    model, X = random_graph(seed), points(seed, 5)
    slopes = [
        (runtime(model, X + 1e-7 * step) - runtime(model, X - 1e-7 * step)) / 2e-7 for step in np.eye(2)
    ]
    np.testing.assert_allclose(icnn.load(model).gradient(X), np.hstack(slopes), atol=1e-5)


@given(seeds, st.sampled_from([1e-3, 0.2, 1.0]))
def test_bounds_hold_and_stable_units_can_go(seed, radius):
    net, X = icnn.load(random_graph(seed)), 0.3 + radius * points(seed)
    loose = Bounds(net, np.full(2, 0.3 - radius), np.full(2, 0.3 + radius))
    bounds = tighten(loose, Sides.of("==", 1), seconds=60)
    values = np.hstack(net.forward(X)[0])
    gaps = np.array([(net.pieces[0] - net.pieces[1])(row) for row in values])
    assert (bounds.low >= loose.low).all() and (bounds.high <= loose.high).all()
    for actual, (low, high) in [
        (values, (bounds.lower, bounds.upper)),
        (gaps, (bounds.low, bounds.high)),
        (net(X), bounds.logits()),
    ]:
        assert (actual >= low - 1e-9).all() and (actual <= high + 1e-9).all()
    smaller = without_stable_units(bounds).network
    assert smaller.n_units == bounds.unstable.sum()
    np.testing.assert_allclose(smaller(X), net(X), atol=1e-9)


def test_shapes_of_points():
    net = icnn.load(PHI)
    assert net([1, 1]).tolist() == [[pytest.approx(18.8)]]
    assert net(np.zeros((0, 2))).shape == (0, 1)
    with pytest.raises(icnn.Error, match="takes 2 inputs, but each row has 3"):
        net(np.zeros((4, 3)))
