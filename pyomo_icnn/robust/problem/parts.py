"""A recourse that falls into parts, each of which has its worst case at one of a few corners.

If the recourse is continuous and the scenario multiplies none of it, then a decision's cost is convex in the
scenario, and so is the set of scenarios that it can serve. So the worst is at a corner. Parts of the
recourse that share no row, such as the blocks of different periods, each see only their own parameters.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...backends import Program, Rows
from ...network import Array
from ..sets.corners import corners_of
from ..sets.polyhedron import Polyhedron
from .biaffine import Biaffine
from .scaled import ScaledStatement


@dataclass(frozen=True, eq=False)
class Part:
    """Scaled rows over the early columns, the cost θ, and the part's own columns, which lie in `box`."""

    certain: Rows
    uncertain: Biaffine
    box: tuple[Array, Array]
    corners: Array
    has_cost: bool

    def rows(self, corner: Array, start: int, allowance: float = 0.0) -> list[Rows]:
        """In one scenario, with the own columns from `start` on. An uncertain row may be so far off."""
        count = len(self.box[0])
        position = np.append(np.arange(self.uncertain.shape[1] - count), start + np.arange(count))
        parts = self.certain, Rows.between(-np.inf, self.uncertain.at(corner), allowance)
        return [replace(rows, body=rows.body.renumbered(position, start + count)) for rows in parts]


@dataclass(frozen=True, eq=False)
class Parts:
    """The parts, and the `plain` rows, which hold no recourse. Those are over the early columns and θ."""

    parts: list[Part]
    plain: Biaffine

    @property
    def copies(self) -> list[tuple[Part, Array]]:
        """Each part with each of its corners."""
        return [(part, corner) for part in self.parts for corner in part.corners]

    def at_all_corners(self, early: Program) -> Program:
        """A program over the early columns and θ, with a copy of each part for each of its corners."""
        copies = self.copies
        starts = early.width + np.cumsum([0, *(len(part.box[0]) for part, _ in copies)])
        rows = [
            each for (part, corner), at in zip(copies, starts, strict=False) for each in part.rows(corner, at)
        ]
        return early.extended(rows, *np.hstack([np.zeros((2, 0)), *(part.box for part, _ in copies)]))


def parts_of(scaled: ScaledStatement, polyhedron: Polyhedron, nominal: Array) -> Parts | None:
    """The parts of a problem's recourse, or None if it is not of this kind or a part has too many corners."""
    program, n, certain, charged = scaled.program, scaled.n_early, scaled.stage_rows[1], scaled.charged_rows
    is_recourse = (charged.column >= n) & (charged.column < program.width)
    if program.integer[n:].any() or (is_recourse & (charged.param >= 0)).any():
        return None

    # The nodes of a graph are the columns, the certain rows and the uncertain rows.
    starts = np.cumsum([program.width, len(certain), len(charged)])
    columns = np.append(certain.body.weight.indices, charged.column[is_recourse])
    rows = np.append(starts[0] + certain.body.entry_rows, starts[1] + charged.row[is_recourse])
    edges = columns[columns >= n], rows[columns >= n]
    labels = connected_components(coo_array((np.ones(len(edges[0])), edges), shape=(starts[-1],) * 2))[1]
    of_columns, of_certain, of_charged = np.split(labels, starts[:2])

    @cache
    def corners(entries: tuple[int, ...]) -> Array | None:
        return corners_of(polyhedron, np.array(entries, int), nominal)

    parts = []
    for label in np.unique(of_columns[edges[0]]):
        own, uncertain = np.flatnonzero(of_columns == label), charged[of_charged == label]
        if (found := corners(tuple(np.unique(uncertain.param[uncertain.param >= 0])))) is None:
            return None
        position, width = np.arange(program.width + 1), n + 1 + len(own)
        position[own], position[-1] = np.arange(n + 1, width), n
        kept = certain[of_certain == label]
        kept = replace(kept, body=kept.body.renumbered(position, width))
        box, has_cost = (program.lower[own], program.upper[own]), of_charged[-1] == label
        parts.append(Part(kept, uncertain.renumbered(position, width), box, found, has_cost))
    plain = charged[~np.isin(of_charged, of_columns[edges[0]])]
    return Parts(parts, plain.renumbered(np.minimum(np.arange(program.width + 1), n), n + 1))
