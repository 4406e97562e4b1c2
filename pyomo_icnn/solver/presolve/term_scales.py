"""How much the host's nonlinear terms vary, each on its own.

A network was trained on a box that means something. A term was not: its variables' bounds may be far wider
than any value of interest, and a power or an exponential makes that worse. So terms are measured over the
part of the box that seems to matter, and again around a solution if that shows the first guess to be off.
"""

import numpy as np

from ...network import Array
from ...network.operations import Exp, Log, Maximum, Power, Product
from ..problem import Group

SAMPLES = 16
BEND = 4.0  # exp, tanh and the like do what they do within this distance of 0
SCALE_FREE = (Log, Maximum, Power, Product)
LIKE_SIZES = 256.0  # terms whose variations are within this factor share their units
MAX_ZOOM = 100.0


def window(lower: Array, upper: Array, centre: Array, width: Array) -> tuple[Array, Array]:
    """The part of a box that is at most so wide, and as near to centred on a point as may be."""
    width = np.minimum(width, upper - lower)
    start = np.maximum(np.minimum(centre - width / 2, upper - width), lower)
    return start, start + width


def width_around(point: Array, variation: Array) -> Array:
    """How much columns vary near a point: by their size, but by no less than a share of `variation`, or 1."""
    return 2 * np.maximum(abs(point), np.minimum(variation / MAX_ZOOM, 1.0))


def sampled_terms(group: Group, lower: Array, upper: Array, near: Array | None) -> tuple[Array, Array, Array]:
    """The least, the median and the largest value of each term on samples from a finite box of the host."""
    low, high = group.input_box(lower, upper)
    first = group.network.layers[0].operation
    if near is None and not isinstance(first, (*SCALE_FREE, Exp)):  # its size is 1, even where it is flat
        low, high = np.full(low.shape, -BEND), np.full(low.shape, BEND)
    elif not isinstance(first, SCALE_FREE):
        centre = np.zeros(low.shape) if near is None else group.input_values(near)
        low, high = window(low, high, centre, np.full(low.shape, 2 * BEND))
    low = np.maximum(low, np.minimum(group.network.domain[0], high))
    shares = np.random.default_rng(0).uniform(size=(SAMPLES, 1, low.shape[1]))
    values = group.network.logits((low + shares * (high - low)).reshape(-1, low.shape[1])).reshape(
        SAMPLES, -1
    )
    is_finite = abs(values) < 1e150
    values, last = np.sort(np.where(is_finite, values, np.inf), axis=0), is_finite.sum(axis=0) - 1
    values[0, last < 0], last, each = 0.0, last.clip(0), np.arange(len(group))
    return values[0], values[last // 2, each], values[last, each]


def by_size(group: Group, variation: Array) -> list[Group]:
    """A group of terms, split so that those in one part vary by similar amounts."""
    sizes = np.log(variation[group.results[:, 0]]) / np.log(LIKE_SIZES)
    classes = np.floor(sizes.max() - sizes)
    if not classes.any():
        return [group]
    return [group[np.flatnonzero(classes == each)] for each in np.unique(classes)]
