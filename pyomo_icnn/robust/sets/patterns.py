"""Branch and bound over activation patterns: all of them, or those of a list."""

from typing import NamedTuple

import numpy as np

from ...backends import Limits, Status, session
from ...network import Array, Network
from ...progress import progress
from ...solver.tree import Tree
from ..nodes import best_first, push
from .base import TOLERANCE
from .pieces import Pieces
from .relaxation import BallRelaxation, BallSolution

GAP = 1e-7  # of a direction whose largest entry is 1, over the unit cube
LOSS = 0.3  # of its lead over what is enough, that a point may give up to save cuts
PATIENCE = 300  # nodes before the first narrowing
PROGRESS = 0.8  # narrowing goes on while a round leaves less than this share of the ranges
RECENT = 3  # patterns that won before, and are tried first


class PatternNode(NamedTuple):
    """Bounds on the binaries. `listed` holds the patterns to search within them, or is None for all."""

    lower: Array
    upper: Array
    listed: Array | None

    @classmethod
    def around(cls, patterns: Array) -> "PatternNode":
        return cls(np.min(patterns, axis=0), np.max(patterns, axis=0), patterns)

    def child(self, unit: int, on: bool) -> "PatternNode":
        if self.listed is not None:
            return PatternNode.around(self.listed[self.listed[:, unit] == on])
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[unit] = upper[unit] = on
        return PatternNode(lower, upper, None)


class Patterns:
    """What the searches of one set share: a normalised network, its LP, and the patterns worth a try."""

    def __init__(self, network: Network, norm: float, seen: Array) -> None:
        self.network, self.norm, self.lp = network, norm, BallRelaxation(network, norm)
        self.seen, first = np.unique(self.lp.patterns(seen), axis=0, return_index=True)
        self.anchors = dict(zip((pattern.tobytes() for pattern in self.seen), seen[first], strict=True))
        self.recent: list[Array] = []
        self._known = {
            pattern.tobytes(): (pattern, seen[i]) for pattern, i in zip(self.seen, first, strict=True)
        }
        self._pieces: Pieces | None = None

    def record(self, pattern: Array, point: Array) -> None:
        """Remember a pattern that has won a search."""
        others = [other for other in self.recent if (other != pattern).any()]
        self.recent = [pattern, *others][:RECENT]
        if pattern.tobytes() not in self._known:
            self._known, self._pieces = {pattern.tobytes(): (pattern, point), **self._known}, None

    def likely_maxima(self, direction: Array, floor: float) -> Array:
        """About the best point of each seen or winning pattern that may rise above `floor`, in the 2-norm."""
        if self._pieces is None:
            patterns, points = map(np.array, zip(*self._known.values(), strict=True))
            network = self.lp.formulation.network
            whole = network.pattern(points)
            whole[:, self.lp.kinks.units] = patterns
            self._pieces = Pieces(network, whole, points)
        return self._pieces.maxima(direction, floor)


class PatternSearch:
    """Maximises a direction over the points of the unit cube that a network maps into the unit ball.

    `value`, `point` and `pattern` are the best so far, and `bound` holds for what is left unsearched.
    """

    def __init__(self, shared: Patterns, direction: Array, limits: Limits, enough: float) -> None:
        self.shared, self.lp, self.direction = shared, shared.lp, direction
        self.limits, self.enough, self.nodes = limits, enough, 0
        self.value, self.bound = -np.inf, direction.clip(0).sum()
        self.point: Array | None = None
        self.pattern = np.zeros(0, bool)

    def run(self, whole: bool) -> None:
        """Search the recent winners, then the seen patterns, then, if `whole`, all the others."""
        shared = self.shared
        with session(), progress(None, "Worst case") as self._bar:
            for pattern in shared.recent:
                self._search(PatternNode.around(pattern[None]))
            if len(shared.seen) and not self._is_over:
                left = self._search(PatternNode.around(shared.seen))
                self.bound = self.bound if whole else min(self.bound, left)
            if whole:
                self._search_all()
        if self.point is not None:
            shared.record(self.pattern, self.point)

    @property
    def _is_over(self) -> bool:
        """Limits apply once there is a point."""
        spent = self.nodes >= (self.limits.nodes or np.inf) or not self.limits.deadline.left
        return self.point is not None and (
            spent or self.value > self.enough or self.bound <= self.value + GAP
        )

    def _search_all(self) -> None:
        """Where branching is slow, narrow the units' ranges to what beats the best point, and start again."""
        units = len(self.lp.kinks.units)
        root, nodes = PatternNode(np.zeros(units, bool), np.ones(units, bool), None), PATIENCE
        while not self._is_over:
            limit = self.nodes + nodes
            self.bound = min(self.bound, self._search(root, limit))
            if self._is_over or self.point is None or self.nodes < limit:
                return
            if self.lp is self.shared.lp:  # narrowing holds for this direction only
                self.lp = BallRelaxation(self.shared.network, self.shared.norm)
            self.lp.require(self.direction, self.value)
            while self._narrow(root) < PROGRESS and not self._is_over:
                pass
            nodes *= 4

    def _narrow(self, root: PatternNode) -> float:
        """Narrow each free unit once, fixing some in `root`. Return the share of their range that is left."""
        big_m = self.lp.kinks.big_m
        before = big_m[root.lower < root.upper].sum()
        self.lp.restrict(root.lower, root.upper)
        if self.lp.tighten(self._count_node) == Status.INFEASIBLE:  # nothing reaches the best value
            self.bound = self.value
        root.lower[:], root.upper[:] = big_m[:, 0] <= 0, (big_m[:, 0] <= 0) | (big_m[:, 1] > 0)
        return big_m[root.lower < root.upper].sum() / before if before else 1.0

    def _search(self, root: PatternNode, limit: float = np.inf) -> float:
        """Dive from the node with the best bound, again and again. Return a bound on what is left."""
        self.lp.aim(self.direction)
        tree = Tree(lambda: -self.value - GAP, batch=1)  # it minimises, so it holds minus the bounds
        push(tree, -np.inf, [root])
        for _, node in best_first(tree):
            while branched := self._expand(node, tree):
                bound, node, other = branched
                push(tree, -bound, [other])
            if self._is_over or (self.nodes >= limit and self.point is not None):
                break
        return -float(tree.bound)

    def _count_node(self) -> bool:
        """Return whether the search may go on."""
        self.nodes += 1
        self._bar.update()
        return not self._is_over

    def _expand(self, node: PatternNode, tree: Tree) -> tuple[float, PatternNode, PatternNode] | None:
        """Close a node, or return its bound and its children, the likelier first."""
        self.lp.restrict(node.lower, node.upper)
        self._count_node()
        free, norm = node.lower < node.upper, self.shared.norm
        is_leaf = not free.any()
        while found := self.lp.solve(self.value + GAP):
            true = self.shared.network.logits(found.point)[0]
            if np.linalg.norm(true, norm) <= 1 + TOLERANCE / 2 and (is_leaf or node.listed is None):
                self.value, self.point = found.value, found.point
                self.pattern = np.where(free, self.lp.patterns(found.point[None])[0], node.lower)
                return None
            settled = is_leaf and found.value > self.enough and self._settle(node, found)
            # Cut while the ball, and not the network, is what the LP gets most wrong.
            wrong = 0.0 if is_leaf else max(0.1 * float(np.linalg.norm(true - found.outputs)), TOLERANCE / 4)
            if not settled and self.lp.cut(wrong):
                continue
            if is_leaf:
                tree.close(-found.value)
                return None
            unit = _branching_unit(found, free)
            on = bool(found.binaries[unit] > 0.5)
            return found.value, node.child(unit, on), node.child(unit, not on)
        return None

    def _settle(self, node: PatternNode, found: BallSolution) -> bool:
        """Step back into the set, towards the pattern's seen point. Keep that point if little is lost."""
        anchor = self.shared.anchors.get(node.lower.tobytes())
        if anchor is None:
            return False
        near, far = np.linalg.norm(self.shared.network([anchor, found.point]), self.shared.norm, axis=1)
        point = anchor + (found.point - anchor) * (1 - near) / (far - near)
        value = float(self.direction @ point)
        if value <= self.value or found.value - value > LOSS * (value - self.enough):
            return False
        self.value, self.point, self.pattern = value, point, node.lower.copy()
        return True


def _branching_unit(found: BallSolution, free: Array) -> int:
    spread = found.binaries * (1 - found.binaries)
    return int(np.argmax(np.where(free, spread * (found.scores + 1e-9), -np.inf)))
