"""Every pass asks the operation: a falling exponential is defined here, and nowhere in the package."""

import math

import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

import pyomo_icnn as icnn
from pyomo_icnn.network import (
    Affine,
    Bounds,
    Builder,
    Node,
    Relaxation,
    before_head,
    finish_with_head,
    logit_sources,
    with_head_inside,
)
from pyomo_icnn.network.operations import LogSoftmax, Operation, Sigmoid, Silu, Softmax, Softplus, Tanh
from tests.networks import random_layers


class Decay(Operation):
    curvature, monotonicity = "convex", -1

    def value(self, a):
        return np.exp(-a)

    def derivative(self, a):
        return -np.exp(-a)


def in_pairs(function):
    return lambda a: function(a.reshape(len(a), -1, 2), axis=2).reshape(a.shape)


RELU = None, lambda a: a.clip(0)
HEADS = [
    (Sigmoid(), expit),
    (Softmax(2), in_pairs(softmax)),
    (Softmax(4), lambda a: softmax(a, axis=1)),
    (LogSoftmax(4), lambda a: log_softmax(a, axis=1)),
]
SMOOTH = pytest.mark.parametrize(
    "smooth",
    [*HEADS, (Tanh(), np.tanh), (Silu(), lambda a: a * expit(a)), (Softplus(), lambda a: np.logaddexp(0, a))],
)


def built(layers, activations, finish=Builder.finish):
    """A chain as a network, and as plain NumPy."""
    builder = Builder(len(layers[0][0][0]))
    x, maps = builder.inputs, [Affine.dense(np.array(w, float), np.array(b, float)) for w, b in layers]
    for rows, (operation, _) in zip(maps, activations, strict=False):
        a, node = rows.of(x), Node("hidden")
        x = builder.apply(operation, [a], node) if operation else builder.leaky(a, np.zeros(len(a)), node)

    def reference(X):
        for (weight, bias), (_, function) in zip(layers, [*activations, (None, np.array)], strict=True):
            X = function(X @ np.transpose(weight) + bias)
        return X

    return finish(builder, maps[-1].of(x)), reference


@SMOOTH
@pytest.mark.parametrize("seed", range(3))
def test_values_gradients_and_bounds(smooth, seed):
    rng = np.random.default_rng(seed)
    net, reference = built(random_layers(rng, [2, 4, 5, 4, 1]), [smooth, RELU, smooth])
    X = rng.uniform(-1, 1, (500, 2))
    np.testing.assert_allclose(net(X), reference(X), atol=1e-12)
    differences = [(reference(X + 1e-7 * step) - reference(X - 1e-7 * step)) / 2e-7 for step in np.eye(2)]
    np.testing.assert_allclose(net.gradient(X), np.hstack(differences), atol=1e-6)
    slopes, constants = net.linearise(net.forward(X)[1], np.ones((len(X), 1)))
    np.testing.assert_allclose(np.vecdot(slopes, X) + constants, reference(X)[:, 0], atol=1e-12)
    for radius in (1e-4, 0.3, 3, np.inf):
        low, high = Bounds(net, np.full(2, -radius), np.full(2, radius)).logits()
        values = reference(min(radius, 50) * X)
        assert low <= values.min() + 1e-12 and values.max() <= high + 1e-12
        assert high - low <= 50 * radius


@pytest.mark.parametrize(
    ("signs", "operation", "expected"),
    [
        ((1, 1), Tanh(), "unknown"),
        ((-1, 1), Decay(), "convex"),
        ((-1, -1), Decay(), "concave"),
        ((1, 1), Decay(), "unknown"),
        ((1, 1), LogSoftmax(2), "unknown"),
    ],
)
def test_curvature_after_a_relu(signs, operation, expected):
    layers = [([[1], [-1]], [0, 0]), (signs[0] * np.eye(2), [0, 0]), ([[signs[1], 0]], [0])]
    assert built(layers, [RELU, (operation, None)])[0].curvature() == [expected]


def test_log_softmax_of_the_inputs_is_concave():
    net, _ = built([(np.eye(2), [0, 0]), ([[1, 0], [0, -1]], [0, 0])], [(LogSoftmax(2), None)])
    assert net.curvature() == ["concave", "convex"]


@SMOOTH
def test_expressions(smooth):
    net, reference = built(random_layers(np.random.default_rng(0), [2, 4, 4, 3]), [smooth, smooth])
    assert net.expressions([0.3, -2.0], math) == pytest.approx(reference(np.array([[0.3, -2.0]]))[0])


@pytest.mark.parametrize("smooth", HEADS)
def test_the_last_smooth_layer_is_the_head(smooth):
    rng, order = np.random.default_rng(0), [2, 0, 3]
    layers = [*random_layers(rng, [2, 4, 4]), (-2 * np.eye(4)[order], [1, 2, 3])]
    net, reference = built(layers, [smooth, smooth], finish_with_head)
    X = rng.normal(size=(20, 2))
    assert (net.head.name, logit_sources(net.head).tolist()) == (smooth[0].name, [0, 1, 2])
    np.testing.assert_allclose(net(X), reference(X))
    np.testing.assert_allclose(with_head_inside(net).logits(X), reference(X))
    np.testing.assert_allclose(net.logits(X), built(layers[:2], [smooth])[1](X)[:, [*order, 1]])


@pytest.mark.parametrize(
    ("operation", "row", "limit", "is_linear"),
    [
        (Sigmoid(), [0, -2, 0, 0], -0.6, True),
        (Sigmoid(), [0, 1, 0, 0], 1.5, True),
        (Sigmoid(), [1, 0, 0, -1], 0, True),
        (Sigmoid(), [1, 0, 0, -1], 0.1, False),
        (Softmax(2), [0, 0, 0, 3], 1, True),
        (Softmax(2), [0, 1, -1, 0], 0, False),
        (Softmax(4), [0, 1, -1, 0], 0, True),
        (Softmax(4), [0, 1, 0, 0], 0.5, False),
        (LogSoftmax(4), [2, -1, -1, 0], 0.5, True),
        (LogSoftmax(4), [1, 0, 0, 0], -1, False),
    ],
)
def test_conditions_before_a_head(operation, row, limit, is_linear):
    net, _ = built([(np.eye(4), np.zeros(4))] * 2, [(operation, None)], finish_with_head)
    A, b, X = np.array([row], float), np.array([limit], float), np.random.default_rng(0).normal(size=(200, 4))
    if is_linear:
        on_logits, limits = before_head(net, A, b)
        np.testing.assert_array_equal(limits >= X @ on_logits.T, net(X) @ A.T <= b)
    else:
        with pytest.raises(icnn.Error, match="not linear in the logits"):
            before_head(net, A, b)


@pytest.mark.parametrize("first", [RELU, (Tanh(), np.tanh)])
def test_many_boxes_at_once_get_the_bounds_of_each_alone(first):
    """They take another way through a second layer."""
    rng = np.random.default_rng(0)
    builder, node = Builder(3), Node("hidden")
    a, b, c = (
        Affine.dense(rng.normal(size=(n, m)), rng.normal(size=n)) for n, m in ((6, 3), (6, 3), (20, 21))
    )
    units = builder.apply(first[0], [a], node) if first[0] else builder.leaky(a, np.full(6, 0.2), node)
    soft = builder.log_sum_exp(Affine.stack([a, b]), np.arange(12).reshape(6, 2), node)
    before = Affine.stack([builder.inputs, units, builder.maximum(a, b, node), soft])
    net = builder.finish(builder.leaky(c.of(before), np.zeros(20), node))
    centre, radius = rng.normal(size=(30, 3)), rng.random((30, 3)) * [3, 0, 3]

    def relaxed(boxes):
        known = tuple(np.full((len(centre[boxes]), net.n_units), end) for end in (-np.inf, np.inf))
        found = Relaxation(net, (centre - radius)[boxes], (centre + radius)[boxes], known, attribute=True)
        return np.dstack([found.low, found.high, found.input_shares])

    assert net.second_layers[-1].is_cheaper(2, 20)
    np.testing.assert_allclose(
        relaxed(slice(None)), np.vstack([relaxed([box]) for box in range(30)]), atol=1e-9
    )


def test_only_the_sign_of_a_stable_unit_counts():
    net, reference = built([([[1]], [5]), ([[1]], [-5]), ([[1]], [0])], [RELU, (Tanh(), np.tanh)])
    known = np.array([[1.0, -np.inf]]), np.array([[1.0, np.inf]])
    low, high = Relaxation(net, np.array([[-1.0]]), np.array([[1.0]]), known).logits()
    np.testing.assert_allclose([low, high], reference(np.array([[[-1.0]], [[1.0]]])))


def mixed(rng):
    """Products, powers, a log-sum-exp and kinks in one network, and the same in plain NumPy."""
    builder, node = Builder(3), Node("mixed")
    W, V = rng.normal(size=(2, 4, 3))
    a, b = Affine.dense(W, np.ones(4)), Affine.dense(V, np.zeros(4))
    gated = builder.product(builder.curve(Tanh(), a, node), builder.leaky(b, np.full(4, 0.1), node), node)
    norm = builder.power(builder.product(b, b, node).mapped(np.ones((1, 4))).shifted(0.1), -0.5, node)
    soft = builder.log_sum_exp(gated + a, np.array([[0, 1, 2]]), node)

    def reference(X):
        a, b = X @ W.T + 1, X @ V.T
        soft = np.logaddexp.reduce((np.tanh(a) * np.maximum(b, 0.1 * b) + a)[:, :3], axis=1)
        return np.column_stack([soft / np.sqrt(0.1 + (b * b).sum(axis=1)), soft])

    return builder.finish(Affine.stack([builder.product(soft, norm, node), soft])), reference


@pytest.mark.parametrize("seed", range(4))
def test_planes_hold_on_random_boxes(seed):
    rng = np.random.default_rng(seed)
    net, reference = mixed(rng)
    centre, radius = rng.normal(size=(40, 3)), 10 ** rng.uniform(-5, 2, (40, 1)) * rng.random((40, 3))
    relaxation = Relaxation(
        net,
        centre - radius,
        centre + radius,
        tuple(np.full((40, net.n_units), end) for end in (-np.inf, np.inf)),
    )
    X = centre + radius * rng.uniform(-1.3, 1.3, (100, 40, 3)).clip(-1, 1)
    true = reference(X.reshape(-1, 3)).reshape(100, 40, 2)
    np.testing.assert_allclose(net(X[0]), true[0], atol=1e-12)
    steps = [(reference(X[0] + 1e-7 * e) - reference(X[0] - 1e-7 * e)).sum(axis=1) / 2e-7 for e in np.eye(3)]
    np.testing.assert_allclose(net.gradient(X[0]), np.transpose(steps), atol=1e-5)
    low, high = relaxation.logits()
    assert ((low <= true + 1e-9) & (true <= high + 1e-9)).all()
    weights, is_small = rng.normal(size=(40, 2)), radius.max(axis=1) < 1e-4
    for at in (None, X[0]):
        slopes, constants = relaxation.planes(weights, np.arange(40), at)
        gaps = np.vecdot(true, weights) - np.vecdot(X, slopes) - constants
        assert gaps.min() > -1e-9 and gaps[:, is_small].max() < 1e-5
