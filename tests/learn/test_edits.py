"""After `replace_constraints`, every edit is followed, or refused by name."""

import copy
import io
import pickle

import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunct
from pyomo.mpec import Complementarity, complements
from pytest import approx

import pyomo_icnn as icnn
from pyomo_icnn.learn import OracleDied, replace_constraints

QUICK = {"samples": 200, "steps": 60, "hidden": (8,)}


def plant():
    """On the unit disc, -x + 0.1 y^2 + price * z is least at x = 1."""
    m = pyo.ConcreteModel()
    m.x, m.y, m.z, m.held = (pyo.Var(bounds=(-2, 2)) for _ in range(4))
    m.held.fix(0)
    m.radius, m.weight, m.price = (pyo.Param(initialize=v, mutable=True) for v in (1, 0.1, 0))
    m.square, m.wear = pyo.Expression(expr=m.x**2), pyo.Expression(expr=m.weight * m.y**2 - m.x)
    m.unit = pyo.Block()
    m.unit.disc = pyo.Constraint([0], rule=lambda b, i: m.square + m.y**2 + m.held <= m.radius)
    m.goal = pyo.Objective(expr=2 * (m.wear + m.price * m.z) / 2)
    return m


@pytest.fixture(scope="module")
def original():
    m = plant()
    return m, replace_constraints(m, m.unit, [m.x, m.y], **QUICK)


@pytest.fixture
def replaced(original):
    return copy.deepcopy(original)


def add(m, **components):
    for name, component in components.items():
        m.add_component(name, component)


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (lambda m: m.goal.set_value(m.x), "goal"),
        (lambda m: m.goal.set_sense(pyo.maximize), "goal"),
        (lambda m: m.del_component(m.goal), "goal"),
        (lambda m: m.wear.set_value(m.y**2), "wear"),
        (lambda m: m.weight.set_value(5), "weight"),
        (lambda m: m.radius.set_value(0.25), "radius"),
        (lambda m: m.square.set_value(4 * m.x**2), "square"),
        (lambda m: m.held.fix(0.5), "held"),
        (lambda m: m.held.unfix(), "held"),
        (lambda m: m.x.setub(3), "x"),
        (lambda m: m.x.fix(5, skip_validation=True), "x"),
        (lambda m: m.unit.disc[0].set_value(m.x**2 <= 0.25), r"unit.disc\[0\]"),
        (lambda m: m.unit.disc.__delitem__(0), r"unit.disc\[0\]"),
        (lambda m: m.unit.disc.deactivate(), "unit.disc"),
        (lambda m: m.unit.deactivate(), "unit"),
    ],
)
def test_an_edit_to_what_was_learned_stops_every_solve(replaced, edit, name):
    m, replacement = replaced
    solvers = [pyo.SolverFactory(solver) for solver in ("highs", "icnn")]
    for solver in solvers:
        solver.solve(m)
    edit(m)
    for call in (replacement.refine, replacement.sweep, replacement.polish):
        with pytest.raises(icnn.Error, match=f"'{name}'"):
            call()
    for solver in solvers:
        with pytest.raises(icnn.Error, match=f"'{name}'"):
            solver.solve(m)
    m.display(ostream=io.StringIO())
    m.pprint(ostream=io.StringIO())
    replacement.undo()
    assert m.component("learned") is None


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (lambda m: m.learned.objective.set_value(m.x), "learned.objective"),
        (lambda m: m.learned.objective.set_sense(pyo.maximize), "learned.objective"),
        (lambda m: (m.learned.objective.deactivate(), add(m, other=pyo.Objective(expr=m.y))), "other"),
        (lambda m: m.learned.deactivate(), "learned"),
        (lambda m: m.learned.cost.setlb(0.5), "learned.cost"),
        (lambda m: add(m, cap=pyo.Constraint(expr=m.learned.cost <= 1)), "cap"),
        (lambda m: add(m, curve=pyo.Constraint(expr=m.x**3 <= 0.1)), "curve"),
        (lambda m: add(m, either=Complementarity(expr=complements(m.x >= 0, m.z >= 0))), "either"),
        (lambda m: add(m, mode=Disjunct()), "mode"),
    ],
)
def test_what_refinement_cannot_honour_is_named(replaced, edit, name):
    m, replacement = replaced
    edit(m)
    with pytest.raises(icnn.Error, match=f"'{name}'"):
        replacement.refine()


@pytest.mark.parametrize(
    ("edit", "optimum"),
    [
        (lambda m: (m.radius.set_value(3), m.radius.set_value(1)), -1),
        (lambda m: m.price.set_value(3), -7),
        (lambda m: m.x.setub(0.5), -0.5),
        (lambda m: m.y.fix(0.6), -0.8 + 0.036),
        (lambda m: (m.x.fix(0.3), m.y.fix(0.1)), -0.299),
        (lambda m: (m.y.setlb(0.5), setattr(m.x, "domain", pyo.Integers)), 0.025),
        (lambda m: add(m, cap=pyo.Constraint(expr=m.x <= 0.25)), -0.25),
        (lambda m: add(m.learned, cap=pyo.Constraint(expr=m.x <= 0.25)), -0.25),
        (lambda m: add(m.unit, cap=pyo.Constraint(expr=m.x <= 0.25)), -0.25),
    ],
)
def test_an_edit_to_the_rest_is_followed(replaced, edit, optimum):
    m, replacement = replaced
    edit(m)
    assert replacement.refine(starts=1).objective == approx(optimum, abs=1e-3)
    assert m.goal() == approx(optimum, abs=1e-3)


def test_a_linear_objective_is_followed_wherever_it_goes():
    m = plant()
    m.goal.expr = m.x
    replacement = replace_constraints(m, m.unit, [m.x, m.y], **QUICK)
    m.goal.sense = pyo.maximize
    assert replacement.refine(starts=1).objective == approx(1, abs=1e-3)
    m.goal.deactivate()
    m.other = pyo.Objective(expr=3 * m.y)
    assert replacement.refine(starts=1).objective == approx(-3, abs=1e-3)
    m.other.expr = m.y**2
    with pytest.raises(icnn.Error, match="'other' is no longer linear"):
        replacement.refine()


@pytest.mark.parametrize("duplicate", [lambda m: m.clone(), lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_of_the_model_watches_itself(duplicate):
    m = plant()
    m.unit.del_component("disc")
    m.disc = pyo.Constraint(expr=m.square + m.y**2 <= m.radius)
    replace_constraints(m, m.disc, [m.x, m.y], **QUICK)
    other, solver = duplicate(m), pyo.SolverFactory("highs")
    m.radius = 2
    pyo.assert_optimal_termination(solver.solve(other))
    other.weight = 2
    with pytest.raises(icnn.Error, match="'weight'"):
        solver.solve(other)


def test_inner_variables_stay_as_they_were_and_out_of_the_rest():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0.1, 4)), pyo.Var(bounds=(0, 0.8))
    m.law, m.goal = pyo.Constraint(expr=m.x * m.y == 1), pyo.Objective(expr=m.x)
    original = m, replace_constraints(m, m.law, m.x, **QUICK | {"samples": 100})
    for edit in (
        lambda m: m.y.setub(0.5),
        lambda m: m.y.fix(0.5),
        lambda m: add(m, cap=pyo.Constraint(expr=m.y <= 0.5)),
        lambda m: m.goal.set_value(m.x + m.y),
    ):
        m, replacement = copy.deepcopy(original)
        edit(m)
        with pytest.raises(icnn.Error, match="'y'"):
            replacement.refine()
        with pytest.raises(icnn.Error, match="'y'"):
            pyo.SolverFactory("highs").solve(m)


def test_only_constraints_that_always_hold_are_replaced():
    m = plant()
    m.mode = Disjunct()
    m.mode.row = pyo.Constraint(expr=m.x**2 <= 1)
    with pytest.raises(icnn.Error, match="part of the Disjunct 'mode'"):
        replace_constraints(m, m.mode.row, [m.x, m.y])
    m.unit.either = Complementarity(expr=complements(m.x >= 0, m.y >= 0))
    with pytest.raises(icnn.Error, match=r"'unit\.either'"):
        replace_constraints(m, m.unit, [m.x, m.y])


@pytest.mark.parametrize("lives", [300, None], ids=["sampling", "refining"])
def test_a_simulator_that_dies_stops_the_run(lives):
    calls, limit = [], [lives or 10**6]

    def simulator(x):
        calls.append(x)
        if len(calls) > limit[0]:
            raise RuntimeError("licence lost")
        return x @ x - 1

    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(-2, 2))
    m.goal = pyo.Objective(expr=sum(m.x.values()))
    with pytest.raises(OracleDied, match="licence lost") as stop:
        replacement = replace_constraints(m, [], m.x, oracle=simulator, **QUICK | {"samples": 300})
        limit[0] = len(calls) + 2
        replacement.refine()
    assert len(stop.value.labeller) == limit[0] > len(calls) - 25
    assert m.x[0].value is None and m.goal.active
