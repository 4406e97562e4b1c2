"""Tests another solver's claim of optimality where the inputs' units put it in doubt.

A solver takes a reduced cost under its dual tolerance for 0, so it can miss that much per unit of a
variable. On raw inputs near 1e7, SCIP and Gurobi often stop at a worse point, CBC and HiGHS at times. No
formulation cures that, as the variables are the user's own. So "icnn" looks for a better point.

It also does so after SCIP on trees with a cell that is a single point, as a test for equality makes. SCIP's
presolve can lose such a cell.
"""

from typing import Any

import numpy as np
from pyomo.core import Objective, value
from pyomo.core.base.var import VarData
from pyomo.opt import SolverFactory

from ..errors import Error
from ..network.jumps import Jumps
from .comparison import Comparison
from .expressions import Linear
from .guard import SolverCall
from .inputs import intervals_of
from .pyomo_hooks import kept_fresh
from .scaled import unscaled

EXEMPT = ("icnn", "ipopt")  # these scale the problem themselves
SELDOM_WRONG = ("highs", "glpk")  # these are tested only once the risk is UNSAFE
# Solvers that are often wrong: the option that holds the dual tolerance, and its default.
DUAL_TOLERANCES = {"scip": ("numerics/dualfeastol", 1e-7), "gurobi": ("OptimalityTol", 1e-6)}
USUAL_TOLERANCE = 1e-7
DOUBTFUL, UNSAFE = 2e-3, 5e-2  # the dual tolerance times a variable's variation
LEAST_SECONDS = 10  # to look for a better point; or twice the solver's own time
NARROW = 1e3  # a range at which no usual tolerance is in doubt
GAP = 2e-4  # relative: the usual one of a MIP solver, and as much again


def confirm_optimum(blocks: list[Any], solver: SolverCall) -> None:
    """Raise if the loaded solution, which a solver calls optimal, is not or cannot be trusted to be."""
    if any(name in solver.name for name in EXEMPT):
        return
    known = [entry for name, entry in DUAL_TOLERANCES.items() if name in solver.name]
    option, default = known[0] if known else ("", USUAL_TOLERANCE)
    variation, variable = max(map(_widest_variable, blocks), key=lambda pair: pair[0])
    risk = variation * float(solver.options.get(option.lower(), default))
    is_coarse = risk > (UNSAFE if any(name in solver.name for name in SELDOM_WRONG) else DOUBTFUL)
    if variable is not None and is_coarse:
        advice = (
            f"Its dual tolerance is too coarse for '{variable.name}', which varies by about {variation:.1g}. "
            "Restate such variables in a larger unit, as TransformationFactory('core.scale_model') does, "
            "or use"
        )
    elif "scip" in solver.name and any(map(_has_point_cells, blocks)):
        advice = "Its presolve has lost a value that a tree tests for. Use HiGHS or"
    else:
        return
    model = blocks[0].model() if solver.model is None else solver.model
    objective = next(model.component_data_objects(Objective, active=True), None)
    if objective is None:
        return
    claimed, sense = value(objective), int(objective.sense)
    seconds = max(LEAST_SECONDS, 2 * solver.clock.elapsed)
    options = {"load_solutions": False, "warmstart": True, "timelimit": seconds}
    try:
        with kept_fresh():
            bounds = SolverFactory("icnn").solve(model, **options).problem
    except Error:  # as for a model with external functions
        if known and risk > UNSAFE:
            setting = f"{option}={10 ** np.floor(np.log10(UNSAFE / variation)):g}"
            raise Error(f"The solver's optimum cannot be trusted. {advice} the option {setting}.") from None
        return
    found = bounds.upper_bound if sense > 0 else bounds.lower_bound
    allowed = GAP * abs(claimed) + 1e-6 + _gap_asked_for(solver) * max(abs(claimed), abs(found), 1.0)
    if sense * (claimed - found) > allowed:
        raise Error(f'The solver calls {claimed:.6g} optimal, but {found:.6g} is feasible. {advice} "icnn".')


def _has_point_cells(block: Any) -> bool:
    """Whether trees leave a cell of some input with a single value."""
    if not block.function.has_jumps:
        return False
    box = block.plan.box()
    return any(
        len(below) and (np.append(low, above) >= np.append(below, high)).any()
        for (below, above), low, high in zip(Jumps(block.function, *box).edges, *box, strict=True)
    )


def _gap_asked_for(solver: SolverCall) -> float:
    """The largest gap among the options, absolute or relative, which each solver names in its own way."""
    settings = (setting for name, setting in solver.options.items() if "gap" in name or name == "ratio")
    return max((float(setting or 0) for setting in settings), default=0.0)


def _widest_variable(block: Any) -> tuple[float, VarData | None]:
    """The most that a variable in the block's inputs varies, and that variable."""
    spans = []
    for place, item in enumerate(unscaled(block, block.inputs)):
        linear = Linear(item)
        ends = intervals_of(linear.variables, may_unfix=False)
        terms = zip(linear.variables, linear.coefficients, ends, strict=True)
        spans += [(place, v, abs(weight), high - low) for v, weight, (low, high) in terms if weight]
    if all(width < NARROW for *_, width in spans):
        return 0.0, None
    variation = Comparison(block).input_variation
    candidates = ((min(width, variation[place] / weight), v) for place, v, weight, width in spans)
    return max(candidates, key=lambda pair: pair[0])
