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

HUGE = 1e50  # a unit beyond this has overflowed, and lines need not hold there
SAFE_EXPONENT = 36.0  # SCIP takes numbers past 1e20 for infinite, and then misses optima


def saturated(least: Array, most: Array) -> Interval:
    """Bounds in which a huge end is infinite if it lies outward, and finite if it lies inward."""
    if least.min(initial=0.0) > -HUGE and most.max(initial=0.0) < HUGE:
        return least, most
    least, most = np.minimum(least, HUGE), np.maximum(most, -HUGE)
    return np.where(least < -HUGE, -np.inf, least), np.where(most > HUGE, np.inf, most)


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

    @classmethod
    def side_by_side(cls, parts: Sequence["Lines"]) -> "Lines":
        """The lines of several layers as those of one."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.hstack([part.slope for part in parts]),
            np.hstack([0 * part.slope if part.intercept is None else part.intercept for part in parts]),
            np.hstack([part.extra_slope for part in parts]),
            np.hstack([part.extra_intercept for part in parts]),
        )

    def of(self, boxes: Array) -> "Lines":
        """The lines of these boxes."""
        return Lines(
            self.slope.take(boxes, axis=0),
            None if self.intercept is None else self.intercept.take(boxes, axis=0),
            self.extra_slope.take(boxes, axis=0),
            self.extra_intercept.take(boxes, axis=0),
        )


class Operation:
    """What every pass over a network may ask. A smooth function of one argument derives from `Curve`.

    Attributes:
        curvature: "convex", "concave" or "unknown".
        monotonicity: 1 if it rises with every piece, -1 if it falls with every piece, and otherwise 0.
        is_piecewise_linear: Whether each unit equals one of two pieces, by its pre-activation's sign.
        is_homogeneous: Whether a positive factor on a unit's arguments is that factor on the unit.
        has_jumps: Whether it is piecewise constant, as a tree is. Then it writes linear rows.
        width: How many consecutive units depend on each other's arguments.
        domain: The pre-activations at which it is defined.
    """

    curvature: Literal["convex", "concave", "unknown"] = "unknown"
    monotonicity = 0
    is_piecewise_linear = False
    is_homogeneous = False
    has_jumps = False
    width = 1
    domain = (-np.inf, np.inf)

    @property
    def name(self) -> str:
        """For messages."""
        return type(self).__name__

    @property
    def is_smooth(self) -> bool:
        """Whether it needs nonlinear rows."""
        return not (self.is_piecewise_linear or self.has_jumps)

    @property
    def limits(self) -> tuple[float, float]:
        """The pre-activations at which its stated facts hold."""
        return self.domain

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

    def expression(self, a: Any, functions: Any, low: float = -np.inf, high: float = np.inf) -> Any:
        """f(a) in the algebra of a modelling language, whose `functions` hold `exp`, `log` and the like.

        The form is one that cannot overflow between the bounds on `a`, unless f itself does.
        """
        raise Error(f"{self.name} has no algebraic form.")

    def expressions(self, a: Sequence[Any], functions: Any, low: Array, high: Array) -> list[Any]:
        """The same, for whole groups of `width` units."""
        each = zip(a, low.tolist(), high.tolist(), strict=True)
        return [self.expression(own, functions, *ends) for own, *ends in each]

    def write_rows(self, draft: Draft, terms: UnitTerms) -> None:
        """Add linear rows, and any columns of its own, that give the units the sides that they need."""
        raise Error(f"{self.name} cannot be written as linear rows.")

    # Structure

    def pieces(self, *arguments: Affine) -> tuple[Affine, ...]:
        """The affine maps of which `curvature` and `monotonicity` speak."""
        return arguments

    def pre_activation(self, *pieces: Affine) -> Affine:
        return pieces[0]

    def linear_part(self, *pieces: Affine) -> Affine:
        """What is added to f(pre-activation)."""
        return Affine.constant(np.zeros(len(pieces[0])))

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

    def least(self, *arguments: Affine) -> Array | float:
        """A lower bound on the units that intervals on the pieces would miss."""
        return -np.inf

    def is_unstable(self, low: Array, high: Array) -> Array:
        """Where f is not linear between the bounds."""
        return low < high

    def lines(self, low: Array, high: Array) -> Lines:
        """Lines around f between finite bounds. By default they are level."""
        least, most = self.interval([(low, high)], low, high)
        return Lines.between((np.zeros_like(low), least), (np.zeros_like(low), most))

    def touching(self, lines: Lines, low: Array, high: Array, state: Array) -> Lines:
        """In place of the `lines` between these bounds, ones that are as near to f as may be at a point."""
        return lines

    def spread(self, weights: Array) -> Array:
        """From weights on the units, the weight that each pre-activation's lines get."""
        return weights

    # Regrouping, for an operation that has a parameter per unit

    @property
    def kind(self) -> Hashable:
        """Operations of one kind can share a layer."""
        return self.name, tuple(value for name, value in vars(self).items() if not name.startswith("_"))

    def __getitem__(self, units: Array) -> Self:
        return self

    def joined(self, others: Sequence[Self]) -> Self:
        return self
