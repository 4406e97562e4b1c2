"""Holds other solvers to a block's meaning: before they read the model, and after they load a solution.

A solution that breaks a block raises an error, which names the cause. The values stay in the model.
"""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary, ref

from pyomo.core.base.var import VarData

from ..errors import Error
from .comparison import ROUNDING, Comparison
from .guard import SolverCall
from .inputs import values_of
from .pyomo_hooks import call_around_solves, model_of_manual_solver, overwrite_value
from .scaled import scaling_factors
from .second_opinion import confirm_optimum
from .slivers import leave_slivers, set_nudges

TOLERANCE = 2e-4  # of an output's variation; a MIP solver's usual gap is 1e-4
PRINTED = 1e-7  # the relative rounding of values that come through a text file, as CBC's do
RELAXED = 1e-3  # no integrality tolerance leaves a binary this far from a whole number
CHECKED = float("0")  # a sentinel's value, told from a solver's 0 by its identity

LINEAR_SOLVERS = ("highs", "glpk", "cbc")
RELAXING_OPTIONS = ("solve_relaxation", "relax_integrality", "nomip", "relax")
# With these, a solver itself says that its values are no solution.
FAILURES = {
    *("infeasible", "provenInfeasible", "locallyInfeasible", "infeasibleOrUnbounded", "unbounded"),
    *("maxIterations", "iterationLimit", "minStepLength", "intermediateNonInteger", "invalidProblem"),
    *("error", "solverFailure", "internalSolverError", "noSolution", "other"),
}
OPTIMAL = {"optimal", "convergenceCriteriaSatisfied", ""}  # the last: a user loads the values later

_AUDITS: WeakKeyDictionary["Audit", None] = WeakKeyDictionary()  # a set that keeps its order


class Audit:
    """Watches one block whose interior a solver may read."""

    def __init__(self, block: Any) -> None:
        self.block = block
        self._reader = SolverCall()  # the last solver to read the block; its solution may be loaded later
        self._retired: list[ref[VarData]] = []
        self._is_unread = False  # whether it was rebuilt after a solver last read it
        _AUDITS[self] = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Audit, (None,), {"block": self.block}  # through __init__, so that a copy is watched too

    def retire(self, variables: list[VarData]) -> None:
        """Note the variables that a rebuild removes. A solver that still loads them holds a stale copy."""
        for variable in variables:
            variable.stale = True
        self._is_unread = True
        self._retired = [old for old in self._retired if old() is not None] + list(map(ref, variables))

    def before_solve(self) -> None:
        """Refuse a block that is out of date, or whose big-M is unsafe."""
        block, call = self.block, SolverCall.running()
        self._reader, self._is_unread = call if call.name else self._reader, False
        self._require_current()
        set_nudges(block)
        embedding = block.embedding
        if embedding.algebraic.nonlinear and any(name in call.name for name in LINEAR_SOLVERS):
            raise Error(
                f"'{block.name}' has nonlinear rows, which this solver does not take. "
                'Use "icnn" or SCIP for a proved optimum, or Ipopt for a local one.'
            )
        big_m = embedding.algebraic.largest_big_m
        is_unsafe = big_m > (embedding.safe_big_m if block.max_big_m is None else block.max_big_m)
        if is_unsafe and not self._is_relaxed(call):
            raise Error(
                f"'{block.name}' needs a big-M of {big_m:.3g}, at which a MIP solver's tolerance lets wrong "
                'outputs through. Narrow the bounds of its inputs and rebuild() it, or use "icnn". '
                "If your solver's integrality tolerance is far below 1e-6, set the block's max_big_m."
            )

    def before_manual_solve(self) -> None:
        """Refuse a block that has changed since any solver read it."""
        if self._is_unread:
            raise self._stale_copy()
        self._require_current()

    def is_newly_loaded(self) -> bool:
        """Whether a solver has given values to the interior, old or new, since the last audit."""
        interior = self.block.interior
        if interior.is_written and not interior.sentinel.stale and interior.sentinel.value is not CHECKED:
            return True
        return bool(self._retired and self._revived())

    def close(self) -> bool:
        """Take note of the load, and say whether it went into variables from before a rebuild."""
        if self.block.interior.is_written:
            overwrite_value(self.block.interior.sentinel, CHECKED)
        revived = self._revived()
        for variable in revived:
            variable.stale = True
        return bool(revived)

    def after_load(self, call: SolverCall, is_stale: bool) -> SolverCall | None:
        """Refuse a solution that breaks the block. Returns the solver, if it had to honour the block."""
        block = self.block
        if is_stale:
            raise self._stale_copy()
        self._require_current()
        solver = replace(call, clock=self._reader.clock) if call.name else self._reader
        switches = [disjunct.binary_indicator_var for disjunct in block.disjuncts()]
        if self._is_relaxed(solver) or not all(v.is_integer() and (v.value or 0) > 0.5 for v in switches):
            return None
        leave_slivers(block)
        binaries = values_of([v for v in (*block.interior.binaries, *switches) if not v.stale])
        fraction = float(abs(binaries - binaries.round()).max(initial=0.0))
        big_m = block.embedding.algebraic.largest_big_m
        is_leaking = fraction * max(big_m, 1.0) > 1e-7
        # Once rows are changed or switched off, only the binaries can be blamed for a difference.
        if is_leaking or block.interior.is_enforced():
            breach = _breach(block, ROUNDING if is_leaking else PRINTED)
            if breach:
                cause = _cause(fraction if is_leaking else 0.0, big_m)
                raise Error(f"The solver's solution breaks '{block.name}': {breach} {cause}")
        return solver

    def _stale_copy(self) -> Error:
        return Error(
            f"The solver has variables that '{self.block.name}' had before it was rebuilt. Give a persistent "
            "solver the model again with set_instance(), and restate any constraint on those variables."
        )

    def _revived(self) -> list[VarData]:
        return [variable for old in self._retired if (variable := old()) is not None and not variable.stale]

    def _is_relaxed(self, call: SolverCall) -> bool:
        is_off = (None, False, 0, "false", "False", "off", "0")
        asked = any(call.options.get(name) not in is_off for name in RELAXING_OPTIONS)
        return asked or "nomip" in call.options or self.block.interior.is_relaxed()

    def _require_current(self) -> None:
        block = self.block
        problem = block.outdated()
        # What another transformation has done to the bounds is not known.
        if problem and (scaling_factors(block) is not None or not block.interior.is_rewritten()):
            raise Error(problem)


def _breach(block: Any, rounding: float) -> str | None:
    """How the loaded values break the block, if they do. They may be off by `rounding` of their size."""
    comparison = Comparison(block)
    worst = comparison.worst_result(TOLERANCE, rounding) if block.is_binding() else None
    if worst is not None:
        true, violation = comparison.true[worst], comparison.violation[worst]
        return f"the network gives {true:.8g}, which violates the block by {violation:.3g}."
    return comparison.outside_domain(TOLERANCE, rounding) if block.interior.parts["domain"].active else None


def _cause(fraction: float, big_m: float) -> str:
    if fraction > RELAXED:
        return (
            f"A binary is {fraction:.2g} from a whole number, so the solver has relaxed them, as Ipopt does. "
            'Use a solver that takes binaries, such as "icnn" or SCIP, or give the block '
            'formulation="complementarity". If you want the relaxation, apply '
            "TransformationFactory('core.relax_integer_vars') first."
        )
    if fraction:
        return (
            f"The solver took a binary that is off by {fraction:.2g} for whole, and a big-M of {big_m:.3g} "
            'magnifies that. Use "icnn", or narrow the bounds of the inputs and rebuild() the block, or '
            "lower the solver's integrality tolerance."
        )
    magnified = f", the more so with a big-M of {big_m:.3g}" if big_m else ""
    return (
        "Either a persistent solver has not seen a change, and needs set_instance() again, or the solver's "
        f'tolerances are too coarse{magnified}. Then use "icnn", or narrower bounds and units near 1.'
    )


def _audit_held_blocks() -> None:
    """A manual persistent solver reads no guard as it starts, and may answer "infeasible" without a load."""
    if _AUDITS and (model := model_of_manual_solver()) is not None:
        held = set(map(id, model.block_data_objects(active=True)))
        for audit in [audit for audit in list(_AUDITS) if id(audit.block) in held]:
            audit.before_manual_solve()


def _audit_loaded_blocks() -> None:
    loaded = [audit for audit in list(_AUDITS) if audit.block is not None and audit.is_newly_loaded()]
    if not loaded:
        return
    call = SolverCall.running()
    if call.model is not None:  # another thread may be loading another model
        loaded = [audit for audit in loaded if audit.block.model() is call.model.model()]
    stale = [audit.close() for audit in loaded]
    if call.termination in FAILURES:
        return
    solvers = [audit.after_load(call, is_stale) for audit, is_stale in zip(loaded, stale, strict=True)]
    bound = [(audit.block, solver) for audit, solver in zip(loaded, solvers, strict=True) if solver]
    if bound and call.termination in OPTIMAL:
        confirm_optimum([block for block, _ in bound], bound[0][1])


call_around_solves(_audit_held_blocks, _audit_loaded_blocks)
