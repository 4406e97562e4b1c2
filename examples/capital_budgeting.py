"""Two-stage capital budgeting, after Subramanyam, Gounaris and Wiesemann (2020), without loans.

Invest in a project now, or for a share of its revenue once four risk factors have set costs and revenues.

    python -m examples.capital_budgeting
"""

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
    """The best recourse, which is a knapsack.

    From the greedy choice, try all changes to the projects nearest its margin, and widen that
    core until a change to any other project is proved not to pay.
    """
    cost, revenue = c_bar * (1 + phi @ risk / 2), r_bar * (1 + psi @ risk / 2)
    room = budget - cost @ now + 1e-9
    if room < 0:
        return None
    free = np.flatnonzero((now < 0.5) & (cost <= room))
    free = free[np.argsort(-revenue[free] / cost[free])]
    fits = np.cumsum(cost[free]) <= room
    later = np.zeros(len(now))
    later[free[fits]] = 1
    if fits.all():
        return later
    price = (revenue / cost)[free[~fits][0]]
    spare, sign, regret = room - cost @ later, 1 - 2 * later, abs(revenue - price * cost)
    free = free[np.argsort(regret[free], kind="stable")]
    for size in range(12, len(free) + 16, 4):
        core = free[:size]
        gain, changed = _best_subset((sign * cost)[core], (sign * revenue)[core], spare)
        shortfall = price * spare - gain  # from the LP's bound
        if size >= len(free) or shortfall <= regret[free[size]] + 1e-7 * price * budget:
            break
    later[core[changed]] = 1 - later[core[changed]]
    return later


def _best_subset(weights, values, room):
    """The best value of a subset within `room`, and its members, by meeting in the middle."""
    half = len(weights) // 2
    first, second = (_subset_sums((weights + 1j * values)[part]) for part in (slice(half), slice(half, None)))
    order = np.argsort(second.real)
    fitting = np.searchsorted(second.real[order], room - first.real, side="right")
    totals = first.imag + np.append(-np.inf, np.maximum.accumulate(second.imag[order]))[fitting]
    best = totals.argmax()
    partner = order[second.imag[order[: fitting[best]]].argmax()]
    return totals[best], (best + (partner << half)) >> np.arange(len(weights)) & 1 == 1


def _subset_sums(items):
    """Entry k sums the items whose bits are set in k. A complex item holds a weight and a value."""
    sums = np.zeros(1 << len(items), complex)
    for index, item in enumerate(items):
        sums[1 << index : 2 << index] = sums[: 1 << index] + item
    return sums


def main():
    instance = problem(generate(seed=0, n=10))
    for method in (robust.static, robust.solve, robust.ccg):
        result = method(instance)
        print(f"Invest now in {np.flatnonzero(result.decision)}: {result}")


if __name__ == "__main__":
    main()
