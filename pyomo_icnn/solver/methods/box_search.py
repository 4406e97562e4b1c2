"""Branching on the input box, for networks with few inputs.

Each box gets backward linear bounds, then the LP of the host under those planes. Once few units are
open, they are split instead, which ends the search at kinks that no box can isolate.
"""

import numpy as np

from ...network import Array, Bounds, Relaxation
from ..run import Run
from ..search.composite import free_inputs
from ..search.local_search import LocalSearch
from ..search.node_lps import SLACK, HostLP, batched_simplex
from ..tree import Nodes, Tree, join, select

FEW_INPUTS, DEEP_INPUTS = 5, 9  # the second, if there are many units for each
UNITS_PER_INPUT = 8
MAX_WAIT = 16  # batches between two local searches
MIN_BATCH, BATCH = 32, 256
BATCH_WORK = 2e9  # multiplications, so that a batch of a large network does not outlast a time limit
CONVEX_SHARE = 0.3  # the tangents already follow the kinks of convex units, so those count less
PAIRS, MAX_TANGENTS = 2, 16  # of opposite points per function, and of planes in all
SPREAD = 0.7  # how far out in the box those points are
FEW_UNITS = 12
SMALL_TABLE = 4000  # entries in the simplex table of one box
MAX_LEAVES = 2000


def accepts(run: Run) -> bool:
    """General networks with few free inputs in all, in a small host."""
    if run.problem.is_convex:
        return False
    units = sum(len(group) * group.network.n_units for group in run.problem.binding)
    return (
        0 < free_inputs(run.problem, *run.box) <= max(FEW_INPUTS, min(DEEP_INPUTS, units / UNITS_PER_INPUT))
    )


def solve(run: Run) -> None:
    """Search the box."""
    BoxSearch(run, LocalSearch.started(run, descend=False)).search()


class BoxSearch:
    def __init__(self, run: Run, local: LocalSearch) -> None:
        composite = local.composite
        self.run, self.local, self.composite, self.network = run, local, composite, composite.network
        self.leaves = 0
        width, rows = len(composite.lower), composite.network.n_logits + 2 * len(composite.static)
        small = (rows + 2 * width) * width <= SMALL_TABLE and np.isfinite(
            composite.upper - composite.lower
        ).all()
        self.host = None if small else HostLP(run, composite)
        self._objective_varies = bool(self.network.output.varies[0])
        work = self.network.n_units * self.network.pieces[0].weight.nnz + 1
        self.tree = Tree(lambda: run.cutoff, int(np.clip(BATCH_WORK / work, 4, BATCH)))

    def search(self) -> None:
        n = self.composite.n
        root = Bounds(self.network, self.composite.lower[:n], self.composite.upper[:n])
        self.run.method = "box search"
        box = {
            "lower": self.composite.lower,
            "upper": self.composite.upper,
            "low": root.low,
            "high": root.high,
        }
        node = box | {"sign": np.zeros(len(root.low), np.int8), "bound": np.array(-np.inf)}
        self.tree.push({name: array[None].copy() for name, array in node.items()})
        self.run.search(self.tree, self._expand, lambda: self.leaves > MAX_LEAVES or self._is_unbounded)
        if self.run.incumbent is not None:  # from within the gap to a vertex
            self.local.polish(self.run.incumbent[self.composite.columns])

    @property
    def _is_unbounded(self) -> bool:
        return self.run.nodes > 0 and self.run.dual_bound == -np.inf

    def _expand(self, nodes: Nodes) -> Nodes:
        composite, tree, n = self.composite, self.tree, self.composite.n
        lower, upper = nodes["lower"], nodes["upper"]
        relaxation = Relaxation(
            self.network, lower[:, :n], upper[:, :n], (nodes["low"], nodes["high"]), attribute=True
        )
        parts = self._planes(relaxation, nodes["sign"]), self._tangents(relaxation)
        slopes, constants = (np.concatenate(pair, axis=1) for pair in zip(*parts, strict=True))
        bounds, U, weights = (self.host or batched_simplex)(slopes, constants, lower, upper)
        nodes["bound"] = np.maximum(nodes["bound"], bounds)
        tree.close(self.run.safe_cutoff)  # the tangents cut away what is above
        alive = np.flatnonzero(tree.survive(nodes["bound"]))
        if not len(alive):
            return select(nodes, alive)
        nodes, U, weights = select(nodes, alive), U[alive], weights[alive]
        values = composite(U)
        excess = values[:, 1:].clip(0)
        fraction = abs(U - U.round()) * composite.integer
        feasible = (excess <= 2 * SLACK).all(axis=1) & (fraction <= 1e-9).all(axis=1)
        duals = weights[:, : values.shape[1]]
        self._consider(U, values[:, 0] + np.vecdot(excess, 2 * duals[:, 1:] + 1e-3), feasible)
        # Split to tighten the objective, the rows that bind, and the rows that the point really breaks.
        duals[:, 1:] += np.where(excess > 2 * SLACK, 0.1 * duals.max(axis=1, keepdims=True), 0.0)
        unit_scores, input_scores = self._scores(relaxation, duals, alive)
        if self.host is None:
            tree.close(self.run.safe_cutoff)  # and so does this, under a new best point
            self._shrink(nodes, slopes[alive], constants[alive], weights)
        keep: Array = tree.survive(nodes["bound"])
        return self._branch(
            select(nodes, keep), U[keep], fraction[keep], unit_scores[keep], input_scores[keep]
        )

    def _consider(self, U: Array, merit: Array, feasible: Array) -> None:
        """Look for a better point among these, or near the best of them."""
        better = feasible & (merit < self.run.cutoff)
        if better.any():
            self.run.update_incumbent(self.composite.point(U[np.argmin(np.where(better, merit, np.inf))]))
        if not feasible[np.argmin(merit)]:
            self.local.now_and_then(U[np.argmin(merit)], MAX_WAIT)

    def _close_leaves(self, nodes: Nodes, leaves: Array) -> None:
        """A node with no unstable unit lies in one linear region, which HiGHS solves exactly."""
        for index in np.flatnonzero(leaves):
            bound = nodes["bound"][index]
            if bound <= self.run.cutoff:
                self.leaves += 1
                bound = max(bound, self.local.solve_pattern(nodes["high"][index] > -nodes["low"][index])[0])
            self.tree.close(bound)

    def _planes(self, relaxation: Relaxation, sign: Array) -> tuple[Array, Array]:
        """Planes under F, then under the split units' constraints, then the static rows if they are dense."""
        composite, network, n = self.composite, self.network, self.composite.n
        boxes, count = len(sign), network.n_logits
        split_boxes, split = np.nonzero(sign)
        slots = count + np.arange(len(split)) - np.searchsorted(split_boxes, split_boxes)
        end = slots.max(initial=count - 1) + 1
        static = composite.dense_static if self.host is None else (composite.linear[:0], np.zeros(0))
        slopes = np.zeros((boxes, end + len(static[1]), len(composite.lower)))
        constants = np.full(slopes.shape[:2], -1.0)
        under = relaxation.planes(np.tile(np.eye(count), (boxes, 1)), np.arange(boxes).repeat(count))
        slopes[:, :count] = composite.linear
        slopes[:, :count, :n] += under[0].reshape(boxes, count, n)
        constants[:, :count] = under[1].reshape(boxes, count)
        slopes[:, end:], constants[:, end:] = static
        for index, span in enumerate(network.unit_spans if len(split) else ()):
            here = (split >= span.start) & (split < span.stop)
            if here.any():
                at, units = split_boxes[here], split[here]
                weights = np.zeros((len(at), span.stop - span.start))
                weights[np.arange(len(at)), units - span.start] = -sign[at, units]
                slopes[at, slots[here], :n], constants[at, slots[here]] = relaxation.pre_activation_planes(
                    index, weights, at
                )
        return slopes, constants

    def _tangents(self, relaxation: Relaxation) -> tuple[Array, Array]:
        """More planes under F, from points around each box: no one plane follows a valley's two sides."""
        n, linear, (boxes, count) = (
            self.composite.n,
            self.composite.linear,
            (len(relaxation.centre), self.network.n_logits),
        )
        first = 0 if self.run.safe_cutoff < np.inf and self._objective_varies else 1
        rows = np.tile(np.arange(first, count), 2 * min(PAIRS, MAX_TANGENTS // (2 * count)))
        steps = self.run.rng.choice([-SPREAD, SPREAD], (len(rows) // 2, n))
        at = relaxation.centre[:, None] + np.vstack([steps, -steps]) * relaxation.radius[:, None]
        weights = np.tile(np.eye(count)[rows], (boxes, 1))
        under, constants = relaxation.planes(weights, np.arange(boxes).repeat(len(rows)), at.reshape(-1, n))
        slopes = np.tile(linear[rows], (boxes, 1, 1))
        slopes[:, :, :n] += under.reshape(boxes, len(rows), n)
        return slopes, constants.reshape(boxes, len(rows)) - np.where(rows == 0, self.run.safe_cutoff, 0.0)

    def _scores(self, relaxation: Relaxation, weights: Array, boxes: Array) -> tuple[Array, Array]:
        """How much of the looseness of `weights @ F` is due to each unit, and to each input's width."""
        network = self.network
        low, high = relaxation.low[boxes], relaxation.high[boxes]
        looseness = np.zeros(low.shape)

        def share(index: int, total: Array) -> Array:
            lines = relaxation.lines[index].of(boxes)
            looseness[:, network.unit_spans[index]] = (
                np.maximum(-total, CONVEX_SHARE * total) * lines.extra_intercept
            )
            return total * (lines.slope + lines.extra_slope)

        terms: dict[int, Array] = {}
        network.pull_back(terms, network.batched_output.pull_back(weights, terms), share)
        looseness += 1e-6 * looseness.max(initial=1e-200) * ((low < 0) & (high > 0))
        return looseness, np.einsum("bu,bun->bn", looseness, relaxation.input_shares[boxes])

    def _shrink(self, nodes: Nodes, slopes: Array, constants: Array, weights: Array) -> None:
        """Cut from each box the slabs that break one plane, or on which the bound passes the cutoff."""
        lower, upper, limit = nodes["lower"], nodes["upper"], self.run.safe_cutoff
        slopes[:, 0], constants[:, 0] = (
            np.einsum("bp,bpc->bc", weights, slopes),
            np.vecdot(weights, constants),
        )
        room = SLACK - constants - np.minimum(slopes * lower[:, None], slopes * upper[:, None]).sum(axis=2)
        room[:, 0] += np.where(weights[:, 0] > 0, limit + SLACK * weights[:, 1:].sum(axis=1), np.inf)
        with np.errstate(divide="ignore", over="ignore"):
            reach = np.maximum(room, 1e-300)[:, :, None] / abs(slopes)
        nodes["upper"] = np.minimum(upper, lower + np.where(slopes > 0, reach, np.inf).min(axis=1))
        nodes["lower"] = np.maximum(lower, upper - np.where(slopes < 0, reach, np.inf).min(axis=1))
        integer = self.composite.integer
        nodes["lower"][:, integer] = np.ceil(nodes["lower"][:, integer] - 1e-6)
        nodes["upper"][:, integer] = np.floor(nodes["upper"][:, integer] + 1e-6)
        nodes["bound"][(nodes["lower"] > nodes["upper"]).any(axis=1)] = np.inf

    def _branch(
        self, nodes: Nodes, U: Array, fraction: Array, unit_scores: Array, input_scores: Array
    ) -> Nodes:
        n, integer = self.composite.n, self.composite.integer
        n_open: Array = ((nodes["low"] < 0) & (nodes["high"] > 0)).sum(axis=1)
        widths = (nodes["upper"] - nodes["lower"])[:, :n]
        input_scores = (input_scores + 1e-300) * (
            widths > 1e-9 * (self.composite.upper - self.composite.lower)[:n]
        )
        by_integer = np.asarray(fraction.max(axis=1, initial=0.0) > 1e-9)
        leaves: Array = (n_open == 0) & ~by_integer
        few: Array = (n_open + (nodes["sign"] != 0).sum(axis=1) <= FEW_UNITS) | ~input_scores.any(axis=1)
        by_unit: Array = few & ~leaves & ~by_integer
        by_box: Array = ~by_unit & ~leaves
        self._close_leaves(nodes, leaves)
        boxes, scores = select(nodes, by_box), input_scores[by_box]
        column = np.where(by_integer, fraction.argmax(axis=1), input_scores.argmax(axis=1))[by_box]
        each = np.arange(len(column))
        at = np.where(by_integer[by_box], U[by_box][each, column], np.nan)
        halves = self._halves(boxes, column, at)
        # A small batch costs as much as a larger one, so split further at once.
        while 0 < len(halves["bound"]) <= MIN_BATCH // 2 and not integer.any():
            scores[np.arange(len(column)), column] /= 2
            scores = np.vstack([scores, scores])
            column = scores.argmax(axis=1)
            halves = self._halves(halves, column, np.full(len(column), np.nan))
        if not by_unit.any():
            return halves
        return join([halves, _split_units(select(nodes, by_unit), unit_scores[by_unit].argmax(axis=1))])

    def _halves(self, boxes: Nodes, column: Array, at: Array) -> Nodes:
        """Split each box across a column: at a value, or in the middle where that is NaN."""
        each, whole = np.arange(len(column)), self.composite.integer[column]
        low, high = boxes["lower"][each, column], boxes["upper"][each, column]
        at = np.where(np.isnan(at), low / 2 + high / 2, at.clip(low, high))
        halves = join([boxes, boxes])
        halves["upper"][each, column] = np.where(whole, np.floor(at), at)
        halves["lower"][each + len(each), column] = np.where(whole, np.floor(at) + 1, at)
        return (
            select(halves, np.flatnonzero((halves["lower"] <= halves["upper"]).all(axis=1)))
            if whole.any()
            else halves
        )


def _split_units(nodes: Nodes, units: Array) -> Nodes:
    """Two children per node: one with its unit on, and one with it off."""
    children, rows = join([nodes, nodes]), np.arange(len(units))
    children["low"][rows, units] = children["high"][rows + len(rows), units] = 0.0
    children["sign"][rows, units], children["sign"][rows + len(rows), units] = 1, -1
    return children
