"""Cutting planes: convex networks in a host without integers. No unit becomes a column."""

from ..convex.cuts import CutLoop, suits_cuts
from ..run import Run


def accepts(run: Run) -> bool:
    """Convex networks with few inputs, in an LP."""
    return not run.problem.host.integer.any() and suits_cuts(run.problem)


def solve(run: Run) -> None:
    """Cut to the optimum. If cuts cannot bound the LP, the run stays unsolved."""
    run.method = "cuts"
    loop = CutLoop(run)
    point, bound = loop.converge()
    if point is not None and run.update_incumbent(point):
        run.keep_duals(loop.lp.row_duals, loop.lp.reduced_costs)
    run.update_dual_bound(bound)
