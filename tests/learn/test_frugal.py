"""Few labels: the cap, one set over an index, files to go on from, and `repair`."""

import subprocess
import sys

import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import pyomo_icnn as icnn
from examples import design_problems, plants, unit_commitment
from pyomo_icnn import learn
from pyomo_icnn.learn.replacing import host

BRIEF = {"steps": 30, "hidden": (8,)}
ANGLES = np.linspace(0.2, 1.3, 6)
RADII = 1 + 0.1 * np.arange(6)


class Counted:
    def __init__(self, oracle):
        self.oracle, self.points = oracle, []

    def __call__(self, x):
        self.points += list(np.atleast_2d(x))
        return self.oracle(x)


def discs(radii=RADII, angles=ANGLES):
    """In each period, go as far as a disc allows in some direction. The optimum is the sum of the radii."""
    m = pyo.ConcreteModel()
    m.T = pyo.RangeSet(0, len(radii) - 1)
    m.x, m.y = (pyo.Var(m.T, bounds=(-2, 2)) for _ in range(2))
    m.radius = pyo.Param(m.T, initialize=dict(enumerate(map(float, radii))), mutable=True)
    m.disc = pyo.Constraint(m.T, rule=lambda m, t: m.x[t] ** 2 + m.y[t] ** 2 <= m.radius[t] ** 2)
    gain = sum(float(np.cos(angles[t])) * m.x[t] + float(np.sin(angles[t])) * m.y[t] for t in m.T)
    m.gain = pyo.Objective(expr=gain, sense=pyo.maximize)
    return m


def holds(m):
    return all(row.slack() >= -1e-9 for row in m.component_data_objects(pyo.Constraint, active=True))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("cap", [1, 40, 70])
def test_a_labeller_keeps_its_cap_though_the_oracle_fails(cap, batched):
    oracle = Counted(lambda x: 1 / 0 if (x[..., 0] > 0.5).any() else x[..., 1])
    label, X = (
        learn.Labeller(oracle, batched=batched, max_labels=cap),
        np.random.default_rng(0).random((80, 2)),
    )
    with pytest.raises(learn.OutOfLabels) as stop:
        label(X[:30]), label(X[30:])
    assert stop.value.labeller is label and label.asked == len(oracle.points) == cap
    label(label.X)


@pytest.mark.parametrize(("cap", "within"), [(12, np.inf), (60, 1e-3)])
def test_at_the_cap_the_best_checked_point_is_returned(cap, within):
    m, oracle = discs([1.5]), Counted(lambda x: x @ x - 1.5**2)
    replacement = learn.replace_constraints(m, m.disc, [m.x, m.y], oracle=oracle, max_labels=cap, **BRIEF)
    solutions = [replacement.refine() for _ in range(3)]
    replacement.undo()
    assert len(oracle.points) <= cap and holds(m)
    best = max(x @ [np.cos(0.2), np.sin(0.2)] for x in oracle.points if x @ x <= 1.5**2)
    assert solutions[-1].objective == approx(best) == approx(1.5, rel=within)


def test_too_few_labels_for_a_check_give_no_solution():
    m = discs(np.ones(30), np.linspace(0, 1, 30))
    replacement = learn.replace_constraints(m, m.disc, [m.x, m.y], over=m.T, max_labels=25, **BRIEF)
    assert not replacement.refine().feasible
    assert 0 < len(replacement.labeller) <= 25 and m.x[0].value is None


def test_a_design_problem_needs_few_labels_by_default():
    m = design_problems.welded_beam()
    replacement = learn.replace_constraints(m, m.limits, m.x, **BRIEF)
    assert replacement.refine().objective == approx(1.724852, rel=1e-4)
    assert replacement.labeller.asked < 150


@pytest.mark.parametrize("is_told", [True, False])
def test_one_set_serves_every_index_with_params_as_context(is_told):
    m = discs()
    replacement = learn.replace_constraints(m, m.disc, [m.x, m.y], over=m.T if is_told else None)
    assert replacement.learned.input_names == ("x[:]", "y[:]")
    assert replacement.learned.contains([[0, 1.25]] * 2, context=[[1], [1.5]]).tolist() == [False, True]
    pyo.SolverFactory("highs").solve(m)
    assert m.gain() == approx(RADII.sum(), rel=0.05)
    solution = replacement.refine()
    assert solution.x == approx(np.r_[RADII * np.cos(ANGLES), RADII * np.sin(ANGLES)], abs=0.02)
    m.radius[2] = 0.5
    with pytest.raises(icnn.Error, match=r"radius\[2\]"):
        replacement.refine()
    m.radius[2] = RADII[2]
    replacement.undo()
    assert holds(m) and m.gain() == approx(RADII.sum(), rel=2e-4) == solution.objective


def test_large_lps_start_from_the_last_basis_and_reach_the_same_optimum(monkeypatch):
    monkeypatch.setattr(host, "WARM_WIDTH", 0)
    m = discs()
    replacement = learn.replace_constraints(m, m.disc, [m.x, m.y], over=m.T, **BRIEF)
    solution = replacement.refine()
    replacement.undo()
    assert holds(m) and solution.objective == approx(RADII.sum(), rel=2e-4)


def test_blocks_with_inner_variables_a_shared_size_and_a_curved_cost():
    m = pyo.ConcreteModel()
    m.size, m.unit = pyo.Var(bounds=(1, 3)), pyo.Block(["a", "b"])
    for unit, price in zip(m.unit.values(), (2, 3), strict=True):
        unit.x, unit.y = pyo.Var(bounds=(0.5, 4)), pyo.Var(bounds=(0, 1))
        unit.law = pyo.Constraint(expr=unit.y == unit.x / m.size)
        unit.gain = pyo.Expression(expr=price * pyo.log(unit.x))
    m.cost = pyo.Objective(expr=1.2 * m.size - sum(m.unit[:].gain))
    replacement = learn.replace_constraints(m, m.unit, [m.size, m.unit[:].x], over=["a", "b"], **BRIEF)
    assert replacement.refine().objective == approx(3.6 - 5 * np.log(3), abs=1e-3)
    replacement.undo()
    assert m.unit["b"].y.value == approx(1, abs=1e-3) and holds(m)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.disc[3].set_value(m.x[3] ** 4 + m.y[3] ** 2 <= 1), r"'disc\[3\]' differs in form"),
        (lambda m: m.disc[3].set_value(m.x[3] ** 2 + m.y[3] ** 2 >= 1), r"'disc\[3\]' differs in form"),
        (
            lambda m: m.disc[3].set_value(m.x[3] ** 2 + m.y[2] ** 2 <= 1),
            r"'disc\[3\]' links the indices 2 and 3",
        ),
        (lambda m: m.disc.__delitem__(4), "index 4 has 0 constraints"),
        (lambda m: m.gain.set_value(m.x[0] * m.x[1]), "links the indices 0 and 1"),
    ],
)
def test_what_does_not_repeat_is_refused_by_name(change, message):
    change(m := discs())
    with pytest.raises(icnn.Error, match=message):
        learn.replace_constraints(m, m.disc, [m.x, m.y], over=m.T)
    assert m.component("learned") is None


def test_a_plant_and_new_prices_from_its_file(tmp_path):
    """The optima are the best of ten starts of Ipopt on the formulas."""
    start = None
    for day, cap, optimum in (0, 500, 3501.33), (50, 100, 3277.53):
        m, oracle = plants.cogeneration(day), Counted(plants.engine)
        replacement, solution = plants.plan(m, oracle, max_labels=cap, start=start, **BRIEF)
        replacement.undo()
        assert len(oracle.points) <= cap and solution.objective == approx(optimum, rel=5e-3)
        assert max(max(plants.engine([x.value for x in m.x[t, :]])) for t in m.T) <= 0 and holds(m)
        replacement.learned.save(tmp_path / "set.onnx")
        start = icnn.load(tmp_path / "set.onnx")


def test_saved_labels_do_not_vouch_for_another_oracle():
    first, m = discs([1.5]), discs([1.0])
    start = learn.replace_constraints(first, first.disc, [first.x, first.y], **BRIEF).learned
    replacement = learn.replace_constraints(m, m.disc, [m.x, m.y], start=start, **BRIEF)
    assert replacement.labeller.asked == 0
    solution = replacement.refine()
    assert solution.feasible and solution.x @ solution.x <= 1
    with pytest.raises(icnn.Error, match="order"):
        learn.replace_constraints(n := discs([1.0]), n.disc, [n.y, n.x], start=start)


def test_a_killed_run_loses_no_label(tmp_path):
    path = tmp_path / "labels.jsonl"
    script = f"""
import os, numpy as np
from pyomo_icnn.learn import Labeller
oracle = lambda x: os._exit(9) if x[0] == 7 else None if x[0] == 3 else bool(x[0] < 5)
Labeller(oracle, label_file={str(path)!r})(np.arange(10.0)[:, None])
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    path.write_text(path.read_text() + '{"x": [7.0], "ans')
    oracle = Counted(lambda x: False)
    label = learn.Labeller(oracle, label_file=path)
    assert not label.signed
    np.testing.assert_array_equal(
        label(np.arange(10.0)[:, None])[:, 0], [-1, -1, -1, np.nan, -1, 1, 1, 1, 1, 1]
    )
    assert len(oracle.points) == 3 and len(learn.Labeller(oracle, label_file=path)) == 10
    path.write_text("a,b")
    with pytest.raises(icnn.Error, match=r"Line 1 .* not a label"):
        learn.Labeller(oracle, label_file=path)
    assert path.read_text() == "a,b"


@pytest.fixture(scope="module")
def too_large():
    """A disc of radius 1.2, where the truth has radius 1."""
    X = np.random.default_rng(0).uniform(-2, 2, (1500, 2))
    return learn.fit_set(X, violation=np.hypot(*X.T) - 1.2, steps=200, hidden=(16,))


def with_set(network, level=0):
    m = discs(np.ones(6))
    m.disc.deactivate()
    m.on = pyo.Var(m.T, within=pyo.Binary)
    m.runs = pyo.Constraint(m.T, rule=lambda m, t: m.x[t] <= 2 * m.on[t])
    m.gain.expr -= 0.2 * sum(m.on.values())
    m.safe = icnn.FeasibleSetBlock(m.T, network=network, inputs=lambda m, t: [m.x[t], m.y[t]], level=level)
    return m


@pytest.mark.parametrize(
    ("oracle", "within"),
    [(lambda x: 1e6 * (x @ x - 1), 2e-3), (lambda x: x @ x <= 1, 0.1)],
    ids=["signed", "yes"],
)
def test_repair_ends_accepted_in_every_period_of_a_milp(too_large, oracle, within):
    m = with_set(too_large)
    names = [part.name for part in m.component_objects(active=True, descend_into=False)]
    solution = learn.repair(m, m.safe, oracle)
    assert all(m.x[t].value ** 2 + m.y[t].value ** 2 <= 1 for t in m.T) and holds(m)
    assert solution.objective == approx(m.gain()) == approx(np.maximum(0.8, np.sin(ANGLES)).sum(), rel=within)
    assert [part.name for part in m.component_objects(active=True, descend_into=False)] == names


def test_repair_returns_an_accepted_solution_at_once_and_keeps_its_cap(too_large):
    m, oracle = with_set(too_large, level=-0.5), Counted(lambda x: x @ x - 1)
    assert learn.repair(m, m.safe, oracle).feasible and len(oracle.points) <= 6
    m, oracle = with_set(too_large), Counted(lambda x: x @ x - 1)
    assert not learn.repair(m, m.safe, oracle, max_labels=8).feasible
    assert len(oracle.points) <= 8 and m.x[0].value is None


def test_repair_leaves_a_set_whose_middle_is_wrong(too_large):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2))
    m.safe = icnn.FeasibleSetBlock(network=too_large, inputs=m.x)
    m.cost = pyo.Objective(expr=m.x[0])
    assert learn.repair(m, m.safe, lambda x: np.sum((x - 1.5) ** 2) - 0.04).objective == approx(1.3, abs=2e-3)
    with pytest.raises(icnn.Error, match=r"failed on all .* IndexError"):
        learn.repair(m, m.safe, lambda x: x[5])
    with pytest.raises(icnn.Error, match="must be a FeasibleSetBlock"):
        learn.repair(m, m.x, lambda x: True)


def test_the_unit_commitment_example_ends_secure_in_every_hour(capsys):
    m = unit_commitment.main(samples=2000, steps=300)
    hours = [[pyo.value(item) for item in m.secure[t].inputs] for t in range(24)]
    assert (unit_commitment.simulate(hours) <= 0).all()
    assert np.sum(hours, axis=1, where=np.arange(12) >= 6) == approx(unit_commitment.DEMAND)
    assert "Repaired: Checked feasible" in capsys.readouterr().out


def test_a_set_from_a_table_is_handed_over_without_a_label(too_large):
    m = discs(np.ones(6))
    replacement = learn.replace_constraints(m, m.disc, [m.x, m.y], over=m.T, start=too_large)
    assert replacement.labeller.asked == 0
    assert replacement.refine().objective == approx(6, rel=1e-3)


@pytest.mark.skipif(not pyo.SolverFactory("ipopt").available(False), reason="needs Ipopt")
def test_another_solver_takes_a_nonlinear_rest():
    m = discs([1.0], [np.pi / 4])
    m.curve = pyo.Constraint(expr=m.x[0] ** 3 <= 0.6**3)
    replacement = learn.replace_constraints(m, m.disc, [m.x, m.y], **BRIEF)
    assert replacement.refine(starts=1, solver="ipopt").x == approx([0.6, 0.8], abs=1e-3)
