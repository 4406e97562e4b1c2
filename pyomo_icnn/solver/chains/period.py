"""One period as a small dense problem, and a chain of them.

A period's variables are `v = (state, actions, auxiliaries, results)`. The first two make up `x`, which
decides the results and the next state. The host's other columns are solved from its equations. An affine
function of `v` is an array whose last entry is the constant.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import block_diag, csr_array

from ...backends import Rows
from ...deadline import Deadline
from ...network import Affine, Array, Builder
from ..problem import FEASIBILITY, HostProblem
from ..search.boxes import least_over
from .timeline import UNDATED, Timeline, timeline_of

MAX_COLUMNS = 200  # in a period
PIVOT = 1e-6  # the least that is divided by, relative to the largest coefficient of its row
NOISE = 1e-12  # what elimination leaves of a coefficient that cancels


class Period:
    """Minimise a cost over `v` in a box, subject to `rows @ (v, 1) <= 0` and `results = network(x)`.

    Attributes:
        state, actions, x, auxiliaries, results: Slices of `v`.
        columns: The host's column for each variable.
        own, values: The host's columns that begin in this period, and each as a function of `v`.
        next_state: The state of the next period, as functions of `v`.
    """

    def __init__(
        self, problem: HostProblem, box: tuple[Array, Array], timeline: Timeline, index: int
    ) -> None:
        host, copies, state = problem.host, timeline.copies[index], timeline.state(index)
        self.own = np.flatnonzero(timeline.first == index)
        local = np.append(state, self.own)
        constants = np.where(timeline.first == UNDATED, box[0], 0.0)

        def dense(functions: Affine) -> Array:
            return np.column_stack(
                [functions.matrix(problem.width)[:, local].toarray(), functions(constants)]
            )

        rows, inputs = host.rows[timeline.rows == index], [dense(copy.inputs) for copy in copies]
        body, equal = dense(rows.body), rows.lower == rows.upper
        is_own, is_fed = (
            np.arange(len(local)) >= len(state),
            np.count_nonzero(np.vstack(inputs)[:, :-1], axis=0) > 0,
        )
        is_result, is_handed_on = problem.is_result[local] & is_own, timeline.last[local] > index
        equations = _shifted(body[equal], -rows.lower[equal])
        solvable = is_own & ~is_result & ~host.integer[local]
        values, kept, unsolved = _eliminated(equations, solvable, is_result, is_fed, is_handed_on)

        decides = values[:-1][is_fed | is_handed_on, :-1].any(axis=0) | host.integer[local]
        kinds = ~is_own, is_own & kept & decides & ~is_result, is_own & kept & ~decides & ~is_result
        results = len(state) + np.searchsorted(self.own, np.concatenate([c.results[0] for c in copies]))
        order = np.concatenate([*map(np.flatnonzero, kinds), results])
        ends = np.cumsum([0, *map(np.sum, kinds), len(results)]).tolist()
        self.state, self.actions, self.auxiliaries, self.results = map(slice, ends[:-1], ends[1:])
        self.x, self.columns = slice(0, ends[2]), local[order]
        self.lower, self.upper, self.integer = (part[self.columns] for part in (*box, host.integer))
        values = values[:, np.append(order, -1)]
        self.values = values[len(state) : -1]
        handed_on = np.flatnonzero(is_handed_on)
        self.next_state = values[handed_on[np.argsort(local[handed_on])]]

        unsolved = unsolved[:, np.append(order, -1)]
        limited = np.vstack([body[~equal] @ values, values[:-1][~kept]])
        lower, upper = (
            np.append(side[~equal], end[local[~kept]])
            for side, end in zip((rows.lower, rows.upper), box, strict=True)
        )
        at_most = np.vstack([_shifted(limited, -upper), _shifted(-limited, lower), unsolved, -unsolved])
        self.rows = self._without_bounds(at_most[np.isfinite(at_most[:, -1])])

        builder = Builder(ends[2])
        fed = (part @ values for part in inputs)
        logits = [
            builder.embed(copy.network, Affine.dense(part[:, self.x], part[:, -1]))
            for copy, part in zip(copies, fed, strict=True)
        ]
        self.network = builder.finish(Affine.stack(logits))

    @cached_property
    def state_equations(self) -> Affine:
        """The next period's state minus `next_state`, over `v` and then that state."""
        own = -self.next_state
        return Affine.dense(np.hstack([own[:, :-1], np.eye(len(own))]), own[:, -1])

    def _without_bounds(self, rows: Array) -> Array:
        """Move the rows that have one variable into the box, and drop those that the box implies."""
        alone = np.count_nonzero(rows[:, :-1], axis=1) == 1
        for row in rows[alone]:
            (at,) = np.flatnonzero(row[:-1])
            limit = np.clip(-row[-1] / row[at], self.lower[at], self.upper[at])
            (self.upper if row[at] > 0 else self.lower)[at] = limit
        return rows[-least(-rows, self.lower, self.upper) > FEASIBILITY / 10]


@dataclass(frozen=True, eq=False)
class Chain:
    """Periods, each of which hands a state to the next, and the rows that join distant ones.

    Attributes:
        constants: The value of each of the host's columns that belongs to no period, and 0 for the others.
    """

    problem: HostProblem
    periods: list[Period]
    joining: Rows
    constants: Array

    @classmethod
    def of(cls, problem: HostProblem, box: tuple[Array, Array], deadline: Deadline) -> "Chain | None":
        """The chain that a problem is over a box, if it is one and time allows."""
        if (problem.is_result & (~problem.exact | problem.host.integer)).any():
            return None
        timeline = timeline_of(problem, *box)
        if timeline is None:
            return None
        count, dated = len(timeline.copies), timeline.first != UNDATED
        begun = np.bincount(timeline.first[dated], minlength=count).cumsum()
        ended = np.bincount(timeline.last[dated] + 1, minlength=count + 1).cumsum()[:-1]
        if (begun - ended).max() > MAX_COLUMNS:
            return None
        periods = [Period(problem, box, timeline, index) for index in range(count) if deadline.left]
        if len(periods) < count:
            return None
        if not all(np.isfinite([p.lower[p.actions], p.upper[p.actions]]).all() for p in periods):
            return None
        return cls(
            problem, periods, problem.host.rows[timeline.rows == UNDATED], np.where(dated, 0.0, box[0])
        )

    @cached_property
    def columns(self) -> Affine:
        """The host's columns, as functions of the variables of all periods in a row."""
        own = np.concatenate([period.own for period in self.periods])
        weight = csr_array(block_diag([period.values[:, :-1] for period in self.periods]))
        weight.eliminate_zeros()
        values = Affine(weight, np.concatenate([period.values[:, -1] for period in self.periods]))
        return values.mapped(Affine.columns(own).matrix(self.problem.width).T).shifted(self.constants)

    def point(self, path: list[Array]) -> Array:
        """The host's columns, from the variables of each period."""
        point = self.constants.copy()
        for period, v in zip(self.periods, path, strict=True):
            point[period.own] = apply(period.values, v)
        return point


def apply(functions: Array, v: Array) -> Array:
    """The values of one function or a row of functions each, at one `v` or a row of `v` each."""
    return v @ functions[..., :-1].T + functions[..., -1]


def as_affine(functions: Array) -> Affine:
    """A row of functions each, in sparse form."""
    return Affine.dense(functions[:, :-1], functions[:, -1])


def least(functions: Array, lower: Array, upper: Array) -> Array:
    """The least value of each function over a box, which may be infinite."""
    return least_over(functions[..., :-1], lower, upper) + functions[..., -1]


def _shifted(functions: Array, offsets: Array) -> Array:
    return np.column_stack([functions[:, :-1], functions[:, -1] + offsets])


def _eliminated(
    equations: Array, solvable: Array, is_result: Array, is_fed: Array, is_handed_on: Array
) -> tuple[Array, Array, Array]:
    """Solve `equations = 0` for some of the `solvable` columns, such that no input depends on a result.

    Returns:
        Each column, and then 1, as a function of the columns that are kept; which those are; and the
        equations that are left.
    """
    values, kept, left = np.eye(len(solvable) + 1), np.ones(len(solvable), bool), []
    for equation in equations[np.argsort(equations[:, :-1][:, is_result].any(axis=1), kind="stable")]:
        row = equation @ values
        row[:-1][abs(row[:-1]) <= NOISE * (abs(equation) @ abs(values))[:-1]] = 0.0
        size = abs(row[:-1])
        usable = solvable & (size > PIVOT * size.max(initial=0.0))
        feeds = values[:-1][is_fed, :-1].any(axis=0)
        choices = usable & ~feeds & is_handed_on, usable & ~feeds, usable & ~size[is_result].any()
        choice = next((choice for choice in choices if choice.any()), None)
        if choice is None:
            left.append(row)
            continue
        pivot = (size * choice).argmax()
        values -= np.outer(values[:, pivot], row / row[pivot])
        values[:, pivot], kept[pivot] = 0.0, False
    return values, kept, np.reshape(left, (-1, len(values))) @ values
