"""Subproblems of one shape, as dense arrays with a first axis for the subproblem.

Subproblem k has the columns z, the rows `matrix[k] @ z <= ceilings[k]`, and for each member

    z[results]  relates to  network(inputs[k] @ z + offsets[k]).

The methods work on a batch of points or boxes, and `owners` says whose each is.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...backends import Program, Rows
from ...network import Affine, Array, Builder, Network, Sides
from ...network.jumps import Jumps
from ..parallel import chunks
from ..problem import Group, HostProblem
from ..search.node_lps import batched_simplex

TOLERANCE = 1e-7  # on a subproblem's own rows
TABLE_ENTRIES = 1 << 18


@dataclass(frozen=True, eq=False)
class Member:
    """One copy of a network in each subproblem."""

    network: Network
    sides: Sides
    inputs: Array
    offsets: Array
    results: Array
    input_weights: Array

    @cached_property
    def weights(self) -> Array:
        """A row for each side that holds: 1 on a logit for its lower side, -1 for its upper."""
        identity = np.eye(self.network.n_logits)
        return np.vstack([identity[self.sides.lower], -identity[self.sides.upper]])

    def inputs_at(self, owners: Array, Z: Array) -> Array:
        """The network's inputs at each point."""
        return np.einsum("pnw,pw->pn", self.inputs[owners], Z) + self.offsets[owners]


def fused(members: list[Member]) -> list[Member]:
    """The members, with each joined to an earlier one whose exact results it takes.

    Those results then follow from the decisions, and are not branched on. Every subproblem must pass them
    on with the same coefficients.
    """
    kept: list[Member] = []
    for member in members:
        for first in [other for other in kept if member.inputs[:, :, other.results].any()]:
            passed = member.inputs[:, :, first.results]
            is_exact = (first.sides.lower & first.sides.upper)[passed[0].any(axis=0)].all()
            if is_exact and (passed == passed[0]).all():
                kept.remove(first)
                member = _in_sequence(first, member, passed[0])
        kept.append(member)
    return kept


def _in_sequence(first: Member, second: Member, passed: Array) -> Member:
    n, rest = first.network.n_inputs, second.inputs.copy()
    rest[:, :, first.results] = 0.0
    builder = Builder(n + second.network.n_inputs)
    early = builder.embed(first.network, builder.inputs[np.arange(n)])
    late = builder.embed(
        second.network, builder.inputs[np.arange(n, builder.n_inputs)] + early.mapped(passed)
    )
    return Member(
        builder.finish(Affine.stack([early, late])),
        Sides(*map(np.append, first.sides, second.sides)),
        np.hstack([first.inputs, rest]),
        np.hstack([first.offsets, second.offsets]),
        np.append(first.results, second.results),
        np.append(first.input_weights, second.input_weights),
    )


@dataclass(frozen=True, eq=False)
class Family:
    """`span` is the place of its subproblems among all. `fed` and `integer` mark columns."""

    span: slice
    members: list[Member]
    matrix: Array
    ceilings: Array
    fed: Array
    integer: Array

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def width(self) -> int:
        """The number of columns of a subproblem."""
        return len(self.fed)

    @cached_property
    def is_result(self) -> Array:
        """Which columns stand for a network's values."""
        return np.isin(np.arange(self.width), np.concatenate([member.results for member in self.members]))

    @cached_property
    def decisions(self) -> Array:
        """The columns that make a subproblem hard: those that feed a network, and the integers."""
        return np.flatnonzero(self.fed | self.integer)

    @cached_property
    def unit_spans(self) -> list[slice]:
        """Each member's place among all the units."""
        ends = np.cumsum([0, *(member.network.n_units for member in self.members)])
        return [*map(slice, ends[:-1], ends[1:])]

    @cached_property
    def signs(self) -> Array:
        """A row for each plane of each member. Plane r lies under `signs[r] @ z`."""
        return np.vstack([member.weights @ np.eye(self.width)[member.results] for member in self.members])

    @cached_property
    def is_exact(self) -> Array:
        """Which columns equal a network's value."""
        return abs(self.signs).sum(axis=0) == 2

    @cached_property
    def is_unconstrained(self) -> bool:
        """Whether any values of the decisions give a point, and each result follows from them."""
        return not self.ceilings.size and not (self.is_result & (self.fed | ~self.is_exact)).any()

    @cached_property
    def sensitivities(self) -> Array:
        """Per subproblem and column, how fast it moves the first layers."""
        return np.sum([x.input_weights @ abs(x.inputs) for x in self.members], axis=0)

    def jumps(self, lower: Array, upper: Array) -> list[tuple[Member, Jumps]]:
        """The members that hold trees, and their thresholds over a box for each subproblem."""
        found, low, high = [], lower[:, self.decisions], upper[:, self.decisions]
        for member in (member for member in self.members if member.network.has_jumps):
            inputs = member.inputs[:, :, self.decisions]
            ends = inputs * low[:, None], inputs * high[:, None]
            box = (pick(*ends).sum(axis=2) + member.offsets for pick in (np.minimum, np.maximum))
            found.append((member, Jumps(member.network, *box)))
        return found

    def has_plain_thresholds(self, lower: Array, upper: Array) -> bool:
        """Whether each threshold of its trees lies along a single decision."""
        return all(
            jumps.is_complete and ((member.inputs != 0).sum(axis=2)[:, jumps.thresholds.feature] <= 1).all()
            for member, jumps in self.jumps(lower, upper)
        )

    def with_true_results(self, owners: Array, Z: Array) -> Array:
        """The points, with each result at its network's value."""
        Z = Z.copy()
        for member in self.members:
            Z[:, member.results] = member.network.logits(member.inputs_at(owners, Z))
        return Z

    def completed(
        self, owners: Array, Z: Array, prices: Array, lower: Array, upper: Array
    ) -> tuple[Array, Array]:
        """True points with these decisions and the best other columns, and which of them are feasible.

        `prices`, `lower` and `upper` have a row per subproblem.
        """
        Z = self.with_true_results(owners, np.where(self.integer, Z.round(), Z))
        if self.is_unconstrained:
            return Z, np.isfinite(Z.sum(axis=1))
        held, (low, high) = self.fed | self.integer | self.is_exact, (lower[owners], upper[owners])
        low = np.where(held | (self.signs > 0).any(axis=0), np.where(held, Z, np.maximum(Z, low)), low)
        high = np.where(held | (self.signs < 0).any(axis=0), np.where(held, Z, np.minimum(Z, high)), high)
        if not held.all():
            Z = self._lps(
                owners, prices, low, np.maximum(low, high), self.matrix[owners], -self.ceilings[owners]
            )[1]
        excess = np.einsum("prw,pw->pr", self.matrix[owners], Z) - self.ceilings[owners]
        return Z, (excess <= TOLERANCE).all(axis=1) & (low <= high + TOLERANCE).all(axis=1)

    def relaxed(
        self,
        owners: Array,
        prices: Array,
        lower: Array,
        upper: Array,
        slopes: Array,
        constants: Array,
        walls: Array | None = None,
    ) -> tuple[Array, Array]:
        """The least price, and where it is, over boxes in which planes stand for the networks.

        The planes' `slopes` are along the decisions, and so are any `walls`, which must be at most 0 and
        have their constants last. `lower` and `upper` have a row per box.
        """
        low, high = lower[:, None, self.decisions], upper[:, None, self.decisions]
        least = constants + np.minimum(slopes * low, slopes * high).sum(axis=2)
        lower, upper = lower.copy(), upper.copy()
        for plane, column in zip(*np.nonzero(self.signs), strict=True):
            if self.signs[plane, column] > 0:
                lower[:, column] = np.maximum(lower[:, column], least[:, plane] - TOLERANCE)
            else:
                upper[:, column] = np.minimum(upper[:, column], TOLERANCE - least[:, plane])
        planes = np.tile(-self.signs, (len(owners), 1, 1))
        if walls is not None:
            planes = np.pad(planes, ((0, 0), (0, walls.shape[1]), (0, 0)))
            slopes, constants = np.hstack([slopes, walls[..., :-1]]), np.hstack([constants, walls[..., -1]])
        planes[:, :, self.decisions] += slopes
        rows = np.hstack([planes, self.matrix[owners]]), np.hstack([constants, -self.ceilings[owners]])
        bounds, Z = self._lps(owners, prices, lower, np.maximum(lower, upper), *rows)
        return np.where((lower <= upper).all(axis=1), bounds, np.inf), Z

    def subproblem(self, owner: int, prices: Array, lower: Array, upper: Array) -> HostProblem:
        """One subproblem on its own. The other arguments are its rows."""
        rows = Rows.between(-np.inf, Affine.dense(self.matrix[owner], -self.ceilings[owner]), 0)
        box = np.where(self.is_exact, -np.inf, lower), np.where(self.is_exact, np.inf, upper)
        groups = (
            Group(x.network, x.sides, Affine.dense(x.inputs[owner], x.offsets[owner]), x.results[None])
            for x in self.members
        )
        return HostProblem(Program(rows, *box, self.integer & (lower < upper)), prices, 0.0, tuple(groups))

    def _lps(
        self, owners: Array, prices: Array, lower: Array, upper: Array, rows: Array, constants: Array
    ) -> tuple[Array, Array]:
        """Minimise each owner's price over its box, where `rows @ z + constants <= 0`."""
        slopes, constants = np.hstack([prices[owners, None], rows]), np.pad(constants, ((0, 0), (1, 0)))
        size = TABLE_ENTRIES // ((slopes.shape[1] + 2 * self.width) * self.width)
        if not len(owners):
            return np.zeros(0), lower
        solved = [
            batched_simplex(slopes[at], constants[at], lower[at], upper[at])
            for at in chunks(len(owners), size)
        ]
        return np.concatenate([part[0] for part in solved]), np.concatenate([part[1] for part in solved])
