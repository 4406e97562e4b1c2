"""A problem as one program, with each copy's units as columns."""

from dataclasses import replace

import numpy as np

from ...backends import Program, Rows
from ...deadline import NEVER, Deadline
from ...formulation import TIGHTEN_SECONDS, Formulation, embed
from ...network import Affine, Array
from ..problem import Group, HostProblem

TIGHTENING_SHARE = 0.25  # of the time that is left


class Lifted:
    """The host's columns and rows, followed by those of each copy. It holds on `box`.

    Raises:
        TimeoutError: The deadline passed.
    """

    def __init__(self, problem: HostProblem, box: tuple[Array, Array], deadline: Deadline = NEVER) -> None:
        host, copies = problem.host, sum(map(len, problem.binding))
        self.parts: list[tuple[Group, Formulation]] = []
        rows, lower, upper, integer = [host.rows], [host.lower.copy()], [host.upper.copy()], [host.integer]
        width, embeddings = problem.width, []  # held, so that equal copies share one
        seconds = min(TIGHTEN_SECONDS, TIGHTENING_SHARE * deadline.left / max(copies, 1))
        for copy in (copy for group in problem.binding for copy in group):
            if not deadline.left:
                raise TimeoutError
            embeddings.append(
                embed(copy.network, copy.sides, *copy.inputs.interval(*box), tighten_seconds=seconds)
            )
            self.parts.append((copy, embeddings[-1].formulation))
            program = embeddings[-1].formulation.program
            own = slice(len(copy.inputs) + copy.results.size, None)
            new = width + np.arange(len(program.lower[own]))
            columns = Affine.stack([copy.inputs, Affine.columns(np.append(copy.results, new))])
            rows.append(replace(program.rows, body=program.rows.body.of(columns)))
            if embeddings[-1].box is not None:
                fed = copy.inputs.weight.indices
                lower[0][fed], upper[0][fed] = box[0][fed], box[1][fed]
            lower.append(program.lower[own])
            upper.append(program.upper[own])
            integer.append(program.integer[own])
            width += len(new)
        self.program = Program(Rows.stack(rows), *map(np.concatenate, (lower, upper, integer)))

    def completed(self, point: Array) -> Array:
        """A point of the host, with the true values of all other columns."""
        inner = (
            formulation.columns(copy.inputs(point))[len(copy.inputs) + copy.results.size :]
            for copy, formulation in self.parts
        )
        return np.concatenate([point, *inner])


def lift(problem: HostProblem) -> Program:
    """The host with its networks' LP or big-M rows, in the problem's own units."""
    return Lifted(problem, (problem.host.lower, problem.host.upper)).program
