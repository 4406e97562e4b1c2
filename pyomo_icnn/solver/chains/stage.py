"""One period of the graph of moves and cells, and halving its boxes."""

from dataclasses import dataclass

import numpy as np

from ...network import Array
from .. import tree
from ..tree import Nodes, join, select
from .moves import MoveBounds


@dataclass
class Arcs:
    """Pairs of a move and a cell."""

    moves: Array
    cells: Array

    def keep(self, moves: Array, cells: Array) -> None:
        """Renumber, after all but the marked moves and cells were dropped."""
        kept = moves[self.moves] & cells[self.cells]
        self.moves, self.cells = _places(moves)[self.moves[kept]], _places(cells)[self.cells[kept]]


class Stage:
    """The moves and cells of one period, with the arcs that arrive in its cells and that leave them."""

    def __init__(self, bounds: MoveBounds) -> None:
        self.bounds, self.period = bounds, bounds.period
        self.moves = bounds(bounds.root())
        self.cells = {end: self.moves[end][:, self.period.state].copy() for end in ("lower", "upper")}
        self.arriving, self.leaving = (Arcs(*np.zeros((2, 1), np.int32)) for _ in range(2))

    def halves(self, chosen: Array) -> Nodes:
        """The halves of some moves, not yet bounded."""
        parents = {name: self.moves[name][chosen] for name in ("lower", "upper", "phases")}
        return _halves(parents, self.moves["split"][chosen], self.period.integer)

    def replace(self, chosen: Array, halves: Nodes, after: "Stage | None") -> None:
        """Put bounded halves in place of some moves."""
        count = len(self.moves["lower"])
        self.moves = moves = _replaced(self.moves, chosen, halves)
        ends = [(self.leaving, _box(moves, self.period.state), self.cells)]
        if after is not None:
            ends.append((after.arriving, _next_box(moves), after.cells))
        for arcs, box, cells in ends:
            arcs.moves, arcs.cells = _relinked(arcs.moves, arcs.cells, chosen, count, box, _box(cells))

    def halve_cells(self, before: "Stage") -> None:
        """Halve each cell that is wider than a move that leaves it."""
        ends = (self.leaving, _box(self.moves, self.period.state)), (self.arriving, _next_box(before.moves))
        for entry in range(self.period.state.stop):
            cells, count = self.cells, len(self.cells["lower"])
            widths, room = (part["upper"][:, entry] - part["lower"][:, entry] for part in (cells, self.moves))
            is_wider = widths[self.leaving.cells] > room[self.leaving.moves]
            wide = np.flatnonzero(np.bincount(self.leaving.cells[is_wider]))
            if len(wide):
                halves = _halves(select(cells, wide), np.full(len(wide), entry), self.period.integer)
                self.cells = cells = _replaced(cells, wide, halves)
                for arcs, box in ends:
                    arcs.cells, arcs.moves = _relinked(arcs.cells, arcs.moves, wide, count, _box(cells), box)


def _places(kept: Array) -> Array:
    return kept.cumsum(dtype=np.int32) - 1


def _box(boxes: Nodes, entries: slice = slice(None)) -> tuple[Array, Array]:
    return boxes["lower"][:, entries], boxes["upper"][:, entries]


def _next_box(moves: Nodes) -> tuple[Array, Array]:
    return moves["next_lower"], moves["next_upper"]


def _halves(boxes: Nodes, entries: Array, integer: Array) -> Nodes:
    """The lower half of each box across an entry, then the upper halves. No two of them touch."""
    at = np.arange(len(entries)), entries
    middle = (boxes["lower"][at] + boxes["upper"][at]) / 2
    return tree.halves(boxes, entries, middle, integer, np.nextafter(middle, np.inf))


def _replaced(boxes: Nodes, chosen: Array, halves: Nodes) -> Nodes:
    """With the lower halves in place of the chosen boxes, and the upper halves at the end."""
    boxes = join([select(halves, slice(0)), boxes, select(halves, slice(len(chosen), None))])
    for name, array in halves.items():
        boxes[name][chosen] = array[: len(chosen)]
    return boxes


def _relinked(
    ends: Array,
    others: Array,
    chosen: Array,
    count: int,
    box: tuple[Array, Array],
    other_box: tuple[Array, Array],
) -> tuple[Array, Array]:
    """The arcs after the chosen of `count` boxes at one end were halved: each half keeps those it touches."""
    twin = np.full(count, -1, np.int32)
    twin[chosen] = count + np.arange(len(chosen))
    moved = twin[ends] >= 0
    new, partners = np.append(ends[moved], twin[ends[moved]]), np.tile(others[moved], 2)
    touch = np.ones(len(new), bool)
    for low, high, other_low, other_high in zip(*(end.T for end in (*box, *other_box)), strict=True):
        touch &= (low[new] <= other_high[partners]) & (other_low[partners] <= high[new])
    return np.append(ends[~moved], new[touch]), np.append(others[~moved], partners[touch])
