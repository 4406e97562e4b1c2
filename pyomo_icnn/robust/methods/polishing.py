"""Improving any method's decision by exact scoring of its neighbours."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...arguments import require_counts
from ...deadline import Deadline
from ...network import Array
from ...progress import progress
from ..adversary.scoring import STEPS, Scorer
from ..results import Result
from .incumbent import Incumbent

BUDGET = 400


def polish(
    result: Result, *, budget: int = BUDGET, steps: int | None = STEPS, timelimit: float | None = None
) -> Result:
    """Try the method's other iterates, then steps of one in one integer variable, then swaps.

    A decision is replaced only by one that is proved better.

    Args:
        result: From any method.
        budget: No new decision is tried once this many scenarios have been looked at in all.
        steps: The most scenarios that one scoring looks at.
        timelimit: Seconds.

    Returns:
        A result that is at least as good, with the same bound.

    Raises:
        Error: If a limit is invalid.
    """
    require_counts(budget=budget)
    best, spent = Incumbent(result, Scorer(result.problem, steps, Deadline(timelimit))), 0
    with progress(None, "Polishing", budget) as bar:
        for decision in _candidates(best):
            if spent >= budget or best.is_final:
                break
            if decision.tobytes() not in best.seen:
                spent += (taken := best.attempt(decision).steps)
                bar.update(taken)
    return replace(best.result, method=f"{result.method} + polish")


def _candidates(best: Incumbent) -> Iterator[Array]:
    yield from [step.decision for step in reversed(best.result.history)]
    centre = None
    while best.result.decision is not None and best.result.decision is not centre:
        centre = best.result.decision
        yield from _neighbours(best, centre)


def _neighbours(best: Incumbent, centre: Array) -> Iterator[Array]:
    """Single steps, each from the best decision so far. If none helped, swaps until one does."""
    program, n = best.result.problem.program, len(centre)

    def step(column: int, sign: int) -> Array:
        return sign * (np.arange(n) == column)

    ups, downs = (
        np.flatnonzero(program.integer[:n] & (room >= 1)).tolist()
        for room in (program.upper[:n] - centre, centre - program.lower[:n])
    )
    for sign, columns in ((1, ups), (-1, downs)):
        yield from (best.result.decision + step(column, sign) for column in columns)
    if best.result.decision is not centre:
        return
    for sign, columns in ((1, ups), (-1, downs)):
        columns.sort(key=lambda column: best.seen[(centre + step(column, sign)).tobytes()].least_cost)
    for rank in range(len(ups) + len(downs) - 1):  # pairs of the least harmful steps first
        for up in range(max(0, rank - len(downs) + 1), min(rank + 1, len(ups))):
            if best.result.decision is not centre:
                return
            yield centre + step(ups[up], 1) + step(downs[rank - up], -1)
