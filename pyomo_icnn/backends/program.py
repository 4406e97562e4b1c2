"""Linear and mixed-integer programs as sparse arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import Error
from ..network import Affine, Array

SMALLEST, LARGEST = 1e-9, 1e15  # HiGHS drops coefficients up to the first, and rejects from the second
INFINITE = 1e20  # and takes bounds from here on as absent
NEGLIGIBLE = 1e-7  # a term that stays under this is lost in any solver's tolerance
MAX_BOOST = 2.0**20


@dataclass(frozen=True, eq=False)
class Rows:
    """The constraints `lower <= body <= upper`."""

    body: Affine
    lower: Array
    upper: Array

    @classmethod
    def between(cls, lower: Array | float, body: Affine, upper: Array | float) -> "Rows":
        return cls(body, np.full(len(body), lower, dtype=float), np.full(len(body), upper, dtype=float))

    @classmethod
    def stack(cls, parts: Sequence["Rows"]) -> "Rows":
        lower, upper = np.concatenate([p.lower for p in parts]), np.concatenate([p.upper for p in parts])
        return cls(Affine.stack([part.body for part in parts]), lower, upper)

    def __len__(self) -> int:
        return len(self.body)

    def __getitem__(self, rows: Array) -> "Rows":
        return Rows(self.body[rows], self.lower[rows], self.upper[rows])

    def at_most(self) -> tuple[Affine, Array]:
        """The same constraints as `body <= ceiling`, with a row per finite end."""
        above, below = np.isfinite(self.upper), np.isfinite(self.lower)
        body = Affine.stack([self.body[above], -self.body[below]])
        return body, np.append(self.upper[above], -self.lower[below])

    def excess(self, values: Array) -> Array:
        """By how much each row is violated."""
        body = self.body(values)
        return np.maximum(np.maximum(self.lower - body, body - self.upper), 0.0)

    def representable(self, reach: Array) -> "Rows":
        """Equivalent rows that HiGHS takes as they are, for columns no larger than `reach`.

        A tiny coefficient is dropped if its term is negligible; otherwise its row is scaled up.
        """
        body = self.body
        size = abs(body.weight.data)
        terms = size * reach[body.weight.indices]
        matters = (size <= SMALLEST) & (terms > NEGLIGIBLE)
        wanted = body.row_max(np.where(matters, 2 * SMALLEST / np.maximum(size, 1e-300), 1.0))
        boost = 2.0 ** np.ceil(np.log2(wanted.clip(1, MAX_BOOST)))
        boosted = size * boost[body.entry_rows]
        lost = matters & (boosted <= SMALLEST) & (terms > 1e-12 * body.row_max(terms)[body.entry_rows])
        refused = lost | ~(boosted < LARGEST)
        if refused.any() or not (abs(body.bias * boost) < INFINITE).all():
            culprit = body.weight.data[refused][0] if refused.any() else abs(body.bias).max()
            raise Error(
                f"The model needs the coefficient {culprit:.3g}, but solvers such as HiGHS only take sizes "
                f"between {SMALLEST:g} and {LARGEST:g}. Narrow the inputs' bounds, or use other units."
            )
        scaled = body.scaled(boost)
        scaled.weight.data[abs(scaled.weight.data) <= SMALLEST] = 0.0
        scaled.weight.eliminate_zeros()
        return Rows(scaled, self.lower * boost, self.upper * boost)


@dataclass(frozen=True, eq=False)
class Program:
    """Rows over bounded columns, some of them integer."""

    rows: Rows
    lower: Array
    upper: Array
    integer: Array

    def extended(
        self, rows: Sequence[Rows], lower: Any = (), upper: Any = np.inf, integer: Any = False
    ) -> "Program":
        """With more rows, and a new column for each entry of `lower`."""
        new = np.broadcast_arrays(np.asarray(lower, float), upper, integer)
        old = self.lower, self.upper, self.integer
        return Program(Rows.stack([self.rows, *rows]), *map(np.append, old, new))

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.lower)

    def fixing(self, columns: Array | slice, values: Array) -> "Program":
        """With some columns fixed, and no longer integer."""
        lower, upper, integer = self.lower.copy(), self.upper.copy(), self.integer.copy()
        lower[columns], upper[columns], integer[columns] = values, values, False
        return Program(self.rows, lower, upper, integer)

    def inequalities(self) -> tuple[Affine, Array]:
        """The rows and the bounds, as `body <= ceiling`."""
        bounds = Rows(Affine.columns(np.arange(len(self.lower))), self.lower, self.upper)
        return Rows.stack([self.rows, bounds]).at_most()
