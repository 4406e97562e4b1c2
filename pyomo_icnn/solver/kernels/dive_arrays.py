"""A triangle relaxation as the dense arrays of the compiled search, `dive`."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...backends import HighsModel, Program, Rows, propagate
from ...deadline import Deadline
from ...network import Affine, Array
from ..tree import Nodes
from . import load

MAX_DEPTH, STACK_ENTRIES = 48, 1 << 23


class Dived(NamedTuple):
    """How many nodes a dive solved, their LPs' solutions, and the nodes that it left open."""

    solved: int
    points: Array
    left: Nodes


def bounded(program: Program) -> Program:
    """With loose bounds where a column has none but its rows imply some, so that every basis is a vertex."""
    least, most = propagate(program.rows, program.lower.copy(), program.upper.copy(), program.integer)
    lower = np.where(np.isinf(program.lower), least - 1, program.lower)
    return replace(program, lower=lower, upper=np.where(np.isinf(program.upper), most + 1, program.upper))


class Dives:
    """Searches below nodes of a relaxation, starting from the basis of its solved `root`.

    Args:
        program: The relaxation. Its last rows are the chords.
        objective: What to minimise.
        pairs: The columns of each chord.
        root: The program, solved.

    Raises:
        ValueError: The basis is no vertex, as a free column rests at 0.
    """

    def __init__(self, program: Program, objective: Affine, pairs: Array, root: HighsModel) -> None:
        rows, self.width, n_plain = program.rows, program.width, len(program.rows) - len(pairs)
        body = Affine.stack([rows.body, objective])
        lower = np.concatenate([program.lower, rows.lower, [-np.inf]])
        upper = np.concatenate([program.upper, rows.upper, [np.inf]])

        # Every variable in terms of those that rest at a bound, from  rows @ columns + bias = row values.
        system = np.hstack([body.matrix(self.width).toarray(), -np.eye(len(body))])
        is_basic, is_at_upper = (
            np.append(mask, last) for mask, last in zip(root.basis_masks(), (True, False), strict=True)
        )
        values = np.where(is_basic, 0.0, np.where(is_at_upper, upper, lower))
        if np.isinf(values).any():
            raise ValueError("A free column is not basic.")
        resting = np.flatnonzero(~is_basic & (lower < upper))
        signs = np.where(is_at_upper[resting], 1.0, -1.0)
        table = np.zeros((len(values), len(resting)))
        table[resting, np.arange(len(resting))] = -signs
        sides = np.column_stack([system @ table, system @ values + body.bias])
        solution = np.linalg.solve(system[:, is_basic], -sides)
        table[is_basic], values[is_basic] = solution[:, :-1], solution[:, -1]

        # Equations and chords need no variable of their own.
        is_chord = np.zeros(len(values), bool)
        is_chord[self.width + n_plain : -1] = True
        kept = ~is_chord & ((lower < upper) | is_basic | (np.arange(len(values)) < self.width))
        place = kept.cumsum() - 1
        active = np.column_stack([place[resting], place[resting], signs, 0 * signs, signs * values[resting]])
        chords = resting[is_chord[resting]] - self.width
        units = chords - n_plain
        active[is_chord[resting], :4] = np.hstack([pairs[units], system[chords[:, None], pairs[units]]])
        state = np.array([values, lower, upper])[:, kept]
        least, most = map(
            np.append, (program.lower, program.upper), body.interval(program.lower, program.upper)
        )
        ranges = np.where(is_at_upper, upper - least, most - lower)[resting].clip(0)
        self._root = tuple(map(np.ascontiguousarray, (table[kept], state, active, ranges)))

        plain = Rows.stack([rows[np.arange(n_plain)], Rows.between(-np.inf, objective, 0)])
        weight, ends = (
            plain.body.weight,
            np.column_stack([plain.lower, plain.upper]) - plain.body.bias[:, None],
        )
        self._rows = weight.indptr.astype(np.int64), weight.indices.astype(np.int64), weight.data.copy(), ends
        self._branched = np.ascontiguousarray(pairs, np.int64), np.flatnonzero(program.integer)
        self._kernel: Callable[..., tuple[int, int, int]] | None = None
        self._depth = int(np.clip(STACK_ENTRIES // (self._root[0].size + 1), 3, MAX_DEPTH))

    def load(self, deadline: Deadline) -> bool:
        """Load the kernel, and return whether it is ready by the deadline."""
        if self._kernel is None:
            lower, upper = self._root[1][1:, : self.width]
            self._kernel = load("dive", "dive", self._arguments(lower, upper, 0.0, 1), deadline)
        return self._kernel is not None

    def __call__(self, lower: Array, upper: Array, cutoff: float, budget: int) -> Dived:
        """Search the points under the cutoff in a box of the columns, for at most `budget` nodes."""
        assert self._kernel is not None
        *_, points, (bounds, boxes, is_doubtful) = arguments = self._arguments(lower, upper, cutoff, budget)
        count, found, left = self._kernel(*arguments)
        lower, upper = boxes[:left, 0, : self.width], boxes[:left, 1, : self.width]
        nodes = {"bound": bounds[:left], "lower": lower, "upper": upper, "is doubtful": is_doubtful[:left]}
        return Dived(count, points[:found], nodes)

    def _arguments(self, lower: Array, upper: Array, cutoff: float, budget: int) -> tuple:
        box = self._root[1][1:].copy()
        box[:, : self.width] = lower, upper
        left = np.empty(self._depth), np.empty((self._depth, *box.shape)), np.zeros(self._depth, bool)
        return (
            self._root,
            self._rows,
            *self._branched,
            box,
            float(cutoff),
            np.empty((budget, self.width)),
            left,
        )
