"""Cutting planes: convex networks in a host without integers. No unit becomes a column."""

import numpy as np

from ...backends import Outcome
from ...network import Array
from ..convex.cuts import TOLERANCE, CutLoop, suits_cuts
from ..convex.newton import exact_optimum
from ..run import Run

EARLY = 1e-2, 1e-4  # without kinks, Newton's method is tried once the cuts are this close


def accepts(run: Run) -> bool:
    """Convex networks with few inputs, in an LP."""
    return not run.problem.host.integer.any() and suits_cuts(run.problem)


def solve(run: Run) -> None:
    """Cut to the optimum. If cuts cannot bound the LP, the run stays unsolved."""
    run.method = "cuts"
    loop = CutLoop(run)
    is_smooth = [each.is_smooth for each in loop.epigraphs]
    for tolerance in (*(EARLY if is_smooth and all(is_smooth) else ()), TOLERANCE):
        point, bound = loop.converge(tolerance)
        exact = exact_optimum(loop) if point is not None and any(is_smooth) else None
        if exact and _replace_incumbent(run, exact.point):
            run.keep_duals(exact.row_duals, exact.reduced_costs)
            run.update_dual_bound(run.primal_bound)
            return
        if point is not None and run.update_incumbent(point) and tolerance == TOLERANCE:
            run.keep_duals(loop.lp.row_duals, loop.lp.reduced_costs)
        run.conclude(Outcome(loop.lp.status, bound=bound))
        if point is None:
            return


def _replace_incumbent(run: Run, optimum: Array) -> bool:
    """Take the optimum if it is feasible, even over a point that the tolerances let cost a little less."""
    before, run.primal_bound = run.primal_bound, np.inf
    if not (is_feasible := run.update_incumbent(optimum)):
        run.primal_bound = before
    return is_feasible
