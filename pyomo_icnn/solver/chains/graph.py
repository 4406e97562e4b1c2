"""Moves and cells: the boxes over which a chain is bounded by dynamic programming.

Each period has moves, which are boxes of states and actions, and cells, which are boxes of states alone.
A move *arrives* in every cell of the next period that its next states touch, and *leaves* every cell in
its own box. Any feasible point follows a path of moves and cells, so the shortest path is a lower bound.
What no path under the incumbent's value passes is dropped, and the moves on the shortest paths are halved.
"""

from copy import copy

import numpy as np

from ...network import Array
from ..parallel import chunks
from ..run import Run
from ..search.enclosure import CHUNK_ENTRIES
from ..tree import Nodes, join, select
from .moves import MoveBounds
from .stage import Stage
from .values import shortest_paths

HALVED, FEWEST_HALVED = 0.3, 16  # in a round: the share of the moves, and the fewest per period
NEAR = 0.25  # of one period's part of the gap: paths within this of the shortest count alike


class MoveGraph:
    """The stages of a chain. Bounding moves raises TimeoutError once the run's deadline has passed."""

    def __init__(self, run: Run, bounds: list[MoveBounds]) -> None:
        self.run, self.stages = run, [*map(Stage, bounds)]
        self.halves = 0  # moves that were made

    @property
    def nbytes(self) -> int:
        """The memory that the moves and the arcs take."""
        arcs = sum(arcs.moves.nbytes for stage in self.stages for arcs in (stage.arriving, stage.leaving))
        return 2 * arcs + sum(array.nbytes for stage in self.stages for array in stage.moves.values())

    def hulls(self) -> list[tuple[Array, Array]]:
        """A box around the moves of each period."""
        return [(stage.moves["lower"].min(axis=0), stage.moves["upper"].max(axis=0)) for stage in self.stages]

    def try_costs(self, bounds: list[MoveBounds], to_beat: float) -> bool:
        """Bound all moves afresh under other costs, and keep those if the shortest path is then longer."""
        stages = [copy(stage) for stage in self.stages]
        for stage, new in zip(stages, bounds, strict=True):
            stage.bounds, stage.cells = new, stage.cells.copy()
        for stage, moves in zip(
            stages, self._bounded(stages, [stage.moves for stage in stages]), strict=True
        ):
            stage.moves = moves
        if is_better := shortest_paths(stages) > to_beat:
            self.stages = stages
        return is_better

    def prune(self, ceiling: float) -> None:
        """Drop what no path of at most this value passes."""
        before, ceiling = np.ones(1, bool), min(ceiling, np.finfo(float).max)
        for stage in self.stages:
            moves, cells = stage.moves["through"] <= ceiling, stage.cells["through"] <= ceiling
            if not (before.all() and moves.all() and cells.all()):
                stage.arriving.keep(before, cells)
                stage.leaving.keep(moves, cells)
                stage.moves, stage.cells = select(stage.moves, moves), select(stage.cells, cells)
            before = moves

    def most_harmful(self, bound: float, cutoff: float) -> list[Array]:
        """The moves to halve in each period: those that are coarse for their distance from the bound."""
        names = "through", "size", "blur", "slack"
        through, size, blur, slack = (
            np.concatenate([stage.moves[name] for stage in self.stages]) for name in names
        )
        near = NEAR * (cutoff - bound) / len(self.stages) if cutoff < np.inf else 1.0
        error = blur + slack
        scores = np.sqrt(size * (error + 0.1 * error.mean() + 1e-100))  # a guess and a measure alike
        scores *= (through <= cutoff) / (through - bound + near + 1e-12)
        count = min(
            max(int(HALVED * np.count_nonzero(scores)), FEWEST_HALVED * len(self.stages)), len(scores)
        )
        chosen = (scores >= np.partition(scores, -count)[-count]) & (scores > 0)
        ends = np.cumsum([len(stage.moves["size"]) for stage in self.stages])
        return [*map(np.flatnonzero, np.split(chosen, ends[:-1]))]

    def halve(self, chosen: list[Array]) -> None:
        """Replace some moves of each period by their halves, and halve the cells that are then too wide."""
        stages = self.stages
        self.halves += 2 * sum(map(len, chosen))
        halves = self._bounded(stages, [stage.halves(at) for stage, at in zip(stages, chosen, strict=True)])
        for index, (stage, after) in enumerate(zip(stages, [*stages[1:], None], strict=True)):
            if not self.run.deadline.left:
                raise TimeoutError
            if len(chosen[index]):
                stage.replace(chosen[index], halves[index], after)
                stage.halve_cells(stages[index - 1])

    def shortest_path(self) -> list[Array]:
        """Where a move of each period has its least cost, along a shortest path."""
        path, move = [], 0
        for stage in self.stages:
            cells = stage.arriving.cells[stage.arriving.moves == move]
            moves = stage.leaving.moves[np.isin(stage.leaving.cells, cells)]
            move = moves[stage.moves["through"][moves].argmin()]
            path.append(stage.moves["x"][move])
        return path

    def _bounded(self, stages: list[Stage], batches: list[Nodes]) -> list[Nodes]:
        """A batch of moves for each period, with their bounds."""

        def bound(job: tuple[int, slice]) -> Nodes:
            if not self.run.deadline.left:
                raise TimeoutError
            return stages[job[0]].bounds(select(batches[job[0]], job[1]))

        counts = [len(moves["lower"]) for moves in batches]
        jobs = [
            (index, part)
            for index, (stage, count) in enumerate(zip(stages, counts, strict=True))
            for part in chunks(count, CHUNK_ENTRIES // (stage.period.network.n_units + 32))
            if count
        ]
        parts: list[list[Nodes]] = [[] for _ in batches]
        for (index, _), moves in zip(jobs, self.run.workers.map(bound, jobs), strict=True):
            parts[index].append(moves)
        self.run.nodes += sum(counts)
        return [join(own) if own else empty for own, empty in zip(parts, batches, strict=True)]
