"""Cutting planes: convex networks in a host without integers. No unit becomes a column."""

from ..convex.cuts import TOLERANCE, CutLoop, suits_cuts
from ..convex.newton import exact_optimum
from ..run import Run

NEWTON_FROM = 1e-3, 1e-5  # the cuts' tolerances at which a smooth problem is first handed to Newton's method


def accepts(run: Run) -> bool:
    """Convex networks with few inputs, in an LP."""
    return not run.problem.host.integer.any() and suits_cuts(run.problem)


def solve(run: Run) -> None:
    """Cut to the optimum. If cuts cannot bound the LP, the run stays unsolved."""
    run.method = "cuts"
    loop = CutLoop(run)
    is_smooth = any(each.is_smooth for each in loop.epigraphs)
    for tolerance in (*NEWTON_FROM, TOLERANCE) if is_smooth else (TOLERANCE,):
        point, bound = loop.converge(tolerance)
        if (
            point is not None
            and is_smooth
            and (found := exact_optimum(loop))
            and run.update_incumbent(found.point)
        ):
            run.keep_duals(found.row_duals, found.reduced_costs)
            run.update_dual_bound(run.primal_bound)
            return
        run.update_dual_bound(bound)
        if point is None:
            return
    if run.update_incumbent(point):
        run.keep_duals(loop.lp.row_duals, loop.lp.reduced_costs)
