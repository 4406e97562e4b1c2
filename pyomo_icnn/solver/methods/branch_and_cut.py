"""Branch and cut: convex networks in a host with integers. No unit becomes a column.

The LP is solved by cuts and rounded to a first point. Cuts from each period's hull then raise its bound,
and one search tree closes what is left of the gap.
"""

import numpy as np

from ...backends import Outcome, Rows
from ...network import Array
from ..convex.cuts import CutLoop, suits_cuts
from ..convex.diving import LOOSE, ROUNDS, Diver
from ..convex.hulls import Hulls
from ..convex.implications import Mixing
from ..convex.lazy_tree import LazyTree
from ..convex.periods import find_periods
from ..presolve import bounded_box, tight_box
from ..problem import HostProblem
from ..run import Run

GROWTH = 3  # networks with fewer weights than this times the host's are left to HiGHS, whose tree is faster
HULL_ROUNDS = 30
HULL_GAIN = 0.02  # of the gap: a round that closes less is the last
HULL_SHARE = 0.5  # of a time limit


def accepts(run: Run) -> bool:
    """Convex networks with few inputs in a MILP, unless lifting them would add little to its rows."""
    problem = run.problem
    if not problem.host.integer.any() or not suits_cuts(problem):
        return False
    return problem.is_smooth or _lifted_size(problem) >= GROWTH * problem.host.rows.body.weight.nnz


def solve(run: Run) -> None:
    """Cut, dive, strengthen, dive again, and search. If cuts cannot bound the LP, the run stays unsolved."""
    run.method = "branch and cut"
    loop = CutLoop(run)
    diver = Diver(loop)
    point = _relaxed_point(loop)
    if point is None:
        return
    if run.start is not None and not np.isnan(run.start[run.problem.host.integer]).any():
        diver.repair(loop.extended(np.nan_to_num(run.start)))
    diver.dive(point, upwards=True)
    cuts = _hull_cuts(loop)
    if (point := _relaxed_point(loop)) is not None:
        cuts.append(loop.held_cuts(0))
        diver.dive(point, upwards=False)
    if not run.is_over:
        LazyTree(diver, [*cuts, loop.held_cuts(0)]).search()


def _lifted_size(problem: HostProblem) -> int:
    return sum(len(group) * group.network.pre_activations.weight.nnz for group in problem.binding)


def _relaxed_point(loop: CutLoop, rounds: int = 100) -> Array | None:
    """The LP's point under loose cuts, unless the run is over. Its value is a bound."""
    if loop.run.is_over:
        return None
    point, bound = loop.converge(LOOSE, rounds=rounds)
    loop.run.conclude(Outcome(loop.lp.status, bound=bound))
    return None if loop.run.is_over else point


def _hull_cuts(loop: CutLoop) -> list[Rows]:
    """Add rounds of mixing cuts and of cuts from the periods' hulls to the LP while they pay."""
    run, program, cuts = loop.run, loop.program, []
    if (point := _relaxed_point(loop)) is None:
        return []
    box, share, first = _finite_box(loop), run.deadline.share(HULL_SHARE), loop.lp.value
    doubt = abs(point - point.round()) - 1e-9 * abs(loop.lp.reduced_costs)
    periods = find_periods(program, loop.epigraphs, box, doubt)
    mixing, hulls = Mixing(program, box), periods and Hulls(periods, program, loop.cost)
    for done in range(HULL_ROUNDS):
        before, found = loop.lp.value, [mixing.cuts(point)]
        if hulls and (done or not len(found[0])):  # the cheap cuts go first, as they move the prices
            found.append(hulls.cuts(point, loop.lp.row_duals, share))
        cuts.append(Rows.stack(found))
        loop.add_rows(cuts[-1])
        if not len(cuts[-1]) or (point := _relaxed_point(loop, ROUNDS)) is None:
            break
        gap = min(run.primal_bound - before, before - first)
        if done and loop.lp.value - before <= HULL_GAIN * gap:
            break
    return cuts


def _finite_box(loop: CutLoop) -> tuple[Array, Array]:
    """Bounds on the loop's columns that keep an optimal point, finite wherever that is plain to see."""
    run = loop.run
    box = tight_box(run.problem, run.limits.cutoff, run.deadline, with_results=True)
    return loop.extended_box(*bounded_box(run.problem, *box))
