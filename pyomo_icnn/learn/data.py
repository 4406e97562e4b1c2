"""The user's samples: checked, named, and split into rows to train on and rows to test on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import Names, column, in_order, numbers, order_by_name, points, table
from ..errors import Error

FEWEST_ROWS = 10
FEWEST_TO_HOLD_OUT = 20  # a class with fewer distinct rows is all needed for training


def named_table(
    given: Any, what: str, names: Names = None, rows: int | None = None
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """A table of samples as a matrix, and the names of its columns: `names`, or else its own labels."""
    if isinstance(names, str):
        raise Error(f"names must list one name per column, not be the text {names!r}.")
    found = labels_of(given) if names is None else tuple(map(str, names))
    if found and len(set(found)) < len(found):
        twice = next(name for name in found if found.count(name) > 1)
        raise Error(f"Two columns of {what} are named {twice!r}. Give each its own name.")
    if isinstance(given, Mapping):
        given = points(given, what, len(given), found)
    elif not hasattr(given, "iloc") or hasattr(given, "columns"):  # a Series is one column here, not a row
        given = in_order(given, found, what)
    cells = table(given, what, rows)
    if found is not None and len(found) != cells.shape[1]:
        raise Error(
            f"{what} has {cells.shape[1]} columns but there are {len(found)} names. Give one per column."
        )
    return cells, found


def labels_of(given: Any) -> tuple[str, ...] | None:
    """The column labels of a data frame, a Series, a dict of columns or a list of dicts or Series."""
    if hasattr(given, "columns"):
        return tuple(map(str, given.columns))
    if hasattr(given, "iloc"):
        return None if given.name is None else (str(given.name),)
    keyed = given[0] if isinstance(given, list | tuple) and given else given
    return tuple(map(str, keyed.keys())) if hasattr(keyed, "keys") else None


def require_same_row_order(X: Any, **others: Any) -> None:
    """Rows are paired by position, so refuse pandas objects whose row labels would pair them otherwise."""
    for name, other in others.items():
        if hasattr(X, "iloc") and hasattr(other, "iloc") and not X.index.equals(other.index):
            same_rows = len(X) == len(other) and X.index.is_unique and X.index.isin(other.index).all()
            if same_rows:
                raise Error(
                    f"X and {name} have the same row labels in another order. Give {name}.loc[X.index] to "
                    f"pair the rows by label, or {name}.to_numpy() to pair them by position."
                )


def require_seed(seed: int) -> None:
    """Refuse a seed that NumPy or torch would."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise Error(f"seed must be a whole number from 0 up, not {seed!r}.")


@dataclass(frozen=True)
class Dataset:
    """Checked inputs. `context` has no columns where there is none."""

    X: np.ndarray
    context: np.ndarray
    weights: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    names: tuple[str, ...] | None
    context_names: tuple[str, ...] | None

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        context: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        names: Names = None,
    ) -> "Dataset":
        """Check the arguments of `fit_set` that have these names."""
        require_same_row_order(X, context=context, weights=weights)
        inputs, names = named_table(X, "X", names)
        rows, width = inputs.shape
        if rows < FEWEST_ROWS:
            raise Error(f"X has {rows} rows, too few to learn from. Give at least {FEWEST_ROWS}.")
        if not np.ptp(inputs, axis=0).any():
            raise Error("Every row of X is the same. Give samples that differ.")
        share = np.ones(rows) if weights is None else column(weights, "weights", rows)
        if share.min() < 0 or not share.any():
            raise Error("weights must be zero or more, and not all zero.")
        low = inputs.min(axis=0) if lower is None else numbers(lower, (width,), "lower", names=names)
        high = inputs.max(axis=0) if upper is None else numbers(upper, (width,), "upper", names=names)
        if (low > high).any():
            raise Error(f"lower is above upper for input {np.argmax(low > high)}. Swap or widen them.")
        if context is None:
            return cls(inputs, np.empty((rows, 0)), share, low, high, names, None)
        extra, context_names = named_table(context, "context", rows=rows)
        return cls(inputs, extra, share, low, high, names, context_names)

    def ordered(self, names: tuple[str, ...] | None, context_names: tuple[str, ...] | None) -> "Dataset":
        """With the columns in the order of an earlier fit. Columns without names take on its names."""
        data = replace(self, names=self.names or names, context_names=self.context_names or context_names)
        if order := order_by_name(self.names or (), names, "X"):
            data = replace(
                data, X=self.X[:, order], lower=self.lower[order], upper=self.upper[order], names=names
            )
        if order := order_by_name(self.context_names or (), context_names, "context"):
            data = replace(data, context=self.context[:, order], context_names=context_names)
        return data

    def keys(self, groups: ArrayLike | None = None) -> np.ndarray:
        """A 64-bit hash of each row. The rows of a group all take that of its first."""
        rows = np.ascontiguousarray(np.hstack([self.X, self.context]) + 0.0)  # -0.0 is a copy of 0.0
        keys = np.frombuffer(b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows), "<u8")
        if groups is None:
            return keys
        _, first, group = np.unique(
            column(groups, "groups", len(rows)), return_index=True, return_inverse=True
        )
        return keys[first[group]]


@dataclass(frozen=True)
class Split:
    """Row numbers for each use. Held-out rows are independent: of the copies of a row, one stands for all.

    Attributes:
        training: Rows to train on, copies included.
        validation: Rows to stop early by.
        test: Rows that neither this fit nor an earlier one has seen a copy of.
        untested: Rows that are not a test row or a copy of one.
        seen: The upper halves of the keys of all rows ever trained on or stopped by.
    """

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    untested: np.ndarray
    seen: np.ndarray

    @classmethod
    def of(
        cls,
        data: Dataset,
        classes: np.ndarray,
        holdout: float,
        seed: int,
        earlier: "Split | None" = None,
        groups: ArrayLike | None = None,
    ) -> "Split":
        """A row's lot follows from its values, so copies stay together and new rows move no old one."""
        if not 0 <= holdout < 1:
            raise Error(f"holdout is the share of rows kept from training: from 0 to below 1, not {holdout}.")
        require_seed(seed)
        keys, used = data.keys(groups), data.weights > 0
        # Files keep half of each key, as a clash only costs a test row.
        halves = (keys >> np.uint64(32)).astype(np.uint32)
        seen = halves[:0] if earlier is None else earlier.seen
        lot = keys * (np.random.default_rng(seed).integers(2**64, dtype=np.uint64) | np.uint64(1)) / 2.0**64
        held, first_copy = lot < holdout, np.zeros(len(keys), bool)
        for label in np.unique(classes):
            members = np.flatnonzero(used & (classes == label))
            distinct, firsts = np.unique(keys[members], return_index=True)
            first_copy[members[firsts]] = True
            if len(distinct) < FEWEST_TO_HOLD_OUT or held[members].all():
                held &= ~np.isin(keys, distinct)  # a copy with the other label goes with them
        test = held & (lot >= holdout / 4) & ~np.isin(halves, seen)
        validation = held & (lot < holdout / 4)
        training = used & ~test & ~validation
        return cls(
            np.flatnonzero(training),
            np.flatnonzero(validation & first_copy),
            np.flatnonzero(test & first_copy),
            np.flatnonzero(~test),
            np.union1d(seen, halves[used & ~test]),
        )
