"""Branching on the input box, for piecewise-linear networks with few inputs.

The networks are joined into a composite: minimise F[0](u) subject to F[1:](u) <= 0. For a batch of boxes,

1. backward linear relaxation gives planes under each function of F;
2. the LP over those planes gives each box a dual bound, a point, and the planes' duals;
3. the points that pass a forward pass may become the incumbent;
4. each box loses the slabs that are infeasible or cost more than the cutoff;
5. it is halved along the input that loosens the relaxation most, with the duals as weights.

Once few units are unstable, a node is split on the phase of a unit instead. That ends the search at kinks,
which no box can isolate. A node without unstable units lies in one linear region, and is one LP.
"""

import numpy as np

from ...network import Array, Bounds, Relaxation
from ..presolve import eliminate
from ..problem import HostProblem
from ..run import Run
from ..search.boxes import cut_slabs, is_whole, split
from ..search.composite import free_inputs, is_small
from ..search.local_search import LocalSearch
from ..search.node_lps import SLACK, HostLP, batched_simplex, suits_tables
from ..search.pacing import Pacing
from ..search.tables import places
from ..tree import Nodes, Tree, join, select

FEW_INPUTS, DEEP_INPUTS = 5, 9  # the second, if there are many units for each
UNITS_PER_INPUT = 20
MAX_WAIT = 16  # batches between two local searches
MIN_BATCH, BATCH = 17, 256
BATCH_WORK = 2e9  # multiplications, so that a batch of a large network does not outlast a time limit
CONVEX_SHARE = 0.3  # the tangents already follow the kinks of convex units, so those count less
PAIRS, MAX_TANGENTS = 2, 16  # of opposite points per function, and of planes in all
SPREAD = 0.7  # how far out in the box those points are
FEW_UNITS = 12  # unstable or split; with no more, a node is split on a unit
MAX_LEAVES = 2000  # after so many regions' LPs, another method does better


def accepts(run: Run) -> bool:
    """General networks with few degrees of freedom in all, in a small host."""
    return not run.problem.is_convex and run.structure(_searchable) is not None


def solve(run: Run) -> None:
    """Search the box."""
    BoxSearch(run, LocalSearch.started(run, descend=False, problem=run.structure(_searchable))).search()


def _searchable(run: Run) -> HostProblem | None:
    """The problem, if it has few inputs; or else with the columns that equalities define eliminated."""
    problem = run.problem
    units = sum(len(group) * group.network.n_units for group in problem.binding)
    most = max(FEW_INPUTS, min(DEEP_INPUTS, units / UNITS_PER_INPUT))
    if 0 < free_inputs(problem, *run.box) <= most:
        return problem
    if problem.is_smooth or not is_small(problem, *run.box):
        return None
    problem = eliminate(problem, *run.box)
    return problem if 0 < free_inputs(problem, *run.box) <= most else None


class BoxSearch:
    """The tree over a composite.

    A node has a box, `lower` and `upper`; bounds on the pre-activations, `low` and `high`; and a `phase` for
    each unit, which is 1 or -1 if the node was split on that unit being on or off, and otherwise 0.
    """

    def __init__(self, run: Run, local: LocalSearch) -> None:
        composite = local.composite
        self.run, self.local, self.composite, self.network = run, local, composite, composite.network
        self.leaves, self.pacing = 0, Pacing(run, MAX_WAIT)
        self.host = None if suits_tables(composite, self.network.n_logits) else HostLP(run, composite)
        self._objective_varies = bool(self.network.output.varies[0])
        work = self.network.n_units * self.network.pieces[0].weight.nnz + 1
        self.tree = Tree(lambda: run.cutoff, int(np.clip(BATCH_WORK / work, 4, BATCH)))

    def search(self) -> None:
        """Search until the gap closes, or another method should go on."""
        run, composite, n = self.run, self.composite, self.composite.n
        run.method, bounds = "box search", Bounds(self.network, composite.lower[:n], composite.upper[:n])
        root = {"lower": composite.lower, "upper": composite.upper, "low": bounds.low, "high": bounds.high}
        root |= {"phase": np.zeros(len(bounds.low), np.int8), "bound": np.array(-np.inf)}
        self.tree.push({name: array[None].copy() for name, array in root.items()})
        run.search(self.tree, self._expand, lambda: self.leaves > MAX_LEAVES or run.dual_bound == -np.inf)
        if run.incumbent is not None:  # it is within the gap of the optimum, which lies at a vertex
            self.local.polish(run.incumbent[composite.columns])

    def _expand(self, nodes: Nodes) -> Nodes:
        """Bound a batch of nodes, and return the children of those that stay open."""
        tree, n, lower, upper = self.tree, self.composite.n, nodes["lower"], nodes["upper"]
        known = nodes["low"], nodes["high"]
        relaxation = Relaxation(self.network, lower[:, :n], upper[:, :n], known, attribute=True)
        parts = self._planes(relaxation, nodes["phase"]), self._tangents(relaxation)
        slopes, constants = (np.concatenate(pair, axis=1) for pair in zip(*parts, strict=True))
        bounds, U, duals = (self.host or batched_simplex)(slopes, constants, lower, upper)
        nodes["bound"] = np.maximum(nodes["bound"], bounds)
        tree.close(self.run.safe_cutoff)  # the bound on what the objective's tangents cut away
        alive = np.flatnonzero(tree.survive(nodes["bound"]))
        if not len(alive):
            return select(nodes, alive)
        nodes, U, duals = select(nodes, alive), U[alive], duals[alive]

        # Branch to tighten the objective, the rows that bind, and the rows that the point really breaks.
        weights = duals[:, : self.network.n_logits]
        is_broken = self._look_for_points(U, weights)
        weights[:, 1:] += np.where(is_broken, 0.1 * weights.max(axis=1, keepdims=True), 0.0)
        unit_scores, input_scores = self._branching_scores(relaxation, weights, alive)
        if self.host is None:
            self._shrink(nodes, slopes[alive], constants[alive], duals)
        keep = tree.survive(nodes["bound"])
        return self._branch(select(nodes, keep), U[keep], unit_scores[keep], input_scores[keep])

    def _look_for_points(self, U: Array, duals: Array) -> Array:
        """Look for an incumbent among the LPs' points, or near the best. Return which rows they break."""
        values = self.composite(U)
        excess = values[:, 1:].clip(0)
        merit, is_broken = values[:, 0] + np.vecdot(excess, 2 * duals[:, 1:] + 1e-3), excess > 2 * SLACK
        is_feasible = ~is_broken.any(axis=1) & is_whole(U, self.composite.integer)
        is_better = is_feasible & (merit < self.run.cutoff)
        if is_better.any():
            self.run.update_incumbent(self.composite.point(U[np.argmin(np.where(is_better, merit, np.inf))]))
        if not is_feasible[best := np.argmin(merit)]:
            self.pacing.now_and_then(lambda: self.local.polish(U[best], regions=2))
        return is_broken

    def _planes(self, relaxation: Relaxation, phase: Array) -> tuple[Array, Array]:
        """Planes under F, then under the split units' constraints, then the static rows if they are dense.

        A box with fewer split units than others has the plane `-1 <= 0` in the spare slots.
        """
        composite, network, n = self.composite, self.network, self.composite.n
        boxes, count = len(phase), network.n_logits
        split_boxes, split_units = np.nonzero(phase)
        slots = count + places(split_boxes)
        end = slots.max(initial=count - 1) + 1
        static = composite.dense_static if self.host is None else (composite.linear[:0], np.zeros(0))
        slopes = np.zeros((boxes, end + len(static[1]), len(composite.lower)))
        constants = np.full(slopes.shape[:2], -1.0)
        under = relaxation.planes(np.tile(np.eye(count), (boxes, 1)), np.arange(boxes).repeat(count))
        slopes[:, :count] = composite.linear
        slopes[:, :count, :n] += under[0].reshape(boxes, count, n)
        constants[:, :count] = under[1].reshape(boxes, count)
        slopes[:, end:], constants[:, end:] = static
        for index, span in enumerate(network.unit_spans if len(split_units) else ()):
            here = (split_units >= span.start) & (split_units < span.stop)
            if here.any():  # the constraint is -phase * pre-activation <= 0
                at, units = split_boxes[here], split_units[here]
                weights = np.zeros((len(at), span.stop - span.start))
                weights[np.arange(len(at)), units - span.start] = -phase[at, units]
                planes = relaxation.pre_activation_planes(index, weights, at)
                slopes[at, slots[here], :n], constants[at, slots[here]] = planes
        return slopes, constants

    def _tangents(self, relaxation: Relaxation) -> tuple[Array, Array]:
        """More planes under F, from points around each box: no one plane follows a valley's two sides.

        Those under the objective become constraints, as it has to stay under the cutoff.
        """
        n, boxes, count = self.composite.n, len(relaxation.centre), self.network.n_logits
        first = 0 if self.run.safe_cutoff < np.inf and self._objective_varies else 1
        rows = np.tile(np.arange(first, count), 2 * min(PAIRS, MAX_TANGENTS // (2 * count)))
        steps = self.run.rng.choice([-SPREAD, SPREAD], (len(rows) // 2, n))
        at = relaxation.centre[:, None] + np.vstack([steps, -steps]) * relaxation.radius[:, None]
        weights = np.tile(np.eye(count)[rows], (boxes, 1))
        under, constants = relaxation.planes(weights, np.arange(boxes).repeat(len(rows)), at.reshape(-1, n))
        slopes = np.tile(self.composite.linear[rows], (boxes, 1, 1))
        slopes[:, :, :n] += under.reshape(boxes, len(rows), n)
        return slopes, constants.reshape(boxes, len(rows)) - np.where(rows == 0, self.run.safe_cutoff, 0.0)

    def _branching_scores(self, relaxation: Relaxation, weights: Array, boxes: Array) -> tuple[Array, Array]:
        """How much the bound on `weights @ F` loses to each unit, and to each input's width.

        A unit loses the height of its chord over its kink, times its weight in the backward pass.
        """
        network = self.network
        low, high = relaxation.low[boxes], relaxation.high[boxes]
        losses = np.zeros(low.shape)

        def slopes(index: int, on_units: Array) -> Array:
            lines = relaxation.lines[index].of(boxes)
            weight = np.maximum(-on_units, CONVEX_SHARE * on_units)
            losses[:, network.unit_spans[index]] = weight * lines.extra_intercept
            return on_units * (lines.slope + lines.extra_slope)

        terms: dict[int, Array] = {}
        network.pull_back(terms, network.batched_output.pull_back(weights, terms), slopes)
        losses += 1e-6 * losses.max(initial=1e-200) * ((low < 0) & (high > 0))  # any unstable unit will do
        return losses, np.einsum("bu,bun->bn", losses, relaxation.input_shares[boxes])

    def _shrink(self, nodes: Nodes, slopes: Array, constants: Array, duals: Array) -> None:
        """Cut from each box the slabs that break one plane, or on which the Lagrangian passes the cutoff."""
        cutoff = self.run.safe_cutoff
        self.tree.close(cutoff)  # the bound on those slabs
        slopes[:, 0], constants[:, 0] = np.einsum("bp,bpc->bc", duals, slopes), np.vecdot(duals, constants)
        ceilings = SLACK - constants
        ceilings[:, 0] += np.where(duals[:, 0] > 0, cutoff + SLACK * duals[:, 1:].sum(axis=1), np.inf)
        cut_slabs(nodes, slopes, ceilings, self.composite.integer)

    def _branch(self, nodes: Nodes, U: Array, unit_scores: Array, input_scores: Array) -> Nodes:
        """Split each node on a fractional integer, an input or a unit, or solve it as a leaf."""
        composite, n = self.composite, self.composite.n
        unstable = ((nodes["low"] < 0) & (nodes["high"] > 0)).sum(axis=1)
        is_wide = (nodes["upper"] - nodes["lower"])[:, :n] > 1e-9 * (composite.upper - composite.lower)[:n]
        input_scores, whole = (input_scores + 1e-300) * is_wide, is_whole(U, composite.integer)
        is_leaf = whole & (unstable == 0)
        has_few = unstable + (nodes["phase"] != 0).sum(axis=1) <= FEW_UNITS
        by_unit = whole & ~is_leaf & (has_few | ~is_wide.any(axis=1))
        by_box = ~by_unit & ~is_leaf
        self._close_leaves(nodes, is_leaf)
        children = split(select(nodes, by_box), input_scores[by_box], U[by_box], composite.integer, MIN_BATCH)
        if not by_unit.any():
            return children
        return join([children, _split_units(select(nodes, by_unit), unit_scores[by_unit].argmax(axis=1))])

    def _close_leaves(self, nodes: Nodes, is_leaf: Array) -> None:
        """A node with no unstable unit lies in one linear region, which HiGHS solves exactly."""
        for index in np.flatnonzero(is_leaf):
            bound = nodes["bound"][index]
            if bound <= self.run.cutoff:
                self.leaves += 1
                bound = max(bound, self.local.solve_pattern(nodes["high"][index] > -nodes["low"][index])[0])
            self.tree.close(bound)


def _split_units(nodes: Nodes, units: Array) -> Nodes:
    """Two children per node: one with its unit on, and one with it off."""
    children, rows = join([nodes, nodes]), np.arange(len(units))
    children["low"][rows, units] = children["high"][rows + len(rows), units] = 0.0
    children["phase"][rows, units], children["phase"][rows + len(rows), units] = 1, -1
    return children
