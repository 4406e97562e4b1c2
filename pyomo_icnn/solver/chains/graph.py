"""A lower bound on a chain by dynamic programming over boxes.

Each period has moves, which are boxes of states and actions, and cells, which are boxes of states alone.
A move *arrives* in every cell of the next period that its next states touch, and *leaves* from every cell
in its own box. Any feasible point follows a path of moves and cells, so the shortest path is a lower bound:

    to come (cell) = min over arriving moves of  to come (move) + bound (move)
    to go (cell)   = min over leaving moves of   bound (move) + to go (move)

What no path under the incumbent's value passes is dropped. The moves on the shortest paths are halved.
"""

from dataclasses import dataclass

import numpy as np

from ...network import Array
from ..parallel import chunks
from ..run import Run
from ..search.enclosure import CHUNK_ENTRIES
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


class MoveGraph:
    """The stages of a chain. Bounding moves raises TimeoutError once the run's deadline has passed."""

    def __init__(self, run: Run, bounds: list[MoveBounds]) -> None:
        self.run, self.stages = run, [*map(Stage, bounds)]

    @property
    def nbytes(self) -> int:
        """The memory that the moves and the arcs take."""
        arcs = sum(arcs.moves.nbytes for stage in self.stages for arcs in (stage.arriving, stage.leaving))
        return 2 * arcs + sum(array.nbytes for stage in self.stages for array in stage.moves.values())

    def hulls(self) -> list[tuple[Array, Array]]:
        """A box around the moves of each period."""
        return [(stage.moves["lower"].min(axis=0), stage.moves["upper"].max(axis=0)) for stage in self.stages]

    def reprice(self, bounds: list[MoveBounds]) -> None:
        """Bound all moves afresh, under other costs."""
        for stage, new in zip(self.stages, bounds, strict=True):
            stage.bounds = new
            stage.moves["bound"][:] = -np.inf
        for stage, moves in zip(
            self.stages, self._bounded([stage.moves for stage in self.stages]), strict=True
        ):
            stage.moves = moves

    def shortest_paths(self) -> float:
        """Give each move and cell the least value of a path `through` it, and return the least of all."""
        reached = np.zeros(1)
        for stage in self.stages:
            moves, cells, arriving, leaving = stage.moves, stage.cells, stage.arriving, stage.leaving
            cells["through"] = _least(reached[arriving.moves], arriving.cells, len(cells["lower"]))
            moves["through"] = _least(cells["through"][leaving.cells], leaving.moves, len(moves["lower"]))
            reached = moves["through"] + moves["bound"]
        to_go = np.zeros(len(reached))
        counts = [1, *(len(stage.moves["lower"]) for stage in self.stages[:-1])]
        for stage, count in zip(self.stages[::-1], counts[::-1], strict=True):
            moves, cells, arriving, leaving = stage.moves, stage.cells, stage.arriving, stage.leaving
            moves["to_go"] = to_go + moves["bound"]
            moves["through"] += moves["to_go"]
            from_cells = _least(moves["to_go"][leaving.moves], leaving.cells, len(cells["lower"]))
            cells["through"] += from_cells
            to_go = _least(from_cells[arriving.cells], arriving.moves, count)
        return float(to_go[0])

    def prune(self, ceiling: float) -> None:
        """Drop what no path of at most this value passes."""
        before = np.ones(1, bool)
        for stage in self.stages:
            moves, cells = (
                (part["through"] <= ceiling) & (part["through"] < np.inf)
                for part in (stage.moves, stage.cells)
            )
            if not (before.all() and moves.all() and cells.all()):
                stage.arriving.keep(before, cells)
                stage.leaving.keep(moves, cells)
                stage.moves, stage.cells = select(stage.moves, moves), select(stage.cells, cells)
            before = moves

    def halve(self, chosen: list[Array]) -> None:
        """Replace some moves of each period by their halves, and halve the cells that are then too wide."""
        halves = [
            _halves(select(stage.moves, at), stage.moves["split"][at], stage.period.integer)
            for stage, at in zip(self.stages, chosen, strict=True)
        ]
        for index, (at, moves) in enumerate(zip(chosen, self._bounded(halves), strict=True)):
            if not self.run.deadline.left:
                raise TimeoutError
            if len(at):
                self._replace_moves(index, at, moves)
                self._halve_cells(index)

    def shortest_path(self) -> list[Array]:
        """Where a move of each period has its least cost, along a shortest path."""
        path, move = [], 0
        for stage in self.stages:
            cells = stage.arriving.cells[stage.arriving.moves == move]
            moves = stage.leaving.moves[np.isin(stage.leaving.cells, cells)]
            move = moves[stage.moves["to_go"][moves].argmin()]
            path.append(stage.moves["x"][move])
        return path

    def _bounded(self, batches: list[Nodes]) -> list[Nodes]:
        """A batch of moves for each period, with their bounds."""

        def bound(job: tuple[int, slice]) -> Nodes:
            if not self.run.deadline.left:
                raise TimeoutError
            return self.stages[job[0]].bounds(select(batches[job[0]], job[1]))

        counts = [len(moves["bound"]) for moves in batches]
        jobs = [
            (index, part)
            for index, (stage, count) in enumerate(zip(self.stages, counts, strict=True))
            for part in chunks(count, CHUNK_ENTRIES // (stage.period.network.n_units + 32))
            if count
        ]
        parts: list[list[Nodes]] = [[] for _ in batches]
        for (index, _), moves in zip(jobs, self.run.workers.map(bound, jobs), strict=True):
            parts[index].append(moves)
        self.run.nodes += sum(counts)
        return [join(own) if own else empty for own, empty in zip(parts, batches, strict=True)]

    def _replace_moves(self, index: int, chosen: Array, halves: Nodes) -> None:
        stage, count = self.stages[index], len(self.stages[index].moves["lower"])
        stage.moves = moves = _replaced(stage.moves, chosen, halves)
        ends = [(stage.leaving, _box(moves, stage.period.state), stage.cells)]
        ends += [
            (after.arriving, _next_box(moves), after.cells) for after in self.stages[index + 1 : index + 2]
        ]
        for arcs, box, cells in ends:
            arcs.moves, arcs.cells = _relinked(arcs.moves, arcs.cells, chosen, count, box, _box(cells))

    def _halve_cells(self, index: int) -> None:
        """Halve each cell that is wider than a move that leaves it."""
        stage, before = self.stages[index], self.stages[index - 1]
        ends = (
            (stage.leaving, _box(stage.moves, stage.period.state)),
            (stage.arriving, _next_box(before.moves)),
        )
        for entry in range(stage.period.state.stop):
            cells, count = stage.cells, len(stage.cells["lower"])
            widths, room = (
                part["upper"][:, entry] - part["lower"][:, entry] for part in (cells, stage.moves)
            )
            is_wider = widths[stage.leaving.cells] > room[stage.leaving.moves]
            wide = np.flatnonzero(np.bincount(stage.leaving.cells[is_wider]))
            if len(wide):
                halves = _halves(select(cells, wide), np.full(len(wide), entry), stage.period.integer)
                stage.cells = cells = _replaced(cells, wide, halves)
                for arcs, box in ends:
                    arcs.cells, arcs.moves = _relinked(arcs.cells, arcs.moves, wide, count, _box(cells), box)


def _least(values: Array, places: Array, count: int) -> Array:
    lowest = np.full(count, np.inf)
    np.minimum.at(lowest, places, values)
    return lowest


def _places(kept: Array) -> Array:
    return kept.cumsum(dtype=np.int32) - 1


def _box(boxes: Nodes, entries: slice = slice(None)) -> tuple[Array, Array]:
    return boxes["lower"][:, entries], boxes["upper"][:, entries]


def _next_box(moves: Nodes) -> tuple[Array, Array]:
    return moves["next_lower"], moves["next_upper"]


def _halves(boxes: Nodes, entries: Array, integer: Array) -> Nodes:
    """The lower half of each box across an entry, then the upper halves. No two of them touch."""
    halves, each, whole = join([boxes, boxes]), np.arange(len(entries)), integer[entries]
    middle = (boxes["lower"][each, entries] + boxes["upper"][each, entries]) / 2
    halves["upper"][each, entries] = np.where(whole, np.floor(middle), middle)
    halves["lower"][each + len(each), entries] = np.where(
        whole, np.floor(middle) + 1, np.nextafter(middle, np.inf)
    )
    return halves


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
