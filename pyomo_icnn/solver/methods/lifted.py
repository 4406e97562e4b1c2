"""HiGHS on the whole model: the host with each copy's LP or big-M rows."""

from ...backends import Status
from ..run import Run
from ..search.lifting import Lifted
from . import spatial

ATTEMPTS = 3  # HiGHS knows only the gap relative to the value, so it may stop short of ours


def accepts(run: Run) -> bool:
    """Any problem whose networks can be written as linear rows."""
    return not spatial.accepts(run)


def solve(run: Run) -> None:
    """Solve the lifted model."""
    host = run.problem.host
    lifted = Lifted(run.problem, (host.lower, host.upper) if run.problem.is_convex else run.box, run.deadline)
    run.method = "HiGHS MIP" if lifted.program.integer.any() else "HiGHS LP"
    for attempt in range(ATTEMPTS):
        start = None if run.incumbent is None else lifted.completed(run.incumbent)
        strict = (
            {"mip_feasibility_tolerance": 1e-9, "primal_feasibility_tolerance": 1e-9} if attempt > 1 else {}
        )
        outcome = run.minimize(
            lifted.program,
            start,
            gap_share=0.1**attempt,
            log=run.settings.log,
            threads=run.settings.threads or 0,
            **strict,
        )
        run.unbounded = outcome.status == Status.UNBOUNDED
        if outcome.point is not None and run.update_incumbent(outcome.point) and outcome.duals:
            run.keep_duals(*outcome.duals)
        run.conclude(outcome)
        if run.is_over or outcome.status == Status.FEASIBLE:  # the second is a limit among the user's options
            return
