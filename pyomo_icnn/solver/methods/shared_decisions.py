"""Branching on the box of a few decisions that many copies share, as scenarios do.

Each box gets planes around every copy, in one batch. Where the host has only a few other columns, the
results are replaced by those planes, which leaves a tiny LP per box:

    minimise  F[0](u)   subject to   F[1:](u) <= 0,      F(u) = on_others @ u + on_results @ planes(u)

Planes under F give a bound. Planes over F give a point that is sure to be feasible, and the two meet as the
box shrinks. In any other host the planes are rows, and HiGHS solves each box.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ...backends import Program, Rows
from ...network import Affine, Array
from ..problem import Group, HostProblem
from ..run import Run
from ..search.boxes import is_whole, split
from ..search.enclosure import enclose
from ..search.node_lps import batched_simplex
from ..search.trust_region import improve
from ..tree import Nodes, Tree, select

MIN_COPIES, MAX_DECISIONS = 6, 6
FEW_COLUMNS, KEPT_ROWS = 16, 24  # of a tiny LP, which holds the rows that a box breaks most
BATCH, BATCH_PLANES = 64, 1 << 16
NARROWEST = 1e-9


def accepts(run: Run) -> bool:
    """Many copies, not all convex, whose inputs hold only a few bounded columns and no result."""
    problem, (lower, upper) = run.problem, run.box
    if problem.is_convex or problem.has_jumps or sum(map(len, problem.binding)) < MIN_COPIES:
        return False
    decisions = _decisions(problem, lower, upper)
    is_bounded = np.isfinite(upper - lower)[decisions].all()
    return 0 < len(decisions) <= MAX_DECISIONS and is_bounded and not problem.is_result[decisions].any()


def solve(run: Run) -> None:
    """Search the decisions' box."""
    run.method = "shared decisions"
    SharedSearch(run).search()


def _decisions(problem: HostProblem, lower: Array, upper: Array) -> Array:
    fed = np.zeros(problem.width, bool)
    for group in problem.binding:
        fed[group.inputs.weight.indices] = True
    return np.flatnonzero(fed & ((lower < upper) | problem.is_result))


class CopyPlanes:
    """Planes along the decisions around one group's results. Plane r lies under `signs[r] * results[r]`."""

    def __init__(self, run: Run, group: Group, decisions: Array, base: Array, *, both_sides: bool) -> None:
        self.run, self.network, n = run, group.network, group.network.n_inputs
        weight = group.inputs.matrix(run.problem.width)
        self.inputs = weight[:, decisions].toarray().reshape(len(group), n, -1)
        self.sensitivities = group.input_weights @ abs(self.inputs).sum(axis=0)
        self.offsets = group.input_values(base)
        used = group.sides.lower | group.sides.upper
        under, over = (np.flatnonzero(used if both_sides else side) for side in group.sides)
        logits, signs = np.append(under, over), np.repeat([1.0, -1.0], [len(under), len(over)])
        self.weights = signs[:, None] * np.eye(group.network.n_logits)[logits]
        self.results, self.signs = group.results[:, logits].ravel(), np.tile(signs, len(group))

    def __call__(self, lower: Array, upper: Array) -> Array:
        """An array (planes, boxes, decisions + 1), with the constants last."""
        (copies, n, _), boxes = self.inputs.shape, len(lower)
        middle = (lower + upper) / 2 @ self.inputs.mT + self.offsets[:, None]
        radius = (upper - lower) / 2 @ abs(self.inputs.mT)
        ends = (middle - radius).reshape(-1, n), (middle + radius).reshape(-1, n)
        found = enclose(self.run, self.network, self.weights, *ends)
        planes = found.slopes.reshape(copies, -1, n) @ np.dstack([self.inputs, self.offsets])
        planes[:, :, -1] += found.constants.reshape(copies, -1)
        by_box = planes.reshape(copies, boxes, len(self.weights), -1)
        return by_box.swapaxes(1, 2).reshape(len(self.results), boxes, -1)


class SharedSearch:
    """A node is a box of the `columns`: the decisions, and in a small host all its other free columns."""

    def __init__(self, run: Run) -> None:
        self.run, problem, (lower, upper) = run, run.problem, run.box
        self.decisions = _decisions(problem, lower, upper)
        free = (lower < upper) & ~problem.is_result
        self.base = np.where(free | problem.is_result, 0.0, lower)
        self.is_small = (
            free.sum() <= FEW_COLUMNS
            and np.isfinite(upper - lower)[free].all()
            and (problem.exact & ~problem.host.integer)[problem.is_result].all()
        )
        others = np.setdiff1d(np.flatnonzero(free & self.is_small), self.decisions)
        self.columns = np.append(self.decisions, others)
        self.integer = problem.host.integer[self.columns]

        host = problem.host
        limits = Rows(Affine.columns(np.arange(problem.width)), host.lower, host.upper)[problem.is_result]
        body, ceiling = Rows.stack([host.rows, limits]).at_most()
        self.is_constrained = bool(problem.is_result[body.weight.indices].any())
        both_sides = bool(self.is_small and self.is_constrained)
        self.groups = [
            CopyPlanes(run, g, self.decisions, self.base, both_sides=both_sides) for g in problem.binding
        ]
        self.results = np.concatenate([group.results for group in self.groups])
        self.signs = np.concatenate([group.signs for group in self.groups])
        if self.is_small:
            functions = Affine.stack([problem.objective, body.shifted(-ceiling)])
            matrix = functions.matrix(problem.width)
            self._linear = np.column_stack([matrix[:, self.columns].toarray(), functions(self.base)])
            on_planes = csr_array(matrix[:, self.results] * self.signs)
            self._under, self._over = on_planes.maximum(0), on_planes.minimum(0)

        self.sensitivities = np.zeros(len(self.columns))
        self.sensitivities[: len(self.decisions)] = sum(group.sensitivities for group in self.groups)
        self.tree = Tree(lambda: run.cutoff, int(np.clip(BATCH_PLANES // len(self.results), 4, BATCH)))
        self._next_repair = 0

    def search(self) -> None:
        """Branch until the run is over."""
        lower, upper = (end[None, self.columns] for end in self.run.box)
        self.tree.push({"lower": lower, "upper": upper, "bound": np.array([self.run.dual_bound])})
        self.run.search(self.tree, self._expand, lambda: self.tree.closed_bound == -np.inf)

    def _expand(self, nodes: Nodes) -> Nodes:
        lower, upper, d = nodes["lower"], nodes["upper"], len(self.decisions)
        planes = np.concatenate([group(lower[:, :d], upper[:, :d]) for group in self.groups])
        bounds, U = (self._by_tiny_lps if self.is_small else self._by_highs)(planes, lower, upper)
        nodes["bound"] = np.maximum(nodes["bound"], bounds)

        scores = (upper - lower) * self.sensitivities * (upper - lower > NARROWEST)
        can_split = scores.any(axis=1) | ~is_whole(U, self.integer)
        keep = self.tree.survive(nodes["bound"]) & can_split & (bounds > -np.inf)
        self.tree.close(nodes["bound"][~keep])
        return split(select(nodes, keep), scores[keep], U[keep], self.integer, 0)

    def _by_tiny_lps(self, planes: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Each box's bound and relaxed point. It also looks for a better incumbent."""
        run = self.run
        bounds, U = self._tiny_lps(self._under, planes, lower, upper)
        if bounds.min() <= run.cutoff and not self._try(U[bounds.argmin()]):
            if self.is_constrained:
                whole = np.where(self.integer, U.round(), lower), np.where(self.integer, U.round(), upper)
                values, safe = self._tiny_lps(self._over, planes, *whole)
                if values.min() < run.primal_bound:
                    self._try(safe[values.argmin()])
            self._repair(self._point(U[bounds.argmin()]))
        return bounds, U

    def _tiny_lps(
        self, on_planes: csr_array, planes: Array, lower: Array, upper: Array
    ) -> tuple[Array, Array]:
        boxes, d = len(lower), len(self.decisions)
        combined = (on_planes @ planes.reshape(len(planes), -1)).reshape(-1, boxes, d + 1)
        F = np.tile(self._linear[:, None], (1, boxes, 1))
        F[:, :, np.r_[:d, -1]] += combined
        if len(F) > KEPT_ROWS + 1:
            at_centre = np.vecdot(F[:, :, :-1], (lower + upper) / 2) + F[:, :, -1]
            swing = np.vecdot(abs(F[:, :, :-1]), upper - lower) + 1e-12
            worst = 1 + np.argpartition(-(at_centre / swing)[1:], KEPT_ROWS, axis=0)[:KEPT_ROWS]
            F = np.vstack([F[:1], np.take_along_axis(F, worst[:, :, None], axis=0)])
        F = F.swapaxes(0, 1)
        return batched_simplex(F[:, :, :-1], F[:, :, -1], lower, upper)[:2]

    def _by_highs(self, planes: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        """The same, for any host."""
        run, count = self.run, len(planes)
        bounds, U, best = np.full(len(lower), -np.inf), lower.copy(), None
        columns = np.column_stack([np.tile(self.decisions, (count, 1)), self.results])
        for box in range(len(lower)):
            weights = np.column_stack([planes[:, box, :-1], -self.signs])
            rows = Rows.between(-np.inf, Affine.indexed(weights, columns).shifted(planes[:, box, -1]), 0)
            program = self._within(lower[box], upper[box]).extended([rows])
            found = run.minimize(program, None, gap_share=0.25)
            if not run.deadline.left:
                raise TimeoutError
            bounds[box] = found.bound
            if found.point is not None:
                U[box] = found.point[self.columns]
                best = found if best is None or found.value < best.value else best
        if best is not None and best.point is not None and best.value < run.cutoff:
            self._complete(best.point)
        return bounds, U

    def _within(self, lower: Array, upper: Array) -> Program:
        """The host, with the columns in a box."""
        host = self.run.problem.host
        host = replace(host, lower=host.lower.copy(), upper=host.upper.copy())
        host.lower[self.columns], host.upper[self.columns] = lower, upper
        return host

    def _complete(self, point: Array) -> None:
        """Hold a relaxed point's decisions, and optimise the host's other columns."""
        held, before = self._within(point[self.columns], point[self.columns]), self.run.primal_bound
        improve(self.run, point, (held.lower, held.upper), exploring=1, refining=0)
        if self.run.primal_bound == before:
            self._repair(point)

    def _repair(self, point: Array) -> None:
        """Search near a relaxed point, ever more seldom."""
        if self.run.nodes >= self._next_repair:
            self._next_repair = 4 * self.run.nodes + 16
            improve(self.run, point, exploring=4, refining=0)

    def _point(self, u: Array) -> Array:
        point = self.base.copy()
        point[self.columns] = u
        return point

    def _try(self, u: Array) -> bool:
        return self.run.update_incumbent(self._point(u))
