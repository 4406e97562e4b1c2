"""PYPOWER as the independent judge: its power flow checks a dispatch, and its OPFs give the baselines."""

import numpy as np
from pypower import idx_brch as branch
from pypower import idx_bus as bus
from pypower import idx_gen as gen
from pypower.api import ppoption, rundcopf, runopf, runpf

QUIET = ppoption(VERBOSE=0, OUT_ALL=0)
TOLERANCE = 1e-4  # p.u.


def check(case, pg, vg):
    """The cost of a dispatch under AC power flow, and its largest violation of any limit in p.u."""
    case = case | {"bus": case["bus"].copy(), "gen": case["gen"].copy()}
    case["gen"][:, gen.PG], case["gen"][:, gen.VG] = pg, vg
    running = case["gen"][:, gen.GEN_STATUS] > 0
    hosts = np.isin(case["bus"][:, bus.BUS_I], case["gen"][running, gen.GEN_BUS])
    case["bus"][hosts & (case["bus"][:, bus.BUS_TYPE] == bus.PQ), bus.BUS_TYPE] = bus.PV
    solved, converged = runpf(case, QUIET)
    if not converged:
        return np.nan, np.inf
    buses, gens = solved["bus"][solved["bus"][:, bus.BUS_TYPE] != bus.NONE], solved["gen"][running]
    lines = solved["branch"][solved["branch"][:, branch.BR_STATUS] > 0]
    rated = lines[lines[:, branch.RATE_A] > 0]
    excess = [
        gens[:, [gen.PMIN, gen.QMIN]] - gens[:, [gen.PG, gen.QG]],
        gens[:, [gen.PG, gen.QG]] - gens[:, [gen.PMAX, gen.QMAX]],
        np.hypot(rated[:, [branch.PF, branch.PT]], rated[:, [branch.QF, branch.QT]])
        - rated[:, [branch.RATE_A]],
    ]
    angle = np.vectorize(dict(solved["bus"][:, [bus.BUS_I, bus.VA]]).get)
    across = angle(lines[:, branch.F_BUS]) - angle(lines[:, branch.T_BUS])
    limited = lines[:, [branch.ANGMIN, branch.ANGMAX]].any(axis=1)
    excess = [part / case["baseMVA"] for part in excess] + [
        buses[:, bus.VMIN] - buses[:, bus.VM],
        buses[:, bus.VM] - buses[:, bus.VMAX],
        np.radians(np.maximum(lines[:, branch.ANGMIN] - across, across - lines[:, branch.ANGMAX]))[limited],
    ]
    costs = case["gencost"][: len(running)][running]
    cost = sum(np.polyval(row[4 : 4 + int(row[3])], p) for row, p in zip(costs, gens[:, gen.PG], strict=True))
    return cost, max(part.max(initial=0) for part in excess)


def ac_optimum(case):
    """The cost of AC-OPF, or NaN where it finds no solution."""
    solved = runopf(case, QUIET)
    return solved["f"] if solved["success"] else np.nan


def dc_optimum(case):
    """The cost of DC-OPF, or NaN where it finds no solution, and its generator powers in MW."""
    solved = rundcopf(case, QUIET)
    return solved["f"] if solved["success"] else np.nan, solved["gen"][:, gen.PG]
