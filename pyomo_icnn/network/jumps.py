"""Where a network with trees jumps, along each of its inputs."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .affine import Affine, Array
from .network import Network
from .trees import Ensemble, Thresholds, Trees
from .trees.thresholds import GAP, LOOSE

CLEAR = 0.75  # of a threshold's doubt, which is twice what rounding needs


class Forest(NamedTuple):
    """One use of an ensemble in a network: its features over the values, and its outputs' places."""

    ensemble: Ensemble
    features: Affine
    outputs: Array


def forests(network: Network) -> Iterator[Forest]:
    """Each use of an ensemble, in the order of the layers."""
    for layer, span in zip(network.layers, network.spans, strict=True):
        if isinstance(trees := layer.operation, Trees):
            for units in np.arange(len(layer)).reshape(-1, trees.width):
                outputs, features = np.split(units, [trees.ensemble.n_outputs])
                yield Forest(trees.ensemble, layer.arguments[0][features], span.start + outputs)


class Jumps:
    """The thresholds of a network's trees inside a box, in terms of its inputs.

    Args:
        network: The network.
        lower, upper: A box, or several with a row each. An input that none of them lets move has no edges.

    Attributes:
        edges: For each input, where the cells to the left of its thresholds end, and where those to the
            right begin. What lies between the two belongs to no cell.
        thresholds, boundaries: All of them, and for each input the values above which it goes right.
        is_complete: Whether every feature that can move follows a single input.
    """

    def __init__(self, network: Network, lower: Array, upper: Array) -> None:
        n, (lower, upper) = network.n_inputs, np.atleast_2d(lower, upper)
        moves = np.append((lower < upper).any(axis=0), np.zeros(network.n_units, bool))
        for layer, span in zip(network.layers, network.spans, strict=True):
            fed = [rows.row_max(moves[rows.weight.indices]) for rows in layer.arguments]
            moves[span] = layer.across_groups(np.any(fed, axis=0))
        parts, self.is_complete = [], True
        for ensemble, features, _ in forests(network):
            column, weight = features.row_max(features.weight.indices), features.weight.sum(axis=1)
            is_plain = (np.diff(features.weight.indptr) == 1) & (column < n)
            is_moving = features.row_max(moves[features.weight.indices])
            self.is_complete &= not (is_moving & ~is_plain).any()
            moving = ensemble.thresholds[(is_moving & is_plain)[ensemble.thresholds.feature]]
            parts.append(moving.pulled_back(column, weight, features.bias))
        box = lower.min(axis=0), upper.max(axis=0)
        thresholds = Thresholds.joined(parts)[0]
        self.thresholds = thresholds = thresholds[thresholds.inside(*box)]
        starts = np.searchsorted(thresholds.feature, np.arange(1, n))
        below, above = thresholds.edges(*box)
        self.edges = list(zip(np.split(below, starts), np.split(above, starts), strict=True))
        self.boundaries = np.split(thresholds.boundary, starts)

    def split(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """For each box and input, the two edges of the middle threshold inside, or NaN if there is none."""
        below, above = np.full((2, *lower.shape), np.nan)
        for index, (boundaries, edges) in enumerate(zip(self.boundaries, self.edges, strict=True)):
            first, end = (np.searchsorted(boundaries, side[:, index]) for side in (lower, upper))
            cut = first < end
            below[cut, index], above[cut, index] = (edge[(first + end)[cut] // 2] for edge in edges)
        return np.maximum(below, lower), np.minimum(above, upper)


def clear_of_thresholds(network: Network, x: Array, lower: Array, upper: Array) -> Array:
    """A point in the same cell and box that no rounding carries over a threshold, if there is one."""
    for index in range(len(x) if network.has_jumps and np.isfinite(x).all() else 0):
        found = nearest_threshold(network, index, x[index], upper[index] - lower[index])
        if found is not None and found[0] < CLEAR:
            moved = np.where(np.arange(len(x)) == index, found[1], x).clip(lower, upper)
            x = moved if np.ptp(_sums_of_trees(network, np.array([x, moved])), axis=0).max() < 1e-12 else x
    return x


def _sums_of_trees(network: Network, X: Array) -> Array:
    return np.hstack(network.forward(X)[0])[:, np.concatenate([part.outputs for part in forests(network)])]


def nearest_threshold(network: Network, index: int, x: float, width: float) -> tuple[float, float] | None:
    """If `x` is in reach of a threshold: how many doubts inside its place it is, and the sure value there."""
    own = _thresholds(network)[index]
    if not len(own):
        return None
    k = int(abs(own.place - x).argmin())
    inward, distance = (-1.0 if own.goes_left[k] else 1.0), x - own.place[k]
    if abs(distance) > _reach(own, k, width):
        return None
    neighbour = k + int(inward)
    room = abs(own.place[neighbour] - own.place[k]) if 0 <= neighbour < len(own) else np.inf
    depth = inward * distance / own.doubt[k] if room else 0.0  # a cell of one point has no inside
    return depth, own.place[k] + inward * min(own.doubt[k], room / 2)


def sliver_widths(network: Network, X: Array, ranges: Array) -> Array:
    """For rows of inputs that have these ranges: the width of the sliver that each may lie in, or NaN."""
    found = np.full(X.shape, np.nan)
    for index, own in enumerate(_thresholds(network)):
        if len(own):
            x, halfway = X[:, index], (own.place[1:] + own.place[:-1]) / 2
            k = np.searchsorted(halfway, x)
            reach = _reach(own, k, ranges[:, index])
            found[:, index] = np.where(
                (abs(x - own.place[k]) <= reach) & (ranges[:, index] > 0), reach, np.nan
            )
    return found


def _reach(own: Thresholds, k: Array | int, width: Array | float) -> Array:
    """How far from its place a threshold's sliver may extend, for an input with a range of this width."""
    return GAP * np.minimum(width, LOOSE * own.span[k]) + abs(own.boundary[k] - own.place[k]) + own.doubt[k]


def crosses_threshold(network: Network, index: int, start: float, end: float) -> bool:
    """Whether two values of an input lie in different cells."""
    boundaries = _thresholds(network)[index].boundary
    return bool(((start > boundaries) != (end > boundaries)).any())


@lru_cache(maxsize=8)
def _thresholds(network: Network) -> list[Thresholds]:
    everywhere = np.full(network.n_inputs, np.inf)
    found = Jumps(network, -everywhere, everywhere).thresholds
    return [found[found.feature == index] for index in range(network.n_inputs)]
