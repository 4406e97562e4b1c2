"""AC optimal power flow as a nonlinear Pyomo model."""

import numpy as np
import pyomo.environ as pyo

from .power_flow import operate, voltages


def ac_model(grid, hub=None):
    """The loads are mutable. With a `hub` bus, the grid also exports `m.export[0] + 1j m.export[1]` there."""
    m, buses, gens = pyo.ConcreteModel(), range(len(grid.load)), range(len(grid.at))
    m.pd = pyo.Param(buses, mutable=True, initialize=dict(enumerate(grid.load.real)))
    m.qd = pyo.Param(buses, mutable=True, initialize=dict(enumerate(grid.load.imag)))
    m.vm = pyo.Var(buses, bounds=lambda m, i: (grid.vmin[i], grid.vmax[i]))
    m.va = pyo.Var(buses)
    m.pg = pyo.Var(gens, bounds=lambda m, g: (grid.pmin[g], grid.pmax[g]))
    m.qg = pyo.Var(gens, bounds=lambda m, g: (grid.qmin[g], grid.qmax[g]))
    m.export = pyo.Var(range(2))
    m.va[grid.at[grid.slack]].fix(0)
    flat_start(m, grid)

    def power(i, row):
        """The active and reactive power at bus i of the current `row @ V`."""
        p = q = 0
        for k, y in zip(row.indices.tolist(), row.data.tolist(), strict=True):
            cos, sin = (1, 0) if k == i else (pyo.cos(m.va[i] - m.va[k]), pyo.sin(m.va[i] - m.va[k]))
            p += m.vm[i] * m.vm[k] * (y.real * cos + y.imag * sin)
            q += m.vm[i] * m.vm[k] * (y.real * sin - y.imag * cos)
        return p, q

    m.physics = pyo.ConstraintList()
    for i in buses:
        (p, q), here = power(i, grid.Y[[i]]), np.flatnonzero(grid.at == i)
        m.physics.add(sum(m.pg[g] for g in here) == p + m.pd[i] + (m.export[0] if i == hub else 0))
        m.physics.add(sum(m.qg[g] for g in here) == q + m.qd[i] + (m.export[1] if i == hub else 0))
    for line, (i, k) in enumerate(zip(grid.start, grid.end, strict=True)):
        m.physics.add((grid.angles[line, 0], m.va[i] - m.va[k], grid.angles[line, 1]))
        for end, Y in ((i, grid.Y_start), (k, grid.Y_end)) if np.isfinite(grid.rating[line]) else ():
            p, q = power(end, Y[[line]])
            rating = grid.rating[line]
            m.physics.add((p**2 + q**2) / (2 * rating) <= rating / 2)  # in p.u. of power
    m.cost = pyo.Objective(
        expr=sum(a + b * m.pg[g] + c * m.pg[g] ** 2 for g, (a, b, c) in enumerate(grid.costs))
    )
    return m


def set_load(m, load):
    m.pd.store_values(dict(enumerate(load.real)))
    m.qd.store_values(dict(enumerate(load.imag)))


def flat_start(m, grid):
    _start(m, np.ones(len(grid.load)), (grid.pmin + grid.pmax) / 2, (grid.qmin + grid.qmax) / 2)


def warm_start(m, grid, x, load):
    """Start from the power flow of the set point x."""
    V = voltages(grid, x[None], load)[0]
    reactive = (V * (grid.Y @ V).conj() + load).imag / np.bincount(grid.at, minlength=len(V)).clip(1)
    _start(m, V, operate(grid, x[None], load)[1][0], reactive[grid.at])


def _start(m, V, pg, qg):
    for variable, values in ((m.vm, np.abs(V)), (m.va, np.angle(V)), (m.pg, pg), (m.qg, qg)):
        variable.set_values(dict(enumerate(values.tolist())), skip_validation=True)
