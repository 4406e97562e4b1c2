"""Random graphs of every operation: no proof, bound or row may be contradicted by a point."""

import math

import numpy as np
import pytest

from pyomo_icnn.formulation import embed
from pyomo_icnn.network import Affine, Bounds, Builder, Node, Sides, is_convex_use
from pyomo_icnn.network import operations as ops

CURVES = [ops.Softplus(), ops.Elu(), ops.Exp(), ops.Log(), ops.Tanh(), ops.Silu(), ops.Gelu(), ops.Sine()]


def random_network(rng):
    """Each step acts on sparse mixtures of all that came before, mostly with positive weights."""
    builder, node = Builder(2), Node("step")
    values = builder.inputs

    def mixed(count=2):
        weight = rng.choice([0, 0, 0, 0, 0.5, 1, -0.7], (count, len(values))) * rng.random(len(values))
        weight[np.arange(count), len(values) - 1 - rng.integers(2, size=count)] += rng.choice([1, 1, 1, -1])
        return Affine.dense(weight, rng.choice([0.0, 0.0, 3.0, -0.5], count)).of(values)

    steps = [
        lambda: builder.curve(CURVES[rng.integers(len(CURVES))], mixed(), node),
        lambda: builder.curve(CURVES[rng.integers(2)], mixed(), node),
        lambda: builder.power(mixed(), rng.choice([2, 2, 3, 0.5, 1.5, -1]), node),
        lambda: builder.leaky(mixed(), np.full(2, rng.choice([0, 0.2, -1])), node),
        lambda: builder.log_sum_exp(mixed(4), np.arange(4).reshape(2, 2), node),
        lambda: builder.product(mixed(), mixed(), node),
    ]
    for _ in range(rng.integers(1, 4)):
        values = Affine.stack([values, steps[rng.integers(len(steps))]()])
    return builder.finish(mixed(1))


@pytest.mark.parametrize("seed", range(6))
def test_curvature_and_bounds(seed):
    rng, proofs = np.random.default_rng(seed), 0
    for _ in range(25):
        net, centre, radius = random_network(rng), rng.normal(size=2), 10 ** rng.uniform(-2, 0.5)
        X, Y = centre + radius * rng.uniform(-1, 1, (2, 200, 2))
        first, second, middle = (net(points)[:, 0] for points in (X, Y, (X + Y) / 2))
        defined = np.isfinite(first + second) & (abs(first + second) < 1e12)
        first, second, middle, slack = first[defined], second[defined], middle[defined], 1e-9
        for sign, proved in zip((1, -1), net.proved, strict=True):
            proofs += proved[0]
            excess = sign * (middle - (first + second) / 2)
            assert not proved[0] or (excess <= slack * (1 + abs(first) + abs(second))).all()
        low, high = Bounds(net, centre - radius, centre + radius).logits()
        assert ((low <= first + slack * (1 + abs(first))) & (first - slack * (1 + abs(first)) <= high)).all()
    assert proofs >= 3


@pytest.mark.parametrize("seed", range(6))
def test_a_true_point_meets_every_row(seed):
    rng, checked = np.random.default_rng(seed), 0
    for _ in range(15):
        net, x = random_network(rng), rng.normal(size=2)
        if not abs(net(x)).item() < 1e6:
            continue
        sides, radius = Sides.of(rng.choice(["==", ">=", "<="]), 1), rng.choice([0.1, 2, np.inf])
        formulation = embed(net, sides, x - radius, x + radius, complementary=True).algebraic
        program, point = formulation.program, formulation.point(x)
        assert ((program.lower <= point + 1e-9) & (point <= program.upper + 1e-9)).all()
        assert program.rows.excess(point).max() < 1e-6
        for rows in formulation.nonlinear:
            assert all(abs(body) < 1e-6 for _, body, _ in rows.expressions(point.tolist(), math))
            if is_convex_use(net, sides):  # then each row must be convex by itself
                assert not (rows.sides.lower.any() and rows.operation.curvature != "convex")
                assert not (rows.sides.upper.any() and rows.operation.curvature != "concave")
            checked += len(rows)
    assert checked >= 10
