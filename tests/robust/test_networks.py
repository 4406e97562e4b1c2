"""Network blocks in a robust problem, against enumeration and fine grids."""

import itertools
import pickle

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn import robust
from tests.networks import ABS, mlp

WHOLE = np.arange(-2.0, 3)
FINE = np.linspace(0, 1, 2001)
UNIT = robust.Polyhedron(0, 1)


def model(integer=True):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), within=pyo.Integers if integer else pyo.Reals, bounds=(-2, 2))
    m.u = pyo.Param(mutable=True, initialize=0)
    return m


def in_units(network, offset, factor):
    net = icnn.load(network)
    return net.with_output(net.output.scaled(factor).shifted(offset))


@pytest.mark.parametrize(("seed", "offset", "factor"), [(0, 0, 1), (1, 0, 1), (2, 3e8, 1e6), (3, 0, 1e-5)])
@pytest.mark.parametrize("region", [UNIT, robust.Ellipsoid([0.5], [[1]], 0.5)], ids=["box", "ball"])
def test_a_network_of_the_decision(seed, offset, factor, region):
    plain, m = icnn.load(mlp(seed, 2, 6, 4, 2)), model()
    m.net = icnn.NetworkBlock(network=in_units(plain, offset, factor), inputs=m.x)
    y = [(output - offset) / factor for output in m.net.outputs.values()]
    X = np.array(list(itertools.product(WHOLE, repeat=2)))
    Y = plain(X)
    limit = np.median(Y[:, 1]) + 0.101
    m.row = pyo.Constraint(expr=y[1] + 0.1 * m.u <= limit)
    m.cost = pyo.Objective(expr=(3 * m.u - 1) * y[0] + 0.1 * m.x[0])
    worst = np.where(Y[:, 1] + 0.1 <= limit, np.maximum(-Y[:, 0], 2 * Y[:, 0]) + 0.1 * X[:, 0], np.inf)

    problem = robust.Problem(m, uncertain=m.u, uncertainty=region)
    assert [robust.score(problem, x).value for x in X] == pytest.approx(worst, abs=1e-5)
    for method in (robust.generate_constraints, robust.solve):
        result = method(problem)
        assert (result.status, result.value) == ("optimal", pytest.approx(worst.min(), abs=1e-4))
    result.load()
    assert result.decision.shape == (2,) and m.net.check().ok


@pytest.mark.parametrize("seed", range(3))
def test_networks_of_the_decision_and_of_the_recourse(seed):
    """The first feeds the second, together with a recourse that the scenario limits."""
    early, late, m = icnn.load(mlp(seed, 2, 4, 1)), icnn.load(mlp(seed + 9, 2, 4, 1)), model()
    m.y = pyo.Var(within=pyo.Integers, bounds=(-2, 2))
    m.early = icnn.NetworkBlock(network=early, inputs=m.x)
    m.late = icnn.NetworkBlock(network=late, inputs=[m.early.outputs[0], m.y])
    m.row = pyo.Constraint(expr=m.y >= 2.5 * m.u + m.x[0] - 2)
    m.cost = pyo.Objective(expr=m.late.outputs[0] + 0.2 * (1 - m.u) * m.y - 0.1 * m.x[0])

    def worst(x):
        outputs = late([[early(x).item(), y] for y in WHOLE])
        costs = outputs + 0.2 * np.outer(WHOLE, 1 - FINE) - 0.1 * x[0]
        return np.where(WHOLE[:, None] >= 2.5 * FINE + x[0] - 2, costs, np.inf).min(axis=0).max()

    problem = robust.Problem(m, uncertain=m.u, uncertainty=UNIT, first_stage=m.x, recourse=m.y)
    best = min(map(worst, itertools.product(WHOLE, repeat=2)))
    assert robust.ccg(problem).value == pytest.approx(best, abs=2e-3)
    for method in (robust.static, robust.k_adaptable, robust.solve):
        result = method(problem)
        assert result.value == pytest.approx(worst(result.decision), abs=2e-3)
    copy = pickle.loads(pickle.dumps(problem))
    assert robust.score(copy, result.decision).value == pytest.approx(result.value)


@pytest.mark.parametrize(("seed", "convex"), [(0, True), (1, True), (2, True), (0, False), (1, False)])
def test_a_set_that_must_hold_despite_an_error_in_its_input(seed, convex):
    net, m = icnn.load(mlp(seed, 2, 6, 4, 1, convex=convex)), model(integer=False)
    m.x[1].fix(0.5)
    x, u = np.meshgrid(4 * FINE[::2] - 2, FINE[::8])
    most = net(np.column_stack([(x + 0.6 * u).ravel(), (0.5 - u).ravel()])).reshape(x.shape).max(axis=0)
    level = np.quantile(most, 0.4)
    m.safe = icnn.FeasibleSetBlock(network=net, inputs=[m.x[0] + 0.6 * m.u, m.x[1] - m.u], level=level)
    sign = 1 if most[0] > level else -1
    m.cost = pyo.Objective(expr=sign * m.x[0])
    result = robust.solve(robust.Problem(m, uncertain=m.u, uncertainty=UNIT))
    assert (result.status, result.value) == (
        "optimal",
        pytest.approx((sign * x[0, most <= level]).min(), abs=1e-2),
    )


def test_the_scenario_that_refutes_a_decision_most_is_taken():
    """Along the ridge of a tent, a scenario that barely refutes a decision would barely move it."""
    m = model(integer=False)
    m.tent = icnn.NetworkBlock(network=ABS, inputs=[m.x[0] - 2 * m.u + 1])
    m.row = pyo.Constraint(expr=m.tent.outputs[0] >= 0.5)
    m.x[0].setlb(-1)
    m.cost = pyo.Objective(expr=m.x[0])
    result = robust.ccg(robust.Problem(m, uncertain=m.u, uncertainty=UNIT), iterations=6)
    assert (result.status, result.value) == ("optimal", pytest.approx(1.5, abs=1e-4))


def test_an_uncertain_input_goes_beyond_the_box_that_the_block_was_built_for():
    m = model()
    m.net = icnn.NetworkBlock(network=ABS, inputs=[m.u * m.x[0] + 1 - 9 * m.u])
    m.cost = pyo.Objective(expr=m.net.outputs[0])
    result = robust.solve(robust.Problem(m, uncertain=m.u, uncertainty=UNIT))
    assert (result.status, result.value, result.decision.tolist()) == ("optimal", pytest.approx(6), [2])


def test_the_saved_box_holds_in_every_scenario():
    m = model(integer=False)
    boxed = icnn.analysis.compress(ABS, -1, 1.5)
    m.safe = icnn.FeasibleSetBlock(network=boxed, inputs=[m.x[0] + m.u], level=9)
    m.cost = pyo.Objective(expr=-m.x[0])
    assert robust.solve(robust.Problem(m, uncertain=m.u, uncertainty=UNIT)).value == pytest.approx(
        -0.5, abs=1e-4
    )


def test_an_output_that_may_lie_above_its_network_is_a_choice():
    m = model()
    m.net = icnn.NetworkBlock(network=ABS, inputs=[m.x[0] - 0.25], relation=">=")
    m.cost = pyo.Objective(expr=(1 + m.u) * m.net.outputs[0])
    assert robust.solve(robust.Problem(m, uncertain=m.u, uncertainty=UNIT)).value == pytest.approx(0.5)
    m.row = pyo.Constraint(expr=m.net.outputs[0] >= 0.5 * m.u)
    with pytest.raises(icnn.Error, match=r"net.outputs\[0\].*List it"):
        robust.Problem(m, uncertain=m.u, uncertainty=UNIT)
    problem = robust.Problem(m, uncertain=m.u, uncertainty=UNIT, first_stage=[m.x[0], m.net.outputs])
    assert robust.solve(problem).decision == pytest.approx([0, 0.5])
    assert robust.score(problem, [1, 0.6]).feasible is False


def test_a_listed_output_equals_its_network():
    m = model()
    m.net = icnn.NetworkBlock(network=ABS, inputs=[m.x[0]])
    m.cost = pyo.Objective(expr=m.u * m.net.outputs[0])
    problem = robust.Problem(m, uncertain=m.u, uncertainty=UNIT, first_stage=[m.x[0], m.net.outputs])
    assert [robust.score(problem, [-1, y]).feasible for y in (0.9, 1, 1.1)] == [False, True, False]


def test_what_cannot_be_followed_is_refused():
    m = model()
    m.net = icnn.NetworkBlock(network=ABS, inputs=[m.x[0] + m.u])
    m.cost = pyo.Objective(expr=m.net.outputs[0])
    with pytest.raises(icnn.Error, match=r"Polyhedron.*uncertain input"):
        robust.Problem(m, uncertain=m.u, uncertainty=robust.Ellipsoid([0], [[1]], 1))
    with pytest.raises(icnn.Error, match="recourse_solver"):
        robust.Problem(m, uncertain=m.u, uncertainty=UNIT, recourse_solver=lambda x, u: [])
    inner = next(v for v in m.net.component_data_objects(pyo.Var) if v.is_binary())
    m.row = pyo.Constraint(expr=inner >= 1)
    with pytest.raises(icnn.Error, match="inside of 'net'"):
        robust.Problem(m, uncertain=m.u, uncertainty=UNIT)
