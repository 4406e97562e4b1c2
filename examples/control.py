"""Cool a building through a day at least cost, as one LP, with the chillers' power learned from a log.

Power is convex in the two chillers' loads and depends freely on the weather, so it is a PICNN.
Run: python -m examples.control
"""

import numpy as np
import pyomo.environ as pyo
from scipy.optimize import LinearConstraint, minimize

import pyomo_icnn as icnn

HOURS = np.arange(24)
OUTDOOR = 28 + 7 * np.sin((HOURS - 9) * np.pi / 12)  # °C
PRICE = np.where((HOURS >= 12) & (HOURS < 19), 0.40, 0.12)  # per kWh
COMFORT, START, CAPACITY = (20.0, 25.0), 24.0, 200.0  # °C, °C, kW of cooling per chiller
LEAK, CHILL, GAINS = 0.04, 0.004, 0.35  # an hour's change in temperature per °C, per kW, and from inside


def power(loads, outdoor):
    """The true kW drawn. The LP sees only a noisy log of it."""
    old, new = np.transpose(loads) / CAPACITY
    lift = 1 + 0.03 * (outdoor - 25) + 0.001 * (outdoor - 25) ** 2
    return lift * (45 * old + 30 * old**2 + 30 * new + 45 * new**3) + 8 * (old + new) ** 3


def next_temperature(indoor, outdoor, cooling):
    return indoor + LEAK * (outdoor - indoor) + GAINS - CHILL * cooling


def temperatures(loads):
    indoor = [START]
    for outdoor, cooling in zip(OUTDOOR, loads.sum(axis=1), strict=True):
        indoor.append(next_temperature(indoor[-1], outdoor, cooling))
    return np.array(indoor[1:])


def bill(loads):
    return PRICE @ power(loads, OUTDOOR)


def learn_power(rows, seed=0):
    random = np.random.default_rng(seed)
    loads, outdoor = random.uniform(0, CAPACITY, (rows, 2)), random.uniform(18, 38, rows)
    metered = power(loads, outdoor) + random.normal(0, 0.5, rows)
    return icnn.learn.fit_function(loads, metered, context=outdoor, lower=0, upper=CAPACITY, seed=seed)


def plan(learned):
    m = pyo.ConcreteModel()
    m.hours = pyo.RangeSet(0, len(HOURS) - 1)
    m.cooling = pyo.Var(m.hours, range(2), bounds=(0, CAPACITY))
    m.indoor = pyo.Var(m.hours, bounds=COMFORT)

    @m.Constraint(m.hours)
    def dynamics(m, t):
        return m.indoor[t] == next_temperature(
            m.indoor[t - 1] if t else START, OUTDOOR[t], sum(m.cooling[t, :])
        )

    m.power = icnn.NetworkBlock(
        m.hours,
        network=learned,
        inputs=lambda m, t: m.cooling[t, :],
        context=lambda m, t: [OUTDOOR[t]],
        relation=">=",
    )
    m.bill = pyo.Objective(expr=sum(PRICE[t] * m.power[t].outputs[0] for t in m.hours))
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m))
    return np.array([variable.value for variable in m.cooling.values()]).reshape(-1, 2)


def thermostat():
    """Cool just enough to stay comfortable, with the load shared equally."""
    indoor, loads = START, []
    for outdoor in OUTDOOR:
        cooling = max(0.0, next_temperature(indoor, outdoor, 0) - COMFORT[1]) / CHILL
        indoor = next_temperature(indoor, outdoor, cooling)
        loads.append([cooling / 2] * 2)
    return np.array(loads)


def with_true_power():
    """The same problem by a nonlinear solver that is given the true function."""
    size = 2 * len(HOURS)
    free = temperatures(np.zeros((len(HOURS), 2)))
    response = np.transpose([temperatures(CAPACITY * unit.reshape(-1, 2)) - free for unit in np.eye(size)])
    comfort = LinearConstraint(response, COMFORT[0] - free, COMFORT[1] - free)
    result = minimize(
        lambda x: bill(CAPACITY * x.reshape(-1, 2)),
        np.full(size, 0.5),
        bounds=[(0, 1)] * size,
        constraints=comfort,
    )
    return CAPACITY * result.x.reshape(-1, 2)


def main(rows=10_000):
    learned = learn_power(rows)
    print(learned, end="\n\n")
    plans = {
        "thermostat": thermostat(),
        "LP, learned power": plan(learned),
        "SLSQP, true power": with_true_power(),
    }
    for name, loads in plans.items():
        indoor = temperatures(loads)
        print(f"{name:<18} true bill {bill(loads):7.2f}   indoor {indoor.min():.1f} to {indoor.max():.1f} °C")
    return plans


if __name__ == "__main__":
    main()
