"""A block with one free input, against a fine grid."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from tests.networks import block_model, chain, mlp, model_on, optimum, random_graph, random_layers, runtime
from tests.solver.test_units import in_units

GRID = np.linspace(-3, 3, 60_001)


def one_free(network, centre=0.0, width=1.0, **options):
    m = model_on([centre - 3 * width], [centre + 3 * width])
    m.net = icnn.NetworkBlock(network=network, inputs=[m.x[0], centre + 0.4 * width], **options)
    m.cost = pyo.Objective(expr=m.net.outputs[0])
    return m


@pytest.mark.parametrize("relation", ["==", ">=", "<="])
@pytest.mark.parametrize("seed", range(8))
def test_the_optimum_under_a_limit(seed, relation):
    rng = np.random.default_rng(seed)
    network = random_graph(seed, width=6) if seed % 2 else chain(*random_layers(rng, [2, 12, 12, 2]))
    m, sign, limit = one_free(network, relation=relation), -1 if relation == "<=" else 1, rng.choice(GRID)
    m.limit = pyo.Constraint(expr=m.x[0] <= limit)
    m.cost.expr = sign * m.net.outputs[0] - 0.3 * m.x[0]
    values = sign * m.net.network(np.column_stack([GRID, np.full(len(GRID), 0.4)]))[:, 0] - 0.3 * GRID
    assert "breakpoints" in m.net.summary().reason
    assert optimum(m, options={"mip_rel_gap": 0}) == pytest.approx(values[limit >= GRID].min(), abs=5e-3)
    assert m.net.outputs[0].value == pytest.approx(runtime(network, [m.x[0].value, 0.4])[0, 0], abs=1e-4)


@pytest.mark.parametrize(("centre", "width", "offset", "factor"), [(0, 1e6, 0, 1e-5), (5, 1e-3, 1e8, 1e5)])
def test_its_relaxation_is_the_hull_in_any_units(centre, width, offset, factor):
    layers = random_layers(np.random.default_rng(0), [2, 20, 20, 20, 1])
    m = one_free(in_units(layers, centre, width, offset, factor), centre, width)
    m.cost.expr = (m.net.outputs[0] - offset) / factor
    pyo.TransformationFactory("core.relax_integer_vars").apply_to(m)
    least = icnn.load(chain(*layers))(np.column_stack([GRID, np.full(len(GRID), 0.4)])).min()
    assert optimum(m) == pytest.approx(least, abs=1e-3)


def test_initial_values_meet_every_row():
    m = one_free(chain(*random_layers(np.random.default_rng(1), [2, 12, 12, 2])))
    for x in (-3, -0.7, 0.2, 3):
        m.x[0].value = x
        m.net.initialize()
        assert all(min(row.lslack(), row.uslack()) > -1e-9 for row in m.net.rows.values())


def test_it_survives_pickling():
    m = block_model(mlp(0, 1, 8, 8, 1), [-2], [2])
    assert "breakpoints" in str(m.net.summary())
    copy = pickle.loads(pickle.dumps(m))
    copy.x[0].value = 0.3
    copy.net.initialize()
    assert copy.net.outputs[0].value == pytest.approx(m.net.network([0.3]).item())
