"""More calls for `timing`: whole models, from their estimators and data frames to their solutions."""

from functools import cache, partial

import numpy as np
import pyomo.environ as pyo
import xgboost
from pyomo.contrib.solver.common.factory import SolverFactory
from sklearn.ensemble import GradientBoostingRegressor

import pyomo_icnn as icnn
from examples import pricing
from pyomo_icnn import analysis, learn, robust
from tests.networks import block_model, mlp

from . import chains, copies, ensembles, flowsheets, schedules
from .calls import CLI, command, cube, timed_as
from .networks import convex_set


def proved(m, solver="icnn", **options):
    """There is no time limit, so a time is that of a proof."""
    pyo.assert_optimal_termination(pyo.SolverFactory(solver).solve(m, options={"threads": 1}, **options))


def solves(structure, **options):
    return {f'solve, "icnn", {structure}': partial(proved, **options)}


# Copies and chains.

timed_as("copies, 2×32", 1_000, **{"NetworkBlock, indexed": copies.fields})(lambda n: copies.fields(4) and n)
timed_as(
    "fields",
    200,
    **solves("copies"),
    **{"the same, in pyomo.contrib.solver": partial(SolverFactory("icnn").solve, threads=1)},
)(copies.fields)
timed_as("campaigns", 500, **solves("copies with integers"))(copies.campaigns)
timed_as("scenarios", 500, **solves("scenarios"))(copies.microgrid)
timed_as("periods", 24, **solves("chain, to 1%", rel_gap=0.01))(lambda n: chains.heating(n, (16, 16)))


# Schedules.


def schedule(host, periods, **options):
    return host(schedules.learned_set(schedules.heat, 5, (48, 48)), 5, periods, **options)


timed_as("periods", 24, **solves("schedule, to 0.1%", rel_gap=1e-3))(partial(schedule, schedules.plants))
timed_as("periods", 168, **solves("quadratic schedule, with prices", suffixes=["dual"]))(
    partial(schedule, schedules.storage, quadratic=0.5)
)


@timed_as("periods", 24, find_conflict=icnn.find_conflict)
def _(n):
    m = schedule(schedules.plants, n)
    m.too_much = pyo.Constraint(expr=sum(m.x[n // 2, :]) >= 4.9)
    return m


@timed_as("tariffs", 48, **solves("Piecewise"))
def _(n):
    m = schedule(schedules.storage, n)
    m.drawn, m.fee = pyo.Var(m.T, bounds=(-1, 1)), pyo.Var(m.T)
    m.meter = pyo.Constraint(m.T, rule=lambda m, t: m.drawn[t] == m.x[t, 0])
    points, fees = [-1, 0, 0.3, 1], [0, 0, 0.3, 0.5]
    m.tariff = pyo.Piecewise(m.T, m.fee, m.drawn, pw_pts=points, f_rule=fees, pw_constr_type="EQ")
    m.cost.expr += sum(m.fee.values())
    return m


# Smooth networks and nonlinear hosts.


def tanh_network(weights):
    width = round((weights / 2) ** 0.5)
    model = mlp(0, 10, width, width, width, 1, dtype=np.float32)
    for node in model.graph.node:
        node.op_type = "Tanh" if node.op_type == "Relu" else node.op_type
    return icnn.load(model)


timed_as(
    "weights", 20_000, **{"NetworkBlock, NLP": lambda net: len(block_model(net, *cube(10)).net.nonlinear)}
)(tanh_network)
timed_as("sites, 2×20 tanh", 150, **solves("smooth copies"))(lambda n: flowsheets.sites(n, (20, 20), "tanh"))
timed_as("sites, 2×24", 80, **solves("copies with products"))(
    lambda n: flowsheets.sites(n, (24, 24), "relu", squared=0.3)
)
timed_as("units, 3 inputs", 20, **solves("smooth network"))(
    lambda n: flowsheets.priced(3, (n // 2,) * 2, "tanh")
)
timed_as("units, 3 inputs", 20, **{"analysis.output_range, tanh": lambda s: analysis.output_range(s, -1, 1)})(
    lambda n: icnn.load(flowsheets.fitted(3, (n // 2,) * 2, "tanh"))
)


# Trees and pipelines.


@timed_as("trees of depth 6", 100, **{"load, XGBoost": icnn.load})
def _(n):
    X, y, _ = ensembles.sample(10, np.random.default_rng(0))
    icnn.load(xgboost.XGBRegressor(n_estimators=1, n_jobs=1).fit(X, y))  # the converters are imported once
    return xgboost.XGBRegressor(n_estimators=n, max_depth=6, learning_rate=0.05, n_jobs=1).fit(X, y)


def boosted(trees):
    proved(ensembles.generated(0, "XGBoost", 100, 4, 5, False).build())  # loads the compiled search
    return ensembles.generated(7, "XGBoost", trees, 4, 4, False)


timed_as(
    "trees of depth 4",
    50,
    **{
        "NetworkBlock, trees": lambda case: len(case.build().trees.rows),
        'solve, "icnn", trees': lambda case: proved(case.build()),
    },
)(boosted)
command("pyomo-icnn inspect, trees", "trees of depth 4", 50)(lambda n: [*CLI, "inspect", boosted(n).path])


@timed_as(
    "trees of depth 4",
    50,
    **{"analysis.counterfactual, trees": lambda s: analysis.counterfactual(*s[0], **s[1])},
)
def _(n):
    m = boosted(n).build()
    network, (lower, upper) = m.trees.network, m.trees.plan.box()
    middle = (lower + upper) / 2
    return (network, middle, lower, upper), {"at_least": network(middle).item() + 1, "costs": 1 / upper}


@cache
def demand():
    return icnn.load(pricing.fitted(GradientBoostingRegressor(n_estimators=100, max_depth=4, random_state=0)))


def products(count):
    return demand(), pricing.catalogue(count, seed=2), 7.0 * count


timed_as("products", 200, **{"NetworkBlock, data frame": lambda s: pricing.pricing(*s)})(products)
timed_as("products", 200, **solves("pricing with trees"))(lambda n: pricing.pricing(*products(n)))


@timed_as("products", 10, **{'solve, "highs", copies of trees': partial(proved, solver="highs")})
def _(n):
    m = pricing.pricing(*products(n))
    m.revenue.expr = sum(m.price.values()) + 2 * sum(block.outputs[0] for block in m.demand.values())
    return m


@timed_as("rows", 2000, **solves("trees in a convex_hull"))
def _(n):
    m = boosted(50).build()
    lower, upper = m.trees.plan.box()
    m.near = icnn.convex_hull(lower + (upper - lower) * np.random.default_rng(0).beta(3, 3, (n, 4)), m.x)
    return m


# Few labels, and networks in robust models.


def overload(x):
    return [x @ x - 0.9, x[0] + np.sin(2 * x[1]) - 1]


@timed_as("periods", 24, learn__repair=lambda m: learn.repair(m, m.safe, overload))
def _(n):
    return schedule(schedules.storage, n)


@timed_as("periods", 24, **{"replace_constraints and refine, over=": lambda call: call().refine()})
def _(n):
    m = schedule(schedules.storage, n)
    m.del_component(m.safe)
    return partial(learn.replace_constraints, m, [], m.x, oracle=overload, over=m.T)


@timed_as("periods", 4, **{"robust.solve, with blocks": robust.solve})
def _(n):
    m, periods = pyo.ConcreteModel(), range(n)
    m.x, m.error = (
        pyo.Var(periods, range(2), bounds=(-0.8, 0.8)),
        pyo.Param(range(2), mutable=True, initialize=0),
    )
    m.safe = icnn.FeasibleSetBlock(
        periods,
        network=convex_set(2, (16, 16), 0),
        inputs=lambda m, t: [m.x[t, i] + m.error[i] for i in range(2)],
    )
    m.cost = pyo.Objective(expr=sum(np.cos(t + 2 * i) * x for (t, i), x in m.x.items()))
    return robust.Problem(m, uncertain=m.error, uncertainty=robust.Polyhedron([-0.05] * 2, [0.05] * 2))
