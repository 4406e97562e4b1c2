"""One LP or MILP, solved so that neither units nor big-M values can make the answer wrong.

HiGHS takes a column within 1e-6 of a whole number as whole, which a big-M turns into a real leak. So a
point counts only once its integers are rounded and the rest is solved again. If that is worse than
HiGHS claimed, the solve is repeated more strictly, and then split on the integer that leaks most.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..arguments import require_counts, require_sizes
from ..deadline import NEVER, Deadline, interruption
from ..errors import Error
from ..network import Affine, Array
from .highs import HighsModel, session
from .program import Program
from .propagation import propagate, tighten_big_m
from .scaling import Scaling
from .status import Status
from .watchdog import messages_of

STRICT = {"mip_feasibility_tolerance": 1e-9, "primal_feasibility_tolerance": 1e-9}
EXACT = 1e-9  # a rounded point that breaks no row by more than this needs no second solve
WATCHED_MILP, WATCHED_LP = 50_000, 200_000  # nonzeros, from which HiGHS overruns time limits
NOISE = 2e-6  # HiGHS's tolerances move a scaled objective by about this much


@dataclass(frozen=True)
class Limits:
    """When a solve ends.

    Attributes:
        deadline: The time limit.
        rel_gap, abs_gap: A MILP ends at either gap. `abs_gap=None` is 1e-6 of a typical cost term.
        cutoff: A MILP ignores points above this value.
        target: A MILP ends with a point at this value or below.
        nodes: A MILP ends after so many nodes; with `insist`, only once it has a point.
    """

    deadline: Deadline = NEVER
    rel_gap: float = 1e-4
    abs_gap: float | None = None
    cutoff: float = np.inf
    target: float = -np.inf
    nodes: int | None = None
    insist: bool = False

    def __post_init__(self) -> None:
        require_sizes(rel_gap=self.rel_gap, abs_gap=self.abs_gap)
        require_counts(nodes=self.nodes)

    def scaled(self, objective_scale: float) -> "Limits":
        """The same limits, for an objective that is divided by a scale."""
        abs_gap = None if self.abs_gap is None else self.abs_gap / objective_scale
        cutoff, target = self.cutoff / objective_scale, self.target / objective_scale
        return replace(self, abs_gap=abs_gap, cutoff=cutoff, target=target)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The end of a solve.

    Attributes:
        status: Why it ended.
        point, value: The best point, with whole integers, and its objective; or None and infinity.
        bound: A proved lower bound, which is infinite if there is no point at all.
        duals: Of an LP that was solved: those of the rows, and the reduced costs.
        earlier: Under the option `mip_improving_solution_save`: earlier incumbents, the best first.
    """

    status: Status
    point: Array | None = None
    value: float = np.inf
    bound: float = -np.inf
    duals: tuple[Array, Array] | None = None
    earlier: Sequence[Array] = ()

    def unscaled(self, scaling: Scaling, program: Program) -> "Outcome":
        """In the units of the original program."""
        point = self.point
        if point is not None:
            point = scaling.unscaled(point).clip(program.lower, program.upper) + 0.0
        value, bound = self.value * scaling.objective_scale, self.bound * scaling.objective_scale
        duals = self.duals and scaling.unscaled_duals(*self.duals)
        return Outcome(self.status, point, value, bound, duals, [*map(scaling.unscaled, self.earlier)])


def minimize(
    program: Program,
    objective: Affine,
    limits: Limits = Limits(),
    *,
    start: Array | None = None,
    is_scaled: bool = False,
    log: Callable[[str], None] | None = None,
    **options: Any,
) -> Outcome:
    """Solve an LP or a MILP.

    Args:
        program: The rows, bounds and integrality.
        objective: One affine function of the columns.
        limits: When to end.
        start: A point for a MILP to start from.
        is_scaled: The caller has scaled the program and tightened its big-M values already.
        log: Takes each line of HiGHS's log.
        **options: HiGHS options.

    Returns:
        The status, the best point and a bound, in the program's own units.

    Raises:
        Error: HiGHS rejects an option or a number.
    """
    cost = np.bincount(objective.weight.indices, objective.weight.data, program.width).astype(float)
    offset = float(objective.bias[0])
    if is_scaled:
        with session():
            return _Solve(cost, offset, limits, log, options).minimize(program, start)
    if program.integer.any():
        program = with_tight_big_m(program)
    scaling = Scaling.of(program, cost)
    solve = _Solve(*scaling.objective(cost, offset), limits.scaled(scaling.objective_scale), log, options)
    with session():
        outcome = solve.minimize(scaling.program(program), None if start is None else scaling.scaled(start))
    return outcome.unscaled(scaling, program)


def with_tight_big_m(program: Program, box: tuple[Array, Array] | None = None) -> Program:
    """The program with its big-M values cut to what a box needs: by default, the one that its rows imply."""
    lower, upper = box or propagate(program.rows, program.lower, program.upper, program.integer)
    rows = tighten_big_m(program.rows, lower, upper, program.integer)
    bounds = np.where(program.integer, [lower, upper], [program.lower, program.upper])
    return Program(rows, bounds[0], bounds[1], program.integer)


@dataclass
class _Solve:
    """The objective, limits and options that the attempts at one scaled program share."""

    cost: Array
    offset: float
    limits: Limits
    log: Callable[[str], None] | None
    options: dict[str, Any]
    earlier: Sequence[Array] = ()
    on_incumbent: Callable[[Outcome], None] | None = None

    def minimize(self, program: Program, start: Array | None) -> Outcome:
        """In this process, or if a large program has a time limit, in one that can be stopped."""
        deadline, large = self.limits.deadline, WATCHED_MILP if program.integer.any() else WATCHED_LP
        if program.rows.body.weight.nnz < large or not 0 < deadline.left < np.inf:
            return self._attempts(program, start)
        best = Outcome(Status.UNKNOWN)
        job = partial(replace(self, log=None)._serve, program, start, bool(self.log))
        for message in messages_of(job, deadline):
            if isinstance(message, Error):
                raise message
            if isinstance(message, str):
                self.log(message)  # type: ignore[misc]
            elif message.status != Status.UNKNOWN:
                return message
            else:
                best = min(message, best, key=lambda outcome: outcome.value)
        if deadline.left:  # the child has died, or knows no more
            return replace(best, status=Status.UNKNOWN if best.point is None else Status.FEASIBLE)
        return replace(best, status=Status.INTERRUPTED if interruption.is_set() else Status.TIME_LIMIT)

    def _serve(self, program: Program, start: Array | None, logs: bool, send: Callable[[Any], None]) -> None:
        """The child's side: send the log, each incumbent, and last the outcome."""
        self.log, self.on_incumbent = send if logs else None, send
        try:
            send(self._attempts(program, start))
        except Error as error:
            send(error)

    def _attempts(self, program: Program, start: Array | None) -> Outcome:
        if not program.integer.any():
            return self._lp(program, self.limits.deadline)
        best, leak = self._milp(program, start, self.limits.cutoff, {})
        if leak is None:
            return replace(best, earlier=self.earlier)
        self.on_incumbent = None  # from here on, a bound holds for a part only
        waiting, bound, status = [(program, best.bound)], np.inf, Status.OPTIMAL
        while waiting:
            part, inherited = waiting.pop()
            found, leak = self._milp(part, None, min(self.limits.cutoff, best.value), STRICT)
            best = min(best, found, key=lambda outcome: outcome.value)
            if leak is not None and (halves := _split(part, leak)):
                waiting += [(half, max(inherited, found.bound)) for half in halves]
                continue
            bound = min(bound, max(inherited, found.bound))
            if found.status not in (Status.OPTIMAL, Status.INFEASIBLE, Status.CUTOFF):
                bound, status = min([bound, *(least for _, least in waiting)]), found.status
                break
        if best.point is None and status == Status.OPTIMAL:
            status = Status.INFEASIBLE if bound == np.inf else Status.CUTOFF
        elif best.point is not None and status == Status.UNKNOWN:
            status = Status.FEASIBLE
        return Outcome(status, best.point, best.value, min(bound, best.value))

    def _model(self, program: Program, **options: Any) -> HighsModel:
        return HighsModel(program, self.cost, self.offset, **{**self.options, **options})

    def _lp(self, program: Program, deadline: Deadline, *, quiet: bool = False) -> Outcome:
        model = self._model(program)
        if self.log and not quiet:
            model.on_log(self.log)
        status = model.solve(deadline)
        if status == Status.OPTIMAL:
            return Outcome(
                status, model.point, model.value, model.bound, (model.row_duals, model.reduced_costs)
            )
        if status != Status.UNBOUNDED and program.width and model.has_point:
            return Outcome(status, model.point, model.value)
        return Outcome(status, bound=model.bound)

    def _milp(
        self, program: Program, start: Array | None, cutoff: float, strictness: dict[str, float]
    ) -> tuple[Outcome, Array | None]:
        """One attempt. If rounding spoils its point, that point comes second, as it was."""
        limits = self.limits
        abs_gap = 1e-6 if limits.abs_gap is None else limits.abs_gap
        ends = {"mip_rel_gap": limits.rel_gap, "mip_abs_gap": abs_gap, "objective_target": limits.target}
        ends |= {"objective_bound": cutoff + NOISE} | (
            {"mip_max_nodes": limits.nodes} if limits.nodes else {}
        )
        status, raw, bound = self._search(program, start, ends | strictness)
        if status == Status.UNKNOWN and limits.insist and limits.nodes:
            first = {"mip_max_nodes": np.iinfo(np.int32).max, "mip_max_improving_sols": 1}
            status, raw, bound = self._search(program, start, ends | strictness | first)
        if status == Status.INFEASIBLE and cutoff < np.inf:
            status = Status.CUTOFF
        bound = min(bound, cutoff + NOISE)
        if raw is None:
            return Outcome(status, bound=bound), None
        found, claimed = self._rounded(program, raw), self.cost @ raw + self.offset
        if status == Status.OPTIMAL and claimed > cutoff + NOISE:
            status = Status.CUTOFF
        allowed = bound + max(abs_gap, limits.rel_gap * abs(claimed)) if status == Status.OPTIMAL else -np.inf
        holds = found.value <= max(claimed + NOISE + 1e-9 * abs(claimed - self.offset), allowed)
        leaks = not holds and (status in (Status.OPTIMAL, Status.TARGET) or found.point is None)
        leaks &= status in (Status.OPTIMAL, Status.TARGET, Status.FEASIBLE)
        if leaks:
            status = Status.UNKNOWN if found.point is None else Status.FEASIBLE
        return Outcome(status, found.point, found.value, min(bound, found.value)), raw if leaks else None

    def _search(
        self, program: Program, start: Array | None, options: dict[str, Any]
    ) -> tuple[Status, Array | None, float]:
        """HiGHS's own status, point and bound."""
        model = self._model(program, **options)
        if self.log:
            model.on_log(self.log)
        if self.on_incumbent:
            model.on_incumbent(partial(self._pass_on, self.on_incumbent, program))
        if start is not None:
            model.set_start(start)
        status, self.earlier = model.solve(self.limits.deadline), model.earlier_points
        return status, model.point if model.has_point and status != Status.UNBOUNDED else None, model.bound

    def _pass_on(self, send: Callable[[Outcome], None], program: Program, raw: Array, bound: float) -> None:
        point = np.where(program.integer, raw.round(), raw)
        if program.rows.excess(point).max(initial=0.0) <= 1e-7:
            send(Outcome(Status.UNKNOWN, point, float(self.cost @ point + self.offset), bound))

    def _rounded(self, program: Program, raw: Array) -> Outcome:
        """The point with whole integers, and the best values of the other columns for those."""
        fixed = program.fixing(program.integer, raw[program.integer].round() + 0.0)
        point = raw.clip(fixed.lower, fixed.upper)
        excess = program.rows.excess(point).max(initial=0.0)
        as_it_is = Outcome(Status.FEASIBLE, point, float(self.cost @ point + self.offset))
        if excess <= EXACT or (excess <= 1e-7 and not self.limits.deadline.left):
            return as_it_is
        solved = self._lp(fixed, Deadline(max(self.limits.deadline.left, 0.2)), quiet=True)
        return as_it_is if solved.point is None and excess <= 1e-7 else solved


def _split(program: Program, point: Array) -> list[Program]:
    """Both sides of the integer whose rounding moves a row most, and its rounded value between them."""
    body = program.rows.body.weight
    largest = np.zeros(program.width)
    np.maximum.at(largest, body.indices, abs(body.data))
    leak = abs(point - point.round()) * largest * (program.integer & (program.lower < program.upper))
    if not leak.any():
        return []
    column, whole = leak.argmax(), point[leak.argmax()].round()
    parts = []
    for low, high in ((-np.inf, whole - 1), (whole + 1, np.inf), (whole, whole)):
        lower, upper = program.lower.copy(), program.upper.copy()
        lower[column], upper[column] = max(lower[column], low), min(upper[column], high)
        if lower[column] <= upper[column]:
            parts.append(replace(program, lower=lower, upper=upper))
    return parts
