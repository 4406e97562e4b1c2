"""One partially convex network for every load: its context is the load, and dispatch is one LP."""

from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn
from pyomo_icnn.learn import Labeller, fit_set, sample

from .power_flow import operate

PENALTY = 1.0  # for each unit of g above the level, as a share of the cost: a thin set must not end the LP


def draw_factors(grid, count, random, common=(0.9, 1.1), limits=(0.85, 1.15)):
    """Load profiles, as a factor for each load: a part that all share, plus up to ±15% of its own."""
    own = random.uniform(-0.15, 0.15, (count, np.count_nonzero(grid.load)))
    return (random.uniform(*common, (count, 1)) + own).clip(*limits)


def scaled_load(grid, factors):
    load = np.broadcast_to(grid.load, (*np.shape(factors)[:-1], len(grid.load))).copy()
    load[..., grid.load != 0] *= factors
    return load


@dataclass
class SecureSet:
    """The set points and losses with `network(x, losses; factors) <= level` are taken as AC-feasible."""

    network: object
    level: float = 0.0


def add_hour(block, grid, secure, factors):
    """Give `block` the generators' powers `pg` and voltages `vg`, tied together by the learned set."""
    block.pg = pyo.Var(range(len(grid.pmin)), bounds=lambda b, g: (grid.pmin[g], grid.pmax[g]))
    block.pg[grid.slack].bounds = None, None  # the set keeps its true power in range
    block.vg = pyo.Var(grid.held.tolist(), bounds=lambda b, i: (grid.vmin[i], grid.vmax[i]))
    block.losses, block.excess = pyo.Var(), pyo.Var(within=pyo.NonNegativeReals)
    block.demand = pyo.Param(mutable=True, initialize=scaled_load(grid, factors).real.sum())
    block.level = pyo.Param(mutable=True, initialize=secure.level)
    block.balance = pyo.Constraint(expr=sum(block.pg.values()) == block.demand + block.losses)
    inputs = [*(block.pg[g] for g in grid.dispatched), *block.vg.values(), block.losses]
    block.g = icnn.NetworkBlock(network=secure.network, inputs=inputs, relation=">=", context=factors)
    block.secure = pyo.Constraint(expr=block.g.outputs[0] <= block.level + block.excess)
    block.penalty = pyo.Expression(expr=PENALTY * np.abs(grid.cost(grid.pmax)) * block.excess)


def set_point(block, grid):
    x = [block.pg[g].value for g in grid.dispatched] + [v.value for v in block.vg.values()]
    return np.clip(x, grid.lower, grid.upper)


class Dispatcher:
    """Builds the LP once. Each call sets a load profile and solves it."""

    def __init__(self, grid, secure, solver="appsi_highs"):
        if grid.costs[:, 2].any():
            raise icnn.Error("This example needs linear generator costs. Try case14_ieee or case30_ieee.")
        self.grid, self.solver = grid, pyo.SolverFactory(solver)
        m = self.model = pyo.ConcreteModel()
        add_hour(m, grid, secure, np.ones(np.count_nonzero(grid.load)))
        m.price = pyo.Param(m.pg.index_set(), mutable=True, initialize=dict(enumerate(grid.costs[:, 1])))
        m.cost = pyo.Objective(expr=pyo.sum_product(m.price, m.pg) + m.penalty)

    def __call__(self, factors, prices=None):
        m = self.model
        m.g.set_context(factors)
        m.demand = scaled_load(self.grid, factors).real.sum()
        if prices is not None:
            m.price.store_values(dict(enumerate(prices)))
        pyo.assert_optimal_termination(self.solver.solve(m))
        return set_point(m, self.grid)


def learn_secure_set(grid, draw=None, *, rounds=3, profiles=200, copies=60, steps=4000, seed=0):
    """Train, solve the LP for new loads, label points around those solutions, and train again.

    `draw(count, random)` gives load factors, and generator prices to solve for under each.
    By default these are `draw_factors` and the case's prices.
    """
    draw = draw or (lambda count, random: (draw_factors(grid, count, random), [None] * count))
    random = np.random.default_rng(seed)
    X, V = sample(Labeller(lambda X: operate(grid, X)[0], batched=True), grid.lower, grid.upper, seed=seed)
    nominal = X[(V <= 0).all(axis=1)]
    if not len(nominal):
        raise icnn.Error("No feasible set point was found at the nominal load. Check the case.")

    def moves(count):
        """Random steps shaped like the feasible set, large and small."""
        steps = random.choice(nominal, count) - random.choice(nominal, count)
        return steps * 10 ** random.uniform(-1.3, 0, (count, 1))

    count = profiles * copies
    X, factors = random.choice(nominal, count) + moves(count), draw(count, random)[0]
    for _ in range(rounds - 1):
        dispatcher = Dispatcher(grid, _fit(grid, X, factors, steps // 2, random))
        drawn, prices = draw(profiles, random)
        solutions = np.array([dispatcher(*pair) for pair in zip(drawn, prices, strict=True)])
        # Blends of two profiles and of their solutions give many more loads than were solved for.
        first, second = random.integers(profiles, size=(2, count))
        share = random.uniform(-0.2, 0.3, (count, 1))
        X = np.vstack([X[::3], share * solutions[second] + (1 - share) * solutions[first] + moves(count)])
        factors = np.vstack([factors[::3], share * drawn[second] + (1 - share) * drawn[first]])
    secure = _fit(grid, X, factors, steps, random)
    secure.level = _safe_level(grid, secure, *draw(profiles, random))
    return secure


def _fit(grid, X, factors, steps, random):
    X, load = X.clip(grid.lower, grid.upper), scaled_load(grid, factors)
    V, P = operate(grid, X, load)
    solved = np.isfinite(V).all(axis=1)
    V, true = V[solved], (P.sum(axis=1) - load.real.sum(axis=1))[solved]
    # The last input may be anything from the true losses up: their epigraph.
    losses = true + true.std() * (0.1 + 0.3 * random.normal(size=len(true)))
    violation = np.c_[V[:, (V > 0).mean(axis=0) > 1e-3], true - losses]
    violation *= 10 / np.median(abs(violation), axis=0)  # so that one level moves every limit alike
    lower, upper = np.r_[grid.lower, 0], np.r_[grid.upper, 2 * losses.max()]
    options = {"hidden": (24,), "steps": steps, "seed": int(random.integers(2**31))}
    inputs = np.c_[X[solved], losses]
    return SecureSet(
        fit_set(inputs, violation=violation, context=factors[solved], lower=lower, upper=upper, **options)
    )


def _safe_level(grid, secure, factors, prices):
    """The highest level at which 99% of the LP's solutions pass the power flow, where the set has room."""
    dispatcher = Dispatcher(grid, secure)
    for level in -0.125 * 2.0 ** np.arange(8):
        dispatcher.model.level = level
        solved = [
            (dispatcher(*pair), dispatcher.model.excess.value) for pair in zip(factors, prices, strict=True)
        ]
        X, excess = map(np.array, zip(*solved, strict=True))
        passed = (operate(grid, X, scaled_load(grid, factors))[0] <= 0).all(axis=1)
        if (~passed & (excess < 1e-6)).mean() <= 0.01:
            break
    return level
