"""Lists of the Vars or Params that a caller names."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..arguments import numbers
from ..blocks.inputs import flatten
from ..errors import Error
from ..network import Array


def components(given: Any, what: str, kind: str) -> list[Any]:
    """The distinct Vars or mutable Params in an indexed component, a slice or a nested sequence."""
    items = list(flatten(given, what))
    for item in items:
        owner = getattr(item, "parent_component", lambda: None)()
        if owner is None or owner.ctype.__name__ != kind or not getattr(owner, "mutable", True):
            wanted = "Params made with mutable=True" if kind == "Param" else "Vars"
            raise Error(f"{what} takes only {wanted}, but holds {item}.")
    if len(set(map(id, items))) < len(items):
        raise Error(f"Something is listed twice in {what}. List each {kind} once.")
    return items


def positions(items: list[Any], among: list[Any]) -> Array:
    """Where each item is in another list, or -1."""
    places = {id(item): place for place, item in enumerate(among)}
    return np.array([places.get(id(item), -1) for item in items], int)


def labels(items: list[Any], wanted: Iterable[Any]) -> list[Any]:
    """The indices of Vars or Params, or their full names if `wanted` has those or the indices repeat."""
    names = [item.name for item in items]
    short = [item.local_name if item.index() is None else item.index() for item in items]
    wants_full_names = not (set(names) - set(short)).isdisjoint(wanted)
    return names if wants_full_names or len(set(short)) < len(short) else short


def values_for(items: list[Any], given: Any, what: str) -> Array:
    """Numbers for some Vars. Those of a Series or a dict are matched to them by name."""
    names = [*map(str, labels(items, given.keys()))] if hasattr(given, "keys") else None
    return numbers(given, None, what, names=names).ravel()
