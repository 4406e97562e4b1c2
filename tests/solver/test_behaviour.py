"""The "icnn" solver as a Pyomo solver."""

import os
import signal

import numpy as np
import pyomo.environ as pyo
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyomo.gdp import Disjunction

import pyomo_icnn as icnn
from pyomo_icnn.solver.run import Run
from pyomo_icnn.solver.search.node_lps import batched_simplex
from tests.networks import ABS, PHI, PICNN, block_model, chain, lp, mlp, model_on, optimum, runtime

Condition = pyo.TerminationCondition
BOX = [-1, -1], [1, 1]
BOWL = mlp(0, 2, 12, 12, 1, convex=True)


def solve(m, **options):
    return pyo.SolverFactory("icnn").solve(m, **options)


def hard(inputs):
    return block_model(mlp(0, inputs, 60, 60, 60, 1), [-1] * inputs, [1] * inputs, tighten_seconds=0)


@pytest.mark.parametrize(("inputs", "method"), [(2, "box search"), (12, "unit search")])
def test_methods_agree_with_scip(inputs, method, tmp_path):
    m = block_model(mlp(1, inputs, 10, 10, 1), [-1] * inputs, [1] * inputs)
    m.row = pyo.Constraint(expr=sum(m.x.values()) == 0.3)
    results = solve(m)
    assert results.solver.message.startswith(method) and "_data" not in vars(m.net.rows)
    assert min(min(row.lslack(), row.uslack()) for row in m.component_data_objects(pyo.Constraint)) > -1e-7
    m.write(str(tmp_path / "m.lp"))
    scip = pytest.importorskip("pyscipopt").Model()
    scip.hideOutput()
    scip.readProblem(str(tmp_path / "m.lp"))
    scip.optimize()
    assert pyo.value(m.cost) == pytest.approx(scip.getObjVal(), rel=1e-4)


@pytest.mark.parametrize("inputs", [6, 30])
def test_time_limit_gives_a_point_and_a_valid_bound(inputs):
    m = hard(inputs)
    results = solve(m, timelimit=0.7)
    assert results.solver.termination_condition == Condition.maxTimeLimit
    sampled = m.net.network(np.random.default_rng(0).uniform(-1, 1, (1000, inputs))).min()
    assert results.problem.lower_bound <= sampled
    if np.isfinite(results.problem.upper_bound):  # unless the machine is very busy
        assert results.problem.upper_bound == pytest.approx(pyo.value(m.cost)) and m.net.check().ok


def test_ctrl_c_returns_the_incumbent(monkeypatch):
    prove = Run.update_dual_bound
    monkeypatch.setattr(
        Run, "update_dual_bound", lambda run, bound: (prove(run, bound), os.kill(os.getpid(), signal.SIGINT))
    )
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        m = hard(6)
        assert solve(m).solver.termination_condition == Condition.userInterrupt
        assert m.net.check().ok and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_loose_gap_and_tee(capsys):
    results = solve(hard(3), rel_gap=0.5, tee=True)
    assert pyo.check_optimal_termination(results) and "box search" in capsys.readouterr().out
    assert (
        1e-3
        < results.problem.upper_bound - results.problem.lower_bound
        <= 0.5 * abs(results.problem.upper_bound)
    )
    solve(hard(2))
    assert not capsys.readouterr().out


def priced(sense):
    m = model_on(*BOX)
    m.net = icnn.NetworkBlock(network=BOWL, inputs=[m.x[0], 2 * m.x[1]], relation=">=")
    m.row = pyo.Constraint(expr=m.x[0] + 2 * m.x[1] == 0.7)
    m.cost = pyo.Objective(expr=sense * (m.net.outputs[0] + 0.1 * m.x[0]), sense=sense)
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    return m


@pytest.mark.parametrize("sense", [1, -1])
def test_duals_and_late_loading(sense):
    ours, late, theirs = priced(sense), priced(sense), priced(sense)
    expected = optimum(theirs)
    assert solve(ours).solver.message.startswith("cuts")
    results = solve(late, load_solutions=False)
    assert late.x[0].value is None
    late.solutions.load_from(results)
    for m in (ours, late):
        assert (pyo.value(m.cost), m.dual[m.row]) == pytest.approx((expected, theirs.dual[theirs.row]))
        assert all(variable.value is not None for variable in m.net.hidden.values())


def test_a_slack_epigraph_holds_the_true_value():
    m = block_model(BOWL, *BOX, relation=">=")
    m.room = pyo.Constraint(expr=(-100, m.net.outputs[0], 100))
    m.cost.expr = m.x[0]
    solve(m)
    assert m.net.outputs[0].value == pytest.approx(runtime(BOWL, [v.value for v in m.x.values()])[0, 0])


def test_solving_again_follows_every_kind_of_change():
    m = model_on([-5, -5], [5, 5])
    m.level, m.u, m.price = (pyo.Param(initialize=v, mutable=True) for v in (2, 0, 1))
    m.k = pyo.Var(initialize=0)
    m.k.fix()
    m.gain = pyo.Expression(expr=m.x[0])
    m.set = icnn.FeasibleSetBlock(network=PICNN, inputs=m.x, level=m.level, context={"u": m.u})
    m.row = pyo.Constraint(expr=m.price * m.gain + m.k <= 3)
    m.cost = pyo.Objective(expr=m.x[0], sense=pyo.maximize)
    solver = pyo.SolverFactory("icnn")
    steps = [
        (lambda: None, 2),
        (lambda: m.level.set_value(4), 3),
        (lambda: m.price.set_value(2), 1.5),
        (lambda: m.gain.set_value(2 * m.x[0]), 0.75),
        (lambda: m.k.fix(1), 0.5),
        (m.k.unfix, 4),
        (lambda: m.u.set_value(1), 3),
        (lambda: m.row.set_value(m.x[0] <= 2.5), 2.5),
        (m.row.deactivate, 3),
        (m.set.deactivate, 5),
    ]
    for change, expected in steps:
        change()
        pyo.assert_optimal_termination(solver.solve(m))
        assert m.x[0].value == pytest.approx(expected)


def test_widened_bounds_rebuild_a_chain():
    m = block_model(ABS, [-1], [1], pyo.maximize)
    m.second = icnn.NetworkBlock(network=ABS, inputs=[m.net.outputs[0] - 0.7])
    m.cost.expr = m.second.outputs[0]
    assert optimum(m, "icnn") == pytest.approx(0.7)
    m.x[0].setub(4)
    assert optimum(m, "icnn") == pytest.approx(3.3)
    assert optimum(m) == pytest.approx(3.3)


def test_a_minimised_convex_equality_is_an_lp():
    m = block_model(BOWL, *BOX)
    expected = optimum(m.clone())
    assert solve(m).solver.message.startswith("cuts") and m.net.summary().binaries > 0
    assert pyo.value(m.cost) == pytest.approx(expected, abs=1e-5)
    pyo.TransformationFactory("icnn.drop_sides").apply_to(m)
    assert m.net.summary().binaries == 0 and optimum(m) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("push", [lambda y: y >= 1, lambda y: y**2 <= 4])
def test_a_side_that_can_bind_is_kept(push):
    m = block_model(PHI, *BOX)
    m.push = pyo.Constraint(expr=push(m.net.outputs[0]))
    pyo.TransformationFactory("icnn.drop_sides").apply_to(m)
    assert m.net.summary().binaries == 2


def test_a_bound_on_an_output_binds():
    m = block_model(ABS, [-1], [1])
    m.net.outputs[0].setlb(0.5)
    assert optimum(m, "icnn") == pytest.approx(0.5) and abs(m.x[0].value) == pytest.approx(0.5)


def test_a_changed_interior_is_taken_as_it_stands():
    m = block_model(chain(([[1]], [0]), ([[-1]], [0])), [-1], [1])
    m.half = pyo.Constraint(expr=m.x[0] == 0)
    pyo.TransformationFactory("core.relax_integer_vars").apply_to(m)
    assert optimum(m, "icnn") == pytest.approx(-0.5, abs=1e-4)


def test_models_without_blocks():
    m = model_on([0, 0], [3, None])
    m.x[0].domain = pyo.Integers
    m.row = pyo.Constraint(expr=2 * m.x[0] + m.x[1] <= 5)
    assert pyo.check_optimal_termination(solve(m))
    m.cost = pyo.Objective(expr=3 * m.x[0] + m.x[1], sense=pyo.maximize)
    assert optimum(m, "icnn") == pytest.approx(7)
    m.row.deactivate()
    assert solve(m).solver.termination_condition == Condition.unbounded
    m.never = pyo.Constraint(expr=m.x[0] >= 4)
    assert solve(m).solver.termination_condition == Condition.infeasible
    assert m.x[0].value == 2


@pytest.mark.parametrize(
    ("component", "message"),
    [
        (lambda m: pyo.Constraint(expr=pyo.asin(m.x[0]) <= 1), "'odd' is nonlinear.*Ipopt"),
        (lambda m: pyo.Constraint(expr=float("nan") * m.x[0] <= 1), "'odd' holds NaN"),
        (lambda m: pyo.Objective(expr=m.x[0]), "several active objectives"),
        (lambda m: Disjunction(expr=[[m.x[0] == 0], [m.x[1] == 0]]), "gdp.bigm"),
    ],
)
def test_hosts_that_it_cannot_take(component, message):
    m = block_model(PHI, [0, 0], [1, 1])
    m.odd = component(m)
    with pytest.raises(icnn.Error, match=message):
        solve(m)


def test_bad_options():
    with pytest.raises(icnn.Error, match="timelimit"):
        solve(priced(1), timelimit=-1)
    with pytest.raises(icnn.Error, match="no option 'speed'"):
        solve(priced(1), options={"speed": 11})


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(0, 6))
def test_batched_simplex_against_scipy(seed, width, rows):
    rng = np.random.default_rng(seed)
    slopes = rng.integers(-2, 3, (6, rows + 1, width)).astype(float)  # small integers make ties
    constants, lower = rng.normal(size=(6, rows + 1)), rng.uniform(-2, 0, (6, width))
    upper = lower + rng.integers(0, 4, (6, width))
    expected = [
        lp(s[0], s[1:], -c[1:], *box) + c[0]
        for s, c, *box in zip(slopes, constants, lower, upper, strict=True)
    ]
    assert batched_simplex(slopes, constants, lower, upper)[0] == pytest.approx(expected, abs=1e-6)
