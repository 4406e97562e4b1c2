"""What users pass as `inputs=` and `context=`: flattening it, and reading its values and bounds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
from pyomo.contrib.fbbt.fbbt import compute_bounds_on_expr
from pyomo.core.base.indexed_component import IndexedComponent, normalize_index
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.base.var import VarData
from pyomo.core.expr.numvalue import NumericValue, value
from pyomo.repn import generate_standard_repn

from ..errors import Error
from ..network import Array


def flatten(given: Any, what: str) -> Iterator[Any]:
    """The numbers and Pyomo scalars in nested sequences, arrays, slices and indexed components."""
    if isinstance(given, IndexedComponent) and given.is_indexed():
        finite = given.index_set().isfinite()
        given = [given[index] for index in given.index_set()] if finite else list(given.values())
    elif isinstance(given, np.ndarray):
        given = given.tolist()
    if isinstance(given, IndexedComponent_slice):  # first, as a slice claims to have every attribute
        given = list(given)
    if isinstance(given, NumericValue):
        yield given
    elif isinstance(given, Real):
        if not np.isfinite(float(given)):
            raise Error(f"{what} holds {given}, but numbers must be finite.")
        yield float(given)
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | Set):
        for item in given:
            yield from flatten(item, what)
    else:
        raise Error(
            f"{what} cannot hold a {type(given).__name__}. Give Pyomo variables or numbers, in order."
        )


class Slices:
    """Expands many slices of a component in one pass over it, where Pyomo would take a pass for each."""

    def __init__(self) -> None:
        self._groups: dict[Any, tuple[Any, dict[Any, list[Any]]]] = {}

    def expanded(self, given: Any) -> Any:
        """`given`, with a list in place of each plain slice such as `x[t, :]`."""
        if type(given) in (list, tuple):
            return [self.expanded(item) for item in given]
        if not isinstance(given, IndexedComponent_slice) or given._len > 1:
            return given
        component, fixed, sliced, ellipsis = given._call_stack[0][1]
        if ellipsis is not None or not fixed or not sliced or not normalize_index.flatten:
            return given
        key = id(component), len(component), tuple(fixed), len(sliced)
        if key not in self._groups:
            groups = defaultdict(list)
            for index, item in component.items():
                if isinstance(index, tuple) and len(index) == len(fixed) + len(sliced):
                    groups[tuple(index[place] for place in fixed)].append(item)
            self._groups[key] = component, groups  # holding the component keeps its id its own
        return self._groups[key][1].get(tuple(fixed.values()), given)


def linear_inputs(given: Any, count: int) -> list[Any]:
    inputs = list(flatten(given, "inputs"))
    if len(inputs) != count:
        raise Error(f"The network takes {count} inputs, but {len(inputs)} were given.")
    for index, item in enumerate(inputs):
        if isinstance(item, VarData | float):
            continue
        if generate_standard_repn(item, compute_values=False, quadratic=False).nonlinear_expr is not None:
            raise Error(f"Input {index}, {item}, is nonlinear. Tie a new variable to it instead.")
    return inputs


def parameters(given: Any, what: str) -> list[Any]:
    """Flatten something that may hold numbers and Params, but no variables."""
    items = list(flatten(given, what))
    for item in items:
        if not isinstance(item, float) and item.is_potentially_variable() and not item.is_fixed():
            raise Error(f"{what} holds the variable {item}, but takes only numbers and Params.")
    return items


def values_of(items: list[Any]) -> Array:
    """The current values, with NaN where there is none."""
    found = [item.value if isinstance(item, VarData) else value(item, exception=False) for item in items]
    return np.array(found, dtype=float)


def box_of(inputs: list[Any], *, may_unfix: bool) -> tuple[Array, Array]:
    """The range of each input. With `may_unfix`, fixed variables range over any bounds they have."""
    lower, upper = _ranges(inputs, ignore_fixed=False)
    if may_unfix and not all(isinstance(item, VarData) and not item.fixed for item in inputs):
        low, high = _ranges(inputs, ignore_fixed=True)
        bounded = np.isfinite(high - low)
        return np.where(bounded, np.minimum(low, lower), lower), np.where(
            bounded, np.maximum(high, upper), upper
        )
    return lower, upper


def _ranges(inputs: list[Any], ignore_fixed: bool) -> tuple[Array, Array]:
    def interval(item: Any) -> tuple[Any, Any]:
        if isinstance(item, float):
            return item, item
        if isinstance(item, VarData):
            return (item.value, item.value) if item.fixed and not ignore_fixed else item.bounds
        return compute_bounds_on_expr(item, ignore_fixed=ignore_fixed)

    try:
        return ends_of([interval(item) for item in inputs])
    except (ValueError, TypeError) as error:
        raise Error(f"The bounds of the inputs cannot be evaluated: {error}") from error


def bounds_of(variables: list[Any]) -> tuple[Array, Array]:
    """The bounds of variables. Both are the value for one that is fixed."""
    return _ranges(variables, ignore_fixed=False)


def ends_of(pairs: list[Any]) -> tuple[Array, Array]:
    """Pairs of bounds as two arrays, infinite where Pyomo has None."""
    lower, upper = np.array(pairs, dtype=float).reshape(-1, 2).T
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)


def flat_context(context: Any) -> Any:
    if isinstance(context, Mapping):
        return {name: parameters(items, "context") for name, items in context.items()}
    return None if context is None else parameters(context, "context")


def context_values(context: Any) -> Any:
    if isinstance(context, Mapping):
        return {name: context_values(items) for name, items in context.items()}
    return None if context is None else values_of(context).tolist()
