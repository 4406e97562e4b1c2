"""Nonlinear hosts and smooth networks, against a fine grid and against optima that are known."""

import math
import os

import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import pyomo_icnn as icnn
from pyomo_icnn.network import Affine, Builder, Node
from pyomo_icnn.network.operations import Sigmoid, Silu, Softplus, Tanh
from pyomo_icnn.solver import Compiler
from pyomo_icnn.solver.methods import taylor_search
from tests.networks import ABS, block_model, chain, model_on

Condition = pyo.TerminationCondition


def smooth_network(rng, n, width):
    """Two random layers, of which one may be a ReLU layer."""
    builder, node = Builder(n), Node("layer")
    values = builder.inputs
    for curve in rng.choice([Tanh, Sigmoid, Silu, Softplus, None], 2, replace=False):
        a = Affine.dense(rng.normal(size=(width, len(values))), rng.normal(size=width)).of(values)
        values = builder.leaky(a, np.zeros(width), node) if curve is None else builder.curve(curve(), a, node)
    return builder.finish(Affine.dense(0.5 * rng.normal(size=(1, width)), np.zeros(1)).of(values))


def formula(rng, depth, count):
    """A random function of `count` values and of the module that holds exp and the like."""
    if not depth:
        i, j = rng.integers(count, size=2)
        a, b, c = rng.normal(size=3).tolist()
        b *= rng.random() < 0.4
        return lambda f, x: a * x[i] + b * x[j] + c / 2
    u, v = formula(rng, depth - 1, count), formula(rng, rng.integers(depth), count)
    return [
        lambda f, x: u(f, x) * v(f, x),
        lambda f, x: u(f, x) - v(f, x) ** 2,
        lambda f, x: u(f, x) ** 2 + v(f, x),
        lambda f, x: u(f, x) ** 3 / 4 + v(f, x),
        lambda f, x: u(f, x) / (0.5 + v(f, x) ** 2),
        lambda f, x: f.exp(f.tanh(u(f, x))) - v(f, x),
        lambda f, x: f.log(0.1 + abs(u(f, x))) + v(f, x),
        lambda f, x: f.sqrt(0.1 + u(f, x) ** 2) * v(f, x),
        lambda f, x: f.sin(2 * u(f, x)) + f.cos(v(f, x)),
        lambda f, x: v(f, x) / (1 + 2 * f.exp(f.sin(u(f, x)))),
    ][rng.integers(10)]


class RandomModel:
    """Two decisions and perhaps an integer; variables that equalities define; a row; and random units."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        units = 10 ** rng.uniform(-4, 6, 6) if seed % 2 else np.ones(6)
        self.levels = rng.choice([1, 1, 3])
        self.network = smooth_network(rng, 2, 6) if rng.random() < 0.5 else None
        self.defined, self.row, self.cost = formula(rng, 1, 3), formula(rng, 2, 5), formula(rng, 2, 5)
        values = self.on_grid(40)
        self.limit = float(np.quantile(self.row(np, values), rng.uniform(0.2, 0.9)))

        m = self.model = model_on((-units[:2]).tolist(), units[:2].tolist())
        m.k, m.y, m.rows = (
            pyo.Var(domain=pyo.Integers, bounds=(0, self.levels - 1)),
            pyo.Var(),
            pyo.ConstraintList(),
        )
        x = [m.x[0] / units[0], m.x[1] / units[1], m.k, m.y / units[2]]
        if seed % 3:
            m.rows.add(units[3] * (x[3] - self.defined(pyo, x)) == 0)
        else:  # a balance, which defines y only once it is divided
            m.rows.add(x[3] * (2 + x[0]) == self.defined(pyo, x) * (2 + x[0]))
        if self.network:
            m.net = icnn.NetworkBlock(network=self.network, inputs=x[:2])
        x.append(m.net.outputs[0] if self.network else x[0])
        m.rows.add(units[4] * self.row(pyo, x) <= units[4] * self.limit)
        self.money = units[5] * rng.choice([-1, 1])
        m.cost = pyo.Objective(expr=self.money * (self.cost(pyo, x) + x[4] / 2), sense=np.sign(self.money))
        self.units = units

    def values(self, x0, x1, k):
        output = self.network(np.column_stack([x0, x1]))[:, 0] if self.network else x0
        return [x0, x1, k, self.defined(np, [x0, x1, k]), output]

    def on_grid(self, side):
        axis = np.linspace(-1, 1, side)
        return self.values(*(each.ravel() for each in np.meshgrid(axis, axis, np.arange(self.levels))))

    def costs(self, values, tolerance=0.0):
        is_feasible = self.row(np, values) <= self.limit + tolerance
        return np.where(is_feasible, self.cost(np, values) + values[4] / 2, np.inf)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYOMO_ICNN_SEEDS", 50))))
def test_random_models_agree_with_a_grid(seed, monkeypatch):
    case = RandomModel(seed)
    if seed % 4 == 0 and not case.network:  # the others that SCIP would get are larger
        monkeypatch.setattr(taylor_search, "accepts", lambda run: False)
    m, least = case.model, case.costs(case.on_grid(200), 1e-12).min()
    results = pyo.SolverFactory("icnn").solve(m)
    assert results.solver.termination_condition == Condition.optimal
    point = [
        np.array([value])
        for value in (*np.divide([v.value or 0 for v in m.x.values()], case.units[:2]), m.k.value or 0)
    ]
    found = case.costs(case.values(*point), 1e-4).item()
    ends = results.problem.lower_bound / case.money, results.problem.upper_bound / case.money
    assert found == approx(m.cost() / case.money, abs=1e-4, rel=1e-4)
    assert found <= least + 1e-3 * (1 + abs(least)) and min(ends) <= least + 1e-5 * (1 + abs(least))


@pytest.mark.parametrize("seed", range(5))
def test_scip_agrees_on_a_network(seed, monkeypatch):
    values = []
    for method in ("Taylor search", "SCIP"):
        m = block_model(smooth_network(np.random.default_rng(seed), 2, 3), [-1, -1], [1, 1])
        m.cost.expr *= 2 + m.x[0]
        results = pyo.SolverFactory("icnn").solve(m)
        assert pyo.check_optimal_termination(results) and results.solver.message.startswith(method)
        values += [m.cost(), results.problem.lower_bound]
        monkeypatch.setattr(taylor_search, "accepts", lambda run: False)
    assert values == approx([values[0]] * 4, rel=3e-4, abs=1e-5)


def test_the_flowsheet_example():
    pytest.importorskip("skl2onnx")
    from examples import flowsheet

    m, simulated = flowsheet.main()
    assert m.product() == approx(simulated, rel=0.03) and m.reactor.check().ok
    assert min(min(row.lslack(), row.uslack()) for row in (m.mixer, m.splitter, m.size, m.purity)) > -1e-3


def test_a_kept_solver_follows_a_changed_param():
    m, solver = model_on([-3, -3], [3, 3]), pyo.SolverFactory("icnn")
    m.area = pyo.Param(initialize=1, mutable=True)
    m.row = pyo.Constraint(expr=m.x[0] * m.x[1] >= m.area)
    m.cost = pyo.Objective(expr=m.x[0] ** 2 + m.x[1] ** 2)
    for area, warmstart in ((1, False), (4, False), (2, True)):
        m.area = area
        pyo.assert_optimal_termination(solver.solve(m, warmstart=warmstart))
        assert m.cost() == approx(2 * area, rel=2e-4)


def solved(objective, lower, upper, *rows, **options):
    """The results, and the model, for an objective and rows that are functions of the variables."""
    m = model_on(lower, upper)
    m.cost = pyo.Objective(expr=objective(*m.x.values()))
    m.rows = pyo.Constraint(range(len(rows)), rule=lambda m, i: rows[i](*m.x.values()))
    return pyo.SolverFactory("icnn").solve(m, **options), m


def camel(x, y):
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2


@pytest.mark.parametrize("size", [4, 100, 1e4, None])
@pytest.mark.parametrize(
    ("objective", "least"),
    [
        (lambda x, y: 100 * (y - x**2) ** 2 + (1 - x) ** 2, 0.0),
        (lambda x, y: (x - 2) ** 2 + (y + 1) ** 2 + x * y, -13 / 3),
        (lambda x, y: pyo.exp(x) - 2 * x + y**2, 2 - 2 * math.log(2)),
        (lambda x, y: (x**2 - 1) ** 2 + (y**2 - 4) ** 2 + (x - 1) ** 2 + abs(y - 2) + 1, 1.0),
    ],
)
def test_the_optimum_does_not_depend_on_a_wide_box(objective, least, size):
    results, m = solved(objective, [size and -size] * 2, [size] * 2)
    assert results.solver.termination_condition == Condition.optimal
    assert m.cost() == approx(least, abs=1e-3) and results.problem.lower_bound == approx(least, abs=2e-3)


@pytest.mark.parametrize("size", [3, 100, 1e4])
def test_the_six_hump_camel(size):
    results, m = solved(camel, [-size] * 2, [size] * 2)
    assert results.solver.termination_condition == Condition.optimal
    assert m.cost() == approx(-1.0316285, abs=2e-4)


@pytest.mark.parametrize("size", [2, 1e9, None])
def test_a_row_is_met_whatever_the_box(size):
    results, m = solved(lambda x, y: x * y, [size and -size] * 2, [size] * 2, lambda x, y: x**2 + y**2 == 1)
    assert results.solver.termination_condition == Condition.optimal
    assert m.cost() == approx(-0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("objective", "lower", "upper", "least"),
    [
        (lambda x: x - pyo.log(x), -5, 5, 1.0),
        (lambda x: x - pyo.log(x), None, None, 1.0),
        (lambda x: x + pyo.sqrt(x - 1), -5, 5, 1.0),
        (lambda x: x + x**1.5, -5, 5, 0.0),
        (lambda x: x + 4 / x, 0, None, 4.0),
        (lambda x: x**2 + 1 / x**2, -3, 2, 2.0),
        (lambda x: x**x, 0.01, 3, math.exp(-1 / math.e)),
        (lambda x: pyo.cosh(x) - pyo.sinh(x) / 2, -4, 4, math.sqrt(0.75)),
        (lambda x: pyo.tan(x) - 2 * x, -1, 1.5, 1 - math.pi / 2),
        (lambda x: 2**x - pyo.log10(x) * 2 * math.log(2) * math.log(10), 0, 9, 2.0),
        (lambda x: 2 * abs(x - 1) - abs(x), None, None, -1.0),
    ],
)
def test_functions_keep_to_their_domains(objective, lower, upper, least):
    results, m = solved(objective, [lower], [upper])
    assert results.solver.termination_condition == Condition.optimal
    assert m.cost() == approx(least, abs=1e-3)


@pytest.mark.parametrize(
    ("objective", "lower", "upper"),
    [
        (pyo.log, 0, 1),
        (lambda x: 1 / x, -1, 1),
        (lambda x: -(x**2), None, None),
        (lambda x: -pyo.log(x), 1, None),
    ],
)
def test_no_optimum_is_claimed_where_there_is_none(objective, lower, upper):
    results, _ = solved(objective, [lower], [upper])
    assert results.solver.termination_condition != Condition.optimal
    assert results.problem.lower_bound < -600  # the logarithm of the least float


@pytest.mark.parametrize("count", [3, 40])
def test_a_free_energy_is_least_at_boltzmanns_distribution(count):
    results, m = solved(
        lambda *p: sum(share * pyo.log(2 * share) + 0.3 * i * share for i, share in enumerate(p)),
        [0] * count,
        [1] * count,
        lambda *p: sum(p) == 1,
    )
    assert results.solver.termination_condition == Condition.optimal
    assert m.cost() == approx(math.log(2 / np.exp(-0.3 * np.arange(count)).sum()), abs=2e-4)


def test_integer_factors():
    m = model_on([0, 0], [20, 20])
    m.x.domain = pyo.Integers
    m.row, m.cost = pyo.Constraint(expr=m.x[0] * m.x[1] == 221), pyo.Objective(expr=m.x[0])
    pyo.assert_optimal_termination(pyo.SolverFactory("icnn").solve(m))
    assert [x.value for x in m.x.values()] == [13, 17]


def test_a_network_keeps_to_its_own_domain():
    builder = Builder(2)
    root = builder.power(Affine.dense(np.array([[1.0, 2.0]]), np.array([-1.0])), 1.5, Node("root"))
    m = block_model(builder.finish(root), [-1, -1], [1, 1])
    m.cost.expr += m.x[0] ** 2 + m.x[1] ** 2
    results = pyo.SolverFactory("icnn").solve(m)
    assert pyo.check_optimal_termination(results) and m.cost() == approx(0.2, abs=1e-4)


def test_infeasible_models():
    for row in (lambda x, y: x * y >= 1.01, lambda x, y: pyo.sqrt(x + y - 3) >= 0):
        results, _ = solved(lambda x, y: x, [-1, -1], [1, 1], row)
        assert results.solver.termination_condition == Condition.infeasible


def test_haverlys_pooling_problem():
    """Its published optimum is a profit of 400, and it has a local one at 100."""
    results, m = solved(
        lambda a, b, q, px, py, cx, cy: 6 * a + 16 * b + 10 * (cx + cy) - 9 * (px + cx) - 15 * (py + cy),
        [0, 0, 1, 0, 0, 0, 0],
        [None, None, 3, None, None, None, None],
        lambda a, b, q, px, py, cx, cy: a + b == px + py,
        lambda a, b, q, px, py, cx, cy: 3 * a + b == q * (px + py),
        lambda a, b, q, px, py, cx, cy: q * px + 2 * cx <= 2.5 * (px + cx),
        lambda a, b, q, px, py, cx, cy: q * py + 2 * cy <= 1.5 * (py + cy),
        lambda a, b, q, px, py, cx, cy: px + cx <= 100,
        lambda a, b, q, px, py, cx, cy: py + cy <= 200,
    )
    assert results.solver.termination_condition == Condition.optimal
    assert m.cost() == approx(-400, rel=1e-4)


def test_a_flow_of_zero_leaves_its_concentration_free():
    results, m = solved(lambda f, c, g: f + c, [0, -1, 0], [1, 1, 1], lambda f, c, g: f * c == g * f**2)
    assert results.solver.termination_condition == Condition.optimal and m.cost() == approx(-1, abs=1e-4)


@pytest.mark.parametrize(
    ("form", "is_convex"),
    [
        (lambda x, y, z: x * x + x * y + y * y, True),
        (lambda x, y, z: (x + y) * (x + y + 1) + (z - 1) * (z + 2), True),
        (lambda x, y, z: x**2 + 1e8 * y**2 - (x - 1e4 * y) ** 2 / 2 + z, True),
        (lambda x, y, z: pyo.exp(x * (x - y) + y**2) + 1 / z + z**3 - pyo.log(z), True),
        (lambda x, y, z: x * x + 2.001 * x * y + y * y, False),
        (lambda x, y, z: x**3 + z, False),
    ],
)
def test_convex_forms_are_seen_to_be(form, is_convex):
    m = model_on([-1, -1, 1], [1, 1, 2])
    m.cost = pyo.Objective(expr=form(*m.x.values()))
    m.x.set_values({0: 0.3, 1: -0.8, 2: 1.7})
    compiled = Compiler(nonlinear="terms")(m)
    point = compiled.problem.settled(compiled.padded([variable.value for variable in compiled.variables]))
    assert compiled.problem.is_convex == is_convex and compiled.problem.value(point) == approx(m.cost())


def test_terms_of_one_form_are_one_group():
    m = model_on([0] * 50, [1] * 50)
    m.cost = pyo.Objective(expr=sum(i * m.x[i] * m.x[i - 1] + m.x[i - 1] * m.x[i] for i in range(1, 50)))
    assert [len(group) for group in Compiler(nonlinear="terms")(m).problem.groups] == [49]
    with pytest.raises(icnn.Error, match="'cost' is nonlinear"):
        Compiler()(m)


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (pyo.asin, "'cost' is nonlinear in asin"),
        (lambda x: (-2) ** x, "'cost' is nonlinear"),
        (lambda x: x / (x - x), "'cost' cannot be evaluated"),
        (lambda x: x * pyo.log(x - x - 1), "'cost' cannot be evaluated"),
        (lambda x: pyo.exp(x + math.nan), "'cost' holds NaN"),
    ],
)
def test_what_cannot_be_read_is_named(objective, message):
    with pytest.raises(icnn.Error, match=message):
        solved(objective, [0], [1])


@pytest.mark.parametrize("size", [1e9, 1e15, 1e19])
def test_a_huge_box_around_a_network_with_few_kinks(size):
    first = np.array([[1.0, 0], [-1, 0], [0, 1], [0, -1]]), np.array([-5.0, 5, 0, 0])
    m = block_model(
        chain(first, (np.array([[1.0, 1, 2, 2]]), np.zeros(1))), [-size] * 2, [size] * 2, relation=">="
    )
    m.row = pyo.Constraint(expr=m.net.outputs[0] <= 1)
    m.cost.expr = m.x[0] + m.x[1]
    pyo.assert_optimal_termination(pyo.SolverFactory("icnn").solve(m))
    assert m.cost() == approx(4, abs=1e-4)


def test_price_times_a_relu_demand():
    m = block_model(ABS, [-1], [2])
    m.cost.expr = m.net.outputs[0] * (m.x[0] - 2)
    m.row = pyo.Constraint(expr=m.x[0] >= -0.2)
    pyo.assert_optimal_termination(pyo.SolverFactory("icnn").solve(m))
    assert m.cost() == approx(-1, abs=1e-4) and m.net.check().ok
