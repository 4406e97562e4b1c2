"""The classical sets, calibrated as the learned ones are."""

import numpy as np

from ....network import Affine, Array, Builder, Network, Node
from ..convex import ConvexSet, Ellipsoid
from .history import ScenarioHistory


def calibrated(network: Network, history: ScenarioHistory) -> ConvexSet:
    return ConvexSet(
        network,
        history.radius(network(history.X[history.calibration])[:, 0]),
        *history.box,
        names=history.names,
    )


def box(history: ScenarioHistory) -> ConvexSet:
    """No entry is more than `radius` standard deviations from its mean."""
    builder, deviations = _deviations(history)
    largest = builder.largest(deviations, np.arange(len(deviations))[None], Node("largest"))
    return calibrated(builder.finish(largest), history)


def budget(history: ScenarioHistory) -> ConvexSet:
    """The entries' deviations, in standard deviations, sum to at most `radius` (Bertsimas and Sim)."""
    builder, deviations = _deviations(history)
    return calibrated(builder.finish(deviations.mapped(np.ones((1, len(deviations))))), history)


def ellipsoid(history: ScenarioHistory) -> Ellipsoid:
    """The Mahalanobis distance is at most `radius`."""
    center, whiten, spread = history.scaling.centre, history.scaling.matrix, _spread(history)
    varies = whiten.any(axis=0)
    shape = np.diag(spread)
    scaled = whiten[:, varies] * spread[varies]
    shape[np.ix_(varies, varies)] = spread[varies, None] * np.linalg.inv(np.linalg.qr(scaled, mode="r"))
    center = np.where(spread > 0, center, history.X[0])
    radius = history.quantile(Ellipsoid(center, shape, 1).distance(history.X[history.calibration]))
    return Ellipsoid(center, shape, radius, names=history.names)


def _spread(history: ScenarioHistory) -> Array:
    """Standard deviations of the core, or of all rows where the core is constant; else zero."""
    core = history.X[history.core]
    return np.where(
        np.ptp(core, axis=0), core.std(axis=0), history.X.std(axis=0) * (np.ptp(history.X, axis=0) > 0)
    )


def _deviations(history: ScenarioHistory) -> tuple[Builder, Affine]:
    builder, spread = Builder(history.X.shape[1]), _spread(history)
    centred = builder.inputs.shifted(-history.scaling.centre)[spread > 0].scaled(1 / spread[spread > 0])
    return builder, builder.leaky(centred, np.full(len(centred), -1.0), Node("deviation"))
