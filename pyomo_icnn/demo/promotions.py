"""Prices and advertising for many products under shared limits, with a network for the demand of each."""

import time
from pathlib import Path

import numpy as np
import pyomo.environ as pyo

from ..blocks import NetworkBlock
from ..network import Array

NETWORK = Path(__file__).with_name("demand.onnx")
RANGES = {"price": (5.0, 20.0), "advertising": (0.0, 800.0), "appeal": (6.0, 16.0), "reach": (0.5, 1.5)}
PRODUCTS, UNIT_COST = 200, 4.0
BUDGET, STOCK = 120.0, 70.0  # per product


def demand(price: Array, advertising: Array, appeal: Array, reach: Array) -> Array:
    """What the network was fitted to. Advertising does little until it passes a threshold."""
    noticed = 0.4 + advertising**3 / (300.0**3 + advertising**3)
    return 250 * reach * noticed / (1 + np.exp(0.5 * (price - appeal)))


def build() -> pyo.ConcreteModel:
    """The most profit, which is a margin times a learned demand, within a budget and a stock."""
    lower, upper = np.transpose([RANGES["appeal"], RANGES["reach"]])
    features = np.random.default_rng(0).uniform(lower, upper, (PRODUCTS, 2))
    m = pyo.ConcreteModel()
    m.products = pyo.RangeSet(0, PRODUCTS - 1)
    m.price = pyo.Var(m.products, bounds=RANGES["price"])
    m.advertising = pyo.Var(m.products, bounds=RANGES["advertising"])
    m.demand = NetworkBlock(
        m.products, network=NETWORK, inputs=lambda m, i: [m.price[i], m.advertising[i], *features[i].tolist()]
    )
    sold = [block.outputs[0] for block in m.demand.values()]
    m.budget = pyo.Constraint(expr=sum(m.advertising.values()) <= BUDGET * PRODUCTS)
    m.stock = pyo.Constraint(expr=sum(sold) <= STOCK * PRODUCTS)
    profit = sum((m.price[i] - UNIT_COST) * sold[i] - m.advertising[i] for i in m.products)
    m.profit = pyo.Objective(expr=profit, sense=pyo.maximize)
    return m


def run() -> bool:
    """Build, solve, check and print the plan. Returns whether it is proved optimal and meets its networks."""
    m = build()
    print(f"A shop sets the price and the advertising of {PRODUCTS} products, with one budget and stock.")
    print(f"Each product's demand is a ReLU network ({NETWORK.name}), and profit is margin times demand.")
    print(f"That is a non-convex problem with {PRODUCTS * m.demand[0].network.n_units:,} hidden units.\n")
    start = time.perf_counter()
    results = pyo.SolverFactory("icnn").solve(m, timelimit=60)
    ending, seconds = results.solver.termination_condition, time.perf_counter() - start
    advertised = sum(spent.value > 1 for spent in m.advertising.values())
    agree = sum(block.check().ok for block in m.demand.values())
    print(f'The "icnn" solver ends with "{ending}" after {seconds:.1f} s ({results.solver.message}).')
    print(f"Profit: {m.profit():,.0f}. No plan can earn more than {results.problem.upper_bound:,.0f}.")
    print(f"It advertises {advertised} products. The networks confirm the demand of {agree} of {PRODUCTS}.")
    return pyo.check_optimal_termination(results) and agree == PRODUCTS
