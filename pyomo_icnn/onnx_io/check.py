"""Checking a reading against a runtime, so that a misreading is an error and never a model.

The test points come in three groups: around zero, around where the network's units switch, and so far
out that no offset can hide a wrong slope. For trees, they lie in random cells between the thresholds.
At each point, each output must meet

    |ours - runtime's| <= 0.001 * (range of that output over the group) + the runtime's rounding error,

so neither an offset nor the units of an input or an output loosen the test.
"""

import math
from contextlib import suppress

import numpy as np

from ..arguments import Indicator, categories_of, columns_of
from ..errors import Error
from ..network import Affine, Array, Network
from ..network.jumps import Jumps
from .runtime import Feeds, Runtime

SHARE_OF_RANGE = 1e-3
NEAR, FAR = np.array([[0.3], [1.0], [5.0]]), np.array([[1e4], [1e5], [1e6]])  # a spread for each point
ROUNDINGS_OF_RESULT, ROUNDINGS_OF_TERMS = 16, 128  # how many may add up
TREE_GROUPS = 16
LARGEST_INTEGER = 10_000  # at a test point, so that no product overflows


def check(
    network: Network, runtime: Runtime, dtypes: dict[str, np.dtype], context: Feeds, roundoff: float
) -> None:
    """Raise an Error unless the runtime gives what `network` does, up to the `roundoff` of its floats."""
    shapes = network.shapes["inputs"]
    types = [dtypes[name] for name, shape in shapes.items() for _ in range(math.prod(shape))]
    points, columns = trial_points(network, types)
    feeds = [_feeds(row, shapes, dtypes) | context for row in columns]
    mismatch = difference(network, points, runtime.run(feeds), roundoff)
    if mismatch and runtime.is_older:
        with suppress(Exception):  # the reference may lack an operator
            mismatch = difference(network, points, runtime.run_reference(feeds), roundoff)
    if mismatch:
        raise Error(f"{mismatch} Export the network in float64, or report this file.")


def trial_points(network: Network, types: list[np.dtype]) -> tuple[Array, Array]:
    """The points to test: as the network's inputs, and as columns of these types or categories."""
    points, rng = _test_points(network), np.random.default_rng(0)
    names = network.metadata.input_names or ()
    if network.has_jumps:
        points = _in_cells(network, np.tile(points[len(NEAR) : 2 * len(NEAR)], (TREE_GROUPS, 1)), rng)
    places = list(columns_of(names).values()) if categories_of(names) else np.arange(len(types))[:, None]
    kinds = np.array([dtype.name for dtype in types])
    first = np.array([at[0] for at in places])
    is_category = np.array([isinstance(names[at], Indicator) for at in first] if names else False)
    for kind in map(np.dtype, np.unique(kinds[~is_category & (kinds != "object")])):
        values = points[:, at := first[~is_category & (kinds == kind.name)]]
        if kind.kind in "iu" and not network.has_jumps:
            values = values.clip(-LARGEST_INTEGER, LARGEST_INTEGER)
        if kind.kind in "iu":
            values = values.clip(np.iinfo(kind.name).min, np.iinfo(kind.name).max)
        points[:, at] = (values > 0 if kind.kind == "b" else values).astype(kind)
    columns = points[:, first].astype(object if is_category.any() else float)
    for column in np.flatnonzero(is_category):
        chosen = np.resize(rng.permutation(places[column]), len(points))
        points[:, places[column]] = chosen[:, None] == places[column]
        columns[:, column] = [getattr(names[place], "category") for place in chosen]  # noqa: B009
    if network.has_jumps:  # a whole number can lie within rounding of a scaled threshold
        is_clear = _is_clear(network, points)
        kept = np.resize(np.flatnonzero(is_clear), len(points)) if is_clear.any() else slice(None)
        return points[kept], columns[kept]
    return points, columns


def _in_cells(network: Network, points: Array, rng: np.random.Generator) -> Array:
    """The points, with each input that trees split moved to the middle of a random cell."""
    everywhere = np.full(network.n_inputs, np.inf)
    thresholds = Jumps(network, -everywhere, everywhere).thresholds
    for index in np.unique(thresholds.feature):
        own = thresholds[(thresholds.feature == index) & (abs(thresholds.boundary) < 1e30)]
        if len(own):
            ends = np.concatenate([own.place[:1] - own.span[0], own.place, own.place[-1:] + own.span[0]])
            points[:, index] = rng.choice(ends[:-1] / 2 + ends[1:] / 2, len(points))
    return points


def _is_clear(network: Network, points: Array) -> Array:
    """Which points lie on a known side of every threshold."""
    thresholds = Jumps(network, points.min(axis=0) - 1, points.max(axis=0) + 1).thresholds
    doubtful = thresholds[thresholds.is_doubtful]
    return np.array([(abs(x[doubtful.feature] - doubtful.place) > doubtful.doubt).all() for x in points])


def _test_points(network: Network) -> Array:
    if network.metadata.lower is None:
        weights = network.input_weights
        width = 1 / np.where(weights > 0, weights, 1.0)
        centre = _switching_point(network, width)
    else:
        lower, upper = network.domain
        centre, width = (lower + upper) / 2, (upper - lower) / 2
    plain, near, far = np.random.default_rng(0).uniform(-1, 1, (3, len(NEAR), network.n_inputs))
    groups = [NEAR * plain, centre + NEAR * near * width, centre + FAR * far * width]
    if network.is_smooth.any():  # logarithms and roots need positive numbers
        groups += [NEAR * abs(plain), centre + NEAR * abs(near) * width]
    return np.vstack(groups)


def _switching_point(network: Network, width: Array) -> Array:
    """Where the first layer's pre-activations are nearest to zero. Far from there, a Sigmoid is flat."""
    first = network.layers[0].pre_activation if network.layers else network.output
    if abs(first.bias).max() <= NEAR.max():
        return np.zeros(network.n_inputs)
    from scipy.sparse.linalg import lsqr  # slow to import

    scaled = first.matrix(network.n_inputs) * width
    return width * lsqr(scaled, -first.bias, atol=1e-12, btol=1e-12, iter_lim=50)[0]


def _feeds(row: Array, shapes: dict[str, tuple[int, ...]], dtypes: dict[str, np.dtype]) -> Feeds:
    """A row of columns as the graph's inputs, each of its shape and type."""
    parts = np.split(row, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {
        name: part.astype(dtypes[name]).reshape(shapes[name])
        for name, part in zip(shapes, parts, strict=True)
    }


def difference(
    network: Network, points: Array, expected: Array, roundoff: float, source: str = "onnxruntime"
) -> str | None:
    """How the network differs from what is expected, if it does."""
    ours = network(points)
    if ours.shape != expected.shape:
        return f"We read {ours.shape[1]} outputs, but {source} gives {expected.shape[1]}."
    comparable = np.isfinite(expected)
    if network.is_smooth.any():  # one unit that is undefined, or that overflows, spoils the whole point
        ours = np.where(np.isfinite(ours), ours, np.nan)
        comparable &= ~np.isnan(ours)
    groups = ours.reshape(-1, len(NEAR), ours.shape[1])
    ranges = (np.fmax.reduce(groups, axis=1) - np.fmin.reduce(groups, axis=1)).repeat(len(NEAR), axis=0)
    tolerance = SHARE_OF_RANGE * ranges + ROUNDINGS_OF_RESULT * roundoff * abs(ours)
    error = abs(ours - expected)
    if not (error <= tolerance).all():
        with np.errstate(all="ignore"):
            tolerance += np.nan_to_num(_rounding_error(network, points, roundoff))
    wrong = ~(error <= tolerance) & comparable
    if not wrong.any() and comparable.any():
        return None
    row, column = np.unravel_index(wrong.argmax(), wrong.shape)
    return (
        f"Our reading gives {ours[row, column]:.9g} for output {column} at a test point, but {source} "
        f"gives {expected[row, column]:.9g}."
    )


def _rounded(network: Network, points: Array, share: float, seed: int) -> Array:
    """The logits if every term and unit is off by up to a share of its size."""
    rng, values = np.random.default_rng(seed), [points]

    def blurred(exact: Array, sizes: Array) -> Array:
        return exact + share * sizes * rng.uniform(-1, 1, exact.shape)

    for layer in network.batched:
        terms = [(-abs(group), abs(group)) for group in values]
        arguments = (
            blurred(rows(values), np.abs(rows.interval(terms)).max(axis=0)) for rows in layer.arguments
        )
        units = layer.operation.forward(*arguments)[0]
        values.append(blurred(units, abs(units) + layer.operation.is_smooth))
    return network.batched_output(values)


def _rounding_error(network: Network, points: Array, roundoff: float) -> Array:
    """How far the outputs move if the terms of the first and of the last two layers are rounded."""
    share = ROUNDINGS_OF_TERMS * roundoff
    signs = np.random.default_rng(0).uniform(-1, 1, (8, *points.shape))
    logits = network.logits(points)
    from_inputs = np.max(
        [abs(network.logits(points * (1 + share * sign)) - logits) for sign in signs], axis=0
    )

    def sizes(rows: Affine, values: Array) -> Array:
        return values[:, : rows.width] @ abs(rows.weight).T

    values = abs(np.hstack(network.forward(points)[0]))
    terms = sum(sizes(piece, values) + abs(piece.bias) for piece in network.pieces)
    is_of_trees = ~network.is_kinked & ~network.is_smooth  # their leaves are scaled to about 1
    terms = terms + is_of_trees * (1 + values[:, network.n_inputs :])
    error = from_inputs + share * sizes(network.output, np.hstack([abs(points), terms]))
    if network.is_smooth.any():
        error += np.fmax.reduce([abs(_rounded(network, points, share, seed) - logits) for seed in range(8)])
    error[:, ~network.output.varies] = share * abs(network.output.bias).max()  # sums of constants alone
    if network.head is None:
        return error
    error += ROUNDINGS_OF_RESULT * roundoff * abs(logits)
    return (error.max(axis=1, keepdims=True) + share) * abs(network.head.output.weight).sum(axis=1)
