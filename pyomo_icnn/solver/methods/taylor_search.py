"""Branching on the degrees of freedom of a smooth problem, with Taylor models for bounds.

The columns that equalities define are eliminated first, which leaves a composite

    minimise F[0](u)   subject to   F[1:](u) <= 0,   for u in a box.

On each box, a plane under the model of each function gives an LP. Its duals y give the Lagrangian y @ F,
whose own model is tighter than those of its parts, and the least value of that model is the box's bound.
The box then loses the slabs that cannot hold a better point, and is split where its errors come from.
"""

import numpy as np

from ...network import Array, Bounds
from ..presolve import eliminate
from ..problem import HostProblem
from ..run import Run
from ..search.boxes import cut_slabs, is_whole, least_over, split
from ..search.composite import Composite, bounded_inputs, is_small
from ..search.local_nlp import LocalNlp
from ..search.node_lps import SLACK, HostLP, batched_simplex, suits_tables
from ..search.pacing import Pacing
from ..search.taylor import Model, TaylorModels, has_taylor_models, monomials
from ..tree import Nodes, Tree, select
from . import chain, decomposition

FEW_INPUTS, MAX_INPUTS = 6, 20  # the second, if it is mostly networks
NETWORK_UNITS = 16  # with fewer units in networks, a problem is mostly algebra, and SCIP is good at that
ALGEBRA_NODES = 100_000  # after which such a problem goes to SCIP
FIRST_REVIEW, STALLED = 2000, 1e-4  # nodes; the share of the gap that a doubling of them must close
CHUNK_ENTRIES, MAX_BATCH = 1 << 19, 512  # coefficients of the widest layer; boxes
FILLING = 12_000  # boxes times units that cost about as much as an empty batch
LP_ROWS = 8  # of F, per box: those that it comes nearest to breaking
DESCENT_STEPS = 3
NARROW = 1e-11  # a box is not split below this width, relative to the size of its ends
UNBOUNDED = -1e30  # a plane with this constant says nothing
MAX_WAIT = 256  # batches between two local solves


def accepts(run: Run) -> bool:
    """A small smooth problem with few, bounded degrees of freedom; or more, if it has no other structure."""
    problem = run.structure(_reduced)
    if problem is None:
        return False
    return bounded_inputs(problem, *run.box) <= FEW_INPUTS or not (
        chain.accepts(run) or decomposition.accepts(run)
    )


def solve(run: Run) -> None:
    """Find a local optimum, and search the box."""
    problem = run.structure(_reduced)
    if problem is None:
        return
    run.method = "Taylor search"
    composite = Composite(problem, *run.box)
    local = LocalNlp(run, composite)
    for point in [point for point in (run.incumbent, run.start) if point is not None][:1]:
        local.solve(np.nan_to_num(point[composite.columns]))
    local.from_samples()
    composite.narrow(run)
    TaylorSearch(run, local).search(np.inf if _network_units(problem) >= NETWORK_UNITS else ALGEBRA_NODES)


def _reduced(run: Run) -> HostProblem | None:
    """The problem with the fewest inputs, with or without elimination, if the search suits it."""
    problem = run.problem
    if not (problem.is_smooth and is_small(problem, *run.box)):
        return None
    if not all(has_taylor_models(group.network) for group in problem.binding):
        return None
    most = MAX_INPUTS if _network_units(problem) >= NETWORK_UNITS else FEW_INPUTS
    choices = [(bounded_inputs(each, *run.box), each) for each in (eliminate(problem, *run.box), problem)]
    suited = [(count, each) for count, each in choices if 0 < count <= most]
    return min(suited, key=lambda choice: choice[0])[1] if suited else None


def _network_units(problem: HostProblem) -> int:
    """The smooth units of the user's networks. SCIP's bounds on those are weak."""
    groups = [group for group in problem.binding if not group.is_term]
    return sum(len(group) * int(group.network.is_smooth.sum()) for group in groups)


class TaylorSearch:
    """The tree of boxes over a composite."""

    def __init__(self, run: Run, local: LocalNlp) -> None:
        self.run, self.local, self.composite = run, local, local.composite
        network, n = self.composite.network, self.composite.n
        self.models, self.pacing = TaylorModels(network), Pacing(run, MAX_WAIT)
        rows = min(network.n_logits, LP_ROWS + 1)
        self.host = None if suits_tables(self.composite, rows) else HostLP(run, self.composite)
        widest = max(network.n_logits, *np.diff(network.starts))
        batch = int(np.clip(CHUNK_ENTRIES // (widest * n * (n + 3) // 2), 4, MAX_BATCH))
        self.filling = min(batch, FILLING // (network.n_units + 16)) // 2 if self.host is None else 0
        self.tree, self._is_stuck = Tree(lambda: run.cutoff, batch), False
        self._review = run.nodes + FIRST_REVIEW, -np.inf  # when it is due, and the bound at the last one

    def search(self, max_nodes: float) -> None:
        """Search until the gap closes, or until it is clear that it will not."""
        run, composite, tree = self.run, self.composite, self.tree
        root = {"lower": composite.lower[None].copy(), "upper": composite.upper[None].copy()}
        root["bound"] = np.array([-np.inf])
        if (n := composite.n) > FEW_INPUTS:  # boxes stay wide for long, and lines are better on those
            least = Bounds(composite.network, composite.lower[:n], composite.upper[:n]).logits()[0]
            _raise_bounds(root, least[0] + _least(composite.linear[None, :1], root)[0])
        widths = (composite.upper - composite.lower)[:n] * composite.network.input_weights
        if not composite.integer.any():  # the whole box would be a wasted batch
            root = split(root, widths[None], root["lower"].clip(0, 0), composite.integer, self.filling)
        tree.push(root)
        last, is_bounded = run.nodes + max_nodes, np.isfinite(composite.upper - composite.lower).all()

        def is_hopeless() -> bool:
            is_open = tree.bound == -np.inf and not is_bounded
            return run.nodes > last or self._is_stuck or is_open or self._has_stalled()

        run.search(tree, self._expand, is_hopeless)

    def _has_stalled(self) -> bool:
        """Whether twice the nodes have not moved the bound of a model that SCIP may suit better."""
        run, (due, before), bound = self.run, self._review, self.tree.bound
        suits_scip = run.problem.has_terms and (run.incumbent is None or self.composite.integer.any())
        if run.nodes < due or not suits_scip:
            return False
        self._review = 2 * run.nodes, bound
        return bool(
            bound > -np.inf and bound - before <= STALLED * min(run.primal_bound - bound, 1 + abs(bound))
        )

    def _expand(self, nodes: Nodes) -> Nodes:
        run, composite, tree, n = self.run, self.composite, self.tree, self.composite.n
        model = self.models(nodes["lower"][:, :n], nodes["upper"][:, :n])
        slopes, constants, functions = self._planes(model, nodes)
        alive = np.flatnonzero(tree.survive(nodes["bound"]))
        if not len(alive):
            return select(nodes, alive)
        nodes = select(nodes, alive)
        slopes, constants, functions = slopes[alive], constants[alive], functions[alive]

        bounds, U, duals = (self.host or batched_simplex)(slopes, constants, nodes["lower"], nodes["upper"])
        weights = np.zeros((len(alive), composite.network.n_logits))
        np.put_along_axis(weights, functions, duals[:, : functions.shape[1]], axis=1)
        plane, constant, scores = self._lagrangian(model, alive, nodes, weights)
        if self.host is None:  # the Lagrangian, with the static rows, takes the place of the objective
            static = slice(functions.shape[1], None)
            slopes[:, 0] = plane + np.einsum("bp,bpc->bc", duals[:, static], slopes[:, static])
            constants[:, 0] = constant + np.vecdot(duals[:, static], constants[:, static])
            constants[:, 0] -= SLACK * duals[:, 1:].sum(axis=1)
            least = _least(slopes[:, :1], nodes)[:, 0] + constants[:, 0]
            bounds = np.where(duals[:, 0] > 0, np.fmax(bounds, least), bounds)
        _raise_bounds(nodes, bounds)

        keep = np.flatnonzero(tree.survive(nodes["bound"]))
        if not len(keep):
            return select(nodes, keep)
        nodes, U, scores = select(nodes, keep), U[keep], scores[keep]
        broken = self._look_for_points(U, weights[keep])
        if len(unpriced := np.flatnonzero((broken * (weights[keep] == 0)).any(axis=1))):
            # A row that the LP's point breaks, though its plane does not show it, needs a better model too.
            at = keep[unpriced]
            causes = self.models.explain(broken[unpriced], alive[at], self._widths(nodes)[unpriced])[1]
            scores[unpriced] += (
                causes
                * (0.3 * (scores[unpriced].sum(axis=1) + 1e-100) / (causes.sum(axis=1) + 1e-200))[:, None]
            )
        lower, upper = nodes["lower"][:, :n], nodes["upper"][:, :n]
        can_split = upper - lower > NARROW * np.maximum(abs(upper), 1e-3)
        scores = (scores + 1e-200 * self._widths(nodes)) * can_split
        if self.host is None:
            ceilings = SLACK - constants[keep]
            ceilings[:, 0] += np.where(duals[keep, 0] > 0, run.safe_cutoff, np.inf)
            tree.close(run.safe_cutoff)  # the bound on the slabs that are cut for their cost
            cut_slabs(nodes, slopes[keep], ceilings, composite.integer)
        return self._branch(nodes, U, scores)

    def _planes(self, model: Model, nodes: Nodes) -> tuple[Array, Array, Array]:
        """Planes under the objective, some rows of F and the static rows; and which functions of F those are.

        On the way, the nodes' bounds rise to what each function shows by itself.
        """
        composite, n = self.composite, self.composite.n
        straight, curved = model.spreads()
        floors = model.centre - curved * (1 + 1e-13)
        least = np.fmax(model.low, floors - straight)
        middle = floors.copy()
        if composite.linear.any():
            least += _least(composite.linear[None], nodes)
            with np.errstate(invalid="ignore"):  # a column without bounds has no centre
                centres = (nodes["lower"] + nodes["upper"]) / 2
            middle += np.nan_to_num(centres, posinf=0, neginf=0) @ composite.linear.T
        is_infeasible = (least[:, 1:] > SLACK).any(axis=1)
        _raise_bounds(nodes, np.where(is_infeasible, np.inf, least[:, 0]))

        functions = np.tile(np.arange(floors.shape[1]), (len(floors), 1))
        if floors.shape[1] > LP_ROWS + 1:
            nearness = middle / (straight + abs(composite.linear).sum(axis=1) + 1e-100)
            nearness[:, 0] = np.inf
            functions = np.argsort(-nearness, axis=1)[:, : LP_ROWS + 1]
        each = np.arange(len(floors))[:, None]
        slopes, constants = self._over_columns(
            np.moveaxis(model.linear[:, each, functions], 0, 2), floors[each, functions], nodes
        )
        slopes = np.pad(slopes, [(0, 0), (0, 0), (0, len(composite.lower) - n)]) + composite.linear[functions]
        if self.host is None and len(composite.static):
            static = [np.broadcast_to(part, (len(floors), *part.shape)) for part in composite.dense_static]
            slopes, constants = np.hstack([slopes, static[0]]), np.hstack([constants, static[1]])
        return slopes, constants, functions

    def _over_columns(self, slopes: Array, constants: Array, nodes: Nodes) -> tuple[Array, Array]:
        """Planes over each box's cube, with the shape (boxes, planes, inputs), as planes over the inputs."""
        lower, upper = (nodes[end][:, None, : self.composite.n] for end in ("lower", "upper"))
        slopes = slopes / np.maximum((upper - lower) / 2, 1e-100)
        constants = constants - np.vecdot(slopes, (upper + lower) / 2)
        is_known = constants > UNBOUNDED
        return np.where(is_known[:, :, None], slopes, 0.0), np.where(is_known, constants, UNBOUNDED)

    def _widths(self, nodes: Nodes) -> Array:
        """The widths of the inputs, relative to those of the whole box, and adding up to 1."""
        n, composite = self.composite.n, self.composite
        widths = (nodes["upper"] - nodes["lower"])[:, :n] / ((composite.upper - composite.lower)[:n] + 1e-100)
        return widths / (widths.sum(axis=1, keepdims=True) + 1e-100)

    def _lagrangian(
        self, model: Model, boxes: Array, nodes: Nodes, weights: Array
    ) -> tuple[Array, Array, Array]:
        """A plane under `weights @ F` on each box, and each input's share of what it loses.

        The model is c + g @ d + d @ H @ d. With s[i] the sum of |H[i, j]| off the diagonal, H splits into
        C, which has s on its diagonal and so is convex, and a diagonal matrix D. On the cube, a negative
        entry of D is least at the ends. The rest is convex, and any tangent to it is a valid plane. A few
        steps of descent find a good one. This is the alpha-BB relaxation (Adjiman et al., 1998).
        """
        composite, n = self.composite, self.composite.n
        remainder, scores = self.models.explain(weights, boxes, self._widths(nodes))
        constant = np.vecdot(model.centre[boxes], weights) - remainder * (1 + 1e-13)
        gradient = np.vecdot(model.linear[:, boxes], weights).T
        if model.quadratic is not None:
            terms, (first, second) = np.vecdot(model.quadratic[:, boxes], weights).T, monomials(n)
            hessian = np.zeros((len(boxes), n, n))
            hessian[:, first[n:], second[n:]] = hessian[:, second[n:], first[n:]] = terms[:, n:] / 2
            off_diagonal, diagonal = abs(hessian).sum(axis=2), 2 * terms[:, :n]
            concave = np.minimum(diagonal - off_diagonal, 0.0)
            hessian[:, first[:n], first[:n]] = convex = diagonal - concave
            constant += (concave - diagonal / 2).sum(axis=1)
            d, stride = np.zeros(gradient.shape), 1 / (2 * convex + off_diagonal + 1e-100)
            bent = d
            for _ in range(DESCENT_STEPS):
                d = (d - stride * (gradient + 2 * bent)).clip(-1, 1)
                bent = np.einsum("bij,bj->bi", hessian, d)
            constant -= np.vecdot(d, bent)
            gradient, scores = (gradient + 2 * bent, scores + off_diagonal)
        slopes, constant = self._over_columns(gradient[:, None], constant[:, None], nodes)
        plane = weights @ composite.linear
        plane[:, :n] += slopes[:, 0]
        return plane, constant[:, 0], scores

    def _look_for_points(self, U: Array, weights: Array) -> Array:
        """Search from the best of the LPs' points. Return by how much each of them breaks each row of F."""
        composite = self.composite
        with np.errstate(all="ignore"):
            values = composite(U)
        values = np.where(abs(values) < -UNBOUNDED, values, -UNBOUNDED)
        excess = np.where(values > 2 * SLACK, values, 0.0)
        excess[:, 0] = 0.0
        is_feasible = ~excess.any(axis=1) & is_whole(U, composite.integer)
        costs = np.where(is_feasible, values[:, 0], np.inf)
        if costs.min() < self.run.cutoff:
            self.run.update_incumbent(composite.point(U[costs.argmin()]))
            self.local.solve(U[costs.argmin()])
        elif not is_feasible[best := np.argmin(values[:, 0] + np.vecdot(excess, 2 * weights + 1))]:
            self.pacing.now_and_then(lambda: self.local.solve(U[best]))
        return excess

    def _branch(self, nodes: Nodes, U: Array, scores: Array) -> Nodes:
        """Split the open boxes. One that has no score and whose point is whole cannot be improved."""
        is_open, integer = self.tree.survive(nodes["bound"]), self.composite.integer
        is_final = is_open & ~scores.any(axis=1) & is_whole(U, integer)
        self.tree.close(nodes["bound"][is_final])
        self._is_stuck |= bool(is_final.any())
        rest = np.flatnonzero(is_open & ~is_final)
        return split(
            select(nodes, rest), scores[rest], U[rest], integer, 0 if self.tree.is_open else self.filling
        )


def _raise_bounds(nodes: Nodes, bounds: Array) -> None:
    nodes["bound"] = np.where(bounds > UNBOUNDED / 10, np.maximum(nodes["bound"], bounds), nodes["bound"])


def _least(slopes: Array, nodes: Nodes) -> Array:
    """The least value on each box of linear functions with the shape (boxes or 1, functions, columns)."""
    return least_over(slopes, nodes["lower"][:, None], nodes["upper"][:, None])
