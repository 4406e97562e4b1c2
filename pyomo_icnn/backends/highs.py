"""A HiGHS instance that is kept and edited, with its statuses, time limits, Ctrl-C and retries."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import highspy
import numpy as np
from scipy.sparse import csc_array, csr_array

from ..deadline import NEVER, Deadline, deferred_interrupts, interruption
from ..errors import Error
from ..network import Affine, Array
from .program import Program, Rows
from .status import Status

Basis = highspy.HighsBasis
Ending = highspy.HighsModelStatus

DEFAULTS = {"output_flag": False, "small_matrix_value": 1e-12}
# Speed-ups that older versions of HiGHS lack.
HINTS = ("mip_heuristic_run_", "mip_allow_cut_separation_at_nodes")
POLLED_NONZEROS = 50_000  # a smaller LP ends before anyone could wait for Ctrl-C
STATUSES = {
    Ending.kOptimal: Status.OPTIMAL,
    Ending.kInfeasible: Status.INFEASIBLE,
    Ending.kUnbounded: Status.UNBOUNDED,
    Ending.kObjectiveBound: Status.CUTOFF,
    Ending.kObjectiveTarget: Status.TARGET,
    Ending.kTimeLimit: Status.TIME_LIMIT,
}
FAILURES = Ending.kUnknown, Ending.kSolveError, Ending.kNotset, Ending.kPresolveError, Ending.kPostsolveError

_thread = threading.local()


@contextmanager
def session() -> Iterator[None]:
    """Surrounds solves. A solve opens one itself, so this only saves time around many small ones.

    Ctrl-C is deferred. HiGHS keeps the thread count of its first solve and fails under any other, so
    its scheduler is reset on the way in, for our solves, and on the way out, for the user's.
    """
    if getattr(_thread, "in_session", False):
        yield
        return
    highspy.Highs.resetGlobalScheduler(True)
    _thread.in_session, _thread.threads = True, 0
    try:
        with deferred_interrupts():
            yield
    finally:
        _thread.in_session = False
        highspy.Highs.resetGlobalScheduler(True)


class HighsModel:
    """Minimises `cost @ columns + offset` over a program, each time from the last basis.

    It takes the numbers as they are, so they should be scaled. `minimize` does that, for one solve.

    Args:
        program: The rows, bounds and integrality.
        cost: Of the first columns; the others cost nothing.
        offset: The objective's constant.
        relaxed: Leave out integrality.
        **options: HiGHS options.

    Raises:
        Error: HiGHS rejects an option, a bound or a coefficient.
    """

    def __init__(
        self,
        program: Program,
        cost: Array | None = None,
        offset: float = 0.0,
        *,
        relaxed: bool = False,
        **options: Any,
    ) -> None:
        self._highs = highspy.Highs()
        self.set_options(**{**DEFAULTS, **options})
        self.is_mip = bool(program.integer.any()) and not relaxed
        self.status = Status.UNKNOWN
        self._solution: highspy.HighsSolution | None = None
        self._is_timed = False
        _check(self._highs.addVars(program.width, program.lower, program.upper), "the bounds of a variable")
        self.add_rows(program.rows)
        if self.is_mip:
            self._highs.changeColsIntegrality(program.width, np.arange(program.width), program.integer)
            self._highs.cbMipInterrupt.subscribe(_poll)
        elif program.rows.body.weight.nnz > POLLED_NONZEROS:
            self._highs.cbSimplexInterrupt.subscribe(_poll)
            self._highs.cbIpmInterrupt.subscribe(_poll)
        if cost is not None:
            self.set_objective(cost, offset)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self._highs.getNumCol()

    @property
    def height(self) -> int:
        """The number of rows."""
        return self._highs.getNumRow()

    def set_options(self, **options: Any) -> None:
        """Set HiGHS options. Raises an Error for one that it lacks, or for a value that it rejects."""
        for name, value in options.items():
            refused = self._highs.setOptionValue(name, value) == highspy.HighsStatus.kError
            if refused and not name.startswith(HINTS):
                raise Error(f"HiGHS has no option {name!r} that takes {value!r}.")

    def set_objective(self, cost: Array, offset: float = 0.0) -> None:
        """Replace the costs of the first columns, and the constant."""
        self.set_costs(np.arange(len(cost), dtype=np.int32), cost)
        self._highs.changeObjectiveOffset(offset)

    def set_costs(self, columns: Array, costs: Array) -> None:
        """Replace the costs of some columns."""
        _check(self._highs.changeColsCost(len(columns), columns, costs), "a cost")

    def set_column_bounds(self, columns: Array, lower: Array, upper: Array) -> None:
        """Replace the bounds of some columns."""
        _check(self._highs.changeColsBounds(len(columns), columns, lower, upper), "the bounds of a variable")

    def set_row_bounds(self, row: int, lower: float, upper: float) -> None:
        """Replace the sides of one row, whose body counts without its constant."""
        _check(self._highs.changeRowBounds(row, lower, upper), "a right-hand side")

    def set_coefficient(self, row: int, column: int, value: float) -> None:
        """Replace one entry of the matrix."""
        self._highs.changeCoeff(row, column, value)

    def add_rows(self, rows: Rows) -> None:
        """Append rows."""
        weight, bias = rows.body.weight, rows.body.bias
        self._add_rows(rows.lower - bias, rows.upper - bias, weight.indptr[:-1], weight.indices, weight.data)

    def add_cuts(self, columns: Array, coefficients: Array, ceilings: Array) -> None:
        """Append the rows `coefficients[i] @ x[columns[i]] <= ceilings[i]`, which have equal lengths."""
        count, length = coefficients.shape
        floors, starts = np.full(count, -np.inf), length * np.arange(count)
        self._add_rows(floors, ceilings, starts, columns.ravel(), coefficients.ravel())

    def add_columns(self, costs: Array, lower: Array, upper: Array, entries: csc_array) -> None:
        """Append continuous columns, with their `entries` in the rows."""
        matrix = entries.nnz, entries.indptr[:-1], entries.indices, entries.data
        _check(self._highs.addCols(len(costs), costs, lower, upper, *matrix), "a coefficient")

    def delete_rows(self, rows: Array) -> None:
        """Remove rows, given in rising order. Later ones move up."""
        self._highs.deleteRows(len(rows), rows)

    def delete_columns(self, columns: Array) -> None:
        """Remove columns, given in rising order. Later ones move up."""
        self._highs.deleteCols(len(columns), columns)

    def rows(self, rows: Array) -> Rows:
        """Some of the rows, as they now stand."""
        if not len(rows):
            return Rows.between(0, Affine.constant([]), 0)
        indices = rows.astype(np.int32)
        _, _, lower, upper, count = self._highs.getRows(len(rows), indices)
        _, starts, columns, data = self._highs.getRowsEntries(len(rows), indices)
        parts = data[:count], columns[:count], np.append(starts, count)
        weight = csr_array(parts, shape=(len(rows), self.width))
        return Rows(Affine(weight, np.zeros(len(rows))), lower, upper)

    def set_start(self, point: Array) -> None:
        """Give a MIP values of its first columns to start from."""
        self._highs.setSolution(len(point), np.arange(len(point), dtype=np.int32), point)

    def on_log(self, write: Callable[[str], None]) -> None:
        """Send each line of HiGHS's own log to `write`."""
        self.set_options(output_flag=True, log_to_console=False, log_file=os.devnull)  # HiGHS 1.11 needs one
        self._highs.cbLogging.subscribe(lambda event: write(event.message.rstrip("\n")))

    def on_incumbent(self, take: Callable[[Array, float], None]) -> None:
        """Send each better point of a MIP to `take`, with the bound at that moment."""
        self._highs.cbMipImprovingSolution.subscribe(
            lambda event: take(np.array(event.data_out.mip_solution), event.data_out.mip_dual_bound)
        )

    @property
    def basis(self) -> Basis:
        """The last basis. Assign one to start the next solve from it."""
        return self._highs.getBasis()

    @basis.setter
    def basis(self, basis: Basis) -> None:
        self._highs.setBasis(basis)

    def basis_masks(self) -> tuple[Array, Array]:
        """Over the columns and then the rows: which are basic, and which rest at their upper bound."""
        basis, kinds = self.basis, highspy.HighsBasisStatus
        codes = np.array([*map(int, basis.col_status + basis.row_status)])
        return codes == int(kinds.kBasic), codes == int(kinds.kUpper)

    def set_basis_masks(self, is_basic: Array, at_upper: Array) -> None:
        """Start the next solve from such masks. HiGHS mends them if they make no basis."""
        basis, kinds = Basis(), highspy.HighsBasisStatus
        choices = np.array([kinds.kLower, kinds.kUpper, kinds.kBasic], object)
        statuses = choices[np.where(is_basic, 2, at_upper)].tolist()
        basis.col_status, basis.row_status, basis.alien = statuses[: self.width], statuses[self.width :], True
        self.basis = basis

    def clear_basis(self) -> None:
        """Start the next solve afresh."""
        self._highs.clearSolver()

    def solve(self, deadline: Deadline = NEVER) -> Status:
        """Run until the end or the deadline, and return the new `status`.

        A limit set by an option gives FEASIBLE or UNKNOWN. Under the option `objective_bound`, an LP may
        end with CUTOFF, and a MIP calls the same INFEASIBLE.
        """
        if not getattr(_thread, "in_session", False):
            with session():
                return self.solve(deadline)
        ending = self._run(deadline)
        if ending in FAILURES:  # a stale basis can stall simplex
            self.clear_basis()
            ending = self._run(deadline)
        if ending == Ending.kUnboundedOrInfeasible or (ending == Ending.kUnbounded and self.is_mip):
            ending = self._unbounded_if_feasible(deadline)
        self.status = self._status_of(ending)
        return self.status

    @property
    def point(self) -> Array:
        """The columns' values. They are a solution if the status is OPTIMAL, or if `has_point`."""
        return np.array(self._found.col_value)

    @property
    def has_point(self) -> bool:
        """Whether HiGHS holds a point that it calls feasible."""
        feasible = int(highspy.SolutionStatus.kSolutionStatusFeasible)
        return not self.width or self._highs.getInfoValue("primal_solution_status")[1] == feasible

    @property
    def earlier_points(self) -> list[Array]:
        """A MIP's earlier incumbents, the best first. Needs the option `mip_improving_solution_save`."""
        return [np.array(found.col_value) for found in self._highs.getSavedMipSolutions()[-2::-1]]

    @property
    def value(self) -> float:
        """The objective at `point`."""
        return self._highs.getObjectiveValue() if self.width else self._highs.getObjectiveOffset()[1]

    @property
    def bound(self) -> float:
        """The lower bound that the last solve proved."""
        if self.status == Status.INFEASIBLE:
            return np.inf
        if not self.is_mip:
            return self.value if self.status in (Status.OPTIMAL, Status.CUTOFF) else -np.inf
        info = self._highs.getInfo()
        searched = info.valid and info.mip_node_count >= 0 and self._highs.getModelStatus() not in FAILURES
        return info.mip_dual_bound if searched and self.status != Status.UNBOUNDED else -np.inf

    @property
    def row_duals(self) -> Array:
        """The objective's rate of change with each row's binding side."""
        return np.array(self._found.row_dual)

    @property
    def reduced_costs(self) -> Array:
        """The objective's rate of change with each column's binding bound."""
        return np.array(self._found.col_dual)

    @property
    def iterations(self) -> int:
        """The simplex iterations of the last solve."""
        return max(0, int(self._highs.getInfoValue("simplex_iteration_count")[1]))

    @property
    def _found(self) -> highspy.HighsSolution:
        if self._solution is None:
            self._solution = self._highs.getSolution()
        return self._solution

    def _add_rows(self, lower: Array, upper: Array, starts: Array, columns: Array, data: Array) -> None:
        status = self._highs.addRows(len(lower), lower, upper, len(data), starts, columns, data)
        if status == highspy.HighsStatus.kError:
            _check(status, f"a row, with coefficients of up to {abs(data).max(initial=0):.3g}")

    def _run(self, deadline: Deadline) -> Ending:
        self._solution, left = None, deadline.left
        if not left:
            self.clear_basis()  # so that no earlier answer passes for this one's
            return Ending.kTimeLimit
        if left < np.inf or self._is_timed:
            self._is_timed = left < np.inf
            spent = 0.0 if self.is_mip else self._highs.getRunTime()  # the runs of an LP share a clock
            self._highs.setOptionValue("time_limit", spent + left)
        threads = self._highs.getOptionValue("threads")[1]
        if threads not in (0, getattr(_thread, "threads", 0)):  # an earlier LP may have set another count
            highspy.Highs.resetGlobalScheduler(True)
            _thread.threads = threads
        self._highs.run()
        return self._highs.getModelStatus()

    def _unbounded_if_feasible(self, deadline: Deadline) -> Ending:
        columns, cost = np.arange(self.width), np.array(self._highs.getLp().col_cost_)
        self.set_costs(columns, np.zeros(self.width))
        ending = self._run(deadline)
        self.set_costs(columns, cost)
        return Ending.kUnbounded if ending == Ending.kOptimal else ending

    def _status_of(self, ending: Ending) -> Status:
        if ending == Ending.kModelEmpty:  # without columns, HiGHS does not look at the rows
            lp = self._highs.getLp()
            holds = max(lp.row_lower_, default=0) <= 1e-9 and min(lp.row_upper_, default=0) >= -1e-9
            return Status.OPTIMAL if holds else Status.INFEASIBLE
        if ending in (Ending.kTimeLimit, Ending.kInterrupt) and interruption.is_set():
            return Status.INTERRUPTED
        return STATUSES.get(ending) or (Status.FEASIBLE if self.has_point else Status.UNKNOWN)


def _poll(event: highspy.highs.HighsCallbackEvent) -> None:
    """Python handles a signal only while it runs, which it does in this callback."""
    if interruption.is_set():
        event.interrupt()


def _check(status: highspy.HighsStatus, what: str) -> None:
    if status == highspy.HighsStatus.kError:
        raise Error(f"HiGHS rejects {what}. Look for an infinite or huge number in the model's data.")
