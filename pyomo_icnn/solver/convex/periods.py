"""The periods of a schedule: each is a network of several inputs, with the columns and rows of its own.

Any such partition is valid, as a period's own rows are a relaxation of the whole. A good one holds the
binaries that switch the network's inputs.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ...backends import Program
from ...network import Affine, Array
from ..search.tables import common, places, spread_owners, table
from .epigraphs import Epigraphs
from .implications import binaries

MIN_PERIODS = 3  # for fewer, a search tree lists the patterns as fast
MAX_BINARIES = 10  # of a period, whose patterns are listed; its other binaries are relaxed
TABLE_ENTRIES = 1 << 24  # the most periods times columns times patterns, or times rows
MAX_COLUMNS, MAX_ROWS = 96, 320  # of one period, whose arrays are dense
SPREADING = 2, 3, np.inf, np.inf  # the most entries of a row that ties a column to a period, pass by pass
MAX_WIDTH = 1e4  # of a column's range, in scaled units


@dataclass(frozen=True, eq=False)
class OwnCopies:
    """Each period's copies among some epigraphs, padded with -1, and their columns' places in the period."""

    epigraphs: Epigraphs
    copies: Array
    places: Array


@dataclass(frozen=True, eq=False)
class Periods:
    """Dense arrays with a first axis for the period. They are padded with zeros.

    Attributes:
        columns: Of the program, or -1. The first `binaries` places are for the binaries that are listed.
        lower, upper: Finite bounds on those.
        matrix, ceilings: The period's own rows, `matrix @ columns <= ceilings`, each of length 1.
        joining: Which of the program's rows are no period's own.
    """

    columns: Array
    binaries: int
    lower: Array
    upper: Array
    matrix: Array
    ceilings: Array
    members: list[OwnCopies]
    joining: Array

    def __len__(self) -> int:
        return len(self.columns)

    def gathered(self, per_column: Array) -> Array:
        """A quantity of the program's columns, as a row per period."""
        return np.append(per_column, 0.0)[self.columns]

    def deepest_rows(self, periods: Array, points: Array) -> tuple[Array, Array]:
        """For a point of each of these periods: the row or cut that it breaks most, and its ceiling."""
        each = np.arange(len(periods))
        excess = self._row_values(periods, points) - self.ceilings[periods]
        worst = excess.argmax(axis=1)
        rows, ceilings, depth = (
            self.matrix[periods, worst],
            self.ceilings[periods, worst],
            excess[each, worst],
        )
        inside = points.clip(self.lower[periods], self.upper[periods])  # a network may be undefined outside
        for member in self.members:
            copies, places = member.copies[periods], member.places[periods]
            at = each[:, None, None], places
            cuts, limits = member.epigraphs.cuts(inside[at].reshape(-1, places.shape[2]), copies.ravel())
            cuts, limits = cuts.reshape(places.shape), limits.reshape(copies.shape)
            lengths = np.sqrt(np.vecdot(cuts, cuts)) + 1e-300
            excess = np.where(copies >= 0, (np.vecdot(cuts, points[at]) - limits) / lengths, -np.inf)
            deeper = np.flatnonzero(excess.max(axis=1) > depth)
            best = deeper, excess[deeper].argmax(axis=1)
            rows[deeper], ceilings[deeper], depth[deeper] = 0.0, limits[best] / lengths[best], excess[best]
            rows[deeper[:, None], places[best]] = cuts[best] / lengths[best][:, None]
        return rows, ceilings

    def _row_values(self, periods: Array, points: Array) -> Array:
        """The periods come in rising order, so each one's points take a single matrix product."""
        at = places(periods)
        first, number = periods[at == 0], np.cumsum(at == 0) - 1
        padded = np.zeros((len(first), at.max() + 1, points.shape[1]))
        padded[number, at] = points
        return (padded @ self.matrix[first].swapaxes(1, 2))[number, at]


def find_periods(
    program: Program, epigraphs: list[Epigraphs], box: tuple[Array, Array], doubt: Array
) -> Periods | None:
    """The periods that have binaries and are small enough, or None.

    Args:
        program: The host, with a column for each input.
        epigraphs: Its networks.
        box: Bounds that keep an optimal point. A column with a wider range than MAX_WIDTH is in no period.
        doubt: Per column. A period lists the binaries that have most of it.
    """
    owner = _owners(program, epigraphs, box[1] - box[0] <= MAX_WIDTH)
    row_owner = common(
        owner[program.rows.body.weight.indices], program.rows.body.entry_rows, len(program.rows)
    )
    is_binary, count = binaries(program), owner.max() + 1
    sizes = [np.bincount(of[of >= 0], minlength=count) for of in (owner, row_owner, owner[is_binary])]
    kept = (sizes[0] <= MAX_COLUMNS) & (sizes[1] <= MAX_ROWS) & (sizes[2] > 0) & (sizes[0] > sizes[2])
    if kept.sum() < MIN_PERIODS or kept.sum() * sizes[0][kept].max() * sizes[1][kept].max() > TABLE_ENTRIES:
        return None
    number, count = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1), int(kept.sum())
    owner, row_owner = number[owner], number[row_owner]

    most = int(np.clip(np.log2(TABLE_ENTRIES / count / sizes[0][kept].max()), 1, MAX_BINARIES))
    listed = table(np.where(is_binary, owner, -1), count, np.argsort(-doubt, kind="stable"))[:, :most]
    others = np.where(np.isin(np.arange(program.width), listed), -1, owner)
    columns, place = np.hstack([listed, table(others, count)]), np.zeros(program.width, int)
    place[columns[columns >= 0]] = np.nonzero(columns >= 0)[1]

    own = program.rows[row_owner >= 0]
    body, ceiling = own.at_most()
    of_body = np.append(*(row_owner[row_owner >= 0][np.isfinite(end)] for end in (own.upper, own.lower)))
    rows, dense = table(of_body, count), np.zeros((len(body) + 1, columns.shape[1]))
    np.add.at(dense, (body.entry_rows, place[body.weight.indices]), body.weight.data)
    lengths = np.maximum(np.linalg.norm(dense, axis=1), 1e-300)
    rows = np.column_stack([rows, np.full(count, -1)])  # so that there is one
    matrix, ceilings = (dense / lengths[:, None])[rows], (np.append(ceiling - body.bias, 0.0) / lengths)[rows]

    members = []
    for each in epigraphs:
        copies = table(common(owner[each.columns].ravel(), _entry_rows(each), len(each)), count)
        if copies.size:
            members.append(OwnCopies(each, copies, place[each.columns[copies]]))
    lower, upper = (np.append(end, 0.0)[columns] for end in box)
    return Periods(columns, listed.shape[1], lower, upper, matrix, ceilings, members, row_owner < 0)


def _owners(program: Program, epigraphs: list[Epigraphs], is_bounded: Array) -> Array:
    """Each column's period, or -1. Networks that share a column are one period.

    A column then joins a period if the rows and copies that tie it to just one period agree on which.
    """

    def ties(parts: list[Epigraphs]) -> Affine:
        maps = (Affine.indexed(np.ones(each.columns.shape), each.columns) for each in parts)
        return Affine.stack([Affine.constant([]), *maps])

    seeds = ties([each for each in epigraphs if each.network.n_inputs > 1]).matrix(program.width)
    component = connected_components(csr_array(seeds.T @ seeds))[1]
    seeded, owner = np.unique(seeds.indices), np.full(program.width, -1)
    owner[seeded] = np.unique(component[seeded], return_inverse=True)[1]
    body = Affine.stack([program.rows.body, ties(epigraphs)])
    for longest in SPREADING:
        owner = spread_owners(owner, body, longest)
    return np.where(is_bounded, owner, -1)


def _entry_rows(epigraphs: Epigraphs) -> Array:
    return np.arange(len(epigraphs)).repeat(epigraphs.columns.shape[1])
