"""What each smooth operation states about itself, against independent formulas on random intervals."""

import math

import numpy as np
import pytest
from scipy import special
from scipy.spatial import ConvexHull

from pyomo_icnn.network import operations as ops


def power(exponent, **known):
    start = 0.0 if known or exponent % 1 else -np.inf
    return pytest.param(ops.Power(exponent, **known), lambda a: a**exponent, start, id=f"{exponent} {known}")


def case(operation, reference, start=-np.inf):
    return pytest.param(operation, reference, start, id=operation.name)


def elu(alpha):
    return case(ops.Elu(alpha), lambda a: np.where(a > 0, a, alpha * np.expm1(a)))


CURVES = pytest.mark.parametrize(
    ("curve", "reference", "start"),
    [
        case(ops.Tanh(), np.tanh),
        case(ops.Sigmoid(), special.expit),
        case(ops.Softplus(), lambda a: np.logaddexp(0, a)),
        case(ops.Softsign(), lambda a: a / (1 + abs(a))),
        case(ops.Silu(), lambda a: a * special.expit(a)),
        case(ops.Gelu(), lambda a: a * special.erfc(-a / 2**0.5) / 2),
        case(ops.NormalCdf(), lambda a: special.erfc(-a / 2**0.5) / 2),
        case(ops.Exp(), np.exp),
        case(ops.Log(), np.log, 0.0),
        case(ops.Sine(), np.sin),
        *map(elu, (0.3, 1.0, 1.67326)),
        *map(power, (2, 3, 4, 5, 0.5, 1.5, -0.5, -1, -2)),
        *(power(exponent, nonnegative=True) for exponent in (2, 3, 0.5, -1)),
    ],
)


def intervals(rng, count=1500):
    """Ordinary, huge, tiny and empty widths, around 0 and far from it, some with an end at 0."""
    centre = rng.normal(size=count) * rng.choice([0, 1e-6, 1, 1, 3, 30, 1e4, 1e9], count)
    radius = 10 ** rng.uniform(-2, 1, count) * rng.choice([0, 1e-12, 1e-6, 1, 1, 1, 1e3, 1e12], count)
    low, high = centre - radius, centre + radius
    low[:50], high[:50] = 0.0, radius[:50]
    low[50:100], high[50:100] = -radius[50:100], 0.0
    return low, high


def samples(rng, low, high):
    """Both ends, points all over, and points near 0, where the curves bend."""
    share = np.append([0, 1], rng.random(60))[:, None]
    return np.vstack(
        [low * (1 - share) + high * share, np.tile(np.linspace(-6, 6, 81)[:, None], len(low))]
    ).clip(low, high)


def heights(lines, a):
    under = lines.slope * a + lines.intercept
    return under, under + lines.extra_slope * a + lines.extra_intercept


@CURVES
def test_lines_and_intervals_enclose_the_curve(curve, reference, start):
    rng = np.random.default_rng(0)
    low, high = intervals(rng)
    a = samples(rng, low, high)
    with np.errstate(all="ignore"):
        true = reference(a)
    counts = (a >= start) & (abs(true) < ops.HUGE)
    true, default = np.where(counts, true, 0.0), curve.lines(low, high)
    least, most = curve.interval([(low, high)], low, high)
    rounding = 1e-14 * (1 + abs(true))
    assert ((least <= true + rounding) & (true <= most + rounding))[counts].all()
    for lines in (default, *(curve.touching(default, low, high, a[row]) for row in (0, 1, 2, 100))):
        size, (under, over) = np.maximum(-low, high), heights(lines, a)
        assert np.isfinite([under, over]).all()
        slack = rounding + 1e-14 * (abs(lines.slope) * size + abs(lines.intercept))
        assert (under <= true + slack)[counts].all()
        assert (
            true <= over + rounding + 1e-14 * (abs(lines.extra_slope) * size + abs(lines.extra_intercept))
        )[counts].all()


@CURVES
@pytest.mark.parametrize("width", [1e-4, 1e-2, 0.3])
def test_lines_close_in_with_the_square_of_the_width(curve, reference, start, width):
    low = np.array([-4, -2.5, -1.5, -0.9, 0.5, 1.3, 2.3, 4])
    low = low[low > start]
    a = low + width * np.linspace(0, 1, 21)[:, None]
    under, over = heights(curve.lines(low, low + width), a)
    assert (over - under <= abs(curve.second_derivative(a)).max(axis=0) * width**2 / 2 + 1e-11).all()


@pytest.mark.parametrize("curve", [ops.Tanh(), ops.Sigmoid(), ops.Softplus(), ops.Power(2), ops.Elu()])
def test_touching_lines_follow_the_envelopes(curve):
    for low, high in np.sort(np.random.default_rng(0).normal(0, 4, (30, 2))):
        a = np.linspace(min(low, -0.01), high + 1, 400)
        f, ends = curve.value(a), np.tile(a[[0, -1], None], len(a))
        on_a, on_f, offset = ConvexHull(np.column_stack([a, f]), qhull_options="QJ").equations.T
        facets = -(on_a * a[:, None] + offset) / on_f
        under, over = heights(curve.touching(curve.lines(*ends), *ends, a), a)
        slack = 0.03 * np.ptp(f) + 1e-6
        assert (under >= facets[:, on_f < 0].max(axis=1) - slack).all()
        assert (over <= facets[:, on_f > 0].min(axis=1) + slack).all()


@CURVES
def test_values_derivatives_and_stated_shape(curve, reference, start):
    a = np.linspace(-6.03, 6, 200)
    a = a[(a > start) & (abs(a) > 0.1)]
    np.testing.assert_allclose(curve.value(a), reference(a), rtol=1e-12, atol=1e-15)
    for function, derivative in ((reference, curve.derivative), (curve.derivative, curve.second_derivative)):
        np.testing.assert_allclose(
            derivative(a), (function(a + 1e-6) - function(a - 1e-6)) / 2e-6, 1e-6, 1e-7
        )
    assert (curve.monotonicity * curve.derivative(a) >= 0).all()
    assert (
        {"convex": 1, "concave": -1, "unknown": 0}[curve.curvature] * curve.second_derivative(a) >= 0
    ).all()
    if not isinstance(curve, ops.Elu | ops.Softsign):  # these two bend abruptly
        assert abs(curve.second_derivative(np.array(curve.inflections))).max(initial=0) < 1e-12
    assert abs(curve.derivative(np.array(curve.turning_points))).max(initial=0) < 1e-12
    least, most = curve.interval([], np.array([-np.inf]), np.array([np.inf]))
    assert least <= reference(a).min() and reference(a).max() <= most


@CURVES
@pytest.mark.parametrize("ends", [(-3, 2), (-1e4, 3), (-3, 1e4), (-1e4, 1e4), (0.5, 9), (-9, -1)])
def test_expressions_do_not_overflow(curve, reference, start, ends):
    """`math.exp` raises where a solver's would fail."""
    a = np.append(np.linspace(*ends, 8), np.clip([-0.7, 0.4], *ends))
    a = a[(a > start) & (a < (700 if isinstance(curve, ops.Exp) else np.inf))]
    found = [curve.expression(point, math, *ends) for point in a.tolist()]
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(found, reference(a), rtol=1e-11, atol=1e-9)


@CURVES
def test_third_derivative_bounds(curve, reference, start):
    rng = np.random.default_rng(0)
    low, high = np.sort(rng.normal(0, 3, (2, 300)), axis=0)
    a = samples(rng, low, high).clip(low + 1e-5, high - 1e-5)
    with np.errstate(all="ignore"):
        third = (curve.second_derivative(a + 1e-6) - curve.second_derivative(a - 1e-6)) / 2e-6
    assert (abs(third) <= 1.0001 * curve.third_derivative_bound(low, high) + 1e-8)[a > start + 1e-3].all()


def test_planes_enclose_a_product_and_touch_its_corners():
    rng, product = np.random.default_rng(0), ops.Product()
    low, high = (end[rng.permutation(1500)] for end in np.broadcast_arrays(*intervals(rng)))
    low, high = np.minimum(low, high), np.maximum(low, high)
    a = samples(rng, low, high)
    true, size = a[:, ::2] * a[:, 1::2], np.maximum(-low, high).reshape(-1, 2).prod(axis=1)
    least, most = product.interval([], low, high)
    assert ((least[::2] <= true) & (true <= most[::2])).all()
    for row in (None, 0, 1, 5):
        lines = product.lines(low, high)
        lines = lines if row is None else product.touching(lines, low, high, a[row])
        under, over = (side[:, ::2] + side[:, 1::2] for side in heights(lines, a))
        assert ((under <= true + 1e-14 * size) & (true <= over + 1e-14 * size)).all()
        if row in (0, 1):
            assert ((over - under)[row] <= 1e-14 * size).all()
