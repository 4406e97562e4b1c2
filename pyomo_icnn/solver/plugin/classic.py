"""The "icnn" solver under Pyomo's classic interface, `pyomo.environ.SolverFactory`."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TextIO

import numpy as np
from pyomo.common.timing import HierarchicalTimer
from pyomo.contrib.solver.common.util import NoOptimalSolutionError
from pyomo.core import Model, SymbolMap
from pyomo.core.base.block import BlockData
from pyomo.opt import OptSolver, SolverResults, SolverStatus, TerminationCondition
from pyomo.opt.results.solution import Solution, SolutionStatus

from ...backends import Status
from ...blocks import EmbeddedData
from ...blocks.pyomo_hooks import attach_symbol_map, record_solution
from ...blocks.slivers import leave_slivers
from ...deadline import Deadline
from ...errors import Error
from ...network import Array
from .compile import Compiled
from .contrib import package_version
from .driver import Driver
from .loading import SolvedModel, import_suffixes
from .options import SolveOptions

ENDINGS = {
    Status.OPTIMAL: (SolverStatus.ok, TerminationCondition.optimal),
    Status.FEASIBLE: (SolverStatus.warning, TerminationCondition.feasible),
    Status.INFEASIBLE: (SolverStatus.warning, TerminationCondition.infeasible),
    Status.UNBOUNDED: (SolverStatus.warning, TerminationCondition.unbounded),
    Status.CUTOFF: (SolverStatus.aborted, TerminationCondition.minFunctionValue),
    Status.TARGET: (SolverStatus.aborted, TerminationCondition.minFunctionValue),
    Status.TIME_LIMIT: (SolverStatus.aborted, TerminationCondition.maxTimeLimit),
    Status.INTERRUPTED: (SolverStatus.aborted, TerminationCondition.userInterrupt),
    Status.UNKNOWN: (SolverStatus.warning, TerminationCondition.unknown),
}
ABOUT_FILES = {"keepfiles", "symbolic_solver_labels", "file_determinism", "solnfile", "solver_io"}


class Solver(OptSolver):
    """Solves models that hold network blocks. Keep one to solve a changed model again faster.

    Args:
        options: Options for every solve, as `solve` takes them. They are kept in `solver.options`.
        **usual: What `SolverFactory` passes to any solver, such as `solver_io`.
    """

    def __init__(self, options: Mapping[str, Any] | str | None = None, **usual: Any) -> None:
        super().__init__(type="icnn", name=usual.pop("name", "icnn"))
        self.set_options(_as_mapping(options))
        self.set_options(_as_mapping(usual.pop("solver_options", None)))
        _refuse_others(set(usual) - {"solver_io", "executable", "validate"})
        self._driver = Driver()

    def version(self) -> tuple[int, ...]:
        """The version of pyomo_icnn."""
        return package_version()

    def warm_start_capable(self) -> bool:
        """It takes `warmstart=True`."""
        return True

    def has_capability(self, cap: str) -> bool:
        """Whether it takes this kind of model, by Pyomo's names for them."""
        return cap in ("linear", "integer", "quadratic_objective", "quadratic_constraint", "sos1", "sos2")

    def solve(
        self,
        model: BlockData,
        *,
        timelimit: float | None = None,
        rel_gap: float | None = None,
        abs_gap: float | None = None,
        seed: int | None = None,
        threads: int | None = None,
        method: str | None = None,
        tee: bool | TextIO = False,
        logfile: str | None = None,
        report_timing: bool = False,
        load_solutions: bool = True,
        warmstart: bool = False,
        options: Mapping[str, Any] | str | None = None,
        **usual: Any,
    ) -> SolverResults:
        """Solve a model, and return Pyomo's usual results.

        Args:
            model: A concrete model, or one block of it.
            timelimit: Seconds for the whole call. At the limit, or on Ctrl-C, the best point and a valid
                bound are returned.
            rel_gap, abs_gap: The gap at which a point counts as optimal.
            seed: For the search for good points.
            threads: How many threads HiGHS may use.
            method: "lifted" gives the whole model to HiGHS. By default the model's structure decides.
            tee: Print the progress, or write it to this stream.
            logfile: Write the progress to this file.
            report_timing: Print the seconds spent on reading, solving and loading.
            load_solutions: If False, load later with `model.solutions.load_from(results)`.
            warmstart: Start from the variables' values, not from this solver's last solution.
            options: HiGHS options, as a mapping or as "name=value name=value". Its time limit, gaps, seed,
                threads, `log_file`, `objective_target` and `objective_bound` apply to the whole solve.
            **usual: Pyomo's other keywords: `options_string`, `solver_options`, `suffixes` ("dual" and
                "rc") and `raise_exception_on_nonoptimal_result`. Those about files, such as `keepfiles`
                and `symbolic_solver_labels`, have no effect, as no model file is written.

        Returns:
            The termination condition, the bounds on the objective, and the method as `solver.message`.

        Raises:
            Error: If the model holds something that is not understood, or an argument is wrong.
        """
        clock, timer = Deadline(), HierarchicalTimer()
        given = options, usual.pop("solver_options", None), usual.pop("options_string", None)
        named: dict[str, Any] = {"timelimit": timelimit, "rel_gap": rel_gap, "abs_gap": abs_gap, "seed": seed}
        named |= {"threads": threads, "method": method, "logfile": logfile}
        merged = SolveOptions(self.options, *map(_as_mapping, given), named)
        suffixes = _known_suffixes(usual.pop("suffixes", None) or ())
        must_be_optimal = usual.pop("raise_exception_on_nonoptimal_result", False)
        _refuse_others(set(usual) - ABOUT_FILES)

        streams = [] if not tee else [sys.stdout if isinstance(tee, int | np.bool_) else tee]
        solved = self._driver.solve(
            model, merged, timer, streams=streams, warmstart=warmstart, priced=bool(suffixes)
        )
        if must_be_optimal and solved.answer.status != Status.OPTIMAL:
            raise NoOptimalSolutionError()
        results = _results(solved)
        if load_solutions:
            self._driver.load(solved, timer)
            if isinstance(model, Model):  # `pyomo solve` reports what it finds in model.solutions
                model.solutions.clear(clear_symbol_maps=False)
                if solved.found:
                    record_solution(model, _summary(solved), _suffix_values(solved, suffixes))
        elif solved.found:
            _attach_solution(results, solved, *solved.found, suffixes)
        results.solver.wallclock_time = clock.elapsed
        for stage in timer.get_timers() if report_timing else ():
            print(f"      {timer.get_total_time(stage):6.2f} seconds required for {stage}")
        return results


def _as_mapping(options: Mapping[str, Any] | str | None) -> Mapping[str, Any]:
    if not isinstance(options, str):
        return options or {}
    parser = OptSolver(type="icnn")
    try:
        parser.set_options(options)
    except ValueError as error:
        raise Error(str(error)) from error
    return parser.options


def _refuse_others(keywords: set[str]) -> None:
    if keywords:
        raise Error(f'The "icnn" solver has no argument {min(keywords)!r}. HiGHS options go in options=.')


def _known_suffixes(names: Iterable[str]) -> set[str]:
    for name in set(names) - {"dual", "rc"}:
        raise Error(f'The "icnn" solver gives the suffixes "dual" and "rc", but not {name!r}.')
    return set(names)


def _results(solved: SolvedModel) -> SolverResults:
    results, answer, compiled = SolverResults(), solved.answer, solved.compiled
    solver, problem = results.solver, results.problem
    solver.name, solver.message = "icnn", solved.message
    solver.status, solver.termination_condition = ENDINGS[answer.status]
    if answer.status == Status.INFEASIBLE:
        solver.termination_message = "pyomo_icnn.find_conflict(model) names the constraints that conflict."
    problem.name = solved.model.name
    ends = (-np.inf, -np.inf) if answer.status == Status.UNBOUNDED else (answer.bound, answer.value)
    problem.lower_bound, problem.upper_bound = sorted(float(solved.sign * end) for end in ends)
    if compiled is not None:
        problem.sense = "minimize" if compiled.sign > 0 else "maximize"
        problem.number_of_objectives = int(compiled.objective is not None)
        problem.number_of_variables = len(compiled.variables)
        problem.number_of_constraints = len(compiled.constraints)
    return results


def _summary(solved: SolvedModel) -> Solution:
    """A solution with its status and gap, but no values yet."""
    solution, answer = Solution(), solved.answer
    solution.status = SolutionStatus.optimal if answer.status == Status.OPTIMAL else SolutionStatus.feasible
    solution.gap = float(answer.value - answer.bound)
    return solution


def _suffix_values(solved: SolvedModel, names: set[str]) -> list[tuple[str, Any, dict[str, float]]]:
    """The duals and reduced costs that were asked for: a table of `Solution`, a component and its entry."""
    return [
        ("constraint" if name == "dual" else "variable", item, {name.capitalize(): number})
        for name in sorted(names | set(import_suffixes(solved.model)))
        for item, number in (solved.sensitivities(name) or {}).items()
    ]


@dataclass
class _Interiors:
    """Stands in a solution for the blocks' inner variables, as listing them would write every block out."""

    inputs: list[tuple[EmbeddedData, Array]]
    fixed: bool = False

    def set_value(self, number: float, skip_validation: bool = False) -> None:
        for block, x in self.inputs:
            block.interior.load(x)
            leave_slivers(block)


def _attach_solution(
    results: SolverResults, solved: SolvedModel, compiled: Compiled, point: Array, suffixes: set[str]
) -> None:
    """Put the solution where `model.solutions.load_from(results)` looks for it."""
    pairs = compiled.values(point)
    entries: list[tuple[str, Any, dict[str, float]]] = [("variable", v, {"Value": x}) for v, x in pairs]
    if compiled.blocks:
        entries.append(("variable", _Interiors(list(compiled.block_inputs(point))), {"Value": 0.0}))
    if compiled.objective is not None:
        entries.append(("objective", compiled.objective, {"Value": compiled.sign * solved.answer.value}))
    solution, symbols = _summary(solved), SymbolMap()
    tables = {name: getattr(solution, name) for name in ("variable", "constraint", "objective")}
    for table, item, entry in entries + _suffix_values(solved, suffixes):
        symbol = symbols.getSymbol(item, lambda _: f"x{len(symbols.bySymbol)}")
        tables[table].setdefault(symbol, {}).update(entry)
    results.solution.insert(solution)
    attach_symbol_map(results, symbols)
