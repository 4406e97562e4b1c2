"""A day's plan for a heat-and-power plant, whose non-convex operating limits are a learned convex set."""

from pathlib import Path

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike

from ..blocks import FeasibleSetBlock
from ..onnx_io import load

NETWORK = Path(__file__).with_name("plant.onnx")
OUTPUTS = ("power", "heat")
MOST = (120.0, 100.0)  # MW
HOURS = ("00-04", "04-08", "08-12", "12-16", "16-20", "20-24")
PRICES = np.array(
    [(18, 24), (30, 48), (75, 35), (52, 10), (110, 30), (42, 40)]
)  # per MWh of power and of heat
FUEL = np.array([40, 14])  # the cost of each
RAMP = 35.0  # MW between periods
MOST_LPS = 10


def overload(points: ArrayLike) -> np.ndarray:
    """The true constraint, `overload <= 0`: a boiler limit with valve-point ripples, and a least flow."""
    power, heat = np.transpose(points)
    boiler = (power / 110) ** 2 + (heat / 90) ** 2 + 0.04 * np.abs(np.sin(power / 9)) - 1
    flow = 1 - (power - 0.004 * heat**2) / 25
    return np.maximum(boiler, flow)


def build() -> pyo.ConcreteModel:
    """The plan as an LP, with a learned set and its mutable level in each period."""
    m = pyo.ConcreteModel()
    m.periods = pyo.RangeSet(0, len(HOURS) - 1)
    m.output = pyo.Var(m.periods, range(2), bounds=lambda m, t, i: (0, MOST[i]))
    network = load(NETWORK)
    m.level = pyo.Param(m.periods, mutable=True, initialize=network.metadata.levels["inner"])
    m.limits = FeasibleSetBlock(m.periods, network=network, inputs=lambda m, t: m.output[t, :], level=m.level)
    m.ramp = pyo.Constraint(
        m.periods - {0}, rule=lambda m, t: (-RAMP, m.output[t, 0] - m.output[t - 1, 0], RAMP)
    )
    profit = 4 * sum(float(PRICES[t, i] - FUEL[i]) * m.output[t, i] for t, i in m.output)
    m.profit = pyo.Objective(expr=profit, sense=pyo.maximize)
    return m


def solve(m: pyo.ConcreteModel) -> tuple[np.ndarray, int]:
    """The plan, and how many LPs it took. A period that fails the true limits gets a lower level."""
    solver = pyo.SolverFactory("highs")
    for lps in range(1, MOST_LPS + 1):  # noqa: B007
        pyo.assert_optimal_termination(solver.solve(m))
        plan = np.array([variable.value for variable in m.output.values()]).reshape(-1, 2)
        failed = np.flatnonzero(overload(plan) > 0).tolist()
        if not failed:
            break
        for t in failed:
            m.level[t] = m.level[t].value - 1
    return plan, lps


def run() -> bool:
    """Build, solve, check and print the plan. Returns whether it meets the true constraint."""
    m = build()
    print("A heat-and-power plant plans a day. Its operating limits are not convex, so in each period")
    print(f"the model uses a convex set learned from samples of them ({NETWORK.name}).\n")
    print(m.limits[0].summary(), end="\n\n")
    plan, lps = solve(m)
    met = overload(plan) <= 0
    print("hours   power price   heat price   power MW   heat MW   true limits")
    for hours, prices, (power, heat), ok in zip(HOURS, PRICES, plan, met, strict=True):
        print(
            f"{hours}{prices[0]:14d}{prices[1]:13d}{power:11.1f}{heat:10.1f}   {'met' if ok else 'VIOLATED'}"
        )
    print(f"\nProfit: {pyo.value(m.profit):,.0f}")
    print(f"LPs solved by HiGHS: {lps} (a period that fails the check is solved again in a smaller set)")
    print(f"The true, non-convex limits hold in {met.sum()} of {len(met)} periods.")
    return bool(met.all())
