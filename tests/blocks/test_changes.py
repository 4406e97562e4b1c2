"""Blocks under Pyomo's transformations, in chains, and in thousands."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo import dae

import pyomo_icnn as icnn
from pyomo_icnn.blocks import building, owner_of
from tests.blocks.helpers import solved
from tests.networks import ABS, PHI, block_model, chain, mlp, model_on, runtime

BOX = [-1, -1], [1, 1]
SOLVERS = pytest.mark.parametrize("solver", ["highs", "icnn"])


@SOLVERS
@pytest.mark.parametrize("rename", [True, False])
@pytest.mark.parametrize("factor", [100, -0.01])
def test_scale_model(solver, rename, factor):
    m = model_on(*BOX)
    m.net = icnn.NetworkBlock([0], network=PHI, inputs=lambda m, i: [m.x[0], m.x[1] / 2 + 0.5])
    m.set = icnn.FeasibleSetBlock(network=ABS, inputs=[m.x[0]], level=0.5)
    m.cost = pyo.Objective(expr=m.net[0].outputs[0], sense=pyo.maximize)
    m.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    for component in (m.x, m.net[0].outputs, m.set.epigraph, m.set.sublevel):
        m.scaling_factor[component] = factor
    scaling = pyo.TransformationFactory("core.scale_model")
    scaled = scaling.create_using(m, rename=rename)
    pyo.assert_optimal_termination(pyo.SolverFactory(solver).solve(scaled))
    scaling.propagate_solution(scaled, m)
    assert m.cost() == pytest.approx(13.85)
    scaled.net[0].initialize()
    for model in (m, scaled, pickle.loads(pickle.dumps(scaled))):
        assert model.net[0].check().ok and model.set.check().ok
        assert model.net[0].check().outputs == pytest.approx([13.85])
    rows = scaled.component_data_objects(pyo.Constraint)
    assert min(min(row.lslack(), row.uslack()) for row in rows) > -1e-6
    x = scaled.scaled_x if rename else scaled.x
    x[0].bounds = -2 * abs(factor), 2 * abs(factor)
    with pytest.raises(icnn.Error, match=r"ranges over \[-2, 2\]"):
        pyo.SolverFactory(solver).solve(scaled)


def climb():
    def inputs(m, t):
        return m.u[t, :]

    m = pyo.ConcreteModel()
    m.t = dae.ContinuousSet(bounds=(0, 1))
    m.s, m.u = pyo.Var(m.t), pyo.Var(m.t, [0], bounds=(-1, 1))
    m.rate = dae.DerivativeVar(m.s)
    m.net = icnn.NetworkBlock(m.t, network=ABS, inputs=inputs)
    m.limit = pyo.Param(m.t, default=0.5, mutable=True)
    m.safe = icnn.FeasibleSetBlock(m.t, network=ABS, inputs=inputs, level=m.limit)
    m.ode = pyo.Constraint(m.t, rule=lambda m, t: m.rate[t] == m.net[t].outputs[0])
    m.s[0].fix(0)
    m.cost = pyo.Objective(expr=m.s[1], sense=pyo.maximize)
    return m


@SOLVERS
@pytest.mark.parametrize("method", ["dae.finite_difference", "dae.collocation"])
@pytest.mark.parametrize("make", [climb, lambda: climb().clone()])
def test_blocks_grow_with_a_discretised_time_set(solver, method, make, caplog):
    m = make()
    pyo.TransformationFactory(method).apply_to(m, nfe=3)
    assert len(m.net) == len(m.safe) == len(m.t) > 3 and not caplog.text
    assert solved(m, solver) == pytest.approx(0.5)
    assert all(block.check().ok for block in m.net.values())


def control_at(m, t):
    return [m.u[t]]


def test_a_pickled_block_grows_if_its_rule_can_be_pickled():
    m = pyo.ConcreteModel()
    m.t = dae.ContinuousSet(bounds=(0, 1))
    m.u = pyo.Var(m.t, bounds=(-1, 1))
    m.set = icnn.FeasibleSetBlock(m.t, network=ABS, inputs=control_at, level=1)
    twin = pickle.loads(pickle.dumps(m))
    pyo.TransformationFactory("dae.finite_difference").apply_to(twin, nfe=2)
    assert twin.set[0.5].inputs[0] is twin.u[0.5] and len(m.set) == 2


def test_a_lambda_does_not_stop_pickling_but_is_lost():
    m = pyo.ConcreteModel()
    m.S = pyo.Set(initialize=[1])
    m.net = icnn.NetworkBlock(m.S, network=ABS, inputs=lambda m, i: [-i if i < 4 else "bad"])
    twin = pickle.loads(pickle.dumps(m))
    for model, index, message in [(m, 4, "str"), (twin, 3, "pickling lost its rules")]:
        model.S.update([3, 4])
        with pytest.raises(icnn.Error, match=message):
            model.net[index]
        assert list(model.net) == [1]
    assert m.net[3].outputs[0].bounds == pytest.approx((3, 3), abs=1e-3)


@SOLVERS
@pytest.mark.parametrize("lifted", [None, 7])
def test_lifting_a_cap_on_a_chained_output(solver, lifted):
    m = block_model(ABS, [-1], [1], pyo.maximize)
    m.second = icnn.NetworkBlock(network=ABS, inputs=[m.net.outputs[0] - 0.2])
    m.cost.expr = m.second.outputs[0]
    m.net.outputs[0].setub(0.5)
    assert solved(m, solver) == pytest.approx(0.3)
    m.net.outputs[0].setub(lifted)
    assert solved(m, solver) == pytest.approx(0.8)
    m.x[0].setub(2)
    assert solved(m, "icnn") == pytest.approx(1.8)


@SOLVERS
def test_copies_that_feed_each_other(solver):
    m = model_on([-1], [1])
    m.net = icnn.NetworkBlock(
        range(3), network=ABS, inputs=lambda m, t: [2 * m.net[t - 1].outputs[0] - 0.5 if t else m.x[0]]
    )
    m.cost = pyo.Objective(expr=m.net[2].outputs[0], sense=pyo.maximize)
    assert solved(m, solver) == pytest.approx(2.5)


@SOLVERS
@pytest.mark.parametrize(
    "restrict",
    [
        lambda m: m.net.hidden[0].setub(1),
        lambda m: m.net.hidden[0].fix(1),
        lambda m: m.add_component("cap", pyo.Constraint(expr=m.net.hidden[0] <= 1)),
        lambda m: m.net.add_component("cap", pyo.Constraint(expr=m.net.hidden[0] <= 1)),
    ],
)
def test_a_restriction_on_an_inner_variable_counts(solver, restrict):
    m = block_model(ABS, [-2], [3], pyo.maximize)
    restrict(m)  # hidden[0] is relu(x)
    m.x[0].setlb(0)
    assert owner_of(m.net.hidden[0]) is m.net and owner_of(m.x[0]) is None
    assert solved(m, solver) == pytest.approx(1)


def test_a_block_stays_intact_when_it_is_only_read():
    m = block_model(PHI, *BOX)
    solved(m, "highs")
    assert all(model.net.is_intact() for model in (m, m.clone(), pickle.loads(pickle.dumps(m))))


def with_features(network, features):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(features)), bounds=(-1, 1))
    m.net = icnn.NetworkBlock(m.x.index_set(), network=network, inputs=lambda m, i: [m.x[i], features[i]])
    m.cost = pyo.Objective(expr=sum(block.outputs[0] for block in m.net.values()))
    return m


def test_many_copies_share_the_work(monkeypatch):
    calls, embed = [], building.embed
    monkeypatch.setattr(building, "embed", lambda *args, **kwargs: calls.append(1) or embed(*args, **kwargs))
    network, features = mlp(0, 2, 6, 1), np.linspace(-2, 2, 40).tolist()
    m = with_features(network, features)
    m.x.setub(1.5)
    building.refresh(list(m.net.values()))
    assert len(calls) <= 4
    grid = np.linspace(-1, 1.5, 101)
    values = [runtime(network, np.column_stack([grid, 0 * grid + feature])) for feature in features[::13]]
    for block, value in zip(list(m.net.values())[::13], values, strict=True):
        assert block.outputs[0].lb <= value.min() and value.max() <= block.outputs[0].ub
    optimum = solved(m, "icnn")
    assert not any(block.interior.parts for block in m.net.values())
    shared = m.net[0].outputs[0].bounds
    assert solved(m, "highs") == pytest.approx(optimum, rel=2e-4)
    assert np.diff(m.net[0].outputs[0].bounds) < np.diff(shared)


def test_an_error_in_one_of_many_copies_is_raised_when_building():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(5), bounds=lambda m, i: (-1, 1 + i))
    steep = chain(([[1e7]], [0.5]), ([[1]], [0]))
    for bounds, message in [
        ((None, 1), r"x\[3\] needs"),
        ((2, 1), r"x\[3\] has"),
        ((-1e-7, 1e-7), "tolerance"),
    ]:
        m.x[3].bounds = bounds
        with pytest.raises(icnn.Error, match=message):
            m.net = icnn.NetworkBlock(range(5), network=steep, inputs=lambda m, i: [m.x[i]])
        assert not hasattr(m, "net")
