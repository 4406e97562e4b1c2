"""Choosing the method that suits a problem."""

import numpy as np

from ..network import Array, Bounds, needed_sides, Sides
from .box_search import BoxSearch
from .boxes import tight_box
from .composite import Composite
from .cuts import solve_by_cuts
from .direct import Lifted, solve_directly
from .local_search import LocalSearch
from .problem import Problem
from .run import Run, Settings, Status, solution
from .unit_search import UnitSearch

CUT_INPUTS = 40  # cuts converge too slowly in more dimensions than this
BOX_INPUTS = 7
HOST_INTEGERS = 12  # HiGHS branches better on a host with more
UNIT_COLUMNS, UNIT_ROWS = 100, 6
DENSE_ENTRIES = 2_000_000  # in the rows of a pattern's LP


def solve(
    problem: Problem, settings: Settings, start: Array | None = None, started: float | None = None
) -> Run:
    """Solve a problem. `start` is a point of a similar problem, such as the last solution."""
    run = Run(problem, settings, started)
    with run.running():
        box = problem.host.lower, problem.host.upper
        if not problem.is_convex:
            box = tight_box(problem, settings.cutoff)
            if start is not None:
                run.offer(start)
            _search(run, box)
        elif _suits_cuts(problem):
            solve_by_cuts(run, [] if start is None else [start])
        if not run.is_over:  # HiGHS takes whatever the other methods do not suit or cannot finish
            solve_directly(run, Lifted(run, box))
        _prefer_true_values(run)
    if settings.tee:
        run.log()
    return run


def _suits_cuts(problem: Problem) -> bool:
    uses = [(use.network, np.sum(sides)) for use, sides in zip(problem.uses, problem.binding, strict=True)]
    return bool(uses) and all(
        network.n_inputs <= CUT_INPUTS and network.n_units >= 2 * network.n_inputs * sides
        for network, sides in uses
    )


def _search(run: Run, box: tuple[Array, Array]) -> None:
    problem = run.problem
    size = sum(use.network.n_units + use.network.n_logits for use in problem.uses) + len(problem.host.rows)
    if size * problem.width > DENSE_ENTRIES or (problem.host.integer & problem.exact).any():
        return
    composite = Composite(problem, *box)
    network, n = composite.network, composite.n
    if not n or not np.isfinite(composite.upper - composite.lower)[:n].all():
        return
    local, n_integers = LocalSearch(run, composite), composite.integer.sum()
    few_inputs = n <= BOX_INPUTS and n_integers <= HOST_INTEGERS
    if n_integers <= HOST_INTEGERS:
        local.descend(steps=0 if few_inputs else 40)
    if run.point is not None and np.isinf(composite.upper - composite.lower).any():
        lower, upper = tight_box(problem, min(run.settings.cutoff, run.value + 1e-6 * (1 + abs(run.value))))
        composite.lower, composite.upper = lower[composite.columns], upper[composite.columns]
    root = Bounds(network, composite.lower[:n], composite.upper[:n])
    if few_inputs:
        BoxSearch(run, composite, local).search(root)
    elif _suits_unit_search(run, composite, root):
        UnitSearch(run, composite, local).search(root)


def _suits_unit_search(run: Run, composite: Composite, root: Bounds) -> bool:
    network = composite.network
    hard = needed_sides(network, Sides.of(">=", network.n_logits)).upper[composite.n :] & root.open
    return bool(
        run.point is not None
        and not composite.integer.any()
        and len(composite.lower) <= UNIT_COLUMNS
        and network.n_logits - 1 + len(composite.dense_static[1]) <= UNIT_ROWS
        and np.isfinite(composite.upper - composite.lower).all()
        and hard.sum() >= max(8, root.open.sum() / 3)
    )


def _prefer_true_values(run: Run) -> None:
    """A one-sided result may rest away from its network's value. Move it there if that costs nothing."""
    problem = run.problem
    if run.point is not None and (np.any(problem.sides, axis=0) & ~problem.exact).any():
        point = problem.settled(run.point, all_exact=True)
        if problem.is_feasible(point) and problem.value(point) <= run.value + 1e-9 * (1 + abs(run.value)):
            run.point = point
