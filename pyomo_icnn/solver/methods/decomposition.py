"""Branch and price, for copies of general networks that few rows join."""

import numpy as np

from ..decomposition import BranchAndPrice, Decomposition, decompose
from ..decomposition.cells import MAX_DECISIONS
from ..decomposition.structure import bounded_box
from ..run import Run
from ..search.composite import free_inputs

MIN_SUBPROBLEMS, MIN_SEARCHED = 3, 5  # the second, if their pricing takes a search each
FEW_ROWS, ROWS_PER_SUBPROBLEM, MAX_ROWS = 32, 4, 2000
FEW_UNITS, NODES_IF_FEW = 150, 100  # HiGHS's cuts finish a small problem sooner than more branching


def accepts(run: Run) -> bool:
    """Several small subproblems, and not many more joining rows than those."""
    copies = sum(len(group) for group in run.problem.binding)
    if (
        copies < MIN_SUBPROBLEMS
        or run.problem.is_convex
        or 0 < free_inputs(run.problem, *run.box) <= MAX_DECISIONS
    ):
        return False
    return run.structure(_parts) is not None


def solve(run: Run) -> None:
    """Search until the gap closes, or leave a small problem to HiGHS with a narrowed box."""
    if (parts := run.structure(_parts)) is not None:
        run.method, box = "decomposition", bounded_box(run.problem, *run.box)
        units = sum(len(group) * group.network.n_units for group in run.problem.binding)
        BranchAndPrice(run, parts, box).search(NODES_IF_FEW if units <= FEW_UNITS else np.inf)


def _parts(run: Run) -> Decomposition | None:
    parts = decompose(run.problem, *bounded_box(run.problem, *run.box))
    if parts is None or len(parts.joining) > min(MAX_ROWS, max(FEW_ROWS, ROWS_PER_SUBPROBLEM * len(parts))):
        return None
    has_cells = all(len(family.decisions) <= MAX_DECISIONS for family in parts.families)
    return parts if len(parts) >= (MIN_SUBPROBLEMS if has_cells else MIN_SEARCHED) else None
