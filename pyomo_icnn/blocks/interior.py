"""The variables and rows inside a block, which are written out when Pyomo first looks at them.

Writing Pyomo expressions takes longer than the "icnn" solver needs for a whole solve, and that solver
never reads them. Every other solver, writer and transformation does, and so sees ordinary components.
"""

from itertools import zip_longest
from typing import Any

import numpy as np
from pyomo.common.gc_manager import PauseGC
from pyomo.core import Binary, NonNegativeIntegers, Param, Reals
from pyomo.core.base.constraint import IndexedConstraint
from pyomo.core.base.var import IndexedVar, VarData
from pyomo.core.expr.numeric_expr import LinearExpression, MonomialTermExpression

from ..formulation import Formulation
from ..network import Array

VARIABLES, CONSTRAINTS = ("hidden", "copies"), ("rows", "links", "box", "domain")


class _Deferred:
    """A component that lacks Pyomo's `_data` dictionary until something asks for it."""

    def __getattr__(self: Any, name: str) -> Any:
        if name != "_data":
            raise AttributeError(name)
        self.parent_block().interior.write()
        return self.__dict__["_data"]


class DeferredVar(_Deferred, IndexedVar):
    pass


class DeferredConstraint(_Deferred, IndexedConstraint):
    pass


class _Watched(dict[None, Any]):
    """The `_data` of a block's guard: a Param that is 0, or raises if the block is out of date or unsound.

    Solvers and writers evaluate Params at each solve, and Pyomo then tests the truth of `_data`.
    """

    def __bool__(self) -> bool:
        self[None].parent_block()._require_solvable()
        return True


class Interior:
    """The state of one block's interior."""

    def __init__(self, block: Any) -> None:
        self._block = block
        self._point: Array | None = None  # the inputs at which it is to hold its true values
        self._as_written: list[Any] | None = None

    @property
    def constraints(self) -> list[Any]:
        return [self._block.component(name) for name in CONSTRAINTS]

    def declare(self) -> None:
        """Start again, unwritten."""
        self._point = self._as_written = None
        for name in (*VARIABLES, *CONSTRAINTS):
            self._block.del_component(name)
            sparse = DeferredVar(NonNegativeIntegers, dense=False) if name in VARIABLES else None
            component = DeferredConstraint(NonNegativeIntegers) if sparse is None else sparse
            self._block.add_component(name, component)
            del component._data
        if self._is_guarded and self._block.component("guard") is None:
            guard = self._block.guard = Param(within=Reals, mutable=True, initialize=0.0)
            guard.construct()
            # No subclass will do, as some solvers dispatch on exact types. Nor is it a Reference.
            guard._data, guard.is_reference = _Watched(guard._data), bool

    @property
    def _is_guarded(self) -> bool:
        return self._block.embedding.box is not None or self._block._context is not None

    def write(self) -> None:
        block, formulation = self._block, self._block.embedding.formulation
        with PauseGC():  # collections would take longer than the writing
            _write(block, formulation, block.inputs, block.results)
        if self._is_guarded:
            _add_guard(block)
        self._as_written = self._fingerprint()
        if self._point is not None:
            self.load(self._point)

    def values(self, x: Array) -> list[tuple[Any, float]]:
        """Each variable, with its true value at the inputs `x`."""
        block = self._block
        columns = block.embedding.formulation.columns(x).tolist()
        copies = [(copy, columns[i] if i < len(x) else 0.0) for i, copy in block.copies.items()]
        return copies + list(zip(block.hidden.values(), columns[len(x) + len(block.results) :], strict=True))

    def load(self, x: Array) -> None:
        """Give the variables their true values at `x`, now or once they are written."""
        self._point = x
        if self._as_written is not None:
            for variable, number in self.values(x):
                variable.set_value(number, skip_validation=True)

    def is_rewritten(self) -> bool:
        """Whether a transformation has replaced any row or domain."""
        pairs = () if self._as_written is None else zip_longest(self._as_written, self._fingerprint())
        return any(before is not now for before, now in pairs)

    def is_transformed(self) -> bool:
        rows = () if self._as_written is None else self._block.rows.values()
        return self.is_rewritten() or not all(row.active for row in rows)

    def is_intact(self) -> bool:
        """Whether it still says what it was built to say."""
        if self._as_written is None:
            return all(component.active for component in self.constraints)
        active = all(row.active for component in self.constraints for row in component.values())
        return active and not self.is_rewritten() and not any(v.fixed for v in self._block.hidden.values())

    def _fingerprint(self) -> list[Any]:
        rows = [row.expr for component in self.constraints for row in component.values()]
        return rows + [variable.domain for variable in self._block.hidden.values()]


def _write(block: Any, formulation: Formulation, inputs: list[Any], logits: list[Any]) -> None:
    """Write the formulation's columns and rows. An input that is not a variable gets a linked copy."""
    for name in (*VARIABLES, *CONSTRAINTS):
        block.component(name)._data = {}
    program = formulation.program
    lower, upper = nones(program.lower), nones(program.upper)
    columns = [*inputs, *logits]
    for index, item in enumerate(inputs):
        if not isinstance(item, VarData):
            copy = columns[index] = block.copies[index]
            copy.bounds = lower[index], upper[index]
            block.links[index] = copy == item
    for index, column in enumerate(range(len(columns), len(lower))):
        variable = block.hidden[index]
        if program.integer[column]:
            variable.domain = Binary
        else:
            variable.bounds = lower[column], upper[column]
        columns.append(variable)
    rows = program.rows
    weight, bias = rows.body.weight, rows.body.bias
    pairs = zip(weight.data.tolist(), map(columns.__getitem__, weight.indices.tolist()), strict=True)
    terms, starts = list(map(MonomialTermExpression, pairs)), weight.indptr.tolist()
    for index, (low, high) in enumerate(zip(nones(rows.lower - bias), nones(rows.upper - bias), strict=True)):
        body = LinearExpression(terms[starts[index] : starts[index + 1]])
        block.rows[index] = (body, low) if low == high else (low, body, high)
    n = len(inputs)
    for constraint, box in (
        (block.box, (program.lower, program.upper)),
        (block.domain, formulation.network.domain),
    ):
        for index, (low, high) in enumerate(zip(nones(box[0][:n]), nones(box[1][:n]), strict=True)):
            if low is not None or high is not None:
                constraint[index] = (low, columns[index], high)


def _add_guard(block: Any) -> None:
    """Make solvers evaluate the block's guard, through a row on a variable of its own."""
    index = len(block.inputs)
    block.copies[index].bounds = 0, 1
    block.links[index] = block.copies[index] <= block.guard


def nones(bounds: Array) -> list[float | None]:
    """Bounds as Pyomo takes them."""
    return np.where(np.isinf(bounds), None, bounds).tolist()  # type: ignore[call-overload]
