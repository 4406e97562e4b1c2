"""A problem as one program, with each copy's units as columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...backends import Program, Rows
from ...deadline import NEVER, Deadline
from ...formulation import Formulation, embed
from ...network import Affine, Array
from ..problem import Group, HostProblem

TIGHTENING_SHARE = 0.25  # of the time that is left


class LiftedCopy(NamedTuple):
    """One copy. The offsets lead from its formulation's inner columns, and its rows, to the program's."""

    copy: Group
    formulation: Formulation
    column_offset: int
    row_offset: int


class Lifted:
    """The host's columns and rows, followed by those of each copy. It holds on `box`.

    If `relaxed`, each copy is its triangle relaxation. Only the `groups` are lifted, by default all that
    bind. With `nonlinear`, they may be smooth, and the caller adds each formulation's nonlinear rows.
    Without `tighten`, no LP is solved for the units' bounds.

    Raises:
        TimeoutError: The deadline passed.
    """

    def __init__(
        self,
        problem: HostProblem,
        box: tuple[Array, Array],
        deadline: Deadline = NEVER,
        *,
        relaxed: bool = False,
        groups: list[Group] | None = None,
        nonlinear: bool = False,
        tighten: bool = True,
    ) -> None:
        groups = problem.binding if groups is None else groups
        host, copies = problem.host, sum(map(len, groups))
        self.parts: list[LiftedCopy] = []
        rows, lower, upper, integer = [host.rows], [host.lower.copy()], [host.upper.copy()], [host.integer]
        width, height, embeddings = problem.width, len(host.rows), []  # held, so that equal copies share one
        seconds = TIGHTENING_SHARE * deadline.left / max(copies, 1) if tighten else 0.0
        for copy in (copy for group in groups for copy in group):
            if not deadline.left:
                raise TimeoutError
            embedding = embed(copy.network, copy.sides, *copy.inputs.interval(*box), tighten_seconds=seconds)
            embeddings.append(embedding)
            if nonlinear:
                formulation = embedding.algebraic
            else:
                formulation = embedding.triangles if relaxed else embedding.formulation
            program, inner = formulation.program, formulation.column_groups["inner"]
            offset = width - (program.width - len(inner))
            self.parts.append(LiftedCopy(copy, formulation, offset, height))
            columns = Affine.stack([copy.inputs, Affine.columns(np.append(copy.results, offset + inner))])
            rows.append(replace(program.rows, body=program.rows.body.of(columns)))
            if embedding.box is not None:
                fed = copy.inputs.weight.indices
                lower[0][fed], upper[0][fed] = box[0][fed], box[1][fed]
            lower.append(program.lower[inner])
            upper.append(program.upper[inner])
            integer.append(program.integer[inner])
            width, height = width + len(inner), height + len(program.rows)
        self.program = Program(Rows.stack(rows), *map(np.concatenate, (lower, upper, integer)))

    def completed(self, point: Array) -> Array:
        """A point of the host, with the true values of all other columns."""
        inner = (
            formulation.point(copy.inputs(point))[formulation.column_groups["inner"]]
            for copy, formulation, _, _ in self.parts
        )
        return np.concatenate([point, *inner])


def lift(problem: HostProblem) -> Program:
    """The host with its networks' LP or big-M rows, in the problem's own units."""
    return Lifted(problem, (problem.host.lower, problem.host.upper)).program
