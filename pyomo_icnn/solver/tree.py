"""Best-first branch and bound, on a batch of nodes at a time."""

import heapq
from collections.abc import Callable
from itertools import count

import numpy as np

from ..network import Array
from .local_search import LocalSearch
from .run import Run

Nodes = dict[str, Array]  # one row per node in each array; "bound" is its lower bound
MAX_WAIT = 16  # batches between two local searches
MAX_BYTES = 1 << 29  # with more than this in open nodes, the search turns depth-first


def select(nodes: Nodes, rows: Array | slice) -> Nodes:
    return {name: array[rows] for name, array in nodes.items()}


def join(parts: list[Nodes]) -> Nodes:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class Tree:
    """The open nodes, in chunks, and the least bound of those that were closed.

    `held` is the bytes per node in objects that its arrays only point to.
    """

    def __init__(self, run: Run, local: LocalSearch, batch: int, held: int = 0) -> None:
        self.run, self.local, self.batch, self._held = run, local, batch, held
        self.floor = np.inf
        self.leaves = 0
        self._chunks: list[tuple[float, int, Nodes]] = []
        self._tickets = count(0, -1)
        self._size = 0

    @property
    def is_open(self) -> bool:
        return bool(self._chunks)

    def search(self, expand: Callable[[Nodes], Nodes], give_up: Callable[[], bool]) -> None:
        """`expand` bounds a batch of nodes and returns the children of those that stay open."""
        while self._chunks and not self.run.is_over and not give_up():
            nodes = self._pop()
            nodes = select(nodes, self.survivors(nodes["bound"]))
            if len(nodes["bound"]):
                self.run.nodes += len(nodes["bound"])
                self.push(expand(nodes))
            self.run.prove(min(self.floor, self._chunks[0][0] if self._chunks else np.inf))

    def survivors(self, bounds: Array) -> Array:
        """Which nodes stay open. The others count as closed."""
        alive = (bounds <= self.run.threshold) & (bounds < np.inf)
        self.floor = min(self.floor, bounds[~alive].min(initial=np.inf))
        return alive

    def close_leaves(self, nodes: Nodes, leaves: Array) -> None:
        """A node with no open unit lies in one linear region, which HiGHS solves exactly."""
        for index in np.flatnonzero(leaves):
            bound = nodes["bound"][index]
            if bound <= self.run.threshold:
                self.leaves += 1
                bound = max(bound, self.local.solve_pattern(nodes["high"][index] > -nodes["low"][index])[0])
            self.floor = min(self.floor, bound)

    def consider(self, U: Array, merit: Array, feasible: Array) -> None:
        """Look for a better point among these, or near the best of them."""
        better = feasible & (merit < self.run.threshold)
        if better.any():
            self.run.offer(self.local.composite.point(U[np.argmin(np.where(better, merit, np.inf))]))
        if not feasible[np.argmin(merit)]:
            self.local.now_and_then(U[np.argmin(merit)], MAX_WAIT)

    def push(self, nodes: Nodes) -> None:
        order = np.argsort(nodes["bound"], kind="stable")
        for start in reversed(range(0, len(order), self.batch // 2)):
            chunk = select(nodes, order[start : start + self.batch // 2])
            heapq.heappush(self._chunks, (chunk["bound"][0], next(self._tickets), chunk))
            self._size += self._bytes(chunk)

    def _bytes(self, nodes: Nodes) -> int:
        return self._held * len(nodes["bound"]) + sum(array.nbytes for array in nodes.values())

    def _pop(self) -> Nodes:
        parts: list[Nodes] = []
        while self._chunks and sum(len(part["bound"]) for part in parts) <= self.batch // 2:
            if self._size > MAX_BYTES:
                newest = min(range(len(self._chunks)), key=lambda index: self._chunks[index][1])
                parts.append(self._chunks.pop(newest)[2])
                heapq.heapify(self._chunks)
            else:
                parts.append(heapq.heappop(self._chunks)[2])
            self._size -= self._bytes(parts[-1])
        return join(parts)


def split_units(nodes: Nodes, units: Array) -> Nodes:
    """Two children per node: one with its unit on, and one with it off."""
    children, rows = join([nodes, nodes]), np.arange(len(units))
    children["low"][rows, units] = children["high"][rows + len(rows), units] = 0.0
    children["sign"][rows, units], children["sign"][rows + len(rows), units] = 1, -1
    return children
