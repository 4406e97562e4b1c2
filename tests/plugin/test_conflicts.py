"""`find_conflict`: what it names conflicts, and none of it can be spared."""

import numpy as np
import onnx
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.network.metadata import Metadata
from pyomo_icnn.onnx_io.metadata import write_metadata
from tests.networks import ABS, chain, mlp, model_on

DIAMOND = chain(([[1, 0], [-1, 0], [0, 1], [0, -1]], [0] * 4), ([[1, 1, 1, 1]], [-3]))


def names(conflict):
    return [item.name for item in (*conflict.constraints, *conflict.blocks)]


def test_a_ramp_a_demand_and_one_period_of_a_set():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(12), range(2), bounds=(0, 9))
    m.safe = icnn.FeasibleSetBlock(range(12), network=DIAMOND, inputs=lambda m, t: m.x[t, :])
    m.safe[:].deactivate()
    m.safe[6].activate()
    m.ramp = pyo.Constraint(range(1, 12), rule=lambda m, t: m.x[t, 0] - m.x[t - 1, 0] <= 1)
    m.demand = pyo.Constraint(range(12), rule=lambda m, t: m.x[t, 0] >= (4.5 if t == 7 else 1))
    assert "find_conflict" in pyo.SolverFactory("icnn").solve(m).solver.termination_message
    conflict = icnn.find_conflict(m)
    assert names(conflict) == ["ramp[7]", "demand[7]", "safe[6]"] and conflict.is_minimal
    assert "safe[6]" in str(conflict) and m.x[0, 0].value is None
    m.demand[7].deactivate()
    with pytest.raises(icnn.Error, match="has a feasible point"):
        icnn.find_conflict(m)


@pytest.mark.parametrize("seed", range(6))
def test_random_conflicts_are_minimal_under_highs(seed):
    rng = np.random.default_rng(seed)
    m = model_on([-1] * 4, [2] * 4)
    m.x[0].domain = m.x[1].domain = pyo.Integers if seed % 2 else pyo.Reals
    net = icnn.load(mlp(seed, 2, 10, 1, convex=seed % 3 > 0))
    level = np.quantile(net(rng.uniform(-1, 2, (50, 2))), 0.3)
    m.safe = icnn.FeasibleSetBlock(
        range(3), network=net, inputs=lambda m, t: [m.x[t], m.x[t + 1]], level=level
    )
    m.rows, m.cost = pyo.ConstraintList(), pyo.Objective(expr=m.x[0])

    def holds():
        return pyo.check_optimal_termination(pyo.SolverFactory("highs").solve(m, load_solutions=False))

    while holds():
        m.rows.add(sum(rng.normal() * x for x in m.x.values()) <= rng.normal())
    conflict = icnn.find_conflict(m)
    named = [*conflict.constraints, *conflict.blocks]
    for item in (*m.rows.values(), *m.safe.values()):
        item.activate() if item.name in names(conflict) else item.deactivate()
    assert conflict.is_minimal and not holds()
    for item in named:
        item.deactivate()
        assert holds()
        item.activate()


def test_integers_sos_and_squares():
    m = model_on([0, 0, 0], [3, 3, 3])
    m.spare = pyo.Constraint(expr=m.x[2] <= m.x[0])
    m.either = pyo.SOSConstraint(rule=lambda m: [m.x[0], m.x[1]], sos=1)
    m.near = pyo.Constraint(expr=(m.x[0] - 1) ** 2 + (m.x[1] - 1) ** 2 <= 0.9)
    assert names(icnn.find_conflict(m)) == ["near", "either"]
    m.x[2].domain = pyo.Integers
    m.x[2].bounds = 0.2, 0.8
    assert "own bounds" in str(icnn.find_conflict(m))


def test_the_box_that_a_network_was_saved_with_is_part_of_its_block():
    saved = onnx.ModelProto()
    saved.CopyFrom(ABS)
    write_metadata(saved, Metadata(lower=(-1.0,), upper=(1.0,)))
    m = model_on([-5], [5])
    m.net = icnn.NetworkBlock(network=saved, inputs=m.x, relation=">=")
    m.far = pyo.Constraint(expr=m.x[0] >= 2)
    assert names(icnn.find_conflict(m)) == ["far", "net"]
