"""Three plants that plan a day with storage, whose physics a simulator gives: python -m examples.plants

Each model has its decisions in `m.x[hour, name]`. A simulator takes one hour's decisions, followed by its
weather if it needs that, and returns violations. They are formulas here, so that the truth can be solved for.
"""

import numpy as np
import pyomo.environ as pyo

from pyomo_icnn.learn import replace_constraints

HOURS = np.arange(24)


def prices(day):
    """Of electricity, with a peak in the morning and one in the evening."""
    random = np.random.default_rng(day)
    peaks = np.exp(-(((HOURS[:, None] - random.normal([8, 19], 1.5)) / 2.5) ** 2)) @ random.uniform(25, 60, 2)
    return (random.uniform(25, 40) + peaks + random.normal(0, 3, 24)).tolist()


def with_store(bounds, stored, demand, capacity):
    """A model whose decision `stored` fills a store, which meets the demand and ends as full as it began."""
    m = pyo.ConcreteModel()
    m.T = pyo.RangeSet(0, 23)
    m.x = pyo.Var(m.T, list(bounds), bounds=lambda m, t, name: bounds[name])
    m.level = pyo.Var(m.T, bounds=(0, capacity))
    m.balance = pyo.Constraint(
        m.T, rule=lambda m, t: m.level[t] == m.level[(t - 1) % 24] + m.x[t, stored] - float(demand[t])
    )
    m.weather = []
    return m


def cogeneration(day):
    """An engine with a heat store. It is most efficient at high load, and its valves cause ripples."""
    bounds = {"fuel": (4, 20), "power": (0, 9), "heat": (0, 10)}
    m, price = with_store(bounds, "heat", 5 + 2 * np.cos((HOURS - 6) / 24 * 2 * np.pi), 14), prices(day)
    m.ramp = pyo.Constraint(range(1, 24), rule=lambda m, t: (-6, m.x[t, "fuel"] - m.x[t - 1, "fuel"], 6))
    m.cost = pyo.Objective(expr=sum(32 * m.x[t, "fuel"] - price[t] * m.x[t, "power"] for t in m.T))
    return m


def engine(point, math=np):
    fuel, power, heat = point
    efficiency = 0.24 + 0.2 * (1 - math.exp(-fuel / 9)) + 0.008 * math.sin(fuel / 2)
    return [power + 0.012 * heat**2 - efficiency * fuel, heat * (1 + 0.15 * power / fuel) - 0.52 * fuel]


def electrolysis(day):
    """A stack with a hydrogen tank. Heat makes it efficient, but lets gas cross over at low current."""
    bounds = {"current": (0.2, 2), "temperature": (50, 85), "power": (0, 6), "hydrogen": (0, 2)}
    m, price = with_store(bounds, "hydrogen", 1 + 0.3 * np.sin(HOURS / 24 * 2 * np.pi), 5), prices(day)
    warming = {t: m.x[t, "temperature"] - m.x[t - 1, "temperature"] for t in range(1, 24)}
    m.inertia = pyo.Constraint(range(1, 24), rule=lambda m, t: (-8, warming[t], 8))
    m.cost = pyo.Objective(expr=sum(price[t] * m.x[t, "power"] + 0.1 * m.x[t, "temperature"] for t in m.T))
    return m


def stack(point, math=np):
    current, temperature, power, hydrogen = point
    resistance = 0.42 * math.exp(-(temperature - 50) / 45)
    voltage = 1.3 + resistance * current + 0.11 * math.log(1 + 12 * current)
    faradaic = current**2 / (current**2 + 0.0006 * temperature)
    crossover = math.exp((temperature - 60) / 22) / (4 * current + 0.3)
    return [voltage * current + 0.15 - power, hydrogen - faradaic * current, crossover - 0.7]


def cooling(day):
    """Two chillers and a cooling tower, with a store of cold water, on a summer's day."""
    bounds = {"first": (0.2, 1), "second": (0.2, 1), "fan": (0.3, 1), "power": (0, 4), "cold": (0, 10)}
    m, price = with_store(bounds, "cold", 5.5 + 2.5 * np.sin((HOURS - 9) / 24 * 2 * np.pi), 12), prices(day)
    air = 24 + 7 * np.sin((HOURS - 9) / 24 * 2 * np.pi)
    m.air = pyo.Param(m.T, initialize=dict(enumerate(air.tolist())), mutable=True)
    m.weather = [m.air]
    m.cost = pyo.Objective(expr=sum(price[t] * m.x[t, "power"] for t in m.T))
    return m


def chillers(point, math=np):
    first, second, fan, power, cold, air = point
    load = 6 * first + 4 * second
    condenser = air + 1.1 * load / (0.3 + fan) ** 0.8
    part_load = 6 * (0.2 + 0.35 * first + 0.45 * first**2) + 4 * (0.1 + 1.25 * second - 0.3 * second**2)
    drawn = 0.14 * part_load * math.exp((condenser - 30) / 35) + 0.35 * fan**3
    return [drawn - power, cold - load * (1.25 - 0.008 * condenser), condenser - 39]


PLANTS = {cogeneration: engine, electrolysis: stack, cooling: chillers}


def plan(m, simulator, **options):
    """Learn one set for all hours, and refine it to a schedule that the simulator accepts in each."""
    replacement = replace_constraints(m, [], m.x, oracle=simulator, over=m.T, context=m.weather, **options)
    return replacement, replacement.refine()


def main():
    for plant, simulator in PLANTS.items():
        today, solution = plan(plant(day=0), simulator, max_labels=500)
        print(f"{plant.__name__}: {solution} It took {today.labeller.asked} simulations.")
        tomorrow, solution = plan(plant(day=1), simulator, max_labels=100, start=today.learned)
        print(f"  Under new prices: {solution} It took {tomorrow.labeller.asked} more.")


if __name__ == "__main__":
    main()
