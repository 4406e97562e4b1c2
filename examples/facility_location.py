"""Two-stage facility location: open facilities, see the demands, then give each customer to one facility.

The generator follows Cornuéjols, Sridharan and Thizy (1991).

    python -m examples.facility_location
"""

import numpy as np
import pyomo.environ as pyo

from pyomo_icnn import robust

SURGE = 0.5  # a demand rises by up to this share


def generate(seed, facilities=5, customers=10):
    """A random instance in which some one assignment survives every customer's surge at once."""
    random = np.random.default_rng(seed)
    while True:
        sites, homes = random.random((facilities, 1, 2)), random.random((customers, 2))
        demand, capacity = random.uniform(5, 35, customers), random.uniform(10, 160, facilities)
        opening = random.uniform(0, 90, facilities) + random.uniform(100, 110, facilities) * np.sqrt(capacity)
        capacity *= 3 * demand.sum() / capacity.sum()
        spare = capacity.copy()
        for peak in sorted((1 + SURGE) * demand, reverse=True):
            spare[spare.argmax()] -= peak
        if spare.min() >= 0:
            serving = 10 * np.linalg.norm(sites - homes, axis=2) * demand
            data = {"opening": opening, "capacity": capacity, "demand": demand, "serving": serving}
            return {key: values.tolist() for key, values in data.items()}


def problem(instance):
    """The instance as a robust problem. A fifth of the customers' surges can happen together."""
    opening, capacity, demand, serving = (
        np.array(instance[key]) for key in ("opening", "capacity", "demand", "serving")
    )
    m = pyo.ConcreteModel()
    m.sites, m.customers = pyo.RangeSet(0, len(opening) - 1), pyo.RangeSet(0, len(demand) - 1)
    m.open = pyo.Var(m.sites, within=pyo.Binary)
    m.serve = pyo.Var(m.sites, m.customers, within=pyo.Binary)
    m.surge = pyo.Param(m.customers, mutable=True, initialize=0)

    @m.Constraint(m.sites)
    def room(m, i):
        load = sum(demand[j] * (1 + SURGE * m.surge[j]) * m.serve[i, j] for j in m.customers)
        return load <= capacity[i] * m.open[i]

    m.served = pyo.Constraint(m.customers, rule=lambda m, j: sum(m.serve[:, j]) == 1)
    m.only_open = pyo.Constraint(m.sites, m.customers, rule=lambda m, i, j: m.serve[i, j] <= m.open[i])
    m.cost = pyo.Objective(
        expr=sum(opening[i] * m.open[i] for i in m.sites)
        + sum(serving[pair] * m.serve[pair] for pair in m.serve)
    )
    distance = serving / demand
    return robust.Problem(
        m,
        first_stage=m.open,
        recourse=m.serve,
        uncertain=m.surge,
        uncertainty=robust.Polyhedron.budget(len(demand), len(demand) / 5),
        features=robust.Features(
            np.column_stack([capacity / capacity.mean(), opening / opening.mean(), distance.mean(axis=1)]),
            np.column_stack([demand / demand.mean(), distance.min(axis=0), distance.mean(axis=0)]),
        ),
    )


def main():
    instance = problem(generate(seed=1))
    for method in (robust.static, robust.solve, robust.ccg):
        result = method(instance)
        print(f"Open {np.flatnonzero(result.decision)}: {result}")


if __name__ == "__main__":
    main()
