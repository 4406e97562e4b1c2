"""How much a network's inputs and outputs vary near a point: the yardstick for errors in any units.

The size of a value is no yardstick, as an offset inflates it. Nor is its range over the inputs' box, as a
loose box does. The network's own kinks give one. For the first layer's pre-activations a = W x + b, let

    w_i = max_j |W_ji|                  the weight of input i
    s   = median_j |a_j| / max_i (|W_ji| / w_i)    how far the kinks are from x, in units of pre-activation

Input i varies by the middle one of s / w_i, 1 / w_i and the width of its box, as any one of them can be
degenerate. An output varies by its spread over probes that far from x.
"""

import numpy as np

from ..network import Array, Network

PROBES = 64


def input_variation(network: Network, x: Array, width: Array) -> Array:
    """How much each input varies near `x`, in a box of this width."""
    width = np.where(width > 0, width, np.inf)  # a constant has no scale of its own
    linear = np.minimum(width, np.maximum(abs(x), 1.0))  # for an input that meets no kink
    if not network.layers:
        return linear
    first = network.layers[0].gap
    signed = first.matrix(network.n_inputs)
    W, a = abs(signed), signed @ x + first.bias
    weight = W.max(axis=0).toarray().ravel()
    step = 1 / np.where(weight > 0, weight, 1.0)
    strength = W.multiply(step).max(axis=1).toarray().ravel()
    distance = np.median(abs(a)[strength > 0] / strength[strength > 0]) if strength.any() else 0.0
    return np.where(weight > 0, np.median([distance * step, step, width], axis=0), linear)


def output_variation(network: Network, x: Array, width: Array) -> Array:
    """How much each logit varies near `x`, in a box of this width. For a flat one, its largest weight."""
    moves = np.random.default_rng(0).uniform(-1, 1, (PROBES, len(x))) * input_variation(network, x, width)
    spread = np.ptp(network.logits(np.vstack([x, x + moves])), axis=0)
    weight = network.output.row_max(abs(network.output.weight.data))
    return np.where(spread > 0, spread, np.where(weight > 0, weight, 1.0))
