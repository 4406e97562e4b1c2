"""Extreme scales, boxes and depths give the right optimum or a clear error, under three solvers."""

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from tests.blocks.helpers import solver_named
from tests.networks import block_model, chain, lp, optimum, random_layers, regions, runtime

pytestmark = pytest.mark.parametrize("solver", ["icnn", "highs", "scip_direct"])


@pytest.fixture(autouse=True)
def installed(solver):
    solver_named(solver)


USES = pytest.mark.parametrize("relation", ["==", ">="])
BOX = [-1, -1], [1, 1]


def layers_for(relation, seed=3):
    """A general network under "==", and a convex one under ">="."""
    return random_layers(np.random.default_rng(seed), [2, 3, 3, 1], convex=relation == ">=")


def least(layers, lower=BOX[0], upper=BOX[1]):
    return min(lp(W[0], A, b, lower, upper) + c[0] for A, b, W, c in regions(layers, lower, upper))


@USES
@pytest.mark.parametrize(
    ("inputs", "hidden", "output"),
    [
        *((scale, 1, 1) for scale in (1e-5, 1e-3, 1e6, 1e11)),
        *((1, scale, 1) for scale in (1e-12, 1e-6, 1e6, 1e12)),
        *((1, 1, scale) for scale in (1e-6, 1e6)),
        (1e6, 1e-7, 1),
    ],
)
def test_scales_do_not_change_the_optimum(solver, relation, inputs, hidden, output):
    (w0, b0), (w1, b1), (w2, b2) = layers = layers_for(relation)
    scaled = chain((w0 * hidden / inputs, b0 * hidden), (w1 / hidden, b1), (w2 * output, b2 * output))
    m = block_model(scaled, [-inputs] * 2, [inputs] * 2, relation=relation)
    m.cost.expr = m.net.outputs[0] / output
    assert optimum(m, solver) == pytest.approx(least(layers), abs=2e-4)


def test_inputs_within_a_solvers_tolerance(solver):
    def model(relation):
        (w0, b0), *rest = layers_for(relation)
        return block_model(chain((w0 * 1e6, b0), *rest), [-1e-6] * 2, [1e-6] * 2, relation=relation)

    assert optimum(model(">="), solver) == pytest.approx(least(layers_for(">=")), abs=2e-4)
    with pytest.raises(icnn.Error, match="smaller unit"):
        model("==")


def test_a_tiny_weight_that_matters_in_an_lp(solver):
    m = block_model(chain(([[1e-10, 1]], [0]), ([[1]], [0])), [1e10, 0], [2e10, 1], relation=">=")
    assert optimum(m, solver) == pytest.approx(1)


@USES
@pytest.mark.parametrize("upper", [[0.3, 0.1], [0.3, 1]])
def test_boxes_of_zero_width(solver, relation, upper):
    layers = layers_for(relation)
    m = block_model(chain(*layers), [0.3, 0.1], upper, relation=relation)
    assert optimum(m, solver) == pytest.approx(least(layers, [0.3, 0.1], upper), abs=1e-5)


@USES
@pytest.mark.parametrize("width", [1e3, 1e5, 1e7, 1e12])
def test_a_very_wide_box_is_solved_or_refused(solver, relation, width):
    layers = layers_for(relation)
    m = block_model(chain(*layers), [-width] * 2, [width] * 2, relation=relation)
    m.near = pyo.Constraint([0, 1], rule=lambda m, i: (-1, m.x[i], 1))
    if width > 1e6 and relation == "==" and solver != "icnn":
        with pytest.raises(icnn.Error, match="Narrow the bounds"):
            optimum(m, solver)
    else:
        assert optimum(m, solver) == pytest.approx(least(layers), abs=2e-4)


@USES
def test_a_dead_network_is_constant(solver, relation):
    (w0, b0), *rest = layers_for(relation)
    dead = chain((w0, b0 - 100), *rest)
    m = block_model(dead, *BOX, relation=relation)
    assert optimum(m, solver) == pytest.approx(runtime(dead, [0, 0]).item(), abs=1e-6)


@USES
def test_thirty_layers(solver, relation):
    """Layers near the identity, as random ones would make the function constant."""
    rng, low = np.random.default_rng(0), 0 if relation == ">=" else -0.1
    middle = [(np.eye(2) + rng.uniform(low, 0.1, (2, 2)), rng.normal(-0.01, 0.03, 2)) for _ in range(29)]
    deep = chain(([[2], [-3]], [1, 0.5]), *middle, ([[1, 1 + 15 * low]], [0]))
    grid = runtime(deep, np.linspace(-1, 1, 2001)[:, None])
    m = block_model(deep, [-1], [1], relation=relation)
    assert grid.min() - 1e-3 * np.ptp(grid) <= optimum(m, solver) <= grid.min() + 1e-4 * np.ptp(grid)
    assert np.ptp(grid) > 1 and m.net.check()


@USES
def test_tiny_weights_beside_a_huge_bias(solver, relation):
    *hidden, (weight, _) = layers_for(relation)
    m = block_model(chain(*hidden, (weight * 1e-6, [1e6])), *BOX, relation=relation)
    assert optimum(m, solver) == pytest.approx(1e6, abs=1e-4)
    assert abs(m.net.embedding.formulation.program.rows.body.bias).max() <= 1e6 + 1
