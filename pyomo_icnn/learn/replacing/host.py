"""The rest of the model, solved many times with a passing linear program on the oracle's inputs."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData

from ...backends import Limits, Outcome, Program, Rows, Scaling, Status, WarmLPs, minimize
from ...backends.milp import STRICT, with_tight_big_m
from ...backends.scaling import column_variation
from ...blocks.expressions import Linear
from ...blocks.inputs import bounds_of, nones, values_of
from ...errors import Error
from ...network import Affine
from ...solver import Compiled, Compiler, load
from ..solving import ModelSolver, fixed_at, temporary
from .checking import CheckedProblem

MILP = Limits(rel_gap=1e-4, nodes=300, insist=True)
LP_OPTIONS: dict[str, Any] = STRICT | {"dual_feasibility_tolerance": 1e-9, "presolve": "off"}
WARM_WIDTH = 2000  # columns; a smaller LP is solved afresh in the time that passing a basis takes


class UnsolvableHost(Error):
    """The rest of the model has no optimum, whatever the oracle says."""


@dataclass(frozen=True)
class Attachment:
    """New columns with rows and a cost. `inputs` gives every copy's unit coordinates from them.

    One that recurs has a `kind`, and `labels` by which its columns and then its rows are known again.
    """

    program: Program
    inputs: Affine
    cost: np.ndarray
    kind: str = ""
    labels: np.ndarray | None = None


@dataclass(frozen=True)
class HostPoint:
    """A solution.

    Attributes:
        U: The unit coordinates, a row per copy.
        value: The host's own objective.
        columns: Those of the attachment.
        state: What `Host.load` needs.
        prices: Of a linear program: how the host's objective changes with each entry of `U`.
    """

    U: np.ndarray
    value: float
    columns: np.ndarray
    state: Any
    prices: np.ndarray | None = None


class Host:
    """Any model, under any Pyomo solver. The stand-ins and the objective must be switched off.

    Attributes:
        price: The size of the largest term of the objective.
        has_integers: Some of its free variables are integers.
    """

    def __init__(self, problem: CheckedProblem, solver: ModelSolver) -> None:
        self.problem, self._solver = problem, solver
        self._integers = [
            (i, v) for i, v in enumerate(problem.all_variables) if v.is_integer() and not v.fixed
        ]
        self.has_integers = bool(self._integers)
        terms = Linear(problem.linear)
        lower, upper = bounds_of(terms.variables)
        sizes = np.where(upper - lower < np.inf, upper - lower, np.fmax(abs(values_of(terms.variables)), 1))
        self.price = float(np.max(np.abs(terms.coefficients) * sizes, initial=0))

    def solve(
        self, attachment: Attachment, unit: float, *, relaxed: bool = False, like: HostPoint | None = None
    ) -> HostPoint | Status:
        """Minimise the host's objective plus the attachment's cost, or say why there is no solution.

        `unit` is a typical size of the sum. Integers are fixed as in `like`, or may be `relaxed`.
        """
        program, problem = attachment.program, self.problem
        held = [(v, round(like.state[i])) for i, v in self._integers if like and like.state[i] is not None]
        with _unit_coordinates(problem) as block, fixed_at(held):
            bounds = zip(nones(program.lower), nones(program.upper), strict=True)
            block.columns = pyo.Var(range(program.width), bounds=dict(enumerate(bounds)), initialize=0)
            columns, rows = list(block.columns.values()), program.rows
            for u, expression in zip(block.u.values(), attachment.inputs.expressions(columns), strict=True):
                block.rows.add(u == expression)
            for row in zip(nones(rows.lower), rows.body.expressions(columns), nones(rows.upper), strict=True):
                block.rows.add(row)
            cost = sum(c * column for c, column in zip(attachment.cost.tolist(), columns, strict=True))
            block.objective.expr = (problem.linear + cost) / unit
            if (status := self._solver.solve(problem.model)) != Status.OPTIMAL:
                return status
            U = values_of(list(block.u.values())).reshape(problem.places.shape)
            return HostPoint(U, pyo.value(problem.linear), values_of(columns), problem.values())

    def load(self, point: HostPoint) -> None:
        """Put a solution into the model's variables."""
        self.problem.restore(point.state)


class LinearHost(Host):
    """An LP or MILP, read and scaled once, under HiGHS. A solve then takes about a millisecond."""

    def __init__(self, problem: CheckedProblem, compiled: Compiled, inputs: np.ndarray) -> None:
        self.problem, self._compiled = problem, compiled
        program, cost = compiled.problem.host, compiled.problem.cost
        self.has_integers = bool(program.integer.any())
        program = with_tight_big_m(program) if self.has_integers else program
        self._scaling = scaling = Scaling.of(program, cost)
        self._program, self._inputs = scaling.program(program), scaling.of_scaled(Affine.columns(inputs))
        self._cost = cost * scaling.scale
        self._sequences: dict[str, WarmLPs] = defaultdict(lambda: WarmLPs(**LP_OPTIONS))
        self._offset = compiled.problem.value(scaling.shift)
        variation = column_variation(program, program.upper - program.lower, scaling.shift, cost)
        self.price = float(np.max(abs(cost) * variation, initial=0, where=program.lower < program.upper))

    def solve(
        self, attachment: Attachment, unit: float, *, relaxed: bool = False, like: HostPoint | None = None
    ) -> HostPoint | Status:
        host, own = self._program, attachment.program
        if like is not None:
            host = host.fixing(host.integer, like.state[host.integer].round())
        elif relaxed:
            host = replace(host, integer=np.zeros(host.width, bool))
        ties = Rows.between(0, _moved(attachment.inputs, host.width) - self._inputs, 0)
        rows = replace(own.rows, body=_moved(own.rows.body, host.width))
        program = host.extended([ties, rows], own.lower, own.upper)
        outcome = self._minimize(program, np.r_[self._cost, attachment.cost] / unit, attachment)
        if outcome.status == Status.UNBOUNDED:
            raise UnsolvableHost("The model is unbounded. Bound the variables of its objective.")
        if outcome.point is None:
            return outcome.status
        state, columns = np.split(outcome.point, [host.width])
        shape, first = self.problem.places.shape, len(host.rows)
        prices = outcome.duals and -unit * outcome.duals[0][first : first + len(ties)].reshape(shape)
        value = float(self._cost @ state + self._offset)
        return HostPoint(self._inputs(state).reshape(shape), value, columns, state, prices)

    def _minimize(self, program: Program, cost: np.ndarray, attachment: Attachment) -> Outcome:
        objective, own = Affine.dense(cost[None], np.zeros(1)), attachment.program
        if program.integer.any():
            return minimize(program, objective, MILP, is_scaled=True)
        if attachment.labels is None or program.width < WARM_WIDTH:
            return minimize(program, objective, MILP, is_scaled=True, **LP_OPTIONS)
        is_own = np.repeat(
            [False, True] * 2,
            [self._program.width, own.width, len(program.rows) - len(own.rows), len(own.rows)],
        )
        labels = -np.cumsum(~is_own)
        labels[is_own] = attachment.labels
        return self._sequences[attachment.kind].minimize(program, cost, labels)

    def load(self, point: HostPoint) -> None:
        host = self._compiled.problem.host
        load(self._compiled, self._scaling.unscaled(point.state).clip(host.lower, host.upper) + 0.0)


def linear_host(problem: CheckedProblem, caller: str) -> LinearHost | None:
    """The host as arrays, or None if it holds networks. Nonlinear terms raise an Error."""
    with _unit_coordinates(problem) as block:
        compiled = Compiler(caller)(problem.model)
        column = {id(variable): place for place, variable in enumerate(compiled.variables)}
        inputs = np.array([column[id(u)] for u in block.u.values()])
    return None if compiled.problem.groups else LinearHost(problem, compiled, inputs)


def host_of(problem: CheckedProblem, solver: ModelSolver, caller: str) -> Host:
    """The quickest host that honours the choice of solver."""
    try:
        return (linear_host(problem, caller) if solver.is_ours else None) or Host(problem, solver)
    except Error:
        if solver.is_highs:
            raise
        return Host(problem, solver)  # the rest is nonlinear, or else its solver will say what is wrong


@contextmanager
def _unit_coordinates(problem: CheckedProblem) -> Iterator[BlockData]:
    """A temporary block with the objective, and with `u` as each input's place in the box."""
    block, box = pyo.Block(concrete=True), problem.box
    block.u = pyo.Var(range(problem.places.size), bounds=(0, 1))
    block.rows = pyo.ConstraintList()
    for u, ((_, i), place) in zip(block.u.values(), np.ndenumerate(problem.places), strict=True):
        x, lower, width = problem.inputs[place], float(box.lower[i]), float(box.width[i])
        block.rows.add((x - lower) / (width or abs(lower) or 1.0) == u)
        u.ub = float(width > 0)
    block.objective = pyo.Objective(expr=problem.linear)
    with temporary(problem.model, "search", block):
        yield block


def _moved(affine: Affine, offset: int) -> Affine:
    """The same function of columns that come after `offset` others."""
    old = affine.weight
    shape = len(affine), offset + affine.width
    return Affine(type(old)((old.data, old.indices + offset, old.indptr), shape=shape), affine.bias)
