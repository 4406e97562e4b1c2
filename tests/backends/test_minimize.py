"""`minimize` against enumeration and SciPy, in any units."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyomo_icnn.backends import (
    HighsModel,
    Limits,
    Program,
    Rows,
    Status,
    WarmLPs,
    forced_values,
    milp,
    minimize,
    session,
    tighten_big_m,
    watchdog,
)
from pyomo_icnn.deadline import Deadline
from pyomo_icnn.errors import Error
from pyomo_icnn.network import Affine
from tests.backends.jobs import endless
from tests.networks import lp

seeds = st.integers(0, 10**6)


def program(A, b, lower, upper, integer=False):
    rows = Rows(
        Affine.dense(np.array(A, float), np.zeros(len(b))), np.full(len(b), -np.inf), np.array(b, float)
    )
    return Program(rows, *np.array([lower, upper], float), np.broadcast_to(integer, len(lower)))


def linear(cost, offset=0.0):
    return Affine.dense(np.array([cost], float), np.array([offset]))


@given(seeds, st.sampled_from([1.0, 1e9, np.inf]), st.sampled_from([1e3, 1e6, 1e9]))
def test_fixed_charges_in_any_units(seed, ceiling, big_m):
    rng, n = np.random.default_rng(seed), 4
    demand = -rng.uniform(0.1, 1, (3, n))
    A = np.block([[demand, np.zeros((3, n))], [np.eye(n), -big_m * np.eye(n)]])
    b, cost = np.append(-rng.uniform(0.2, 1.5, 3), np.zeros(n)), rng.uniform(0.1, 1, 2 * n)
    expected = min(
        lp(cost[:n], demand, b[:3], np.zeros(n), min(ceiling, 100) * np.array(on)) + cost[n:] @ on
        for on in product([0, 1], repeat=n)
    )
    unit = np.append(10 ** rng.uniform(-6, 7, n), np.ones(n))
    row_unit, money = 10 ** rng.uniform(-6, 6, len(b)), 10 ** rng.uniform(-7, 7)
    upper = np.append(np.full(n, ceiling), np.ones(n)) * unit
    restated = program(A / unit * row_unit[:, None], b * row_unit, 0 * unit, upper, np.arange(2 * n) >= n)
    found = minimize(restated, linear(cost / unit * money), Limits(rel_gap=1e-7))
    assert found.status == (Status.OPTIMAL if expected < np.inf else Status.INFEASIBLE)
    assert (found.value / money, found.bound / money) == pytest.approx((expected, expected), rel=1e-4)


@given(seeds)
def test_a_tightened_big_m_keeps_every_integer_point(seed):
    rng = np.random.default_rng(seed)
    A, b = rng.normal(size=(4, 4)) * [1, 1, 20, 20], 5 * rng.normal(size=4)
    flipped = rng.random(4) < 0.5
    rows = Rows(
        Affine.dense(A, rng.normal(size=4)), np.where(flipped, b, -np.inf), np.where(flipped, np.inf, b)
    )
    lower, upper = np.array([-1, 0, 0, 2.0]), np.array([1, 3, 1, 3.0])
    tight = tighten_big_m(rows, lower, upper, np.arange(4) >= 2)
    for point in rng.uniform(lower, upper, (50, 4)):
        point[2:] = point[2:].round()
        assert tight.excess(point) == pytest.approx(rows.excess(point), abs=1e-9)
    assert (abs(tight.body.weight.data) <= abs(rows.body.weight.data)).all()


def test_duals_come_in_the_programs_own_units():
    found = minimize(program([[-1e-9, -1e-9]], [-1], [0, 0], [1e10, 1e10]), linear([2e5, 3e5], 7))
    assert found.point == pytest.approx([1e9, 0]) and found.value == pytest.approx(2e14)
    assert np.concatenate(found.duals) == pytest.approx([-2e14, 0, 1e5])


@pytest.mark.parametrize("integer", [False, True])
def test_statuses(integer):
    ray = program([[1, -1]], [0.5], [0, 0], [np.inf, np.inf], integer)
    assert minimize(ray, linear([-1, 0])).status == Status.UNBOUNDED
    assert minimize(ray, linear([1, 1]), Limits(Deadline(0))).status == Status.TIME_LIMIT
    empty = program([[1, -1], [-1, 1]], [-1, -1], [0, 0], [np.inf, np.inf], integer)
    assert minimize(empty, linear([-1, 0])).status == Status.INFEASIBLE


def test_a_cutoff_proves_only_itself():
    found = minimize(program([[-2, -2]], [-3], [0, 0], [5, 5], True), linear([1, 1]), Limits(cutoff=1.7))
    assert found.status == Status.CUTOFF and 1.7 <= found.bound <= 2


def test_rows_without_columns_count():
    assert minimize(program(np.zeros((1, 0)), [-1], [], []), linear([])).status == Status.INFEASIBLE
    assert minimize(program(np.zeros((1, 0)), [1], [], []), linear([], 3)).value == 3


def test_a_rejected_bound_is_an_error():
    with pytest.raises(Error, match="bounds"):
        HighsModel(program([[1]], [1], [np.inf], [np.inf]))


def test_a_column_that_the_rows_fix_is_not_scaled_by_rounding_errors():
    rows = Rows.between(0.3, linear([1, 1, 1]), 0.3)
    fixed = Program(rows, np.array([0, 0.1, 0.2]), np.array([1, 0.1, 0.2]), np.zeros(3, bool))
    assert minimize(fixed, linear([-1, 1, 1])).value == pytest.approx(0.3)


@pytest.mark.parametrize("integer", [False, True])
def test_a_watched_solve_gives_the_same_answer(monkeypatch, integer):
    knapsack, log = program([[3, 4, 5]], [11.5], [0] * 3, [2] * 3, integer), []
    expected = minimize(knapsack, linear([-4, -5, -7]))
    monkeypatch.setattr(milp, "WATCHED_MILP" if integer else "WATCHED_LP", 0)
    found = minimize(knapsack, linear([-4, -5, -7]), Limits(Deadline(600)), log=log.append)
    assert (found.status, found.value, found.bound) == (
        Status.OPTIMAL,
        expected.value,
        expected.bound,
    ) and log
    with pytest.raises(Error, match="no option 'speed'"):
        minimize(knapsack, linear([-4, -5, -7]), Limits(Deadline(600)), speed=11)


def test_the_watchdog_stops_a_job_that_never_ends():
    assert list(watchdog.messages_of(endless, Deadline(1))) in ([], ["started"])


@pytest.mark.parametrize("y", [0.0, -1e-4])
def test_a_far_side_does_not_blur_a_row_into_a_bound(y):
    body = Affine.dense(np.array([[1.0, 0], [-1, -1], [1, -1]]), np.zeros(3))
    rows = Rows(body, np.array([y, -np.inf, -np.inf]), np.array([y, 0, 1e9]))
    program = Program(rows, np.array([-np.inf, -1000]), np.full(2, np.inf), np.zeros(2, bool))
    assert minimize(program, Affine.columns([1])).value == pytest.approx(-y, abs=1e-9)


def test_a_thread_count_may_follow_solves_with_another():
    program = Program(
        Rows.between(1, Affine.dense(np.ones((1, 2)), np.zeros(1)), 2),
        np.zeros(2),
        np.ones(2),
        np.ones(2, bool),
    )
    with session():
        for options in ({}, {"threads": 1}, {"threads": 3}, {}):
            assert HighsModel(program, np.ones(2), **options).solve(Deadline()) == Status.OPTIMAL


@pytest.mark.parametrize("seed", range(10))
def test_lps_that_share_some_columns_and_rows_agree_with_fresh_solves(seed):
    rng, sequence = np.random.default_rng(seed), WarmLPs()
    A, b = rng.normal(size=(9, 8)), rng.uniform(-0.5, 2, 9)
    for _ in range(6):
        columns, rows = rng.permutation(8)[:6], rng.permutation(9)[: rng.integers(3, 9)]
        cost, matrix, ends = rng.normal(size=6), A[rows][:, columns], rng.uniform(0.5, 2, 6)
        program = Program(
            Rows.between(-np.inf, Affine.dense(matrix, -b[rows]), 0), -ends, ends, np.zeros(6, bool)
        )
        found = sequence.minimize(program, cost, np.append(columns, 8 + rows))
        assert found.value == pytest.approx(lp(cost, matrix, b[rows], -ends, ends))


def test_only_what_the_rows_hold_is_forced():
    """x0 + x1 = 1 and x0 - x1 = 0.2 hold both, and x2 + x3 = 1 holds only their sum."""
    body = Affine.dense(np.array([[1.0, 1, 0, 0], [1, -1, 0, 0], [0, 0, 1, 1]]), -np.array([1, 0.2, 1]))
    program = Program(Rows.between(0, body, 0), np.zeros(4), np.ones(4), np.zeros(4, bool))
    functions = Affine.dense(np.vstack([np.eye(4), [0, 0, 1, 1]]), np.zeros(5))
    found = forced_values(program, functions, lambda values: np.where(np.arange(5) == 1, np.nan, 1e-6))
    np.testing.assert_allclose(found, [0.6, np.nan, np.nan, np.nan, 1])
