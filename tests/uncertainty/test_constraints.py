from types import SimpleNamespace

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from benchmarks.uncertainty import chain, linear_model
from pyomo_icnn import robust
from pyomo_icnn.network import Metadata
from pyomo_icnn.onnx_io.write import Graph
from pyomo_icnn.robust import ConvexSet, Ellipsoid, OneClassSet, UnionSet, generate_constraints
from tests.networks import mlp

from .test_one_class import FOLD, random_set


def diamond(center, radius):
    graph = Graph()
    size = graph.node("Abs", graph.node("Sub", graph.input("x", 2), center))
    return ConvexSet(graph.model({"g": (graph.linear(size, np.ones((1, 2))), 1)}, Metadata()), radius, -9, 9)


def problem_of(m, region):
    return robust.Problem(m, uncertain=m.xi, uncertainty=region, first_stage=m.x)


def mixture(size=2):
    m = linear_model(size, bounds=(0, 1))
    m.total = pyo.Constraint(expr=sum(m.x.values()) == 1)
    return m


def packing():
    m = linear_model(2, bounds=(0, 5))
    m.limit = pyo.Constraint(expr=m.cost.expr <= 10)
    m.cost.expr, m.cost.sense = m.x[0] + m.x[1], pyo.maximize
    return m


@pytest.mark.parametrize("method", [generate_constraints, robust.ccg, robust.solve])
@pytest.mark.parametrize(
    "region", [OneClassSet(FOLD, [2, 2], 1, -5, 5, seen=[[-2, -2], [2, 2]]), Ellipsoid([2, 2], np.eye(2), 1)]
)
def test_uncertain_objective_and_constraint(method, region):
    worst = 2 + 0.5**0.5  # per unit, at x = (1/2, 1/2)
    for m, optimum in ((mixture(), worst), (packing(), 10 / worst)):
        result = method(problem_of(m, region))
        assert (result.status, result.value) == ("optimal", pytest.approx(optimum, rel=2e-4))
    assert 2 * result.decision.sum() + np.linalg.norm(result.decision) <= 10 + 1e-4


def test_a_result_names_its_scope():
    region = OneClassSet(FOLD, [2, 2], 1, -5, 5, seen=[[-2, -2]])
    whole, seen = (generate_constraints(problem_of(mixture(), part)) for part in (region, region.seen_only()))
    assert (whole.scope, seen.scope) == ("whole set", "seen patterns") and "seen patterns" in repr(seen)
    assert whole.value - seen.value == pytest.approx(4, abs=1e-3)


@pytest.mark.parametrize("limit", [{"nodes": 1}, {"iterations": 2}])
def test_limits_never_overstate(limit):
    region = random_set(3, 2, size=6)[0]
    result = generate_constraints(problem_of(mixture(6), region), **limit)
    low, high = result.score.bounds
    assert (
        result.status == "feasible" and low - 1e-5 <= region.worst_case(result.decision).value <= high + 1e-5
    )


def test_no_robust_decision():
    m = mixture()
    m.limit = pyo.Constraint(expr=m.cost.expr <= 2.5)
    result = generate_constraints(problem_of(m, OneClassSet(FOLD, [2, 2], 1, -5, 5)))
    assert (result.status, result.decision) == ("infeasible", None)


def test_a_union_is_one_lp_through_its_hull():
    union = UnionSet([diamond([4, 0], 1), diamond([0, 2], 2)])
    assert union.contains([[4, 0.9], [2, 1]]).tolist() == [True, False] and union.hull.contains([2, 1])
    corners = np.array([[5, 0], [4, 1], [4, -1], [3, 0], [0, 4], [2, 2], [-2, 2], [0, 0]])
    for direction in np.random.default_rng(0).normal(size=(10, 2)):
        for region in (union, union.hull):
            assert region.worst_case(direction).value == pytest.approx((corners @ direction).max())
    shares = np.linspace(0, 1, 10_001)
    optimum = (corners @ [shares, 1 - shares]).max(axis=0).min()
    dual, generated = (
        robust.static(problem_of(mixture(), union.hull)),
        generate_constraints(problem_of(mixture(), union)),
    )
    assert [dual.value, generated.value] == pytest.approx([optimum] * 2, rel=2e-4)


def test_a_convex_set_serves_two_stages():
    m = pyo.ConcreteModel()
    m.x, m.late = pyo.Var(bounds=(0, 20)), pyo.Var(bounds=(0, 20))
    m.xi = pyo.Param(range(2), initialize=3.0, mutable=True)
    m.met = pyo.Constraint(expr=m.x + m.late >= m.xi[0] + 2 * m.xi[1])
    m.cost = pyo.Objective(expr=m.x + 3 * m.late)
    problem = robust.Problem(m, uncertain=m.xi, uncertainty=diamond([3, 3], 1.5), recourse=m.late)
    assert robust.ccg(problem).value == pytest.approx(3 + 2 * 4.5)
    with pytest.raises(icnn.Error, match="without recourse"):
        generate_constraints(problem)


def test_sets_refuse_what_they_are_not():
    with pytest.raises(icnn.Error, match="proved convex"):
        ConvexSet(chain([np.eye(2), np.array([[1.0, -1.0]])]), 1, -1, 1)
    with pytest.raises(icnn.Error, match="empty"):
        diamond([0, 0], -1)
    with pytest.raises(icnn.Error, match="flat"):
        Ellipsoid([0, 0], np.ones((2, 2)), 1)
    with pytest.raises(icnn.Error, match="one or more"):
        UnionSet([])


def test_a_curved_constraint_is_met_in_few_rounds():
    m = linear_model(5, bounds=(0, 5))
    m.limit = pyo.Constraint(expr=m.cost.expr <= 10)
    m.cost.expr, m.cost.sense = sum(m.x.values()), pyo.maximize
    result = generate_constraints(
        problem_of(m, Ellipsoid(np.full(5, 2), np.eye(5), 1)), gap=1e-2, iterations=150
    )
    assert (result.status, result.value) == ("optimal", pytest.approx(10 / (2 + 5**-0.5), rel=1e-2))
    assert 2 * result.decision.sum() + np.linalg.norm(result.decision) <= 10 + 1e-5


@pytest.mark.parametrize("size", [1, 3, 12, 50])
def test_the_default_meets_a_ball_in_many_dimensions(size):
    m = linear_model(size, bounds=(0, 5))
    m.limit = pyo.Constraint(expr=m.cost.expr <= 10)
    m.cost.expr, m.cost.sense = sum(m.x.values()), pyo.maximize
    result = robust.solve(problem_of(m, Ellipsoid(np.full(size, 2), np.eye(size), 1)))
    assert (result.status, result.value) == ("optimal", pytest.approx(10 / (2 + size**-0.5), rel=1e-5))
    assert 2 * result.decision.sum() + np.linalg.norm(result.decision) <= 10 + 1e-7


@pytest.mark.parametrize("seed", range(5))
def test_an_ellipsoid_lies_between_its_polyhedra(seed):
    random, size = np.random.default_rng(seed), 2 + 3 * seed
    shape = random.normal(size=(size, size)) * 10.0 ** random.integers(-3, 4, (size, 1))
    region = Ellipsoid(shape @ random.normal(size=size), shape, 2.5)
    for direction in random.normal(size=(5, size)):
        inner, true, outer = (
            part.worst_case(direction).value - direction @ region.center
            for part in (region.polyhedra[0], region, region.polyhedra[1])
        )
        assert true * (1 - 3e-6) <= inner <= true * (1 + 1e-8)
        assert true * (1 - 1e-8) <= outer <= true * (1 + 3e-6)


def test_a_worst_case_that_is_not_proved_gives_no_exact_score():
    unsure = SimpleNamespace(
        worst_case=lambda direction: robust.WorstCase(direction.sum(), np.ones(2), gap=5)
    )
    assert robust.score(problem_of(mixture(), unsure), [0.5, 0.5]).bounds == (1, 6)
    assert robust.score(problem_of(packing(), unsure), [1, 1]).feasible is None


def deep_portfolio(size):
    """A mixture of assets whose costs lie in a deep set, on its seen patterns."""
    net, X = icnn.load(mlp(size, size, 12, 2 * size)), np.random.default_rng(0).normal(size=(60, size))
    center = net(X).mean(axis=0)
    radius = np.quantile(np.linalg.norm(net(X) - center, axis=1), 0.6)
    region = robust.OneClassSet(net, center, radius, -3, 3, seen=X).seen_only()
    m = pyo.ConcreteModel()
    m.x, m.xi = pyo.Var(range(size), bounds=(0, 1)), pyo.Param(range(size), mutable=True, initialize=0)
    m.whole = pyo.Constraint(expr=sum(m.x.values()) == 1)
    m.cost = pyo.Objective(expr=sum((5 + m.xi[i]) * m.x[i] for i in range(size)))
    return robust.Problem(m, uncertain=m.xi, uncertainty=region)


def test_the_quick_look_at_all_patterns_agrees_with_the_search():
    region = deep_portfolio(6).uncertainty
    for direction in np.random.default_rng(1).normal(size=(5, 6)):
        most = region.worst_case(direction).value
        found = region.bad_scenarios(direction, most - 1)
        assert region.contains(found).all() and found[0] @ direction == pytest.approx(most, abs=1e-4)
        assert not len(region.bad_scenarios(direction, most + 1e-3))


def test_a_deep_set_in_many_dimensions_takes_few_rounds():
    problem = deep_portfolio(12)
    result = robust.generate_constraints(problem, iterations=80)
    assert result.status == "optimal" and result.decision.sum() == pytest.approx(1)
    assert result.value == pytest.approx(5 + problem.uncertainty.worst_case(result.decision).value)
    early = robust.generate_constraints(problem, iterations=6)
    assert (
        early.status == "feasible"
        and early.bound <= result.value <= early.value < early.history[0].score.guaranteed
    )
