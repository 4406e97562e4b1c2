"""One function for each kind of set, from past scenarios to a calibrated set. Needs the 'train' extra."""

import inspect
from collections.abc import Callable
from typing import Any

from ....errors import Error
from ..contextual import ClusteredSets
from .baselines import box, budget, ellipsoid
from .clusters import clustered, k_means, nearest
from .deep import deep
from .density import convex, picnn, union
from .history import ScenarioHistory
from .joint import joint

KINDS: dict[str, Callable[..., Any]] = {
    fit.__name__: fit for fit in (convex, union, deep, box, budget, ellipsoid)
}


def cluster_then_fit(
    history: ScenarioHistory, clusters: int = 2, kind: str = "convex", **options: Any
) -> ClusteredSets:
    fit, graph = choose(KINDS, "kind", kind, options), history.context_graph()
    centroids = k_means(history.scaled[1][history.training], clusters, history.seed)
    return clustered(history, nearest(*graph, centroids), lambda _, rows: fit(rows, **options))


METHODS: dict[str, Callable[..., Any]] = {"picnn": picnn, "clusters": cluster_then_fit, "joint": joint}

__all__ = ["KINDS", "METHODS", "ScenarioHistory", "choose"]


def choose(table: dict[str, Callable[..., Any]], what: str, name: str, options: dict[str, Any]) -> Any:
    """The function of this name, once it is known to take the options."""
    if not isinstance(name, str) or name not in table:
        raise Error(f"{what} must be one of {list(table)}, not {name!r}.")
    known = list(inspect.signature(table[name]).parameters)[1:]
    if "options" not in known and (unknown := sorted(set(options) - set(known))):
        raise Error(f"The {what} '{name}' has no option {unknown[0]}. It takes {known or 'none'}.")
    return table[name]
