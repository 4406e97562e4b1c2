"""Sorting items into a dense table, with a row for each owner."""

import numpy as np

from ...network import Array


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
