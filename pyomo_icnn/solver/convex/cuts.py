"""An LP under a changing set of cuts (Kelley's method, with in-out stabilisation).

The LP of the host under tangent cuts is a relaxation, and a solution that no network objects to is optimal.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...backends import Rows, Status, propagate
from ...network import Array
from ..problem import HostProblem
from ..run import Run
from .epigraphs import Epigraphs, with_input_columns
from .first_order import last_steps

MAX_INPUTS = 40  # cuts converge too slowly in more dimensions than this
MIN_UNITS_PER_INPUT = 4  # with fewer, the lifted LP is as small
TOLERANCE = 1e-7
BLEND = np.array([0.0, 0.75])  # cuts are taken on the way from the LP's point to the recent average
MEMORY = 0.7  # of that average
IDLE_ROUNDS = 3  # a cut that has been slack for this long is dropped
FAR = 1e3  # where the first cuts are taken, along inputs without bounds
RETREATS = np.array([1e-2, 1e-4, 1e-6, 1e-8])  # shares of the way to the middle of the box
MAX_ROUNDS = 2000
LP_OPTIONS: dict[str, Any] = {
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "primal_feasibility_tolerance": 1e-8,
}
# A gradient method goes first if the copies have so many inputs in all, and each is curved or has so many.
MANY_INPUTS, FEW_DIMENSIONS = 100, 5
STEPS_PER_INPUT, CUTS_PER_INPUT, NEAR = 12, 3, 0.04


def suits_cuts(problem: HostProblem) -> bool:
    """Whether there are networks, all convex and with few inputs, and no lifted LP would do as well."""
    if not problem.groups or not problem.is_convex:
        return False
    sizes = [
        (group.network.n_inputs, group.network.n_units / np.sum(group.sides)) for group in problem.binding
    ]
    is_large = all(units >= MIN_UNITS_PER_INPUT * inputs for inputs, units in sizes)
    return all(inputs <= MAX_INPUTS for inputs, _ in sizes) and (is_large or problem.is_smooth)


class CutLoop:
    """The host's LP with a changing set of cuts. It starts from cuts at the run's trail and start.

    Attributes:
        program: The host, with a column for each input that is not one already.
        lp: That program without integrality, followed by the cuts.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.program, self.epigraphs, self._links = with_input_columns(run.problem)
        self.cost = np.append(run.problem.cost, np.zeros(len(self._links)))
        self.lp = run.highs(self.program, relaxed=True, **LP_OPTIONS)
        self._idle = np.zeros(0, int)  # per cut, the rounds since it last had a dual
        self._average: Array | None = None  # of the LP's recent points
        self._guess: Array | None = None  # where that starts
        lower, upper = self.program.lower, self.program.upper
        self._middle = (np.clip(-FAR, lower, upper) + np.clip(FAR, lower, upper)) / 2
        known = [*run.trail, *([] if run.start is None else [np.nan_to_num(run.start)])]
        points = np.array([self._middle, *map(self.extended, known)])
        for epigraphs in self.epigraphs:
            self._cut_at(epigraphs, points[:, epigraphs.columns])
        self._distances = [FAR, FAR**2]
        self._cut_far_away()
        if not run.trail:
            self._cut_near_optimum()

    def extended(self, point: Array) -> Array:
        """A point of the host, with the columns that were added for inputs."""
        return np.append(point, self._links(point))

    def extended_box(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """A box of the host, with the columns that were added for inputs."""
        low, high = self._links.interval(lower, upper)
        return np.append(lower, low), np.append(upper, high)

    def converge(
        self, tolerance: float = TOLERANCE, *, cutoff: float = np.inf, rounds: int = MAX_ROUNDS
    ) -> tuple[Array | None, float]:
        """Cut until the LP's point satisfies the networks, or for so many rounds.

        Returns the last point and its value, which is a bound. There is no point if the LP has no optimum,
        or once the bound is above the cutoff.
        """
        run, bound = self.run, -np.inf
        self._average, self._guess = self._guess, None
        for done in range(rounds):
            while (status := self.lp.solve(run.deadline)) == Status.UNBOUNDED and self._distances:
                self._cut_far_away()
            if status != Status.OPTIMAL:
                return None, np.inf if status == Status.INFEASIBLE else bound
            run.nodes += 1
            point, previous, bound = self.lp.point, bound, self.lp.value
            self._idle = np.where(self.lp.row_duals[len(self.program.rows) :] == 0, self._idle + 1, 0)
            if bound > cutoff:
                return None, bound
            has_risen = bound > previous + 1e-9 * (1 + abs(bound))
            is_cut = done + 1 < rounds and self._separate(point, tolerance, drop=has_risen)
            if is_cut or done:
                run.trail.append(point[: run.problem.width])
            if not is_cut:
                break
            run.update_dual_bound(-np.inf)
        return point, bound

    def add_rows(self, rows: Rows) -> None:
        """Add cuts of another kind. They are dropped when idle, like the others."""
        self.lp.add_rows(rows)
        self._idle = np.append(self._idle, np.zeros(len(rows), int))

    def held_cuts(self, most_idle: float) -> Rows:
        """The cuts that have been slack for at most so many rounds."""
        return self.lp.rows(len(self.program.rows) + np.flatnonzero(self._idle <= most_idle))

    def _cut_near_optimum(self) -> None:
        """Take cuts at the last points of a gradient method, if the LP's pivots would cost more than that."""
        most = max((each.network.n_inputs for each in self.epigraphs), default=0)
        inputs = sum(len(each) * each.network.n_inputs for each in self.epigraphs)
        is_flat = not any(each.is_smooth for each in self.epigraphs)
        if inputs < MANY_INPUTS or (is_flat and most < FEW_DIMENSIONS) or not self.cost.any():
            return
        lower, upper = propagate(
            self.program.rows, self.program.lower, self.program.upper, self.program.integer
        )
        steps, boxed = (
            STEPS_PER_INPUT * max(most, FEW_DIMENSIONS),
            replace(self.program, lower=lower, upper=upper),
        )
        points = last_steps(
            boxed, self.cost, self.epigraphs, steps, 1 + CUTS_PER_INPUT * most, self.run.deadline
        )
        self._guess = points.mean(axis=0)
        for epigraphs in self.epigraphs:
            if epigraphs.is_smooth:  # its last points would all give nearly the same cut
                self._cut_around(epigraphs, points[-1], NEAR)
            else:
                self._cut_at(
                    epigraphs, points[-CUTS_PER_INPUT * epigraphs.network.n_inputs :, epigraphs.columns]
                )
        self._idle[:] = IDLE_ROUNDS + 1  # most will never bind

    def _cut_far_away(self) -> None:
        """Take cuts along the inputs that have no bounds, further out each time, to bound the LP."""
        is_open, distance = np.isinf(self.program.upper - self.program.lower), self._distances.pop(0)
        for epigraphs in self.epigraphs:
            if is_open[epigraphs.columns[:, : epigraphs.network.n_inputs]].any():
                self._cut_around(epigraphs, self._middle, distance)

    def _cut_around(self, epigraphs: Epigraphs, point: Array, distance: float) -> None:
        """Take cuts on either side of a point, along each input."""
        steps = distance * np.eye(epigraphs.network.n_inputs, epigraphs.columns.shape[1])[:, None]
        self._cut_at(epigraphs, point[epigraphs.columns] + np.vstack([steps, -steps]))

    def _cut_at(self, epigraphs: Epigraphs, values: Array) -> None:
        """Take the distinct cuts at several values of each copy's columns."""
        rows, ceilings = epigraphs.cuts(values)
        keys = ceilings + rows @ np.sqrt(2 + np.arange(rows.shape[2]))
        order, is_new = np.argsort(keys, axis=0), np.ones(keys.shape, bool)
        np.put_along_axis(is_new, order[1:], np.diff(np.take_along_axis(keys, order, 0), axis=0) != 0, 0)
        self._add(epigraphs.columns, rows, ceilings, is_new)

    def _separate(self, point: Array, tolerance: float, drop: bool) -> bool:
        """Add cuts that the point violates, and return whether there are any."""
        self._average = point if self._average is None else MEMORY * self._average + (1 - MEMORY) * point
        found = []
        for epigraphs in self.epigraphs:
            here, centre = point[epigraphs.columns], self._average[epigraphs.columns]
            rows, ceilings = epigraphs.cuts(here + BLEND[:, None, None] * (centre - here))
            if (has_no_cut := ~rows[0].any(axis=1)).any():  # at the edge of its domain, as log is at 0
                inwards = RETREATS[:, None, None] * (self._middle[epigraphs.columns] - here)
                more, limits = epigraphs.cuts(here + inwards)
                rows = np.vstack([rows, more * has_no_cut[:, None]])
                ceilings = np.vstack([ceilings, limits * has_no_cut])
            new = np.vecdot(rows, here) - ceilings > tolerance + 1e-12 * abs(ceilings)
            new[1:] &= (rows[1:] != rows[:-1]).any(axis=2)
            if new.any():
                found.append((epigraphs.columns, rows, ceilings, new))
        if found and drop and (self._idle > 2 * IDLE_ROUNDS).any():
            stale = self._idle > IDLE_ROUNDS
            self.lp.delete_rows(len(self.program.rows) + np.flatnonzero(stale))
            self._idle = self._idle[~stale]
        for cuts in found:
            self._add(*cuts)
        return bool(found)

    def _add(self, columns: Array, rows: Array, ceilings: Array, chosen: Array) -> None:
        self.lp.add_cuts(columns[np.nonzero(chosen)[1]], rows[chosen], ceilings[chosen])
        self._idle = np.append(self._idle, np.zeros(chosen.sum(), int))
