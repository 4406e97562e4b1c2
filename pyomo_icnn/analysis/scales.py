"""The scales of a question: how far its inputs range, how much its outputs vary, and how they are rounded.

Every question is restated in these scales before it is solved. Its tolerances are then shares of how much
a quantity varies, and its answer does not depend on the user's units.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import Error
from ..network import Affine, Array, Bounds, Builder, Metadata, Network

SAMPLES = 64  # for an estimate of how much something varies
RESOLVED = 1e-8  # of a sum's terms: a smaller variation is too near float64's rounding to serve as a scale


@dataclass(frozen=True, eq=False)
class Coordinates:
    """x = centre + scale * t, for x from `lower` to `upper`. The scale of a fixed input is 0."""

    lower: Array
    upper: Array
    centre: Array
    scale: Array

    @classmethod
    def of_box(cls, lower: Array, upper: Array, integer: Array | bool = False) -> "Coordinates":
        """Those in which a finite box is [-1, 1]. Integer inputs are only shifted, by whole numbers."""
        middle, half = (lower + upper) / 2, (upper - lower) / 2
        return cls(lower, upper, np.where(integer, middle.round(), middle), np.where(integer, half > 0, half))

    @classmethod
    def around_kinks(cls, g: Network, lower: Array, upper: Array) -> "Coordinates":
        """Those that suit the set g(x) <= 0, whose box may be infinite or far larger than the set.

        With the first layer's pre-activations W x + b:
            centre    minimises |W x + b|, so it lies among that layer's kinks;
            scale[i]  is extent / max |W[:, i]|, or half of the box if that is less;
            extent    is the size of W centre + b, or what it takes for g to reach 0 if that is more.
        """
        first_layer = g.layers[0].pre_activation if g.layers else g.output
        W, b = first_layer.matrix(g.n_values)[:, : g.n_inputs].toarray(), first_layer.bias
        weights, half = abs(W).max(axis=0), (upper - lower) / 2
        step = np.divide(1, weights, np.zeros(len(half)), where=(weights > 0) & (half > 0))
        start = np.clip(0.0, lower, upper)
        centre = (start + step * np.linalg.lstsq(W * step, -b - W @ start)[0]).clip(lower, upper)

        residual = abs(W @ centre + b).mean()
        residual *= residual > RESOLVED * (abs(W) @ abs(centre) + abs(b)).mean()
        trial = residual or 1.0
        X = _samples(centre - trial * step, centre + trial * step)
        if g.is_smooth.any():  # it may be undefined outside the box
            X = sampled_values(g, *np.clip([X.min(axis=0), X.max(axis=0)], lower, upper))[:, : g.n_inputs]
        change, to_level = float(np.ptp(g(X))), abs(g(centre[None]).item())
        reaches_level = RESOLVED * change < to_level < change / RESOLVED**1.5
        extent = max(residual, trial * to_level / change if reaches_level else 0.0)

        scale = extent * step
        if (skipping := (weights == 0) & (half > 0)).any():  # such an input is measured by its effect on g
            slopes = abs(g.gradient(X)).max(axis=0)
            np.divide(max(change, to_level), slopes, scale, where=skipping & (slopes > 0))
        fallback = np.where(np.isfinite(half), half, np.where(step > 0, step, 1.0))  # as for a cone
        scale = np.where(scale > 0, np.minimum(scale, half), fallback)
        return cls(lower, upper, centre.clip(lower + scale, upper - scale), scale)

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The box of t."""
        return self.restate(self.lower), self.restate(self.upper)

    @property
    def core(self) -> tuple[Array, Array]:
        """The box of x that is within one scale of the centre."""
        return self.centre - self.scale, self.centre + self.scale

    @property
    def inputs(self) -> Affine:
        """x as a function of t."""
        return Affine.columns(np.arange(len(self.scale))).scaled(self.scale).shifted(self.centre)

    def restate(self, x: Array) -> Array:
        """The t of a point x."""
        return np.divide(x - self.centre, self.scale, np.zeros(len(x)), where=self.scale > 0)

    def point(self, t: Array) -> Array:
        """The x of a point t. On a face of the box it is exactly there."""
        low, high = self.bounds
        x = np.where(t <= low, self.lower, np.where(t >= high, self.upper, self.centre + self.scale * t))
        return x.clip(self.lower, self.upper)

    def network(self, net: Network, origin: Array | float, unit: Array | float) -> Network:
        """(logits - origin) / unit, as a network of t with the same units."""
        values = Affine.stack([self.inputs, Affine.columns(np.arange(net.n_inputs, net.n_values))])
        restated = net.with_output(net.output.of(values).shifted(-origin).scaled(1 / unit))
        return replace(restated, layers=tuple(layer.of(values) for layer in net.layers), metadata=Metadata())


def spread(net: Network, lower: Array, upper: Array, level: Array | float = 0.0) -> Array:
    """About how much each logit varies over a finite box. It is positive, and resolved beside `level`."""
    values = sampled_values(net, lower, upper)
    weights = abs(net.output.matrix(net.n_values))
    variation = np.ptp(net.output.matrix(net.n_values) @ values.T, axis=1)
    variation = np.maximum(variation, 1e-4 * weights @ np.ptp(values, axis=0))  # terms may cancel
    if not variation.all() and (lower < upper).any():  # the samples may have missed where it varies
        low, high = Bounds(net, lower, upper).logits()
        variation = np.where(variation > 0, variation, high - low)
    variation = np.maximum(
        variation, RESOLVED * (term_sizes(net.output, abs(values).max(axis=0)) + abs(level))
    )
    return np.where(variation > 0, variation, 1.0)


def rebuilt(net: Network) -> Network:
    """The logits, without unused units, and with none on a scale that the weights after it undo."""
    builder = Builder(net.n_inputs)
    return builder.finish(builder.embed(net, builder.inputs))


def sampled_values(net: Network, lower: Array, upper: Array) -> Array:
    """The inputs and all units at some points of a box, a row for each."""
    with np.errstate(all="ignore"):
        values = np.hstack(net.forward(_samples(lower, upper))[0])
    if net.is_smooth.any() and not np.isfinite(values).all():
        raise Error(
            f"The network, with its {net.name}, is undefined or overflows on a part of the box. "
            "Narrow lower and upper."
        )
    return values


def term_sizes(rows: Affine, sizes: Array) -> Array:
    """|weight| @ sizes + |bias|, which is what the rounding error of each row is in proportion to."""
    return abs(rows.weight) @ sizes[: rows.width] + abs(rows.bias)


def rounding_error(net: Network, x: Array, logits: Array) -> Array:
    """How far some logits at `x` may be off, when they are computed in the precision of the network's file.

    To first order, each sum is off by the unit roundoff times the size of its terms, and that reaches the
    logit in proportion to the logit's derivative by the sum. Twice the total allows for the order of sums.
    """
    values, states = net.forward(x[None])
    sizes = abs(np.hstack(values)[0])
    total = term_sizes(net.output, sizes)[logits]

    def visit(index: int, by_units: Array) -> Array:
        layer = net.layers[index]
        by_pre_activations = layer.operation.tangent(states[index], by_units, np.zeros(len(logits)))
        by_arguments = layer.operation.on_arguments(by_units, by_pre_activations)
        for argument, derivatives in zip(layer.arguments, by_arguments, strict=True):
            total[:] += abs(derivatives) @ term_sizes(argument, sizes)
        return by_pre_activations

    terms: dict[int, Array] = {}
    net.pull_back(terms, net.batched_output.pull_back(np.eye(net.n_logits)[logits], terms), visit)
    return 2 * net.precision * total


def _samples(lower: Array, upper: Array) -> Array:
    """Always the same points of a box, so that a question has one scale whatever its seed."""
    return lower + (upper - lower) * np.random.default_rng(0).random((SAMPLES, len(lower)))
