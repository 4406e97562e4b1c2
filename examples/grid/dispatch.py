"""The cheapest AC-feasible dispatch of one case, from linear programs."""

from functools import partial

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn
from pyomo_icnn.learn.replacing import Labeller, replace_constraints

from .power_flow import operate


def label(grid, X):
    """The violations of each set point, then the cost beyond the dispatched generators' linear one."""
    violations, P = operate(grid, X)
    return np.c_[violations, grid.cost(P) - P[:, grid.dispatched] @ grid.costs[grid.dispatched, 1]]


def dispatch_model(grid):
    """The set points and their linear cost. It knows nothing of the network."""
    m = pyo.ConcreteModel()
    m.pg = pyo.Var(grid.dispatched.tolist(), bounds=lambda m, g: (grid.pmin[g], grid.pmax[g]))
    m.vg = pyo.Var(grid.held.tolist(), bounds=lambda m, b: (grid.vmin[b], grid.vmax[b]))
    # A first sample: on large grids, the power flow hardly ever converges at a random point.
    share = (grid.load.real.sum() - grid.pmin.sum()) / (grid.pmax - grid.pmin).sum()
    powers = (grid.pmin + share * (grid.pmax - grid.pmin)).clip(grid.pmin, grid.pmax)
    m.pg.set_values({g: powers[g] for g in m.pg})
    m.vg.set_values({b: (grid.vmin[b] + 3 * grid.vmax[b]) / 4 for b in m.vg})
    m.cost = pyo.Objective(expr=sum(grid.costs[g, 1] * m.pg[g] for g in m.pg))
    return m


def dispatch(grid, seed=0, n_jobs=None):
    """Each generator's MW and voltage, and the replacement that found them."""
    m = dispatch_model(grid)
    oracle = Labeller(partial(label, grid), batched=True, n_jobs=n_jobs)
    replacement = replace_constraints(m, [], [m.pg, m.vg], oracle=oracle, cost=True, seed=seed)
    solution = replacement.refine(starts=2)
    if not solution.feasible:
        raise icnn.Error(str(solution))
    return settings(grid, solution.x), replacement


def settings(grid, x, load=None):
    """A set point as {"pg": MW, "vg": p.u.}, with the balancing generator's power from a power flow."""
    return grid.table(np.nan_to_num(operate(grid, x[None], load)[1][0]), x[len(grid.dispatched) :])
