"""What users pass as `inputs=` and `context=`: flattening it, and reading its values and bounds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from math import inf, isfinite, prod
from numbers import Real
from typing import Any

import numpy as np
from pyomo.contrib.fbbt.fbbt import compute_bounds_on_expr
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.base.var import VarData
from pyomo.core.expr.numvalue import NumericValue, value

from ..arguments import in_order, order_by_name
from ..errors import Error
from ..network import Array, Network
from .expressions import PLAIN_VARIABLES, Linear, Node, UnreadableExpression
from .pyomo_hooks import plain_slice

Interval = tuple[float, float]


class Labelled(list[Any]):
    """The members of an indexed component, a slice or a Series, with their labels."""

    def __init__(self, items: Iterable[Any] = (), labels: Iterable[Any] = ()) -> None:
        super().__init__(items)
        self.labels = list(labels)


def with_labels(given: Any) -> Any:
    """`given` as a `Labelled` list if its members have labels, and otherwise as it is."""
    if isinstance(given, IndexedComponent_slice):  # first, as a slice claims to have every attribute
        return Labelled(given, given.wildcard_keys())
    if isinstance(given, IndexedComponent) and given.is_indexed():
        labels = list(given.index_set() if given.index_set().isfinite() else given.keys())
        return Labelled(map(given.__getitem__, labels), labels)
    if hasattr(given, "iloc"):  # a data frame, row after row, or a Series
        labels = [*given.columns] * len(given) if hasattr(given, "columns") else given.index
        return Labelled(given.to_numpy(dtype=object).ravel(), labels)
    return given


def flatten(given: Any, what: str) -> Iterator[Node]:
    """The numbers and Pyomo scalars in nested sequences, arrays, slices and indexed components."""
    given = given.tolist() if isinstance(given, np.ndarray) else with_labels(given)
    if isinstance(given, NumericValue):
        yield given
    elif isinstance(given, Real | np.bool_):
        if not isfinite(given):
            raise Error(f"{what} holds {given}, but numbers must be finite.")
        yield float(given)
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | Set):
        for item in given:
            if _is_plain(item):
                yield item
            else:
                yield from flatten(item, what)
    else:
        raise Error(
            f"{what} cannot hold a {type(given).__name__}. Give Pyomo variables or numbers, in order."
        )


def _is_plain(item: Any) -> bool:
    return isfinite(item) if type(item) is float else type(item) in PLAIN_VARIABLES


class Slices:
    """Expands many slices of a component in one pass over it, where Pyomo would take a pass for each."""

    def __init__(self) -> None:
        self._groups: dict[Any, tuple[IndexedComponent, dict[Any, Labelled]]] = {}

    def expanded(self, given: Any) -> Any:
        """`given`, with a list in place of each plain slice such as `x[t, :]`."""
        if type(given) in (list, tuple):
            return [item if _is_plain(item) else self.expanded(item) for item in given]
        if not isinstance(given, IndexedComponent_slice) or (parts := plain_slice(given)) is None:
            return given
        component, fixed, sliced = parts
        key = id(component), len(component), tuple(fixed), len(sliced)
        if key not in self._groups:
            groups: dict[Any, Labelled] = defaultdict(Labelled)
            for index, item in component.items():
                if isinstance(index, tuple) and len(index) == len(fixed) + len(sliced):
                    group = groups[tuple(index[place] for place in fixed)]
                    group.append(item)
                    group.labels.append(tuple(index[i] for i in sliced) if sliced[1:] else index[sliced[0]])
            self._groups[key] = component, groups  # holding the component keeps its id its own
        return self._groups[key][1].get(tuple(fixed.values()), given)


def inputs_of(given: Any, network: Network) -> list[Node]:
    """A network's inputs as a flat list of numbers, variables and linear expressions.

    Args:
        given: What the user passed. Its labels, if they are the names of the inputs, set the order.
        network: The network.

    Returns:
        One item per input.

    Raises:
        Error: If the labels match only in part, the count is wrong, or an expression is nonlinear.
    """
    names, tensors = network.metadata.input_names, network.shapes.get("inputs", {})
    if isinstance(given, Mapping):
        given = _by_key(given, names, tensors)
    elif names:
        given = by_label(given, names, "inputs")
    inputs = list(flatten(given, "inputs"))
    if len(inputs) != network.n_inputs:
        named = f" They are named {', '.join(names)}." if names else ""
        raise Error(f"The network takes {network.describe_inputs()}, but {len(inputs)} were given.{named}")
    for index, item in enumerate(inputs):
        if not isinstance(item, float | VarData) and _linear(item).nonlinear:
            raise Error(f"Input {index}, {item}, is nonlinear. Tie a new variable to it instead.")
    return inputs


def _by_key(given: Mapping[Any, Any], names: Sequence[str] | None, tensors: Mapping[str, Any]) -> list[Node]:
    """The values of a dict whose keys are the names of single inputs, or else of the graph's tensors."""
    sizes = {name: prod(shape) for name, shape in tensors.items()}
    if names and (set(given) != set(sizes) or set(given) == set(names)):
        sizes = dict.fromkeys(names, 1)
    inputs = []
    for (name, size), part in zip(sizes.items(), in_order(given, list(sizes), "inputs"), strict=True):
        part = by_label(part, names, "inputs") if names and size == len(names) else part
        items = list(flatten(part, f"The input '{name}'"))
        if len(items) != size:
            raise Error(f"The input '{name}' takes {size} values, but {len(items)} were given.")
        inputs += items
    return inputs


def by_label(given: Any, names: Sequence[str], what: str) -> Any:
    """`given` in the order of `names` if those are its labels, and as it is if none of its labels is one."""
    is_table = not isinstance(given, IndexedComponent_slice) and hasattr(given, "iloc")
    given = with_labels(given)
    if isinstance(given, Labelled):
        order = order_by_name(given.labels, names, what, extra=is_table)
        return given if order is None else [given[place] for place in order]
    if not isinstance(given, list | tuple) or all(map(_is_plain, given)):
        return given
    # A list of parts goes by position, unless that would put a labelled member under another name.
    items: list[Any] = []
    labels: list[Any] = []
    for part in map(with_labels, given):
        members = part if isinstance(part, Labelled) else list(flatten(part, what))
        labels += part.labels if isinstance(part, Labelled) else range(len(items), len(items) + len(members))
        items += members
    if all(label == name or label not in names for label, name in zip(labels, names, strict=False)):
        return items
    return by_label(Labelled(items, labels), names, what)


def parameters(given: Any, what: str) -> list[Node]:
    """Flatten something that may hold numbers and Params, but no variables."""
    items = list(flatten(given, what))
    for item in items:
        if not isinstance(item, float) and item.is_potentially_variable() and not item.is_fixed():
            raise Error(f"{what} holds the variable {item}, but takes only numbers and Params.")
    return items


def values_of(items: Sequence[Node]) -> Array:
    """The current values, with NaN where there is none."""
    found = [item.value if isinstance(item, VarData) else value(item, exception=False) for item in items]
    return np.array(found, dtype=float)


def variables_in(inputs: Sequence[Node]) -> Iterator[VarData]:
    """The variables in the inputs' linear terms."""
    for item in inputs:
        if isinstance(item, VarData):
            yield item
        elif type(item) is not float:
            yield from _linear(item).variables


def intervals_of(
    inputs: Sequence[Node], *, may_unfix: bool, implied: Mapping[int, Interval] | None = None
) -> list[Interval]:
    """The range of each input, in plain Python, as this runs for every copy of a block at every solve.

    Args:
        inputs: Numbers, variables and expressions.
        may_unfix: Whether a fixed variable ranges over its bounds, if it has both.
        implied: Further bounds on variables, by their id.

    Returns:
        The lower and upper end for each input.

    Raises:
        Error: If a bound or a Param has no value.
    """

    def of_variable(variable: VarData) -> Interval:
        low, high = _ends(variable.bounds)
        if implied and id(variable) in implied:
            low, high = max(low, implied[id(variable)][0]), min(high, implied[id(variable)][1])
        if not variable.fixed:
            return low, high
        least, most = _ends((variable.value, variable.value))
        return (min(low, least), max(high, most)) if may_unfix and isfinite(high - low) else (least, most)

    def of_expression(expression: NumericValue) -> Interval:
        linear = _linear(expression)
        terms = list(zip(linear.coefficients, map(of_variable, linear.variables), strict=True))
        terms += [(weight, _ends(compute_bounds_on_expr(node))) for weight, node in linear.nonlinear]
        ends = [(weight * ends[weight < 0], weight * ends[weight > 0]) for weight, ends in terms if weight]
        return linear.constant + sum(low for low, _ in ends), linear.constant + sum(high for _, high in ends)

    try:
        return [
            (item, item)
            if type(item) is float
            else of_variable(item)
            if isinstance(item, VarData)
            else of_expression(item)
            for item in inputs
        ]
    except (ValueError, TypeError) as error:
        raise Error(f"The bounds of the inputs cannot be evaluated: {error}") from error


def _ends(bounds: tuple[float | None, float | None]) -> Interval:
    return -inf if bounds[0] is None else bounds[0], inf if bounds[1] is None else bounds[1]


def _linear(expression: NumericValue) -> Linear:
    try:
        return Linear(expression)
    except UnreadableExpression as error:
        raise Error(f"The input {expression} cannot be evaluated, as {error}.") from None


def box_of(inputs: Sequence[Node], *, may_unfix: bool) -> tuple[Array, Array]:
    """The range of each input. With `may_unfix`, fixed variables range over any bounds they have."""
    return ends_of(intervals_of(inputs, may_unfix=may_unfix))


def bounds_of(variables: Sequence[VarData]) -> tuple[Array, Array]:
    """The bounds of variables. Both are the value for one that is fixed."""
    return box_of(variables, may_unfix=False)


def ends_of(pairs: Sequence[Any]) -> tuple[Array, Array]:
    """Pairs of bounds as two arrays, infinite where Pyomo has None."""
    lower, upper = np.array(pairs, dtype=float).reshape(-1, 2).T
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)


def nones(bounds: Array) -> list[float | None]:
    """Bounds as Pyomo takes them."""
    return np.where(np.isinf(bounds), None, bounds).tolist()  # type: ignore[call-overload]


def flat_context(context: Any, names: Sequence[str] | None = None) -> Any:
    """A context with each part as a flat list of numbers and Params, in the order of any `names`."""
    if context is None or isinstance(context, str):  # text names a category
        return context
    if isinstance(context, Mapping):
        if order_by_name(context, names, "context") is None:  # the keys are inputs of the graph
            return {name: flat_context(part, names) for name, part in context.items()}
        context = in_order(context, names, "context")
    return parameters(by_label(context, names, "context") if names else context, "context")


def context_values(context: Any) -> Any:
    """A flat context with numbers in place of its Params."""
    if isinstance(context, Mapping):
        return {name: context_values(part) for name, part in context.items()}
    return context if context is None or isinstance(context, str) else values_of(context).tolist()
