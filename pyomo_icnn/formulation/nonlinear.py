"""The rows that are not linear: those of smooth units, and the complementarity of a maximum's two slacks.

A smooth unit z = f(a) + linear part gets a column for its pre-activation a, which a linear row defines.
So each nonlinear row holds one or two columns, and the Hessian of the whole is nearly diagonal.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..network import Affine, Array, Sides
from ..network.operations import Draft, Operation, Product, UnitTerms
from .scales import outward

# A solver moves its start this far inside the bounds, as a share of their width, which must not disturb it.
ROOM = 0.02


@dataclass(frozen=True, eq=False)
class NonlinearRows:
    """`left - factor * f(arguments)` is at least 0 on its lower side, and at most 0 on its upper.

    Attributes:
        operation: f.
        left, arguments: Over the program's columns, with an entry per unit.
        low, high: The bounds within which the program holds the arguments.
    """

    operation: Operation
    left: Affine
    factor: Array
    arguments: Affine
    low: Array
    high: Array
    sides: Sides

    def __len__(self) -> int:
        return int((self.sides.lower | self.sides.upper).sum())

    @property
    def nonzeros(self) -> int:
        return int(self.left.weight.nnz + self.arguments.weight.nnz)

    def expressions(self, columns: list[Any], functions: Any) -> list[tuple[float | None, Any, float | None]]:
        """Each row as (lower, body, upper), in the algebra of a modelling language."""
        units = self.operation.expressions(
            self.arguments.expressions(columns), functions, self.low, self.high
        )
        rows = zip(self.left.expressions(columns), self.factor.tolist(), units, *self.sides, strict=True)
        return [
            (0.0 if lower else None, left - factor * unit, 0.0 if upper else None)
            for left, factor, unit, lower, upper in rows
            if lower or upper
        ]


def with_room(lower: Array, upper: Array) -> tuple[Array, Array]:
    """Bounds on columns that equations define, wide enough that a true point is well inside them."""
    room = ROOM * np.minimum(upper - lower, np.maximum(abs(np.array([lower, upper])), 1.0))
    return lower - room[0], upper + room[1]


def write_smooth(draft: Draft, operation: Operation, terms: UnitTerms, steps: Array) -> NonlinearRows:
    """Add the columns and rows of some smooth units' pre-activations, which have the scales `steps`."""
    used = (terms.at_least | terms.at_most).reshape(-1, operation.width).any(axis=1).repeat(operation.width)
    pieces = [piece.scaled(terms.scale) for piece in terms.pieces]
    a, left = operation.pre_activation(*pieces), terms.z - operation.linear_part(*terms.pieces)
    ends = outward(*with_room(terms.exact[0] / steps, terms.exact[1] / steps))
    low, high = ((end * steps).clip(*operation.limits) for end in ends)

    # A factor that is one column already needs no other.
    has_column = used & ((np.diff(a.weight.indptr) > 1) | (not isinstance(operation, Product)))
    a = a.scaled(1 / steps)
    columns = draft.add_columns("pre-activations", has_column, low / steps, high / steps, a)
    draft.add_rows("pre-activations", 0, (columns - a)[has_column], 0)
    arguments = (columns + a.scaled(~has_column)).scaled(steps)
    sides = Sides(terms.at_least[used], terms.at_most[used])
    return NonlinearRows(
        operation, left[used], 1 / terms.scale[used], arguments[used], low[used], high[used], sides
    )


def complementarity(pairs: Array) -> NonlinearRows:
    """`p q <= 0` for each pair of columns that are never negative, so that one of the two is 0."""
    count = pairs.size
    sides = Sides(np.arange(count) % 2 == 0, np.zeros(count, bool))
    factor, ends = np.ones(count), (np.zeros(count), np.full(count, np.inf))
    return NonlinearRows(
        Product(), Affine.constant(np.zeros(count)), factor, Affine.columns(pairs.ravel()), *ends, sides
    )
