"""One function for each kind of set, from past scenarios to a calibrated set. Needs the 'train' extra."""

from collections.abc import Callable
from typing import Any

from ..contextual import ClusteredSets
from ..fitting import choose
from .baselines import box, budget, ellipsoid
from .clusters import clustered, k_means, nearest
from .deep import deep
from .density import convex, picnn, union
from .joint import joint
from .past import Past

KINDS: dict[str, Callable[..., Any]] = {
    fit.__name__: fit for fit in (convex, union, deep, box, budget, ellipsoid)
}


def cluster_then_fit(past: Past, clusters: int = 2, kind: str = "convex", **options: Any) -> ClusteredSets:
    fit, graph = choose(KINDS, "kind", kind, options), past.context_graph()
    centroids = k_means(past.scaled[1][past.training], clusters, past.seed)
    return clustered(past, nearest(*graph, centroids), lambda _, rows: fit(rows, **options))


METHODS: dict[str, Callable[..., Any]] = {"picnn": picnn, "clusters": cluster_then_fit, "joint": joint}

__all__ = ["KINDS", "METHODS", "Past"]
