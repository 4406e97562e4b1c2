"""Checking what the user selects to replace: the constraints, and the variables to sample."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import Component, ComponentData
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.base.var import VarData

from ...blocks.inputs import bounds_of
from ...errors import Error
from ...solver import contents_of
from .box import Box


def selected_variables(given: Any, model: BlockData) -> list[VarData]:
    """The single variables in components, slices and nested sequences of them."""
    return list(ComponentSet(_members(given, pyo.Var, "variables", model)))


def selected_constraints(given: Any, model: BlockData) -> list[ConstraintData]:
    """The single constraints in components, blocks, slices and nested sequences. All must be in force."""
    constraints = list(ComponentSet(_members(given, pyo.Constraint, "constraints", model)))
    for constraint in constraints:
        owners = list(enclosing_blocks(constraint, model))
        if not all(part.active for part in (constraint, *owners)):
            raise Error(f"'{constraint.name}' is deactivated, or already replaced. Leave it out.")
        for owner in owners:
            if owner.ctype is not pyo.Block:
                raise Error(
                    f"'{constraint.name}' is part of the {owner.ctype.__name__} '{owner.name}', but a "
                    "learned set always holds. Leave it out, or reformulate that first."
                )
    return constraints


def enclosing_blocks(component: ComponentData, model: BlockData) -> Iterator[BlockData]:
    """The blocks between a component and the model, innermost first."""
    block = component.parent_block()
    while block is not None and block is not model:
        yield block
        block = block.parent_block()


def box_of_variables(variables: Sequence[VarData]) -> Box:
    """The present range of each variable. That of a fixed one is its value."""
    for variable in variables:
        if not (variable.fixed or variable.is_integer() or variable.is_continuous()):
            raise Error(f"The domain of '{variable.name}' is neither an interval nor a range of integers.")
    lower, upper = bounds_of(list(variables))
    integer = np.array([variable.is_integer() and not variable.fixed for variable in variables], bool)
    box = Box(lower, upper, integer).part(lower, upper)
    for variable, width in zip(variables, box.width, strict=True):
        if not 0 <= width < np.inf:
            raise Error(f"'{variable.name}' has bounds {variable.bounds}. Sampling needs a finite range.")
    return box


def _members(given: Any, kind: type[Component], name: str, model: BlockData) -> Iterator[Any]:
    if isinstance(given, IndexedComponent_slice | Iterator | list | tuple | np.ndarray | ComponentSet):
        for item in given:
            yield from _members(item, kind, name, model)
        return
    allowed = (kind, pyo.Block) if kind is pyo.Constraint else (kind,)
    if not isinstance(given, Component | ComponentData) or given.ctype not in allowed:
        raise Error(f"{name} holds '{given}', which is not a {kind.__name__}. Give the model's components.")
    if given.model() is not model.model():
        raise Error(f"'{given.name}' in {name} belongs to another model. Use this model's own.")
    for item in given.values() if isinstance(given, IndexedComponent) else [given]:
        if given.ctype is kind:
            yield item
        elif item.active:
            yield from _constraints_in(item)


def _constraints_in(block: BlockData) -> list[ConstraintData]:
    """All of a block's restrictions, which must be constraints. Those inside a network's block count."""
    contents = contents_of(block, "replace_constraints")
    inside = (network.component_data_objects(pyo.Constraint, active=True) for network in contents.blocks)
    return contents.constraints + [row for rows in inside for row in rows]
