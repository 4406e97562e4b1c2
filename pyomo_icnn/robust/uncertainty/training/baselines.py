"""The classical sets, calibrated as the learned ones are."""

import numpy as np

from ....network import Affine, Array, Builder, Network, Node
from ..convex import ConvexSet, Ellipsoid
from .past import Past


def calibrated(network: Network, past: Past) -> ConvexSet:
    return ConvexSet(network, past.radius(network(past.X[past.held])[:, 0]), *past.box)


def box(past: Past) -> ConvexSet:
    """No entry is more than `radius` standard deviations from its mean."""
    builder, deviations = _deviations(past)
    largest = builder.largest(deviations, np.arange(len(deviations))[None], Node("largest"))
    return calibrated(builder.finish(largest), past)


def budget(past: Past) -> ConvexSet:
    """The entries' deviations, in standard deviations, sum to at most `radius` (Bertsimas and Sim)."""
    builder, deviations = _deviations(past)
    return calibrated(builder.finish(deviations.mapped(np.ones((1, len(deviations))))), past)


def ellipsoid(past: Past) -> Ellipsoid:
    """The Mahalanobis distance is at most `radius`."""
    center, whiten, spread = past.scaling.centre, past.scaling.matrix, _spread(past)
    varies = whiten.any(axis=0)
    shape = np.diag(spread)
    scaled = whiten[:, varies] * spread[varies]
    shape[np.ix_(varies, varies)] = spread[varies, None] * np.linalg.inv(np.linalg.qr(scaled, mode="r"))
    center = np.where(spread > 0, center, past.X[0])
    return Ellipsoid(center, shape, past.quantile(Ellipsoid(center, shape, 1).distance(past.X[past.held])))


def _spread(past: Past) -> Array:
    """Standard deviations of the core, or of all rows where the core is constant; else zero."""
    core = past.X[past.core]
    return np.where(np.ptp(core, axis=0), core.std(axis=0), past.X.std(axis=0) * (np.ptp(past.X, axis=0) > 0))


def _deviations(past: Past) -> tuple[Builder, Affine]:
    builder, spread = Builder(past.X.shape[1]), _spread(past)
    centred = builder.inputs.shifted(-past.scaling.centre)[spread > 0].scaled(1 / spread[spread > 0])
    return builder, builder.leaky(centred, np.full(len(centred), -1.0), Node("deviation"))
