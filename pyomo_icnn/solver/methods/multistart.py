"""Good points for a problem that no search suits: trust-region LPs from the best of many samples."""

import numpy as np

from ...network import Array
from ..run import Run
from ..search.trust_region import MAX_RANGE, improve

SAMPLES, SAMPLED_ENTRIES = 64, 1 << 20
PATIENCE, MAX_STARTS = 2, 12  # it stops after so many starts in a row that gain nothing
TIME_SHARE = 0.4  # of a time limit, once there is a point


def accepts(run: Run) -> bool:
    """Any problem with a general network, but for trees, about which tangents say nothing."""
    return not run.problem.is_convex and not run.problem.has_jumps


def solve(run: Run) -> None:
    """Search from the incumbent or the start, and then from samples."""
    run.method, share = "local search", run.deadline.share(TIME_SHARE)
    known = [point for point in (run.incumbent, run.start) if point is not None][:1]
    failures = 0
    for point in [*map(np.nan_to_num, known), *_ranked_samples(run)][:MAX_STARTS]:
        before = run.cutoff
        improve(run, point)
        run.update_dual_bound(-np.inf)
        failures = 0 if run.primal_bound < before else failures + 1
        if run.is_over or (run.incumbent is not None and (failures >= PATIENCE or not share.left)):
            return


def _ranked_samples(run: Run) -> list[Array]:
    """The middle of the box, then random points: the cheapest and least infeasible first."""
    problem, (lower, upper) = run.problem, run.box
    centre = np.clip(0.0, lower, upper)
    lower, upper = np.maximum(lower, centre - MAX_RANGE), np.minimum(upper, centre + MAX_RANGE)
    count = int(np.clip(SAMPLED_ENTRIES // (problem.width + 1), 2, SAMPLES))
    points = [problem.settled(point) for point in run.rng.uniform(lower, upper, (count, problem.width))]
    values = np.array([problem.value(point) for point in points])
    excess = np.array([problem.host.rows.excess(point).sum() for point in points])
    merit = values / (values.std() + 1e-12) + 2 * excess / (excess.std() + 1e-12)
    return [problem.settled((lower + upper) / 2), *(points[index] for index in np.argsort(merit))]
