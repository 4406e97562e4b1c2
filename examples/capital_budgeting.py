"""Two-stage capital budgeting, after Subramanyam, Gounaris and Wiesemann (2020), without loans.

Invest in a project now, or for a share of its revenue once four risk factors have set costs and revenues.

    python -m examples.capital_budgeting
"""

from bisect import bisect_right
from functools import partial

import numpy as np
import pyomo.environ as pyo

from pyomo_icnn import robust

FACTORS = 4


def generate(seed, n=None):
    """A random instance, drawn as the published ones were."""
    random = np.random.default_rng(seed)
    n = n or int(random.choice(range(10, 51, 10)))
    c_bar = random.uniform(1, 10, n)
    phi, psi = random.dirichlet(np.ones(FACTORS), (2, n))
    data = {"c_bar": c_bar, "r_bar": c_bar / 5, "phi": phi, "psi": psi}
    return {"n": n, "budget": int(c_bar.sum() / 2), "kappa": 0.8} | {k: v.tolist() for k, v in data.items()}


def problem(instance):
    """The instance as a robust problem."""
    c_bar, r_bar, phi, psi = (np.array(instance[key]) for key in ("c_bar", "r_bar", "phi", "psi"))
    budget, kappa = instance["budget"], instance["kappa"]
    m = pyo.ConcreteModel()
    m.projects = pyo.RangeSet(0, len(c_bar) - 1)
    m.now, m.later = (pyo.Var(m.projects, within=pyo.Binary) for _ in range(2))
    m.risk = pyo.Param(range(FACTORS), mutable=True, initialize=0)

    def level(loadings):
        return 1 + sum(loading / 2 * m.risk[k] for k, loading in enumerate(loadings))

    m.once = pyo.Constraint(m.projects, rule=lambda m, i: m.now[i] + m.later[i] <= 1)
    m.budget = pyo.Constraint(
        expr=sum(c_bar[i] * level(phi[i]) * (m.now[i] + m.later[i]) for i in m.projects) <= budget
    )
    m.revenue = pyo.Objective(
        sense=pyo.maximize,
        expr=sum(r_bar[i] * level(psi[i]) * (m.now[i] + kappa * m.later[i]) for i in m.projects),
    )
    sizes = np.column_stack([c_bar / c_bar.mean(), r_bar / r_bar.mean()])
    exposure = np.stack([phi, psi], axis=1) * sizes[:, :, None]
    return robust.Problem(
        m,
        first_stage=m.now,
        recourse=m.later,
        uncertain=m.risk,
        uncertainty=robust.Polyhedron(-np.ones(FACTORS), np.ones(FACTORS)),
        recourse_solver=partial(best_late_projects, budget, c_bar, r_bar, phi, psi),
        features=robust.Features(np.column_stack([sizes, phi, psi]), sizes, exposure),
    )


def best_late_projects(budget, c_bar, r_bar, phi, psi, now, risk):
    """The best recourse: a knapsack, by depth-first search under Dantzig's bound."""
    cost, revenue = c_bar * (1 + phi @ risk / 2), r_bar * (1 + psi @ risk / 2)
    room = budget - cost @ now + 1e-9
    if room < 0:
        return None
    order = [i for i in np.argsort(-revenue / cost).tolist() if now[i] < 0.5]
    costs, revenues = cost[order].tolist(), revenue[order].tolist()
    spent, earned = (np.append(0, np.cumsum(part)).tolist() for part in (costs, revenues))
    best, best_taken, stack = -1.0, (), [(0, room, 0.0, ())]
    while stack:
        start, left, total, taken = stack.pop()
        stop = bisect_right(spent, spent[start] + left, start) - 1  # start:stop all fit
        greedy, spare = total + earned[stop] - earned[start], left - (spent[stop] - spent[start])
        if greedy > best:
            best, best_taken = greedy, (*taken, *order[start:stop])
        if stop < len(order) and greedy + spare * revenues[stop] / costs[stop] > best + 1e-12:
            stack.append((start + 1, left, total, taken))
            if stop > start:
                stack.append(
                    (start + 1, left - costs[start], total + revenues[start], (*taken, order[start]))
                )
    later = np.zeros(len(now))
    later[list(best_taken)] = 1
    return later


def main():
    instance = problem(generate(seed=0, n=10))
    for method in (robust.static, robust.solve, robust.ccg):
        result = method(instance)
        print(f"Invest now in {np.flatnonzero(result.decision)}: {result}")


if __name__ == "__main__":
    main()
