"""Under another solver, a solution is right or an error names the cause. Sound work raises nothing."""

import io
import pickle
from unittest.mock import Mock

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.contrib.solver.common.factory import SolverFactory as NewSolverFactory
from pyomo.gdp import Disjunct, Disjunction
from pyomo.util.infeasible import log_infeasible_constraints

import pyomo_icnn as icnn
from pyomo_icnn.blocks.guard import add_guard
from tests.blocks.helpers import bowl, in_units, raw_inputs, solved, solver_named
from tests.networks import ABS, PHI, block_model, chain, model_on, random_layers

BOX = [-1, -1], [1, 1]
MIP_SOLVERS = pytest.mark.parametrize(
    "name", ["highs", "appsi_highs", "scip_direct", "scip_persistent", "cbc", "glpk", "gurobi_direct"]
)


def scale(m):
    m.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.scaling_factor[m.x] = 10
    return pyo.TransformationFactory("core.scale_model").create_using(m)


def written(m):
    m.net.rows.pprint(io.StringIO())
    return m


@pytest.mark.parametrize("name", ["ipopt", "ipopt_v2"])
@pytest.mark.parametrize(
    "copy", [lambda m: m, lambda m: m.clone(), lambda m: pickle.loads(pickle.dumps(written(m))), scale]
)
def test_ipopt_does_not_get_away_with_relaxing_binaries(name, copy):
    with pytest.raises(icnn.Error, match=r"breaks 'net'.*relaxed them.*relax_integer_vars"):
        solver_named(name).solve(copy(bowl()))


def test_a_solution_is_audited_when_it_is_loaded_later():
    m = bowl()
    results = solver_named("ipopt").solve(m, load_solutions=False)
    with pytest.raises(icnn.Error, match="relaxed them"):
        m.solutions.load_from(results)
    assert not m.net.check().ok
    results = NewSolverFactory("ipopt").solve(m, load_solutions=False)
    with pytest.raises(icnn.Error, match="relaxed them"):
        results.solution_loader.load_vars()
    assert solved(block_model(ABS, [-1], [1]), "highs") == pytest.approx(0)  # the error is not raised again


def test_relaxed_binaries_in_a_disjunct():
    m = model_on([-1], [1])
    m.on, m.off = Disjunct(), Disjunct()
    m.on.net = icnn.NetworkBlock(network=ABS, inputs=m.x)
    m.either = Disjunction(expr=[m.on, m.off])
    m.cost = pyo.Objective(expr=10 * m.x[0] ** 2 - m.on.net.outputs[0])
    pyo.TransformationFactory("gdp.bigm").apply_to(m)
    m.off.indicator_var.fix(True)
    assert solved(m, "ipopt") == pytest.approx(-1, abs=1e-3)  # switched off, it says nothing
    m.off.indicator_var.fix(False)
    with pytest.raises(icnn.Error, match="relaxed them"):
        solved(m, "ipopt")


def test_a_relaxation_that_the_user_asks_for_solves():
    m = bowl()
    pyo.TransformationFactory("core.relax_integer_vars").apply_to(m)
    assert solved(m, "ipopt") == pytest.approx(-2.025, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("highs", {"solve_relaxation": True}),
        ("appsi_highs", {"solve_relaxation": True}),
        ("glpk", {"nomip": ""}),
    ],
)
def test_a_relaxation_by_a_solvers_option_solves(name, options):
    m = block_model(ABS, [-1], [1], pyo.maximize)
    m.middle = pyo.Constraint(expr=m.x[0] == 0)
    assert solved(m, name, options=options) == pytest.approx(1, abs=1e-3)


def test_ipopt_may_solve_with_the_binaries_fixed():
    m = bowl()
    m.x[1].value = 0
    m.net.initialize()
    pyo.TransformationFactory("core.fix_integer_vars").apply_to(m)
    assert solved(m, "ipopt") == pytest.approx(-0.1, abs=1e-6)


def test_a_solver_that_reports_failure_keeps_its_own_status():
    m = model_on([2], [3])
    m.set = icnn.FeasibleSetBlock(network=ABS, inputs=m.x, level=1)
    m.cost = pyo.Objective(expr=m.x[0] ** 2)
    assert solver_named("ipopt").solve(m).solver.termination_condition == "infeasible"


@MIP_SOLVERS
def test_a_big_m_does_not_leak(name):
    network = icnn.load(chain(*random_layers(np.random.default_rng(8), [2, 10, 6, 1])))
    m = model_on([-1e5] * 2, [1e5] * 2)
    m.distance, m.net = pyo.Var(), icnn.NetworkBlock(network=network, inputs=m.x)
    m.near = pyo.Constraint(range(2), [1, -1], rule=lambda m, i, sign: m.distance >= sign * m.x[i])
    m.rise = pyo.Constraint(expr=m.net.outputs[0] >= network([0, 0]).item() + 0.05)
    m.cost = pyo.Objective(expr=m.distance)
    try:
        assert solved(m, name) == pytest.approx(3.968, abs=1e-2)
    except icnn.Error as error:
        assert "big-M" in str(error) and not m.net.check().ok


def test_a_leak_is_named():
    m = block_model(ABS, [-1e4], [1e4], pyo.maximize)
    m.middle = pyo.Constraint(expr=m.x[0] == 0)
    results = solver_named("highs").solve(m, load_solutions=False)
    entries = results.solution(0).variable
    for symbol, variable in results._smap.bySymbol.items():
        if variable.is_binary() or variable is m.net.outputs[0]:
            entries[symbol]["Value"] = 1e-6 if variable.is_binary() else 0.01
    with pytest.raises(icnn.Error, match=r"by 0.01\. .*off by 1e-06.*big-M of 1e\+04"):
        m.solutions.load_from(results)


def manual_solver(name, m):
    """A persistent solver that sees only the changes that it is told of."""
    solver = solver_named(name)
    solver.set_instance(m)
    if name == "appsi_highs":
        for setting in solver.update_config:
            if setting.startswith(("check_for", "update_")):
                solver.update_config[setting] = False
    return solver


MANUAL = pytest.mark.parametrize("name", ["appsi_highs", "gurobi_persistent"])


@MANUAL
def test_a_manual_solver_with_a_stale_box(name):
    m = block_model(ABS, [-1], [1], pyo.maximize)
    solver = manual_solver(name, m)
    m.x[0].setub(3)
    solver.update_variables([m.x[0]]) if name == "appsi_highs" else solver.update_var(m.x[0])
    with pytest.raises(icnn.Error, match=r"built for x\[0\] in \[-1, 1\]"):
        solver.solve(m)
    m.net.rebuild()
    with pytest.raises(icnn.Error, match=r"before it was rebuilt.*set_instance"):
        solver.solve(m)
    solver.set_instance(m)
    solver.solve(m)
    assert m.cost() == pytest.approx(3, abs=1e-4)


def test_a_manual_solver_does_not_call_a_stale_box_infeasible():
    m = block_model(ABS, [-1], [1])
    solver = manual_solver("gurobi_persistent", m)
    m.x[0].bounds = 2, 3
    solver.update_var(m.x[0])
    for message in ("built for", "before it was rebuilt"):
        with pytest.raises(icnn.Error, match=message):
            solver.solve()
        m.net.rebuild()


def test_a_manual_solver_with_a_stale_level():
    m = model_on([None], [None])
    m.level = pyo.Param(initialize=2, mutable=True)
    m.set = icnn.FeasibleSetBlock(network=ABS, inputs=m.x, level=m.level)
    m.cost = pyo.Objective(expr=m.x[0])
    solver = manual_solver("appsi_highs", m)
    m.level = 1
    with pytest.raises(icnn.Error, match="has not seen a change"):
        solver.solve(m)


def test_a_constraint_on_an_inner_variable_does_not_outlive_a_rebuild_quietly():
    m = block_model(PHI, *BOX, pyo.maximize)
    m.cap = pyo.Constraint(expr=m.net.hidden[0] <= 1)
    assert solved(m, "highs") < 18
    m.net.rebuild()
    with pytest.raises(icnn.Error, match="restate any constraint"):
        solved(m, "scip_direct")


@MIP_SOLVERS
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_raw_inputs_give_no_false_optimum(name, seed):
    right, m = solved(raw_inputs(seed, 1), "highs"), raw_inputs(seed, 1e7)
    try:
        assert solved(m, name) == pytest.approx(right, abs=5e-4)
        assert not m.x[0].stale
    except icnn.Error as error:
        assert "scale_model" in str(error) or "units" in str(error)
        assert m.cost() != pytest.approx(right, abs=1e-4)


def test_raw_inputs_in_a_model_that_cannot_be_tested_are_refused_with_a_way_out(monkeypatch):
    m = raw_inputs(0, 1e7)
    m.y = pyo.Var(bounds=(0, 1))
    m.curve = pyo.Constraint(expr=pyo.sin(m.y) <= 0.5)
    monkeypatch.setattr(type(pyo.SolverFactory("icnn")), "solve", Mock(side_effect=icnn.Error("refused")))
    with pytest.raises(icnn.Error, match=r"cannot be trusted.*numerics/dualfeastol=1e-09"):
        solved(m, "scip_direct")
    assert solved(m, "scip_direct", options={"numerics/dualfeastol": 1e-9}) == pytest.approx(0.8369, abs=3e-4)
    m.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.scaling_factor[m.x] = m.scaling_factor[m.row] = 1e-7
    pyo.TransformationFactory("core.scale_model").apply_to(m, rename=False)
    assert solved(m, "scip_direct") == pytest.approx(0.8369, abs=3e-4)


@MIP_SOLVERS
@pytest.mark.parametrize("seed", range(4))
def test_sound_solutions_in_other_units_raise_nothing(name, seed):
    rng = np.random.default_rng(seed)
    layers, relation = random_layers(rng, [2, 6, 4, 1], convex=seed % 2), ["==", ">="][seed % 2]
    width, factor = 10.0 ** rng.integers(-2, 4, size=2)
    centre, offset = 100 * width * rng.normal(), 1000 * factor * rng.normal()
    network = in_units(layers, centre, width, offset, factor)
    m = block_model(network, [centre - width] * 2, [centre + width] * 2, relation=relation)
    m.cost.expr = (m.net.outputs[0] - offset) / factor
    assert solved(m, name) == pytest.approx(solved(block_model(chain(*layers), *BOX), "highs"), abs=1e-3)


def test_the_users_own_values_raise_nothing():
    m, other, solver = block_model(PHI, *BOX, pyo.maximize), block_model(ABS, [1], [2]), solver_named("highs")
    solver.solve(m)
    for variable in m.component_data_objects(pyo.Var):
        variable.set_value(0.5, skip_validation=True)
    assert solved(other, "highs") == pytest.approx(1)
    m.net.initialize()
    assert solved(m, "appsi_highs", warmstart=True) == pytest.approx(18.8)
    m.net.rows.deactivate()
    m.x.fix(0)
    assert solved(m, "highs") > 18  # the block is switched off, and says nothing


def test_a_set_whose_level_is_switched_off():
    m = model_on([-3], [3])
    m.set = icnn.FeasibleSetBlock(network=ABS, inputs=m.x, level=1)
    m.cost = pyo.Objective(expr=m.x[0])
    m.set.sublevel.deactivate()
    assert solved(m, "highs") == pytest.approx(-3)


@pytest.mark.parametrize("upper", [2, 1e9])
def test_printing_never_raises(upper):
    m = block_model(ABS, [-1], [1], pyo.maximize)
    solved(m, "highs")
    m.x[0].setub(upper)
    if upper > 2:
        m.net.rebuild()  # now its big-M is unsafe
    for show in (m.display, m.pprint, m.net.display, m.net.links.display, m.net.guard.pprint):
        show(ostream=(text := io.StringIO()))
        assert text.getvalue()
    log_infeasible_constraints(m)
    with pytest.raises(icnn.Error, match="rebuild"):
        solved(m, "highs")
    assert solved(m, "icnn") == pytest.approx(upper)


class Gate:
    is_open = True

    def check(self):
        if not self.is_open:
            raise icnn.Error("closed")


@pytest.mark.parametrize("name", ["highs", "icnn"])
def test_a_guard_on_any_block(name):
    m, solver = block_model(ABS, [1], [2]), solver_named(name)
    m.gate, m.part = Gate(), pyo.Block()
    add_guard(m.part, m.gate.check)
    solver.solve(m)
    twin, m.gate.is_open = m.clone(), False
    with pytest.raises(icnn.Error, match="closed"):
        solver.solve(m)
    assert solved(twin, name) == pytest.approx(1)
