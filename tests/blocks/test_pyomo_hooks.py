"""What the package needs of Pyomo's insides. If one of these fails, a release of Pyomo has changed that."""

import io
import pickle

import pyomo.environ as pyo
import pytest
from pyomo.core.staleflag import StaleFlagManager
from pyomo.opt import SolverResults
from pyomo.opt.results.solution import Solution

import pyomo_icnn as icnn
from pyomo_icnn.blocks import pyomo_hooks as hooks
from pyomo_icnn.blocks.guard import SolverCall
from tests.blocks.helpers import solver_named
from tests.networks import ABS, block_model, model_on


def test_a_scalar_block_is_its_own_data():
    m = block_model(ABS, [-1], [1])
    assert m.net[None] is m.net and m.net.index() is None and not m.net.is_indexed()


def test_a_variable_keeps_its_bounds_apart_from_its_domain():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(domain=pyo.NonNegativeReals, bounds=(None, 2))
    assert hooks.stated_bounds(m.x) == (None, 2)


def test_a_slice_records_its_component_and_indices():
    m = pyo.ConcreteModel()
    m.x, m.parts = pyo.Var([1], [2], [3]), pyo.Block([1], [2])
    component, fixed, sliced = hooks.plain_slice(m.x[1, :, 3])
    assert component is m.x and (fixed, sliced) == ({0: 1, 2: 3}, [1])
    assert hooks.plain_slice(m.x[1, ...]) is hooks.plain_slice(m.parts[1, :].x) is None


def test_load_from_finds_the_symbols_on_the_results():
    m, results, solution, symbols = model_on([0], [9]), SolverResults(), Solution(), pyo.SymbolMap()
    symbols.addSymbol(m.x[0], "s")
    solution.variable["s"] = {"Value": 4}
    results.solution.insert(solution)
    hooks.attach_symbol_map(results, symbols)
    m.solutions.load_from(results)
    assert m.x[0].value == 4


@pytest.mark.parametrize(
    "look",
    [
        lambda m: m.net.rows,
        lambda m: m.net.component("rows"),
        lambda m: m.find_component("net.rows"),
        lambda m: "rows" in m.net.component_map(),
        lambda m: pyo.Constraint in m.collect_ctypes(),
        lambda m: pyo.Constraint in m.collect_ctypes(active=True),
        lambda m: len(m.net.component_map()),
        lambda m: list(m.component_objects()),
        lambda m: list(m.component_objects(pyo.Param)),
        lambda m: list(m.component_data_objects((pyo.Objective, pyo.Constraint))),
        lambda m: list(m.component_data_objects(pyo.Var)),
        lambda m: m.pprint(io.StringIO()) or True,
        lambda m: m.clone().net.is_intact(),
        lambda m: pickle.dumps(m),
    ],
)
def test_every_look_into_a_block_goes_through_its_three_lists(look):
    m = block_model(ABS, [-1], [1])
    assert list(m.block_data_objects()) == [m, m.net] and list(m.component_data_objects(pyo.Objective))
    assert not m.net.interior.parts
    found = look(m)
    assert m.net.interior.parts and found is not None and found is not False
    assert [part.local_name for part in m.net.component_objects(pyo.Var)] == ["outputs", "hidden", "copies"]


def test_the_names_of_postponed_components_are_taken():
    with pytest.raises(RuntimeError, match="already defined"):
        block_model(ABS, [-1], [1]).net.rows = pyo.Var()


def test_a_component_reads_its_dictionary_only_for_its_members():
    m = block_model(ABS, [-1], [1])
    assert m.net.rows.active and m.net.rows.name == "net.rows" and not m.net.interior.is_written
    assert len(m.net.rows) and m.net.interior.is_written


def test_evaluating_a_param_tests_the_truth_of_its_dictionary():
    m, calls = pyo.ConcreteModel(), []
    m.p = hooks.watched_param(lambda: calls.append([frame.f_code.co_name for frame in hooks.callers()]))
    calls.clear()
    assert pyo.value(m.p) == 0 and "value" in calls[0]
    assert type(m.p) is type(pyo.Param(mutable=True)) and not m.p.is_reference()


@pytest.mark.parametrize("name", ["highs", "appsi_highs", "scip_direct", "ipopt", "ipopt_v2", "icnn"])
def test_solvers_end_a_load_with_a_call_to_the_stale_flag_manager(name, monkeypatch):
    monkeypatch.setattr(StaleFlagManager, "mark_all_as_stale", StaleFlagManager.mark_all_as_stale)
    m, seen = model_on([1], [2]), []
    m.set = icnn.FeasibleSetBlock(network=ABS, inputs=m.x, level=5)
    m.cost = pyo.Objective(expr=m.x[0])
    hooks.call_around_solves(list, lambda: seen.append((m.x[0].value, m.x[0].stale, SolverCall.running())))
    solver_named(name).solve(m)
    value, stale, call = seen[-1]
    assert value == pytest.approx(1) and not stale and call.model is m
    assert name.removeprefix("appsi_").split("_")[0] in call.name
    assert name == "icnn" or call.termination in ("optimal", "convergenceCriteriaSatisfied")


def test_a_manual_persistent_solver_keeps_its_model(monkeypatch):
    monkeypatch.setattr(StaleFlagManager, "mark_all_as_stale", StaleFlagManager.mark_all_as_stale)
    m, solver, seen = block_model(ABS, [1], [2]), solver_named("gurobi_persistent"), []
    hooks.call_around_solves(lambda: seen.append(hooks.model_of_manual_solver()), list)
    solver.set_instance(m)
    solver.solve()
    assert seen[0] is m


def test_staleness_is_one_counter():
    m = model_on([0], [9])
    m.x[0].value = 1
    with hooks.kept_fresh():
        StaleFlagManager.mark_all_as_stale()
        assert m.x[0].stale
    assert not m.x[0].stale
    m.x[0].stale = True
    hooks.overwrite_value(m.x[0], 2)
    assert m.x[0].stale and m.x[0].value == 2


def test_other_named_expressions_compare_as_before():
    m = model_on([0], [1])
    m.e = pyo.Expression(range(2), rule=lambda m, i: m.x[0] + i)
    loose = pyo.Expression(range(1), initialize=m.x[0])
    loose.construct()
    for named in (m.e[1], loose[0]):
        assert (named <= 2).args[0] is named and (named >= 2).args[1] is named


def test_scip_lists_its_rules_by_the_type_of_expression():
    scip, m = solver_named("scip_direct"), model_on([-1], [2])
    m.cost = pyo.Objective(expr=-abs(m.x[0]))
    hooks.let_scip_read_abs()
    scip.solve(m)
    assert m.cost() == pytest.approx(-2)


@pytest.mark.parametrize("name", ["highs", "appsi_highs", "write"])
def test_each_solve_and_write_has_notes_of_its_own(name, tmp_path):
    m, seen = pyo.ConcreteModel(), []
    m.x = pyo.Var(range(2), bounds=(0, 1))
    m.p = hooks.watched_param(lambda: seen[-1].append(hooks.notes_of_reader()))
    seen.append([])
    m.rows = pyo.Constraint(range(2), rule=lambda m, i: m.x[i] >= m.p)
    m.cost = pyo.Objective(expr=m.x[0] + m.x[1])
    for _ in range(2):
        seen.append([])
        m.write(str(tmp_path / "m.lp")) if name == "write" else pyo.SolverFactory(name).solve(m)
    first, second = ({id(notes) for notes in each} for each in seen[1:])
    assert len(first) == len(second) == 1 and first != second and hooks.notes_of_reader() is None
