"""A kept solver follows every edit."""

import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import pyomo_icnn as icnn
from pyomo_icnn.solver import Compiler
from pyomo_icnn.solver.plugin import compile as compiling
from tests.networks import ABS, mlp


def switchable():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, 10)), pyo.Var(bounds=(0, 1))
    m.on, m.mode = pyo.Var(domain=pyo.Binary), pyo.Param(mutable=True, initialize=1)
    m.on.fix(1)
    m.cost = pyo.Objective(expr=m.x + 2 * m.y, sense=pyo.maximize)
    return m


def best(m, solver):
    pyo.assert_optimal_termination(solver.solve(m))
    return pyo.value(m.cost)


@pytest.mark.parametrize("condition", [lambda m: m.on, lambda m: m.on >= 0.5, lambda m: m.mode == 1])
@pytest.mark.parametrize("place", ["row", "input"])
def test_a_choice_on_a_fixed_variable_or_a_param(condition, place):
    m, solver = switchable(), pyo.SolverFactory("icnn")
    amount = pyo.Expr_if(condition(m), m.x, 2 * m.x)
    if place == "input":
        m.net = icnn.NetworkBlock(network=ABS, inputs=[amount])
        amount = m.net.outputs[0]
    m.row = pyo.Constraint(expr=amount + m.y <= 4)
    assert best(m, solver) == approx(5)
    m.on.fix(0)
    m.mode = 0
    assert best(m, solver) == approx(3.5)


def test_freeing_a_variable_that_was_read_as_a_number():
    m, solver = switchable(), pyo.SolverFactory("icnn")
    m.row = pyo.Constraint(expr=m.on * m.x <= 4)
    assert best(m, solver) == approx(6)
    m.on.unfix()
    assert best(m, solver) == approx(12) and m.on.value == 0
    m.x.fix(3)
    assert best(m, solver) == approx(5)
    m.row.set_value(pyo.inequality(m.x, 5 * m.y, 4))
    assert best(m, solver) == approx(4.6)
    m.x.unfix()
    with pytest.raises(icnn.Error, match="'row' is a range"):
        solver.solve(m)


def test_an_external_function_is_called_again():
    m, solver, supply = switchable(), pyo.SolverFactory("icnn"), [4.0]
    m.look_up = pyo.ExternalFunction(lambda _: supply[0])
    m.row = pyo.Constraint(expr=m.x <= m.look_up(m.mode))
    assert best(m, solver) == approx(6)
    supply[0] = 1.0
    assert best(m, solver) == approx(3)


def test_one_solver_for_many_short_lived_models():
    solver = pyo.SolverFactory("icnn")
    for limit in range(1, 9):
        m = switchable()
        m.row = pyo.Constraint(expr=m.x <= limit)
        assert best(m, solver) == approx(limit + 2)


def test_only_what_changed_is_read_again(monkeypatch):
    m, compiler, read = switchable(), Compiler(), []
    m.plain, m.priced = pyo.Constraint(expr=m.x + m.on <= 4), pyo.Constraint(expr=m.mode * m.x <= 4)
    compiler(m)
    original = compiling._read_constraint
    monkeypatch.setattr(compiling, "_read_constraint", lambda row: read.append(row.name) or original(row))
    m.mode = 2
    m.on.unfix()
    assert compiler(m).problem.host.rows.body.weight.toarray().tolist() == [[1, 1, 0], [2, 0, 0]]
    assert read == ["priced"]


def test_copies_of_a_network_make_one_group():
    m, features = switchable(), np.random.default_rng(0).uniform(size=50).tolist()
    m.net = icnn.NetworkBlock(
        range(50), network=mlp(0, 3, 4, 1), inputs=lambda m, i: [m.x, m.on, features[i]]
    )
    (group,) = Compiler()(m).problem.groups
    point = np.full(52, 7.0)
    assert group.input_values(point).tolist() == [[7, 1, feature] for feature in features]


@pytest.mark.parametrize("seed", range(8))
def test_random_edits_against_highs(seed):
    rng, m, solver = np.random.default_rng(seed), pyo.ConcreteModel(), pyo.SolverFactory("icnn")
    m.x, m.k = pyo.Var(range(3), bounds=(-1, 1)), pyo.Var(initialize=1)
    m.k.fix()
    m.p = pyo.Param(range(4), mutable=True, initialize=1)
    m.inner = pyo.Expression(expr=m.x[0])
    m.outer = pyo.Expression(expr=m.p[0] * m.inner + m.x[1])
    m.net = icnn.NetworkBlock(network=mlp(seed, 2, 4, 1), inputs=[m.outer, m.p[1] * m.x[2]])
    m.rows = pyo.ConstraintList()
    m.rows.add(m.k * m.outer - m.x[2] / m.p[2] <= m.p[3])
    m.rows.add((-m.p[3], m.x[0] + m.x[1], m.k + 1))
    m.cost = pyo.Objective(expr=m.net.outputs[0] + 0.3 * m.inner)

    def some(items):
        return items[rng.integers(len(items))]

    def size():
        return float(rng.uniform(0.5, 2))

    xs = list(m.x.values())
    edits = [
        lambda: m.p[rng.integers(4)].set_value(size()),
        lambda: m.k.fix(size()),
        lambda: m.inner.set_value(size() * some(xs)),
        lambda: some(xs).fix(0),
        m.x.unfix,
        lambda: some(xs).setub(size()),
        lambda: some(xs).setlb(-m.p[3]),
        lambda: setattr(some(xs), "domain", some([pyo.Integers, pyo.Reals, pyo.NonNegativeReals])),
        lambda: some(list(m.rows.values())).set_value(some(xs) + m.inner <= size()),
        lambda: some(list(m.rows.values())).deactivate(),
        m.rows.activate,
        lambda: m.rows.add(-some(xs) <= size() / 4),
        lambda: m.cost.set_sense(-m.cost.sense),
    ]
    for _ in range(12):
        some(edits)()
        fresh = m.clone()
        fresh.net.rebuild()
        assert best(m, solver) == approx(best(fresh, pyo.SolverFactory("highs")), abs=5e-4)
