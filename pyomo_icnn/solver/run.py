"""The state of one solve: its limits, the best point and the best bound."""

import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import highspy
import numpy as np

from ..arguments import require_sizes
from ..deadline import Deadline
from ..formulation import Program, own_threads
from ..network import Array
from ..progress import progress
from .problem import Problem

Status = highspy.HighsModelStatus
TRAIL = 12


@dataclass(frozen=True)
class Settings:
    """A solve ends at the gap, or with a point at `target` or below. It ignores what is above `cutoff`."""

    deadline: Deadline = field(default_factory=Deadline)
    rel_gap: float = 1e-4
    abs_gap: float = 1e-6
    cutoff: float = np.inf
    target: float = -np.inf
    tee: bool = False
    seed: int = 0
    highs: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_sizes(rel_gap=self.rel_gap, abs_gap=self.abs_gap)


class Run:
    """`point` is always checked against the true networks, and `bound` is always proved."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self.point: Array | None = None
        self.value, self.bound = np.inf, -np.inf
        self.duals: tuple[Array, Array] | None = None  # of the host's rows and columns
        self.trail: deque[Array] = deque(maxlen=TRAIL)  # the last points at which cuts were made
        self.unbounded = self.interrupted = False
        self.method, self.nodes = "", 0
        self.rng = np.random.default_rng(settings.seed)
        self._bar: Any = None
        self._logged = -np.inf

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.interrupted else self.settings.deadline.left

    @property
    def threshold(self) -> float:
        """A part of the problem whose bound is above this needs no more search."""
        if self.point is None:
            return self.settings.cutoff
        gap = max(self.settings.abs_gap, self.settings.rel_gap * abs(self.value))
        return min(self.settings.cutoff, self.value - gap)

    @property
    def limit(self) -> float:
        """The threshold, with room for rounding: what lies above may be cut away."""
        return self.threshold + 1e-9 * (1 + abs(self.threshold))

    @property
    def is_solved(self) -> bool:
        rounding = 0.0 if self.point is None else 1e-9 * abs(self.value)
        closed = self.bound > self.threshold or self.bound >= self.value - rounding
        return closed or self.unbounded or self.value <= self.settings.target

    @property
    def is_over(self) -> bool:
        return self.is_solved or not self.seconds_left

    def offer(self, point: Array) -> bool:
        """Keep a point if it is feasible and the best so far. Return whether it is feasible."""
        problem = self.problem
        point = point[: problem.width].clip(problem.host.lower, problem.host.upper)
        whole = problem.host.integer & (abs(point - point.round()) <= 1e-6)
        point = problem.settled(np.where(whole, point.round(), point))
        if not problem.is_feasible(point):
            return False
        if problem.value(point) < self.value:
            self.point, self.value = point, problem.value(point)
        return True

    def prove(self, bound: float) -> None:
        """Record a lower bound, and show the progress."""
        self.bound = max(self.bound, min(bound, self.value, np.nextafter(self.settings.cutoff, np.inf)))
        self._bar.update()
        if self.settings.tee and self.settings.deadline.elapsed > self._logged + 1:
            self.log()

    def log(self) -> None:
        self._logged = self.settings.deadline.elapsed
        state = f"best {self.value:<14.8g} bound {self.bound:<14.8g} nodes {self.nodes}"
        print(f"icnn {self._logged:8.2f}s  {self.method:<20} {state}", flush=True)

    def highs(self, program: Program, cost: Array, **options: Any) -> Any:
        """HiGHS, ready to minimise a cost over the first columns of a program."""
        settings = self.settings
        gaps = {
            "mip_rel_gap": settings.rel_gap,
            "mip_abs_gap": settings.abs_gap,
            "random_seed": settings.seed,
        }
        highs = program.to_highs(**{**gaps, **options, **settings.highs})
        highs.changeColsCost(len(cost), np.arange(len(cost)), cost)
        highs.changeObjectiveOffset(self.problem.offset)
        highs.cbMipInterrupt.subscribe(self.poll)
        return highs

    def set_start(self, highs: Any, columns: Array) -> None:
        highs.setSolution(len(columns), np.arange(len(columns), dtype=np.int32), columns)

    def poll(self, event: Any) -> None:
        """A HiGHS callback. Python sees Ctrl-C only while one is running."""
        if self.interrupted:
            event.interrupt()

    def solve(self, highs: Any) -> Any:
        """Run HiGHS for the time that is left, and return its status."""
        if not (left := self.seconds_left):
            return Status.kTimeLimit
        if left < np.inf:
            highs.setOptionValue("time_limit", highs.getRunTime() + left)  # its runs share a clock
        highs.run()
        return highs.getModelStatus()

    @contextmanager
    def running(self) -> Iterator[None]:
        """While inside, Ctrl-C ends the solve as a time limit would."""

        def interrupt(*_: Any) -> None:
            self.interrupted = True

        catches = threading.current_thread() is threading.main_thread()
        catches = catches and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if catches:
            signal.signal(signal.SIGINT, interrupt)
        try:
            with own_threads(), progress(None, "Solving") as self._bar:
                yield
        finally:
            if catches:
                signal.signal(signal.SIGINT, signal.default_int_handler)


def solution(highs: Any) -> Array | None:
    """The point that HiGHS holds, if it is feasible."""
    feasible = highs.getInfoValue("primal_solution_status")[1] == int(
        highspy.SolutionStatus.kSolutionStatusFeasible
    )
    return np.array(highs.getSolution().col_value) if feasible else None
