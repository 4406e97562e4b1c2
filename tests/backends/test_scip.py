"""SCIP as a back end: against HiGHS and known optima, and at its limits."""

import signal

import numpy as np
import pytest

from pyomo_icnn.backends import Limits, Program, Rows, ScipModel, Status, minimize, pyscipopt
from pyomo_icnn.deadline import Deadline
from pyomo_icnn.network import Affine


def knapsack(seed, items=12):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(1, 9, (5, items))
    rows = Rows(Affine.dense(weights, np.ones(5)), np.full(5, -np.inf), weights.sum(axis=1) / 2)
    program = Program(rows, np.zeros(items), np.ones(items), np.arange(items) > 1)
    return program, -weights.sum(axis=0) - rng.uniform(0, 3, items)


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_highs(seed):
    program, cost = knapsack(seed)
    model, points = ScipModel(program, cost, 7.0), []
    model.set_start(np.zeros(program.width))
    model.on_incumbent(points.append)
    found = model.solve(Limits(rel_gap=0))
    expected = minimize(program, Affine.dense(cost[None], np.array([7.0])), Limits(rel_gap=0))
    assert found.status == Status.OPTIMAL
    assert (found.value, found.bound, cost @ points[-1] + 7) == pytest.approx([expected.value] * 3)


def test_nonlinear_rows():
    free = Program(
        Rows.between(0, Affine.constant([]), 0), np.full(2, -9.0), np.full(2, 9.0), np.zeros(2, bool)
    )
    model = ScipModel(free, np.array([-2.0, 1.0]))
    x, y = model.columns
    model.add_constraint(0, y - pyscipopt().exp(x), np.inf)
    assert model.solve(Limits(rel_gap=0)).value == pytest.approx(2 - 2 * np.log(2), abs=1e-5)


def test_each_way_to_end():
    program, cost = knapsack(0, 60)

    def ending(program=program, **limits):
        return ScipModel(program, cost).solve(Limits(**limits))

    assert ending(deadline=Deadline(0)).status == Status.TIME_LIMIT
    assert ending(nodes=1).status == Status.FEASIBLE
    assert ending(target=-100).status == Status.TARGET
    cut = ending(cutoff=-1e4)
    assert (cut.status, cut.bound) == (Status.CUTOFF, -1e4)
    empty = ending(program.fixing(slice(None), np.ones(60)))
    assert (empty.status, empty.bound) == (Status.INFEASIBLE, np.inf)
    endless = Program(program.rows[np.zeros(0, int)], program.lower, np.full(60, np.inf), program.integer)
    assert ending(endless).status == Status.UNBOUNDED


def test_an_exception_in_a_callback_is_raised(capfd):
    model = ScipModel(*knapsack(0, 60))
    model.on_progress(lambda bound, nodes: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.solve(Limits())
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_stops_the_search():
    model = ScipModel(*knapsack(0, 60))
    model.on_progress(lambda bound, nodes: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.solve(Limits())
    assert model.scip.getStatus() == "userinterrupt"
