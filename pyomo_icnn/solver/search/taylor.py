"""Second-order Taylor models of a network, on a batch of boxes at once.

A box is mapped to the cube of d in [-1, 1]^n, and each value v of the network is enclosed as

    v = centre + sum of linear[i] d[i] + sum of quadratic[k] m[k](d) + an error of at most `remainder`,

where the monomials m are 2 d[i]^2 - 1 and d[i] d[j], so that all lie in [-1, 1] too. An affine map acts on
the coefficients exactly, so large weights that cancel in the network cancel here. A curve is replaced by a
parabola, whose error goes into the remainder, as does what it makes of its argument beyond the second order.
So errors fall with the cube of a box's width, where those of planes fall with its square. Plain intervals
are carried along, as they are better on wide boxes and near poles (Berz and Makino, 1998).

Coefficients have the shape (monomials, boxes, values), and everything else (boxes, values).
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ...network import Affine, Array, Network
from ...network.affine import BatchedAffine
from ...network.operations import Curve, Product
from .parabolas import UNKNOWN, fit

FEW_BOXES = 4000  # a search that ends within so many would not earn back a table of fits


@dataclass(slots=True)
class Model:
    """Taylor models of some values, with intervals around them. A `quadratic` of None is zero."""

    centre: Array
    linear: Array
    quadratic: Array | None
    remainder: Array
    low: Array
    high: Array

    def add(self, other: "Model") -> "Model":
        """Add other models to these, in place."""
        self.centre += other.centre
        self.linear += other.linear
        self.remainder += other.remainder
        self.low += other.low
        self.high += other.high
        if self.quadratic is None:
            self.quadratic = other.quadratic
        elif other.quadratic is not None:
            self.quadratic += other.quadratic
        return self

    def spreads(self) -> tuple[Array, Array]:
        """How far the linear part can move each value from its centre, and how far the rest can."""
        curved = (
            self.remainder if self.quadratic is None else abs(self.quadratic).sum(axis=0) + self.remainder
        )
        return abs(self.linear).sum(axis=0), curved


@dataclass(slots=True)
class _Step:
    """What a layer did: each unit is `slope * argument` and known terms, up to an `error` of its own."""

    slope: Array
    error: Array
    linear: Array  # of the arguments
    straight: Array
    curved: Array


def has_taylor_models(network: Network) -> bool:
    """Whether all its operations are curves, maxima and products."""
    return all(
        isinstance(layer.operation, Curve | Product) or layer.operation.is_piecewise_linear
        for layer in network.layers
    )


@cache
def monomials(n: int) -> tuple[Array, Array]:
    """The two indices of each quadratic monomial: first the n squares, and then the pairs."""
    first, second = np.triu_indices(n, 1)
    return np.append(np.arange(n), first), np.append(np.arange(n), second)


class _Map:
    """An affine map of a network's values, prepared to act on their models."""

    def __init__(self, rows: Affine, starts: Array) -> None:
        self.bias = rows.bias
        matrices = {group: matrix.T for group, matrix in BatchedAffine(rows, starts).parts.items()}
        self.parts = [(group, m, abs(m), (abs(m) + m) / 2, (m - abs(m)) / 2) for group, m in matrices.items()]

    def __call__(self, values: list[Model]) -> Model:
        n, boxes, _ = values[0].linear.shape
        total = None
        for group, matrix, sizes, positive, negative in self.parts:
            part = values[group]
            mapped = Model(
                part.centre @ matrix,
                _times(part.linear, matrix),
                None if part.quadratic is None else _times(part.quadratic, matrix),
                part.remainder @ sizes,
                part.low @ positive + part.high @ negative,
                part.high @ positive + part.low @ negative,
            )
            total = mapped if total is None else mapped.add(total)
        if total is None:
            zeros = np.zeros((4 + n, boxes, len(self.bias)))
            total = Model(zeros[0], zeros[4:], None, *zeros[1:4])
        for numbers in (total.centre, total.low, total.high):
            numbers += self.bias
        return total


class TaylorModels:
    """Encloses a network's logits on boxes. It keeps what it needs to `explain` the last batch."""

    def __init__(self, network: Network) -> None:
        self.network, self._steps = network, list[_Step]()
        self.boxes = 0
        self._output = _Map(network.output, network.starts)
        self._arguments = [_Map(layer.pre_activation, network.starts) for layer in network.layers]
        self._linear_parts = [_Map(layer.linear_part, network.starts) for layer in network.layers]

    def __call__(self, lower: Array, upper: Array) -> Model:
        """The models of the logits, on finite boxes with a row each. They hold where it is defined."""
        self.boxes += len(lower)
        radius = (upper - lower) / 2
        along_axes = np.eye(radius.shape[1])[:, None] * radius
        values, self._steps = [Model(lower + radius, along_axes, None, 0 * radius, lower, upper)], []
        with np.errstate(all="ignore"):
            for layer, argument, linear_part in zip(
                self.network.layers, self._arguments, self._linear_parts, strict=True
            ):
                units = self._apply(layer.operation, argument(values))
                if linear_part.parts or linear_part.bias.any():
                    units.add(linear_part(values))
                values.append(units)
        return self._output(values)

    def explain(self, weights: Array, boxes: Array, widths: Array) -> tuple[Array, Array]:
        """A remainder for `weights[r] @ logits` on box `boxes[r]`, and how much of it each input causes.

        The units' own errors are carried to the logits by the slopes of all paths at once, and so this is
        less than the remainder of the forward pass. `widths` are those of the boxes, each row adding up to 1.
        """
        network, remainder, causes = self.network, np.zeros(len(boxes)), np.zeros(widths.shape)

        def slopes(index: int, on_units: Array) -> Array:
            step, operation = self._steps[index], network.layers[index].operation
            on_units = operation.spread(on_units)
            errors = abs(on_units) * step.error[boxes]
            remainder[:] += errors.sum(axis=1)
            # An error is due to the inputs that move the unit's argument, in proportion.
            curved = step.curved[boxes]
            errors /= step.straight[boxes] + curved + 1e-200
            causes[:] += (
                np.vecdot(abs(step.linear[:, boxes]), errors).T + np.vecdot(errors, curved)[:, None] * widths
            )
            return on_units * step.slope[boxes]

        terms: dict[int, Array] = {}
        with np.errstate(all="ignore"):
            network.pull_back(terms, network.batched_output.pull_back(weights, terms), slopes)
        return np.fmin(remainder, np.inf), np.where(np.isfinite(causes), causes, widths)

    def _apply(self, operation: Any, a: Model) -> Model:
        """The model of f(a). It uses up `a`."""
        straight, curved = a.spreads()
        reach = (straight + curved) * (1 + 1e-13)
        low, high = np.maximum(a.low, a.centre - reach), np.minimum(a.high, a.centre + reach)
        high = np.maximum(low, high)
        if isinstance(operation, Product):
            units, slope, error = _products(operation, a, straight, curved, low, high)
        else:
            parabolas = fit(operation, low, high, by_table=self.boxes > FEW_BOXES)
            units, slope, error = _curves(parabolas, a, straight, curved)
        self._steps.append(_Step(slope, error, a.linear, straight, curved))
        return units


def _curves(parabolas: Array, a: Model, straight: Array, curved: Array) -> tuple[Model, Array, Array]:
    """With a = centre + L + e, for the linear part L, the parabola holds L^2, and 2 L e + e^2 as an error."""
    least, most, middle, value, slope, bend, error = parabolas
    offset = a.centre - middle
    value, slope = value + offset * (slope + offset * bend), slope + 2 * offset * bend
    value += bend * curved**2 / 2
    error = error + abs(bend) * curved * (2 * straight + curved / 2)
    is_poor = ~(error + abs(slope) * a.remainder < (most - least) / 2)
    if is_poor.any():  # the interval alone says more
        value, error = _where_poor(is_poor, least, most, value, error)
        slope, bend = np.where(is_poor, 0.0, slope), np.where(is_poor, 0.0, bend)

    n = len(a.linear)
    quadratic = np.empty((n * (n + 1) // 2, *value.shape))
    scaled = (2 * bend) * a.linear
    np.multiply(scaled, a.linear / 4, out=quadratic[:n])
    start = n
    for i in range(n - 1):
        np.multiply(scaled[i], a.linear[i + 1 :], out=quadratic[start : start + n - 1 - i])
        start += n - 1 - i
    value += quadratic[:n].sum(axis=0)
    if a.quadratic is not None:
        a.quadratic *= slope
        quadratic += a.quadratic
    return (
        Model(value, slope * a.linear, quadratic, error + abs(slope) * a.remainder, least, most),
        slope,
        error,
    )


def _products(
    product: Product, a: Model, straight: Array, curved: Array, low: Array, high: Array
) -> tuple[Model, Array, Array]:
    """Each argument times its partner gives a model of their product. The first of the two is kept."""
    n, partner = len(a.linear), np.arange(a.centre.shape[1]) ^ 1
    least, most = (end.clip(-UNKNOWN, UNKNOWN) for end in product.interval([], low, high))
    slope = a.centre[:, partner]
    error = curved * (straight + curved / 2)[:, partner]  # the shares of the two add up
    is_first = partner % 2
    whole_error, carried = (_pair_sums(x) for x in (error, abs(slope) * a.remainder))
    is_poor = product.spread(~(whole_error + carried < (most - least) / 2))
    is_good = ~is_poor * is_first
    value, whole_error = _where_poor(is_poor, least, most, a.centre * slope * is_first, whole_error)
    slope, error = np.where(is_poor, 0.0, slope), np.where(is_poor, product.spread(whole_error) / 2, error)

    first, second = monomials(n)
    quadratic = (a.linear[first] * is_good) * a.linear[second][..., partner]
    quadratic[n:] += (a.linear[second[n:]] * is_good) * a.linear[first[n:]][..., partner]
    quadratic[:n] /= 2
    value += quadratic[:n].sum(axis=0)
    if a.quadratic is not None:
        quadratic += _pair_sums(slope * a.quadratic)
    remainder = whole_error + np.where(is_poor, 0.0, carried)
    return Model(value, _pair_sums(slope * a.linear), quadratic, remainder, least, most), slope, error


def _pair_sums(x: Array) -> Array:
    """The sum of each pair of consecutive units in its first place, and 0 in its second."""
    sums = np.zeros(x.shape)
    sums[..., ::2] = x[..., ::2] + x[..., 1::2]
    return sums


def _where_poor(is_poor: Array, least: Array, most: Array, value: Array, error: Array) -> tuple[Array, Array]:
    """The value and the error of a model, or where that is poor, those of an interval."""
    return np.where(is_poor, (least + most) / 2, value), np.where(
        is_poor, (most - least) * (0.5 + 1e-13), error
    )


def _times(coefficients: Array, matrix: Any) -> Array:
    count, boxes, width = coefficients.shape
    return (coefficients.reshape(-1, width) @ matrix).reshape(count, boxes, -1)
