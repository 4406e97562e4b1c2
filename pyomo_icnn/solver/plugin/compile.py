"""From a Pyomo model to a `HostProblem`. Constraints that have not changed are not read again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, compress, count
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pyomo.common.gc_manager import PauseGC
from pyomo.core.base.block import BlockData
from pyomo.core.base.constraint import ConstraintData, ScalarConstraint
from pyomo.core.base.objective import ObjectiveData
from pyomo.core.base.sos import SOSConstraint, SOSConstraintData
from pyomo.core.base.var import VarData
from scipy.sparse import csr_array

from ...backends import Program, Rows
from ...blocks import EmbeddedData, owner_of, refresh
from ...blocks.expressions import Linear, UnreadableExpression, free_variables
from ...blocks.inputs import variables_in
from ...deadline import NEVER, Deadline
from ...errors import Error
from ...network import Affine, Array, Network, Sides
from ..problem import Group, HostProblem
from .columns import Ends, as_bounds, read_columns, require_in_model, stated_range
from .components import Contents, contents_of
from .sos import members_of, with_sos
from .table import Nonlinear, RowTable, read_expression
from .terms import Term

T = TypeVar("T")
# Other kinds, such as the rows of a MatrixConstraint, hold no relation that would show a change.
PLAIN_CONSTRAINTS = frozenset((ConstraintData, ScalarConstraint))
CLOCK_EVERY = 200  # constraints or blocks between looks at the deadline


class OutOfTime(Exception):
    """The deadline passed while a model was being read."""


@dataclass
class Compiled:
    """A problem, and the Pyomo objects behind it.

    Attributes:
        variables: One for each of the first columns; those of nonlinear terms follow. A fixed variable has
            no column, unless it is a block's result.
        constraints: One for each of the host's first rows.
        blocks: One for each copy of the first groups; those of nonlinear terms follow.
        sos, sos_rows: The SOS constraints, and the number of the one behind each of the host's last rows.
    """

    problem: HostProblem
    variables: list[VarData]
    constraints: list[ConstraintData]
    blocks: list[EmbeddedData]
    objective: ObjectiveData | None
    sos: list[SOSConstraintData] = field(default_factory=list)
    sos_rows: Array = field(default_factory=lambda: np.zeros(0, int))

    @property
    def sign(self) -> int:
        """-1 if the model maximises; the problem always minimises."""
        return 1 if self.objective is None else int(self.objective.sense)

    def values(self, point: Array) -> Iterator[tuple[VarData, float]]:
        """Each variable, with its value at a point."""
        return zip(self.variables, point[: len(self.variables)].tolist(), strict=True)

    def block_inputs(self, point: Array) -> Iterator[tuple[EmbeddedData, Array]]:
        """Each block, with the values of its inputs at a point."""
        groups = (group for group in self.problem.groups if not group.is_term)
        return zip(self.blocks, (x for group in groups for x in group.input_values(point)), strict=True)

    def padded(self, values: Array) -> Array:
        """A point from values of the variables, with NaN for the terms."""
        return np.append(values, np.full(self.problem.width - len(values), np.nan))


class _Reading(NamedTuple):
    """A constraint's relation, as it was read."""

    relation: Any
    body: Linear
    ends: Ends


class Compiler:
    """Reads a model as a `HostProblem`. Keep one to read a changed model again faster.

    Args:
        reader: Who reads the model, as the subject of an error message.
        nonlinear: What to do with a nonlinear expression: "refuse" it, read it as "terms", or merely
            "lock" its variables both ways, by a row.
    """

    def __init__(self, reader: str = 'The "icnn" solver', *, nonlinear: Nonlinear = "refuse") -> None:
        self._reader, self._nonlinear = reader, nonlinear
        self._readings: dict[int, _Reading] = {}  # by the id of the relation

    def __call__(self, model: BlockData, deadline: Deadline = NEVER) -> Compiled:
        """Read a model, and rebuild those of its blocks that are out of date.

        Args:
            model: A concrete model, or one block of it.
            deadline: When to give up.

        Returns:
            The problem, with the Pyomo objects behind it.

        Raises:
            Error: If the model holds something that is not understood.
            OutOfTime: If the deadline passes first.
        """
        with PauseGC():  # with a large model in memory, collections take longer than the reading
            as_rows: set[int] = set()
            while True:
                also = () if self._nonlinear == "refuse" else (SOSConstraint,)
                contents = contents_of(model, self._reader, also=also, as_rows=as_rows)
                table, ends = self._read_host(contents, deadline)
                members = [variable for each in contents.sos for variable in members_of(each)]
                if self._nonlinear == "lock":
                    table.locked, contents.sos = [*table.locked, *free_variables(members)], []
                if not (entered := _entered(contents.blocks, table.variables() + members)):
                    break
                as_rows |= entered
            refresh(contents.blocks, deadline)
            if not deadline.left and any(block.outdated() for block in _watching(deadline, contents.blocks)):
                raise OutOfTime
            groups = _grouped(contents.blocks)
            for block in _watching(deadline, (block for group in groups for block in group)):
                table.add_inputs(block)
            return _assemble(model, contents, groups, table, ends, deadline)

    def _read_host(self, contents: Contents, deadline: Deadline) -> tuple["RowTable", list[Ends]]:
        """A table with a row for each constraint and one for the objective, and the constraints' bounds."""
        table, ends, readings = RowTable(self._reader, self._nonlinear), [], {}
        for constraint in _watching(deadline, contents.constraints):
            relation = constraint.expr if type(constraint) in PLAIN_CONSTRAINTS else None
            reading = self._readings.get(id(relation))
            if reading is None or reading.relation is not relation or not reading.body.is_current():
                reading = _Reading(relation, *_read_constraint(constraint))
            if relation is not None:
                readings[id(relation)] = self._readings[id(relation)] = reading
            table.add(reading.body, constraint)
            ends.append(reading.ends)
        self._readings = readings
        objective = contents.objective
        table.add(read_expression(0.0 if objective is None else objective, objective), objective)
        return table, ends


def _assemble(
    model: BlockData,
    contents: Contents,
    copies: list[list[EmbeddedData]],
    table: RowTable,
    ends: list[Ends],
    deadline: Deadline,
) -> Compiled:
    """Give the variables columns, and cut the table into the host's rows, the cost and the groups' inputs."""
    blocks = [block for group in copies for block in group]
    forms = table.terms.grouped(table.items)
    terms = [term for group in forms for term in group]
    for term in _watching(deadline, terms):
        for argument in term.arguments:
            table.add_sum(argument, term.owner)
    first_member = len(table.row_ends)
    for each in contents.sos:
        for variable in members_of(each):
            table.add(read_expression(variable, each), each)
    variables, (items, locked, results, _) = _numbered(
        [
            table.items,
            table.locked,
            [v for block in blocks for v in block.results],
            [*table.terms.variables.values()],
        ],
        last=terms,
    )
    is_result = np.zeros(len(variables), bool)
    is_result[results] = True
    require_in_model(list(compress(variables, (~is_result).tolist())), model)
    bounds = [stated_range(variable) for variable in _watching(deadline, variables)]
    lower, upper, integer, fixed = read_columns(variables, bounds, is_result)

    # The bounds that a block put on its results say nothing new, and would lock both of their sides.
    implied = np.array([pair for block in blocks for pair in block.implied_bounds()], bool).reshape(-1, 2)
    implied[fixed[results]] = False
    lower[results[implied[:, 0]]], upper[results[implied[:, 1]]] = -np.inf, np.inf

    # Terms have no bounds, and fixed variables become constants.
    results = np.append(results, len(variables) + np.arange(len(terms)))
    added = (lower, -np.inf), (upper, np.inf), (integer, False), (~fixed | is_result, True)
    lower, upper, integer, kept = (np.append(old, np.full(len(terms), new)) for old, new in added)
    matrix, new_column = table.matrix(items, lower, kept), np.cumsum(kept) - 1
    variables = list(compress(variables, kept.tolist()))
    lower, upper, integer = lower[kept], upper[kept], integer[kept]

    n = len(contents.constraints)
    kinds = [(group[0].function, group[0].sides, len(group), False) for group in copies]
    kinds += [(group[0].network, Sides.of("==", 1), len(group), True) for group in forms]
    groups = _groups(kinds, _between(matrix, n + 1, len(matrix)), new_column[results])
    rows = [Rows(_between(matrix, 0, n), *as_bounds(ends))]
    if len(locked):
        rows.append(Rows.between(0, Affine.columns(new_column[locked]), 0))
    for group in groups:
        if np.isfinite(group.network.domain).any():  # the box that it was saved with, or a term's domain
            low, high = (np.tile(end, len(group)) for end in group.network.domain)
            rows.append(_into_bounds(Rows(group.inputs, low, high), lower, upper))

    sign = 1 if contents.objective is None else int(contents.objective.sense)
    cost, offset = sign * _between(matrix, n, n + 1).weight.toarray()[0], sign * float(matrix.bias[n])
    problem = HostProblem(Program(Rows.stack(rows), lower, upper, integer), cost, offset, groups)
    problem, sos_rows = with_sos(problem, contents.sos, _between(matrix, first_member, len(matrix)))
    return Compiled(
        problem, variables, contents.constraints, blocks, contents.objective, contents.sos, sos_rows
    )


def _numbered(lists: list[list[Any]], last: list[Term]) -> tuple[list[VarData], list[Array]]:
    """The distinct variables in the order in which they turn up, and each list as places among those.

    The terms in `last` get the places that follow.
    """
    distinct = {id(variable): variable for variable in chain(*lists)}
    for term in last:
        del distinct[id(term)]
    place = dict(zip(chain(distinct, map(id, last)), count())).__getitem__
    return list(distinct.values()), [np.fromiter(map(place, map(id, each)), int, len(each)) for each in lists]


def _groups(
    kinds: list[tuple[Network, Sides, int, bool]], inputs: Affine, results: Array
) -> tuple[Group, ...]:
    """Share out the inputs and the result columns of all copies, which come group after group."""
    groups, first_input, first_result = [], 0, 0
    for network, sides, copies, is_term in kinds:
        its_inputs = _between(inputs, first_input, first_input + copies * network.n_inputs)
        its_results = results[first_result + np.arange(copies * network.n_logits)]
        groups.append(Group(network, sides, its_inputs, its_results.reshape(copies, -1), is_term))
        first_input, first_result = first_input + len(its_inputs), first_result + len(its_results)
    return tuple(groups)


def _between(rows: Affine, start: int, stop: int) -> Affine:
    """Consecutive rows, at a fraction of what SciPy's indexing costs."""
    if stop - start == len(rows):
        return rows
    weight = rows.weight
    starts = weight.indptr[start : stop + 1]
    entries = slice(starts[0], starts[-1])
    parts = weight.data[entries], weight.indices[entries], starts - starts[0]
    return Affine(csr_array(parts, shape=(stop - start, rows.width)), rows.bias[start:stop])


def _into_bounds(rows: Rows, lower: Array, upper: Array) -> Rows:
    """Move the rows that are just a column into `lower` and `upper`. Return the others that can bind."""
    weight, bias = rows.body.weight, rows.body.bias
    sizes = np.diff(weight.indptr)
    plain = (sizes == 1) & (bias == 0) & (weight.sum(axis=1) == 1)
    columns = weight.indices[weight.indptr[:-1][plain]]
    np.maximum.at(lower, columns, rows.lower[plain])
    np.minimum.at(upper, columns, rows.upper[plain])
    always_met = (sizes == 0) & (rows.lower <= bias) & (bias <= rows.upper)
    return rows[~plain & ~always_met]


def _read_constraint(constraint: ConstraintData) -> tuple[Linear, Ends]:
    try:
        if type(constraint) in PLAIN_CONSTRAINTS:
            lower, expression, upper = constraint.to_bounded_expression()
        else:
            lower, expression, upper = constraint.lower, constraint.body, constraint.upper
    except ValueError as error:
        raise Error(f"'{constraint.name}' is a range with a variable end. Split it in two.") from error
    body = read_expression(0.0 if expression is None else expression, constraint)
    try:
        lower, upper = (
            None if lower is None else body.number(lower),
            None if upper is None else body.number(upper),
        )
    except UnreadableExpression as error:
        raise Error(f"A bound of '{constraint.name}' cannot be evaluated: {error}.") from error
    if not ((lower is None or lower < np.inf) and (upper is None or upper > -np.inf)):
        raise Error(f"'{constraint.name}' holds NaN or infinity as a bound. Check the data behind it.")
    return body, (lower, upper)


def _entered(blocks: list[EmbeddedData], used: list[VarData]) -> set[int]:
    """The ids of the blocks whose inner variables the host or an input uses. Only their rows define those."""
    written = {id(block) for block in blocks if block.interior.is_written}
    if not written:
        return set()
    variables = chain(used, *(variables_in(block.inputs) for block in blocks))
    return written & {id(owner_of(variable)) for variable in {id(v): v for v in variables}.values()}


def _grouped(blocks: list[EmbeddedData]) -> list[list[EmbeddedData]]:
    """The blocks that share a network and its sides."""
    groups: dict[tuple[int, bytes, bytes], list[EmbeddedData]] = {}
    for block in blocks:
        network, sides = block.function, block.sides
        groups.setdefault((id(network), sides.lower.tobytes(), sides.upper.tobytes()), []).append(block)
    return list(groups.values())


def _watching(deadline: Deadline, items: Iterable[T]) -> Iterator[T]:
    """The items, for as long as there is time."""
    for done, item in enumerate(items, 1):
        if not done % CLOCK_EVERY and not deadline.left:
            raise OutOfTime
        yield item
