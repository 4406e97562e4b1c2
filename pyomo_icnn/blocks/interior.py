"""The variables and rows inside a block, which are written out when Pyomo first looks at them.

Writing Pyomo expressions takes longer than the "icnn" solver needs for a whole solve, and that solver
never reads them. Every other solver, writer and transformation does, and so sees ordinary components.
An interior is *declared* once the block has its empty components, and *written* once they are filled.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import pyomo.core
from pyomo.common.gc_manager import PauseGC
from pyomo.core import Binary, NonNegativeIntegers, Param, Reals
from pyomo.core.base.component import Component
from pyomo.core.base.var import VarData
from pyomo.core.expr.numeric_expr import LinearExpression, MonomialTermExpression

from ..formulation import Formulation
from ..network import Array
from .audit import CHECKED, Audit
from .guard import guard_param
from .inputs import nones, values_of
from .pyomo_hooks import DeferredConstraint, DeferredVar, let_scip_read_abs, postpone, stated_bounds
from .scaled import set_values, unscaled

# The links hold the guard, so they come first: its refusal says more than that of a solver.
VARIABLES, CONSTRAINTS = ("hidden", "copies"), ("links", "rows", "box", "domain", "nonlinear")
NAMES = frozenset((*VARIABLES, *CONSTRAINTS, "guard", "nudges"))


class Interior:
    """The state of one block's interior.

    Attributes:
        parts: Its components, by the names that they were declared under. A transformation may rename them.
        is_written: Whether they are filled.
    """

    def __init__(self, block: Any) -> None:
        self._block = block
        self.parts: dict[str, Any] = {}
        self.is_written = False
        self._point: Sequence[float] | Array | None = None  # the inputs at which it is to hold true values
        postpone(block, NAMES, self._declare)

    @property
    def constraints(self) -> list[DeferredConstraint]:
        """The constraints, if they are declared."""
        return [self.parts[name] for name in CONSTRAINTS if self.parts]

    @property
    def variables(self) -> list[VarData]:
        """All the variables. This writes them."""
        return [variable for name in VARIABLES for variable in self.parts[name].values()]

    @property
    def sentinel(self) -> VarData:
        """The variable in the guard's row. Only a solver gives it a value."""
        return self.parts["copies"][len(self._block.inputs)]

    def owns(self, component: Component) -> bool:
        """Whether a component is part of the interior."""
        return any(component is part for part in self.parts.values())

    def reset(self) -> None:
        """Start again, unwritten."""
        self._point = None
        if self.is_written:
            self._audit.retire(self.variables)
        if self.parts:
            self.is_written = False
            for name in (*VARIABLES, *CONSTRAINTS):
                self._block.del_component(self.parts[name])
            self._declare()

    def _declare(self) -> None:
        if not self.parts:
            self._audit = Audit(self._block)
            self.parts["guard"] = guard_param(self._audit.before_solve)
            self._block.add_component("guard", self.parts["guard"])
            if self._block.function.has_jumps:  # the guard sets these, as `slivers` explains
                self.parts["nudges"] = Param(NonNegativeIntegers, mutable=True, default=0.0, within=Reals)
                self._block.add_component("nudges", self.parts["nudges"])
        self.parts |= {name: DeferredVar(NonNegativeIntegers, dense=False) for name in VARIABLES}
        self.parts |= {name: DeferredConstraint(NonNegativeIntegers) for name in CONSTRAINTS}
        for name in (*VARIABLES, *CONSTRAINTS):
            self._block.add_component(name, self.parts[name])
            self.parts[name].defer()

    def write(self) -> None:
        """Fill the components."""
        formulation = self._block.embedding.algebraic
        for name in (*VARIABLES, *CONSTRAINTS):
            self.parts[name].resume()
        with PauseGC():  # collections would take longer than the writing
            columns = self._write_columns(formulation)
            self._write_rows(formulation, columns)
        self.is_written = True
        self._written_rows, self._written_variables = self._row_marks(), self._variable_marks()
        self.binaries = [variable for variable in self.parts["hidden"].values() if variable.domain is Binary]
        if self._point is not None:
            self.load(self._point)
        elif formulation.nonlinear:
            self._start()

    def _start(self) -> None:
        """Give a local solver a point that meets the rows, at the inputs' values or where it starts them."""
        block = self._block
        lower, upper = block.plan.box()
        x = np.nan_to_num(values_of(unscaled(block, block.inputs))).clip(lower, upper)
        with np.errstate(all="ignore"):
            values = [*self.values(x), *zip(block.results, block.function.logits(x)[0].tolist(), strict=True)]
        # Where the network is undefined, 1 is a start at which every logarithm and root is defined.
        starts = ((v, value if np.isfinite(value) else 1.0) for v, value in values if v.value is None)
        set_values(block, starts)

    def _write_columns(self, formulation: Formulation) -> list[VarData]:
        """A variable for each column. An input that is not a variable gets a linked copy."""
        block, program = self._block, formulation.program
        hidden, copies, links = (self.parts[name] for name in ("hidden", "copies", "links"))
        lower, upper = nones(program.lower), nones(program.upper)
        box = list(zip(*map(nones, formulation.stated_box), strict=True))
        columns = [*block.inputs, *block.results]
        for index, item in enumerate(block.inputs):
            if "nudges" in self.parts and type(item) is not float:
                item = item + self.parts["guard"] + self.parts["nudges"][index]
            if not isinstance(item, VarData):
                copy = columns[index] = copies[index]
                copy.bounds = box[index]
                links[index] = copy - item == 0  # gdp.hull fails on a Param as the right-hand side
        for index, column in enumerate(range(len(columns), len(lower))):
            variable = hidden[index]
            if program.integer[column]:
                variable.domain = Binary
            else:
                variable.bounds = lower[column], upper[column]
            columns.append(variable)
        self.sentinel.bounds = -1, 1
        links[len(block.inputs)] = self.sentinel - self.parts["guard"] == 0
        return columns

    def _write_rows(self, formulation: Formulation, columns: list[VarData]) -> None:
        program, constraint = formulation.program, self.parts["rows"]
        rows = program.rows
        weight, bias = rows.body.weight, rows.body.bias
        pairs = zip(weight.data.tolist(), map(columns.__getitem__, weight.indices.tolist()), strict=True)
        terms, starts = list(map(MonomialTermExpression, pairs)), weight.indptr.tolist()
        ends = zip(nones(rows.lower - bias), nones(rows.upper - bias), strict=True)
        for index, (low, high) in enumerate(ends):
            body = LinearExpression(terms[starts[index] : starts[index + 1]])
            constraint[index] = (body, low) if low == high else (low, body, high)
        let_scip_read_abs()
        nonlinear = (row for part in formulation.nonlinear for row in part.expressions(columns, pyomo.core))
        for index, (low, body, high) in enumerate(nonlinear):
            self.parts["nonlinear"][index] = (body, low) if low == high else (low, body, high)
        for name, box in (("box", formulation.stated_box), ("domain", formulation.network.domain)):
            for index, (low, high) in enumerate(zip(nones(box[0]), nones(box[1]), strict=True)):
                if low is not None or high is not None:
                    self.parts[name][index] = (low, columns[index], high)

    def values(self, x: Sequence[float] | Array) -> list[tuple[VarData, float]]:
        """Each variable, with its true value at the inputs `x`."""
        block = self._block
        block.component("hidden")  # declares the parts
        columns = block.embedding.algebraic.point(np.asarray(x, float)).tolist()
        copies = [(copy, columns[i] if i < len(x) else CHECKED) for i, copy in self.parts["copies"].items()]
        inner = columns[len(x) + len(block.results) :]
        return copies + list(zip(self.parts["hidden"].values(), inner, strict=True))

    def load(self, x: Sequence[float] | Array) -> None:
        """Give the variables their true values at `x`, now or once they are written."""
        self._point = x
        if self.is_written:
            set_values(self._block, self.values(x))

    def is_rewritten(self) -> bool:
        """Whether a transformation has replaced, added or deleted a row."""
        if not self.is_written:
            return False
        return any(before is not now for before, now in zip_longest(self._written_rows, self._row_marks()))

    def is_relaxed(self) -> bool:
        """Whether the user has made a binary continuous, or fixed it at a fraction."""
        binaries = self.binaries if self.is_written else ()
        return not all(v.value in (0, 1) if v.fixed else v.is_integer() for v in binaries)

    def is_transformed(self) -> bool:
        """Whether a transformation has made something of it that a new interior would not replace."""
        if not self.is_written:
            return False
        is_active = all(row.active for row in self.parts["rows"].values())
        return not is_active or self.is_rewritten() or not all(v.is_integer() for v in self.binaries)

    def is_enforced(self) -> bool:
        """Whether all the rows are active, and as they were written."""
        if not self.is_written:
            return all(component.active for component in self.constraints)
        active = all(row.active for component in self.constraints for row in component.values())
        return active and not self.is_rewritten()

    def is_intact(self) -> bool:
        """Whether it still says what it was built to say, no less and no more."""
        if not self.parts:
            return True
        is_attached = all(part.parent_block() is self._block for part in self.parts.values())
        if not (is_attached and self.is_enforced()):
            return False
        if not self.is_written:
            return True
        # Identity for bounds that may be Params, equality for floats, which a pickle makes anew.
        pairs = zip_longest(self._written_variables, self._variable_marks())
        return all(old is new or (type(old) is type(new) is float and old == new) for old, new in pairs)

    def _row_marks(self) -> list[Any]:
        return [row.expr for component in self.constraints for row in component.values()]

    def _variable_marks(self) -> list[Any]:
        return [mark for v in self.variables for mark in (v.domain, v.fixed, *stated_bounds(v))]
