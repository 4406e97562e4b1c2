"""Blocks after `core.scale_model`, which multiplies variables by factors while a network keeps its units."""

from collections.abc import Iterable, Sequence
from typing import Any

from pyomo.common.collections import ComponentMap
from pyomo.core.base.var import VarData
from pyomo.core.expr import replace_expressions

from .expressions import Node
from .inputs import variables_in


def scaling_factors(block: Any) -> ComponentMap | None:
    """The factor of each variable and constraint, if the block has been scaled."""
    owner = block if block.interior.is_written else None  # scaling writes the interior
    while owner is not None:
        factors = vars(owner).get("component_scaling_factor_map")
        if factors is not None and block.interior.sentinel in factors:
            return factors
        owner = owner.parent_block()
    return None


def unscaled(block: Any, items: Sequence[Node]) -> Sequence[Node]:
    """A block's inputs or results as expressions in the network's own units."""
    if (factors := scaling_factors(block)) is None:
        return items
    in_own_units = {id(variable): variable / factors.get(variable, 1.0) for variable in variables_in(items)}
    return [replace_expressions(item, in_own_units) for item in items]


def set_values(block: Any, pairs: Iterable[tuple[VarData, float]]) -> None:
    """Give a block's free variables values that are in the network's own units."""
    factors = scaling_factors(block)
    for variable, number in pairs:
        factor = 1 if factors is None else factors.get(variable, 1)
        if not variable.fixed:
            variable.set_value(number if factor == 1 else number * factor, skip_validation=True)
