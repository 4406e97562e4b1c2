"""The bounds and integrality of a model's variables, and the variables that cannot be columns."""

from collections.abc import Sequence

import numpy as np
from pyomo.core import Var
from pyomo.core.base.block import BlockData
from pyomo.core.base.var import VarData

from ...backends.program import INFINITE
from ...blocks.inputs import ends_of
from ...errors import Error
from ...network import Array

Ends = tuple[float | None, float | None]

ROUNDING = 1e-5  # a value that a solver gave may miss its bounds by this share, and then be fixed


def as_bounds(pairs: Sequence[Ends]) -> tuple[Array, Array]:
    """Pairs of bounds as two arrays, infinite where there is no bound."""
    lower, upper = ends_of(pairs)
    return np.where(lower > -INFINITE, lower, -np.inf), np.where(upper < INFINITE, upper, np.inf)


def read_columns(
    variables: list[VarData], bounds: list[Ends], is_result: Array
) -> tuple[Array, Array, Array, Array]:
    """The lower and upper bounds of variables, which are integer, and which are fixed.

    Both bounds of a fixed variable are its value. That must lie in its bounds and domain, unless it is a
    block's result: the block then makes the model infeasible.
    """
    lower, upper = as_bounds(bounds)
    fixed = np.array([variable.fixed for variable in variables], bool)
    integer = ~np.array([variable.is_continuous() for variable in variables], bool)
    for column in np.flatnonzero(integer).tolist():
        if not variables[column].is_integer():
            integer[column] = False
            _require_value_in_domain(variables[column])

    columns = np.flatnonzero(fixed)
    values = np.array([variables[column].value for column in columns.tolist()], dtype=float)
    for column in columns[~np.isfinite(values)]:
        variable = variables[column]
        raise Error(f"'{variable.name}' is fixed at {variable.value}. Fix it at a number, or unfix it.")
    miss = np.maximum(lower[columns] - values, values - upper[columns]) / np.maximum(abs(values), 1.0)
    miss = np.maximum(miss * ~is_result[columns], abs(values - values.round()) * integer[columns])
    for column in columns[miss > ROUNDING]:
        variable = variables[column]
        raise Error(
            f"'{variable.name}' is fixed at {variable.value:g}, which its bounds {variable.bounds} or its "
            f"domain {variable.domain} forbid. Change those, or the value."
        )
    lower[columns] = upper[columns] = values
    return lower, upper, integer & ~fixed, fixed


def require_in_model(variables: list[VarData], model: BlockData) -> None:
    """Refuse a variable that was deleted or is another model's, unless a Reference brings it in."""
    owners = {id(owner): owner for owner in (variable.parent_component() for variable in variables)}
    root = model.model() or model
    foreign = {key for key, owner in owners.items() if owner is None or not _is_under(owner, root)}
    if not foreign:
        return
    references = (component for component in model.component_objects(Var) if component.is_reference())
    brought_in = {id(variable) for reference in references for variable in reference.values()}
    for variable in variables:
        if id(variable.parent_component()) in foreign and id(variable) not in brought_in:
            raise Error(
                f"The model uses the variable '{variable.name}', which is not part of it: it belongs to "
                "another model, or was deleted, replaced or rebuilt. State again whatever uses it."
            )


def _is_under(component: Var, root: BlockData) -> bool:
    block = component.parent_block()
    while block is not None and block is not root:
        block = block.parent_block()
    return block is root


def stated_range(variable: VarData) -> Ends:
    """A variable's bounds within its domain, whether it is fixed or not."""
    try:
        return variable.bounds
    except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
        raise Error(f"The bounds of '{variable.name}' cannot be evaluated: {error}") from error


def _require_value_in_domain(variable: VarData) -> None:
    """A domain with holes is no matter if the variable is fixed inside it."""
    if not (variable.fixed and variable.value in variable.domain):
        raise Error(
            f"The domain of '{variable.name}' is neither an interval nor a range of integers. "
            "Give it one of those, and choose among its values with binaries."
        )
