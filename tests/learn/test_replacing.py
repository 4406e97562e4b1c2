"""Replacing constraints, refining, sweeping, polishing and undoing, against known optima."""

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.repn import generate_standard_repn

import pyomo_icnn as icnn
from examples import design_problems as problems
from examples import replace_constraints as example
from pyomo_icnn.learn import Interrupted, NothingFeasible, replace_constraints

QUICK = {"samples": 400, "steps": 200}
needs_ipopt = pytest.mark.skipif(not pyo.SolverFactory("ipopt").available(False), reason="needs Ipopt")


def disc():
    """The largest x + y on the unit disc is the square root of 2."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), bounds=(-2, 2))
    m.disc = pyo.Constraint(expr=m.x[0] ** 2 + m.x[1] ** 2 <= 1)
    m.gain = pyo.Objective(expr=m.x[0] + m.x[1], sense=pyo.maximize)
    return m


def state(m):
    parts = [(part.name, part.active) for part in m.component_data_objects((pyo.Constraint, pyo.Objective))]
    return parts, [(v.name, v.value, v.bounds, v.fixed) for v in m.component_data_objects(pyo.Var)]


def worst_slack(m):
    return min(row.slack() for row in m.component_data_objects(pyo.Constraint, active=True))


@pytest.mark.parametrize("problem", [problems.tension_spring, problems.pressure_vessel, problems.g06])
def test_defaults_end_feasible_near_the_published_optimum(problem):
    m = problem()
    replacement = replace_constraints(m, m.limits, m.x)
    rows = m.component_data_objects(pyo.Constraint, active=True)
    assert all(generate_standard_repn(row.body).is_linear() for row in rows)
    solution = replacement.refine()
    assert pyo.value(replacement.block.objective) == pytest.approx(solution.objective)
    replacement.undo()
    assert solution.feasible
    assert worst_slack(m) > -1e-9
    assert all(x.value in x.domain for x in m.x.values())
    assert m.cost() == pytest.approx(solution.objective)
    assert m.cost() == pytest.approx(problems.OPTIMA[problem], rel=0.01)


@needs_ipopt
def test_the_example_polishes_to_the_optimum(capsys):
    example.main()
    assert "Polished: Checked feasible, with objective 1.72485" in capsys.readouterr().out


def test_undo_restores_the_model():
    m = problems.g06()
    m.limits[2].deactivate()
    before = state(m)
    replacement = replace_constraints(m, m.limits[1], m.x, **QUICK)
    assert state(m) != before
    replacement.undo()
    replacement.undo()
    assert state(m) == before
    with pytest.raises(icnn.Error, match="undone"):
        replacement.refine()


def test_a_sweep_brackets_the_optimum_and_changes_nothing(capfd):
    m = disc()
    replacement = replace_constraints(m, m.disc, m.x[:])
    before = state(m)
    sweep = replacement.sweep()
    assert (np.diff(sweep.objectives) > -1e-7).all()
    np.testing.assert_array_equal(sweep.feasible, (sweep.X**2).sum(axis=1) <= 1)
    assert 1.35 < sweep.best <= 2**0.5
    assert sweep.estimate is None or sweep.best <= sweep.estimate < 1.5
    assert np.isnan(replacement.sweep([-1e6]).objectives[0])
    assert state(m) == before
    assert replacement.block.level.value == 0
    assert capfd.readouterr().out == ""


def test_refinement_follows_changes_to_the_rest_of_the_model(capfd):
    m = disc()
    replacement = replace_constraints(m, m.disc, m.x, **QUICK)
    m.bonus = pyo.Var(within=pyo.Binary)
    m.rule = pyo.Constraint(expr=m.x[0] + 2.6 * m.bonus <= 2)
    m.gain.expr += 2 * m.bonus
    assert replacement.refine(starts=1).objective == pytest.approx(2 - 0.6 + 0.8, abs=1e-3)
    assert m.bonus.value == pytest.approx(1)
    assert capfd.readouterr().out == ""

    m.rule.set_value(m.x[0] >= 1.1)
    before = state(m)
    solution = replacement.refine(starts=1)
    assert (solution.feasible, solution.objective) == (False, None)
    assert solution.violation == pytest.approx(1.1**2 - 1, abs=0.01)
    assert "No feasible point" in str(solution)
    assert state(m) == before

    m.rule.set_value(m.x[0] >= 3)
    with pytest.raises(icnn.Error, match="rest of the model is infeasible"):
        replacement.refine()
    m.rule.set_value(m.x[0] ** 3 <= 1)
    with pytest.raises(icnn.Error, match="nonlinear"):
        replacement.refine()


def crashes_outside(x):
    if x @ x > 1:
        raise ArithmeticError
    return -1.0


@pytest.mark.parametrize("oracle", [lambda x: x @ x <= 1, crashes_outside, lambda x: max(0, x @ x - 1)])
def test_oracles_that_say_little(oracle):
    m = disc()
    solution = replace_constraints(m, m.disc, m.x, oracle=oracle, **QUICK).refine(starts=1, rounds=8)
    assert solution.x @ solution.x <= 1
    assert solution.objective == pytest.approx(2**0.5, rel=0.01)


def test_an_oracle_with_a_cost_needs_no_constraints_or_objective():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), bounds=(-2, 2))
    replacement = replace_constraints(m, [], m.x, oracle=lambda x: [x @ x - 1, x.prod()], cost=True, **QUICK)
    assert replacement.refine(starts=1).objective == pytest.approx(-0.5, abs=1e-3)
    with pytest.raises(icnn.Error, match="cannot see an oracle"):
        replacement.polish()


def test_a_sub_model_whose_inner_variables_are_in_the_objective():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0.1, 4)), pyo.Var(bounds=(0, 0.8))
    m.plant = pyo.Block()
    m.plant.law = pyo.Constraint(expr=m.x * m.y == 1)
    m.cost = pyo.Objective(expr=m.x + m.y)
    solution = replace_constraints(m, m.plant, m.x, samples=100, steps=200).refine(starts=1, rounds=5)
    assert solution.objective == pytest.approx(1.25 + 0.8, abs=1e-3)
    assert m.x.value * m.y.value == pytest.approx(1)


@needs_ipopt
def test_polish_loads_only_a_feasible_result():
    m = disc()
    replacement = replace_constraints(m, m.disc, m.x, **QUICK)
    with pytest.raises(icnn.Error, match="no point to start from"):
        replacement.polish()
    pyo.SolverFactory("highs").solve(m)
    assert replacement.polish().objective == pytest.approx(2**0.5, abs=1e-7)
    m.rule = pyo.Constraint(expr=m.x[0] >= 1.1)
    before = state(m)
    assert not replacement.polish().feasible
    assert state(m) == before


def test_an_interrupted_call_resumes_to_the_same_result():
    asked = []

    def oracle(x):
        asked.append(x)
        if len(asked) == 200:
            raise KeyboardInterrupt
        return x @ x - 1

    m, fresh = disc(), disc()
    before = state(m)
    with pytest.raises(Interrupted) as stop:
        replace_constraints(m, m.disc, m.x, oracle=oracle, **QUICK)
    assert state(m) == before
    resumed = replace_constraints(m, m.disc, m.x, oracle=stop.value.labeller, **QUICK)
    assert len(asked) == len(resumed.labeller) + 1
    whole = replace_constraints(fresh, fresh.disc, fresh.x, oracle=oracle, **QUICK)
    np.testing.assert_array_equal(resumed.learned(asked), whole.learned(asked))


def test_two_replacements_cannot_vouch_for_each_other():
    m = disc()
    m.other = pyo.Constraint(expr=m.x[0] * m.x[1] <= 0.2)
    first = replace_constraints(m, m.disc, m.x, **QUICK)
    replace_constraints(m, m.other, m.x, **QUICK)
    with pytest.raises(icnn.Error, match="in one call"):
        first.refine()


def test_nothing_feasible_keeps_the_labels():
    m = disc()
    with pytest.raises(NothingFeasible, match=r"least violation was 0\.5") as stop:
        replace_constraints(m, m.disc, m.x, oracle=lambda x: x @ x + 0.5, **QUICK)
    assert len(stop.value.labeller) > 400


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda m: m.x[1].setub(None), {}, r"'x\[1\]' has bounds"),
        (lambda m: m.x.fix(0), {}, "nothing to sample"),
        (lambda m: m.disc.deactivate(), {}, "deactivated"),
        (lambda m: m.disc.set_value(m.x[0] ** 2 == m.x[1]), {}, "Leave one of them out"),
        (lambda m: m.disc.set_value(m.x[0] ** 2 <= 9), {}, "All .* samples meet"),
        (
            lambda m: m.disc.set_value(m.x[0] ** 2 <= m.y),
            {},
            "'y' is in a replaced constraint and also in 'cap'",
        ),
        (lambda m: m.gain.set_value(m.y**2), {}, "nonlinear in 'y'"),
        (lambda m: m.add_component("second", pyo.Objective(expr=m.y)), {}, "2 active objectives"),
        (None, {"oracle": lambda x: int(x[0] > 0)}, "only 0 and 1"),
        (None, {"oracle": lambda x: x[5]}, "failed on all .* IndexError"),
        (None, {"oracle": lambda x: x[0], "cost": True}, "and then the cost"),
        (None, {"constraints": "disc"}, "not a Constraint"),
        (None, {"constraints": []}, "Give the constraints"),
        (None, {"variables": disc().x}, "another model"),
        (None, {"samples": 5}, "at least 100"),
        (None, {"sample": 500}, "no option 'sample'"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model(change, options, message):
    m = disc()
    m.y = pyo.Var()
    m.cap = pyo.Constraint(expr=m.y <= 1)
    if change:
        change(m)
    before = state(m)
    with pytest.raises(icnn.Error, match=message):
        replace_constraints(m, **({"constraints": m.disc, "variables": m.x} | QUICK | options))
    assert state(m) == before
