"""Branching on units, for networks with many inputs.

Most units that an LP leaves between their two pieces cost the bound nothing. The duals of their chords
show which do, and branching on those keeps the tree small without cuts or strong branching.
"""

import numpy as np

from ...backends import Status
from ...network import Array
from ..run import Run
from ..search.composite import free_inputs
from ..search.local_search import LocalSearch
from ..search.tableaux import Solved, Tableaux
from ..search.triangles import Triangles
from ..tree import Nodes, Tree, join, select
from . import box_search

MAX_COPIES = 4  # with more, the trees multiply, and HiGHS's cuts win
FIRST, GROWTH = 60, 5  # the M shrink after this many nodes per unit, and as the tree grows so much
MAX_PASSES, WORTHWHILE = 6, 0.1
MIN_BATCH, BATCH, BATCH_ENTRIES = 16, 128, 1_000_000
LARGEST, WIDEST = 250_000, 1.6  # a tableau's entries, and columns per row; past either, HiGHS is faster
OPTIONS = {"presolve": "off", "simplex_dual_edge_weight_strategy": 1}


def accepts(run: Run) -> bool:
    """A few copies of general networks, with too many inputs for the box search, in a small host."""
    copies = sum(len(group) for group in run.problem.binding if not group.is_convex)
    return 0 < copies <= MAX_COPIES and free_inputs(run.problem, *run.box) > 0 and not box_search.accepts(run)


def solve(run: Run) -> None:
    """Search, and start again with smaller M whenever a grown tree makes that worth a try."""
    run.method = "unit search"
    local = LocalSearch.started(run, descend=True)
    try:
        triangles = Triangles(run)
    except TimeoutError:
        return
    search, due = UnitSearch(run, triangles, local), run.nodes + FIRST * len(triangles.pairs)
    while search.grow(due + 1) and not run.is_over:
        passes, due = 0, GROWTH * run.nodes
        while passes < MAX_PASSES and triangles.shrink() >= WORTHWHILE:
            passes += 1
        if passes:
            search = UnitSearch(run, triangles, local)
            search.tree.close(run.safe_cutoff)


class UnitSearch:
    """A node holds bounds on the `branched` columns: the host's integers, then the units' pairs."""

    def __init__(self, run: Run, triangles: Triangles, local: LocalSearch) -> None:
        self.run, self.local, program = run, local, triangles.program
        self.integers = np.flatnonzero(program.integer)
        self.pairs, self.big_m = triangles.pairs, triangles.big_m.copy()
        self.branched = np.append(self.integers, self.pairs).astype(np.int32)
        self.chords = triangles.chords
        self.highs = run.highs(program, relaxed=True, **OPTIONS)
        self.tableaux: Tableaux | None = None
        height = len(program.rows) + 1
        width = max(1, len(program.lower) - (program.rows.lower == program.rows.upper).sum())
        if (
            width <= min(WIDEST * height, LARGEST / height)
            and self.highs.solve(run.deadline) == Status.OPTIMAL
        ):
            self.tableaux = Tableaux(program, run.problem.objective, self.highs.basis_masks(), self.branched)
        batch = int(np.clip(BATCH_ENTRIES / (height * width), 4, BATCH))
        self.tree = Tree(lambda: run.cutoff, batch, 4 * height * width if self.tableaux else height + width)
        root = {"lower": program.lower[None, self.branched], "upper": program.upper[None, self.branched]}
        start = self.tableaux and self.tableaux.root
        self.tree.push(root | {"bound": np.full(1, -np.inf), "start": np.full(1, start)})

    def grow(self, nodes: int) -> bool:
        """Search until the run has seen so many nodes. Return whether the tree is worth going on with."""
        self.run.search(
            self.tree, self._expand, lambda: self.run.nodes >= nodes or self.tree.closed_bound == -np.inf
        )
        return self.tree.is_open and self.tree.closed_bound > -np.inf

    def _expand(self, nodes: Nodes) -> Nodes:
        run, tree = self.run, self.tree
        solved, scores = self._solved(nodes)
        nodes["bound"], nodes["start"] = np.maximum(nodes["bound"], solved.bound), solved.start
        alive = tree.survive(nodes["bound"]) & (solved.bound > -np.inf)
        for index in np.flatnonzero(alive & ~scores.any(axis=1)):
            if nodes["bound"][index] <= run.cutoff:
                run.update_incumbent(solved.point[index])
        if alive.any():
            self.local.improve(solved.point[alive][:, self.local.composite.columns])
        alive &= scores.any(axis=1)
        tree.close(nodes["bound"][~alive])
        return self._children(select(nodes, alive), scores[alive], solved.point[alive])

    def _solved(self, nodes: Nodes) -> tuple[Solved, Array]:
        """The LPs and their scores. HiGHS takes the nodes that the tableaux neither close nor can split."""
        count, ends = len(nodes["bound"]), (nodes["lower"], nodes["upper"])
        if self.tableaux is None:
            blank = np.zeros((count, self.highs.width)), np.zeros((count, self.highs.height))
            solved, doubtful = Solved(np.zeros(count), *blank, nodes["start"]), np.ones(count, bool)
        else:
            solved = self.tableaux(nodes["start"], *ends, self.run.cutoff)
            scores = self._scores(nodes, solved)
            can_branch = solved.start.astype(bool) & scores.any(axis=1)
            doubtful = (solved.bound <= self.run.cutoff) & (solved.bound < np.inf)
            doubtful &= ~can_branch | (solved.bound == -np.inf)
            if not doubtful.any():
                return solved, scores
        for index in np.flatnonzero(doubtful).tolist():
            solved.bound[index] = self._by_highs(solved, index, ends[0][index], ends[1][index])
        return solved, self._scores(nodes, solved)

    def _by_highs(self, solved: Solved, index: int, lower: Array, upper: Array) -> float:
        """Fill in one node's entries, and return its bound."""
        highs, cutoff = self.highs, self.run.cutoff
        if self.tableaux is None and solved.start[index] is not None:
            highs.basis = solved.start[index]
        highs.set_column_bounds(self.branched, lower, upper)
        highs.set_options(objective_bound=float(cutoff))
        status = highs.solve(self.run.deadline)
        if status == Status.CUTOFF:
            return max(highs.value, np.nextafter(cutoff, np.inf))
        if status != Status.OPTIMAL:
            return np.inf if status == Status.INFEASIBLE else -np.inf
        solved.point[index], solved.duals[index] = highs.point, highs.row_duals
        solved.start[index] = self.tableaux.root if self.tableaux else highs.basis
        return highs.value

    def _scores(self, nodes: Nodes, solved: Solved) -> Array:
        """The gain to expect from each branching: the host's integers, which go first, then the units."""
        at = solved.point[:, self.branched].clip(nodes["lower"], nodes["upper"])
        fraction = abs(at - at.round())[:, : len(self.integers)]
        shares = at[:, len(self.integers) :].reshape(len(at), -1, 2) / self.big_m
        spread = np.where(shares > 1e-9, shares, 0.0).prod(axis=2)
        worth = abs(solved.duals[:, self.chords]) / (1 / self.big_m).sum(axis=1)
        return np.hstack([1e30 * fraction * (fraction > 1e-9), spread * (worth + 1e-20)])

    def _children(self, nodes: Nodes, scores: Array, points: Array) -> Nodes:
        """A small batch costs nearly as much as a larger one, so its nodes split more than once."""
        n = len(self.integers)
        nodes = nodes | {"scores": scores, "below": np.floor(points[:, self.integers])}
        while count := len(nodes["bound"]):
            best, children = nodes["scores"].argmax(axis=1), join([nodes, nodes])
            whole, units = np.flatnonzero(best < n), np.flatnonzero(best >= n)
            children["upper"][whole, best[whole]] = nodes["below"][whole, best[whole]]
            children["lower"][whole + count, best[whole]] = nodes["below"][whole, best[whole]] + 1
            for side in (0, 1):
                children["upper"][units + side * count, 2 * best[units] - n + side] = 0.0
            children["scores"][np.arange(2 * count), np.tile(best, 2)] = 0.0
            nodes = select(children, np.flatnonzero((children["lower"] <= children["upper"]).all(axis=1)))
            if self.tree.is_open or 2 * count >= MIN_BATCH or not nodes["scores"].any(axis=1).all():
                break
        return {name: array for name, array in nodes.items() if name not in ("scores", "below")}
