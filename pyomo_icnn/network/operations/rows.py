"""What an operation is given when it writes its rows, and what it writes them into."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ..affine import Affine, Array

_NONE = np.zeros(0, int)


@dataclass(frozen=True, eq=False)
class UnitTerms:
    """Units as a program sees them. Each unit's terms are divided by its scale.

    Attributes:
        units: Their indices among the network's units.
        z, pieces: The units and their pieces, over the program's columns.
        low, high: Bounds on the pre-activations.
        on, off: The stable units that have a column, by the piece that they equal.
        at_least, at_most: The unstable units that need their lower side, and those that need their upper.
        scale: Each unit's.
        exact: The bounds on the pre-activations, neither scaled nor widened.
    """

    units: Array
    z: Affine
    pieces: tuple[Affine, ...]
    low: Array
    high: Array
    on: Array
    off: Array
    at_least: Array
    at_most: Array
    scale: Array
    exact: tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Kinks:
    """Where a program holds maxima down, with an entry for each unit that needs its upper side.

    Attributes:
        units: Their indices among the network's units.
        pre_activations: Over the program's columns.
        big_m: How far each pre-activation can go below 0, and how far above.
        rows: The two big-M rows, in that order. In a triangle relaxation, the one chord.
        binaries: The column that is 1 if the unit is on. A triangle relaxation has none.
        pairs: Where there are no binaries, the columns `z - first` and `z - second`.
    """

    units: Array
    pre_activations: Affine
    big_m: Array
    rows: Array
    binaries: Array = field(default_factory=lambda: np.zeros(0, int))
    pairs: Array = field(default_factory=lambda: np.zeros((0, 2), int))


class Draft:
    """A program in the making, in named groups of columns and rows.

    Attributes:
        relaxed: Whether it is to have no binaries.
        complementary: Whether the caller adds complementarity rows for the `pairs` of its kinks.
        definitions: Columns, and their true values in terms of earlier ones. A binary's is 1 if positive.
    """

    def __init__(self, *, relaxed: bool, complementary: bool = False) -> None:
        self.relaxed, self.complementary = relaxed or complementary, complementary
        self.lower, self.upper, self.integer = np.zeros(0), np.zeros(0), np.zeros(0, bool)
        self.rows: list[tuple[Affine, Array | float, Array | float]] = []
        self.column_groups: dict[str, Array] = {}
        self.row_groups: dict[str, Array] = {}
        self.definitions: list[tuple[Array, Callable[[Array], Array]]] = []
        none = np.zeros((0, 2), int)
        self.kinks = Kinks(none[:, 0], Affine.constant([]), np.zeros((0, 2)), none[:, 0] if relaxed else none)

    def add_columns(
        self,
        name: str,
        where: Array,
        lower: Array | float,
        upper: Array | float,
        definition: Callable[[Array], Array] | None = None,
        *,
        integer: bool = False,
    ) -> Affine:
        """Add a column for each marked entry, and return them in those rows, with zero in the others."""
        start, count = len(self.lower), int(where.sum())
        self.lower = np.append(self.lower, np.full(where.shape, lower)[where])
        self.upper = np.append(self.upper, np.full(where.shape, upper)[where])
        self.integer = np.append(self.integer, np.full(count, integer))
        self.column_groups[name] = np.append(self.column_groups.get(name, _NONE), start + np.arange(count))
        if definition is not None and count:
            self.definitions.append((np.where(where, start + where.cumsum() - 1, -1), definition))
        return Affine.placed(where, start)

    def add_rows(self, name: str, lower: Array | float, body: Affine, upper: Array | float) -> Array:
        """Add `lower <= body <= upper`, and return the rows' indices."""
        rows = sum(len(part) for part, _, _ in self.rows) + np.arange(len(body))
        self.row_groups[name] = np.append(self.row_groups.get(name, _NONE), rows)
        self.rows.append((body, lower, upper))
        return rows

    def add_floors(self, body: Affine) -> None:
        """Require `body >= 0` through the columns' bounds. Each row is one column plus a constant."""
        columns = body.weight.indices
        self.lower[columns] = np.maximum(self.lower[columns], -body.bias)
