"""A day's schedule with on/off decisions, ramp limits and storage: a MILP with one learned block per hour."""

import numpy as np
import pyomo.environ as pyo
from pypower import idx_gen as gen

from .changing_load import add_hour, draw_factors, learn_secure_set, scaled_load, set_point

STORAGE = 50  # MW, for four hours
EFFICIENCY = 0.95  # each way
MINIMUM, RAMP = 0.3, 0.4  # of a unit's capacity: its least power when on, and its change per hour
START_UP = 0.5  # hours of a unit's cost at full power


def with_storage(case, row):
    """The case with one more generator, last in its table: a battery beside the generator of `row`."""
    battery, cost = case["gen"][row].copy(), np.zeros(case["gencost"].shape[1])
    battery[[gen.PG, gen.PMIN, gen.PMAX, gen.QMIN, gen.QMAX]], cost[[0, 3]] = (
        (0, -STORAGE, STORAGE, 0, 0),
        (2, 1),
    )
    return case | {"gen": np.vstack([case["gen"], battery]), "gencost": np.vstack([case["gencost"], cost])}


def daily_factors(grid, hours, random):
    """Loads that run from about 70% of the case's at night to 110% in the afternoon."""
    curve = 0.9 - 0.2 * np.cos(2 * np.pi * (np.arange(hours) / hours - 1 / 8))
    return curve[:, None] + random.uniform(-0.05, 0.05, (hours, np.count_nonzero(grid.load)))


def learn_for_schedule(grid, **options):
    """A schedule leaves the hourly optimum, so the set is trained on solutions under random prices."""

    def draw(count, random):
        prices = grid.costs[:, 1] * np.exp(random.normal(0, 0.5, (count, len(grid.costs))))
        prices[:, -1] = random.uniform(0, grid.costs[:, 1].max(), count)
        return draw_factors(grid, count, random, common=(0.65, 1.15), limits=(0.6, 1.2)), prices

    return learn_secure_set(grid, draw, **options)


def add_dc_hour(block, grid, factors):
    """The same `pg` as `add_hour`, under the lossless DC approximation."""
    block.pg = pyo.Var(range(len(grid.pmin)), bounds=lambda b, g: (grid.pmin[g], grid.pmax[g]))
    block.angle = pyo.Var(range(len(grid.load)))
    block.angle[grid.at[grid.slack]].fix(0)
    block.rows, block.penalty = pyo.ConstraintList(), 0
    surplus = list(-scaled_load(grid, factors).real - grid.shunt.real)
    for g, i in enumerate(grid.at):
        surplus[i] += block.pg[g]
    for i, k, z, tap, rating in zip(grid.start, grid.end, grid.impedance, grid.tap, grid.rating, strict=True):
        flow = (block.angle[i] - block.angle[k] - np.angle(tap)) / (z.imag * abs(tap))
        block.rows.add((-rating, flow, rating))
        surplus[i], surplus[k] = surplus[i] - flow, surplus[k] + flow
    for net in surplus:
        block.rows.add(net == 0)


def schedule_model(grid, factors, secure=None):
    """The day repeats. A unit that is off still holds its voltage. Without `secure`, flows are DC."""
    m, hours, units = pyo.ConcreteModel(), range(len(factors)), grid.dispatched[:-1].tolist()
    m.hour = pyo.Block(hours)
    m.on, m.started = pyo.Var(hours, units, within=pyo.Binary), pyo.Var(hours, units, bounds=(0, 1))
    power = STORAGE / grid.base
    m.charge, m.discharge = pyo.Var(hours, bounds=(0, power)), pyo.Var(hours, bounds=(0, power))
    m.energy = pyo.Var(hours, bounds=(0, 4 * power))
    for t in hours:
        add_hour(m.hour[t], grid, secure, factors[t]) if secure else add_dc_hour(m.hour[t], grid, factors[t])
    m.rules = pyo.ConstraintList()
    for t in hours:
        before = (t - 1) % len(hours)
        pg, earlier = m.hour[t].pg, m.hour[before].pg
        for g in units:
            m.rules.add(pg[g] <= grid.pmax[g] * m.on[t, g])
            m.rules.add(pg[g] >= MINIMUM * grid.pmax[g] * m.on[t, g])
            m.rules.add((-RAMP * grid.pmax[g], pg[g] - earlier[g], RAMP * grid.pmax[g]))
            m.rules.add(m.started[t, g] >= m.on[t, g] - m.on[before, g])
        m.rules.add(pg[grid.dispatched[-1]] == m.discharge[t] - m.charge[t])
        m.rules.add(m.energy[t] == m.energy[before] + EFFICIENCY * m.charge[t] - m.discharge[t] / EFFICIENCY)
    price = grid.costs[:, 1]
    m.start_ups = pyo.Expression(
        expr=sum(START_UP * price[g] * grid.pmax[g] * m.started[t, g] for t, g in m.started)
    )
    running = sum(hour.penalty + sum(price[g] * hour.pg[g] for g in hour.pg) for hour in m.hour.values())
    m.cost = pyo.Objective(expr=m.start_ups + running)
    return m


def schedules(grid, factors, secure):
    """Start-up costs and hourly set points by the learned set, and by DC flow, which gives no voltages."""
    learned, dc = schedule_model(grid, factors, secure), schedule_model(grid, factors)
    for m in learned, dc:
        pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m))
    X = np.array([set_point(hour, grid) for hour in learned.hour.values()])
    powers = [[hour.pg[g].value for g in grid.dispatched] for hour in dc.hour.values()]
    given = grid.case["gen"][grid.rows[np.unique(grid.at, return_index=True)[1]], gen.VG]
    return {
        "learned": (learned.start_ups(), X),
        "DC, our voltages": (dc.start_ups(), np.c_[powers, X[:, len(grid.dispatched) :]]),
        "DC, the case's voltages": (dc.start_ups(), np.c_[powers, np.tile(given, (len(X), 1))]),
    }
