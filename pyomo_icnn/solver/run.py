"""The state of one solve, which all methods share: the scaled problem, the incumbent and the dual bound."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from ..arguments import require_counts
from ..backends import HighsModel, Limits, Outcome, Program, Status, minimize
from ..backends.milp import with_tight_big_m
from ..network import Array
from .parallel import Workers
from .presolve import ScaledProblem, tight_box
from .problem import HostProblem
from .tree import Nodes, Tree

Found = TypeVar("Found")
TRAIL = 12
MOSTLY_CONSTANT = 2.0  # times its spread: an objective that is larger says nothing about the gap that matters


@dataclass(frozen=True)
class Settings:
    """How to solve.

    Attributes:
        limits: When to end. The relative gap counts against the objective's value. If that is mostly a
            constant, it counts against a tenth of how much the objective varies.
        seed: For everything random.
        threads: The most threads to use; by default, one per core.
        log: Takes a line of progress about once a second.
        sense: -1 if the caller maximises and has negated its objective. Only the log needs to know.
        method: The name of the one module in `methods` to use, in place of all that suit the problem.
        highs: Options for every HiGHS instance.
    """

    limits: Limits = field(default_factory=Limits)
    seed: int = 0
    threads: int | None = None
    log: Callable[[str], None] | None = None
    sense: int = 1
    method: str | None = None
    highs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_counts(threads=self.threads)


class Run:
    """Everything here is in scaled units.

    Attributes:
        incumbent, primal_bound: The best point that passed a forward pass, and its value.
        dual_bound: The best lower bound that has been proved.
        gap: How far apart those two may be for the incumbent to count as optimal.
        start: The caller's guess, with NaN where it has none, or None.
        trail: The last points at which cuts were made, for the next solve to start from.
        workers: Threads for large batches.
        solve_part: Solves another problem, such as a part of this one, quietly and by any method.
        duals: Of the host's rows and columns, if the problem was solved as an LP.
    """

    def __init__(
        self,
        scaled: ScaledProblem,
        settings: Settings,
        bar: tqdm | None,
        workers: Workers,
        solve_part: Callable[[HostProblem, Limits], Outcome],
    ) -> None:
        self.workers, self.solve_part = workers, solve_part
        self._found: dict[Callable[[Run], Any], Any] = {}
        self.scaled, self.problem, self.settings = scaled, scaled.problem, settings
        self.limits, self.deadline = scaled.limits(settings.limits), settings.limits.deadline
        self.incumbent: Array | None = None
        self.primal_bound, self.dual_bound, self.gap = np.inf, -np.inf, 0.0
        self.start: Array | None = None
        self.trail: deque[Array] = deque(maxlen=TRAIL)
        self.duals: tuple[Array, Array] | None = None
        self.unbounded = False
        self.method, self.nodes = "", 0
        self.rng = np.random.default_rng(settings.seed)
        self._bar, self._reported = bar, -np.inf
        if self.problem.host.integer.any():
            self.problem = replace(self.problem, host=with_tight_big_m(self.problem.host, self.box))

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """Bounds on the columns that keep an optimal point."""
        return tight_box(self.problem, self.limits.cutoff, self.deadline)

    @cached_property
    def step(self) -> float:
        """A number of which every point's cost is a whole multiple, or 0 if none is plain to see."""
        cost = self.problem.cost
        if not cost.any() or not self.problem.host.integer[cost != 0].all():
            return 0.0
        least = abs(cost[cost != 0]).min()
        return float(least) if np.array_equal(cost / least, np.round(cost / least)) else 0.0

    def structure(self, find: Callable[["Run"], Found]) -> Found:
        """`find(self)`, worked out once: a method needs its structure both to accept and to solve."""
        if find not in self._found:
            self._found[find] = find(self)
        return self._found[find]

    def narrow_box(self) -> None:
        """Use the incumbent's value to bound more columns."""
        ceiling = self.primal_bound + 1e-6 * (1 + abs(self.primal_bound))
        self.box = tight_box(self.problem, min(self.limits.cutoff, ceiling), self.deadline)

    @property
    def cutoff(self) -> float:
        """A part of the problem whose bound is above this needs no more search."""
        return min(self.limits.cutoff, self.primal_bound - self.gap)

    @property
    def safe_cutoff(self) -> float:
        """The cutoff, with room for rounding: what lies above may be cut away, and has this bound."""
        return self.cutoff + 1e-9 * (1 + abs(self.cutoff))

    @property
    def is_solved(self) -> bool:
        """Whether nothing is left to prove."""
        rounding = 0.0 if self.incumbent is None else 1e-9 * abs(self.primal_bound)
        return (
            self.unbounded or self.dual_bound > self.cutoff or self.dual_bound >= self.primal_bound - rounding
        )

    @property
    def is_over(self) -> bool:
        """Whether to stop: solved, at the target, or out of time."""
        return self.is_solved or self.primal_bound <= self.limits.target or not self.deadline.left

    def update_incumbent(self, point: Array) -> bool:
        """Round and settle a point, and keep it if it is the best. Return whether it is feasible."""
        problem, host, limits = self.problem, self.problem.host, self.limits
        if np.isnan(point).any():
            return False
        point = point[: problem.width].clip(host.lower, host.upper)
        point = problem.settled(np.where(host.integer, point.round(), point))
        if not problem.is_feasible(point):
            return False
        if (value := problem.value(point)) < self.primal_bound:
            self.incumbent, self.primal_bound = point, value
            spread, largest_term = self.scaled.objective_spread(point)
            abs_gap = 1e-6 + 1e-8 * largest_term if limits.abs_gap is None else limits.abs_gap
            size = abs(value + self.scaled.constant)
            rel_gap = limits.rel_gap * (size if size <= MOSTLY_CONSTANT * spread else spread / 10)
            self.gap = max(abs_gap, rel_gap, (1 - 1e-4) * self.step, 1e-10 * size)
        return True

    def update_dual_bound(self, bound: float) -> None:
        """Record a lower bound on the whole problem, and show the progress."""
        if self.step and np.isfinite(bound):
            offset = self.problem.offset
            bound = max(bound, offset + self.step * np.ceil((bound - offset) / self.step - 1e-4))
        most = min(self.primal_bound, np.nextafter(self.limits.cutoff, np.inf))
        self.dual_bound = max(self.dual_bound, min(bound, most))
        if self.deadline.elapsed > self._reported + 1:
            self.report()

    def report(self) -> None:
        """Show the incumbent and the gap, in the user's units."""
        self._reported = self.deadline.elapsed
        ends = self.primal_bound, self.dual_bound
        best, bound = (self.settings.sense * self.scaled.original_value(end) for end in ends)
        gap = f"{abs(best - bound) / max(abs(best), 1e-300):.3%}" if np.isfinite(ends).all() else "-"
        if self._bar is not None:
            self._bar.set_postfix_str(f"best {best:.8g}, gap {gap}", refresh=False)
            self._bar.update(self.nodes - self._bar.n)
        if self.settings.log:
            state = f"best {best:<14.8g} bound {bound:<14.8g} gap {gap:<9} nodes {self.nodes}"
            self.settings.log(f"icnn {self._reported:8.2f}s  {self.method:<20} {state}")

    def search(self, tree: Tree, expand: Callable[[Nodes], Nodes], give_up: Callable[[], bool]) -> None:
        """Grow a tree over the whole problem. `expand` bounds a batch and returns the open children."""
        for nodes in () if self.is_over else tree.batches():
            self.nodes += len(nodes["bound"])
            tree.push(expand(nodes))
            self.update_dual_bound(tree.bound)
            if self.is_over or give_up():
                return
        self.update_dual_bound(tree.bound)

    def highs(self, program: Program, *, priced: bool = True, **options: Any) -> HighsModel:
        """A kept HiGHS instance under the user's options. If `priced`, it has the problem's objective."""
        objective = (self.problem.cost, self.problem.offset) if priced else (None, 0.0)
        return HighsModel(program, *objective, **self.options(**options))

    def minimize(
        self, program: Program, start: Array | None, *, gap_share: float = 1.0, **options: Any
    ) -> Outcome:
        """Minimise the problem's objective over a program whose first columns are the host's.

        A MILP ends within `gap_share` of the run's gap: of the relative one, or once the bounds are so
        near that the incumbent's own gap can be trusted, of that.
        """
        limits = self.limits
        is_near = self.primal_bound - self.dual_bound < 100 * self.gap
        rel_gap, abs_gap = (0.0, 0.99 * self.gap) if is_near else (limits.rel_gap, limits.abs_gap)
        abs_gap = 1e-6 if abs_gap is None else abs_gap
        limits = replace(limits, rel_gap=gap_share * rel_gap, abs_gap=gap_share * abs_gap)
        return minimize(
            program, self.problem.objective, limits, start=start, is_scaled=True, **self.options(**options)
        )

    def conclude(self, outcome: Outcome) -> None:
        """Take the bound from the solve of a relaxation. A checked point outranks a verdict of infeasible."""
        if outcome.status != Status.INFEASIBLE or self.primal_bound >= self.limits.cutoff:
            self.update_dual_bound(outcome.bound)

    def keep_duals(self, of_rows: Array, of_columns: Array) -> None:
        """Keep the duals of an LP whose first rows and columns are the host's."""
        self.duals = of_rows[: len(self.problem.host.rows)], of_columns[: self.problem.width]

    def options(self, **options: Any) -> dict[str, Any]:
        """These HiGHS options, with the seed and the user's own. On more threads HiGHS takes other paths."""
        return {"random_seed": self.settings.seed, "threads": 1, **options, **self.settings.highs}
