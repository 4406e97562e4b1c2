"""Outer approximation: convex networks in a host with integers (Duran and Grossmann, 1986).

A MILP over the cuts kept so far gives a bound and a choice of integers. Cutting to the best point for
that choice gives an incumbent, and the cuts that keep the MILP from underrating the choice again.
"""

import numpy as np

from ...network import Array
from ..run import Run
from ..search.cuts import CutLoop, suits_cuts

ROUNDINGS = 6
EXTRA = 2  # solutions of a MILP that are tried, besides its best
# With an incumbent in hand, HiGHS's own heuristics cost more than they find.
LEAN = {
    f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "root_reduced_cost", "feasibility_jump")
}


def accepts(run: Run) -> bool:
    """Convex networks with few inputs, in a MILP."""
    return bool(run.problem.host.integer.any()) and suits_cuts(run.problem)


def solve(run: Run) -> None:
    """Solve the relaxation by cuts, then alternate."""
    run.method = "outer approximation"
    loop = CutLoop(run)
    relaxed, bound = loop.converge()
    run.update_dual_bound(bound)
    if relaxed is not None:
        run.update_incumbent(relaxed)
        OuterApproximation(loop).solve(relaxed)


class OuterApproximation:
    """The cuts of the MILP, and the choices of integers that have been tried."""

    def __init__(self, loop: CutLoop) -> None:
        self.loop, self.run = loop, loop.run
        self.integer = np.flatnonzero(loop.program.integer)
        self.cuts = [loop.held_cuts(0)]
        self.tried: set[bytes] = set()

    def solve(self, relaxed: Array) -> None:
        """Start from roundings of the relaxation's point."""
        run, loop = self.run, self.loop
        # An LP costs far less than a MILP, so random roundings first gather cuts where it will look.
        for shift in [0.5, *run.rng.uniform(size=(ROUNDINGS, len(self.integer)))]:
            self._try(np.floor(relaxed[self.integer].round(6) + shift), keep_infeasible=False)
        while not run.is_over:
            start, options = (None, {}) if run.incumbent is None else (loop.extended(run.incumbent), LEAN)
            program = loop.program.extended(self.cuts)
            outcome = run.minimize(program, start, gap_share=0.5, mip_improving_solution_save=True, **options)
            run.conclude(outcome)
            if outcome.point is None:
                return
            is_new = [
                self._try(point[self.integer].round()) for point in (outcome.point, *outcome.earlier[:EXTRA])
            ]
            if not is_new[0]:
                return

    def _try(self, choice: Array, keep_infeasible: bool = True) -> bool:
        """Solve for these integers, and keep the cuts that it takes. Return whether they are new."""
        run, loop, key = self.run, self.loop, (choice + 0.0).tobytes()
        if key in self.tried or run.is_over:
            return False
        loop.lp.set_column_bounds(self.integer, choice, choice)
        point, bound = loop.converge(enough=run.primal_bound)
        if point is not None:
            run.update_incumbent(point)
        if bound < np.inf or keep_infeasible:
            self.tried.add(key)
            self.cuts.append(loop.held_cuts(0 if bound < np.inf else np.inf))
        return True
