"""A model keeps its optimum in any units. Set PYOMO_ICNN_SEEDS for more random hosts than the usual."""

import os

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from tests.networks import ABS, block_model, chain, model_on, optimum, random_layers

Condition = pyo.TerminationCondition
# Offsets beside a wide window, a variable tied to an output, or inputs that the rows fix.
HARD = 156, 291, 340, 470, 499, 585, 727, 859, 1299, 1469, 1713, 2447, 2590


def in_units(layers, centre=0.0, width=1.0, offset=0.0, factor=1.0):
    """The network offset + factor * f((x - centre) / width)."""
    (W, b), *middle, (V, c) = layers
    first = W / width, b - (W / width) @ np.broadcast_to(centre, W.shape[1])
    return chain(first, *middle, (V * factor, c * factor + offset))


class Host:
    """A random model with fixed charges, equalities and one or two blocks, in plain or in random units."""

    def __init__(self, seed, *, restated):
        rng, units = np.random.default_rng(seed), np.random.default_rng([seed, 1])

        def unit(least, most, size=None):
            return 10 ** (restated * units.uniform(least, most, size) * (units.random() < 0.8))

        n, convex = rng.choice([1, 2, 3, 5, 8]), rng.random() < 0.5
        switches, is_open = rng.integers(0, n + 1) * (rng.random() < 0.6), convex and rng.random() < 0.3
        width = unit(-3, 7, n) if units.random() < 0.5 else np.full(n, unit(-3, 7))
        centre = restated * width * units.choice([0, 0, 3, -40], n) * (np.arange(n) >= switches)
        lower = np.where(np.arange(n) < switches, 0, -1) * width + centre
        m = self.model = model_on(lower.tolist(), [None] * n if is_open else (centre + width).tolist())
        x = [(m.x[i] - centre[i]) / width[i] for i in range(n)]
        m.on, m.rows = pyo.Var(range(switches), domain=pyo.Binary), pyo.ConstraintList()
        for i in m.on:
            m.rows.add(m.x[i] <= (1e3 if is_open else 1) * unit(0, 3 if is_open else 6) * width[i] * m.on[i])
        y = []
        for index in range(rng.integers(1, 3) if n < 8 else 1):
            layers = random_layers(rng, [n, *([24, 10] if convex else [6, 4]), 1], convex)
            factor = unit(-6, 7)
            offset = factor * (unit(0, 5) - 1) * units.choice([-1, 1])
            network = in_units(layers, centre, width, offset, factor)
            if rng.random() < 0.35:
                level = icnn.load(chain(*layers))(rng.uniform(0, 0.5, n)).item() + 0.05
                block = icnn.FeasibleSetBlock(network=network, inputs=m.x, level=offset + factor * level)
                m.add_component(f"net{index}", block)
                continue
            relation = ">=" if is_open or (convex and rng.random() < 0.7) else "=="
            m.add_component(
                f"net{index}", block := icnn.NetworkBlock(network=network, inputs=m.x, relation=relation)
            )
            output = block.outputs[0]
            if rng.random() < 0.3:  # by way of a variable of the host
                m.add_component(f"y{index}", output := pyo.Var())
                m.rows.add(output == block.outputs[0])
            y.append((output, offset, factor))
        m.side = pyo.Param(initialize=0, mutable=True)
        for _ in range(rng.integers(0, 3)):
            body = rng.normal(size=n) @ x - m.side - rng.uniform(-0.1, 0.5)
            if rng.random() < 0.3:
                m.rows.add(unit(-4, 4) * body == 0)
            else:
                body += sum(rng.uniform(0, 0.3) * (out - offset) / factor for out, offset, factor in y)
                m.rows.add(unit(-4, 4) * body <= 0)
        # The objective keeps the offsets of its outputs, as a user's would.
        self.money = unit(-3, 7) * units.choice([-1, 1])
        self.offset = sum(offset / factor for _, offset, factor in y)
        cost = 0.3 * rng.normal(size=n) @ x + sum(rng.uniform(0.02, 0.2) * on for on in m.on.values())
        cost += sum(out / factor for out, _, factor in y) + (0.5 * sum(x) if is_open else 0)
        m.cost = pyo.Objective(expr=self.money * cost, sense=np.sign(self.money))
        self.edit = rng.uniform(-0.3, 0.3)

    def plain(self, value):
        return value / self.money - self.offset


@pytest.mark.parametrize("seed", sorted({*range(int(os.environ.get("PYOMO_ICNN_SEEDS", 120))), *HARD}))
def test_random_hosts_keep_their_optimum(seed):
    plain, host, kept = Host(seed, restated=False), Host(seed, restated=True), pyo.SolverFactory("icnn")
    for side in (0, host.edit):
        plain.model.side = host.model.side = side
        options = {"mip_rel_gap": 1e-7, "mip_feasibility_tolerance": 1e-9}
        expected = pyo.SolverFactory("highs").solve(plain.model, load_solutions=False, options=options)
        results = kept.solve(host.model)
        if not pyo.check_optimal_termination(expected):
            assert results.solver.termination_condition in (Condition.infeasible, Condition.unbounded)
            continue
        plain.model.solutions.load_from(expected)
        assert results.solver.termination_condition == Condition.optimal
        found = host.model.cost(), results.problem.lower_bound, results.problem.upper_bound
        assert [*map(host.plain, found)] == pytest.approx(
            [plain.plain(plain.model.cost())] * 3, abs=1e-3, rel=2e-4
        )


def test_fixed_charge_with_a_big_m():
    m = model_on([0] * 7, [1] * 7)
    m.on = pyo.Var(range(7), domain=pyo.Binary)
    m.switch = pyo.Constraint(range(7), rule=lambda m, i: m.x[i] <= 1e6 * m.on[i])
    network = chain(*random_layers(np.random.default_rng(5), [7, 30, 6, 1], convex=True))
    m.net = icnn.NetworkBlock(network=network, inputs=m.x, relation=">=")
    m.cost = pyo.Objective(expr=m.net.outputs[0] + 0.1 * sum(m.on.values()))
    assert optimum(m, "icnn") == pytest.approx(1.5545, abs=3e-4)


@pytest.mark.parametrize("big_m", [1e6, 1e9, 1e12])
def test_a_big_m_that_no_bound_replaces(big_m):
    m = model_on([0, 0], [None, None])
    m.on = pyo.Var(range(2), domain=pyo.Binary)
    m.switch = pyo.Constraint(range(2), rule=lambda m, i: m.x[i] <= big_m * m.on[i])
    m.demand = pyo.Constraint(expr=m.x[0] + m.x[1] >= 0.5)
    m.cost = pyo.Objective(expr=m.x[0] + 3 * m.x[1] + 10 * m.on[0] + 4 * m.on[1])
    assert optimum(m, "icnn") == pytest.approx(5.5) and m.on[1].value == 1


def test_a_kept_solver_drops_a_point_that_an_edit_forbids():
    m, solver = block_model(ABS, [-1], [1], pyo.maximize), pyo.SolverFactory("icnn")
    m.income, m.spent = pyo.Var(bounds=(0, 5e6)), pyo.Var(bounds=(5e6 - 10, None))
    m.margin = pyo.Param(initialize=0, mutable=True)
    m.row = pyo.Constraint(expr=m.income - m.spent - 10 * m.net.outputs[0] >= m.margin)
    solver.solve(m)
    m.margin = 9
    pyo.assert_optimal_termination(solver.solve(m))
    assert m.cost() == pytest.approx(0.1, abs=1e-4)


@pytest.mark.parametrize(
    ("seed", "n", "offset", "factor"), [(82, 2, 5e7, 1e7), (5, 5, 1e6, 1), (5, 5, 0, 1e-6)]
)
def test_a_convex_set_whose_output_has_other_units(seed, n, offset, factor):
    rng = np.random.default_rng(seed)
    layers, cost = random_layers(rng, [n, 30, 12, 1], convex=True), 0.1 * rng.normal(size=n)
    level = icnn.load(chain(*layers))(np.zeros(n)).item() + 0.3

    def solved(offset, factor, solver):
        m, network = model_on([-10] * n, [10] * n), in_units(layers, offset=offset, factor=factor)
        m.safe = icnn.FeasibleSetBlock(network=network, inputs=m.x, level=offset + factor * level)
        m.cost = pyo.Objective(expr=cost @ [*m.x.values()])
        return optimum(m, solver)

    assert solved(offset, factor, "icnn") == pytest.approx(solved(0, 1, "highs"), rel=1e-4)


def test_an_unbounded_lp_with_an_output_in_dollars():
    layers = random_layers(np.random.default_rng(0), [2, 30, 12, 1], convex=True)
    m = block_model(in_units(layers, offset=5e7, factor=1e7), [None] * 2, [None] * 2, relation=">=")
    m.cost.expr = m.net.outputs[0] / 1e7 - 50 * m.x[0]
    assert pyo.SolverFactory("icnn").solve(m).solver.termination_condition == Condition.unbounded


@pytest.mark.parametrize("coefficient", [1e-9, 1e-14, 1e16])
def test_an_extreme_coefficient_in_the_host(coefficient):
    m = model_on([0], [10 / coefficient])
    m.row = pyo.Constraint(expr=coefficient * m.x[0] >= 1)
    m.cost = pyo.Objective(expr=m.x[0])
    assert optimum(m, "icnn") * coefficient == pytest.approx(1)


@pytest.mark.parametrize("ceiling", [1e6, 1e9, 1e15])
def test_huge_bounds_that_stand_for_none(ceiling):
    m = model_on([0] * 3, [ceiling] * 3)
    m.rows = pyo.Constraint(range(3), rule=lambda m, i: m.x[i] + m.x[(i + 1) % 3] >= 1e-3 * (i + 2))
    m.cost = pyo.Objective(expr=sum(m.x.values()))
    assert optimum(m, "icnn") == pytest.approx(4.5e-3)


def test_a_huge_penalty_does_not_hide_small_costs():
    layers = random_layers(np.random.default_rng(1), [2, 8, 8, 1])
    m = block_model(chain(*layers), [-1, -1], [1, 1])
    expected = optimum(m.clone())
    m.short = pyo.Var(bounds=(0, 10))
    m.row = pyo.Constraint(expr=m.x[0] + m.short >= -1)
    m.cost.expr += 1e9 * m.short + 1e6
    assert optimum(m, "icnn") - 1e6 == pytest.approx(expected, abs=3e-4)
