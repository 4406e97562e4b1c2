"""Convex networks as cuts in input space (Kelley's method, with in-out stabilisation).

For a convex logit f and any point p, `result >= f(p) + f'(p) @ (inputs - p)` is valid. The LP of the host
under such cuts is a relaxation, and a solution of it that no network objects to is optimal.
"""

from dataclasses import dataclass

import numpy as np

from ...backends import Program, Rows, Status
from ...network import Affine, Array, Network
from ..problem import HostProblem
from ..run import Run

MAX_INPUTS = 40  # cuts converge too slowly in more dimensions than this
MIN_UNITS_PER_INPUT = 4  # with fewer, the lifted LP is as small
TOLERANCE = 1e-7
BLEND = np.array([0.0, 0.5, 0.85])  # cuts are taken on the way from the LP's point to the recent average
MEMORY = 0.7  # of that average
IDLE_ROUNDS = 3  # a cut that has been slack for this long is dropped
FAR = 1e3  # where the first cuts are taken, along inputs without bounds
STALL = 0.02
MAX_ROUNDS = 2000


def suits_cuts(problem: HostProblem) -> bool:
    """Whether there are networks, all convex, and each is cheaper to cut than to lift."""
    sizes = (
        (group.network.n_inputs, group.network.n_units / np.sum(group.sides)) for group in problem.binding
    )
    worthwhile = all(n <= min(MAX_INPUTS, units / MIN_UNITS_PER_INPUT) for n, units in sizes)
    return bool(problem.groups) and problem.is_convex and worthwhile


@dataclass
class Epigraphs:
    """The constraints `sign * result >= sign * logit` that share a network, logit and sign."""

    network: Network
    weights: Array  # the sign, at the logit's place
    columns: Array  # per constraint: its inputs, then its result

    def tangents(self, X: Array) -> tuple[Array, Array]:
        """The cuts at the rows of `X`, as `coefficients @ (inputs, result) <= ceiling`."""
        on = self.network.forward(X)[1]
        slopes, constants = self.network.linearise(on, np.tile(self.weights, (len(X), 1)))
        return np.column_stack([slopes, np.full(len(X), -self.weights.sum())]), -constants


class CutLoop:
    """The host's LP with a changing set of cuts. It starts from cuts at the run's trail and start."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.program, self.epigraphs, self._links = _with_input_columns(run.problem)
        self.lp = run.highs(self.program, relaxed=True, presolve="off", primal_feasibility_tolerance=1e-8)
        self._idle = np.zeros(0, int)  # per cut, the rounds since it last had a dual
        self._average: Array | None = None
        lower, upper = self.program.lower, self.program.upper
        middle = (np.clip(-FAR, lower, upper) + np.clip(FAR, lower, upper)) / 2
        points = [
            middle,
            *map(self.extended, [*run.trail, *([] if run.start is None else [np.nan_to_num(run.start)])]),
        ]
        for epigraphs in self.epigraphs:
            n, inputs = epigraphs.network.n_inputs, epigraphs.columns[:, :-1]
            X = [point[inputs] for point in points]
            if np.isinf((upper - lower)[inputs]).any():
                X += [X[0] + FAR * step for step in np.vstack([np.eye(n), -np.eye(n)])]  # to bound the LP
            self._add(np.tile(epigraphs.columns, (len(X), 1)), *epigraphs.tangents(np.vstack(X)))

    def extended(self, point: Array) -> Array:
        """A point of the host, with the columns that were added for inputs."""
        return np.append(point, self._links(point))

    def converge(self, enough: float = np.inf) -> tuple[Array | None, float]:
        """Cut until the LP's point satisfies the networks. Return that point, if there is one, and a bound.

        Once the bound is above `enough` and has nearly stopped rising, give up on the point.
        """
        run, bound = self.run, -np.inf
        self._average = None
        for done in range(MAX_ROUNDS):
            if (status := self.lp.solve(run.deadline)) != Status.OPTIMAL:
                return None, np.inf if status == Status.INFEASIBLE else bound
            run.nodes += 1
            point, previous, bound = self.lp.point, bound, self.lp.value
            self._idle = np.where(self.lp.row_duals[len(self.program.rows) :] == 0, self._idle + 1, 0)
            if bound - previous < STALL * (bound - enough):
                break
            is_cut = self._separate(point, drop=bound > previous + 1e-9 * (1 + abs(bound)))
            if is_cut or done:
                run.trail.append(point[: run.problem.width])
            if not is_cut:
                return point, bound
            run.update_dual_bound(-np.inf)
        return None, bound

    def held_cuts(self, most_idle: float) -> Rows:
        """The cuts that have been slack for at most so many rounds."""
        return self.lp.rows(len(self.program.rows) + np.flatnonzero(self._idle <= most_idle))

    def _separate(self, point: Array, drop: bool) -> bool:
        """Add cuts that the point violates, and return whether there are any."""
        self._average = point if self._average is None else MEMORY * self._average + (1 - MEMORY) * point
        found = []
        for epigraphs in self.epigraphs:
            here, centre = point[epigraphs.columns], self._average[epigraphs.columns[:, :-1]]
            X = here[:, :-1] + BLEND[:, None, None] * (centre - here[:, :-1])
            rows, ceilings = epigraphs.tangents(X.reshape(-1, X.shape[2]))
            rows, ceilings = rows.reshape(len(BLEND), *here.shape), ceilings.reshape(len(BLEND), -1)
            new = np.vecdot(rows, here) - ceilings > TOLERANCE + 1e-12 * abs(ceilings)
            new[1:] &= (rows[1:] != rows[:-1]).any(axis=2)
            if new.any():
                found.append((np.broadcast_to(epigraphs.columns, rows.shape)[new], rows[new], ceilings[new]))
        if found and drop and (self._idle > 2 * IDLE_ROUNDS).any():
            stale = self._idle > IDLE_ROUNDS
            self.lp.delete_rows(len(self.program.rows) + np.flatnonzero(stale))
            self._idle = self._idle[~stale]
        for cuts in found:
            self._add(*cuts)
        return bool(found)

    def _add(self, columns: Array, coefficients: Array, ceilings: Array) -> None:
        self.lp.add_cuts(columns, coefficients, ceilings)
        self._idle = np.append(self._idle, np.zeros(len(ceilings), int))


def _with_input_columns(problem: HostProblem) -> tuple[Program, list[Epigraphs], Affine]:
    """The host with a column for every input, the epigraphs, and the new columns in terms of the old."""
    epigraphs, linked, width = [], [Affine.constant([])], problem.width
    for group in problem.binding:
        weight, shape = group.inputs.weight, (len(group), group.network.n_inputs)
        first = np.append(weight.indices, 0)[weight.indptr[:-1]]
        is_column = (np.diff(weight.indptr) == 1) & (np.append(weight.data, 0)[weight.indptr[:-1]] == 1)
        is_column &= group.inputs.bias == 0
        ordered = np.sort(np.where(is_column, first, -1 - np.arange(len(first))).reshape(shape), axis=1)
        is_column &= (np.diff(ordered, axis=1) != 0).all(axis=1).repeat(shape[1])  # none twice in a row
        linked.append(group.inputs[~is_column])
        columns = np.where(is_column, first, width + np.cumsum(~is_column) - 1).reshape(shape)
        width += len(linked[-1])
        for sign, needed in zip((1, -1), group.sides, strict=True):
            for logit in np.flatnonzero(needed).tolist():
                weights = sign * np.eye(1, group.network.n_logits, logit)[0]
                epigraphs.append(
                    Epigraphs(group.network, weights, np.column_stack([columns, group.results[:, logit]]))
                )
    host, links = problem.host, Affine.stack(linked)
    lower, upper = links.interval(host.lower, host.upper)
    definitions = Rows.between(0, Affine.columns(np.arange(problem.width, width)) - links, 0)
    # The implied bounds only place the first cuts. They are widened, so that they take no dual value.
    room = 1 + abs(upper - lower)
    return host.extended([definitions], lower - room, upper + room), epigraphs, links
