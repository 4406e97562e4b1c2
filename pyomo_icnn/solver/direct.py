"""Handing the whole model to HiGHS: the host with each network's LP or big-M rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..formulation import TIGHTEN_SECONDS, Formulation, Program, Rows, embed
from ..network import Affine, Array
from .problem import Use
from .run import Run, Status, solution

STOPS = (
    Status.kOptimal,
    Status.kTimeLimit,
    Status.kInterrupt,
    Status.kObjectiveTarget,
    Status.kSolutionLimit,
)


class Lifted:
    """The host's columns and rows, followed by those of each use."""

    def __init__(self, run: Run, box: tuple[Array, Array]) -> None:
        problem, host = run.problem, run.problem.host
        self.parts: list[tuple[Use, Formulation]] = []
        rows, lower, upper, integer = [host.rows], [host.lower.copy()], [host.upper.copy()], [host.integer]
        width, embeddings = problem.width, []
        seconds = min(TIGHTEN_SECONDS, run.seconds_left / (4 * len(problem.uses) or 1))
        for use, sides in zip(problem.uses, problem.binding, strict=True):
            if not np.any(sides):
                continue
            embeddings.append(embed(use.network, sides, *use.inputs.interval(*box), tighten_seconds=seconds))
            self.parts.append((use, embeddings[-1].formulation))
            program, n = embeddings[-1].formulation.program, len(use.inputs)
            own = slice(n + len(use.results), None)
            new = width + np.arange(len(program.lower[own]))
            columns = Affine.stack([use.inputs, Affine.columns(np.append(use.results, new))])
            rows.append(replace(program.rows, body=program.rows.body.of(columns)))
            if embeddings[-1].box is not None:
                fed = use.inputs.weight.indices
                lower[0][fed], upper[0][fed] = box[0][fed], box[1][fed]
            lower.append(program.lower[own])
            upper.append(program.upper[own])
            integer.append(program.integer[own])
            width += len(new)
        self.program = Program(Rows.stack(rows), *map(np.concatenate, (lower, upper, integer)))

    def completed(self, point: Array) -> Array:
        """A point of the host, with the true values of all other columns."""
        inner = (f.columns(use.inputs(point))[len(use.inputs) + len(use.results) :] for use, f in self.parts)
        return np.concatenate([point, *inner])


def solve_directly(run: Run, lifted: Lifted) -> None:
    program, problem = lifted.program, run.problem
    run.method = "HiGHS MIP" if program.integer.any() else "HiGHS LP"
    # A binary within 1e-6 of a whole number can leak through a large big-M. If so, try again, stricter.
    for strict in ({}, {"mip_feasibility_tolerance": 1e-9, "primal_feasibility_tolerance": 1e-9}):
        highs = run.highs(program, problem.cost, output_flag=run.settings.tee, **strict)
        if program.integer.any():
            highs.setOptionValue("objective_target", run.settings.target)
            highs.setOptionValue("objective_bound", run.settings.cutoff + run.settings.abs_gap)
            if run.point is not None:
                run.set_start(highs, lifted.completed(run.point))
        else:
            highs.cbSimplexInterrupt.subscribe(run.poll)
        _conclude(run, program, highs, run.solve(highs))
        if run.is_over:
            return


def _conclude(run: Run, program: Program, highs: Any, status: Any) -> None:
    is_mip, point = program.integer.any(), solution(highs)
    if status in (Status.kUnbounded, Status.kUnboundedOrInfeasible):  # which, depends on feasibility alone
        status = run.solve(run.highs(program, np.zeros(0)))
        run.unbounded = status == Status.kOptimal
    if status == Status.kInfeasible:
        if run.point is None or run.value > run.settings.cutoff:  # a checked point outranks HiGHS's verdict
            run.prove(np.inf)
    elif status == Status.kModelEmpty:
        run.offer(np.zeros(0))
        run.prove(run.value)
    elif not run.unbounded:
        searched = highs.getInfoValue("mip_node_count")[1] >= 0 and highs.getModelStatus() in STOPS
        bound = highs.getInfoValue("mip_dual_bound")[1] if is_mip and searched else -np.inf
        if status == Status.kOptimal and not is_mip:
            bound = highs.getObjectiveValue()
            keep_duals(run, highs)
        if point is not None:
            cleaned = _with_integers_fixed(run, program, point) if is_mip and run.problem.uses else None
            if cleaned is None or not run.offer(cleaned):
                run.offer(point)
        run.prove(bound)


def _with_integers_fixed(run: Run, program: Program, point: Array) -> Array | None:
    """The best point for these integers: free of the slack that a MIP's tolerances leave."""
    lower, upper = (np.where(program.integer, point.round(), end) for end in (program.lower, program.upper))
    highs = run.highs(replace(program, lower=lower, upper=upper), run.problem.cost, relaxed=True)
    return solution(highs) if run.solve(highs) == Status.kOptimal else None


def keep_duals(run: Run, highs: Any) -> None:
    problem, found = run.problem, highs.getSolution()
    run.duals = np.array(found.row_dual)[: len(problem.host.rows)], np.array(found.col_dual)[: problem.width]
