"""Local search for any problem: a sequence of LPs in which each copy is replaced by its tangent.

    minimise the cost over the host's rows,   result = f(p) + f'(p) (inputs - p),   |x - x_p| <= radius

First it explores. Each column has its own radius, which halves when the column turns round, and points
need not be feasible. Then it refines. Rows keep each unit on its present piece, so the tangents are exact
and every point is feasible, and the units that hold the objective back are turned over for the next LP.
Smooth copies have no pieces, so with those it goes on exploring until the radii have closed in on a point.
Integers are chosen by a short MILP now and then, and are fixed in between.
"""

from dataclasses import replace

import numpy as np

from ...backends import Limits, Outcome, Program, Rows, minimize
from ...network import Affine, Array, Sides
from ..parallel import chunks
from ..problem import Group
from ..run import Run

EXPLORING, REFINING = 8, 12  # LPs
FIRST_RADIUS, REFINING_RADIUS = 0.3, 0.03  # as shares of a column's range
ROUNDING_PERIOD, ROUNDING_NODES = 4, 50
PENALTY = 100.0  # on leaving a tangent, relative to the largest cost
MAX_RANGE = 64.0  # in scaled units
REGION_ENTRIES = 1 << 21
CONVERGING, RESTORING = 4, 6  # times the LPs of refining; and the last LPs of those
STEEPEST = 1e6  # in scaled units; a tangent near a pole is no steeper


def improve(
    run: Run,
    point: Array,
    box: tuple[Array, Array] | None = None,
    *,
    exploring: int = EXPLORING,
    refining: int = REFINING,
) -> None:
    """Search near a point, feasible or not, and update the run's incumbent.

    Args:
        run: The solve.
        point: Where to start.
        box: Bounds to stay in, by default the run's. Copies whose inputs it fixes cost next to nothing.
        exploring, refining: The most LPs of each phase. A smooth problem may take a few times as many.
    """
    search = TrustRegion(run, point, box or run.box)
    search.explore(exploring)
    if run.problem.is_smooth:
        search.converge(CONVERGING * refining)
    else:
        search.refine(refining)


class TrustRegion:
    """A point that moves, and the radius around it of each column that feeds a network."""

    def __init__(self, run: Run, point: Array, box: tuple[Array, Array]) -> None:
        self.run, problem = run, run.problem
        lower, upper = box
        self.point = point[: problem.width].clip(lower, upper)
        if problem.has_terms:  # they feed each other
            settled = problem.settled(self.point)
            self.point = np.where(abs(settled) < STEEPEST**2, settled, 0.0).clip(lower, upper)
        self.host = replace(problem.host, lower=lower.copy(), upper=upper.copy())
        self.groups: list[Group] = []
        for group in problem.binding:
            low, high = group.input_box(self.host.lower, self.host.upper)
            moves = (low < high).any(axis=1)
            if moves.any():
                self.groups.append(group if moves.all() else group[np.flatnonzero(moves)])
            self._hold(group, np.flatnonzero(~moves), low[~moves])
        fed = np.zeros(problem.width, bool)
        for group in self.groups:
            fed[group.inputs.weight.indices] = True
        fed &= ~problem.exact  # those follow the others
        self.range = np.where(fed & ~problem.host.integer, np.minimum(upper - lower, MAX_RANGE), np.inf)
        self.share = np.full(problem.width, FIRST_RADIUS)
        self._is_rounded = self._is_feasible = False

    def explore(self, steps: int) -> None:
        """Follow the tangents, without regard to kinks."""
        last_move = np.zeros(len(self.point))
        for step in range(steps):
            before = self.point
            if self.run.is_over or not self._step(choose_integers=step % ROUNDING_PERIOD == 0):
                return
            move = self.point - before
            if abs(move).max(initial=0.0) < 1e-9:
                return
            self.share *= np.where(move * last_move < 0, 0.5, 0.9)
            last_move = move

    @np.errstate(invalid="ignore")  # outside a term's domain, the value is NaN
    def converge(self, steps: int) -> None:
        """Follow the tangents of smooth copies until they promise no more, and the point is feasible."""
        run, problem, last_move = self.run, self.run.problem, np.zeros(len(self.point))
        self.share = np.minimum(self.share, 4 * REFINING_RADIUS)
        for left in range(steps, 0, -1):
            before, value = self.point, problem.value(problem.settled(self.point))
            if run.is_over or not self._step(choose_integers=not self._is_rounded):
                return
            move, gain = self.point - before, abs(value - problem.value(self.point))
            if abs(move).max(initial=0.0) < 1e-9 or (self._is_feasible and gain <= 0.1 * run.gap):
                return
            # Tangents err by the square of a step, so at the end small steps restore feasibility.
            is_ending = gain <= run.gap or left <= RESTORING
            is_at_edge = abs(move) >= 0.99 * self.share * self.range
            growth = np.where(move * last_move < 0, 0.4, np.where(is_at_edge, 1.2, 1.0))
            self.share, last_move = self.share * (0.3 if is_ending else growth), move

    def refine(self, steps: int) -> None:
        """Walk from one linear region to the next while that helps."""
        self.share[:] = REFINING_RADIUS
        patterns, best = None, np.inf
        for _ in range(steps):
            if self.run.is_over:
                return
            patterns = patterns or [g.network.pattern(g.input_values(self.point)) for g in self.groups]
            walls = [self._walls(group, on) for group, on in zip(self.groups, patterns, strict=True)]
            rows = [*map(self._tangents, self.groups, patterns), *(wall for wall, _ in walls)]
            found = self._solve(rows, self._region(), choose_integers=not self._is_rounded)
            if found.point is None:  # no feasible point in this region: step towards one
                if best < np.inf or not self._step(choose_integers=True):
                    return
                patterns, self.share = None, 0.7 * self.share
                continue
            self.point = found.point
            if not self.run.update_incumbent(self.point):  # a smooth network has left its tangent
                patterns, self.share = None, 0.1 * self.share
                continue
            if best - found.value <= 0.02 * self.run.gap:
                return
            best = found.value
            for on, (wall, units) in zip(patterns, walls, strict=True):
                on.ravel()[units[wall.body(self.point) > -1e-9]] ^= True

    def _hold(self, group: Group, copies: Array, inputs: Array) -> None:
        """Bound the results of copies whose inputs are fixed."""
        if len(inputs):
            true, at, host = group.network.logits(inputs), group.results[copies], self.host
            sides, true = self._sides(group, at), true.clip(host.lower[at], host.upper[at])
            host.lower[at] = np.where(sides.lower, true, host.lower[at])
            host.upper[at] = np.where(sides.upper, true, host.upper[at])

    def _sides(self, group: Group, results: Array) -> Sides:
        return Sides(*(side | self.run.problem.exact[results] for side in group.sides))

    def _region(self) -> tuple[Array, Array]:
        radius = self.share * self.range
        return np.maximum(self.host.lower, self.point - radius), np.minimum(
            self.host.upper, self.point + radius
        )

    def _step(self, *, choose_integers: bool) -> bool:
        """Move to the tangents' best point, or if they allow none, as near to one as may be."""
        with np.errstate(all="ignore"):
            tangents = Rows.stack([self.host.rows[np.zeros(0, int)], *map(self._tangents, self.groups)])
        found = self._solve([tangents], self._region(), choose_integers=choose_integers)
        for region in (self._region(), (self.host.lower, self.host.upper)):
            if found.point is None:
                found = self._solve([tangents], region, choose_integers=choose_integers, elastic=True)
        if found.point is not None:
            self.point = found.point[: len(self.point)]
            self._is_feasible = self.run.update_incumbent(self.point)
        return found.point is not None

    def _tangents(self, group: Group, pattern: Array | None = None) -> Rows:
        """A row for each result, logit after logit. A `pattern` settles which way kinks are taken."""
        network, copies = group.network, len(group)
        states = network.forward(group.input_values(self.point))[1]
        if pattern is not None:
            layers = zip(network.layers, network.unit_spans, states, strict=True)
            states = [pattern[:, at] if x.operation.is_piecewise_linear else state for x, at, state in layers]
        places, parts = np.arange(len(group.inputs)).reshape(copies, -1), []
        sides = self._sides(group, group.results)
        for logit in np.flatnonzero(group.sides.lower | group.sides.upper).tolist():
            slopes, constants = network.linearise(
                states, np.eye(1, network.n_logits, logit).repeat(copies, 0)
            )
            if not (abs(slopes).sum() + abs(constants).sum() < STEEPEST) and group.is_smooth:
                slopes, constants = self._tamed(group, logit, slopes)
            tangent = Affine.indexed(slopes, places).shifted(constants).of(group.inputs)
            ends = np.where(sides.lower[:, logit], 0, -np.inf), np.where(sides.upper[:, logit], 0, np.inf)
            parts.append(Rows(Affine.columns(group.results[:, logit]) - tangent, *ends))
        return Rows.stack(parts)

    def _tamed(self, group: Group, logit: int, slopes: Array) -> tuple[Array, Array]:
        """Planes through the copies' values with slopes that an LP can take, for points near a pole."""
        inputs, slopes = group.input_values(self.point), np.nan_to_num(slopes).clip(-STEEPEST, STEEPEST)
        values = group.network.logits(inputs)[:, logit]
        values = np.where(abs(values) < STEEPEST**2, values, self.point[group.results[:, logit]])
        return slopes, (values - np.vecdot(slopes, inputs)).clip(-(STEEPEST**2), STEEPEST**2)

    def _walls(self, group: Group, pattern: Array) -> tuple[Rows, Array]:
        """Rows that keep units on their pieces, where the region could move them off, and those units."""
        network, n = group.network, group.network.n_inputs
        if not network.is_kinked.all():
            return self.host.rows[np.zeros(0, int)], np.zeros(0, int)
        low, high = (end.clip(-1e9, 1e9) for end in group.input_box(*self._region()))
        units, walls = [], []
        for part in chunks(len(group), REGION_ENTRIES // ((n + 1) * network.n_values)):
            maps = network.regions(pattern[part])[0] * np.where(pattern[part], -1.0, 1.0)[:, :, None]
            most = np.maximum(maps[..., :n] * low[part, None], maps[..., :n] * high[part, None]).sum(axis=2)
            copies, crossed = np.nonzero(most + maps[..., n] > 0)
            units.append((part.start + copies) * network.n_units + crossed)
            walls.append(maps[copies, crossed])
        unit, wall = np.concatenate(units), np.concatenate(walls)
        wall /= abs(wall).max(axis=1, keepdims=True)
        places = n * (unit // max(network.n_units, 1))[:, None] + np.arange(n)
        body = Affine.indexed(wall[:, :n], places).shifted(wall[:, n]).of(group.inputs)
        return Rows.between(-np.inf, body, 0), unit

    def _solve(
        self, rows: list[Rows], region: tuple[Array, Array], *, choose_integers: bool, elastic: bool = False
    ) -> Outcome:
        """The host's best point in a region, under more rows. If `elastic`, they can be broken at a price."""
        run, integer, objective = self.run, self.host.integer, self.run.problem.objective
        program = Program(self.host.rows, *region, integer)
        if not choose_integers:
            program = program.fixing(integer, self.point[integer].round())
        self._is_rounded |= choose_integers
        added = Rows.stack([self.host.rows[np.zeros(0, int)], *rows])
        slacks = program.width + np.arange(2 * len(added) * elastic)
        if elastic:
            over, under = map(Affine.columns, np.split(slacks, 2))
            added, price = (
                replace(added, body=added.body + over - under),
                PENALTY * abs(run.problem.cost).max(),
            )
            objective = objective + Affine.indexed(np.full((1, len(slacks)), price or 1.0), slacks[None])
        limits = Limits(run.deadline, rel_gap=1e-3, nodes=ROUNDING_NODES, insist=True)
        program = program.extended([added], np.zeros(len(slacks)))
        return minimize(program, objective, limits, is_scaled=True, **run.options(mip_allow_restart=False))
