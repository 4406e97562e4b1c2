"""Reading samples from a CSV file, as spreadsheets and people write it."""

import csv
import io
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import Error

SEPARATORS = ",;\t|"
TRUTH = dict.fromkeys(("true", "yes", "t", "y", "feasible"), True) | dict.fromkeys(
    ("false", "no", "f", "n", "infeasible"), False
)


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold()


@dataclass
class Table:
    """The named columns of a file, and the line on which each row stands."""

    columns: dict[str, list[str]]
    lines: list[int]
    decimal: str

    @classmethod
    def read(cls, path: Path, key: str, encoding: str, decimal: str) -> "Table":
        """The header is the first row that names the column `key`, whichever the separator.

        Args:
            path: The file.
            key: The name of a column that it must have.
            encoding: Its text encoding.
            decimal: Its decimal mark.

        Returns:
            The table, with its cells still as text.

        Raises:
            Error: If the file cannot be read, has no such header, or has rows that do not fit the header.
        """
        try:
            text = path.read_text(encoding)
            readings = [_rows(text, separator) for separator in SEPARATORS if separator in text]
        except (OSError, UnicodeError, LookupError, csv.Error) as error:
            raise Error(
                f"Cannot read '{path}': {error}. Save it as CSV in UTF-8, or give --encoding."
            ) from error
        headed = [
            rows[start:]
            for rows in readings
            for start in [next((n for n, (_, row) in enumerate(rows) if _is_header(row, key)), None)]
            if start is not None
        ]
        if not headed:
            raise Error(
                f"No row of '{path}' names a column '{key}' beside others. The file begins "
                f"{text.strip()[:70]!r}. Check the name, and the separator: one of , ; | or tab."
            )
        (_, header), *body = max(headed, key=lambda rows: len(rows[0][1]))
        body = [(line, row) for line, row in body if row != header]
        width = len(header)
        for line, row in body:
            if any(row[width:]):
                raise Error(f"Line {line} has {len(row)} fields, but the header has {width}. Mend that line.")
            row += [""] * (width - len(row))
        columns: dict[str, list[str]] = {}
        for index, name in enumerate(header):
            cells = [row[index] for _, row in body]
            is_row_number = index == 0 and all(map(str.isdigit, cells))  # pandas writes those first
            if name and _plain(name) in map(_plain, columns):
                raise Error(f"Two columns are called '{name}'. Rename one.")
            if name:
                columns[name] = cells
            elif any(cells) and not is_row_number:
                raise Error(f"Column {index + 1} has values but no name. Name it in the header.")
        return cls(columns, [line for line, _ in body], decimal)

    def name(self, wanted: str) -> str:
        """A column's name as the file spells it. Case and spaces do not matter."""
        for name in self.columns:
            if _plain(name) == _plain(wanted):
                return name
        raise Error(f"There is no column '{wanted}'. The columns are {', '.join(self.columns)}.")

    def numbers(self, names: list[str]) -> np.ndarray:
        """A matrix with a column per name. The first cell that is no finite number is an Error."""
        values = np.array([list(map(self._number, self.columns[name])) for name in names], dtype=float).T
        for row, index in np.argwhere(~np.isfinite(values))[:1]:
            cell, other = self.columns[names[index]][row], "," if self.decimal == "." else "."
            found = f"holds '{cell}', which is not a finite number" if cell else "is empty"
            marks = f" If '{other}' marks decimals, give --decimal '{other}'; if thousands, save without it."
            hint = marks if other in cell else ""
            raise Error(
                f"Line {self.lines[row]}: column '{names[index]}' {found}.{hint} "
                f"Mend or delete the row, or leave out an input with --ignore '{names[index]}'."
            )
        return values

    def flags(self, name: str, feasible: str | None) -> np.ndarray:
        """Whether each row is feasible: its cell is `feasible` or, without that, true, yes or 1."""
        cells = [self._label(cell) for cell in self.columns[name]]
        for line, cell, text in zip(self.lines, cells, self.columns[name], strict=True):
            if not text or (feasible is None and cell not in (0, 1)):
                raise Error(
                    f"Line {line}: the label '{text}' is not 1 or 0, true or false, yes or no. "
                    "Mend it, or name the label that means feasible with --feasible."
                )
        if len(set(cells)) > 2:
            raise Error(f"Column '{name}' has {len(set(cells))} different labels. It must have two.")
        if feasible is not None and self._label(feasible) not in cells:
            raise Error(f"No row has the label '{feasible}'. The first has '{self.columns[name][0]}'.")
        return np.array([cell == self._label(feasible or "1") for cell in cells])

    def _number(self, cell: str) -> float:
        if "_" in cell or (self.decimal == "," and "." in cell):
            return math.nan
        try:
            return float(cell.replace(self.decimal, ".").replace("−", "-"))
        except ValueError:
            return math.nan

    def _label(self, cell: str) -> float | str:
        """A label in one spelling, so that 1, 1.0 and "Yes" are equal."""
        number = self._number(cell)
        return number if math.isfinite(number) else TRUTH.get(_plain(cell), _plain(cell))


def _rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The rows that are neither empty nor comments, with their line numbers."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line, row) for line, row in rows if any(row) and not row[0].startswith("# ")]


def _is_header(row: list[str], key: str) -> bool:
    return sum(map(bool, row)) > 1 and _plain(key) in map(_plain, row)
