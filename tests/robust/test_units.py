"""An answer does not depend on units, on big-M values, or on what the uncertain Params now hold."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

import pyomo_icnn as icnn
from pyomo_icnn import robust
from tests.robust.brute import Line

VERTICES = np.array([[0, 0], [1, 0], [0, 1], [1, 0.4], [0.4, 1]])  # of ξ in [0, 1]², with sum at most 1.4


class Restated:
    """Builds a model whose quantities each have a random unit, and some an offset of up to 1e5 ranges."""

    def __init__(self, seed):
        self.random, self.model = np.random.default_rng([seed, 1]), pyo.ConcreteModel()
        self.model.rows = pyo.ConstraintList()
        self.cost_unit, self.cost_offset = self.units(-6, 7)
        self.big_m = 10 ** self.random.uniform(1.5, 7)

    def units(self, least=-3, most=7, shifted=True):
        unit = 10 ** self.random.uniform(least, most)
        return unit, unit * 10 ** self.random.uniform(0, 5) * self.random.choice([0, 0, 1, -1]) * shifted

    def variable(self, name, upper, shifted=True):
        """A quantity from 0 to `upper`, as an expression of a new Var."""
        unit, offset = self.units(shifted=shifted)
        self.model.add_component(name, var := pyo.Var(bounds=(offset, offset + unit * upper)))
        return (var - offset) / unit

    def scenario(self, size, budget):
        """Quantities in [0, 1] that sum to at most `budget`, as expressions of new Params, and their set."""
        unit, offset = np.array([self.units() for _ in range(size)]).T
        self.model.xi = pyo.Param(range(size), mutable=True, initialize=self.random.choice([0, 1e9]))
        row = 10 ** self.random.uniform(-6, 6) / unit
        region = robust.Polyhedron(offset, offset + unit, [row], budget * row[0] * unit[0] + row @ offset)
        return [(self.model.xi[k] - offset[k]) / unit[k] for k in range(size)], region

    def at_most(self, left, right):
        factor = 10 ** self.random.uniform(-6, 6)
        self.model.rows.add(factor * left <= factor * right)

    def minimise(self, cost):
        self.model.cost = pyo.Objective(expr=self.cost_unit * cost + self.cost_offset)

    def plain(self, value):
        return (value - self.cost_offset) / self.cost_unit


def plants(seed, has_recourse=True):
    """Open and size two plants, see the demands, then produce or buy. A penalty waives the second demand.

    Returns the restated model, its problem, and the optimum: an LP over the set's vertices per choice.
    """
    random, r = np.random.default_rng(seed), Restated(seed)
    opening, sizing, making = random.uniform(1, 6, 2), random.uniform(0.5, 2, 2), random.uniform(0, 2, 2)
    buying, waiving = random.uniform(3, 8), random.uniform(2, 20)
    base, surge, yields = (
        random.uniform(1, 3, 2),
        random.uniform(0, 3, (2, 2)),
        random.uniform(0.3, 1, (2, 2)),
    )
    roof = random.choice([20, r.big_m, np.inf])

    m = r.model
    m.open, m.waive = pyo.Var(range(2), within=pyo.Binary), pyo.Var(within=pyo.Binary)
    size, make = ([r.variable(f"{name}{i}", roof) for i in range(2)] for name in ("size", "make"))
    buy, (xi, region) = r.variable("buy", 1), r.scenario(2, 1.4)
    for i in range(2):
        r.at_most(size[i], r.big_m * m.open[i])
        r.at_most(make[i], size[i])
        demand = base[i] + sum(surge[i, k] * xi[k] for k in range(2))
        r.at_most(demand, sum(yields[i, j] * make[j] for j in range(2)) + buy + i * r.big_m * m.waive)
    per_plant = (opening[i] * m.open[i] + sizing[i] * size[i] + making[i] * make[i] for i in range(2))
    r.minimise(sum(per_plant) + buying * buy + waiving * m.waive)
    recourse = [m.make0, m.make1, m.buy] if has_recourse else []
    problem = robust.Problem(m, uncertain=m.xi, uncertainty=region, recourse=recourse)

    best, count = np.inf, len(VERTICES) if has_recourse else 1
    for *is_open, waive in itertools.product((0, 1), repeat=3):
        rows, ends = [], []
        for index, vertex in enumerate(VERTICES):  # the columns: two sizes, the worst cost, the recourses
            own = np.zeros((5, 3 + 3 * count))
            own[:2, :2], own[2, 2] = -np.eye(2), -1
            start = 3 + 3 * (index % count)
            own[:, start : start + 3] = [[1, 0, 0], [0, 1, 0], [*making, buying], *np.c_[-yields, [-1, -1]]]
            rows += [*own[: 5 - waive]]
            ends += [0, 0, 0, *-(base + surge @ vertex)][: 5 - waive]
        bounds = [(0, 20 * o) for o in is_open] + [(None, None)] + [(0, 20), (0, 20), (0, 1)] * count
        if (lp := linprog([*sizing, 1] + [0] * 3 * count, rows, ends, bounds=bounds)).success:
            best = min(best, lp.fun + opening @ is_open + waiving * waive)
    return r, problem, best


def line(seed):
    """A `Line`, whose recourse is binary and whose parameter is everywhere, in other units."""
    plain, r = Line(seed), Restated(seed)
    m, ((xi,), region) = r.model, r.scenario(1, 1)
    m.x, m.y = (pyo.Var(range(3), within=pyo.Binary) for _ in range(2))

    def expression(table):
        terms = zip(*table.tolist(), [*m.x.values(), *m.y.values(), 1], strict=True)
        return sum((base + slope * xi) * variable for base, slope, variable in terms)

    for table in plain.rows:
        r.at_most(expression(table), 0)
    r.minimise(expression(plain.cost))
    problem = robust.Problem(m, first_stage=m.x, recourse=m.y, uncertain=m.xi, uncertainty=region)
    return r, problem, plain.best_cost()


def check(r, result, best, exact):
    if exact:
        assert result.status == ("optimal" if best < np.inf else "infeasible")
    assert r.plain(result.bound) <= best + 3e-3
    if result.status == "optimal":
        assert r.plain(result.value) == pytest.approx(best, abs=3e-3, rel=2e-4)
    elif result.decision is not None:
        assert r.plain(result.score.guaranteed) >= best - 3e-3


@pytest.mark.parametrize("seed", range(12))
def test_continuous_recourse_in_other_units(seed):
    r, problem, best = plants(seed)
    check(r, robust.solve(problem), best, exact=True)
    for method in (robust.static, robust.relaxed):
        check(r, method(problem), best, exact=False)


@pytest.mark.parametrize("seed", range(12))
def test_one_stage_in_other_units(seed):
    r, problem, best = plants(seed, has_recourse=False)
    for method in (robust.solve, robust.generate_constraints):
        check(r, method(problem), best, exact=True)


@pytest.mark.parametrize("seed", range(12))
def test_integer_recourse_in_other_units(seed):
    r, problem, best = line(seed)
    check(r, robust.ccg(problem), best, exact=True)
    for method in (robust.solve, robust.k_adaptable):
        check(r, method(problem), best, exact=False)


@pytest.mark.parametrize("big_m", [1e1, 1e7, 1e10])
@pytest.mark.parametrize("roof", [10, 1e9, None])
@pytest.mark.parametrize("skip_is_recourse", [False, True])
def test_an_uncertain_row_with_a_big_m(big_m, roof, skip_is_recourse):
    m = pyo.ConcreteModel()
    m.x, m.y, m.skip = pyo.Var(bounds=(0, roof)), pyo.Var(bounds=(0, 0.5)), pyo.Var(domain=pyo.Binary)
    m.u = pyo.Param(mutable=True, initialize=0)
    m.row = pyo.Constraint(expr=m.x + m.y + big_m * m.skip >= 2 + 3 * m.u)
    m.goal = pyo.Objective(expr=m.x + 100 * m.skip + 2 * m.y)
    recourse = [m.y, m.skip] if skip_is_recourse else m.y
    problem = robust.Problem(m, uncertain=m.u, recourse=recourse, uncertainty=robust.Polyhedron([0], [1]))
    result = robust.solve(problem)
    assert (result.status, result.value) == ("optimal", pytest.approx(5, abs=1e-3))
    short = robust.score(problem, [4.499] if skip_is_recourse else [4.499, 1e-7])
    assert short.value == pytest.approx(104.499 if skip_is_recourse else np.inf)


@pytest.mark.parametrize("now", [0, 1, -3, np.inf, None])
@pytest.mark.parametrize("roof", [1, None])
def test_a_problem_is_the_same_whatever_its_params_now_hold(now, roof):
    m = pyo.ConcreteModel()
    m.x, m.y = pyo.Var(bounds=(0, None)), pyo.Var(bounds=(0, roof))
    m.u = pyo.Param(mutable=True, **({} if now is None else {"initialize": now}))
    m.row = pyo.Constraint(expr=m.u * m.x <= 1 + m.y)
    m.room = pyo.Constraint(expr=m.y <= 2 - m.u)
    m.goal = pyo.Objective(expr=m.x - 0.5 * m.y, sense=pyo.maximize)
    for recourse, method in ((m.y, robust.solve), (m.y, robust.relaxed), ((), robust.generate_constraints)):
        result = method(
            robust.Problem(m, uncertain=m.u, recourse=recourse, uncertainty=robust.Polyhedron(0, 1))
        )
        assert (result.status, result.value) == ("optimal", pytest.approx(1.5))
    assert pyo.value(m.u, exception=False) == now


def test_short_sales_are_bounded_by_the_set_alone():
    """In any one scenario the cost has no lower bound."""
    m = pyo.ConcreteModel()
    m.x, m.price = pyo.Var(range(3)), pyo.Param(range(3), mutable=True, initialize=0)
    m.whole = pyo.Constraint(expr=sum(m.x.values()) == 1)
    m.cost = pyo.Objective(expr=sum(m.price[i] * m.x[i] for i in range(3)))
    ball = robust.Ellipsoid([1, 1, 1], np.eye(3), 1)
    result = robust.generate_constraints(robust.Problem(m, uncertain=m.price, uncertainty=ball))
    assert (result.status, result.value) == ("optimal", pytest.approx(1 + 3**-0.5, rel=2e-4))
    tilted = robust.Ellipsoid([1, 1, 9], np.eye(3), 1)
    with pytest.raises(icnn.Error, match="unbounded"):
        robust.generate_constraints(robust.Problem(m, uncertain=m.price, uncertainty=tilted))
