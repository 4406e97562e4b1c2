"""One solve from end to end: scale, let each method that suits the problem work on it, and scale back."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from ..backends import Limits, Outcome, Status, session
from ..deadline import interruption
from ..network import Array
from ..progress import progress
from .methods import METHODS
from .parallel import Workers, workers
from .presolve import ScaledProblem, with_forced_inputs
from .problem import HostProblem
from .run import Run, Settings

MAX_RESCALINGS = 8


@dataclass(frozen=True, eq=False)
class Answer(Outcome):
    """An outcome, with the last method that worked on it, its nodes, and the points where it made cuts."""

    method: str = ""
    nodes: int = 0
    trail: Sequence[Array] = ()


def solve(
    problem: HostProblem, settings: Settings, start: Array | None = None, trail: Sequence[Array] = ()
) -> Answer:
    """Solve a problem, in whatever units it is stated.

    Args:
        problem: The host and its networks.
        settings: Limits and options.
        start: Values to start from, with NaN where there is none.
        trail: That of the answer to a similar problem.

    Returns:
        The answer in the problem's own units. Ctrl-C ends the solve with the status INTERRUPTED.
    """
    with session(), progress(None, "Solving") as bar, workers(settings.threads) as threads:
        run = _finished_run(problem, settings, bar, threads, start, trail)
        answer = _answer(run)
        interruption.clear()
    if settings.log:
        run.report()
    return answer


def _finished_run(
    problem: HostProblem,
    settings: Settings,
    bar: tqdm | None,
    threads: Workers,
    start: Array | None = None,
    trail: Sequence[Array] = (),
) -> Run:
    def solve_part(part: HostProblem, limits: Limits) -> Answer:
        return _answer(
            _finished_run(part, replace(settings, limits=limits, log=None, method=None), None, threads)
        )

    scaled: ScaledProblem | None = ScaledProblem(with_forced_inputs(problem, settings.limits.deadline))
    for _ in range(MAX_RESCALINGS):
        if scaled is None:
            break
        run = Run(scaled, settings, bar, threads, solve_part)
        _apply_methods(run, start, trail)
        start = None if run.incumbent is None else scaled.original_point(run.incumbent)
        scaled = scaled.refined(run.incumbent, run.gap, settings.limits)
    if scaled is not None:  # the units never settled, so nothing is proved
        run.dual_bound = -np.inf
    return run


def _apply_methods(run: Run, start: Array | None, trail: Sequence[Array]) -> None:
    scaled, settings = run.scaled, run.settings
    run.start = None if start is None else scaled.scaling.scaled(start)
    run.trail.extend(np.nan_to_num(scaled.scaling.scaled(point)) for point in trail)
    if run.start is not None and (run.problem.has_terms or not run.problem.is_convex):
        run.update_incumbent(np.where(run.problem.is_result, np.nan_to_num(run.start), run.start))
    for name, method in METHODS.items():
        if not run.is_over and (name == settings.method if settings.method else method.accepts(run)):
            with suppress(TimeoutError):
                method.solve(run)


def _answer(run: Run) -> Answer:
    scaled, point, value = run.scaled, None, np.inf
    bound = -np.inf if run.unbounded else scaled.original_value(run.dual_bound)
    if run.incumbent is not None and not run.unbounded:
        point = scaled.original_point(_with_true_results(run, run.incumbent))
        value = scaled.original.value(point)
    duals = run.duals and scaled.scaling.unscaled_duals(*run.duals)
    trail = [scaled.scaling.unscaled(visited) for visited in run.trail]
    return Answer(
        _status(run), point, value, min(bound, value), duals, method=run.method, nodes=run.nodes, trail=trail
    )


def _status(run: Run) -> Status:
    if run.unbounded:
        return Status.UNBOUNDED
    if run.is_solved and run.dual_bound > run.limits.cutoff:
        return Status.CUTOFF
    if run.is_solved:
        return Status.INFEASIBLE if run.incumbent is None else Status.OPTIMAL
    if run.primal_bound <= run.limits.target:
        return Status.TARGET
    if not run.deadline.left:
        return Status.INTERRUPTED if interruption.is_set() else Status.TIME_LIMIT
    return Status.UNKNOWN if run.incumbent is None else Status.FEASIBLE


def _with_true_results(run: Run, point: Array) -> Array:
    """A one-sided result may rest away from its network's value. Move it there if that costs nothing."""
    problem, value = run.problem, run.primal_bound
    if (problem.is_result & ~problem.exact).any():
        true = problem.settled(point, all_exact=True)
        if problem.is_feasible(true) and problem.value(true) <= value + 1e-9 * (1 + abs(value)):
            return true
    return point
