"""A row through which a block can stop any solver or writer, and what can be known of that solver."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pyomo.core import Constraint, Param, Var
from pyomo.core.base.block import BlockData

from ..deadline import Deadline
from ..errors import Error
from .pyomo_hooks import callers, watched_param

PRINTERS = ("display", "pprint")
INSPECTORS = ("pyomo.util.infeasible", "pyomo.gdp.")  # gdp.hull evaluates rows on variables that it fixes


class _Guard:
    """Runs a check, and lets its error through unless the model is only being printed or inspected."""

    def __init__(self, check: Callable[[], None]) -> None:
        self._check = check

    def __call__(self) -> None:
        try:
            self._check()
        except Error:
            for frame in callers():
                if frame.f_code.co_name in PRINTERS or frame.f_globals["__name__"].startswith(INSPECTORS):
                    return
            raise


def guard_param(check: Callable[[], None]) -> Param:
    """A Param that is 0, and runs `check` whenever a solver or writer evaluates it."""
    return watched_param(_Guard(check))


def add_guard(block: BlockData, check: Callable[[], None]) -> None:
    """Make every solver and writer that reads a block call `check` first.

    Args:
        block: It gets the components `guard`, `guarded` and `guard_row`.
        check: Raises an `Error` to stop the solver. A bound method follows its object into a clone.
    """
    block.guard, block.guarded = guard_param(check), Var(bounds=(-1, 1), initialize=0.0)
    block.guard_row = Constraint(expr=block.guarded - block.guard == 0)


@dataclass
class SolverCall:
    """What the running functions show of the solver that is reading a model or loading a solution.

    Attributes:
        name: The solver's classes in lower case, or "" outside a solver, as in a user's `load_from`.
        options: The options and gaps that it was given, by their names in lower case.
        termination: The name of its termination condition, once it has one.
        model: What it was asked to solve.
        clock: Runs from when the call was seen.
    """

    name: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    termination: str = ""
    model: BlockData | None = None
    clock: Deadline = field(default_factory=Deadline)

    @classmethod
    def running(cls) -> "SolverCall":
        """The innermost call."""
        call = cls()
        for frame in callers():
            names = frame.f_locals
            call._note_results(names.get("results"))
            solver = names.get("self")
            if frame.f_code.co_name == "solve" and hasattr(solver, "available"):
                call._note_solver(solver, names.get("config"))
                call.model = names.get("model", names.get("_model"))
                break
        return call

    def _note_results(self, results: Any) -> None:
        summary = getattr(results, "solver", results)  # the older interfaces nest it
        if not self.termination and hasattr(summary, "termination_condition"):
            condition = summary.termination_condition
            self.termination = getattr(condition, "name", str(condition))

    def _note_solver(self, solver: Any, config: Any) -> None:
        self.name = " ".join(f"{kind.__module__}.{kind.__name__}" for kind in type(solver).__mro__).lower()
        config = getattr(solver, "config", None) if config is None else config
        for options in (getattr(solver, "options", None), getattr(config, "solver_options", None)):
            pairs = options.items() if options is not None and hasattr(options, "items") else ()
            self.options.update((str(name).lower(), setting) for name, setting in pairs)
        self.options.update({name: getattr(config, name, None) for name in ("rel_gap", "abs_gap", "mip_gap")})
