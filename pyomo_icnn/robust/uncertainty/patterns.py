"""Branch and bound over activation patterns: all of them, or those of a list."""

import heapq
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from ...formulation import own_threads
from ...network import Array, Network
from ...progress import progress
from ..milp import Effort
from .base import TOLERANCE
from .relaxation import Relaxation, Relaxed

GAP = 1e-7  # of a direction whose largest entry is 1, over the unit cube
LOSS = 0.3  # of its lead over what is enough, that a point may give up to save cuts
RECENT = 3  # patterns that won before, and are tried first


class Node(NamedTuple):
    """Bounds on the binaries. `listed` holds the patterns to search within them, or is None for all."""

    lower: Array
    upper: Array
    listed: Array | None

    @classmethod
    def around(cls, patterns: Array) -> "Node":
        return cls(patterns.all(axis=0), patterns.any(axis=0), patterns)

    def child(self, unit: int, on: bool) -> "Node":
        if self.listed is not None:
            return Node.around(self.listed[self.listed[:, unit] == on])
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[unit] = upper[unit] = on
        return Node(lower, upper, None)


@dataclass
class Best:
    """The best point so far. `open` bounds the parts that were left unsearched."""

    value: float = -np.inf
    point: Array | None = None
    pattern: Array = field(default_factory=lambda: np.zeros(0, bool))
    open: float = -np.inf
    nodes: int = 0


class PatternSearch:
    """Maximises over the points of the unit cube that a network maps into the unit ball."""

    def __init__(self, network: Network, norm: float, seen: Array) -> None:
        self.network, self.norm, self.lp = network, norm, Relaxation(network, norm)
        self.seen, first = np.unique(self.lp.patterns(seen), axis=0, return_index=True)
        self.anchors = {
            pattern.tobytes(): point for pattern, point in zip(self.seen, seen[first], strict=True)
        }
        self.recent: list[Array] = []

    def maximise(self, direction: Array, whole: bool, effort: Effort, enough: float) -> Best:
        """Search the recent winners, then the seen patterns, then, if `whole`, all the others."""
        self.lp.aim(direction)
        self.direction = direction
        best, everything = Best(), direction.clip(0).sum()
        roots = [Node.around(pattern[None]) for pattern in self.recent]
        roots += [Node.around(self.seen)] if len(self.seen) else []
        if whole:
            roots.append(Node(*np.repeat([[False], [True]], len(self.lp.binaries), axis=1), None))
        for index, root in enumerate(roots):
            best.open = everything  # only the last root bounds the scope
            if best.point is not None and self._is_over(best, effort, enough) and index >= len(self.recent):
                break
            self._search(root, best, effort, enough)
        if best.point is not None:
            others = [pattern for pattern in self.recent if (pattern != best.pattern).any()]
            self.recent = [best.pattern, *others][:RECENT]
        return best

    @staticmethod
    def _is_over(best: Best, effort: Effort, enough: float) -> bool:
        return best.value > enough or best.nodes >= (effort.nodes or np.inf) or not effort.deadline.left

    def _search(self, root: Node, best: Best, effort: Effort, enough: float) -> None:
        """Dive from the node with the best bound, again and again. Limits apply once there is a point."""
        tickets = count(0, -1)
        heap, best.open = [(-best.open, next(tickets), root)], -np.inf
        with own_threads(), progress(None, "Worst case") as bar:
            while heap and -heap[0][0] > best.value + GAP:
                node = heapq.heappop(heap)[2]
                while branched := self._expand(node, best, enough):
                    bound, node, other = branched
                    heapq.heappush(heap, (-bound, next(tickets), other))
                    bar.update()
                if heap and best.point is not None and self._is_over(best, effort, enough):
                    best.open = max(best.open, -heap[0][0])
                    break

    def _expand(self, node: Node, best: Best, enough: float) -> tuple[float, Node, Node] | None:
        """Close a node, or return its bound and its children, the likelier first."""
        self.lp.restrict(node.lower, node.upper)
        best.nodes += 1
        free = node.lower < node.upper
        while found := self.lp.solve(best.value + GAP):
            true = self.network.logits(found.point)[0]
            if np.linalg.norm(true, self.norm) <= 1 + TOLERANCE / 2 and (
                node.listed is None or not free.any()
            ):
                best.value, best.point = found.value, found.point
                best.pattern = np.where(free, self.lp.patterns(found.point[None])[0], node.lower)
                return None
            if not free.any() and found.value > enough and self._settle(node, found, best, enough):
                return None
            # Cut while the ball, and not the network, is what the LP gets most wrong.
            wrong = max(0.1 * float(np.linalg.norm(true - found.outputs)), TOLERANCE / 4) * free.any()
            if self.norm == 2 and np.linalg.norm(found.outputs) > 1 + wrong and self.lp.cut():
                continue
            if not free.any():  # rounding keeps this pattern's point outside
                best.open = max(best.open, found.value)
                return None
            unit = _branching_unit(found, free)
            on = bool(found.binaries[unit] > 0.5)
            return found.value, node.child(unit, on), node.child(unit, not on)
        return None

    def _settle(self, node: Node, found: Relaxed, best: Best, enough: float) -> bool:
        """Step back into the set, towards the pattern's seen point. Keep that point if little is lost."""
        anchor = self.anchors.get(node.lower.tobytes())
        if anchor is None:
            return False
        near, far = np.linalg.norm(self.network(np.array([anchor, found.point])), self.norm, axis=1)
        point = anchor + (found.point - anchor) * (1 - near) / (far - near)
        value = float(self.direction @ point)
        if value <= best.value or found.value - value > LOSS * (value - enough):
            return False
        best.value, best.point, best.pattern, best.open = (
            value,
            point,
            node.lower,
            max(best.open, found.value),
        )
        return True


def _branching_unit(found: Relaxed, free: Array) -> int:
    spread = found.binaries * (1 - found.binaries)
    return int(np.argmax(np.where(free, spread * (found.blame + 1e-9), -np.inf)))
