"""Taylor models enclose their networks, elimination keeps a problem's meaning, and the suite's optima."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from pyomo_icnn.network import Affine, Builder, Node
from pyomo_icnn.network.operations import Elu, Exp, Log, Power, Sigmoid, Silu, Sine, Softplus, Softsign, Tanh
from pyomo_icnn.network.operations.entropy import XLogX
from pyomo_icnn.solver import Compiler
from pyomo_icnn.solver.presolve import eliminate, tight_box
from pyomo_icnn.solver.search import taylor
from pyomo_icnn.solver.search.composite import Composite, bounded_inputs, side_by_side
from pyomo_icnn.solver.search.parabolas import fit
from tests.corpus import DATA
from tests.networks import mlp, model_on
from tests.suite import suite

CURVES = [Tanh(), Sigmoid(), Silu(), Softplus(), Softsign(), Elu(), Elu(1.7), Sine(), Exp(), Log()]
CURVES += [Power(p) for p in (2, 3, 4, 0.5, 1.5, -1, -2, -0.5)]
NODE = Node("layer")


@pytest.mark.parametrize("by_table", [False, True])
@pytest.mark.parametrize("curve", [*CURVES, XLogX()], ids=lambda curve: curve.name)
def test_a_parabola_is_within_its_error(curve, by_table):
    rng = np.random.default_rng(0)
    middle, radius = (
        rng.normal(size=1000) * 10 ** rng.uniform(-1, 1.5, 1000),
        10 ** rng.uniform(-4, 1.8, 1000),
    )
    a = middle + radius * np.linspace(-1, 1, 201)[:, None]
    with np.errstate(all="ignore"):
        least, most, at, value, slope, bend, error = fit(curve, a[0], a[-1], by_table=by_table)
        true, parabola = (
            np.where(a < curve.limits[0], np.nan, curve.value(a)),
            value + (a - at) * (slope + bend * (a - at)),
        )
        rounding = 1e-12 * (1 + np.nanmax(abs(np.nan_to_num(true)), axis=0))
        assert not (abs(true - parabola) > error + rounding).any()
    assert not ((true < least - rounding) | (true > most + rounding))[abs(true) < 1e49].any()
    assert np.median(error[(radius < 1e-3) & (middle > 0.5)]) < 1e-9


def random_graph(rng, n):
    """Layers of any operations, each on all values before it."""
    builder = Builder(n)
    values = builder.inputs

    def mixed(count):
        weight = rng.normal(size=(count, len(values))) / np.sqrt(len(values))
        return Affine.dense(weight, rng.normal(size=count)).of(values)

    for kind in rng.integers(8, size=3):
        if kind < 2:
            units = builder.product(mixed(3), mixed(3), NODE)
        elif kind == 2:
            units = builder.maximum(mixed(3), mixed(3), NODE)
        elif kind == 3:
            units = builder.log_sum_exp(mixed(4), np.arange(4).reshape(2, 2), NODE)
        else:
            units = builder.curve(CURVES[rng.integers(len(CURVES))], mixed(3).shifted(1.0), NODE)
        values = Affine.stack([values, units])
    return builder.finish(mixed(2))


def assert_enclosed(network, centre, radius, rng):
    """On corners and inner points, for each logit and for a mix of them."""
    models, (boxes, n) = taylor.TaylorModels(network), centre.shape
    model = models(centre - radius, centre + radius)
    weights = rng.normal(size=(boxes, network.n_logits))
    remainder = models.explain(weights, np.arange(boxes), np.full((boxes, n), 1 / n))[0]
    first, second = taylor.monomials(n)
    for d in rng.uniform(-2, 2, (30, boxes, n)).clip(-1, 1):
        with np.errstate(all="ignore"):
            true = network.logits(centre + d * radius)
        true[~(abs(true) < 1e30).all(axis=1)] = np.nan
        monomials = np.where(first == second, 2 * d[:, first] ** 2 - 1, d[:, first] * d[:, second])
        polynomial = model.centre + np.einsum("ibv,bi->bv", model.linear, d)
        polynomial += np.einsum("kbv,bk->bv", model.quadratic, monomials)
        rounding = 1e-10 * (1 + abs(true) + abs(model.centre))
        assert not (abs(true - polynomial) > model.remainder + rounding).any()
        assert not ((true < model.low - rounding) | (true > model.high + rounding)).any()
        assert not (
            abs(np.vecdot(true - polynomial, weights)) > remainder + np.vecdot(rounding, abs(weights))
        ).any()
    assert np.isfinite(model.remainder).all() and np.isfinite(model.centre).all()
    return model


@pytest.mark.parametrize("seed", range(60))
def test_models_enclose_a_random_graph(seed, monkeypatch):
    monkeypatch.setattr(taylor, "FEW_BOXES", 1000 * (seed % 2))
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 5)
    radius = 10 ** rng.uniform(-3, 0.7, (100, 1)) * rng.choice([0, 0.3, 1, 1], (100, n))
    assert_enclosed(random_graph(rng, n), rng.normal(size=(100, n)), radius, rng)


def test_errors_fall_with_the_cube_of_the_width():
    builder, rng = Builder(2), np.random.default_rng(0)
    units = builder.curve(Tanh(), Affine.dense(rng.normal(size=(2, 2)), np.ones(2)), NODE)
    network = builder.finish(builder.product(units[np.array([0])], units[np.array([1])], NODE))
    model = assert_enclosed(network, np.zeros((2, 2)), np.array([[1e-2, 1e-2], [1e-3, 1e-3]]), rng)
    assert 0 < model.remainder[1] < model.remainder[0] / 800


def test_copies_side_by_side():
    network, X = icnn.load(mlp(0, 3, 5, 4, 2)), np.random.default_rng(0).normal(size=(4, 3))
    assert side_by_side(network, 4).logits(X.ravel()) == pytest.approx(network.logits(X).reshape(1, -1))


def test_a_recycle_loop_is_torn_once():
    m = model_on([1, 0, 1, *[None] * 4], [2, 0.8, 10, *[None] * 4])
    feed, share, flow, product, recycle, fraction, cost = m.x.values()
    m.rows = pyo.ConstraintList()
    m.rows.add(flow == feed + recycle)
    m.rows.add(product == pyo.tanh(flow))
    m.rows.add(recycle == share * (flow - product))
    m.rows.add(fraction * flow == product)
    m.rows.add(cost == flow - 9 * fraction)
    m.cost = pyo.Objective(expr=cost)
    problem = Compiler(nonlinear="terms")(m).problem
    box = tight_box(problem)
    reduced = eliminate(problem, *box)
    assert bounded_inputs(reduced, *box) == 2  # the flow and the share, from which the feed follows
    composite = Composite(reduced, *box)
    point = composite.point((composite.lower + composite.upper) / 2)
    assert problem.host.rows.excess(point).max() < 1e-12 and problem.settled(point) == pytest.approx(point)


@pytest.mark.skipif(DATA is None, reason="needs PYOMO_ICNN_DATA")
@pytest.mark.parametrize("name", ["peaks", "reformer", "compressor", "tanh-3", "silu-5", "cumene"])
def test_the_best_known_values(name):
    case, gap = suite()[name], 0.2 if name == "cumene" else 1e-4
    m, known = case.build(), case.best
    results = pyo.SolverFactory("icnn").solve(m, abs_gap=gap * abs(known))
    pyo.assert_optimal_termination(results)
    assert m.cost() == pytest.approx(known, rel=1e-4) and results.problem.lower_bound <= known + 1e-6
    assert all(block.check().ok for block in m.component_data_objects(pyo.Block) if hasattr(block, "check"))
