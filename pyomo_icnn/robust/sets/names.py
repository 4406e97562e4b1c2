"""The names of a scenario's or a context's entries, to which labelled arguments are matched."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...arguments import Names
from ...errors import Error


def names_of(*labelled: Any) -> Names:
    """The labels of the first data frame, Series or dict whose labels are text, or None."""
    for given in labelled:
        is_labelled = isinstance(given, Mapping) or hasattr(given, "iloc")
        if is_labelled and any(isinstance(label, str) for label in given.keys()):  # noqa: SIM118
            return checked_names(given.keys(), len(given.keys()))
    return None


def checked_names(names: Iterable[Any] | None, size: int) -> Names:
    """The names as a tuple of text. Raises `Error` unless there are `size` different ones."""
    if names is None:
        return None
    texts = tuple(map(str, names))
    if len(texts) != size or len(set(texts)) != size:
        raise Error(f"{size} entries need as many different names, but have {list(texts)}. Rename them.")
    return texts


def shared_names(parts: Iterable[Any]) -> Names:
    """The names that several sets have in common. Raises `Error` if two name their entries differently."""
    found = {part.names for part in parts} - {None}
    if len(found) > 1:
        raise Error(f"The parts name their entries differently: {sorted(found)}. Give all the same order.")
    return found.pop() if found else None


def picked(names: Names, order: Iterable[int]) -> Names:
    """The names at some positions."""
    return None if names is None else tuple(names[index] for index in order)
