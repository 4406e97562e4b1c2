"""Building and solving the LPs and MILPs of this package."""

from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np

from .. import solver
from ..arguments import require_counts, require_sizes
from ..deadline import Deadline
from ..errors import Error
from ..formulation import Program, Rows, own_threads
from ..network import Affine, Array

Status = highspy.HighsModelStatus
TOLERANCE = 1e-8  # of HiGHS; well under the violation that scoring looks for
OPTIONS: dict[str, Any] = {
    "primal_feasibility_tolerance": TOLERANCE,
    "mip_feasibility_tolerance": TOLERANCE,
    "mip_abs_gap": 1e-9,
    "mip_allow_restart": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
}


@dataclass(frozen=True)
class Limits:
    """When a MILP solve ends: at a relative gap, after a number of nodes, or at a deadline."""

    gap: float = 0.0
    nodes: int | None = None
    deadline: Deadline = Deadline()  # noqa: RUF009  (never changed)
    insist: bool = True  # go past `nodes` until there is a point
    thorough: bool = False  # run the dearer heuristics too
    interior: bool = False  # solve an LP by the interior-point method

    def __post_init__(self) -> None:
        require_sizes(gap=self.gap)
        require_counts(nodes=self.nodes)


EXACT = Limits()


@dataclass(frozen=True, eq=False)
class Solved:
    """The best point found, if any, and a proved bound, which is infinite if there is no point at all."""

    point: Array | None
    bound: float


def minimise(program: Program, cost: Affine, limits: Limits = EXACT) -> Solved:
    highs = program.to_highs(**OPTIONS, mip_rel_gap=limits.gap, time_limit=limits.deadline.left)
    for heuristic in ("rins", "root_reduced_cost"):
        highs.setOptionValue(f"mip_heuristic_run_{heuristic}", limits.thorough)
    if limits.interior and not program.integer.any():
        highs.setOptionValue("solver", "ipm")
    if limits.nodes is not None:
        highs.setOptionValue("mip_max_nodes", limits.nodes)
    set_cost(highs, cost.matrix(len(program.lower)).toarray()[0])
    highs.changeObjectiveOffset(cost.bias[0])
    status = run(highs)
    if status == Status.kSolutionLimit and limits.insist and not highs.getSolution().value_valid:
        highs.setOptionValue("mip_max_nodes", highspy.kHighsIInf)
        highs.setOptionValue("mip_max_improving_sols", 1)
        status = run(highs)
    if status in (Status.kUnbounded, Status.kUnboundedOrInfeasible):
        set_cost(highs, np.zeros(len(program.lower)))
        if (status := run(highs)) != Status.kInfeasible:
            raise Error("The objective is unbounded in some scenario. Give the variables bounds.")
    if status == Status.kInfeasible:
        return Solved(None, np.inf)
    info, point = highs.getInfo(), np.array(highs.getSolution().col_value)
    bound = info.objective_function_value if status == Status.kOptimal else -np.inf
    if program.integer.any() and info.mip_node_count >= 0:
        bound = info.mip_dual_bound
    if info.primal_solution_status != highspy.SolutionStatus.kSolutionStatusFeasible:
        return Solved(None, bound if bound < np.inf else -np.inf)
    return Solved(
        np.where(program.integer, point.round(), point).clip(program.lower, program.upper) + 0.0, bound
    )


def set_cost(highs: Any, cost: Array) -> None:
    highs.changeColsCost(len(cost), np.arange(len(cost)), cost)


def run(highs: Any) -> Any:
    with own_threads():
        highs.run()
        if highs.getModelStatus() in (Status.kUnknown, Status.kSolveError, Status.kNotset):
            highs.clearSolver()  # a stale basis can stall simplex
            highs.run()
    return highs.getModelStatus()


def fixing(program: Program, columns: Array | slice, values: Array) -> Program:
    lower, upper, integer = program.lower.copy(), program.upper.copy(), program.integer.copy()
    lower[columns], upper[columns], integer[columns] = values, values, False
    return Program(program.rows, lower, upper, integer)


def lifted(problem: solver.HostProblem) -> Program:
    """A host with its networks' LP or big-M rows, as the "icnn" solver writes them."""
    return solver.lift(problem)


def nonpositive(body: Affine) -> Rows:
    return Rows.between(-np.inf, body, 0)
