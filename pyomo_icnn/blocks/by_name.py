"""Inputs given by the names of columns: data frames, a value for each copy, and categories."""

from collections.abc import Mapping, Sequence
from typing import Any

from pyomo.core import ConstraintList, Var, quicksum
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.expr.numvalue import NumericValue

from ..arguments import Indicator, categories_of, columns_of, indicator_values
from ..errors import Error
from ..network import Network
from .expressions import Node
from .inputs import Labelled, Slices, inputs_of, variables_in, with_labels


class InputReader:
    """Reads the `inputs=` of the copies of one block, with one pass over each frame and variable."""

    def __init__(self, slices: Slices) -> None:
        self._slices = slices
        self._tables: dict[int, tuple[Any, dict[Any, Any]]] = {}

    def __call__(self, given: Any, network: Network, index: tuple[Any, ...]) -> list[Node]:
        """The flat inputs of a block.

        Args:
            given: What the user passed, or what their rule returned.
            network: The network.
            index: The copy's index, if `given` is for all copies and may hold a part for each.
        """
        names = network.metadata.input_names or ()
        if not names and not _is_frame(given):
            return inputs_of(given, network)
        columns, categories = columns_of(names), categories_of(names)
        parts = list(given) if type(given) in (list, tuple) else [given]
        if _is_frame(given) and index and len(given) > 1 and (names or given.size != network.n_inputs):
            given = self._own_row(given, columns, index)
        elif all(map(_has_keys, parts)) and any(_is_mapping_of(part, columns) for part in parts):
            given = self._merged(parts, columns, categories, index)
        elif categories and _is_table(given):
            given = self._own_row(given, columns, ())
        elif categories and len(parts) == len(columns):
            given = dict(zip(columns, parts, strict=True))
        if categories and isinstance(given, Mapping):
            given = with_indicators(given, categories)
        try:
            return inputs_of(given, network)
        except Error as error:
            if not index or not isinstance(given, Mapping):
                raise
            raise Error(f"For the index {_key(index)!r}: {error}") from None

    def _merged(
        self,
        parts: list[Any],
        columns: Mapping[str, Any],
        categories: Mapping[str, Any],
        index: tuple[Any, ...],
    ) -> dict[Any, Any]:
        """Frames and dicts as one dict. A later part takes the place of an earlier one."""
        merged = {}
        for part in parts:
            if _is_table(part):
                merged.update(self._own_row(part, columns, index))
                continue
            for name, value in part.items():
                is_own = index and name in columns
                merged[name] = self._own_value(value, name, name in categories, index) if is_own else value
        return merged

    def _own_row(self, table: Any, columns: Mapping[str, Any], index: tuple[Any, ...]) -> Any:
        """A copy's row of a frame, without columns that the network does not know."""
        if not _is_frame(table):
            row = table.to_dict()
        elif len(table) == 1:
            row = table.to_dict("records")[0]
        elif index:
            row = self._look_up(table, "The data frame", index)
        else:
            raise Error(f"The data frame has {len(table)} rows. Give one, or index the block by its rows.")
        return {str(n): cell for n, cell in row.items() if str(n) in columns} or list(row.values())

    def _own_value(self, value: Any, name: str, is_category: bool, index: tuple[Any, ...]) -> Any:
        """A copy's part of something that is indexed as the block is."""
        what = f"The input '{name}'"
        if isinstance(value, IndexedComponent_slice):
            return value
        if is_category and isinstance(value, Mapping):
            return {key: self._own_value(part, name, False, index) for key, part in value.items()}
        if is_category and isinstance(value, Var) and value.is_indexed():
            return (
                self._slices.expanded(value[(*index, slice(None))])
                if value.dim() == len(index) + 1
                else value
            )
        if _is_table(value):
            return self._look_up(value, what, index) if len(value) > 1 else value.iloc[0]
        if isinstance(value, Mapping) or (isinstance(value, IndexedComponent) and value.is_indexed()):
            keys = value if isinstance(value, Mapping) else value.index_set()
            if _key(index) in keys:
                return value[_key(index)]
            if len(keys) > 1:
                raise Error(f"{what} has no entry for the index {_key(index)!r}. Index it as the block is.")
        return value

    def _look_up(self, table: Any, what: str, index: tuple[Any, ...]) -> Any:
        if id(table) not in self._tables:
            if not table.index.is_unique or (_is_frame(table) and not table.columns.is_unique):
                raise Error(f"{what} repeats a label. Give each row and column a label of its own.")
            self._tables[id(table)] = table, table.to_dict("index") if _is_frame(table) else table.to_dict()
        rows = self._tables[id(table)][1]
        if _key(index) not in rows:
            raise Error(f"{what} has no row labelled {_key(index)!r}. Index the block by the rows' labels.")
        return rows[_key(index)]


def _key(index: tuple[Any, ...]) -> Any:
    return index if len(index) > 1 else index[0]


def _is_table(given: Any) -> bool:
    return hasattr(type(given), "iloc")


def _is_frame(given: Any) -> bool:
    return _is_table(given) and given.ndim == 2


def _has_keys(given: Any) -> bool:
    return isinstance(given, Mapping) or _is_table(given)


def _is_mapping_of(given: Any, columns: Mapping[str, Any]) -> bool:
    return isinstance(given, Mapping) and any(name in columns for name in given)


def with_indicators(
    given: Mapping[Any, Any], categories: Mapping[str, Sequence[Indicator]]
) -> dict[Any, Any]:
    """The dict with an entry for each indicator, in place of each category or dict of binaries."""
    found = dict(given)
    for column, indicators in categories.items():
        if column not in found:
            if indicators[0] in found:
                continue
            raise Error(
                f"inputs lacks the column '{column}'. Give one of its categories, or a dict of binaries."
            )
        value = with_labels(found.pop(column))
        value = dict(zip(value.labels, value, strict=True)) if isinstance(value, Labelled) else value
        if isinstance(value, NumericValue):
            raise Error(
                f"The input '{column}' is a category, so it cannot be {value}. "
                "Give the category itself, or a dict with a binary variable for each choice."
            )
        choices = value if isinstance(value, Mapping) else {value: 1.0}
        found |= dict.fromkeys(indicators, 0.0)
        for category, binary in choices.items():
            found[indicators[int(indicator_values(category, indicators).argmax())]] = binary
    return found


def add_one_category_each(block: Any, network: Network, inputs: list[Node]) -> None:
    """Give a block the rows `one_category`: of the binaries of each column, exactly one is 1."""
    names = network.metadata.input_names or ()
    for column in categories_of(names):
        items = [inputs[place] for place in columns_of(names)[column]]
        if all(type(item) is float for item in items):
            if sum(items) != 1 or not set(items) <= {0.0, 1.0}:
                raise Error(f"Of the indicators of '{column}', one must be 1 and the others 0, not {items}.")
            continue
        for variable in variables_in(items):
            if not (variable.is_integer() and (variable.lb, variable.ub) in ((0, 1), (0, 0), (1, 1))):
                raise Error(f"'{variable.name}' chooses a category of '{column}', so it must be Binary.")
        if block.component("one_category") is None:
            block.one_category = ConstraintList()
        block.one_category.add(quicksum(items) == 1)
