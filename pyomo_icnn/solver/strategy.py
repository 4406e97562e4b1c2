"""Choosing the method that suits a problem."""

from collections.abc import Sequence

import numpy as np

from ..formulation.formulate import BLUR
from ..network import Array, is_linear_use
from .box_search import BoxSearch
from .boxes import tight_box
from .composite import Composite
from .cuts import solve_by_cuts
from .direct import Lifted, solve_directly
from .local_search import LocalSearch
from .outer import OuterApproximation
from .problem import Problem
from .run import Run, Settings
from .unit_search import search_units

CUT_INPUTS = 40  # cuts converge too slowly in more dimensions than this
BOX_INPUTS, DEEP_BOX_INPUTS = 5, 9  # the second, if there are many units for each
UNITS_PER_INPUT = 8
HOST_INTEGERS = 12  # HiGHS branches better on a host with more
UNIT_NETWORKS = 4  # with more, the trees multiply, and HiGHS's cuts win
DENSE_ENTRIES = 2_000_000  # in the rows of a pattern's LP


def solve(
    problem: Problem,
    settings: Settings,
    start: Array | None = None,
    trail: Sequence[Array] = (),
) -> Run:
    """Solve a problem. `start` and `trail` may come from the run of a similar one."""
    run = Run(problem, settings)
    with run.running():
        box = problem.host.lower, problem.host.upper
        if not problem.is_convex:
            box = tight_box(problem, settings.cutoff)
            if start is not None:
                run.offer(start)
            _search(run, box, start)
        elif _suits_cuts(problem):
            master, relaxed = solve_by_cuts(run, [*trail] if start is None else [*trail, start])
            if relaxed is not None and problem.host.integer.any():
                OuterApproximation(master).solve(relaxed)
        if not run.is_over:  # HiGHS takes whatever the other methods do not suit or cannot finish
            solve_directly(run, Lifted(run, box))
        _prefer_true_values(run)
    if settings.tee:
        run.log()
    return run


def _suits_cuts(problem: Problem) -> bool:
    for use, sides in zip(problem.uses, problem.binding, strict=True):
        net, n = use.network, use.network.n_inputs
        if n > CUT_INPUTS or net.n_units < 4 * n * np.sum(sides):
            return False
        faint = (net.input_weights > 0) & (net.input_weights < BLUR)
        if faint.any():  # if such an input is huge, it needs the formulation's rescaling
            ends = np.clip(use.inputs.interval(problem.host.lower, problem.host.upper), *net.domain)
            if abs(ends[:, faint]).max() > 1 / BLUR:
                return False
    return bool(problem.uses)


def _search(run: Run, box: tuple[Array, Array], start: Array | None) -> None:
    problem, local = run.problem, None
    size = sum(use.network.n_units + use.network.n_logits for use in problem.uses) + len(problem.host.rows)
    few_integers = (problem.host.integer & (box[0] < box[1])).sum() <= HOST_INTEGERS
    if (
        few_integers
        and size * problem.width <= DENSE_ENTRIES
        and not (problem.host.integer & problem.exact).any()
    ):
        composite = Composite(problem, *box)
        n = composite.n
        if n and np.isfinite(composite.upper - composite.lower)[:n].all():
            local = LocalSearch(run, composite)
            by_box = n <= BOX_INPUTS or n <= min(DEEP_BOX_INPUTS, composite.network.n_units / UNITS_PER_INPUT)
            unbounded = np.isinf(composite.upper - composite.lower).any()
            if start is not None:
                local.polish(start[composite.columns])
            if unbounded or not by_box:
                local.descend()
            if unbounded and run.point is not None:  # its value may bound the other columns
                box = tight_box(problem, min(run.settings.cutoff, run.value + 1e-6 * (1 + abs(run.value))))
                composite.lower, composite.upper = box[0][composite.columns], box[1][composite.columns]
            if by_box:
                BoxSearch(run, composite, local).search()
                return
    general = sum(not is_linear_use(u.network, s) for u, s in zip(problem.uses, problem.binding, strict=True))
    if local is not None and general <= UNIT_NETWORKS and not run.is_over:
        search_units(run, Lifted(run, box), local)


def _prefer_true_values(run: Run) -> None:
    """A one-sided result may rest away from its network's value. Move it there if that costs nothing."""
    problem = run.problem
    if run.point is not None and (np.any(problem.sides, axis=0) & ~problem.exact).any():
        point = problem.settled(run.point, all_exact=True)
        if problem.is_feasible(point) and problem.value(point) <= run.value + 1e-9 * (1 + abs(run.value)):
            run.point = point
