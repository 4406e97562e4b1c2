"""Branching on units, with one warm-started LP per node, for networks with many inputs.

Most fractional binaries of a big-M model cost the bound nothing. The duals of their rows show which
do, and branching on those keeps the tree small without cuts or strong branching.
"""

import heapq
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..network import Array
from .direct import Lifted
from .local_search import LocalSearch
from .run import Run, Status
from .shrink import BigMShrinker

MAX_WAIT = 256  # nodes between two local searches
FIRST, GROWTH = 20, 5  # big-M values shrink after this many nodes per binary, and as the tree grows so much
MAX_PASSES, WORTHWHILE = 6, 0.1
OPTIONS = {"presolve": "off", "simplex_dual_edge_weight_strategy": 1}


class Node(NamedTuple):
    bound: float
    ticket: int
    branches: Any  # a linked list of (integer column's number, lower, upper, the earlier branches)
    basis: Any


class UnitSearch:
    """Best-first search that dives from each node that it takes."""

    def __init__(self, run: Run, lifted: Lifted, local: LocalSearch | None) -> None:
        self.run, self.local = run, local
        program = self.program = lifted.program
        self.columns = np.flatnonzero(program.integer).astype(np.int32)
        self.root = program.lower[self.columns], program.upper[self.columns]
        self.highs = run.highs(program, run.problem.cost, relaxed=True, **OPTIONS)
        self.sizes = abs(program.rows.body.matrix(len(program.lower))[:, self.columns].T).tocsr()
        self.floor = np.inf  # the least bound of a closed node
        self.tickets = count(0, -1)

    def search(self) -> None:
        run = self.run
        run.method = "unit search"
        heap: list[Node] = []
        due = run.nodes + FIRST * len(self.columns)
        diving = [Node(-np.inf, 0, None, None)]
        while (diving or heap) and self.floor > -np.inf and not run.is_over:
            if not diving:
                diving.append(heapq.heappop(heap))
                self.highs.setBasis(diving[0].basis)
            if run.nodes >= due:
                self._shrink()
                due = GROWTH * run.nodes
            children = self._expand(diving.pop())
            if children:
                diving.append(children[0])
                heapq.heappush(heap, children[1])
            run.prove(min(self.floor, heap[0].bound if heap else np.inf))

    def _expand(self, node: Node) -> list[Node]:
        run, highs = self.run, self.highs
        lower, upper = self._box(node)
        highs.changeColsBounds(len(lower), self.columns, lower, upper)
        highs.setOptionValue("objective_bound", float(run.threshold))
        status = run.solve(highs)
        run.nodes += 1
        if status not in (Status.kOptimal, Status.kObjectiveBound):
            return self._close(np.inf if status == Status.kInfeasible else node.bound)
        bound = max(node.bound, highs.getObjectiveValue())
        if bound > run.threshold or status == Status.kObjectiveBound:
            return self._close(max(bound, np.nextafter(run.threshold, np.inf)))
        found = highs.getSolution()
        point = np.array(found.col_value)
        at = point[self.columns].clip(lower, upper)
        part = at - np.floor(at)
        spread = np.where(abs(at - at.round()) > 1e-9, part * (1 - part), 0.0)
        scores = spread * (self.sizes @ np.abs(found.row_dual))
        if scores.sum() < 1e-9 * (1 + abs(bound)):
            run.offer(point)
            scores = spread
        if self.local is not None and bound <= run.threshold:
            self.local.now_and_then(point[self.local.composite.columns], MAX_WAIT)
        if bound > run.threshold or not scores.any():
            return self._close(bound)
        j, basis = int(scores.argmax()), highs.getBasis()
        halves = [(lower[j], np.floor(at[j])), (np.ceil(at[j]), upper[j])][:: 1 if part[j] < 0.5 else -1]
        return [
            Node(bound, next(self.tickets), (j, *map(float, half), node.branches), basis) for half in halves
        ]

    def _shrink(self) -> None:
        """Shrink the big-M values for as long as that pays. It cuts away only what is above the threshold."""
        limit = self.run.threshold + 1e-9 * (1 + abs(self.run.threshold))
        self.floor = min(self.floor, limit)
        for _ in range(MAX_PASSES):
            if self._shrinker.shrink(self.highs, limit) < WORTHWHILE:
                break
        self.sizes[np.searchsorted(self.columns, self._shrinker.binaries), self._shrinker.rows] = abs(
            self._shrinker.factors
        )

    @cached_property
    def _shrinker(self) -> BigMShrinker:
        return BigMShrinker(self.run, self.program)

    def _close(self, bound: float) -> list[Node]:
        self.floor = min(self.floor, bound)
        return []

    def _box(self, node: Node) -> tuple[Array, Array]:
        lower, upper, link = self.root[0].tolist(), self.root[1].tolist(), node.branches
        while link is not None:
            j, low, high, link = link
            lower[j], upper[j] = max(lower[j], low), min(upper[j], high)
        return np.array(lower), np.array(upper)
