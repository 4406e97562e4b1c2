"""k-means, and a set for each cluster of contexts."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.vq import kmeans

from ....arguments import require_counts
from ....errors import Error
from ....network import Array, Metadata, Network
from ....onnx_io import load
from ....onnx_io.write import Graph
from ..base import ScenarioSet
from ..contextual import ClusteredSets
from .history import ScenarioHistory


def k_means(points: Array, count: int, seed: int) -> Array:
    """At most `count` centroids: fewer if the points have fewer distinct values."""
    require_counts(**{"The number of parts or clusters": count})
    sample = points[:: 1 + len(points) // 5000]
    return np.unique(kmeans(sample, min(count, len(sample)), iter=10, rng=seed)[0], axis=0)


def nearest(graph: Graph, code: str, centroids: Array) -> Network:
    """The network whose largest output marks the centroid that is nearest to `code`."""
    scores = graph.linear(code, 2 * centroids, -(centroids**2).sum(axis=1))
    return load(graph.model({"y": (scores, len(centroids))}, Metadata()))


def clustered(
    history: ScenarioHistory, selector: Network, fit: Callable[[int, ScenarioHistory], ScenarioSet]
) -> ClusteredSets:
    """Each cluster is fitted and calibrated on its own rows, so each has the coverage."""
    labels, parts = selector(history.context).argmax(axis=1), []
    for index in range(selector.n_outputs):
        try:
            rows = history.without_context().only(labels == index)
        except Error as error:
            raise Error(f"In cluster {index}: {error} Fewer clusters need fewer rows.") from None
        parts.append(fit(index, rows))
    return ClusteredSets(selector, parts, context_names=history.context_names)
