"""`SolverFactory("icnn")`."""

from typing import Any

import numpy as np
from pyomo.common.collections import Bunch
from pyomo.core import Suffix, SymbolMap
from pyomo.opt import SolverFactory, SolverResults, SolverStatus, TerminationCondition
from pyomo.opt.results.solution import Solution, SolutionStatus

from ..backends import Limits, Status
from ..deadline import Deadline
from ..errors import Error
from ..network import Array
from .compile import Compiled, Compiler
from .run import Settings
from .solving import Answer, solve

OPTION_NAMES = {
    "time_limit": "timelimit",
    "mip_rel_gap": "rel_gap",
    "mip_abs_gap": "abs_gap",
    "random_seed": "seed",
}


@SolverFactory.register("icnn", doc="HiGHS, with special methods for pyomo_icnn blocks")
class Solver:
    """Solves linear models that hold network blocks. Keep one to solve a changed model again faster."""

    name = "icnn"

    def __init__(self, options: dict[str, Any] | None = None) -> None:
        self.options = Bunch(**(options or {}))
        self._compile = Compiler()
        self._last: tuple[list[Any], Array] = [], np.zeros((0, 0))

    def available(self, exception_flag: bool = True) -> bool:
        return True

    def license_is_valid(self) -> bool:
        return True

    def warm_start_capable(self) -> bool:
        return True

    def __enter__(self) -> "Solver":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def solve(
        self,
        model: Any,
        *,
        timelimit: float | None = None,
        rel_gap: float | None = None,
        abs_gap: float | None = None,
        seed: int | None = None,
        tee: bool = False,
        load_solutions: bool = True,
        warmstart: bool = False,
        options: dict[str, Any] | None = None,
        symbolic_solver_labels: bool = False,
        keepfiles: bool = False,
    ) -> SolverResults:
        """Solve a model, and return Pyomo's usual results.

        Args:
            timelimit: Seconds. At the limit, or on Ctrl-C, the best point and a valid bound are returned.
            rel_gap, abs_gap: The gap at which a point counts as optimal: 1e-4 and 1e-6, as in HiGHS.
            warmstart: Start from the variables' values, not from this solver's last solution.
            options: HiGHS options. Its names for the time limit, gaps and seed work too.
            symbolic_solver_labels, keepfiles: Without effect, as no files are written.
        """
        if not model.is_constructed():
            raise Error("The model is abstract. Solve model.create_instance(data) instead.")
        highs = {**self.options, **(options or {})}
        chosen = {ours: highs.pop(theirs) for theirs, ours in OPTION_NAMES.items() if theirs in highs}
        given = {"timelimit": timelimit, "rel_gap": rel_gap, "abs_gap": abs_gap, "seed": seed}
        chosen |= {name: setting for name, setting in given.items() if setting is not None}
        seed = chosen.pop("seed", 0)
        limits = Limits(Deadline(chosen.pop("timelimit", None)), **chosen)
        settings = Settings(limits, seed, log=print if tee else None, highs=highs)
        compiled = self._compile(model)
        start, *trail = self._recall(compiled.variables)
        if warmstart:
            start = np.nan_to_num(np.array([variable.value for variable in compiled.variables], dtype=float))
        run = solve(compiled.problem, settings, start, trail)
        results = _results(compiled, run)
        results.solver.wallclock_time = limits.deadline.elapsed
        if run.point is not None:
            self._last = compiled.variables, np.array([run.point, *(run.trail if run.nodes > 1 else trail)])
            if load_solutions:
                load(compiled, run.point)
                for suffix, items, values in _duals(model, compiled, run):
                    suffix.clear()
                    suffix.update(zip(items, values, strict=True))
            else:
                _attach_solution(results, model, compiled, run, run.point)
        return results

    def _recall(self, variables: list[Any]) -> list[Any]:
        """The last solution and its trail over these variables, or just None."""
        old, points = self._last
        place = {id(variable): column for column, variable in enumerate(old)}
        columns = np.array([place.get(id(variable), -1) for variable in variables], dtype=int)
        return list(points[:, columns] * (columns >= 0)) if (columns >= 0).any() else [None]


def load(compiled: Compiled, point: Array) -> None:
    for variable, number in zip(compiled.variables, point.tolist(), strict=True):
        if not variable.fixed:
            variable.set_value(number, skip_validation=True)
    for block, use in zip(compiled.blocks, compiled.problem.groups, strict=True):
        block.load_point(use.inputs(point), point[use.results[0]])


def _duals(model: Any, compiled: Compiled, run: Answer) -> list[tuple[Any, list[Any], list[float]]]:
    """The suffixes "dual" and "rc" that the model asks for, with their components and values."""
    found = []
    for name, items, values in zip(
        ("dual", "rc"), (compiled.constraints, compiled.variables), run.duals or (None, None), strict=True
    ):
        suffix = model.component(name)
        if isinstance(suffix, Suffix) and suffix.import_enabled():
            known = [] if values is None else (compiled.sign * values[: len(items)]).tolist()
            found.append((suffix, items[: len(known)], known))
    return found


def _results(compiled: Compiled, run: Answer) -> SolverResults:
    results = SolverResults()
    if run.status == Status.UNBOUNDED:
        status, condition = SolverStatus.warning, TerminationCondition.unbounded
    elif run.status == Status.INFEASIBLE:
        status, condition = SolverStatus.warning, TerminationCondition.infeasible
    elif run.status == Status.OPTIMAL:
        status, condition = SolverStatus.ok, TerminationCondition.optimal
    elif run.status == Status.INTERRUPTED:
        status, condition = SolverStatus.aborted, TerminationCondition.userInterrupt
    elif run.status == Status.TIME_LIMIT:
        status, condition = SolverStatus.aborted, TerminationCondition.maxTimeLimit
    else:  # HiGHS stopped for a reason of its own, or its answer did not pass the forward check
        status = SolverStatus.warning
        condition = TerminationCondition.unknown if run.point is None else TerminationCondition.feasible
    solver, problem = results.solver, results.problem
    solver.name, solver.status, solver.termination_condition = "icnn", status, condition
    solver.message = f"{run.method}, {run.nodes} nodes" if run.nodes else run.method
    problem.sense = "minimize" if compiled.sign > 0 else "maximize"
    ends = (-np.inf, -np.inf) if run.status == Status.UNBOUNDED else (min(run.bound, run.value), run.value)
    problem.lower_bound, problem.upper_bound = sorted(float(compiled.sign * end) for end in ends)
    problem.number_of_variables, problem.number_of_constraints = (
        len(compiled.variables),
        len(compiled.constraints),
    )
    return results


def _attach_solution(
    results: SolverResults, model: Any, compiled: Compiled, run: Answer, point: Array
) -> None:
    """Put the solution where `model.solutions.load_from(results)` looks for it."""
    solution, symbols = Solution(), SymbolMap()
    solution.status = SolutionStatus.optimal if run.status == Status.OPTIMAL else SolutionStatus.feasible

    def entry(table: Any, item: Any) -> dict[str, float]:
        return table.setdefault(symbols.getSymbol(item, lambda item: f"s{id(item)}"), {})

    pairs = list(zip(compiled.variables, point.tolist(), strict=True))
    for block, use in zip(compiled.blocks, compiled.problem.groups, strict=True):
        pairs += block.interior.values(use.inputs(point))
    for variable, number in pairs:
        entry(solution.variable, variable)["Value"] = number
    for suffix, items, values in _duals(model, compiled, run):
        table = solution.constraint if suffix.local_name == "dual" else solution.variable
        for item, number in zip(items, values, strict=True):
            entry(table, item)[suffix.local_name.capitalize()] = number
    if compiled.objective is not None:
        entry(solution.objective, compiled.objective)["Value"] = compiled.sign * run.value
    results.solution.insert(solution)
    results._smap = symbols
