"""Prices for a model with integers: the duals of the convex problem that is left when those are fixed."""

from dataclasses import replace

from ...backends import Limits, Status
from ...deadline import Deadline
from ...network import Array
from ..convex.cuts import suits_cuts
from ..problem import HostProblem
from ..run import Settings
from ..solving import Answer, solve


def can_be_priced(problem: HostProblem) -> bool:
    """Whether only its integers keep a problem from having duals."""
    return bool(problem.host.integer.any()) and _fixed(problem, problem.host.lower).is_convex


def with_prices(problem: HostProblem, answer: Answer, settings: Settings, deadline: Deadline) -> Answer:
    """The answer with duals, and with the best point for its integers, to which those belong."""
    if answer.point is None or answer.duals is not None:
        return answer
    fixed = _fixed(problem, answer.point)
    if fixed.is_smooth and not suits_cuts(fixed):
        return answer
    method = "cutting_planes" if fixed.is_smooth else settings.method  # no other gives a curved problem duals
    limits = Limits(deadline) if fixed.is_smooth else Limits(deadline, rel_gap=1e-9)
    quiet = replace(settings, limits=limits, log=None, method=method)
    found = solve(fixed, quiet, answer.point, answer.trail)
    if found.status == Status.INTERRUPTED:
        return replace(answer, status=found.status)
    if found.point is None or found.duals is None:
        return answer
    return replace(
        answer, point=found.point, value=found.value, bound=min(answer.bound, found.value), duals=found.duals
    )


def _fixed(problem: HostProblem, point: Array) -> HostProblem:
    integer = problem.host.integer
    return replace(problem, host=problem.host.fixing(integer, point[integer].round()))
