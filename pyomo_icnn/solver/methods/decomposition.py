"""Branch and price, for copies of general networks that few rows join."""

import numpy as np

from ..decomposition import BranchAndPrice, Decomposition, decompose
from ..decomposition.cells import MAX_DECISIONS
from ..presolve import bounded_box
from ..run import Run
from ..search.composite import free_inputs
from . import chain

MIN_SUBPROBLEMS, MIN_SEARCHED = 3, 5  # the second, if their pricing takes a search each
FEW_ROWS, ROWS_PER_SUBPROBLEM, MAX_ROWS = 32, 4, 2000
TINY, FEW_UNITS, NODES_IF_FEW = 60, 150, 30  # HiGHS's cuts finish a small problem sooner than branching


def accepts(run: Run) -> bool:
    """Several small subproblems, and not many more joining rows than those."""
    copies = sum(len(group) for group in run.problem.binding)
    if (
        copies < MIN_SUBPROBLEMS
        or _units(run) <= TINY
        or run.problem.is_convex
        or chain.accepts(run)
        or 0 < free_inputs(run.problem, *run.box) <= MAX_DECISIONS
    ):
        return False
    return run.structure(_parts) is not None


def solve(run: Run) -> None:
    """Search until the gap closes, or leave a small problem to HiGHS with a narrowed box."""
    if (parts := run.structure(_parts)) is not None:
        run.method, box = "decomposition", bounded_box(run.problem, *run.box)
        search = BranchAndPrice(run, parts, box)
        search.search(np.inf if _units(run) > FEW_UNITS else 0 if search.is_slow else NODES_IF_FEW)


def _units(run: Run) -> float:
    """How many binaries HiGHS would need, at most."""
    groups = [group for group in run.problem.binding if not group.is_convex]
    is_linear = all(group.network.is_piecewise_linear for group in run.problem.binding)
    return sum(len(group) * group.network.n_units for group in groups) if is_linear else np.inf


def _parts(run: Run) -> Decomposition | None:
    box = bounded_box(run.problem, *run.box)
    parts = decompose(run.problem, *box)
    if parts is None or len(parts.joining) > min(MAX_ROWS, max(FEW_ROWS, ROWS_PER_SUBPROBLEM * len(parts))):
        return None
    has_cells = all(len(family.decisions) <= MAX_DECISIONS for family in parts.families)
    if run.problem.has_jumps:
        lower, upper = map(parts.gathered, box)
        if not has_cells or not all(
            x.has_plain_thresholds(lower[x.span], upper[x.span]) for x in parts.families
        ):
            return None
    return parts if len(parts) >= (MIN_SUBPROBLEMS if has_cells else MIN_SEARCHED) else None
