"""The solver under each of Pyomo's interfaces, with the usual keywords."""

import configparser
import io
import json
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.contrib.solver.common import util
from pyomo.contrib.solver.common.base import SolverBase
from pyomo.contrib.solver.common.factory import SolverFactory as ContribFactory
from pyomo.contrib.solver.common.results import SolutionStatus, TerminationCondition
from pyomo.opt import OptSolver
from pytest import approx

import pyomo_icnn as icnn
from pyomo_icnn.solver.plugin import driver
from tests.networks import ABS, block_model, mlp, optimum


def highest_abs():
    return block_model(ABS, [-1], [0.5], pyo.maximize)


def priced():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(0, 4))
    m.share = pyo.Constraint(expr=m.x[0] + 2 * m.x[1] <= 9 - m.x[2])
    m.floor = pyo.Constraint(expr=m.x[2] >= 1)
    m.cost = pyo.Objective(expr=3 * m.x[0] + m.x[1] - m.x[2], sense=pyo.maximize)
    m.dual, m.rc = (pyo.Suffix(direction=pyo.Suffix.IMPORT) for _ in range(2))
    return m


def solve(m, **options):
    return pyo.SolverFactory("icnn").solve(m, **options)


@pytest.fixture
def settings(monkeypatch):
    """The settings of each solve."""
    seen, original = [], driver.solve
    monkeypatch.setattr(driver, "solve", lambda p, s, *rest: seen.append(s) or original(p, s, *rest))
    return seen


def test_both_factories_know_it():
    classic, newer = pyo.SolverFactory("icnn", solver_io=None), ContribFactory("icnn")
    assert isinstance(classic, OptSolver) and isinstance(newer, SolverBase)
    assert classic.available() and newer.available() and classic.name == newer.name == "icnn"
    assert classic.version() == newer.version() and len(classic.version()) == 3
    assert classic.has_capability("integer") and classic.has_capability("sos2")


def test_the_usual_keywords(tmp_path, capsys):
    m, log = highest_abs(), tmp_path / "run.log"
    usual = {"keepfiles": False, "symbolic_solver_labels": True, "solver_io": None, "suffixes": None}
    with pyo.SolverFactory("icnn") as solver:
        results = solver.solve(m, logfile=log, report_timing=True, **usual)
    assert pyo.check_optimal_termination(results) and pyo.value(m.cost) == approx(1)
    printed = capsys.readouterr().out.splitlines()
    assert [line.split()[-1] for line in printed] == ["reading", "solving", "loading"]
    assert "best 1 " in log.read_text()
    assert pickle.loads(pickle.dumps(results)).problem.lower_bound == approx(1)
    assert optimum(pickle.loads(pickle.dumps(m.clone())), "icnn") == approx(1)


def test_the_log_file_as_an_option(tmp_path, capsys):
    solve(highest_abs(), options={"log_file": str(tmp_path / "run.log")}, tee=True)
    assert (tmp_path / "run.log").read_text() == capsys.readouterr().out != ""
    with pytest.raises(icnn.Error, match="log file"):
        solve(highest_abs(), logfile=tmp_path / "no" / "run.log")


def test_each_way_to_give_options(settings):
    solver = pyo.SolverFactory("icnn", options={"mip_rel_gap": "0.25", "presolve": "off"})
    solver.options.threads = "3"
    solver.set_options("random_seed=7")
    solver.solve(priced(), options="mip_abs_gap=0.5 threads=2", options_string="simplex_strategy=4", seed=9)
    solver.solve(priced(), solver_options={"time_limit": "100", "simplex_strategy": "1"}, rel_gap=0)
    first, second = settings
    assert (first.limits.rel_gap, first.limits.abs_gap, first.threads, first.seed) == (0.25, 0.5, 2, 9)
    assert first.highs == {"presolve": "off", "simplex_strategy": 4}
    assert (second.limits.rel_gap, second.threads, second.seed) == (0, 3, 7)
    assert second.limits.deadline.left <= 100 < first.limits.deadline.left


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"timelimit": -1}, "timelimit"),
        ({"options": {"time_limit": "soon"}}, "time_limit"),
        ({"threads": 1.5}, "threads"),
        ({"options": "fast"}, "option=value"),
        ({"speed": 11}, "no argument 'speed'"),
        ({"suffixes": ["slack"]}, "'slack'"),
    ],
)
def test_bad_arguments(given, message):
    m = priced()
    with pytest.raises(icnn.Error, match=message):
        solve(m, **given)
    assert m.x[0].value is None


def test_threads_after_highs_has_run():
    optimum(highest_abs())
    for given in ({"threads": 2}, {"options": {"threads": 3}}, {"options": {"threads": 0}}):
        assert pyo.check_optimal_termination(solve(priced(), **given))


@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
def test_objective_target_and_bound(sense):
    def run(**options):
        m = block_model(mlp(0, 4, 20, 20, 1), [-1] * 4, [1] * 4, sense)
        return m, solve(m, options={name: sense * number for name, number in options.items()})

    best = sense * pyo.value(run()[0].cost)
    m, results = run(objective_target=best + 100)
    assert results.solver.termination_condition == "minFunctionValue" and m.net.check().ok
    m, results = run(objective_bound=best - 0.1)
    assert results.solver.termination_condition == "minFunctionValue"
    bound = results.problem.lower_bound if sense == pyo.minimize else -results.problem.upper_bound
    assert best - 0.1 - 1e-6 <= bound <= best + 1e-6
    m, results = run(objective_bound=best + 0.1, objective_target=best - 0.1)
    assert pyo.check_optimal_termination(results) and sense * pyo.value(m.cost) == approx(best, rel=1e-3)


def test_stale_flags():
    m = highest_abs()
    m.unused = pyo.Var(initialize=3)
    m.unused.value = 4
    for _ in range(2):
        solve(m)
        assert not any(v.stale for v in m.net.component_data_objects(pyo.Var))
        assert m.unused.stale and not m.x[0].stale


def test_late_loading_writes_no_block_until_then():
    m = highest_abs()
    results = solve(m, load_solutions=False)
    assert m.x[0].value is None and not m.net.interior.is_written
    results.write(ostream=io.StringIO())
    m.solutions.load_from(results)
    assert m.x[0].value == approx(-1) and m.net.check().ok
    assert min(min(row.lslack(), row.uslack()) for row in m.component_data_objects(pyo.Constraint)) > -1e-7
    assert optimum(pickle.loads(pickle.dumps(m.clone())), "icnn") == approx(1)


@pytest.mark.parametrize("how", ["classic", "late", "contrib"])
def test_duals_and_reduced_costs_match_highs(how):
    ours, theirs = priced(), priced()
    pyo.SolverFactory("highs").solve(theirs)
    if how == "late":
        ours.solutions.load_from(solve(ours, load_solutions=False))
    else:
        (pyo.SolverFactory if how == "classic" else ContribFactory)("icnn").solve(ours)
    mine, expected = (
        [m.dual[m.share], m.dual[m.floor], *map(m.rc.get, m.x.values())] for m in (ours, theirs)
    )
    assert mine == approx(expected) and np.count_nonzero(expected) == 3


def test_old_duals_do_not_outlive_their_solution():
    m = priced()
    solve(m)
    m.bent = icnn.NetworkBlock(network=ABS, inputs=[m.x[1] - 1])
    m.far = pyo.Constraint(expr=m.bent.outputs[0] >= 0.5)
    solve(m)
    assert not m.dual and not m.rc


def test_the_newer_interface():
    m, solver, log = highest_abs(), ContribFactory("icnn"), io.StringIO()
    results = solver.solve(m, load_solutions=False, tee=log, time_limit=100, rel_gap=0, threads=1)
    assert results.termination_condition == TerminationCondition.convergenceCriteriaSatisfied
    assert results.solution_status == SolutionStatus.optimal and log.getvalue()
    assert (results.incumbent_objective, results.objective_bound) == approx((1, 1), abs=1e-5)
    loader = results.solution_loader
    assert loader.get_vars([m.x[0]])[m.x[0]] == approx(-1) and m.x[0].value is None
    assert len(loader.get_primals()) == len(list(m.component_data_objects(pyo.Var)))
    with pytest.raises(util.NoDualsError):
        loader.get_duals()
    loader.load_vars()
    assert m.net.check().ok and pyo.value(m.cost) == approx(1)

    m.never = pyo.Constraint(expr=m.net.outputs[0] >= 2)
    with pytest.raises(util.NoOptimalSolutionError):
        solver.solve(m)
    with pytest.raises(util.NoFeasibleSolutionError):
        solver.solve(m, raise_exception_on_nonoptimal_result=False)
    results = solver.solve(m, raise_exception_on_nonoptimal_result=False, load_solutions=False)
    assert results.termination_condition == TerminationCondition.provenInfeasible
    assert results.solution_status == SolutionStatus.noSolution and results.incumbent_objective is None


def large():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(500), bounds=(0, 1))
    m.rows = pyo.Constraint(range(500), rule=lambda m, i: m.x[i] <= 0.5)
    return m


def test_reading_a_large_model_stops_at_the_time_limit(settings):
    results = solve(large(), timelimit=0)
    assert results.solver.termination_condition == "maxTimeLimit" and not settings
    assert (results.problem.lower_bound, results.problem.upper_bound) == (-np.inf, np.inf)


def test_ctrl_c_while_reading():
    m = large()
    m.press = pyo.ExternalFunction(lambda _: signal.raise_signal(signal.SIGINT) or 0.5)
    m.unused = pyo.Param(mutable=True, initialize=0)
    m.rows[0] = m.x[0] <= m.press(m.unused)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert solve(m).solver.termination_condition == "userInterrupt" and m.x[0].value is None
    finally:
        signal.signal(signal.SIGINT, before)


def test_the_model_holds_a_solution_only_if_the_last_solve_found_one():
    m = priced()
    m.solutions.store_to(results := solve(m))
    assert results.solution(0).objective["cost"]["Value"] == approx(13)
    m.x[2].setub(0)
    m.solutions.store_to(results := solve(m))
    assert not len(results.solution) and m.x[0].value == approx(4)


def test_the_pyomo_command(tmp_path):
    """It finds the solver by the package's entry point, which is put on the path as an install would."""
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[2] / "setup.cfg")
    installed = tmp_path / "entry-1.dist-info"
    installed.mkdir()
    (installed / "entry_points.txt").write_text(
        "[pyomo.command]" + setup["options.entry_points"]["pyomo.command"]
    )
    (tmp_path / "model.py").write_text(
        "import pyomo.environ as pyo, pyomo_icnn\n"
        "model = pyo.ConcreteModel()\n"
        "model.x = pyo.Var(bounds=(0, 9))\n"
        "model.row = pyo.Constraint(expr=2 * model.x <= 14)\n"
        "model.goal = pyo.Objective(expr=-model.x)\n"
    )
    main = "from pyomo.scripting.pyomo_main import main_console_script as main; exit(main())"
    command = [sys.executable, "-c", main, "solve", "--solver=icnn", "--json"]
    command += ["--solver-options=mip_rel_gap=0.01 threads=1", "--solver-suffix=dual", "model.py"]
    assert "-7" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    solution = json.loads((tmp_path / "results.json").read_text())["Solution"][1]
    assert solution["Status"] == "optimal" and solution["Variable"]["x"]["Value"] == approx(7)
    assert solution["Constraint"]["row"]["Dual"] == approx(-0.5)
