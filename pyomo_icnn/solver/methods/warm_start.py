"""Completing a start that gives only the decisions, from which states and results follow."""

import numpy as np

from ...backends import propagate
from ...network import Array
from ..run import Run
from ..search.trust_region import improve

DETERMINED = 1e-9  # the width of a range that counts as one value


def accepts(run: Run) -> bool:
    """A start with some values, but not enough to be feasible as it stands."""
    given = np.zeros(0, bool) if run.start is None else ~np.isnan(run.start[~run.problem.is_result])
    return run.incumbent is None and 0 < int(given.sum()) < len(given)


def solve(run: Run) -> None:
    """Hold the given values, run the networks forward as their inputs become known, and optimise the rest."""
    assert run.start is not None
    run.method, problem = "warm start", run.problem
    given = ~np.isnan(run.start) & ~problem.is_result
    held = np.where(problem.host.integer, run.start.round(), run.start).clip(*run.box)
    box = np.where(given, held, run.box[0]), np.where(given, held, run.box[1])
    lower, upper = _simulated(run, *box)
    point = np.clip(0.0, lower, upper)
    improve(run, point, box, exploring=2, refining=2)
    if run.incumbent is None:  # the values cannot all be kept
        improve(run, point)


def _simulated(run: Run, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The box, narrowed by the rows and by each copy whose inputs it determines."""
    problem, lower, upper = run.problem, lower.copy(), upper.copy()
    waiting, has_moved = [np.ones(len(group), bool) for group in problem.groups], True
    while has_moved and run.deadline.left:
        (lower, upper), has_moved = propagate(problem.host.rows, lower, upper, problem.host.integer), False
        for group, copies in zip(problem.groups, waiting, strict=True):
            low, high = group.input_box(lower, upper)
            ready = copies & (high - low <= DETERMINED).all(axis=1)
            if ready.any():
                results = group.results[ready]
                lower[results] = upper[results] = group.network.logits(low[ready])
                copies[ready], has_moved = False, True
    return lower, upper
