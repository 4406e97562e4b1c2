"""Whatever a model holds is honoured, or refused by name with a way out that works."""

import pyomo.environ as pyo
import pyomo.kernel as pmo
import pytest
from pyomo import dae
from pyomo.contrib.piecewise import PiecewiseLinearFunction
from pyomo.core.base.block import BlockData, declare_custom_block
from pyomo.core.base.indexed_component import ActiveIndexedComponent
from pyomo.core.base.matrix_constraint import MatrixConstraint
from pyomo.gdp import Disjunction
from pyomo.mpec import Complementarity, complements
from pyomo.network import Arc, Port
from pytest import approx

import pyomo_icnn as icnn
from pyomo_icnn.solver import Compiler
from tests.networks import ABS, block_model, chain, optimum


@declare_custom_block("Unit", new_ctype=True)
class UnitData(BlockData):
    pass


def pair():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, 10)), pyo.Var(bounds=(0, 3))
    m.cost = pyo.Objective(expr=m.x + m.y, sense=pyo.maximize)
    return m


def solve(m):
    return pyo.SolverFactory("icnn").solve(m)


def complementarity(m):
    m.part.odd = Complementarity(expr=complements(m.x >= 0, m.y >= 0))


def arc(m):
    m.out, m.into = Port(initialize={"flow": m.x}), Port(initialize={"flow": m.y})
    m.part.odd = Arc([0], rule=lambda *_: (m.out, m.into))


def disjunction(m):
    m.part.odd = Disjunction(expr=[[m.x <= 1], [m.y <= 1]])


def logic(m):
    m.part.on = pyo.BooleanVar()
    m.binary = pyo.Var(domain=pyo.Binary)
    m.part.on.associate_binary_var(m.binary)
    m.row = pyo.Constraint(expr=m.x <= 10 - 8 * m.binary)
    m.part.odd = pyo.LogicalConstraint(expr=pyo.atleast(1, m.part.on))


def derivative(m):
    m.t = dae.ContinuousSet(bounds=(0, 2))
    m.part.s = pyo.Var(m.t)
    m.part.odd = dae.DerivativeVar(m.part.s, bounds=(0, 1))
    m.part.s[0].fix(0)
    m.row = pyo.Constraint(expr=m.x <= m.part.s[2])


def integral(m):
    m.t = dae.ContinuousSet(bounds=(0, 2))
    m.s = pyo.Var(m.t, bounds=(0, 1))
    m.odd = dae.Integral(m.t, wrt=m.t, rule=lambda m, t: m.s[t])
    m.row = pyo.Constraint(expr=m.x <= m.odd)


def piecewise(m):
    m.part.odd = PiecewiseLinearFunction(points=[0, 9, 10], function=lambda x: 3 * (x == 9))
    m.row = pyo.Constraint(expr=m.y <= m.part.odd(m.x))


@pytest.mark.parametrize(
    ("add", "ways_out", "expected"),
    [
        (complementarity, ["mpec.simple_disjunction", "gdp.bigm"], 10),
        (arc, ["network.expand_arcs"], 6),
        (disjunction, ["gdp.bigm"], 11),
        (logic, ["core.logical_to_linear"], 5),
        (derivative, ["dae.finite_difference"], 5),
        (integral, ["dae.finite_difference"], 5),
        (piecewise, ["contrib.piecewise.multiple_choice"], 12),
    ],
)
def test_a_refusal_names_the_component_and_a_way_out_that_works(add, ways_out, expected):
    m = pair()
    m.part = pyo.Block()
    add(m)
    with pytest.raises(icnn.Error, match=r"'(part\.)?odd.*" + ".*".join(ways_out)):
        solve(m)
    assert m.x.value is None
    for name in ways_out:
        pyo.TransformationFactory(name).apply_to(m)
    assert optimum(m, "icnn") == approx(expected)


@pytest.mark.parametrize("add", [complementarity, arc])
def test_what_is_deactivated_does_not_count(add):
    for switched_off in ("part", "part.odd"):
        m = pair()
        m.part = pyo.Block()
        add(m)
        m.find_component(switched_off).deactivate()
        assert optimum(m, "icnn") == approx(13)


@pytest.mark.parametrize("name", ["mpec.standard_form", "mpec.nl"])
def test_a_complementarity_that_only_looks_like_a_block(name):
    m = pair()
    m.odd = Complementarity(expr=complements(m.x >= 0, m.y >= 0))
    pyo.TransformationFactory(name).apply_to(m)
    with pytest.raises(icnn.Error, match="Complementarity 'odd'"):
        solve(m)


def test_sos_as_a_constraint_and_as_a_suffix():
    m = pair()
    m.odd = pyo.SOSConstraint(rule=lambda m: [m.x, m.y], sos=1)
    with pytest.raises(icnn.Error, match=r"SOSConstraint 'odd'.*binaries") as refusal:
        Compiler()(m)
    assert "gdp" not in str(refusal.value)
    m.odd.deactivate()
    m.priority, m.sosno = pyo.Suffix(direction=pyo.Suffix.EXPORT), pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.priority[m.x] = 1
    assert optimum(m, "icnn") == approx(13)
    m.sosno[m.x] = m.sosno[m.y] = 1
    with pytest.raises(icnn.Error, match="'sosno'"):
        solve(m)


def test_a_piecewise_function_with_binaries():
    m = pair()
    m.curve = pyo.Piecewise(m.y, m.x, pw_pts=[0, 9, 10], f_rule=[0, 3, 0], pw_constr_type="EQ", pw_repn="INC")
    assert optimum(m, "icnn") == approx(12)


def test_a_type_that_nobody_has_heard_of():
    class Wish(ActiveIndexedComponent):
        def __init__(self):
            super().__init__(ctype=Wish)

        def values(self):
            return [self]

    m = pair()
    m.odd = Wish()
    with pytest.raises(icnn.Error, match="Wish 'odd'"):
        solve(m)


def test_blocks_of_a_custom_type_are_entered():
    m = pair()
    m.unit = Unit([0, 1])  # noqa: F821
    m.unit[0].inner = Unit()  # noqa: F821
    m.unit[0].inner.net = icnn.NetworkBlock(network=ABS, inputs=[m.x - 1])
    m.unit[1].row = pyo.Constraint(expr=m.unit[0].inner.net.outputs[0] <= 1)
    assert optimum(m, "icnn") == approx(5)
    m.unit[1].deactivate()
    assert optimum(m, "icnn") == approx(13)


def test_what_the_user_puts_on_a_network_block():
    m = block_model(ABS, [-1], [1], pyo.maximize)
    m.net.cap = pyo.Constraint(expr=m.net.outputs[0] <= 0.4)
    assert optimum(m, "icnn") == approx(0.4)
    m.net.odd = Complementarity(expr=complements(m.x[0] >= 0, m.x[0] <= 1))
    with pytest.raises(icnn.Error, match=r"'net\.odd'"):
        solve(m)


def test_references_count_once():
    m = pair()
    m.part = pyo.Block([0])
    m.part[0].row = pyo.Constraint(expr=m.x <= 1)
    m.rows, m.parts, m.goal = pyo.Reference(m.part[:].row), pyo.Reference(m.part[:]), pyo.Reference(m.cost)
    assert solve(m).problem.number_of_constraints == 1 and pyo.value(m.cost) == approx(4)


def test_a_matrix_constraint_that_is_changed_in_place():
    m, solver, data = pair(), pyo.SolverFactory("icnn"), [1.0, 1.0]
    m.rows = MatrixConstraint(data, [0, 1], [0, 2], [None], [4.0], [m.x, m.y])
    assert optimum(m, "icnn") == approx(4)
    solver.solve(m)
    data[0] = 2.0
    solver.solve(m)
    assert pyo.value(m.cost) == approx(3.5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (pmo.block, "kernel.*ConcreteModel"),
        (pyo.AbstractModel, "create_instance"),
        (lambda: "m.lp", "not a str"),
    ],
)
def test_other_kinds_of_model(model, message):
    with pytest.raises(icnn.Error, match=message):
        solve(model())


def test_an_external_function():
    m = pair()
    m.twice = pyo.ExternalFunction(lambda a: 2 * a)
    m.row = pyo.Constraint(expr=m.x <= m.twice(m.y))
    with pytest.raises(icnn.Error, match=r"'row' is nonlinear in the external function twice"):
        solve(m)
    m.y.fix(1)
    assert optimum(m, "icnn") == approx(3)


@pytest.mark.parametrize(
    ("relation", "message"),
    [
        (lambda m: pyo.Expr_if(m.x >= 1, m.x, m.y) <= 1, "'odd' is nonlinear"),
        (lambda m: pyo.floor(m.x) <= 1, "'odd' is nonlinear in floor"),
        (lambda m: pyo.inequality(m.y, m.x, 4), "'odd' is a range"),
        (lambda m: m.blank * m.x <= 1, "'odd' cannot be evaluated"),
        (lambda m: m.x <= m.blank, "'odd' cannot be evaluated"),
        (lambda m: m.huge * m.x <= 1, "'odd' holds NaN or infinity"),
        (lambda m: m.x >= m.huge, "'odd' holds NaN or infinity"),
        (lambda m: m.x <= m.huge - m.huge, "'odd' holds NaN"),
    ],
)
def test_expressions_that_it_cannot_take(relation, message):
    m = pair()
    m.blank, m.huge = pyo.Param(mutable=True), pyo.Param(mutable=True, initialize=float("inf"))
    m.odd = pyo.Constraint(expr=relation(m))
    with pytest.raises(icnn.Error, match=message):
        solve(m)


def test_rows_without_free_variables():
    m = pair()
    m.x.fix(2)
    m.y.fix(1)
    m.row = pyo.Constraint(expr=m.x + m.y <= 3)
    assert optimum(m, "icnn") == 3
    m.y.fix(2)
    assert solve(m).solver.termination_condition == "infeasible"


def test_domains():
    m = pair()
    m.x.domain = pyo.Set(initialize=[1, 2, 3])
    assert optimum(m, "icnn") == approx(6)
    m.x.domain = pyo.RangeSet(0, 20, 4)
    with pytest.raises(icnn.Error, match="domain of 'x'"):
        solve(m)
    m.x.fix(8)
    assert optimum(m, "icnn") == approx(11)


@pytest.mark.parametrize(("domain", "number"), [(pyo.Reals, 11), (pyo.Binary, 0.5), (pyo.Reals, None)])
def test_a_fixed_value_that_the_variable_cannot_have(domain, number):
    m = pair()
    m.x.domain = domain
    m.x.fix(number, skip_validation=True)
    with pytest.raises(icnn.Error, match="'x' is fixed at"):
        solve(m)
    m.x.fix(-1e-9, skip_validation=True)  # as a solver may have left it
    assert optimum(m, "icnn") == approx(3)


def test_a_bound_that_is_not_a_number():
    m = pair()
    m.limit = pyo.Param(mutable=True)
    m.x.setub(m.limit)
    for _ in range(2):
        with pytest.raises(icnn.Error, match="bounds of 'x'"):
            solve(m)
        m.limit = float("nan")


def test_dropping_sides_ignores_nothing_either():
    m = block_model(ABS, [-1], [1])
    m.unit = Unit()  # noqa: F821
    m.unit.floor = pyo.Constraint(expr=m.net.outputs[0] >= 0.5)
    pyo.TransformationFactory("icnn.drop_sides").apply_to(m)
    assert m.net.summary().binaries == 2
    m.odd = Complementarity(expr=complements(m.x[0] >= 0, m.net.outputs[0] >= 0.7))
    with pytest.raises(icnn.Error, match=r"icnn\.drop_sides.*'odd'"):
        pyo.TransformationFactory("icnn.drop_sides").apply_to(m)


def test_a_fixed_output():
    m = block_model(ABS, [0], [1])
    m.net.outputs[0].fix(0.3)
    solve(m)
    assert m.x[0].value == approx(0.3)
    m.net.outputs[0].fix(7, skip_validation=True)
    assert solve(m).solver.termination_condition == "infeasible"


def test_the_domain_of_an_output():
    m = block_model(chain(([[1], [-1]], [0, 0]), ([[1, 1]], [-0.5])), [-1], [1])
    m.net.outputs[0].domain = pyo.NonNegativeReals
    assert optimum(m, "icnn") == approx(0, abs=1e-6)


def test_variables_outside_the_model():
    m, other = pair(), block_model(ABS, [-1], [1])
    m.row = pyo.Constraint(expr=m.x <= other.net.outputs[0])
    with pytest.raises(icnn.Error, match=r"'net\.outputs\[0\]', which is not part of it"):
        solve(m)
    m.row.set_value(m.x <= other.x[0])
    m.borrowed = pyo.Reference(other.x)
    assert optimum(m, "icnn") == approx(4)
    m.del_component(m.y)
    m.y = pyo.Var(bounds=(0, 1))
    with pytest.raises(icnn.Error, match="deleted, replaced"):
        solve(m)


def test_one_block_of_a_model():
    m = pair()
    m.part = pyo.Block()
    m.part.cost = pyo.Objective(expr=m.x - m.y)
    solve(m.part)
    assert (m.x.value, m.y.value) == (0, 3)


@pytest.mark.parametrize("use", ["constraint", "objective", "input", "bound"])
def test_inner_variables_mean_what_they_do_to_other_solvers(use):
    def model():
        m = block_model(chain(([[1], [-1]], [0, 0]), ([[2, 1]], [0])), [-1], [1], pyo.maximize)
        m.x[0].value = 1
        m.net.initialize()
        unit = next(v for v in m.net.hidden.values() if v.is_continuous() and v.value > 0)  # relu(x)
        if use == "constraint":
            m.row = pyo.Constraint(expr=unit <= 0.1)
        elif use == "objective":
            m.cost.expr = m.net.outputs[0] - 5 * unit
        elif use == "input":
            m.second = icnn.NetworkBlock(network=ABS, inputs=[unit])
            m.row = pyo.Constraint(expr=m.second.outputs[0] <= 0.1)
        else:
            unit.setub(0.1)
        return m

    assert optimum(model(), "icnn") == approx(1) and optimum(model()) == approx(1)
