"""Solving a Pyomo model many times, with passing changes, in whatever units it has."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.common.log import LoggingIntercept
from pyomo.common.modeling import unique_component_name
from pyomo.contrib.solver.common.base import LegacySolverWrapper
from pyomo.contrib.solver.common.util import IncompatibleModelError
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import ActiveComponentData, Component
from pyomo.core.base.var import VarData
from pyomo.opt import OptSolver, TerminationCondition

from ..backends import Status
from ..errors import Error
from ..solver import contents_of

SolverChoice: TypeAlias = str | OptSolver | LegacySolverWrapper
Added = TypeVar("Added", bound=Component)

STATUSES = {
    TerminationCondition.infeasible: Status.INFEASIBLE,
    TerminationCondition.maxTimeLimit: Status.TIME_LIMIT,
}
ORDINARY = 1e-2, 1e3  # solvers' tolerances suit quantities that vary by this much
# Ipopt's scaled tolerance is to decide alone: these three are in the model's units, as is its relaxation.
SCALED_IPOPT = {
    "nlp_scaling_method": "user-scaling",
    "constr_viol_tol": 1e20,
    "dual_inf_tol": 1e20,
    "compl_inf_tol": 1e20,
    "bound_relax_factor": 0,
}


class ModelSolver:
    """A Pyomo solver that is known to be installed. The name "highs" means HiGHS on the scaled model.

    Attributes:
        is_ours: It is the "icnn" solver, which checks its own points.
        is_highs: It is HiGHS under the "icnn" solver's scaling.
        is_ipopt: It is Ipopt, given by name, so that its options are ours to set.
    """

    def __init__(self, solver: SolverChoice) -> None:
        name = solver if isinstance(solver, str) else None
        self.is_ours, self.is_ipopt = name in ("highs", "icnn"), name == "ipopt"
        self.is_highs = name == "highs"
        self._keywords = {"method": "lifted"} if self.is_highs else {}
        with LoggingIntercept(module="pyomo"):
            self._solver = solver if name is None else pyo.SolverFactory("icnn" if self.is_ours else name)
            if not (hasattr(self._solver, "available") and self._solver.available(exception_flag=False)):
                raise Error(f"The solver {solver!r} is not available. Install it on PATH, or give solver=.")

    def require_understood(self, model: BlockData, caller: str) -> None:
        """Refuse the active components that this solver might pass over."""
        has_sos = isinstance(self._solver, OptSolver) and self._solver.has_capability("sos1")
        contents_of(model, caller, also=(pyo.SOSConstraint,) if has_sos else ())

    def solve(self, model: BlockData, variations: ComponentMap | None = None, **ipopt: Any) -> Status:
        """Solve, and load the point if the solver calls it optimal. Otherwise the values stay.

        Args:
            model: The model.
            variations: For Ipopt, how much the variables, the constraints and the objective vary.
            ipopt: Options for Ipopt.
        """
        if not any(True for _ in model.component_data_objects(pyo.Objective, active=True)):
            with temporary(model, "anything", pyo.Objective(expr=0)):  # some solvers give no point otherwise
                return self.solve(model, variations, **ipopt)
        if not self.is_ipopt:
            return self._solve(model, self._keywords)
        with _scaling_factors(model, variations or ComponentMap()) as is_scaled:
            return self._solve(model, {"options": ipopt | (SCALED_IPOPT if is_scaled else {})})

    def _solve(self, model: BlockData, keywords: dict[str, Any]) -> Status:
        try:
            results = self._solver.solve(model, load_solutions=False, **keywords)  # type: ignore[union-attr]
        except IncompatibleModelError as error:
            raise Error(
                f"The solver cannot take the rest of the model ({error}). If that is nonlinear, replace "
                "those constraints too, or give another solver."
            ) from error
        ending = results.solver.termination_condition
        if ending == TerminationCondition.userInterrupt:
            raise KeyboardInterrupt
        if ending == TerminationCondition.unbounded:
            raise Error("The model is unbounded. Bound the variables of its objective.")
        if not pyo.check_optimal_termination(results):
            return STATUSES.get(ending, Status.UNKNOWN)
        with LoggingIntercept(module="pyomo.core"):  # Pyomo warns of values a tolerance outside their bounds
            model.solutions.load_from(results)
        return Status.OPTIMAL


def ordinary_units(variations: np.ndarray) -> np.ndarray:
    """For each variation, the unit nearest to 1 in which it is of ordinary size."""
    return np.where(variations > 0, variations / variations.clip(*ORDINARY), 1.0)


@contextmanager
def _scaling_factors(model: BlockData, variations: ComponentMap) -> Iterator[bool]:
    """Tell Ipopt the factors that make each variation ordinary. Yields whether any needs one."""
    factors = 1 / ordinary_units(np.array(list(variations.values()), float))
    if (factors == 1).all():
        yield False
        return
    with temporary(model, "scaling", pyo.Block(concrete=True)) as block:
        block.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
        block.scaling_factor.update(zip(variations, factors.tolist(), strict=True))
        with LoggingIntercept(module="pyomo.repn"):  # it warns of factors for variables that no row uses
            yield True


@contextmanager
def temporary(model: BlockData, name: str, component: Added) -> Iterator[Added]:
    """Add a component for a while."""
    model.add_component(unique_component_name(model, name), component)
    try:
        yield component
    finally:
        model.del_component(component)


@contextmanager
def switched(
    on: Sequence[ActiveComponentData] = (), off: Sequence[ActiveComponentData] = ()
) -> Iterator[None]:
    """Activate and deactivate components for a while."""
    changed = ComponentSet([part for part in on if not part.active] + [part for part in off if part.active])

    def flip() -> None:
        for part in changed:
            part.deactivate() if part.active else part.activate()

    flip()
    try:
        yield
    finally:
        flip()


@contextmanager
def fixed_at(values: Iterable[tuple[VarData, float]]) -> Iterator[None]:
    """Fix some free variables for a while."""
    pairs = list(values)
    try:
        for variable, value in pairs:
            variable.fix(value)
        yield
    finally:
        for variable, _ in pairs:
            variable.unfix()


def set_values(variables: Iterable[VarData], values: Iterable[float | None]) -> None:
    """Give variables values, though these may lie a tolerance outside their bounds."""
    for variable, value in zip(variables, values, strict=True):
        variable.set_value(value, skip_validation=True)
