"""Convex uses as gradient cuts in input space."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..formulation import Program, Rows
from ..network import Affine, Array, Network
from .direct import keep_duals
from .problem import Problem
from .run import Run, Status

TOLERANCE = 1e-7
BLEND = np.array([0.0, 0.5, 0.85])  # cuts are taken on the way from the LP's point to the recent average
MEMORY = 0.7  # of that average
IDLE_ROUNDS = 3  # a cut that has been slack for this long is dropped
STALL = 0.02
MAX_ROUNDS = 2000


@dataclass
class Family:
    """The constraints `sign * result >= sign * logit` that share a network, logit and sign."""

    network: Network
    weights: Array  # the sign, at the logit's place
    columns: Array  # per constraint: its inputs, then its result

    def cuts(self, X: Array) -> tuple[Array, Array]:
        """Tangents at the rows of `X`, as `coefficients @ (inputs, result) <= ceiling`."""
        on = self.network.forward(X)[1]
        slopes, constants = self.network.linearise(on, np.tile(self.weights, (len(X), 1)))
        return np.column_stack([slopes, np.full(len(X), -self.weights.sum())]), -constants


class Master:
    """The host's LP with a changing set of cuts. `points` are earlier solutions, to start from."""

    def __init__(self, run: Run, points: Sequence[Array]) -> None:
        self.run = run
        self.program, self.families, self.extend = _with_input_columns(run.problem)
        options = {"presolve": "off", "primal_feasibility_tolerance": 1e-8, "small_matrix_value": 1e-12}
        self.highs = run.highs(self.program, run.problem.cost, relaxed=True, **options)
        self.idle = np.zeros(0, int)
        self.average: Array | None = None
        lower, upper = np.maximum(self.program.lower, -1e3), np.minimum(self.program.upper, 1e3)
        lower, upper = np.minimum(lower, self.program.upper), np.maximum(upper, self.program.lower)
        samples = [(lower + upper) / 2, *map(self.extend, points)]
        for family in self.families:
            n = family.network.n_inputs
            X = [point[family.columns[:, :-1]] for point in samples]
            if np.isinf((self.program.upper - self.program.lower)[family.columns[:, :-1]]).any():
                X += [X[0] + 1e3 * step for step in np.vstack([np.eye(n), -np.eye(n)])]  # to bound the LP
            self._add(*family.cuts(np.vstack(X)), np.tile(family.columns, (len(X), 1)))

    def converge(self, enough: float = np.inf) -> tuple[Array | None, float]:
        """Cut until the LP's point satisfies the networks. Return that point, if there is one, and a bound.

        Once the bound is above `enough` and has nearly stopped rising, give up on the point.
        """
        run, bound = self.run, -np.inf
        self.average = None
        for _ in range(MAX_ROUNDS):
            status = run.solve(self.highs)
            if status != Status.kOptimal:
                return None, np.inf if status == Status.kInfeasible else bound
            run.nodes += 1
            found = self.highs.getSolution()
            point, previous, bound = np.array(found.col_value), bound, self.highs.getObjectiveValue()
            self.idle = np.where(np.array(found.row_dual)[len(self.program.rows) :] == 0, self.idle + 1, 0)
            run.trail.append(point[: run.problem.width])
            if bound - previous < STALL * (bound - enough):
                break
            if not self.separate(point, drop=bound > previous + 1e-9 * (1 + abs(bound))):
                return point, bound
            run.prove(-np.inf)
        return None, bound

    def held_cuts(self, most_idle: float) -> Rows:
        rows = len(self.program.rows) + np.flatnonzero(self.idle <= most_idle).astype(np.int32)
        if not len(rows):
            return Rows.between(0, Affine.constant([]), 0)
        _, _, lower, upper, count = self.highs.getRows(len(rows), rows)
        _, starts, columns, data = self.highs.getRowsEntries(len(rows), rows)
        weight = csr_array(
            (data, columns, np.append(starts, count)), shape=(len(rows), len(self.program.lower))
        )
        return Rows(Affine(weight, np.zeros(len(rows))), lower, upper)

    def separate(self, point: Array, drop: bool = False) -> bool:
        """Add cuts that the point violates, and return whether there are any."""
        self.average = point if self.average is None else MEMORY * self.average + (1 - MEMORY) * point
        found = []
        for family in self.families:
            here, centre = point[family.columns], self.average[family.columns[:, :-1]]
            X = here[:, :-1] + BLEND[:, None, None] * (centre - here[:, :-1])
            rows, ceilings = family.cuts(X.reshape(-1, X.shape[2]))
            rows, ceilings = rows.reshape(len(BLEND), *here.shape), ceilings.reshape(len(BLEND), -1)
            new = np.vecdot(rows, here) - ceilings > TOLERANCE * (1 + abs(here[:, -1]))
            new[1:] &= (rows[1:] != rows[:-1]).any(axis=2)
            if new.any():
                found.append((rows[new], ceilings[new], np.broadcast_to(family.columns, rows.shape)[new]))
        if found and drop and (self.idle > 2 * IDLE_ROUNDS).any():
            self.drop(self.idle > IDLE_ROUNDS)
        for cuts in found:
            self._add(*cuts)
        return bool(found)

    def drop(self, cuts: Array) -> None:
        rows = len(self.program.rows) + np.flatnonzero(cuts)
        self.highs.deleteRows(len(rows), rows)
        self.idle = self.idle[~cuts]

    def _add(self, rows: Array, ceilings: Array, columns: Array) -> None:
        count, starts = len(rows), np.arange(len(rows)) * rows.shape[1]
        self.highs.addRows(
            count, np.full(count, -np.inf), ceilings, rows.size, starts, columns.ravel(), rows.ravel()
        )
        self.idle = np.append(
            self.idle, np.zeros(self.highs.getNumRow() - len(self.program.rows) - len(self.idle), int)
        )


def solve_by_cuts(run: Run, points: Sequence[Array]) -> tuple[Master, Array | None]:
    """Solve the LP, or the relaxation of a MILP. If cuts cannot bound it, the run stays unsolved."""
    run.method = "cuts"
    master = Master(run, points)
    point, bound = master.converge()
    if point is not None and run.offer(point) and not master.program.integer.any():
        keep_duals(run, master.highs)
    run.prove(bound)
    return master, point


def _with_input_columns(problem: Problem) -> tuple[Program, list[Family], Any]:
    """The host with a column for every input, the families, and a map from a point to those columns."""
    members: dict[tuple[int, int, int], tuple[Network, list[Array]]] = {}
    linked, width = [Affine.constant([])], problem.width
    for use, sides in zip(problem.uses, problem.binding, strict=True):
        weight, columns = use.inputs.weight, use.inputs.weight.indices
        plain = use.inputs.varies.all() and (weight.data == 1).all() and not use.inputs.bias.any()
        if not (plain and len(set(columns.tolist())) == weight.nnz == len(use.inputs)):
            linked.append(use.inputs)
            columns, width = width + np.arange(len(use.inputs)), width + len(use.inputs)
        for sign, needed in zip((1, -1), sides, strict=True):
            for logit in np.flatnonzero(needed).tolist():
                family = members.setdefault((id(use.network), logit, sign), (use.network, []))
                family[1].append(np.append(columns, use.results[logit]))
    families = [
        Family(network, sign * np.eye(1, network.n_logits, logit)[0], np.array(columns))
        for (_, logit, sign), (network, columns) in members.items()
    ]
    host, links = problem.host, Affine.stack(linked)
    lower, upper = links.interval(host.lower, host.upper)
    rows = Rows.stack(
        [host.rows, Rows.between(0, Affine.columns(np.arange(problem.width, width)) - links, 0)]
    )
    # The implied bounds only place the first cuts. They are widened, so that they take no dual value.
    room = 1 + abs(upper - lower)
    program = Program(
        rows,
        np.append(host.lower, lower - room),
        np.append(host.upper, upper + room),
        np.append(host.integer, np.zeros(len(links), bool)),
    )
    return program, families, lambda point: np.append(point, links(point))
