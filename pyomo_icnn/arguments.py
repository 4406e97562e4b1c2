"""Checks of the kinds of argument that many functions take, and the rule for labelled inputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .errors import Error

Names = Sequence[str] | None


class Indicator(str):
    """The name of an input that is 1 if a column holds a category, and otherwise 0: "region=north"."""

    column: str
    category: Any

    def __new__(cls, column: str, category: Any) -> "Indicator":
        name = super().__new__(cls, f"{column}={category}")
        name.column, name.category = column, category
        return name

    def __getnewargs__(self) -> tuple[str, Any]:  # type: ignore[override]
        return self.column, self.category


def columns_of(names: Names) -> dict[str, list[int]]:
    """The columns of the user's data, each with the places of its inputs: one, or one per category."""
    found: dict[str, list[int]] = {}
    for place, name in enumerate(names or ()):
        found.setdefault(name.column if isinstance(name, Indicator) else name, []).append(place)
    return found


def categories_of(names: Names) -> dict[str, list[Indicator]]:
    """The indicators of each column that is a category."""
    found: dict[str, list[Indicator]] = {}
    for name in names or ():
        if isinstance(name, Indicator):
            found.setdefault(name.column, []).append(name)
    return found


def indicator_values(cells: Any, indicators: Sequence[Indicator]) -> np.ndarray:
    """For each indicator, its value for a category or for each of several. An unknown one is an error."""
    cells, known = np.asarray(cells, dtype=object), [name.category for name in indicators]
    values = np.zeros((len(known), *cells.shape))
    # A file holds a category that is a fraction in float32, and text for any other object.
    places = {category: place for place, category in enumerate(known)}
    for index, cell in np.ndenumerate(cells):
        forms = (cell, float(np.float32(cell))) if isinstance(cell, float) else (cell, str(cell))
        place = next((places[form] for form in forms if form in places), None)
        if place is None:
            raise Error(f"{cell!r} is no category of '{indicators[0].column}', which has {_listed(known)}.")
        values[(place, *index)] = 1.0
    return values


def _encoded(given: Any, names: Names) -> Any:
    """A data frame, a Series or a dict, with indicators for the columns that are categories."""
    if not hasattr(given, "keys"):
        return given
    for column, indicators in categories_of(names).items():
        if column in given:
            new = dict(zip(indicators, indicator_values(given[column], indicators), strict=True))
            if hasattr(given, "columns"):
                given = given.assign(**new)
            else:
                known = {column, *columns_of(names), *(names or ())}
                kept = (key for key in given.keys() if isinstance(given, Mapping) or key in known)  # noqa: SIM118
                given = {key: given[key] for key in kept if key != column} | new
    return given


def order_by_name(labels: Iterable[Any], names: Names, what: str, *, extra: bool = False) -> list[int] | None:
    """Match the labels of something given to the names of a network's inputs.

    Args:
        labels: The labels, in the order given. They are compared as text.
        names: The names, or None if the network has none.
        what: What the user calls the labelled thing, for the message.
        extra: Whether further labels may stand beside all the names, as in a wide data frame.

    Returns:
        For each name, the position of its label. None if no label is a name: go by position.

    Raises:
        Error: If only some match, or match only up to case, spaces and punctuation.
    """
    if not names:
        return None
    labels = list(labels)
    texts = [str(label) for label in labels]
    if texts == list(names):
        return list(range(len(texts)))
    wanted = set(names)
    place = {text: index for index, text in enumerate(texts)}
    matches = [text for text in texts if text in wanted]
    if sorted(matches) == sorted(names) == sorted(wanted) and (extra or len(texts) == len(names)):
        return [place[name] for name in names]
    # Whole numbers are how Pyomo and pandas count positions, so a few that equal names mean nothing.
    words = {_plain(label) for label in labels if not isinstance(label, int | np.integer)}
    if words.isdisjoint(map(_plain, names)):
        return None
    faults = {
        "Missing": [name for name in names if name not in place],
        "Extra": [text for text in texts if text not in wanted],
        "Repeated": sorted({text for text in matches if matches.count(text) > 1}),
    }
    found = " ".join(f"{kind}: {_listed(items)}." for kind, items in faults.items() if items)
    raise Error(
        f"The labels of {what} match the names of the inputs, {_listed(names)}, only in part. {found} "
        "Use exactly those names, or give a plain list or array in their order."
    )


def in_order(given: Any, names: Names, what: str) -> Any:
    """Put a data frame's columns, a Series' entries or a dict's values in the order of `names`.

    Args:
        given: Anything. A list of dicts or of Series is a list of rows.
        names: The names, or None if the network has none.
        what: What the user calls `given`, for the message.

    Returns:
        `given` in that order, or unchanged if no label of it is a name. A dict's values come as a list.

    Raises:
        Error: If the labels match only in part, or the keys of a dict do not match.
    """
    if isinstance(given, list | tuple):
        has_labels = bool(given) and hasattr(given[0], "keys")
        return [in_order(row, names, what) for row in given] if has_labels else given
    given = _encoded(given, names)
    if hasattr(given, "columns"):
        labels = list(given.columns)
        order = order_by_name(labels, names, what, extra=True)
        return given if order is None else given[[labels[index] for index in order]]
    if isinstance(given, Mapping):
        order = order_by_name(given, names, what)
        if order is None:
            known = f"the inputs are named {_listed(names)}" if names else "the inputs have no names"
            raise Error(f"{what} has the keys {_listed(given)}, but {known}. Give a list, in order.")
        values = list(given.values())
        return [values[index] for index in order]
    if hasattr(given, "iloc"):  # a Series, such as a row of a data frame
        order = order_by_name(given.index, names, what, extra=True)
        return given if order is None else given.iloc[order]
    return given


def numbers(
    given: Any,
    shape: tuple[int, ...] | None,
    name: str,
    *,
    finite: bool = True,
    repeat: bool = True,
    names: Names = None,
) -> np.ndarray:
    """Check an argument that is a number, a vector or an array.

    Args:
        given: The argument.
        shape: The shape to give it, or None for any.
        name: The argument's name, for messages.
        finite: Whether infinity is refused. NaN always is.
        repeat: Whether one number stands for all entries.
        names: The names of the entries, to which labels are matched.

    Returns:
        A new array of floats.

    Raises:
        Error: If it holds anything else, or the wrong number of values.
    """
    array = _floats(in_order(given, names, name), name).copy()
    if shape is not None and (array.ndim or not repeat) and array.size != np.prod(shape):
        raise Error(f"{name} needs {np.prod(shape, dtype=int)} values, but has {array.size}.")
    if np.isnan(array).any() or (finite and np.isinf(array).any()):
        raise Error(f"{name} holds NaN{' or infinity' * finite}. Give {'finite ' * finite}numbers.")
    return array if shape is None else np.resize(array, shape)


def table(given: Any, name: str, rows: int | None = None, *, finite: bool = True) -> np.ndarray:
    """Check samples of any width. A vector is one column.

    Args:
        given: The argument, with a row per sample.
        name: The argument's name, for messages.
        rows: The number of rows of X, which it must have too.
        finite: Whether infinity is refused. NaN always is.

    Returns:
        A new matrix of floats, with at least one row.

    Raises:
        Error: If the shape is wrong. If a cell is no number, it names the row and the column.
    """
    cells = _floats(given, name)
    if cells.ndim not in (1, 2) or not cells.size:
        raise Error(f"{name} has shape {cells.shape}. Give one row per sample, and at least one.")
    if rows is not None and len(cells) != rows:
        raise Error(f"X has {rows} rows but {name} has {len(cells)}. Give one per row of X.")
    cells = cells.reshape(len(cells), -1).copy()
    _refuse_cells(~np.isfinite(cells) if finite else np.isnan(cells), cells, given, name)
    return cells


def column(given: Any, name: str, rows: int, *, finite: bool = True) -> np.ndarray:
    """Check one value per sample.

    Args:
        given, name, rows, finite: As for `table`.

    Returns:
        A new vector of floats.

    Raises:
        Error: As `table` does, or if there are several columns.
    """
    cells = table(given, name, rows, finite=finite)
    if cells.shape[1] != 1:
        raise Error(f"{name} has {cells.shape[1]} columns. Give one value per row of X.")
    return cells[:, 0]


def points(given: Any, name: str, width: int, names: Names = None, *, finite: bool = True) -> np.ndarray:
    """Check points of a known width. A vector of that width is one point; rows of images are flattened.

    Args:
        given: The argument: an array, a data frame, a Series, a dict of numbers or of columns, or a
            list of dicts.
        name: The argument's name, for messages.
        width: The number of values in a point.
        names: The names of those values, to which labels are matched.
        finite: Whether NaN and infinity are refused.

    Returns:
        A matrix of floats with a row per point, perhaps none. It may share memory with `given`.

    Raises:
        Error: If the labels match only in part, the width is wrong, or a cell is no number.
    """
    if categories_of(names) and isinstance(given, np.ndarray) and given.shape[-1] == len(columns_of(names)):
        given = dict(zip(columns_of(names), np.atleast_2d(given).T, strict=True))
    ordered = in_order(given, names, name)
    cells = _floats(ordered, name)
    if isinstance(given, Mapping):
        cells = cells.T
    shape = cells.shape
    if cells.ndim < 2:
        cells = cells.reshape((-1, 1) if width == 1 else (1, -1))
    elif cells.ndim > 2:
        cells = cells.reshape(len(cells), np.prod(shape[1:]))
    if cells.shape[1] != width:
        raise Error(
            f"{name} has shape {shape}: the model takes {width} inputs, but each row has {cells.shape[1]}. "
            f"It takes {width} values per row."
        )
    if finite:
        _refuse_cells(~np.isfinite(cells), cells, ordered, name)
    return cells


def require_counts(**counts: Any) -> None:
    """Check arguments that count something.

    Args:
        counts: The arguments, by name. None means no limit.

    Raises:
        Error: Unless each is positive and whole.
    """
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and count > 0):
            raise Error(f"{name} must be a positive whole number, not {count!r}.")


def require_sizes(**sizes: Any) -> None:
    """Check arguments that measure something.

    Args:
        sizes: The arguments, by name. None means no limit.

    Raises:
        Error: Unless each is a number from 0 up.
    """
    for name, size in sizes.items():
        if size is not None and not (isinstance(size, int | float | np.number) and size >= 0):
            raise Error(f"{name} must be a number that is not negative, not {size!r}.")


def _floats(given: Any, name: str) -> np.ndarray:
    """`given` as an array of floats. Masked entries become NaN."""
    try:
        cells = np.asarray(given)
    except ValueError:
        raise Error(f"The rows of {name} differ in length. Give the same number of values in each.") from None
    except (TypeError, RuntimeError) as error:  # such as a tensor that needs a gradient
        raise Error(f"{name} must hold numbers: {error}") from None
    if cells.dtype.kind not in "biuf":
        for index, cell in np.ndenumerate(cells):
            if not _is_number(cell):
                raise Error(
                    f"{name} holds '{cell}'{_place(index, cells, given)}, which is not a number. "
                    "Drop it or code it as numbers."
                )
    cells = cells.astype(float, copy=False)
    return np.where(given.mask, np.nan, cells) if isinstance(given, np.ma.MaskedArray) else cells


def _is_number(cell: Any) -> bool:
    try:
        float(cell.item() if isinstance(cell, np.complexfloating) else cell)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    return True


def _refuse_cells(bad: np.ndarray, cells: np.ndarray, given: Any, name: str) -> None:
    if bad.any():
        index = tuple(np.argwhere(bad)[0])
        raise Error(
            f"{name} holds {cells[index]}{_place(index, cells, given)} "
            f"({bad.any(axis=1).sum()} of {len(bad)} rows are like it). "
            "Drop or fill the rows with NaN or infinity."
        )


def _place(index: tuple[int, ...], cells: np.ndarray, given: Any) -> str:
    if cells.ndim != 2 or cells.shape[1] == 1:
        return f" in row {index[0]}" if index else ""
    label = repr(list(given.columns)[index[1]]) if hasattr(given, "columns") else index[1]
    return f" in row {index[0]}, column {label}"


def _plain(label: Any) -> str:
    return "".join(filter(str.isalnum, str(label).casefold())) or str(label)


def _listed(labels: Iterable[Any]) -> str:
    shown = [repr(label) for label in labels]
    return ", ".join(shown[:12]) + (f" and {len(shown) - 12} more" if len(shown) > 12 else "")
