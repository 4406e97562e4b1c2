"""Branching on units, for networks with many inputs.

Most units that an LP leaves between their two pieces cost the bound nothing. The duals of their chords
show which do, and branching on those keeps the tree small without cuts or strong branching. A compiled
search dives below each node, and shrinks the triangles as it goes. HiGHS solves the nodes of a large host.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from ...backends import Status
from ...deadline import Deadline
from ...network import Array
from ..kernels.dive_arrays import Dives, bounded
from ..run import Run
from ..search.composite import free_inputs
from ..search.local_search import LocalSearch
from ..search.triangles import Triangles
from ..tree import Nodes, Tree, join, select
from . import box_search

MAX_COPIES = 4  # with more, the trees multiply, and HiGHS's cuts win
QUICK = 8  # nodes per unit
FIRST, GROWTH = 60, 5  # the M shrink after this many nodes per unit, and as the tree grows so much
MAX_PASSES, WORTHWHILE = 6, 0.1
FEW_UNITS = 10  # so few are not worth loading the compiled search for
LARGEST, WIDEST = 1_000_000, 3  # a dense table's entries, and columns per row; past either, HiGHS is faster
MIN_DIVE, DIVE_WORK = 8, 2_000_000  # nodes, and nodes times the entries of a table
LOOKS = 8  # nodes of HiGHS between two looks for a better point
COMPILING_SHARE = 0.3  # of the time that is left
OPTIONS: dict[str, Any] = {"presolve": "off", "simplex_dual_edge_weight_strategy": 1}


def accepts(run: Run) -> bool:
    """A few copies of general networks, with too many inputs for the box search, in a small host."""
    copies = sum(len(group) for group in run.problem.binding if not group.is_convex)
    return 0 < copies <= MAX_COPIES and free_inputs(run.problem, *run.box) > 0 and not box_search.accepts(run)


def solve(run: Run) -> None:
    """Search, and start again with smaller M whenever a grown tree makes that worth a try."""
    run.method = "unit search"
    has_cutoff = run.limits.cutoff < np.inf
    local = LocalSearch.started(run, descend=not has_cutoff)
    if has_cutoff:  # a short search often settles a question before a careful one could be set up
        triangles = Triangles(run, tighten=False)
        UnitSearch(run, triangles, local).grow(run.nodes + QUICK * len(triangles.pairs) + 1)
        if run.is_over:
            return
        local.descend()
    triangles = Triangles(run)
    search, due = UnitSearch(run, triangles, local), run.nodes + FIRST * len(triangles.pairs)
    while search.grow(due + 1) and not run.is_over:
        passes, due = 0, GROWTH * run.nodes
        while passes < MAX_PASSES and triangles.shrink() >= WORTHWHILE:
            passes += 1
        if passes:
            search = UnitSearch(run, triangles, local)
            search.tree.close(run.safe_cutoff)


class UnitSearch:
    """A node holds bounds on the relaxation's columns. One that a dive left in doubt goes to HiGHS."""

    def __init__(self, run: Run, triangles: Triangles, local: LocalSearch) -> None:
        self.run, self.local, program = run, local, triangles.program
        self.integers = np.flatnonzero(program.integer)
        self.pairs, self.big_m, self.chords = triangles.pairs, triangles.big_m.copy(), triangles.chords
        self.branched = np.append(self.integers, self.pairs).astype(np.int32)
        height = len(program.rows) + 1
        width = max(1, program.width - (program.rows.lower == program.rows.upper).sum())
        is_dense = len(self.pairs) > FEW_UNITS and width <= min(WIDEST * height, LARGEST / height)
        program = bounded(program) if is_dense else program
        self.highs = run.highs(program, relaxed=True, **OPTIONS)
        self.dives: Dives | None = None
        if is_dense and self.highs.solve(run.deadline) == Status.OPTIMAL:
            with suppress(ValueError):
                self.dives = Dives(program, run.problem.objective, self.pairs, self.highs)
                self.dives.load(run.deadline.share(COMPILING_SHARE))
        self.longest_dive = max(MIN_DIVE, DIVE_WORK // (height * width))
        self.tree = Tree(lambda: run.cutoff, 1, height + width)
        root = {"lower": program.lower, "upper": program.upper, "bound": -np.inf, "is doubtful": False}
        self.tree.push({name: np.array([entry]) for name, entry in (root | {"basis": None}).items()})

    def grow(self, nodes: int) -> bool:
        """Search until the run has seen so many nodes. Return whether the tree is worth going on with."""
        self.run.search(
            self.tree, self._expand, lambda: self.run.nodes >= nodes or self.tree.closed_bound == -np.inf
        )
        return self.tree.is_open and self.tree.closed_bound > -np.inf

    def _expand(self, node: Nodes) -> Nodes:
        if self.dives is None or node["is doubtful"][0] or not self.dives.load(Deadline(0)):
            return self._by_highs(node)
        run, budget = self.run, int(np.clip(self.run.nodes // 2, MIN_DIVE, self.longest_dive))
        self.tree.close(run.safe_cutoff)  # the dive cuts away what lies above
        count, points, left = self.dives(node["lower"][0], node["upper"][0], run.safe_cutoff, budget)
        run.nodes += count - 1
        if left["is doubtful"].any():
            run.update_incumbent(points[-1])
        if len(points):
            self.local.improve(points[:, self.local.composite.columns])
        left["bound"] = np.maximum(left["bound"], node["bound"])
        return left | {"basis": np.full(len(left["bound"]), None)}

    def _by_highs(self, node: Nodes) -> Nodes:
        """Solve one node, and return its children."""
        run, highs, (lower,), (upper,) = self.run, self.highs, node["lower"], node["upper"]
        if node["basis"][0] is not None:
            highs.basis = node["basis"][0]
        highs.set_column_bounds(self.branched, lower[self.branched], upper[self.branched])
        highs.set_options(objective_bound=float(run.cutoff))
        status = highs.solve(run.deadline)
        bound = max(node["bound"][0], highs.bound)
        if status == Status.CUTOFF:
            bound = max(bound, np.nextafter(run.cutoff, np.inf))
        if status == Status.OPTIMAL and bound <= run.cutoff:
            point = highs.point.clip(lower, upper)
            node["bound"][0], node["basis"][0], node["is doubtful"][0] = bound, highs.basis, False
            if children := self._children(node, point, highs.row_duals[self.chords]):
                if run.nodes % LOOKS == 1:
                    self.local.improve(point[None, self.local.composite.columns])
                return children
            run.update_incumbent(point)
        self.tree.close(bound)
        return select(node, slice(0))

    def _children(self, node: Nodes, point: Array, duals: Array) -> Nodes | None:
        """Branch on a fractional integer, or else on the unit whose chord holds the bound down most."""
        children, fraction = join([node, node]), abs(point - point.round())[self.integers]
        if fraction.max(initial=0.0) > 1e-9:
            column = self.integers[fraction.argmax()]
            children["upper"][0, column] = np.floor(point[column])
            children["lower"][1, column] = np.ceil(point[column])
            return children
        shares = point[self.pairs] / self.big_m
        spread = np.sqrt(np.where(shares > 1e-9, shares, 0.0).prod(axis=1))
        if not spread.any():
            return None
        unit = np.argmax(spread * (abs(duals) / (1 / self.big_m).sum(axis=1) + 1e-20))
        children["upper"][[0, 1], self.pairs[unit]] = 0.0
        return select(children, np.flatnonzero((children["lower"] <= children["upper"]).all(axis=1)))
