"""Checking the user's samples, and splitting them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import numbers
from ..errors import Error

FEWEST_ROWS = 10
FEWEST_TO_HOLD_OUT = 20  # a smaller class is all needed for training


def table(values: Any, name: str, rows: int | None = None, infinite: bool = False) -> np.ndarray:
    """`values` as a float matrix with one row per sample. A vector becomes one column."""
    columns = list(getattr(values, "columns", ()))
    try:
        cells = np.asarray(values)
    except ValueError as error:
        raise Error(
            f"The rows of {name} differ in length. Give the same number of values in each."
        ) from error
    if cells.ndim not in (1, 2) or not cells.size:
        raise Error(f"{name} has shape {cells.shape}. Give one row per sample, and at least one.")
    cells = cells.reshape(len(cells), -1)
    if rows is not None and len(cells) != rows:
        raise Error(f"X has {rows} rows but {name} has {len(cells)}. Give one per row of X.")

    def place(row: int, column: int) -> str:
        label = repr(columns[column]) if columns else column
        return f"row {row}" + (f", column {label}" if cells.shape[1] > 1 else "")

    if cells.dtype.kind not in "biuf":
        for (row, column), cell in np.ndenumerate(cells):
            try:
                float(cell.item() if cells.dtype.kind == "c" else cell)
            except (TypeError, ValueError) as error:
                raise Error(
                    f"{name} holds '{cell}' in {place(row, column)}, which is not a number. "
                    "Drop that column or code it as numbers."
                ) from error
    parsed = cells.astype(float)
    bad = np.isnan(parsed) if infinite else ~np.isfinite(parsed)
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise Error(
            f"{name} holds {parsed[row, column]} in {place(row, column)} "
            f"({bad.any(axis=1).sum()} of {len(bad)} rows are like it). Drop or fill those rows."
        )
    return parsed


def column(values: Any, name: str, rows: int, infinite: bool = False) -> np.ndarray:
    parsed = table(values, name, rows, infinite)
    if parsed.shape[1] != 1:
        raise Error(f"{name} has {parsed.shape[1]} columns. Give one value per row of X.")
    return parsed[:, 0]


def as_rows(values: ArrayLike, name: str, width: int) -> np.ndarray:
    """`values` as points of a known width. A vector of that width is one point."""
    rows = table([values] if np.isscalar(values) else values, name)
    if np.ndim(values) == 1 and len(rows) == width:
        return rows.T
    if rows.shape[1] != width:
        raise Error(f"{name} has shape {np.shape(values)}, but the network takes {width} values per row.")
    return rows


@dataclass
class Samples:
    """Checked inputs. `context` has no columns where there is none."""

    X: np.ndarray
    context: np.ndarray
    weights: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    names: tuple[str, ...] | None

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        context: ArrayLike | None,
        weights: ArrayLike | None,
        lower: ArrayLike | None,
        upper: ArrayLike | None,
        names: Sequence[str] | None,
    ) -> "Samples":
        points = table(X, "X")
        rows, width = points.shape
        if rows < FEWEST_ROWS:
            raise Error(f"X has {rows} rows, too few to learn from. Give at least {FEWEST_ROWS}.")
        if not np.ptp(points, axis=0).any():
            raise Error("Every row of X is the same. Give samples that differ.")
        given = getattr(X, "columns", None) if names is None else names
        if given is not None and len(given) != width:
            raise Error(f"X has {width} columns but there are {len(given)} names. Give one per column.")
        share = np.ones(rows) if weights is None else column(weights, "weights", rows)
        if share.min() < 0 or not share.any():
            raise Error("weights must be zero or more, and not all zero.")
        low = points.min(axis=0) if lower is None else numbers(lower, (width,), "lower")
        high = points.max(axis=0) if upper is None else numbers(upper, (width,), "upper")
        if (low > high).any():
            raise Error(f"lower is above upper for input {np.argmax(low > high)}. Swap or widen them.")
        extra = np.empty((rows, 0)) if context is None else table(context, "context", rows)
        return cls(points, extra, share, low, high, None if given is None else tuple(map(str, given)))

    def keys(self) -> np.ndarray:
        """A 64-bit hash of each row."""
        rows = np.ascontiguousarray(np.hstack([self.X, self.context]))
        return np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows), "<u8")


@dataclass
class Split:
    """Row numbers to train on, to stop early by, and to test on, and the keys of all rows ever used."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    seen: np.ndarray

    @classmethod
    def of(
        cls, samples: Samples, classes: np.ndarray, holdout: float, seed: int, earlier: "Split | None"
    ) -> "Split":
        """A row's lot follows from its values, so copies stay together and new rows move no old one."""
        if not 0 <= holdout < 1:
            raise Error(f"holdout is the share of rows kept from training: from 0 to below 1, not {holdout}.")
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
            raise Error(f"seed must be a whole number from 0 up, not {seed!r}.")
        keys = samples.keys()
        seen = keys[:0] if earlier is None else earlier.seen
        lot = keys * (np.random.default_rng(seed).integers(2**64, dtype=np.uint64) | np.uint64(1)) / 2.0**64
        used = samples.weights > 0
        held = lot < holdout
        for label in np.unique(classes):
            members = used & (classes == label)
            if members.sum() < FEWEST_TO_HOLD_OUT or held[members].all():
                held[members] = False
        test = used & held & (lot >= holdout / 4) & ~np.isin(keys, seen)
        validation = used & held & (lot < holdout / 4)
        training = used & ~test & ~validation
        seen = np.union1d(seen, keys[training | validation])
        return cls(np.flatnonzero(training), np.flatnonzero(validation), np.flatnonzero(test), seen)
