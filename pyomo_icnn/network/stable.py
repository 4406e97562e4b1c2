"""Removing the units that bounds have fixed to one piece."""

from dataclasses import replace

import numpy as np

from .affine import Affine
from .bounds import Bounds


def without_stable_units(bounds: Bounds) -> Bounds:
    """The bounds of a network that is equal on the box and has only the unstable units."""
    network, kept = bounds.network, bounds.unstable
    n = network.n_inputs
    first, second = network.pieces
    same = Affine.columns(np.arange(network.n_values)).scaled(np.append(np.ones(n, bool), kept))
    winners = first.scaled(bounds.on) + second.scaled(bounds.off)
    one_step = same + Affine.stack([Affine.constant(np.zeros(n)), winners])
    stable = np.append(np.zeros(n, bool), ~kept)
    position = np.cumsum(~stable) - 1

    def substituted(rows: Affine) -> Affine:
        while stable[rows.weight.indices].any():
            rows = rows.of(one_step)
        return rows.renumbered(position, n + kept.sum())

    layers = tuple(
        layer[rows].mapped(substituted)
        for layer, span in zip(network.layers, network.unit_spans, strict=True)
        if (rows := kept[span]).any()
    )
    smaller = replace(network, layers=layers, output=substituted(network.output), reread=None)
    return Bounds(smaller, bounds.lower[:n], bounds.upper[:n], (bounds.low[kept], bounds.high[kept]))
