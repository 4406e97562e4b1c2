"""Outer approximation: convex uses in a host with integers."""

from dataclasses import replace

import numpy as np

from ..formulation import Rows
from ..network import Array
from .cuts import Master
from .direct import STOPS
from .run import Status, solution

ROUNDINGS = 6
EXTRA = 2  # solutions of a MILP that are tried, besides its best
# With an incumbent in hand, HiGHS's own heuristics cost more than they find.
LEAN = {
    f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "root_reduced_cost", "feasibility_jump")
}


class OuterApproximation:
    """Alternates a MILP over the cuts kept so far with cutting to the best point for some integers."""

    def __init__(self, master: Master) -> None:
        self.master, self.run = master, master.run
        self.integer = np.flatnonzero(master.program.integer)
        self.cuts = [master.held_cuts(0)]
        self.tried: set[bytes] = set()

    def solve(self, relaxed: Array) -> None:
        run, master = self.run, self.master
        run.method = "outer approximation"
        # An LP costs far less than a MILP, so random roundings first gather cuts where it will look.
        for shift in [0.5, *run.rng.uniform(size=(ROUNDINGS, len(self.integer)))]:
            self._try(np.floor(relaxed[self.integer].round(6) + shift), keep_infeasible=False)
        gaps = {"mip_rel_gap": run.settings.rel_gap / 2, "mip_abs_gap": run.settings.abs_gap / 2}
        while not run.is_over:
            program = replace(master.program, rows=Rows.stack([master.program.rows, *self.cuts]))
            options = {"small_matrix_value": 1e-12, "mip_improving_solution_save": True}
            milp = run.highs(
                program, run.problem.cost, **gaps, **options, **(LEAN if run.point is not None else {})
            )
            if run.point is not None:
                run.set_start(milp, master.extend(run.point))
            status, best = run.solve(milp), solution(milp)
            if status == Status.kInfeasible and run.point is None:
                run.prove(np.inf)
            elif milp.getModelStatus() in STOPS:
                run.prove(milp.getInfoValue("mip_dual_bound")[1])
            if best is None:
                return
            others = [
                np.array(found.col_value) for found in milp.getSavedMipSolutions()[-2 : -2 - EXTRA : -1]
            ]
            is_new = [self._try(point[self.integer].round()) for point in (best, *others)]
            if not is_new[0]:
                return

    def _try(self, choice: Array, keep_infeasible: bool = True) -> bool:
        """Solve for these integers, and keep the cuts that it takes. Return whether they are new."""
        run, master, key = self.run, self.master, (choice + 0.0).tobytes()
        if key in self.tried or run.is_over:
            return False
        master.highs.changeColsBounds(len(choice), self.integer, choice, choice)
        point, bound = master.converge(enough=run.value)
        if point is not None:
            run.offer(point)
        if bound < np.inf or keep_infeasible:
            self.tried.add(key)
            self.cuts.append(master.held_cuts(0 if bound < np.inf else np.inf))
        return True
