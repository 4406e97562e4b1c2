"""Best-first branch and bound, on a batch of nodes at a time."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from ..network import Array

Nodes = dict[str, Array]  # one row per node in each array; "bound" is its lower bound
MAX_BYTES = 1 << 29  # with more than this in open nodes, the search turns depth-first


def select(nodes: Nodes, rows: Array | slice) -> Nodes:
    """Some of the nodes."""
    return {name: array[rows] for name, array in nodes.items()}


def join(parts: list[Nodes]) -> Nodes:
    """All the nodes of several batches."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def halves(boxes: Nodes, column: Array, at: Array, integer: Array, start: Array | None = None) -> Nodes:
    """The lower part of each box, cut across a column at a value, and then the upper parts.

    `integer` marks the whole columns. Along the others, an upper part may `start` beyond the cut.
    """
    each, whole, children = np.arange(len(column)), integer[column], join([boxes, boxes])
    children["upper"][each, column] = np.where(whole, np.floor(at), at)
    children["lower"][each + len(each), column] = np.where(
        whole, np.floor(at) + 1, at if start is None else start
    )
    return children


class Tree:
    """The open nodes of a minimisation, and the least bound of those that were closed.

    The caller takes `batches()`, bounds them, and pushes the children of those that `survive`.

    Args:
        cutoff: Gives the value above which a node is pruned. It may fall as the search goes on.
        batch: About how many nodes to hand out at once.
        held: The bytes per node in objects that its arrays only point to.
    """

    def __init__(self, cutoff: Callable[[], float], batch: int, held: int = 0) -> None:
        self._cutoff, self._batch, self._held = cutoff, batch, held
        self.closed_bound = np.inf
        self._chunks: list[tuple[float, int, Nodes]] = []
        self._tickets = count(0, -1)
        self._size = 0

    @property
    def is_open(self) -> bool:
        """Whether any node is waiting."""
        return bool(self._chunks)

    @property
    def bound(self) -> float:
        """The least bound of all nodes, once the children of the last batch have been pushed."""
        return min(self.closed_bound, self._chunks[0][0] if self._chunks else np.inf)

    def batches(self) -> Iterator[Nodes]:
        """The best open nodes, a batch at a time. Those above the cutoff are closed on the way."""
        while self._chunks:
            nodes = self._pop()
            nodes = select(nodes, self.survive(nodes["bound"]))
            if len(nodes["bound"]):
                yield nodes

    def survive(self, bounds: Array) -> Array:
        """Which nodes stay open. The others count as closed."""
        alive = (bounds <= self._cutoff()) & (bounds < np.inf)
        self.close(bounds[~alive])
        return alive

    def close(self, bounds: Array | float) -> None:
        """Record the bounds of parts that will not be searched further."""
        self.closed_bound = min(self.closed_bound, np.min(bounds, initial=np.inf))

    def push(self, nodes: Nodes) -> None:
        """Add open nodes. They are kept in chunks of like bounds, so that the heap stays small."""
        order, size = np.argsort(nodes["bound"], kind="stable"), max(1, self._batch // 2)
        for start in reversed(range(0, len(order), size)):
            chunk = select(nodes, order[start : start + size])
            heapq.heappush(self._chunks, (chunk["bound"][0], next(self._tickets), chunk))
            self._size += self._bytes(chunk)

    def _bytes(self, nodes: Nodes) -> int:
        return self._held * len(nodes["bound"]) + sum(array.nbytes for array in nodes.values())

    def _pop(self) -> Nodes:
        parts: list[Nodes] = []
        while self._chunks and sum(len(part["bound"]) for part in parts) <= self._batch // 2:
            if self._size > MAX_BYTES:
                newest = min(range(len(self._chunks)), key=lambda index: self._chunks[index][1])
                parts.append(self._chunks.pop(newest)[2])
                heapq.heapify(self._chunks)
            else:
                parts.append(heapq.heappop(self._chunks)[2])
            self._size -= self._bytes(parts[-1])
        return join(parts)
