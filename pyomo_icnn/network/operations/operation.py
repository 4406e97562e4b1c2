"""The facts that an operation states, with the defaults of a smooth function of one argument.

An operation turns affine *arguments* into units. Every unit has the form

    unit = f(pre-activation) + a linear function of the arguments,

where the pre-activation is affine too. Bounds are kept on it, and slopes are taken along it. For a
function of one argument, the pre-activation is that argument and the linear part is zero.

Arrays have a row per point or box, and a column per unit.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from ...errors import Error
from ..affine import Affine, Array
from .rows import Draft, UnitTerms

Interval = tuple[Array, Array]


@dataclass(slots=True)
class Lines:
    """Two lines around f, for the pre-activation a in an interval:

        slope * a + intercept  <=  f(a)  <=  (slope + extra_slope) * a + intercept + extra_intercept

    An `intercept` of None is zero, which saves work.
    """

    slope: Array
    intercept: Array | None
    extra_slope: Array
    extra_intercept: Array

    @classmethod
    def between(cls, under: tuple[Array, Array], over: tuple[Array, Array]) -> "Lines":
        """From the slope and the intercept of each line."""
        return cls(*under, over[0] - under[0], over[1] - under[1])

    def of(self, boxes: Array) -> "Lines":
        """The lines of these boxes."""
        return Lines(
            self.slope.take(boxes, axis=0),
            None if self.intercept is None else self.intercept.take(boxes, axis=0),
            self.extra_slope.take(boxes, axis=0),
            self.extra_intercept.take(boxes, axis=0),
        )


class Operation:
    """A monotone function of one argument needs only `value`, `derivative` and `monotonicity`.

    Attributes:
        curvature: "convex", "concave" or "unknown".
        monotonicity: 1 if it rises with every piece, -1 if it falls with every piece, and otherwise 0.
        is_piecewise_linear: Whether each unit equals one of two pieces, by its pre-activation's sign.
        is_homogeneous: Whether a positive factor on a unit's arguments is that factor on the unit.
        width: How many consecutive units depend on each other's arguments.
    """

    curvature: Literal["convex", "concave", "unknown"] = "unknown"
    monotonicity = 0
    is_piecewise_linear = False
    is_homogeneous = False
    width = 1

    @property
    def name(self) -> str:
        """For messages. A smooth operation has the name of its ONNX operator."""
        return type(self).__name__

    # Values and derivatives

    def value(self, a: Array) -> Array:
        raise NotImplementedError

    def derivative(self, a: Array) -> Array:
        raise NotImplementedError

    def forward(self, *arguments: Array) -> tuple[Array, Array]:
        """The units, and the *state*: what `tangent` needs to know of the point. It may overwrite them."""
        return self.value(*arguments), arguments[0]

    def backward(self, a: Array, weights: Array) -> Array:
        """The gradient of `weights @ f(a)`."""
        return weights * self.derivative(a)

    def tangent(self, state: Array, weights: Array, constant: Array) -> Array:
        """The slopes of `weights @ f` along the pre-activations. The intercept is added to `constant`."""
        slopes = self.backward(state, weights)
        constant += np.vecdot(weights, self.value(state)) - np.vecdot(slopes, state)
        return slopes

    def on_piece(self, on: Array, *arguments: Array) -> tuple[Array, Array]:
        """The units if each took the piece that `on` says, and their pre-activations."""
        raise Error(f"{self.name} is not piecewise linear.")

    def on_arguments(self, on_units: Array | float, on_pre_activations: Array) -> Iterator[Array]:
        """The weights on each argument, from those on the units' linear part and on the pre-activations."""
        yield on_pre_activations

    def expression(self, arguments: Sequence[Any], functions: Any) -> list[Any]:
        """`width` units in the algebra of a modelling language, whose `functions` hold `exp` and `log`."""
        raise Error(f"{self.name} has no algebraic form.")

    def write_rows(self, draft: Draft, terms: UnitTerms) -> None:
        """Add linear rows, and any columns of its own, that give the units the sides that they need."""
        raise Error(f"{self.name} cannot be written as linear rows.")

    # Structure

    def pieces(self, *arguments: Affine) -> tuple[Affine, ...]:
        """The affine maps of which `curvature` and `monotonicity` speak."""
        return arguments

    def pre_activation(self, *pieces: Affine) -> Affine:
        return pieces[0]

    def inequality(self, weights: Array, limit: float) -> tuple[Array, float] | None:
        """`weights @ units <= limit` as a linear inequality on the arguments, if it is equivalent to one."""
        return None

    # Bounds

    def interval(self, pieces: Sequence[Interval], low: Array, high: Array) -> Interval:
        """Bounds on the units, from those on the pieces and on the pre-activations. Any may be infinite."""
        if not self.monotonicity:
            return np.full(low.shape, -np.inf), np.full(low.shape, np.inf)
        ends = self.value(low), self.value(high)
        return ends if self.monotonicity > 0 else (ends[1], ends[0])

    def is_unstable(self, low: Array, high: Array) -> Array:
        """Where f is not linear between the bounds."""
        return low < high

    def lines(self, low: Array, high: Array) -> Lines:
        """Lines around f between finite bounds. By default they are level."""
        least, most = self.interval([(low, high)], low, high)
        return Lines.between((np.zeros_like(low), least), (np.zeros_like(low), most))

    def touching(self, lines: Lines, state: Array) -> Lines:
        """Lines for the same interval, the lower one as near to f as may be at a point."""
        return lines

    # Regrouping, for an operation that has a parameter per unit

    @property
    def kind(self) -> Hashable:
        """Operations of one kind can share a layer."""
        return type(self), *vars(self).values()

    def __getitem__(self, units: Array) -> Self:
        return self

    def joined(self, others: Sequence[Self]) -> Self:
        return self
