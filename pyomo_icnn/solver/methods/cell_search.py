"""Splitting the box at thresholds, for large tree ensembles in a small host.

The LP of many trees is weak and slow to solve by simplex. But it tightens and shrinks quickly as the box
does, and a first-order method needs only some dozens of cheap steps from a node's multipliers to those of
its children. The search is depth-first, as each node holds its own LP.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...backends import Limits, Program, Rows, minimize
from ...network import Affine, Array
from ...network.jumps import forests
from .. import kernels
from ..run import Run
from ..search.boxes import cut_slabs, least_over
from ..search.cell_lp import CellLP, cell_lp

MIN_LEAVES = 600  # fewer are not worth loading a kernel for
MAX_COLUMNS, MAX_ROWS, MAX_COPIES = 64, 100, 64
ROOT_PERIODS, PERIODS = (30, 100), (2, 20)  # the fewest and the most, of the kernel's iterations
PENALTY, SWEEPS = 1e3, 4
EARLY, DESCENT_PERIOD = 40, 8  # a descent starts at each early node, and then at every so many
RESTART_PERIOD = 24
FEASIBLE, BROKEN = 1e-9, 1e-7  # a row's value


def accepts(run: Run) -> bool:
    """Many leaves in all, and few columns and rows."""
    problem, (lower, upper) = run.problem, run.box
    if (
        not problem.has_jumps
        or len(problem.host.rows) > MAX_ROWS
        or sum(map(len, problem.binding)) > MAX_COPIES
    ):
        return False
    leaves = sum(
        len(group) * x.ensemble.n_leaves for group in problem.binding for x in forests(group.network)
    )
    is_small = 0 < ((lower < upper) & ~problem.is_result).sum() <= MAX_COLUMNS and (lower <= upper).all()
    return bool(leaves >= MIN_LEAVES and is_small and run.structure(_root) is not None)


def solve(run: Run) -> None:
    """Search until the gap closes."""
    if (found := run.structure(_root)) is None:
        return
    (root, columns), patience = found, run.deadline.share(0.5)  # for the first compilation
    relax = kernels.load("leaves", "relax", (root, root.steps(), 0.0, 0, 0), patience)
    descend = kernels.load("leaves", "descend", (root, root.column_starts, 0.0, 0), patience)
    if relax and descend:
        run.method = "cell search"
        CellSearch(run, columns, relax, descend).search(root)


def _root(run: Run) -> tuple[CellLP, Array] | None:
    return cell_lp(run.problem, *run.box)


class CellSearch:
    """`columns` are the host's columns that the LPs call x. The two functions are the kernels."""

    def __init__(
        self, run: Run, columns: Array, relax: Callable[..., Any], descend: Callable[..., Any]
    ) -> None:
        self.run, self.columns, self.relax, self.descend = run, columns, relax, descend
        self.closed_bound = np.inf
        self.tried: set[bytes] = set()

    def search(self, root: CellLP) -> None:
        """Each waiting node is its bound, its parent's LP, and the sides of thresholds that it keeps to."""
        run = self.run
        waiting, restarts = self._children(root, -np.inf, ROOT_PERIODS), 0
        while True:
            run.update_dual_bound(min([self.closed_bound, *(node[0] for node in waiting)]))
            if not waiting or run.is_over:
                return
            if run.nodes > RESTART_PERIOD * (restarts + 1):  # a dive may be long, and in a poor region
                restarts += 1
                self._look_for_point(root, anywhere=True)
            bound, parent, to_left, to_right = waiting.pop()
            if bound > run.cutoff:
                self._close(bound)
            else:
                waiting += self._children(parent.narrowed(to_left, to_right), bound, PERIODS)

    def _children(self, lp: CellLP, bound: float, periods: tuple[int, int]) -> list[tuple[Any, ...]]:
        """Bound a node and split it. The more promising child comes last."""
        run = self.run
        run.nodes += 1
        if not len(lp.b):
            self._close(self._solve_cell(lp, lp.column_starts[:-1]))
            return []
        self._close(run.safe_cutoff)  # the bound on what that cuts from the box
        if (box := _feasible_box(lp, run.safe_cutoff)) is None:
            return []
        own, on_left, on_right = self.relax(lp, lp.steps(), run.cutoff, *periods)
        if (bound := max(bound, own)) <= run.cutoff and (run.nodes < EARLY or not run.nodes % DESCENT_PERIOD):
            self._look_for_point(lp)
        if bound > run.cutoff:
            self._close(bound)
            return []
        on_left, on_right = on_left + own, on_right + own
        to_right, to_left = on_left > run.cutoff, on_right > run.cutoff
        self._close(min(on_left[to_right].min(initial=np.inf), on_right[to_left].min(initial=np.inf)))
        to_right, to_left = (
            to_right | (lp.below < box[0][lp.column]),
            to_left | (lp.above > box[1][lp.column]),
        )
        if (to_left & to_right).any():
            return []
        if (is_free := ~(to_left | to_right)).sum() < 0.7 * len(is_free):
            return [(bound, lp, to_left, to_right)]
        k, each = _branching_threshold(lp, is_free), np.arange(len(is_free))
        alike = lp.column == lp.column[k]
        left = max(bound, on_left[k]), lp, to_left | (alike & (each >= k)), to_right
        right = max(bound, on_right[k]), lp, to_left, to_right | (alike & (each <= k))
        return [left, right] if lp.b[k] > 0.5 else [right, left]

    def _close(self, bound: float) -> None:
        self.closed_bound = min(self.closed_bound, bound)

    def _look_for_point(self, lp: CellLP, *, anywhere: bool = False) -> None:
        """Round the LP's point, or draw one with its shares as the odds, and descend from there."""
        rng = self.run.rng
        passed = lp.b > (rng.random(len(lp.lower))[lp.column] if anywhere else rng.uniform(0.3, 0.7))
        cells = lp.column_starts[:-1] + np.bincount(lp.column[passed], minlength=len(lp.lower))
        values = self.descend(lp, cells, PENALTY, SWEEPS)
        is_better = values[0] < self.run.cutoff and (values[1:] <= FEASIBLE).all()
        if is_better and (key := np.array(lp.cell_box(cells)).tobytes()) not in self.tried:
            self.tried.add(key)
            self._solve_cell(lp, cells)

    def _solve_cell(self, lp: CellLP, cells: Array) -> float:
        """Offer the best point of a cell, and return a bound on it."""
        run, box, functions = self.run, lp.cell_box(cells), Affine.dense(lp.slopes, lp.tree_sums(cells))
        least = functions.interval(*box)[0]
        if least[0] > run.cutoff or (least[1:] > BROKEN).any():
            return least[0] if (least[1:] <= BROKEN).all() else np.inf
        rows = Rows.between(-np.inf, functions[np.arange(1, len(functions))], 0)
        program = Program(rows, *box, run.problem.host.integer[self.columns])
        limits = Limits(run.deadline, rel_gap=0.0)
        outcome = minimize(program, functions[np.array([0])], limits, is_scaled=True, **run.options())
        if outcome.point is not None:
            point = np.clip(0.0, *run.box)
            point[self.columns] = outcome.point.clip(*box)
            run.update_incumbent(point)
        return outcome.bound


def _feasible_box(lp: CellLP, cutoff: float) -> tuple[Array, Array] | None:
    """The box in which each row and the cutoff can be met with the trees at their least, if there is one.

    The columns that have no thresholds take their new bounds at once.
    """
    least, scored = lp.constants.copy(), lp.values.shape[1]
    least[:scored] += lp.jumps.clip(max=0).sum(axis=0)
    least[:scored] += np.minimum.reduceat(lp.values, lp.tree_starts[:-1]).sum(axis=0) if len(lp.y) else 0
    ceilings = np.append(cutoff, np.full(len(least) - 1, BROKEN)) - least
    box = {"lower": lp.lower[None], "upper": lp.upper[None], "bound": np.zeros(1)}
    is_other = np.diff(lp.column_starts) == 0
    for _ in range(1 + is_other.any()):
        cut_slabs(box, lp.slopes[None], ceilings[None], np.zeros(len(is_other), bool))
        (lower,), (upper,) = box["lower"], box["upper"]
        if box["bound"][0] == np.inf or (least_over(lp.slopes, lower, upper) > ceilings).any():
            return None
    lp.lower[is_other], lp.upper[is_other] = lower[is_other], upper[is_other]
    return lower, upper


def _branching_threshold(lp: CellLP, is_free: Array) -> int:
    """The middle of the column whose fractional binaries have the largest multipliers."""
    pressure = np.bincount(lp.cut, lp.mu, len(lp.b)) + abs(lp.jumps) @ lp.pi[: lp.jumps.shape[1]] * 0.1
    scores = (pressure + 1e-3 * pressure.mean() + 1e-12) * (lp.b * (1 - lp.b) + 0.01) * is_free
    j = np.bincount(lp.column, scores).argmax()
    first, totals = lp.column_starts[j], scores[lp.column_starts[j] : lp.column_starts[j + 1]].cumsum()
    return int(first + np.searchsorted(totals, totals[-1] / 2))
