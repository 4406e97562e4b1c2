"""From a Pyomo model to a `Problem`. Rows that have not changed are not read again."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pyomo.core import Block, Constraint, LogicalConstraint, Objective, SOSConstraint, value
from pyomo.core.base.var import VarData
from pyomo.core.expr.numeric_expr import LinearExpression
from pyomo.core.expr.visitor import identify_variables
from pyomo.gdp import Disjunct, Disjunction
from pyomo.repn import generate_standard_repn
from scipy.sparse import csr_array

from ..blocks import EmbeddedData
from ..blocks.inputs import ends_of
from ..errors import Error
from ..formulation import Program, Rows
from ..network import Affine, Array
from .problem import Group, HostProblem

NUMBERS = (int, float)


class Linear:
    """An expression's linear terms, with Params and fixed variables kept as symbols."""

    def __init__(self, expression: Any) -> None:
        repn = generate_standard_repn(expression, compute_values=False, quadratic=False)
        self.variables, self.coefficients, self.constant = repn.linear_vars, repn.linear_coefs, repn.constant
        self.nonlinear = repn.nonlinear_vars if repn.nonlinear_expr is not None else None
        symbols = [item for item in (*self.coefficients, self.constant) if not isinstance(item, NUMBERS)]
        self._fixed = [variable for item in symbols for variable in identify_variables(item)]
        self._named = [(named, named.expr) for named in _named_expressions(expression)]

    @property
    def is_current(self) -> bool:
        is_linear = self.nonlinear is None and all(v.fixed for v in self._fixed)
        return is_linear and all(named.expr is old for named, old in self._named)


def _named_expressions(expression: Any) -> list[Any]:
    found, stack = [], [expression]
    while stack:
        node = stack.pop()
        if not isinstance(node, (*NUMBERS, LinearExpression)) and getattr(node, "is_expression_type", bool)():
            found += [node] if node.is_named_expression_type() else []
            stack += node.args
    return found


@dataclass
class Compiled:
    """A problem, and the Pyomo objects behind its columns, first rows and uses."""

    problem: HostProblem
    variables: list[Any]
    constraints: list[Any]
    blocks: list[Any]
    objective: Any

    @property
    def sign(self) -> int:
        """-1 if the model maximises; the problem always minimises."""
        return 1 if self.objective is None else int(self.objective.sense)


class Compiler:
    def __init__(self) -> None:
        self._rows: dict[int, tuple[Any, Any, Linear, Any, Any]] = {}

    def __call__(self, model: Any, *, allow_nonlinear: bool = False) -> Compiled:
        """With `allow_nonlinear`, a variable in a nonlinear term is merely pushed both ways, by a row."""
        blocks, constraints = _contents(model)
        table = _Table(allow_nonlinear)
        known, self._rows = self._rows, {}
        ends = []
        for constraint in constraints:
            entry = known.get(id(constraint))
            if entry is None or entry[1] is not constraint.expr or not entry[2].is_current:
                lower, body, upper = constraint.to_bounded_expression()
                entry = constraint, constraint.expr, Linear(body), lower, upper
            self._rows[id(constraint)] = entry
            table.add(entry[2], constraint)
            ends.append([end if end is None else _number(end, constraint) for end in entry[3:]])
        rows = [Rows(table.take(), *ends_of(ends))]

        objective, *others = list(model.component_data_objects(Objective, active=True)) or [None]
        if others:
            raise Error(
                f"The model has several active objectives. Deactivate '{others[0].name}' or the rest."
            )
        table.add(Linear(0 if objective is None else objective.expr * int(objective.sense)), objective)
        cost = table.take()

        uses = []
        for block in blocks:
            for item in block.inputs:
                table.add(item if isinstance(item, VarData) else Linear(item), block)
            results = np.array([table.column(variable) for variable in block.results])
            uses.append(Group(block.embedding.network, block.embedding.sides, table.take(), results[None]))
        rows.append(Rows.between(0, Affine.columns(table.entangled), 0))

        lower, upper, integer = table.box()
        for block, use in zip(blocks, uses, strict=True):  # the bounds that a block set say nothing new
            implied = block.result_bounds.implied()
            lower[use.results[0, implied[0]]], upper[use.results[0, implied[1]]] = -np.inf, np.inf
        for block, use in zip(blocks, uses, strict=True):
            if block.network.metadata.lower is not None:
                rows.append(_restrict(block, use, lower, upper))
        host = Program(Rows.stack(rows), lower, upper, integer)
        problem = HostProblem(host, cost.matrix(len(lower)).toarray()[0], float(cost.bias[0]), tuple(uses))
        return Compiled(problem, table.variables, constraints, blocks, objective)


def _restrict(block: Any, use: Group, lower: Array, upper: Array) -> Rows:
    """Enforce a network's saved box: in the bounds of inputs that are variables, and by rows for the rest."""
    low, high = block.network.domain
    plain = np.array([isinstance(item, VarData) for item in block.inputs])
    columns = use.inputs.weight.indices[use.inputs.weight.indptr[:-1][plain]]
    np.maximum.at(lower, columns, low[plain])
    np.minimum.at(upper, columns, high[plain])
    return Rows(use.inputs, low, high)[~plain]


class _Table:
    """Collects rows, and numbers the variables as they turn up."""

    def __init__(self, allow_nonlinear: bool) -> None:
        self.allow_nonlinear = allow_nonlinear
        self.variables: list[Any] = []
        self.entangled: list[int] = []
        self._columns: dict[int, int] = {}
        self._rows: tuple[list[float], list[int], list[int], list[float]] = [], [], [0], []

    def column(self, variable: Any) -> int:
        column = self._columns.setdefault(id(variable), len(self.variables))
        if column == len(self.variables):
            self.variables.append(variable)
        return column

    def add(self, linear: Any, owner: Any) -> None:
        data, columns, starts, constants = self._rows
        if isinstance(linear, VarData):
            variables, coefficients, constant = [linear], [1.0], 0.0
        else:
            variables, coefficients, constant = linear.variables, linear.coefficients, linear.constant
            if linear.nonlinear is not None and not self.allow_nonlinear:
                raise Error(
                    f"'{owner.name}' is nonlinear, and the \"icnn\" solver takes only linear models. "
                    "Use Ipopt, or SCIP if there are binaries. After a head, a block's logits are linear."
                )
            self.entangled += map(self.column, linear.nonlinear or ())
        data += [_number(coefficient, owner) for coefficient in coefficients]
        columns += map(self.column, variables)
        starts.append(len(data))
        constants.append(_number(constant, owner))

    def take(self) -> Affine:
        """The rows added since the last call."""
        data, columns, starts, constants = self._rows
        self._rows = [], [], [0], []
        parts = np.array(data, float), np.array(columns, int), np.array(starts)
        weight = csr_array(parts, shape=(len(constants), len(self.variables)))
        weight.eliminate_zeros()
        return Affine(weight, np.array(constants, float))

    def box(self) -> tuple[Any, Any, Any]:
        ends = [(_number(v, v),) * 2 if v.fixed else v.bounds for v in self.variables]
        lower, upper = ends_of(ends)
        integer = np.array([not (v.fixed or v.is_continuous()) for v in self.variables], bool)
        for variable in (self.variables[i] for i in np.flatnonzero(integer)):
            if not variable.is_integer():
                raise Error(
                    f"The domain of '{variable.name}' is neither an interval nor a range of integers."
                )
        return np.where(lower > -1e20, lower, -np.inf), np.where(upper < 1e20, upper, np.inf), integer


def _number(item: Any, owner: Any) -> float:
    try:
        number = item if isinstance(item, NUMBERS) else value(item)
    except ValueError as error:
        raise Error(f"'{owner.name}' cannot be evaluated: {error}") from error
    if number != number:
        raise Error(f"'{owner.name}' holds NaN. Check the data behind it.")
    return number


def _contents(model: Any) -> tuple[list[Any], list[Any]]:
    """The network blocks, brought up to date, and the active constraints other than their interiors."""
    for component in model.component_data_objects(
        (Disjunct, Disjunction, LogicalConstraint, SOSConstraint), active=True
    ):
        raise Error(
            f"The \"icnn\" solver cannot take the {component.ctype.__name__} '{component.name}'. "
            "Reformulate it first, as with TransformationFactory('gdp.bigm')."
        )
    everything = list(model.block_data_objects(active=True, descend_into=Block))
    blocks = [block for block in everything if isinstance(block, EmbeddedData) and block.interior.is_intact()]
    while outdated := [block for block in blocks if block.outdated()]:  # a rebuild can widen the next block
        for block in outdated:
            block.rebuild()
    hidden = {id(component) for block in blocks for component in block.interior.constraints}
    components = (c for block in everything for c in block.component_map(Constraint, active=True).values())
    rows = (row for c in components if id(c) not in hidden for row in c.values() if row.active)
    return blocks, list({id(row): row for row in rows}.values())  # a Reference lists rows twice
