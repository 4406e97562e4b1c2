import subprocess
import sys
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyomo_icnn as icnn
from pyomo_icnn import robust
from pyomo_icnn.network import Builder, Node
from pyomo_icnn.robust import Polyhedron


def small():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(within=pyo.Binary), pyo.Var(within=pyo.Integers, bounds=(0, 2))
    m.xi = pyo.Param(range(2), mutable=True, initialize=0)
    m.demand = pyo.Constraint(expr=2 * m.x + m.y >= 1 + 2 * m.xi[0])
    m.cost = pyo.Objective(expr=3 * m.x + (1 + m.xi[1]) * m.y)
    return m


def stated(m, **changes):
    given = {"first_stage": m.x, "recourse": m.y, "uncertain": m.xi, "uncertainty": Polyhedron.budget(2, 1)}
    return robust.Problem(m, **given | changes)


def test_only_load_changes_the_model():
    m = small()
    result = robust.ccg(stated(m))
    assert (result.status, result.value) == ("optimal", pytest.approx(4.5, abs=1e-4))
    assert [m.x.value, m.y.value, m.xi[0].value, len(list(m.component_objects()))] == [None, None, 0, 5]
    result.load()
    assert m.x.value == 1


def test_fixed_unused_and_named_parts_are_read():
    m = small()
    m.idle, m.toll = pyo.Var(bounds=(2, 3)), pyo.Var(initialize=5)
    m.toll.fix()
    m.rate = pyo.Param(mutable=True, initialize=2)
    m.extra = pyo.Expression(expr=m.rate * m.toll * m.xi[0])
    m.cost.expr += m.extra
    result = robust.ccg(stated(m, first_stage=[m.x, m.idle, m.toll]))
    assert result.value == pytest.approx(14)
    assert 2 <= result.decision[1] <= 3


@pytest.mark.parametrize(
    "term",
    [
        lambda m: m.xi[0] * m.xi[1],
        lambda m: m.xi[0] ** 2 * m.x,
        lambda m: pyo.exp(m.xi[0]),
        lambda m: m.y / (1 + m.xi[1]),
    ],
)
def test_nonlinear_uncertainty_is_refused(term):
    m = small()
    m.bent = pyo.Constraint(expr=m.x + term(m) <= 5)
    with pytest.raises(icnn.Error, match="enters 'bent' nonlinearly"):
        stated(m)


def test_bad_statements_name_their_fault():
    m = small()
    m.frozen = pyo.Param(range(2), initialize=0)
    for changes, message in [
        ({"uncertain": m.frozen}, "mutable=True"),
        ({"uncertain": m.x}, "mutable=True"),
        ({"recourse": ()}, "'y' has no stage"),
        ({"first_stage": [m.x, m.y]}, "listed twice"),
        ({"uncertainty": Polyhedron(0, 1)}, "1 dimensions"),
        ({"uncertainty": [0, 1]}, "must be a Polyhedron"),
        ({"uncertainty": Ball()}, "needs a Polyhedron"),
        ({"features": robust.Features(np.ones((2, 1)), np.ones((2, 1)))}, "describe 2 variables"),
    ]:
        with pytest.raises(icnn.Error, match=message):
            stated(m, **changes)
    m.y.setub(2 + m.xi[0])
    with pytest.raises(icnn.Error, match="bound of 'y' is uncertain"):
        stated(m)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 1, [[1, 1]], [-1]), "empty"),
        ((1, 0), "empty"),
        ((0, np.inf, [[1, -1]], [0]), "unbounded"),
        ((0, [1, np.nan]), "NaN"),
        (([0, 0], 1, [[1, 1, 1]], [1]), "matching shapes"),
        ((0, 1, [[1, 1]]), "one entry of b"),
    ],
)
def test_bad_sets_are_refused(arguments, message):
    with pytest.raises(icnn.Error, match=message):
        Polyhedron(*arguments)


def test_bad_calls_are_refused():
    problem = stated(small())
    for call, message in [
        (lambda: robust.score(problem, [1, 0]), "decision needs 1"),
        (lambda: robust.ccg(problem, iterations=0), "iterations"),
        (lambda: robust.static(problem, timelimit=-1), "timelimit"),
        (lambda: robust.k_adaptable(problem, 0), "k must"),
        (lambda: robust.score(stated(small(), recourse_solver=lambda x, xi: [0]), [0]), "break the model"),
        (
            lambda: robust.score(stated(small(), recourse_solver=lambda x, xi: [0, 0]), [0]),
            "return 1 numbers",
        ),
    ]:
        with pytest.raises(icnn.Error, match=message):
            call()


def test_an_unbounded_recourse_is_an_error():
    m = small()
    m.y.setub(None)
    m.cost.expr = m.x - m.y
    with pytest.raises(icnn.Error, match="unbounded"):
        robust.ccg(stated(m))


def test_a_problem_without_a_robust_decision_says_so():
    result = robust.solve(stated(small(), uncertainty=Polyhedron(0, [3, 1])))
    assert (result.status, result.decision, result.value) == ("infeasible", None, None)
    with pytest.raises(icnn.Error, match="infeasible"):
        result.load()


def test_a_set_can_be_a_model_with_a_convex_block():
    builder = Builder(2)
    norm = builder.maximum(builder.inputs, -builder.inputs, Node("abs")).mapped(np.ones((1, 2)))
    s = pyo.ConcreteModel()
    s.xi = pyo.Var(range(2), bounds=(0, None))
    s.inside = icnn.FeasibleSetBlock(network=builder.finish(norm), inputs=s.xi, level=1)
    triangle = Polyhedron.from_model(s, s.xi)
    assert triangle.worst_case([2, 3]).value == pytest.approx(3)
    assert triangle.contains([0.5, 0.5]) and not triangle.contains([0.6, 0.5])
    assert robust.ccg(stated(small(), uncertainty=triangle)).value == pytest.approx(4.5, abs=1e-4)
    assert robust.static(stated(small(), uncertainty=triangle)).value == pytest.approx(4.5, abs=1e-4)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.integers(1, 2))
def test_projection_is_nearest(seed, rows):
    random = np.random.default_rng(seed)
    polyhedron = Polyhedron(-1, 1, random.normal(size=(rows, 4)), random.random(rows))
    points, inside = 2 * random.normal(size=(3, 4)), polyhedron.sample(5, seed)
    assert all(map(polyhedron.contains, inside))
    for point, nearest in zip(points, polyhedron.project(points), strict=True):
        assert polyhedron.contains(nearest)
        if rows == 1:  # the set lies behind the plane through the nearest point
            assert polyhedron.worst_case(point - nearest).value <= (point - nearest) @ nearest + 1e-8
        else:
            assert abs(point - nearest).sum() <= abs(point - inside).sum(axis=1).min() + 1e-8


class Ball:
    def worst_case(self, direction):
        return robust.WorstCase(np.linalg.norm(direction), direction / np.linalg.norm(direction))


def test_one_stage_needs_only_worst_cases():
    m = pyo.ConcreteModel()
    m.x, m.xi = pyo.Var(range(2), bounds=(0, 9)), pyo.Param(range(2), mutable=True, initialize=0)
    m.total = pyo.Objective(expr=m.x[0] + m.x[1], sense=pyo.maximize)
    m.limit = pyo.Constraint(expr=sum((1 + m.xi[i]) * m.x[i] for i in range(2)) <= 1)
    result = robust.solve(robust.Problem(m, uncertain=m.xi, uncertainty=Ball()))
    assert (result.status, result.value) == ("optimal", pytest.approx(2 - 2**0.5, rel=1e-4))
    boxed = robust.static(robust.Problem(m, uncertain=m.xi, uncertainty=Polyhedron([0, 0], [1, 3])))
    assert (boxed.status, boxed.value) == ("optimal", pytest.approx(0.5))


def test_importing_needs_no_torch():
    code = "import sys, pyomo_icnn.robust; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0


def test_a_set_that_answers_nan_is_refused():
    class Broken:
        def worst_case(self, direction):
            return robust.WorstCase(1.0, direction * np.nan)

    m = pyo.ConcreteModel()
    m.x, m.price = pyo.Var(bounds=(0, 1)), pyo.Param(mutable=True, initialize=1)
    m.cost = pyo.Objective(expr=m.price * m.x)
    with pytest.raises(icnn.Error, match="finite"):
        robust.Problem(m, uncertain=m.price, uncertainty=Broken())
