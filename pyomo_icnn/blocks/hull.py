"""A block that keeps inputs near the data: inside the convex hull of its rows (Maragno et al., 2025)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pyomo.core import Block, Constraint, Var
from pyomo.core.expr.numeric_expr import LinearExpression, MonomialTermExpression

from ..arguments import Indicator, categories_of, in_order, table
from ..errors import Error
from .by_name import with_indicators
from .inputs import by_label, flatten


def convex_hull(rows: Any, inputs: Any) -> Block:
    """Require inputs to be a weighted average of some rows of data, where a model is likelier to be right.

    Args:
        rows: An array or a data frame, with a column for each input.
        inputs: Variables, linear expressions and numbers, in the order of the columns. A dict is matched to
            a data frame by name, and leaves its other columns out. In a dict, a column of text takes a
            category or a dict of binaries.

    Returns:
        A block to add to a model. Its variable ``weights`` has an entry for each row, and sums to 1.

    Raises:
        Error: If a column or a category is missing, the widths differ, or a cell is NaN or no number.
    """
    names = [str(label) for label in rows.columns] if hasattr(rows, "columns") else None
    if isinstance(inputs, Mapping):
        names = _names_for(rows, inputs)
        rows = in_order(rows.rename(columns=str), names, "rows")
        inputs = in_order(with_indicators(inputs, categories_of(names)), names, "inputs")
    items = list(flatten(by_label(inputs, names, "inputs") if names else inputs, "inputs"))
    cells = table(rows, "rows")
    if cells.shape[1] != len(items):
        raise Error(f"rows has {cells.shape[1]} columns, but {len(items)} inputs were given.")

    block = Block(concrete=True)
    block.weights = Var(range(len(cells)), bounds=(0, 1))
    weights = list(block.weights.values())
    block.whole = Constraint(expr=LinearExpression(weights) == 1)
    block.averages = Constraint(range(len(items)))
    for index, (item, column) in enumerate(zip(items, cells.T, strict=True)):
        least, unit = float(column.min()), float(np.ptp(column)) or float(abs(column[0])) or 1.0
        shares = ((column - least) / unit).tolist()  # so that no unit of measure shows in the row
        terms = [MonomialTermExpression(term) for term in zip(shares, weights, strict=True) if term[0]]
        average = LinearExpression(terms or [MonomialTermExpression((0.0, weights[0]))])
        block.averages[index] = average - (item - least) / unit == 0
    return block


def _names_for(rows: Any, inputs: Mapping[Any, Any]) -> list[str]:
    """The columns that the dict names, with an indicator for each category of those that hold categories."""
    columns = {str(label): label for label in getattr(rows, "columns", ())}
    names: list[str] = []
    for name, given in inputs.items():
        if str(name) not in columns:
            raise Error(
                f"rows has no column {name!r}. Give a data frame with a column for each key of inputs."
            )
        column = rows[columns[str(name)]]
        if column.dtype.kind in "biuf" and not isinstance(given, Mapping):
            names.append(str(name))
        elif column.isna().any():
            raise Error(f"rows holds NaN in the column {name!r}. Drop or fill those rows.")
        else:
            names += [Indicator(str(name), category) for category in dict.fromkeys(column.tolist())]
    return names
