"""Small problems, and their solutions by enumeration with SciPy's LP solver."""

import itertools
import json

import numpy as np
import pyomo.environ as pyo
import pytest
from scipy.optimize import linprog

from pyomo_icnn import robust
from tests.corpus import DATA


def binaries(n):
    return np.array(list(itertools.product((0.0, 1.0), repeat=n)))


def published(name):
    if DATA is None or not (DATA / "robust").is_dir():
        pytest.skip("needs PYOMO_ICNN_DATA")
    return {record["name"]: record for record in json.loads((DATA / "robust" / f"{name}.json").read_text())}


def knapsack_plans(instance, x):
    """The profit of each feasible recourse, as a constant and a loss per unit of the scenario."""
    p_bar, p_hat, c, t, f = (np.array(instance[key]) for key in ("p_bar", "p_hat", "c", "t", "f"))
    states = np.array(list(itertools.product(*(range(3 if taken else 1) for taken in x))))
    states = states[(states > 0) @ c + (states == 2) @ t <= instance["capacity"]]
    return (p_bar - f) @ x + (states > 0) @ f, (states == 1) * p_hat


def worst_of_best(instance, profits, losses):
    """The least, over the budget set, of the best of some plans."""
    n = instance["n"]
    rows = np.vstack([np.column_stack([-losses, -np.ones(len(losses))]), [1] * n + [0]])
    ends = np.append(-profits, instance["gamma"])
    return linprog([0] * n + [1], rows, ends, bounds=[(0, 1)] * n + [(None, None)]).fun


def knapsack_score(instance, x):
    return worst_of_best(instance, *knapsack_plans(instance, x))


class Line:
    """A random problem with three binaries in each stage and one parameter in [0, 1], which is everywhere."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.rows, self.cost = random.integers(-4, 5, (2, 2, 7)), random.integers(-5, 6, (2, 7))
        self.rows[:, 0, 6] -= 2
        self.sense = random.choice([1, -1])
        m = self.model = pyo.ConcreteModel()
        m.x, m.y = (pyo.Var(range(3), within=pyo.Binary) for _ in range(2))
        m.xi = pyo.Param(mutable=True, initialize=0.5)

        def expression(table):
            terms = zip(*table.tolist(), [*m.x.values(), *m.y.values(), 1], strict=True)
            return sum((base + slope * m.xi) * variable for base, slope, variable in terms)

        m.rows = pyo.Constraint(range(2), rule=lambda m, i: expression(self.rows[i]) <= 0)
        m.cost = pyo.Objective(expr=int(self.sense) * expression(self.cost), sense=int(self.sense))
        self.problem = robust.Problem(
            m, first_stage=m.x, recourse=m.y, uncertain=m.xi, uncertainty=robust.Polyhedron(0, 1)
        )

    def worst_cost(self, x, plans=None):
        """The supremum lies beside a point where a row turns or two costs cross."""
        points = np.array([[*x, *y, 1] for y in (binaries(3) if plans is None else plans)])
        rows, costs = self.rows @ points.T, self.cost @ points.T
        lines = np.hstack([*rows, (costs[:, None] - costs[:, :, None]).reshape(2, -1)])
        turns = -lines[0, lines[1] != 0] / lines[1, lines[1] != 0]
        grid = np.concatenate([[0, 1], turns - 1e-7, turns + 1e-7]).clip(0, 1)
        grid = np.column_stack([np.ones_like(grid), grid])
        return np.where((grid @ rows <= 1e-12).all(axis=0), grid @ costs, np.inf).min(axis=1).max()

    def best_cost(self):
        return min(map(self.worst_cost, binaries(3)))


def transport():
    """The example of Zeng and Zhao (2013), whose optimum is 33680."""
    m, places = pyo.ConcreteModel(), range(3)
    m.open, m.size = pyo.Var(places, within=pyo.Binary), pyo.Var(places, bounds=(0, 800))
    m.ship = pyo.Var(places, places, bounds=(0, None))
    m.surge = pyo.Param(places, mutable=True, initialize=0)
    freight = np.array([[22, 33, 24], [33, 23, 30], [20, 25, 27]])
    building = sum([400, 414, 326][i] * m.open[i] + [18, 25, 20][i] * m.size[i] for i in places)
    m.cost = pyo.Objective(expr=building + sum(freight[pair] * m.ship[pair] for pair in m.ship))
    m.built = pyo.Constraint(places, rule=lambda m, i: m.size[i] <= 800 * m.open[i])
    m.supply = pyo.Constraint(places, rule=lambda m, i: sum(m.ship[i, :]) <= m.size[i])
    m.demand = pyo.Constraint(
        places, rule=lambda m, j: sum(m.ship[:, j]) == [206, 274, 220][j] + 40 * m.surge[j]
    )
    surges = robust.Polyhedron(0, 1, [[1, 1, 1], [1, 1, 0]], [1.8, 1.2])
    return robust.Problem(
        m, first_stage=[m.open, m.size], recourse=m.ship, uncertain=m.surge, uncertainty=surges
    )
