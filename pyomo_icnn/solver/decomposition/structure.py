"""Finding the subproblems of a problem, and the rows that join them.

Copies that share a column are one subproblem. A row that touches only one subproblem belongs to it, and so
does a column that only such rows hold. Any such partition is valid; a good one leaves few joining rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...backends import Rows
from ...network import Affine, Array, Sides
from ..problem import Group, HostProblem
from ..search.tables import common, places, spread_owners
from .family import Family, Member, fused

SPREADING_PASSES = 4
MAX_COPIES, MAX_COLUMNS, MAX_ROWS = 8, 64, 128  # of one subproblem, whose arrays are dense
RESULT, FED, FED_INTEGER, INTEGER, AUXILIARY = range(5)  # the order of a subproblem's columns


@dataclass(frozen=True, eq=False)
class Decomposition:
    """A problem in parts.

    Attributes:
        families: The subproblems, by shape. They are numbered family after family.
        columns: A row per subproblem with its columns of the host, padded with the host's width.
        joining: The rows that belong to no subproblem.
        outside: The columns that belong to none.
    """

    families: list[Family]
    columns: Array
    joining: Rows
    outside: Array

    def __len__(self) -> int:
        return len(self.columns)

    def gathered(self, per_column: Array) -> Array:
        """A quantity of the host's columns, as a row per subproblem."""
        return np.append(per_column, per_column.dtype.type(0))[self.columns]

    def scattered(self, rows: Array, outside: Array) -> Array:
        """A point of the host, from a row per subproblem and the values of the other columns."""
        point = np.zeros(len(self.outside) + 1)
        point[self.columns], point[:-1][self.outside] = rows, outside
        return point[:-1]


def decompose(problem: HostProblem, lower: Array, upper: Array) -> Decomposition | None:
    """The parts of a problem over a box, or None if a subproblem would be too large or is not bounded."""
    host, is_result = problem.host, np.zeros(problem.width, bool)
    for group in problem.binding:
        is_result[group.results] = True
    free = (lower < upper) | is_result
    constants = Affine.columns(np.arange(problem.width)).scaled(free).shifted(np.where(free, 0.0, lower))
    inputs = [group.inputs.of(constants) for group in problem.binding]
    body = host.rows.body.of(constants)
    owner, of_copies = _owners(problem, inputs, body)
    is_local = common(owner[body.weight.indices], body.entry_rows, len(body)) >= 0

    # A result's own bounds count as rows, so that a subproblem without rows is free of all constraints.
    limits = Rows(Affine.columns(np.arange(problem.width)), host.lower, host.upper)[is_result]
    local, ceilings = Rows.stack([Rows(body, host.rows.lower, host.rows.upper)[is_local], limits]).at_most()
    row_owner = local.row_max(owner[local.weight.indices])
    fed = np.zeros(problem.width, bool)
    fed[np.concatenate([rows.weight.indices for rows in inputs])] = True
    role = np.select(
        [is_result, fed & host.integer, fed, host.integer], [RESULT, FED_INTEGER, FED, INTEGER], AUXILIARY
    )

    count, inside = owner.max() + 1, owner >= 0
    copies = np.array([np.bincount(owners, minlength=count) for owners in of_copies])
    roles = np.array([np.bincount(owner[inside & (role == kind)], minlength=count) for kind in range(5)])
    heights = np.bincount(row_owner, minlength=count)
    too_large = copies.sum(axis=0).max() > MAX_COPIES or roles.sum(axis=0).max() > MAX_COLUMNS
    unbounded = np.isinf(upper - lower)[inside & ~(is_result & problem.exact)].any()
    if too_large or heights.max() > MAX_ROWS or unbounded or host.integer[is_result].any():
        return None

    # Number the subproblems by shape, and each one's columns by role. Results go by group, copy and logit.
    _, shape, sizes = np.unique(
        np.vstack([copies, roles, heights]), axis=1, return_inverse=True, return_counts=True
    )
    number = np.argsort(np.argsort(shape.ravel(), kind="stable"))
    rank = np.arange(problem.width)
    rank[np.concatenate([group.results.ravel() for group in problem.binding])] = np.arange(is_result.sum())
    ordered = np.flatnonzero(inside)[np.lexsort((rank[inside], role[inside], number[owner[inside]]))]
    place = np.zeros(problem.width, int)
    place[ordered] = places(number[owner[ordered]])
    columns = np.full((count, place.max() + 1), problem.width)
    columns[number[owner[ordered]], place[ordered]] = ordered

    families, ends = [], np.append(0, sizes.cumsum())
    for span in map(slice, ends[:-1], ends[1:]):
        own = columns[span, : (columns[span.start] < problem.width).sum()]
        rows = _members_in(span, number[row_owner])
        members = [
            _member(problem, group, group_inputs, copies, place, own.shape[1])
            for group, group_inputs, owners in zip(problem.binding, inputs, of_copies, strict=True)
            for copies in _members_in(span, number[owners]).T
        ]
        matrix, offsets = _dense(local, rows, place, own.shape[1])
        members = fused(members)
        feeds = np.any([member.inputs.any(axis=(0, 1)) for member in members], axis=0)
        families.append(
            Family(span, members, matrix, ceilings[rows] - offsets, np.asarray(feeds), host.integer[own[0]])
        )
    return Decomposition(families, columns, host.rows[~is_local], ~inside)


def _owners(problem: HostProblem, inputs: list[Affine], body: Affine) -> tuple[Array, list[Array]]:
    """The subproblem of each column, or -1, and of each group's copies."""
    starts = problem.width + np.cumsum([0, *map(len, problem.binding)])
    columns, copies = [], []
    for group, rows, start in zip(problem.binding, inputs, starts, strict=False):
        columns += [rows.weight.indices, group.results.ravel()]
        copies += [
            start + rows.entry_rows // group.network.n_inputs,
            start + np.indices(group.results.shape)[0].ravel(),
        ]
    edges = np.concatenate(columns), np.concatenate(copies)
    component = connected_components(coo_array((np.ones(len(edges[0])), edges), shape=(starts[-1],) * 2))[1]
    label = np.full(starts[-1], -1)
    used = np.unique(component[problem.width :])
    label[used] = np.arange(len(used))
    owner, *of_copies = np.split(label[component], starts[:-1])
    for _ in range(SPREADING_PASSES):
        owner = spread_owners(owner, body)
    return owner, of_copies


def _members_in(span: slice, owners: Array) -> Array:
    """For each subproblem of a family, a row with the items that it owns."""
    items = np.flatnonzero((owners >= span.start) & (owners < span.stop))
    return items[np.argsort(owners[items], kind="stable")].reshape(span.stop - span.start, -1)


def _dense(affine: Affine, rows: Array, place: Array, width: int) -> tuple[Array, Array]:
    """A table of rows as coefficients on a subproblem's own columns, and constants."""
    chosen, matrix = affine[rows.ravel()], np.zeros((rows.size, width))
    np.add.at(matrix, (chosen.entry_rows, place[chosen.weight.indices]), chosen.weight.data)
    return matrix.reshape(*rows.shape, width), chosen.bias.reshape(rows.shape)


def _member(
    problem: HostProblem, group: Group, inputs: Affine, copies: Array, place: Array, width: int
) -> Member:
    n, results = group.network.n_inputs, group.results[copies]
    exact, stated = problem.exact[results].all(axis=0), [side[results].all(axis=0) for side in problem.sides]
    sides = Sides(*(exact | side | needed for side, needed in zip(stated, group.sides, strict=True)))
    return Member(
        group.network,
        sides,
        *_dense(inputs, n * copies[:, None] + np.arange(n), place, width),
        place[results[0]],
        group.input_weights,
    )
