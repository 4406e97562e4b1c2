"""Convex sets and squares in schedules, against SCIP on the lifted model and against known prices."""

import signal
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.contrib.solver.common.factory import SolverFactory as ContribFactory

import pyomo_icnn as icnn
from pyomo_icnn.backends import Rows, pyscipopt
from pyomo_icnn.solver.convex.lazy_tree import LazyTree
from pyomo_icnn.solver.convex.simplex import minimize_all
from pyomo_icnn.solver.methods import branch_and_cut
from tests.networks import lp, mlp, model_on

Condition = pyo.TerminationCondition


def schedule(seed, *, periods=4, n=3, integers=True, quadratic=False, unit=1.0):
    """Units that switch in several ways, with ramps, start-up costs, a demand and a set in each period."""
    rng = np.random.default_rng(seed)
    T, N, m = range(periods), range(n), pyo.ConcreteModel()
    least, rest = rng.choice([-1, 0, 0.2], n), rng.choice([0, 0, 0, -0.5], n)
    is_inverted, sees_states = rng.random(n) < 0.3, rng.random() < 0.4
    m.x = pyo.Var(T, N, bounds=(-unit, unit))
    m.z = pyo.Var(T, N, domain=pyo.Binary if integers else pyo.UnitInterval)
    m.start, m.spare = (
        pyo.Var(T, N, bounds=(0, None)),
        pyo.Var(T, domain=pyo.Integers if integers else pyo.Reals),
    )
    m.rows, cost = pyo.ConstraintList(), 0
    on = {(t, i): 1 - z if is_inverted[i] else z for (t, i), z in m.z.items()}
    for (t, i), x in m.x.items():
        m.rows.add(x <= unit * (rest[i] + (1 - rest[i]) * on[t, i]))
        m.rows.add(x >= unit * (rest[i] + (least[i] - rest[i]) * on[t, i]))
        if t:
            m.rows.add((-0.4 * unit, x - m.x[t - 1, i], 0.35 * unit))
            m.rows.add(m.start[t, i] >= on[t, i] - on[t - 1, i])
        cost += rng.normal(-0.7) * x / unit + rng.uniform(0, 0.5) * on[t, i] + 0.1 * m.start[t, i]
        cost += rng.uniform(0.2, 1) * (x / unit - rng.choice([0, 0.3])) ** 2 if quadratic else 0
    demand = rng.uniform(-0.5, 0.3, periods)
    m.demand = pyo.Constraint(T, rule=lambda m, t: sum(m.x[t, :]) / unit + 0.3 * m.spare[t] >= demand[t])
    m.spare.setlb(0)
    m.spare.setub(2.5)
    if quadratic and seed % 2:
        m.rows.add((m.x[0, 0] - m.x[1, 1]) ** 2 + m.x[1, 1] ** 2 <= 0.4 * unit**2)
    net = icnn.load(mlp(seed, n + sees_states, 12, 8, 1, convex=True))
    level = np.quantile(net(rng.uniform(-1, 1, (200, net.n_inputs))), rng.uniform(0.05, 0.35))
    m.safe = icnn.FeasibleSetBlock(
        T,
        network=net,
        inputs=lambda m, t: [*(x / unit for x in m.x[t, :]), *[m.z[t, 0]] * sees_states],
        level=level,
    )
    m.cost = pyo.Objective(expr=unit * (cost + 0.5 * sum(m.spare.values())))
    return m


def by_scip(m, folder):
    m.write(str(folder / "m.nl"))
    scip = pyscipopt().Model()
    scip.hideOutput()
    scip.readProblem(str(folder / "m.nl"))
    scip.setParam("numerics/feastol", 1e-7)
    scip.optimize()
    return scip.getObjVal() if scip.getStatus() == "optimal" else np.inf


def solve(m, **options):
    return pyo.SolverFactory("icnn").solve(m, **options)


@pytest.mark.parametrize("seed", range(36))
def test_agrees_with_scip_in_any_units(seed, tmp_path):
    unit, kind = (1.0, 1e4, 1e-3, 1.0)[seed % 4], {"quadratic": seed % 3 > 0, "integers": seed % 9 < 7}
    expected, m = by_scip(schedule(seed, **kind), tmp_path), schedule(seed, unit=unit, **kind)
    results = solve(m, rel_gap=1e-6)
    assert results.solver.message.startswith("branch and cut" if kind["integers"] else "cuts")
    if expected == np.inf:
        assert results.solver.termination_condition == Condition.infeasible
        return
    assert pyo.check_optimal_termination(results) and all(block.check().ok for block in m.safe.values())
    assert m.cost() / unit == pytest.approx(expected, abs=3e-5)


@pytest.mark.parametrize("seed", [0, 2, 4, 8])
def test_hull_and_mixing_cuts_raise_the_bound_and_keep_every_point(seed, monkeypatch):
    """Their points come from solves under other costs, with no such cuts."""
    seen, original = [], branch_and_cut._hull_cuts

    def recorded(loop):
        before = loop.converge()[1]
        cuts = Rows.stack(original(loop))
        seen.append((loop, cuts, loop.converge()[1] - before))
        return []

    monkeypatch.setattr(branch_and_cut, "_hull_cuts", recorded)
    solve(schedule(seed, quadratic=seed > 2))
    (loop, cuts, gain), rng = seen[0], np.random.default_rng(seed)
    assert len(cuts) and gain > 1e-3
    monkeypatch.setattr(branch_and_cut, "_hull_cuts", lambda loop: [])
    scaled = loop.run.scaled
    for _ in range(4):
        cost = scaled.original.cost * rng.uniform(0.1, 3, scaled.original.width)
        point = icnn.solver.solve(replace(scaled.original, cost=cost), icnn.solver.Settings()).point
        assert cuts.excess(loop.extended(scaled.scaling.scaled(point))).max() < 1e-5


def test_a_long_schedule_that_starts_from_gradient_steps():
    ours, theirs = (schedule(2, periods=20, n=5, integers=False) for _ in range(2))
    assert solve(ours).solver.message.startswith("cuts")
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(theirs))
    assert ours.cost() == pytest.approx(theirs.cost(), abs=1e-5)


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e4])
@pytest.mark.parametrize("factory", [pyo.SolverFactory, ContribFactory])
def test_the_price_of_power_is_the_marginal_cost_of_the_units_that_run(unit, factory):
    m, fuel, curve = model_on([0] * 3, [None] * 3), [20, 22, 21], [0.02, 0.05, 0.01]
    m.on = pyo.Var(range(3), domain=pyo.Binary)
    m.size = pyo.Constraint(range(3), rule=lambda m, g: m.x[g] <= 300 * unit * m.on[g])
    m.demand = pyo.Constraint(expr=sum(m.x.values()) == 400 * unit)
    costs = (fuel[g] * x / unit + curve[g] * (x / unit) ** 2 for g, x in m.x.items())
    m.cost = pyo.Objective(expr=sum(costs) + 100 * m.on[0] + 9000 * m.on[1] + 100 * m.on[2])
    if factory is ContribFactory:
        duals = factory("icnn").solve(m).solution_loader.get_duals()
    else:
        duals = m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
        factory("icnn").solve(m)
        assert m.x[0].value == pytest.approx(150 * unit, rel=1e-8)
    assert duals[m.demand] * unit == pytest.approx(26, rel=1e-8)  # 20 + 0.04 * 150 and 21 + 0.02 * 250


@pytest.mark.parametrize(("seed", "quadratic"), [(1, False), (3, False), (4, True), (8, True)])
def test_prices_lie_between_the_slopes_of_the_cost_with_the_integers_fixed(seed, quadratic):
    m, step = schedule(seed, quadratic=quadratic), 1e-3
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    pyo.assert_optimal_termination(solve(m))
    cost, rows = m.cost(), [*m.demand.values(), *(block.sublevel for block in m.safe.values())]
    prices = [m.dual[row] for row in rows]
    assert np.count_nonzero(prices[4:])
    m.z.fix()
    m.spare.fix()
    for row, price in zip(rows, prices, strict=True):
        lower, body, upper = row.lower, row.body, row.upper
        for move in (-step, step):
            row.set_value(body >= lower + move if upper is None else body <= upper + move)
            assert solve(m).problem.upper_bound >= cost + price * move - 1e-6
        row.set_value((lower, body, upper))


def test_a_smooth_optimum_and_its_price_are_exact():
    m = model_on([None] * 3, [None] * 3)
    m.ball = pyo.Constraint(expr=sum(x**2 for x in m.x.values()) <= 4)
    m.cost = pyo.Objective(expr=m.x[0] + 2 * m.x[1] + 2 * m.x[2], sense=pyo.maximize)
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    assert solve(m).solver.message.startswith("cuts")
    assert [*(x.value for x in m.x.values()), m.dual[m.ball]] == pytest.approx(
        [2 / 3, 4 / 3, 4 / 3, 0.75], abs=1e-8
    )


def test_prices_of_logarithms_and_of_a_distant_optimum():
    m = model_on([0] * 30 + [None], [None] * 31)
    m.budget = pyo.Constraint(expr=sum((1 + i % 4) * m.x[i] for i in range(30)) <= 100)
    utility = sum((1 + i % 3) * pyo.log(m.x[i]) for i in range(30))
    m.cost = pyo.Objective(expr=utility + m.x[30] - 1e-5 * m.x[30] ** 2, sense=pyo.maximize)
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    assert solve(m).solver.message.startswith("cuts")
    assert (m.dual[m.budget], m.x[30].value) == pytest.approx((60 / 100, 5e4), rel=1e-7)


def test_ctrl_c_in_the_tree_returns_the_incumbent(monkeypatch):
    monkeypatch.setattr(branch_and_cut, "_hull_cuts", lambda loop: [])
    monkeypatch.setattr(LazyTree, "_report", lambda *_: signal.raise_signal(signal.SIGINT))
    m = schedule(2, periods=12)
    results = solve(m)
    assert results.solver.termination_condition == Condition.userInterrupt
    assert results.problem.lower_bound < results.problem.upper_bound == pytest.approx(m.cost())


@pytest.mark.parametrize("seed", range(10))
def test_the_simplex_with_an_oracle_against_scipy(seed):
    rng, n = np.random.default_rng(seed), 1 + seed % 5
    rows, ceilings = rng.integers(-2, 3, (9, 2 + n)).astype(float), rng.normal(1.5, 1, 9)
    cost, parameters = rng.integers(-2, 3, (8, n)).astype(float), rng.uniform(-1, 1, (8, 2))
    lower, upper = -np.ones((8, n)), rng.integers(-1, 3, (8, n)).astype(float)

    def oracle(lps, points):
        worst = (points @ rows.T - ceilings).argmax(axis=1)
        return rows[worst], ceilings[worst]

    found = minimize_all(cost, lower, upper, parameters, oracle, 1e-9)
    bounds = np.vecdot(found.slopes, parameters) + found.constants
    sides = ceilings - parameters @ rows[:, :2].T
    expected = [lp(c, rows[:, 2:], b, *box) for c, b, *box in zip(cost, sides, lower, upper, strict=True)]
    assert np.where(found.is_infeasible & (bounds > 0), np.inf, bounds) == pytest.approx(expected, abs=1e-6)
