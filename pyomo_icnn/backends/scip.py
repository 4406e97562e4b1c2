"""One search by SCIP, for what HiGHS lacks: nonlinear rows, and cuts that are added inside the tree."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import numpy as np

from ..deadline import deferred_interrupts, interruption
from ..errors import Error
from ..network import Affine, Array
from .milp import Limits, Outcome
from .program import INFINITE, Program, Rows
from .status import Status

FEASIBILITY = 1e-7  # SCIP's is relative to a row's size, so this leaves room under our absolute 1e-6
# A reduced cost under the dual tolerance counts as zero, so the error grows with a column's range.
OPTIMALITY, LEAST_DUAL_TOLERANCE, DUAL_TOLERANCE = 1e-5, 1e-10, 1e-7
STATUSES = {
    "optimal": Status.OPTIMAL,
    "gaplimit": Status.OPTIMAL,
    "infeasible": Status.INFEASIBLE,
    "unbounded": Status.UNBOUNDED,
    "primallimit": Status.TARGET,
    "timelimit": Status.TIME_LIMIT,
}


def pyscipopt() -> ModuleType:
    """PySCIPOpt, which is imported on first use. It holds `exp`, `log` and `sqrt` for expressions."""
    import pyscipopt

    return pyscipopt


@contextmanager
def safe_local_solves(scip: Any) -> Iterator[None]:
    """Surrounds a solve of one of PySCIPOpt's models, and keeps its Ipopt from ordering matrices by METIS.

    That is its choice for large problems, and in PySCIPOpt's wheels it can abort the whole process.
    """
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "ipopt.opt").write_text("mumps_pivot_order 2\n")
        with suppress(KeyError):  # a SCIP without Ipopt
            scip.setParam("nlpi/ipopt/optfile", str(path))
        yield


def plugin(kind: str, **callbacks: Callable[..., Any]) -> Any:
    """One of PySCIPOpt's kinds of plugin, such as "Conshdlr", with these functions as its methods."""
    methods = {name: staticmethod(callback) for name, callback in callbacks.items()}
    return type(kind, (getattr(pyscipopt(), kind),), methods)()


class ScipModel:
    """Minimises `cost @ columns + offset` over a program and whatever is added to it, once.

    It takes the numbers as they are, so they should be scaled. Its points meet SCIP's tolerances, so the
    caller rounds and checks them.

    Args:
        program: The rows, bounds and integrality.
        cost: Of the first columns; the others cost nothing.
        offset: The objective's constant.
        seed: For SCIP's random choices.

    Attributes:
        scip: PySCIPOpt's model, for parameters and plugins. Wrap a plugin's callbacks in `guarded`.
        columns: PySCIPOpt's variable for each column.
    """

    def __init__(self, program: Program, cost: Array, offset: float = 0.0, *, seed: int = 0) -> None:
        self.scip = pyscipopt().Model()
        self.scip.hideOutput()
        widths = program.upper - program.lower
        widest = widths[np.isfinite(widths)].max(initial=1.0)
        self.scip.setParams(
            {
                "misc/catchctrlc": False,  # its handler prints, and ends the process at the fifth Ctrl-C
                "numerics/feastol": FEASIBILITY,
                "numerics/dualfeastol": np.clip(OPTIMALITY / widest, LEAST_DUAL_TOLERANCE, DUAL_TOLERANCE),
                "randomization/randomseedshift": seed % 2**30,
            }
        )
        costs = np.append(cost, np.zeros(program.width - len(cost)))
        self.columns = [
            self.scip.addVar(vtype="I" if whole else "C", lb=_end(lower), ub=_end(upper), obj=price)
            for lower, upper, whole, price in zip(
                program.lower, program.upper, program.integer, costs.tolist(), strict=True
            )
        ]
        self.scip.addObjoffset(offset)
        self.add_rows(program.rows)
        self._take: Callable[[Array], Any] | None = None
        self._should_stop: Callable[[float, int], bool] | None = None
        self._failure: BaseException | None = None
        self._cutoff = np.inf

    def expressions(self, affine: Affine) -> list[Any]:
        """Each row of a function of the columns, in PySCIPOpt's algebra."""
        algebra, weight = pyscipopt().scip, affine.matrix(len(self.columns))
        if not weight.has_canonical_format:
            weight = weight.copy()
            weight.sum_duplicates()
        used = {column: algebra.Term(self.columns[column]) for column in np.unique(weight.indices).tolist()}
        entries = [*zip(map(used.get, weight.indices.tolist()), weight.data.tolist(), strict=True)]
        starts, one = weight.indptr.tolist(), algebra.Term()
        return [
            algebra.Expr(dict([*entries[start:stop], (one, constant)]))
            for start, stop, constant in zip(starts, starts[1:], affine.bias.tolist(), strict=False)
        ]

    def add_rows(self, rows: Rows, **flags: bool) -> None:
        """Add linear rows. The flags are those of PySCIPOpt's `addCons`."""
        for lower, body, upper in zip(rows.lower, self.expressions(rows.body), rows.upper, strict=True):
            self.add_constraint(lower, body, upper, **flags)

    def add_constraint(self, lower: float, body: Any, upper: float, **flags: bool) -> None:
        """Add `lower <= body <= upper`, for any expression of `columns`. Either end may be infinite."""
        if lower > -INFINITE or upper < INFINITE:
            self.scip.addCons(pyscipopt().scip.ExprCons(body, _end(lower), _end(upper)), **flags)

    def add_column(self, lower: float, upper: float) -> Any:
        """A new continuous variable, which comes last in `columns`."""
        self.columns.append(self.scip.addVar(lb=_end(lower), ub=_end(upper)))
        return self.columns[-1]

    def set_start(self, point: Array) -> None:
        """Give values of the first columns to start from. SCIP completes them if some are missing."""
        is_whole = len(point) == len(self.columns)
        self.scip.addSol(
            self._filled(self.scip.createSol() if is_whole else self.scip.createPartialSol(), point)
        )

    def offer(self, point: Array) -> bool:
        """Give values of all columns from a heuristic, during the search. Return whether SCIP keeps them."""
        return bool(self.scip.trySol(self._filled(self.scip.createOrigSol(), point), printreason=False))

    def lower_cutoff(self, cutoff: float) -> None:
        """Ignore points above this value from now on."""
        if cutoff < min(self._cutoff, INFINITE):
            self._cutoff = cutoff
            self.scip.setObjlimit(cutoff)

    def on_incumbent(self, take: Callable[[Array], Any]) -> None:
        """Send each better point to `take`."""
        self._take = take

    def on_progress(self, should_stop: Callable[[float, int], bool]) -> None:
        """Send the bound and the number of nodes to `should_stop` after each LP. True ends the solve."""
        self._should_stop = should_stop

    def guarded(self, callback: Callable[..., Any], fallback: Any = None) -> Callable[..., Any]:
        """The callback, made safe to call from SCIP, which would print an exception and go on or abort.

        After an exception it returns `fallback` and stops the search, and `solve` raises the exception.
        """

        @wraps(callback)
        def safe(*arguments: Any) -> Any:
            try:
                if self._failure is None:
                    return callback(*arguments)
            except BaseException as failure:
                self._failure = failure
            self._stop()
            return fallback

        return safe

    def solve(self, limits: Limits) -> Outcome:
        """Search until a limit, the end, or Ctrl-C.

        Args:
            limits: When to end.

        Returns:
            The status, the best point and a bound. A search that SCIP gives up for numerical trouble, or
            that cannot tell unbounded from infeasible, ends as FEASIBLE or UNKNOWN, with no bound.
        """
        scip = self.scip
        with deferred_interrupts(), safe_local_solves(scip):
            if not limits.deadline.left:
                return Outcome(Status.INTERRUPTED if interruption.is_set() else Status.TIME_LIMIT)
            self._set_limits(limits)
            self._watch()
            try:
                scip.optimizeNogil()  # so that other threads run meanwhile
                ending = scip.getStatus()
            except Exception as error:  # PySCIPOpt raises plain ones
                if isinstance(error, MemoryError):
                    raise Error("SCIP ran out of memory. Set a time limit, or shrink the model.") from error
                ending = "failed"
            if self._failure is not None:
                raise self._failure
            return self._outcome(ending)

    def values(self, solution: Any, columns: Sequence[Any] | None = None) -> Array:
        """The columns' values in one of SCIP's solutions. None stands for that of the present node."""
        scip, columns = self.scip, columns or self.columns
        if solution is None and scip.getLPSolstat() == pyscipopt().SCIP_LPSOLSTAT.OPTIMAL:
            return np.array([column.getLPSol() for column in columns])  # many times faster
        return np.array([scip.getSolVal(solution, column) for column in columns])

    def _set_limits(self, limits: Limits) -> None:
        ends = {"time": min(limits.deadline.left, INFINITE), "gap": limits.rel_gap}
        ends |= {"absgap": 1e-6 if limits.abs_gap is None else limits.abs_gap}
        ends |= {"totalnodes": limits.nodes} if limits.nodes else {}
        ends |= {"primal": limits.target} if limits.target > -INFINITE else {}
        self.scip.setParams({f"limits/{name}": end for name, end in ends.items()})
        self.lower_cutoff(limits.cutoff)

    def _filled(self, solution: Any, point: Array) -> Any:
        for column, value in zip(self.columns, point.tolist(), strict=False):
            self.scip.setSolVal(solution, column, value)
        return solution

    def _watch(self) -> None:
        """Python handles a signal only while it runs, so it is called back at every step of the search."""
        kinds = pyscipopt().SCIP_EVENTTYPE
        steps = kinds.PRESOLVEROUND, kinds.NODEFOCUSED, kinds.FIRSTLPSOLVED, kinds.LPSOLVED

        def subscribe() -> None:
            for kind in (*steps, kinds.BESTSOLFOUND):
                self.scip.catchEvent(kind, handler)

        def notice(event: Any) -> None:
            scip, kind = self.scip, event.getType()
            if kind == kinds.BESTSOLFOUND and self._take:
                self._take(self.values(scip.getBestSol()))
            is_searching = scip.getStage() == pyscipopt().SCIP_STAGE.SOLVING
            asks = self._should_stop if is_searching and kind != kinds.BESTSOLFOUND else None
            if interruption.is_set() or (asks and asks(self._bound(), scip.getNTotalNodes())):
                self._stop()

        handler = plugin("Eventhdlr", eventinit=subscribe, eventexec=self.guarded(notice))
        self.scip.includeEventhdlr(handler, "watcher", "Reports progress, and stops at Ctrl-C")

    def _bound(self) -> float:
        bound = self.scip.getDualbound()
        return min(bound if abs(bound) < INFINITE else float(np.copysign(np.inf, bound)), self._cutoff)

    def _stop(self) -> None:
        stages = pyscipopt().SCIP_STAGE
        if self.scip.getStage() in (stages.PRESOLVING, stages.SOLVING):  # it refuses in some of the others
            self.scip.interruptSolve()

    def _outcome(self, ending: str) -> Outcome:
        scip, status = self.scip, STATUSES.get(ending)
        if status == Status.UNBOUNDED:
            return Outcome(status)
        point, value = None, np.inf
        if scip.getNSols():
            best = scip.getBestSol()
            point, value = self.values(best), scip.getSolObjVal(best)
        bound = -np.inf if ending in ("failed", "inforunbd") else self._bound()
        if status == Status.INFEASIBLE:
            status, bound = (status if self._cutoff == np.inf else Status.CUTOFF), np.inf
        if status is None and interruption.is_set():
            status = Status.INTERRUPTED
        status = status or (Status.UNKNOWN if point is None else Status.FEASIBLE)
        return Outcome(status, point, value, min(bound, value, self._cutoff))


def _end(bound: float) -> float | None:
    return float(bound) if abs(bound) < INFINITE else None
