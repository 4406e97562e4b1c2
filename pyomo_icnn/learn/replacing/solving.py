"""Solving a Pyomo model that may well be infeasible."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyomo.environ as pyo
from pyomo.common.log import LoggingIntercept
from pyomo.common.modeling import unique_component_name
from pyomo.contrib.solver.common.util import IncompatibleModelError

from ...errors import Error


def find_solver(solver: Any) -> Any:
    """A solver from its name, or the solver itself, once it is known to be installed."""
    with LoggingIntercept(module="pyomo"):
        found = pyo.SolverFactory(solver) if isinstance(solver, str) else solver
        if not found.available(exception_flag=False):
            raise Error(f"The solver {solver!r} is not available. Install it on PATH, or give solver=.")
    return found


@contextmanager
def temporary(model: Any, name: str, component: Any) -> Iterator[Any]:
    """Add a component for a while."""
    model.add_component(unique_component_name(model, name), component)
    try:
        yield component
    finally:
        model.del_component(component)


@contextmanager
def switched(on: Sequence[Any] = (), off: Sequence[Any] = ()) -> Iterator[None]:
    """Activate and deactivate components for a while."""
    changed = [part for part in on if not part.active] + [part for part in off if part.active]

    def flip() -> None:
        for part in changed:
            part.deactivate() if part.active else part.activate()

    flip()
    try:
        yield
    finally:
        flip()


def solve(solver: Any, model: Any) -> bool:
    """Whether the solver found an optimum, which is then loaded. Otherwise the values stay."""
    if not list(model.component_data_objects(pyo.Objective, active=True)):
        with temporary(model, "anything", pyo.Objective(expr=0)):  # without one, HiGHS returns no point
            return solve(solver, model)
    try:
        results = solver.solve(model, load_solutions=False)
    except IncompatibleModelError as error:
        raise Error(
            f"The rest of the model is nonlinear ({error}). Replace those constraints too, or give solver=."
        ) from error
    if results.solver.termination_condition == pyo.TerminationCondition.unbounded:
        raise Error("The model is unbounded. Bound the variables of its objective.")
    if not pyo.check_optimal_termination(results):
        return False
    with LoggingIntercept(module="pyomo.core"):  # Pyomo warns of values a tolerance outside their bounds
        model.solutions.load_from(results)
    return True
