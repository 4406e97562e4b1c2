"""Giving items to owners, such as columns to periods, and sorting them into a table with a row for each."""

import numpy as np

from ...network import Affine, Array


def places(sorted_labels: Array) -> Array:
    """Each entry's position among those with its label."""
    return np.arange(len(sorted_labels)) - np.searchsorted(sorted_labels, sorted_labels)


def table(owners: Array, count: int, order: Array | None = None) -> Array:
    """A row for each owner with the numbers of its items, in this order, padded with -1. No one owns -1."""
    items = np.arange(len(owners)) if order is None else order
    items = items[owners[items] >= 0]
    items = items[np.argsort(owners[items], kind="stable")]
    at = places(owners[items])
    found = np.full((count, at.max(initial=-1) + 1), -1)
    found[owners[items], at] = items
    return found


def common(labels: Array, at: Array, count: int) -> Array:
    """The label that all the entries at each place share, or -1."""
    least, most = np.full(count, np.iinfo(int).max), np.full(count, -1)
    np.minimum.at(least, at, labels)
    np.maximum.at(most, at, labels)
    return np.where(least == most, most, -1)


def spread_owners(owner: Array, body: Affine, longest: float = np.inf) -> Array:
    """Give a column an owner if the rows that tie it to just one agree on which. Longer rows have no say."""
    columns, rows = body.weight.indices, body.entry_rows
    known = owner[columns] >= 0
    of_rows = common(owner[columns[known]], rows[known], len(body))[rows]
    claims = ~known & (of_rows >= 0) & (np.diff(body.weight.indptr)[rows] <= longest)
    return np.maximum(owner, common(of_rows[claims], columns[claims], len(owner)))
