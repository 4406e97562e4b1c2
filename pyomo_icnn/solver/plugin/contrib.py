"""The "icnn" solver under Pyomo's newer interface, `pyomo.contrib.solver`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

from pyomo.common.collections import ComponentMap
from pyomo.common.config import Bool, ConfigValue, NonNegativeInt
from pyomo.common.timing import HierarchicalTimer
from pyomo.contrib.solver.common import solution_loader, util
from pyomo.contrib.solver.common.base import Availability, SolverBase
from pyomo.contrib.solver.common.config import BranchAndBoundConfig
from pyomo.contrib.solver.common.results import Results, SolutionStatus, TerminationCondition
from pyomo.core.base.block import BlockData
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.staleflag import StaleFlagManager

from ...backends import Status
from ...deadline import Deadline
from ...network import Array
from .compile import Compiled
from .driver import Driver
from .loading import SolvedModel, load
from .options import SolveOptions

CONDITIONS = {
    Status.OPTIMAL: TerminationCondition.convergenceCriteriaSatisfied,
    Status.FEASIBLE: TerminationCondition.unknown,
    Status.INFEASIBLE: TerminationCondition.provenInfeasible,
    Status.UNBOUNDED: TerminationCondition.unbounded,
    Status.CUTOFF: TerminationCondition.objectiveLimit,
    Status.TARGET: TerminationCondition.objectiveLimit,
    Status.TIME_LIMIT: TerminationCondition.maxTimeLimit,
    Status.INTERRUPTED: TerminationCondition.interrupted,
    Status.UNKNOWN: TerminationCondition.unknown,
}
# Pyomo 6.9 has the base class under its older name.
LoaderBase: Any = vars(solution_loader).get("SolutionLoader") or vars(solution_loader)["SolutionLoaderBase"]


@cache
def package_version() -> tuple[int, ...]:
    """The version of pyomo_icnn as numbers, or zeros for a copy that is not installed."""
    try:
        return tuple(int(part) for part in metadata.version("pyomo_icnn").split(".") if part.isdigit())
    except metadata.PackageNotFoundError:
        return 0, 0, 0


class ContribSolver(SolverBase):
    """What `pyomo.contrib.solver`'s `SolverFactory("icnn")` gives. Keep one to solve a model again faster."""

    CONFIG = BranchAndBoundConfig()
    CONFIG.declare("seed", ConfigValue(domain=NonNegativeInt, description="For the search for good points."))
    CONFIG.declare("warmstart", ConfigValue(False, Bool, description="Start from the variables' values."))

    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        self._driver = Driver()

    def available(self) -> Availability:
        """It needs no licence, and HiGHS is installed with it."""
        return Availability.FullLicense

    def version(self) -> tuple[int, ...]:
        """The version of pyomo_icnn."""
        return package_version()

    def solve(self, model: BlockData, **given: Any) -> Results:
        """Solve a model, by the conventions of `pyomo.contrib.solver`.

        Args:
            model: A concrete model, or one block of it.
            **given: Entries of `config` for this solve. `solver_options` are HiGHS options.

        Returns:
            The termination condition, the best value and bound, and a loader for the best point.

        Raises:
            Error: If the model holds something that is not understood, or an option is wrong.
            NoOptimalSolutionError: If there is no optimum, under `raise_exception_on_nonoptimal_result`.
            NoFeasibleSolutionError: If there is no point, under `load_solutions`.
        """
        started, clock = datetime.now(UTC), Deadline()
        config = self.config(value=given, preserve_implicit=True)
        timer = config.timer or HierarchicalTimer()
        common = {name: config[name] for name in ("time_limit", "rel_gap", "abs_gap", "seed", "threads")}
        options = SolveOptions(config.solver_options.value(), common)
        solved = self._driver.solve(model, options, timer, streams=config.tee, warmstart=config.warmstart)
        answer = solved.answer
        if answer.status != Status.OPTIMAL and config.raise_exception_on_nonoptimal_result:
            raise util.NoOptimalSolutionError()
        if config.load_solutions:
            if not solved.found:
                raise util.NoFeasibleSolutionError()
            self._driver.load(solved, timer)

        results = Results()
        results.solver_name, results.solver_version, results.solver_config = self.name, self.version(), config
        results.termination_condition, results.solution_loader = CONDITIONS[answer.status], Loader(solved)
        if solved.found:
            is_optimal = answer.status == Status.OPTIMAL
            results.solution_status = SolutionStatus.optimal if is_optimal else SolutionStatus.feasible
        if solved.compiled is not None and solved.compiled.objective is not None:
            results.incumbent_objective = solved.sign * answer.value if solved.found else None
            results.objective_bound = solved.sign * answer.bound
        results.extra_info.method, results.extra_info.nodes = answer.method, answer.nodes
        timing = results.timing_info
        timing.start_timestamp, timing.wall_time, timing.timer = started, clock.elapsed, timer
        return results


class Loader(LoaderBase):
    """The best point and its duals. It stays valid after later solves."""

    def __init__(self, solved: SolvedModel) -> None:
        self._solved = solved

    def get_number_of_solutions(self) -> int:
        return int(self._solved.found is not None)

    def load_vars(self, vars_to_load: Sequence[VarData] | None = None) -> None:
        if vars_to_load is None:
            load(*self._found())
            return
        for variable, number in self.get_vars(vars_to_load).items():
            if not variable.fixed:
                variable.set_value(number, skip_validation=True)
        StaleFlagManager.mark_all_as_stale(delayed=True)

    def load_import_suffixes(self) -> None:
        self._solved.load_suffixes()

    def get_vars(self, vars_to_load: Sequence[VarData] | None = None) -> ComponentMap:
        compiled, point = self._found()
        values = ComponentMap(compiled.values(point))
        if vars_to_load is None or any(v not in values and not v.fixed for v in vars_to_load):
            for block, x in compiled.block_inputs(point):  # only if needed, as it writes the blocks out
                values.update(block.interior.values(x))
        if vars_to_load is None:
            return values
        return ComponentMap((variable, values.get(variable, variable.value)) for variable in vars_to_load)

    get_primals = get_vars  # its name in Pyomo 6.9

    def get_duals(self, cons_to_load: Sequence[ConstraintData] | None = None) -> ComponentMap:
        return self._sensitivities("dual", cons_to_load, util.NoDualsError)

    def get_reduced_costs(self, vars_to_load: Sequence[VarData] | None = None) -> ComponentMap:
        return self._sensitivities("rc", vars_to_load, util.NoReducedCostsError)

    def _found(self) -> tuple[Compiled, Array]:
        if self._solved.found is None:
            raise util.NoSolutionError()
        return self._solved.found

    def _sensitivities(
        self, name: str, items: Sequence[Any] | None, lacking: type[Exception]
    ) -> ComponentMap:
        self._solved = self._solved.priced()
        known = self._solved.sensitivities(name)
        if known is None:
            raise lacking()
        return known if items is None else ComponentMap((item, known[item]) for item in items)
