"""One solve of a Pyomo model, whichever of Pyomo's two interfaces asks for it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TextIO

import numpy as np
from pyomo.common.timing import HierarchicalTimer
from pyomo.core.base.block import BlockData
from pyomo.core.base.var import VarData

from ...backends import Status
from ...deadline import Deadline, deferred_interrupts, interruption
from ...errors import Error
from ...network import Array
from ..solving import Answer, solve
from .compile import Compiler, OutOfTime
from .loading import SolvedModel, import_suffixes, load
from .options import SolveOptions
from .prices import can_be_priced, with_prices

LOADING_SHARE = 0.05  # at most this share of a time limit is kept back for loading
PRICING_SHARE = 0.1  # and this share for prices


class Driver:
    """Reads, solves and loads. It keeps what it read and its last points, for the next solve."""

    def __init__(self) -> None:
        self._compile = Compiler(nonlinear="terms")
        self._last_variables: list[VarData] = []
        self._last_points: Array = np.zeros((0, 0))  # the solution, then the points at which cuts were made

    @deferred_interrupts()
    def solve(
        self,
        model: BlockData,
        options: SolveOptions,
        timer: HierarchicalTimer,
        *,
        streams: Sequence[TextIO],
        warmstart: bool,
        priced: bool = False,
    ) -> SolvedModel:
        """Read and solve a model within the time limit, and leave time to load the answer.

        If `priced`, or if the model has an import suffix, a model with integers gets prices too.
        """
        deadline = Deadline(options.time_limit)
        try:
            with _timing(timer, "reading"):
                compiled = self._compile(model, deadline)
        except OutOfTime:
            status = Status.INTERRUPTED if interruption.is_set() else Status.TIME_LIMIT
            interruption.clear()
            return SolvedModel(model, None, Answer(status, method="reading the model"))
        start, trail = self._recall(compiled.variables)
        if warmstart:
            start = np.array([variable.value for variable in compiled.variables], dtype=float)
        start, trail = None if start is None else compiled.padded(start), [*map(compiled.padded, trail)]
        kept_back = min(deadline.elapsed, LOADING_SHARE * deadline.left)  # loading is quicker than reading
        deadline = Deadline(max(deadline.left - kept_back, 0.0))
        priced = (priced or bool(import_suffixes(model))) and can_be_priced(compiled.problem)
        with _timing(timer, "solving"), _logging(streams, options.log_file) as log:
            settings = options.settings(compiled.sign, deadline.share(1 - PRICING_SHARE * priced), log)
            answer = solve(compiled.problem, settings, start, trail)
            if priced and answer.status != Status.INTERRUPTED:
                answer = with_prices(compiled.problem, answer, settings, deadline)
        solved = SolvedModel(model, compiled, answer, settings)
        if solved.found:
            self._last_variables = compiled.variables
            self._last_points = np.array([answer.point, *(answer.trail if answer.nodes > 1 else trail)])
        return solved

    def load(self, solved: SolvedModel, timer: HierarchicalTimer) -> None:
        """Put the best point, if there is one, into the model's variables and import suffixes."""
        if solved.found:
            with _timing(timer, "loading"):
                load(*solved.found)
                solved.load_suffixes()

    def _recall(self, variables: list[VarData]) -> tuple[Array | None, list[Array]]:
        """The last solution and its trail over these variables, with NaN for a new one."""
        places = {id(variable): column for column, variable in enumerate(self._last_variables)}
        columns = np.array([places.get(id(variable), -1) for variable in variables], dtype=int)
        if not (columns >= 0).any():
            return None, []
        start, *trail = np.where(columns >= 0, self._last_points[:, columns], np.nan)
        return start, trail


@contextmanager
def _timing(timer: HierarchicalTimer, stage: str) -> Iterator[None]:
    timer.start(stage)
    try:
        yield
    finally:
        timer.stop(stage)


@contextmanager
def _logging(streams: Sequence[TextIO], path: str | None) -> Iterator[Callable[[str], None] | None]:
    """A function that writes a line to the streams and the file, or None if there are none."""
    with ExitStack() as stack:
        try:
            everywhere = (
                [*streams, stack.enter_context(open(path, "w", encoding="utf-8"))] if path else streams
            )
        except OSError as error:
            raise Error(
                f"The log file '{path}' cannot be written: {error.strerror}. Give another path."
            ) from error

        def log(line: str) -> None:
            for stream in everywhere:
                print(line.rstrip("\n"), file=stream, flush=True)

        yield log if everywhere else None
