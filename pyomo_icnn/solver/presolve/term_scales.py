"""How much the host's nonlinear terms vary, each on its own.

A network was trained on a box that means something. A term was not: its variables' bounds may be far wider
than any value of interest, and a power or an exponential makes that worse. So terms are measured over the
part of the box that seems to matter, and again around a solution if that shows the first guess to be off.
"""

import numpy as np

from ...backends.scaling import column_variation
from ...network import Array
from ...network.operations import Exp, Log, Maximum, Power, Product
from ...network.operations.entropy import XLogX
from ..problem import Group, HostProblem
from .elimination import eliminate

SAMPLES = 16
BEND = 4.0  # exp, tanh and the like do what they do within this distance of 0
SCALE_FREE = (Log, Maximum, Power, Product, XLogX)
LIKE_SIZES = 256.0  # terms whose variations are within this factor share their units
MAX_ZOOM = 100.0
INTEGER_STEPS = 1000.0  # the most over which a term is sampled


def window(lower: Array, upper: Array, centre: Array, width: Array) -> tuple[Array, Array]:
    """The part of a box that is at most so wide, and as near to centred on a point as may be."""
    width = np.minimum(width, upper - lower)
    start = np.maximum(np.minimum(centre - width / 2, upper - width), lower)
    return start, start + width


def width_around(point: Array, variation: Array) -> Array:
    """How much columns vary near a point: by their size, but by no less than a share of `variation`, or 1."""
    return 2 * np.maximum(abs(point), np.minimum(variation / MAX_ZOOM, 1.0))


def term_stages(
    problem: HostProblem,
    lower: Array,
    upper: Array,
    centre: Array,
    width: Array,
    near: tuple[Array, Array] | None,
) -> list[Group]:
    """The order in which to measure a problem's copies, and the unbounded columns that its equalities define.

    The other columns that feed a term are narrowed, in place, to the part of their range that seems to
    matter: as far as the rows show, or else `near` a point, given with the widths around it.
    """
    host, is_open = problem.host, np.isinf(width) & ~problem.is_result
    reduced = eliminate(problem, lower, upper, only=is_open) if is_open.any() else problem
    fed = np.concatenate([group.inputs.weight.indices for group in reduced.groups if group.is_term])
    fed = fed[~reduced.is_result[fed]]
    if near is None:
        widths = np.where(host.integer, INTEGER_STEPS, column_variation(host, width, centre, problem.cost))
    else:
        centre[fed], widths = near[0][fed], near[1]
    lower[fed], upper[fed] = window(lower[fed], upper[fed], centre[fed], widths[fed])
    width[fed] = upper[fed] - lower[fed]
    return reduced.stages


def sampled_terms(group: Group, lower: Array, upper: Array, near: Array | None) -> tuple[Array, Array, Array]:
    """The least, the median and the largest value of each term on samples from a finite box of the host."""
    low, high = group.input_box(lower, upper)
    bent = [
        layer.operation for layer in group.network.layers[:1] if not isinstance(layer.operation, SCALE_FREE)
    ]
    if bent and near is None and not isinstance(bent[0], Exp):  # its size is 1, even where it is flat
        low, high = np.full(low.shape, -BEND), np.full(low.shape, BEND)
    elif bent:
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
