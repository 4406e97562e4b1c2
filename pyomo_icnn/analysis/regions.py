"""A network's linear regions: the full-dimensional sets on which one activation pattern holds."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..deadline import Deadline
from ..network import Array, Network
from ..progress import progress
from ..solver.search.node_lps import batched_simplex
from ..solver.tree import Nodes, join, select
from .query import box, per_input, piecewise_linear
from .scales import RESOLVED, Coordinates, sampled_values, term_sizes

THIN = 1e-7  # a part of a cell that is thinner than this share of the box does not count
CHUNK_ENTRIES = 1 << 22
BOXED_INPUTS = 4  # with more, a cell's bounding box settles too few units to be worth its LPs

# A batch of convex parts of the box, in coordinates in which the box is [-1, 1]. For each cell:
#   pattern           which of the units that are settled so far are on
#   walls             affine functions that are at most 0 in it, padded with zeros
#   lower, upper      a bounding box
#   pre_activations   those of the current layer, as affine functions
#   unstable          per unit of that layer: 0 once it is settled, and else how evenly it cuts the box
Cells = Nodes


@dataclass(frozen=True, eq=False, repr=False)
class Region:
    """A polyhedron on which a network is affine.

    Attributes:
        pattern: Which units are on.
        A, b: The region is where `A @ x <= b`.
        weight, bias: The logits there are `weight @ x + bias`.
    """

    pattern: Array
    A: Array
    b: Array
    weight: Array
    bias: Array

    @classmethod
    def of(cls, network: Network, pattern: Array) -> "Region":
        pre_activations, logits = (maps[0] for maps in network.regions(pattern[None]))
        rows = pre_activations * np.where(pattern, -1, 1)[:, None]
        return cls(pattern, rows[:, :-1], -rows[:, -1], logits[:, :-1], logits[:, -1])

    def __repr__(self) -> str:
        return f"a linear region with {self.pattern.sum()} of {len(self.pattern)} units on"


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """The regions that meet a box. Iterating gives each as a `Region`.

    Attributes:
        network, lower, upper: What was asked about.
        patterns: A row for each region.
        count: Their number.
        complete: False if time ran out, and there are more.
    """

    network: Network
    lower: Array
    upper: Array
    patterns: Array
    complete: bool

    @property
    def count(self) -> int:
        return len(self.patterns)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Region]:
        return (Region.of(self.network, pattern) for pattern in self.patterns)

    def __repr__(self) -> str:
        return f"{'exactly' if self.complete else 'at least'} {self.count:,} linear regions"


def region_at(network: Any, x: ArrayLike) -> Region:
    """Find the linear region that holds a point.

    Args:
        network: Anything that `load` takes.
        x: The point. Labels are matched to the inputs' names.

    Returns:
        A `Region`: the activation pattern, the polyhedron and the affine map.

    Raises:
        Error: The network is not piecewise linear, or the point does not fit it.
    """
    net = piecewise_linear(network, "region_at")
    return Region.of(net, net.pattern(per_input(net, x, "x")[None])[0])


def linear_regions(
    network: Any,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
) -> Regions:
    """Count and list the regions, by cutting the box with the units of one layer after another.

    Args:
        network: Anything that `load` takes.
        lower, upper: A finite box. By default, the one saved with the network. One number stands for all
            inputs, and labels are matched to their names.
        timelimit: Seconds. If they run out, the result holds the regions found so far.

    Returns:
        The `Regions`. Parts that are thinner than 1e-7 of the box are not counted.

    Raises:
        Error: The network is not piecewise linear, or the box does not fit it.
    """
    deadline, given = Deadline(timelimit), piecewise_linear(network, "linear_regions")
    low, high = box(given, lower, upper)
    net, ones = Coordinates.of_box(low, high).network(given, 0.0, 1.0), np.ones((1, len(low)))
    sizes = abs(sampled_values(net, -ones[0], ones[0])).max(axis=0)
    noise = (
        RESOLVED * np.sum([term_sizes(piece, sizes) for piece in net.pieces], axis=0) + np.finfo(float).tiny
    )
    chunk = max(2, CHUNK_ENTRIES // ((net.n_inputs + 1) * (net.n_values + 2 * net.n_inputs)))
    whole = {"pattern": np.zeros((1, net.n_units), bool), "walls": np.zeros((1, 0, net.n_inputs + 1))}
    stack = [(-1, whole | {"lower": -ones, "upper": ones, "unstable": np.zeros((1, 0), bool)})]
    done = [whole["pattern"][:0]]
    with progress(None, "Regions") as bar:
        while stack and deadline.left:
            layer, cells = stack.pop()
            busy = np.flatnonzero(cells["unstable"].any(axis=1))
            if len(busy) and len(cells["unstable"]) > max(3 * len(busy), chunk // 4):  # set the rest aside
                stack += [(layer, _without(cells, busy)), (layer, select(cells, busy))]
                continue
            if len(busy):
                cells = _cut(cells, net.unit_spans[layer])
            elif layer + 1 < len(net.layers):
                layer += 1
                cells = _entering(net, cells, net.unit_spans[layer], noise)
            else:
                done.append(cells["pattern"])
                bar.update(len(done[-1]))
                continue
            parts = np.array_split(
                np.arange(len(cells["unstable"])), math.ceil(len(cells["unstable"]) / chunk)
            )
            stack += [(layer, select(cells, part) if len(parts) > 1 else cells) for part in parts]
    return Regions(given, low, high, np.concatenate(done), not stack)


def _entering(net: Network, cells: Cells, span: slice, noise: Array) -> Cells:
    """Add a layer's pre-activations, each scaled to a range of 1 over the whole box unless it is noise."""
    maps = net.regions(cells["pattern"])[0][:, span]
    maps = (
        maps / (2 * abs(maps[:, :, :-1]).sum(axis=2) + 1e-6 * abs(maps[:, :, -1]) + noise[span])[:, :, None]
    )
    return _screened(cells | {"pre_activations": maps, "unstable": np.ones(maps.shape[:2])}, span)


def _screened(cells: Cells, span: slice) -> Cells:
    """Settle the units whose kinks miss a cell's bounding box.

    Over that box a pre-activation is `middle ± swing`, so its kink cuts the box if `swing > |middle|`.
    """
    maps, lower, upper = cells["pre_activations"], cells["lower"][:, :, None], cells["upper"][:, :, None]
    middle = maps[:, :, -1] + (maps[:, :, :-1] @ (upper + lower))[:, :, 0] / 2
    swing = (abs(maps[:, :, :-1]) @ (upper - lower))[:, :, 0] / 2
    unsettled, cuts = cells["unstable"] > 0, swing - abs(middle) > THIN
    cells["pattern"][:, span] |= unsettled & ~cuts & (middle > 0) & (middle + swing > THIN)
    return cells | {"unstable": unsettled * cuts * (1 - abs(middle) / np.maximum(swing, THIN))}


def _cut(cells: Cells, span: slice) -> Cells:
    """In each cell with unstable units, settle the likeliest one, or split the cell at its kink."""
    # Two LPs tell whether the unit is off somewhere in the cell, and whether it is on somewhere.
    rows = np.flatnonzero(cells["unstable"].any(axis=1))
    units = cells["unstable"][rows].argmax(axis=1)
    kinks = cells["pre_activations"][rows, units]
    outline = [cells[name][rows] for name in ("walls", "lower", "upper")]
    off, on = (_least(sign * kinks, *outline) < -THIN for sign in (1, -1))
    cells["pattern"][rows, span.start + units], cells["unstable"][rows, units] = on, 0
    rows, units, kinks = rows[on & off], units[on & off], kinks[on & off]
    if not len(rows):
        return cells

    # Where it is both, two halves take the cell's place, with the kink as a wall. The first is the off one.
    slots = cells["walls"][rows].any(axis=2).sum(axis=1)
    if (slots == cells["walls"].shape[1]).any():
        cells["walls"] = np.pad(cells["walls"], [(0, 0), (0, 1), (0, 0)])
    halves, each = select(cells, np.tile(rows, 2)), np.arange(2 * len(rows))
    halves["walls"][each, np.tile(slots, 2)] = np.concatenate([kinks, -kinks])
    halves["pattern"][each[: len(rows)], span.start + units] = False

    # Their bounding boxes shrink to fit, which settles more units without an LP.
    n = kinks.shape[1] - 1
    for axis, step in enumerate(np.eye(n, n + 1) if n <= BOXED_INPUTS else ()):
        outline = [halves[name] for name in ("walls", "lower", "upper")]
        ends = [sign * _least(np.tile(sign * step, (len(each), 1)), *outline) for sign in (1, -1)]
        halves["lower"][:, axis], halves["upper"][:, axis] = np.clip(ends, *(x[:, axis] for x in outline[1:]))
    return join([_without(cells, rows), _screened(halves, span)])


def _without(cells: Cells, rows: Array) -> Cells:
    return {name: np.delete(array, rows, axis=0) for name, array in cells.items()}


def _least(function: Array, walls: Array, lower: Array, upper: Array) -> Array:
    """A bound on an affine function over each cell."""
    planes = np.concatenate([function[:, None], walls], axis=1)
    return batched_simplex(planes[:, :, :-1], planes[:, :, -1], lower, upper)[0]


def region_bound(network: Any) -> int:
    """An upper bound on the number of regions, from the layers' widths alone.

    For a plain ReLU chain it is that of Serra, Tjandraatmadja and Ramalingam (2018): units that are off
    lower the dimension that later layers see. Skips and other units keep the dimension full.

    Args:
        network: Anything that `load` takes.

    Returns:
        The bound, for all inputs.

    Raises:
        Error: The network is not piecewise linear.
    """
    net = piecewise_linear(network, "region_bound")
    seconds = net.pieces[1]
    only_relus = not (seconds.varies.any() or seconds.bias.any())
    is_chain = only_relus and all(set(layer.arguments[0].parts) == {i} for i, layer in enumerate(net.batched))
    counts = Counter({net.n_inputs: 1})  # regions, by the dimension of their image
    for width in map(len, net.layers):
        before, counts = counts, Counter()
        for dimension, count in before.items():
            for off in range(min(dimension, width) + 1):
                counts[min(dimension, width - off) if is_chain else dimension] += count * math.comb(
                    width, off
                )
    return counts.total()
