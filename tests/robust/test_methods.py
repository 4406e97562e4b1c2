"""The methods without a network, against enumeration and published values."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from examples import capital_budgeting, knapsack
from pyomo_icnn import robust
from tests.robust.brute import Line, binaries, knapsack_plans, knapsack_score, transport, worst_of_best

SEEDS = st.integers(0, 10_000)


@settings(max_examples=25)
@given(SEEDS)
def test_scores_match_enumeration(seed):
    line = Line(seed)
    for x in binaries(3)[seed % 2 :: 2]:
        found, cost = robust.score(line.problem, x), line.worst_cost(x)
        assert found.value == pytest.approx(line.sense * cost, abs=1e-3)
        assert found.feasible == np.isfinite(cost)
        low, high = robust.score(line.problem, x, steps=1).bounds
        assert low - 1e-3 <= line.sense * cost <= high + 1e-3


@settings(max_examples=20)
@given(SEEDS)
def test_every_method_tells_the_truth(seed):
    line = Line(seed)
    best, exact = line.best_cost(), robust.ccg(line.problem)
    assert exact.status == ("optimal" if best < np.inf else "infeasible")
    assert exact.bound == pytest.approx(line.sense * best, abs=2e-3)
    rigid = min(line.worst_cost(x, [y]) for x in binaries(3) for y in binaries(3))
    # What each method's decision must at least reach. If that is finite, it must find one.
    promises = {robust.static: rigid, robust.k_adaptable: rigid, robust.relaxed: np.inf, robust.solve: best}
    for method, promised in promises.items():
        result = method(line.problem)
        assert line.sense * result.bound <= best + 1e-3
        assert result.status != "infeasible" or best == np.inf
        cost = np.inf if result.decision is None else line.worst_cost(result.decision)
        assert cost <= promised + 2e-3
        if result.decision is not None:
            assert result.value == pytest.approx(line.sense * cost, abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_relaxed_recourse_bounds_the_optimum_as_an_lp_does(seed):
    """Its first scenario is 0, so its bound is at least the optimum there, with a continuous recourse."""
    line = Line(seed)
    rows, cost = line.rows[:, 0], line.cost[0]
    first = linprog(cost[:6], rows[:, :6], -rows[:, 6], bounds=(0, 1), integrality=[1, 1, 1, 0, 0, 0])
    least = first.fun + cost[6] if first.success else np.inf
    assert least - 1e-3 <= line.sense * robust.relaxed(line.problem).bound <= line.best_cost() + 1e-3


def test_continuous_recourse_reaches_the_published_optimum():
    result = robust.solve(transport())
    assert (result.status, result.value) == ("optimal", pytest.approx(33680, rel=1e-5))


@settings(max_examples=8)
@given(SEEDS)
def test_continuous_recourse_is_worst_at_a_vertex(seed):
    sizes = 772 * np.random.default_rng(seed).dirichlet([3, 3, 3]) + 1
    vertices = [
        v for v in itertools.product([0, 0.2, 0.6, 0.8, 1], repeat=3) if sum(v) < 1.81 and sum(v[:2]) < 1.21
    ]
    supply, demand, freight = (
        np.kron(np.eye(3), np.ones(3)),
        np.kron(np.ones(3), np.eye(3)),
        [22, 33, 24, 33, 23, 30, 20, 25, 27],
    )
    full = [np.array(v) for v in vertices if sum(v) > 1.79]
    worst = max(linprog(freight, supply, sizes, demand, [206, 274, 220] + 40 * v).fun for v in full)
    found = robust.score(transport(), [1, 1, 1, *sizes])
    assert found.value == pytest.approx(1140 + sizes @ [18, 25, 20] + worst, rel=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_knapsack_methods_match_enumeration(seed):
    instance = knapsack.generate(seed, 4) | {"gamma": 1.3}
    problem = knapsack.problem(instance)
    scores = {tuple(x): knapsack_score(instance, x) for x in binaries(4)}
    best = max(scores.values())
    assert robust.ccg(problem).value == pytest.approx(best, rel=1e-4)
    assert robust.relaxed(problem).bound >= best - 1e-6

    def rigid(x):  # the best single plan
        profits, losses = knapsack_plans(instance, x)
        return (profits - np.sort(losses)[:, -2:] @ [0.3, 1]).max()

    first = robust.static(problem)
    assert rigid(first.decision) == pytest.approx(max(map(rigid, binaries(4))), rel=1e-4)
    polished = robust.polish(first)
    near = [score for x, score in scores.items() if abs(x - polished.decision).sum() <= 1]
    assert first.value <= polished.value == pytest.approx(max(near), rel=1e-4)


def test_two_plans_match_enumeration():
    instance = knapsack.generate(5, 3) | {"gamma": 1.0}

    def with_two(x):
        profits, losses = knapsack_plans(instance, x)
        pairs = map(list, itertools.combinations_with_replacement(range(len(profits)), 2))
        return max(worst_of_best(instance, profits[pair], losses[pair]) for pair in pairs)

    values = {tuple(x): with_two(x) for x in binaries(3)}
    result = robust.k_adaptable(knapsack.problem(instance), 2, iterations=None)
    assert values[tuple(result.decision)] == pytest.approx(max(values.values()), rel=1e-4)


def test_limits_give_bounds_and_no_value():
    problem = knapsack.problem(knapsack.generate(1, 20))
    exact, early = robust.score(problem, np.ones(20)), robust.score(problem, np.ones(20), steps=2)
    assert early.value is None and early.feasible
    assert early.bounds[0] < exact.value <= early.bounds[1]
    stopped = robust.ccg(problem, iterations=1)
    assert stopped.status == "feasible" and stopped.value < stopped.bound
    for method in (robust.ccg, robust.solve, robust.k_adaptable):
        assert method(problem, timelimit=0).status == "unknown"


def test_a_decision_outside_the_first_stage_is_infeasible():
    assert robust.score(transport(), [0, 0, 0, 800, 800, 800]).feasible is False
    assert robust.score(transport(), [0.5, 1, 1, 100, 800, 800]).value == np.inf


@pytest.mark.parametrize("seed", range(3))
def test_the_default_finds_the_optimum_under_uncertain_constraints(seed):
    problem = capital_budgeting.problem(capital_budgeting.generate(seed, 6))
    best = max(robust.score(problem, x).value for x in binaries(6))
    result = robust.solve(problem)
    assert (result.status, result.value) == ("optimal", pytest.approx(best, rel=1e-4))
    assert result.bound >= best * (1 - 1e-6)


def test_a_search_that_runs_out_of_time_leaves_some_for_scoring(monkeypatch):
    clock = itertools.count()  # a second passes whenever it is read
    monkeypatch.setattr("pyomo_icnn.deadline.time", SimpleNamespace(monotonic=lambda: next(clock)))
    problem = capital_budgeting.problem(capital_budgeting.generate(0, 6))
    result = robust.k_adaptable(problem, 3, iterations=None, timelimit=400)
    assert next(clock) > 300 and result.score.steps > 20
