"""Learned dynamics: points by beam search, and bounds by dynamic programming over boxes of states."""

from ..chains import Chain, ChainSearch, Tube
from ..chains.timeline import MIN_PERIODS
from ..run import Run
from ..search.composite import free_inputs

FEW_DECISIONS = 4  # a box search over the whole chain is quicker with so few


def accepts(run: Run) -> bool:
    """General networks whose results are the inputs of the next period, which has decisions of its own."""
    problem = run.problem
    if sum(map(len, problem.groups)) < MIN_PERIODS:
        return False
    if problem.is_convex or any(group.network.has_jumps for group in problem.groups):
        return False
    return run.structure(_chain) is not None


def solve(run: Run) -> None:
    """Search until the gap closes or stalls. What is left passes on with a narrowed box."""
    if (chain := run.structure(_chain)) is None:
        return
    run.method, search = "chain", ChainSearch(run, chain)
    search.find_points()
    if run.is_over or (tube := Tube.around(run, chain)) is None:
        return
    search.prove(tube)
    run.box = tube.box()


def _chain(run: Run) -> Chain | None:
    if 0 < free_inputs(run.problem, *run.box) <= FEW_DECISIONS:
        return None
    chain = Chain.of(run.problem, run.box, run.deadline)
    if chain is None or 2 * sum(p.actions.stop > p.actions.start for p in chain.periods) < len(chain.periods):
        return None
    return chain
