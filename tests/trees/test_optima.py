"""Blocks with trees under three solvers, against enumeration of the cells."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunct, Disjunction

import pyomo_icnn as icnn
from pyomo_icnn import analysis
from tests.networks import mlp, runtime
from tests.trees.helpers import GRID, MODES, cells, classifier, newest, regressor, run

SOLVERS = ["highs", "scip_direct", "icnn"]


def solved(m, solver):
    pyo.assert_optimal_termination(pyo.SolverFactory(solver).solve(m))
    return np.array([variable.value for variable in m.x.values()])


def boxed(model, lower, upper, domain=pyo.Reals, **options):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(
        range(len(lower)), bounds=dict(enumerate(np.array([lower, upper], float).T.tolist())), domain=domain
    )
    m.trees = icnn.NetworkBlock(network=model, inputs=m.x, **options)
    return m


def dot(weights, variables):
    return sum(float(weight) * variable for weight, variable in zip(weights, variables.values(), strict=True))


@pytest.mark.parametrize("seed", range(200))
def test_random_ensembles_agree_with_enumeration(seed):
    """The first output and a linear cost are minimised, under a budget and a limit on the second output."""
    rng, n = np.random.default_rng(seed), 1 + seed % 3
    unit, size = [(1.0, 1.0), (2.0**-7, 1e3), (2.0**10, 1e-2)][seed // 3 % 3]
    modes = MODES if seed % 4 == 0 else MODES[:4]
    model = regressor(seed, n, 1 + seed % 7, 3, 2, modes, GRID * unit, size)
    if seed % 10 == 0:
        model, unit, size = newest(seed, n, double=seed % 20 == 0), 1.0, 1.0
    lower, upper = unit * rng.choice([-0.3, 0, 0.25], n), unit * rng.choice([1.5, 1.9, 2.6], n)
    cost, use = rng.uniform(0, 0.5, n) * size / unit, rng.uniform(0.5, 1, n) / unit
    low, high = cells(lower, upper, np.arange(11) / 4 * unit)
    values, budget = run(model, (low + high) / 2), use @ (0.4 * lower + 0.6 * upper) + 0.0137
    limit = np.quantile(values[low @ use < budget, 1], 0.7) + 1e-3 * size
    best = (values[:, 0] + low @ cost)[(low @ use < budget) & (values[:, 1] <= limit)].min()
    for solver in SOLVERS:
        m = boxed(model, lower, upper)
        m.budget = pyo.Constraint(expr=dot(use, m.x) <= budget)
        m.limit = pyo.Constraint(expr=m.trees.outputs[1] / size <= limit / size)
        m.cost = pyo.Objective(expr=(m.trees.outputs[0] + dot(cost, m.x)) / size)
        try:
            x = solved(m, solver)
        except icnn.Error as error:  # never a wrong optimum, and only where there are tests for equality
            assert solver == "scip_direct" and "presolve has lost a value" in str(error)
            assert seed % 4 == 0 or seed % 10 == 0
            continue
        assert m.cost() == pytest.approx(best / size, abs=1e-3), solver
        found = [output.value for output in m.trees.outputs.values()]
        np.testing.assert_allclose(run(model, x)[0], found, atol=1e-5 * size, err_msg=solver)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(4))
def test_integers_reach_thresholds_that_are_whole(seed, solver):
    model = regressor(seed, trees=8, modes=MODES[: 6 if seed else 4], places=2015.0 + np.arange(6))
    m = boxed(model, [2014, 2015], [2020, 2021], pyo.Integers)
    m.cost = pyo.Objective(expr=m.trees.outputs[0])
    solved(m, solver)
    grid = np.mgrid[2014:2021, 2015:2022].reshape(2, -1).T
    assert m.cost() == pytest.approx(run(model, grid).min(), abs=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("mode", MODES[:4])
def test_a_fixed_input_has_its_own_side_however_near_a_threshold(mode, solver):
    model = regressor(0, trees=6, modes=[mode], places=[0.3, 1.0])
    m, opt = boxed(model, [0, 0], [2, 2]), pyo.SolverFactory(solver)
    m.cost = pyo.Objective(expr=m.trees.outputs[0])
    for value in (0.3, 0.3 - 3e-6, 0.3 + 3e-6, 1.0, 1 - 2e-7, 1 + 2e-7):
        m.x[0].fix(value)
        pyo.assert_optimal_termination(opt.solve(m))
        assert m.cost() == pytest.approx(run(model, [[value, y] for y in (0.1, 0.5, 1.5)]).min(), abs=1e-5)


HOLDS = {
    "an equation": lambda m, value: [3 * m.x[0] == 3 * value],
    "two inequalities": lambda m, value: [m.x[0] <= value, m.x[0] >= value],
    "a system": lambda m, value: [m.x[0] + m.other == value + 1, m.x[0] - m.other == value - 1],
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("hold", HOLDS)
@pytest.mark.parametrize("mode", MODES[:2])
def test_an_input_that_rows_hold_has_its_own_side_however_near_a_threshold(mode, hold, solver):
    model = regressor(0, trees=6, modes=[mode], places=[0.31415927, 1.0])
    m, opt = boxed(model, [0, 0], [2, 2]), pyo.SolverFactory(solver)
    m.other, m.value = pyo.Var(), pyo.Param(mutable=True, initialize=0)
    m.held = pyo.ConstraintList(rule=lambda m: iter(HOLDS[hold](m, m.value)))
    m.cost = pyo.Objective(expr=m.trees.outputs[0])
    for value in (0.31415927 - 3e-6, 0.31415927 + 3e-6, 1 - 4e-6, 1 + 4e-6, 1.0, 0.6):
        m.value = value
        pyo.assert_optimal_termination(opt.solve(m))
        assert m.cost() == pytest.approx(run(model, [[value, y] for y in (0.1, 0.5, 1.5)]).min(), abs=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_sum_that_a_row_holds_has_its_own_side(solver):
    model = regressor(1, features=1, modes=MODES[:1], places=[0.75])
    for value in (0.75 - 3e-6, 0.75 + 3e-6):
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(2), bounds=(0, 1))
        m.trees = icnn.NetworkBlock(network=model, inputs=[m.x[0] + m.x[1]])
        m.held = pyo.Constraint(expr=m.x[0] + m.x[1] == value)
        m.cost = pyo.Objective(expr=m.trees.outputs[0] + m.x[0])
        solved(m, solver)
        assert m.cost() == pytest.approx(run(model, [value]).item(), abs=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("mode", MODES[:4])
def test_a_row_that_ends_on_a_threshold_does_not_reach_past_it(mode, solver):
    model = regressor(1, features=1, modes=[mode], places=[0.75])
    for sense in (pyo.minimize, pyo.maximize):
        m = boxed(model, [0], [2])
        m.held = pyo.Constraint(expr=2 * m.x[0] == 1.5)
        m.cost = pyo.Objective(expr=m.trees.outputs[0], sense=sense)
        solved(m, solver)
        assert m.cost() == pytest.approx(run(model, [0.75]).item(), abs=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_cell_narrower_than_a_solvers_gap_is_not_lost(solver):
    places = np.float32([0.7, 0.700003])
    for seed in range(4):
        model = regressor(seed, features=1, trees=6, modes=MODES[:1], places=places)
        m = boxed(model, [0], [1])
        m.cost = pyo.Objective(expr=m.trees.outputs[0])
        x = solved(m, solver)
        assert m.cost() == pytest.approx(run(model, [[0], [places.mean()], [1]]).min(), abs=1e-5)
        assert m.cost() == pytest.approx(run(model, x).item(), abs=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("scored", "how"), [([0], "LOGISTIC"), ([0], "NONE"), (range(3), "SOFTMAX")])
def test_a_feasible_set_is_where_its_class_wins(scored, how, solver):
    model = classifier(8, list("abc")[: max(2, len(scored))], scored, how, positive=how == "NONE")
    low, high = cells([0, 0], [2, 2])
    winners = run(model, (low + high) / 2).argmax(axis=1)
    for winner in np.unique(winners):
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(2), bounds=(0, 2))
        m.allowed = icnn.FeasibleSetBlock(network=model, inputs=m.x, feasible_class=int(winner))
        m.cost = pyo.Objective(expr=m.x[0] + 2 * m.x[1])
        assert run(model, solved(m, solver)).argmax() == winner
        assert m.cost() == pytest.approx((low @ [1, 2])[winners == winner].min(), abs=1e-3)


def test_trees_beside_a_network_and_on_expressions():
    model, network, found = regressor(3, modes=MODES[:4]), mlp(0, 2, 6, 1), []
    for solver in SOLVERS:
        m = pyo.ConcreteModel()
        m.x = pyo.Var(range(2), bounds=(0, 1))
        m.trees = icnn.NetworkBlock(network=model, inputs=[m.x[0] + m.x[1], 2 - 2 * m.x[1]])
        m.net = icnn.NetworkBlock(network=network, inputs=m.x)
        m.cost = pyo.Objective(expr=m.trees.outputs[0] + m.net.outputs[0])
        x = solved(m, solver)
        assert m.cost() == pytest.approx(
            (run(model, [x.sum(), 2 - 2 * x[1]]) + runtime(network, x)).item(), abs=1e-5
        )
        found.append(m.cost())
    assert np.ptp(found) < 1e-3


def test_a_block_survives_pickling_scaling_and_a_disjunction():
    model = regressor(5)
    best = run(model, np.mean(cells([0, 0], [2, 2]), axis=0)).min()
    m = boxed(model, [0, 0], [2, 2])
    m.cost = pyo.Objective(expr=m.trees.outputs[0])
    solved(m, "highs")
    m.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.scaling_factor[m.x[0]] = 8.0
    for other in (
        pickle.loads(pickle.dumps(m)),
        pyo.TransformationFactory("core.scale_model").create_using(m, rename=False),
    ):
        solved(other, "highs")
        assert other.cost() == pytest.approx(best, abs=1e-5)
    for transformation in ("gdp.bigm", "gdp.hull"):
        m = pyo.ConcreteModel()
        m.x, m.y, m.on, m.off = (
            pyo.Var(range(2), bounds=(0, 2)),
            pyo.Var(bounds=(-20, 20)),
            Disjunct(),
            Disjunct(),
        )
        m.on.trees = icnn.NetworkBlock(network=model, inputs=m.x)
        m.on.link, m.off.link = (
            pyo.Constraint(expr=m.y == m.on.trees.outputs[0]),
            pyo.Constraint(expr=m.y == 20),
        )
        m.either, m.cost = Disjunction(expr=[m.on, m.off]), pyo.Objective(expr=m.y)
        pyo.TransformationFactory(transformation).apply_to(m)
        solved(m, "highs")
        assert m.cost() == pytest.approx(best, abs=1e-5)


def test_initialize_gives_a_feasible_start_and_check_sees_a_wrong_leaf():
    m = boxed(regressor(2, trees=6), [0, 0], [2, 2])
    m.x.set_values({0: 0.6, 1: 1.1})
    m.trees.initialize()
    rows = list(m.trees.component_data_objects(pyo.Constraint))
    assert min(row.slack() for row in rows) > -1e-9 and m.trees.check()
    m.trees.outputs[0].value += 0.01
    assert not m.trees.check()


def test_an_input_without_bounds_is_named():
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, 1)), pyo.Var()
    with pytest.raises(icnn.Error, match=r"Input y needs a finite .* trees"):
        m.trees = icnn.NetworkBlock(network=regressor(0), inputs=[m.x, m.y])


@pytest.mark.parametrize("seed", range(6))
def test_analysis_agrees_with_enumeration(seed):
    model, (low, high) = regressor(seed, modes=MODES[: 4 + seed % 2]), cells([0, 0.1], [2, 1.9])
    values, found = run(model, (low + high) / 2), analysis.output_range(model, [0, 0.1], [2, 1.9])
    assert found.exact
    np.testing.assert_allclose([found.lower, found.upper], [values.min(0), values.max(0)], atol=1e-5)
    np.testing.assert_allclose(
        run(model, [*found.least_at, *found.most_at]), [found.lower, found.upper], atol=1e-5
    )
    if seed % 2:  # with tests for equality
        with pytest.raises(icnn.Error, match="Use output_range"):
            analysis.verify(model, [0, 0.1], [2, 1.9], [[1]], [0])
        return
    for margin, status in ((-1e-3, "safe"), (1e-3, "unsafe")):
        assert analysis.verify(model, [0, 0.1], [2, 1.9], [[1]], [values.min() + margin]).status == status


@pytest.mark.parametrize("norm", [0, 1, np.inf])
@pytest.mark.parametrize("seed", range(3))
def test_a_counterfactual_is_the_nearest_cell_that_will_do(seed, norm):
    model, (low, high), x = regressor(seed, modes=MODES[:4]), cells([0, 0], [2, 2]), np.array([0.9, 1.1])
    values = run(model, (low + high) / 2)[:, 0]
    wanted = (values.max() + run(model, x).item()) / 2 + 1e-3
    found = analysis.counterfactual(model, x, 0, 2, at_least=wanted, norm=norm)
    distances = np.linalg.norm(x.clip(low, high) - x, norm, axis=1)[values >= wanted]
    assert found.distance == pytest.approx(distances.min(initial=np.inf), abs=1e-3)
    assert found.status == "none" or (found.status == "optimal" and run(model, found.point) >= wanted)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_block_that_is_content_in_both_cells_moves_no_input(solver):
    step = regressor(0, features=1, trees=1, depth=1, modes=["BRANCH_LEQ"], places=[1.0])
    left, right = icnn.load(step)([[0.0], [2.0]])[:, 0]
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(1), bounds=(0, 2))
    m.sales = icnn.NetworkBlock(network=step, inputs=m.x)
    m.safe = icnn.FeasibleSetBlock(network=step, inputs=m.x, feasible_class=0, level=max(left, right) + 1)
    m.cost = pyo.Objective(expr=m.x[0] + 9 * m.sales.outputs[0] / (left - right))
    assert solved(m, solver)[0] > 1
    assert m.sales.check().ok
