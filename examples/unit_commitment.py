"""Schedule power plants under a learned frequency limit, and price it: python -m examples.unit_commitment

When a unit trips, the grid's frequency falls until the others make up for it. How far it falls takes a
simulation, which no solver can hold. So we simulate many hours, learn the set of secure ones, and put that
set into each hour of the day's schedule. The set is not exact, so `repair` ends on a simulated secure day.
"""

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn

# Six units, from the largest to the smallest.
SIZE = np.array([400.0, 320, 260, 200, 150, 100])  # MW
MINIMUM, RAMP = 0.25 * SIZE, 0.45 * SIZE  # MW while on, and MW per hour
FUEL, CURVE = np.array([16.0, 18, 20, 23, 27, 32]), 2.5 / SIZE  # an hour costs FUEL * MW + CURVE * MW ** 2
RUNNING, STARTING = 2 * SIZE + 150, 4 * SIZE
INERTIA = np.array([6.0, 6, 5, 5, 4, 3]) * SIZE  # MW s
RESPONSE_TIME = np.array([7.0, 7, 5, 4, 3, 2])  # s
NOMINAL, DROOP, DAMPING = 50.0, 0.05, 25.0  # Hz, a share, and MW per Hz
LARGEST_FALL = 2.0  # Hz
UNITS, HOURS = range(len(SIZE)), range(24)
DEMAND = [520 + 230 * np.sin(np.pi * hour / 23) ** 2 + 40 * np.sin(hour / 2) for hour in HOURS]


def simulate(hour):
    """By how many Hz the worst trip takes the frequency past its limit. It is secure at 0 or less.

    `hour` has each unit's on/off state, and then each unit's power. It may also be a table of such rows.
    """
    on, power = np.split(np.asarray(hour, float)[..., None, :], 2, axis=-1)
    left = on * (1 - np.eye(len(SIZE)))  # a row for each unit that may trip
    inertia, headroom = 2 * (left @ INERTIA + 500) / NOMINAL, left * np.maximum(SIZE - power, 0)
    fall, deepest, response, step = 0 * inertia, 0 * inertia, 0 * left, 0.1
    for _ in range(150):  # the swing equation, and each governor's lag
        wanted = np.minimum(SIZE * fall[..., None] / (DROOP * NOMINAL), headroom)
        response += step * (wanted - response) / RESPONSE_TIME
        fall += step * (power[..., 0, :] - response.sum(axis=-1) - DAMPING * fall) / inertia
        deepest = np.maximum(deepest, fall)
    return deepest.max(axis=-1) - LARGEST_FALL


def learn_secure_set(samples=10_000, seed=0, **training):
    """Simulate random hours, and fit a convex set to the secure ones."""
    rng = np.random.default_rng(seed)
    on = rng.random((samples, len(SIZE))) < 0.8
    # The largest loss matters most.
    ceiling = np.clip(rng.triangular(100, 150, 400, (samples, 1)), MINIMUM, SIZE)
    hours = np.hstack([on, on * (ceiling - (ceiling - MINIMUM) * rng.random(on.shape) ** 2)])
    box = {"lower": np.zeros(hours.shape[1]), "upper": np.append(np.ones(len(SIZE)), SIZE)}
    return icnn.learn.fit_set(hours, violation=simulate(hours), seed=seed, **box, **training)


def schedule(secure_set):
    """The cheapest day in which each hour meets its demand and lies in the set."""
    m = pyo.ConcreteModel()
    m.on = pyo.Var(HOURS, UNITS, domain=pyo.Binary)
    m.start = pyo.Var(HOURS, UNITS, bounds=(0, 1))
    m.power = pyo.Var(HOURS, UNITS, bounds=lambda m, t, g: (0, SIZE[g]))
    m.demand = pyo.Constraint(HOURS, rule=lambda m, t: sum(m.power[t, :]) == DEMAND[t])
    m.limits = pyo.ConstraintList()
    for (t, g), power in m.power.items():
        m.limits.add(power >= MINIMUM[g] * m.on[t, g])
        m.limits.add(power <= SIZE[g] * m.on[t, g])
        if t > 0:
            m.limits.add((-RAMP[g], power - m.power[t - 1, g], RAMP[g]))
            m.limits.add(m.start[t, g] >= m.on[t, g] - m.on[t - 1, g])
    m.secure = icnn.FeasibleSetBlock(
        HOURS, network=secure_set, inputs=lambda m, t: [*m.on[t, :], *m.power[t, :]]
    )
    m.cost = pyo.Objective(
        expr=sum(
            FUEL[g] * power + CURVE[g] * power**2 + RUNNING[g] * m.on[t, g] + STARTING[g] * m.start[t, g]
            for (t, g), power in m.power.items()
        )
    )
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    return m


def report(m):
    """Print each hour with its prices, and the fall in frequency that the simulator finds for it."""
    print("hour  demand  on      price per MWh  price of security  worst fall in Hz")
    for t in HOURS:
        hour = [pyo.value(item) for item in m.secure[t].inputs]
        on = "".join("#" if state > 0.5 else "." for state in hour[: len(SIZE)])
        energy, security = m.dual[m.demand[t]], abs(m.dual[m.secure[t].sublevel])
        fall = LARGEST_FALL + simulate(hour)
        print(f"{t:4}{DEMAND[t]:8.0f}  {on}{energy:15.2f}{security:19.2f}{fall:18.3f}")
    print(f"The day costs {m.cost():,.0f}. The frequency may fall by {LARGEST_FALL} Hz.")


def main(**training):
    secure_set = learn_secure_set(**training)
    print(secure_set, end="\n\n")
    m = schedule(secure_set)
    pyo.assert_optimal_termination(pyo.SolverFactory("icnn").solve(m))
    report(m)
    solution = icnn.learn.repair(m, m.secure, simulate)
    falls = [LARGEST_FALL + simulate([pyo.value(item) for item in m.secure[t].inputs]) for t in HOURS]
    print(f"\nRepaired: {solution} The worst fall of the day is now {max(falls):.4f} Hz.")
    return m


if __name__ == "__main__":
    main()
