import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import beta

from pyomo_icnn.learn.levels import inner_level, outer_level


@pytest.mark.parametrize(("points", "rate"), [(30, 1e-3), (400, 0.02)])
def test_claims_hold_as_often_as_their_confidence(points, rate):
    """For uniform values the true share beyond a level is known exactly."""
    draws = np.random.default_rng(0).uniform(size=(1000, points))
    outer, inner = [outer_level(g, rate, 0.9) for g in draws], [inner_level(-g, rate, 0.9) for g in draws]
    assert 0.87 < np.mean([1 - level.value <= level.rate for level in outer]) < 0.93
    assert [level.value for level in inner] == [-level.value for level in outer]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(4, 5000), st.integers(0, 3), st.floats(1e-4, 0.2), st.floats(0.5, 0.999))
def test_the_stated_rate_is_never_below_the_clopper_pearson_bound(points, lost, rate, confidence):
    g = np.append(np.arange(points - lost), [np.inf] * lost)
    level = outer_level(g, rate, confidence)
    above = (g > level.value).sum()
    assert np.isfinite(level.value)
    assert level.rate >= max(rate, beta.ppf(confidence, above + 1, points - above)) * (1 - 1e-6)


def test_no_points_give_no_level():
    assert inner_level(np.empty(0), 0.1, 0.9) is None
