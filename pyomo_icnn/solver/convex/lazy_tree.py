"""One search tree, in which the networks' cuts are added as they are needed (Quesada and Grossmann, 1992).

SCIP runs the tree and adds its own cuts. A constraint handler stands for the networks. A candidate of
SCIP's heuristics that a network rejects is repaired: its integers are kept, and the rest is solved again.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...backends import Rows, ScipModel, Status, pyscipopt
from ...backends.scip import plugin
from ...network import Array
from .diving import Diver

ENFORCED = 1.5e-7  # between SCIP's tolerance on a cut and ours on a row
SEPARATED = 1e-3  # a shallower cut is not worth a row at a fractional point
FIRST_REPAIRS, NODES_PER_REPAIR = 3, 100
SEPARATORS = "aggregation", "gomory", "zerohalf", "impliedbounds", "mixing"
PARAMETERS: dict[str, Any] = {
    "misc/usesymmetry": 0,  # it cannot see the networks
    **{f"separating/{name}/freq": 0 for name in SEPARATORS},  # at the root only
    "separating/aggregation/maxroundsroot": 8,
    "separating/aggregation/maxaggrsroot": 3,
    "separating/aggregation/maxtriesroot": 200,
    # These round each LP's point, and the networks reject nearly all of that.
    **{f"heuristics/{name}/freq": -1 for name in ("simplerounding", "zirounding", "randrounding")},
}
# For a tree whose bounds come from the networks' cuts more than from the host's rows.
LEAN: dict[str, Any] = {
    "presolving/maxrestarts": 0,
    "separating/maxrounds": 1,  # a node's children go on cutting
    # Strong branching and conflict analysis see no new cuts, and so learn little.
    "branching/relpscost/maxreliable": 1.0,
    "branching/relpscost/inititer": 20,
    "conflict/enable": False,
}
INTEGERS_PER_INPUT = 3  # with more, the host's own structure matters most


class LazyTree:
    """SCIP on the host and some first cuts. Its points and bounds go to the run."""

    def __init__(self, diver: Diver, cuts: list[Rows]) -> None:
        self.diver, self.loop, self.run = diver, diver.loop, diver.run
        problem = self.run.problem
        self.model = ScipModel(self.loop.program, problem.cost, problem.offset, seed=self.run.settings.seed)
        self.model.add_rows(Rows.stack(cuts), check=False, enforce=False, propagate=False, removable=True)
        self.scip, self.results = self.model.scip, pyscipopt().SCIP_RESULT
        self.variables = [
            [self.model.columns[column] for column in epigraphs.columns.ravel().tolist()]
            for epigraphs in self.loop.epigraphs
        ]
        self._last_enforced: tuple[int, list[bytes]] | None = None
        self._candidate: tuple[float, Array | None] = np.inf, None
        self._repairs, self._shared, self._first_node = 0, np.inf, self.run.nodes
        inputs = sum(len(each) * each.network.n_inputs for each in self.loop.epigraphs)
        if len(diver.integer) <= INTEGERS_PER_INPUT * inputs:
            self.scip.setHeuristics(pyscipopt().SCIP_PARAMSETTING.FAST)
            self.scip.setParams(LEAN)
        self.scip.setParams(PARAMETERS)
        self._include_plugins()

    def search(self) -> None:
        """Search until the run is over."""
        run, model = self.run, self.model
        if run.incumbent is not None:
            model.set_start(self.loop.extended(run.incumbent))
            self._shared = run.primal_bound
        model.on_incumbent(run.update_incumbent)
        model.on_progress(self._report)
        nodes = run.limits.nodes or int(run.settings.highs.get("mip_max_nodes", 0)) or None
        limits = replace(
            run.limits, rel_gap=0.0, abs_gap=0.0, target=-np.inf, cutoff=run.safe_cutoff, nodes=nodes
        )
        outcome = model.solve(limits)
        if outcome.point is not None and outcome.status != Status.UNBOUNDED:
            run.update_incumbent(outcome.point)
        run.conclude(outcome)
        if outcome.point is not None and not run.is_over:
            self.diver.repair(outcome.point)

    def _include_plugins(self) -> None:
        guarded, results = self.model.guarded, self.results
        refusal, nothing = {"result": results.INFEASIBLE}, {"result": results.DIDNOTRUN}
        handler = plugin(
            "Conshdlr",
            conslock=guarded(self._lock),
            conscheck=guarded(self._check, refusal),
            consenfolp=guarded(self._enforce, {"result": results.CUTOFF}),
            consenfops=guarded(self._enforce_without_lp, {"result": results.CUTOFF}),
            conssepalp=guarded(self._separate, nothing),
        )
        last = -4_000_000  # after integrality and the host's rows
        self.scip.includeConshdlr(handler, "networks", "Convex networks", 10, last, last, sepafreq=1)
        self.scip.addPyCons(self.scip.createCons(handler, "networks", propagate=False))
        timing = pyscipopt().SCIP_HEURTIMING
        heuristic = plugin("Heur", heurexec=guarded(self._repair, nothing))
        when = timing.AFTERLPNODE | timing.AFTERLPLOOP
        self.scip.includeHeur(heuristic, "networks", "Repairs candidates", "R", last, timingmask=when)

    def _report(self, bound: float, nodes: int) -> bool:
        self.run.nodes = self._first_node + nodes
        self.run.update_dual_bound(bound)
        return self.run.is_over

    def _values(self, solution: Any = None) -> list[Array]:
        """Of each epigraph's columns, in a solution or else at the present node."""
        found = (self.model.values(solution, each) for each in self.variables)
        return [flat.reshape(e.columns.shape) for flat, e in zip(found, self.loop.epigraphs, strict=True)]

    def _lock(self, constraint: Any, kind: int, down: int, up: int) -> None:
        """Tell SCIP which way each column may break a network. A result can do so only one way."""
        for epigraphs, variables in zip(self.loop.epigraphs, self.variables, strict=True):
            locks = [(down + up, down + up)] * epigraphs.columns.shape[1]
            locks[epigraphs.network.n_inputs] = (down, up) if epigraphs.weights.sum() > 0 else (up, down)
            for variable, lock in zip(variables, locks * len(epigraphs), strict=True):
                self.scip.addVarLocks(variable, *lock)

    def _holds(self, values: list[Array]) -> bool:
        for epigraphs, here in zip(self.loop.epigraphs, values, strict=True):
            rows, ceilings = epigraphs.cuts(here)
            if (np.vecdot(rows, here) - ceilings > ENFORCED).any():
                return False
        return True

    def _check(self, constraints: Any, solution: Any, *flags: bool) -> dict[str, int]:
        if self._holds(self._values(solution)):
            return {"result": self.results.FEASIBLE}
        if (value := self.scip.getSolObjVal(solution)) < min(self.run.cutoff, self._candidate[0]):
            self._candidate = value, self.model.values(solution)
        return {"result": self.results.INFEASIBLE}

    def _enforce(self, *_: Any) -> dict[str, int]:
        values, before = self._values(), self._last_enforced
        self._last_enforced = self.scip.getNTotalNodes(), [each.tobytes() for each in values]
        is_stuck = self._last_enforced == before  # the point meets its cuts within SCIP's tolerance
        result = None if is_stuck else self._add_cuts(values, ENFORCED, force=True)
        return {"result": result or self.results.FEASIBLE}

    def _enforce_without_lp(self, *_: Any) -> dict[str, int]:
        return {"result": self.results.FEASIBLE if self._holds(self._values(None)) else self.results.SOLVELP}

    def _separate(self, *_: Any) -> dict[str, int]:
        return {"result": self._add_cuts(self._values(), SEPARATED, force=False) or self.results.DIDNOTFIND}

    def _add_cuts(self, values: list[Array], tolerance: float, *, force: bool) -> int | None:
        """Add the cuts that the values break, and return SCIP's word for that, or None if there are none."""
        scip, result = self.scip, None
        for epigraphs, variables, here in zip(self.loop.epigraphs, self.variables, values, strict=True):
            (rows, ceilings), width = epigraphs.cuts(here), here.shape[1]
            for copy in np.flatnonzero(np.vecdot(rows, here) - ceilings > tolerance).tolist():
                row = scip.createEmptyRowUnspec(lhs=None, rhs=ceilings[copy], local=False)
                scip.cacheRowExtensions(row)
                for place, coefficient in enumerate(rows[copy].tolist(), copy * width):
                    scip.addVarToRow(row, variables[place], coefficient)
                scip.flushRowExtensions(row)
                is_infeasible, result = scip.addCut(row, force), self.results.SEPARATED
                scip.releaseRow(row)
                if is_infeasible:
                    return self.results.CUTOFF
        return result

    def _repair(self, *_: Any) -> dict[str, int]:
        """Repair the best candidate since the last time, and give SCIP the run's incumbent and cutoff."""
        run, candidate = self.run, self._candidate[1]
        if (
            candidate is not None
            and self._repairs < FIRST_REPAIRS + self.scip.getNTotalNodes() / NODES_PER_REPAIR
        ):
            self._candidate, self._repairs = (np.inf, None), self._repairs + 1
            self.diver.repair(candidate)
        if run.incumbent is None or run.primal_bound >= self._shared:
            return {"result": self.results.DIDNOTFIND}
        self._shared = run.primal_bound
        is_taken = self.model.offer(self.loop.extended(run.incumbent))
        self.model.lower_cutoff(run.safe_cutoff)
        return {"result": self.results.FOUNDSOL if is_taken else self.results.DIDNOTFIND}
