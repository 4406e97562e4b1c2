"""A network's linear regions: the full-dimensional sets on which one activation pattern holds."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import numbers
from ..deadline import Deadline
from ..network import Array, Network
from ..onnx_io import load
from ..progress import progress
from ..solver.search.node_lps import batched_simplex
from ..solver.tree import Nodes, join, select
from .query import box

THIN = 1e-7  # a part of a cell that is thinner than this share of the box does not count
CHUNK_ENTRIES = 1 << 22
BOXED_INPUTS = 4  # with more, a cell's bounding box settles too few units to be worth its LPs

# Parts of the box. Each has a pattern so far, a bounding box, and its walls, padded with zeros.
Cells = Nodes


@dataclass(frozen=True, eq=False, repr=False)
class Region:
    """Where `A @ x <= b`, the units in `pattern` are on and the logits are `weight @ x + bias`."""

    pattern: Array
    A: Array
    b: Array
    weight: Array
    bias: Array

    @classmethod
    def of(cls, network: Network, pattern: Array) -> "Region":
        gaps, logits = (maps[0] for maps in network.regions(pattern[None]))
        rows = gaps * np.where(pattern, -1, 1)[:, None]
        return cls(pattern, rows[:, :-1], -rows[:, -1], logits[:, :-1], logits[:, -1])

    def __repr__(self) -> str:
        return f"a linear region with {self.pattern.sum()} of {len(self.pattern)} units on"


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """The regions that meet a box, as a sequence. If not `complete`, time ran out and there are more."""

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
    """The activation pattern, polyhedron and affine map at a point."""
    net = load(network)
    return Region.of(net, net.pattern(numbers(x, (1, net.n_inputs), "x"))[0])


def linear_regions(
    network: Any,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
) -> Regions:
    """Count and list the regions, by cutting the box with the units of one layer after another."""
    deadline, net = Deadline(timelimit), load(network)
    low, high = box(net, lower, upper)
    chunk = max(2, CHUNK_ENTRIES // ((net.n_inputs + 1) * (net.n_values + 2 * net.n_inputs)))
    whole = {"pattern": np.zeros((1, net.n_units), bool), "walls": np.zeros((1, 0, net.n_inputs + 1))}
    stack = [(-1, whole | {"lower": low[None], "upper": high[None], "open": np.zeros((1, 0), bool)})]
    done = [whole["pattern"][:0]]
    with progress(None, "Regions") as bar:
        while stack and deadline.left:
            layer, cells = stack.pop()
            busy = np.flatnonzero(cells["open"].any(axis=1))
            if len(busy) and len(cells["open"]) > max(3 * len(busy), chunk // 4):  # leave the others in peace
                stack += [(layer, _without(cells, busy)), (layer, select(cells, busy))]
                continue
            if len(busy):
                cells = _cut(cells, net.unit_spans[layer])
            elif layer + 1 < len(net.layers):
                layer += 1
                cells = _entering(net, cells, net.unit_spans[layer], high - low)
            else:
                done.append(cells["pattern"])
                bar.update(len(done[-1]))
                continue
            parts = np.array_split(np.arange(len(cells["open"])), math.ceil(len(cells["open"]) / chunk))
            stack += [(layer, select(cells, part) if len(parts) > 1 else cells) for part in parts]
    return Regions(net, low, high, np.concatenate(done), not stack)


def _entering(net: Network, cells: Cells, span: slice, widths: Array) -> Cells:
    """Add a layer's gaps as affine maps, each scaled to a range of 1 over the whole box."""
    gaps = net.regions(cells["pattern"])[0][:, span]
    gaps = gaps / (abs(gaps[:, :, :-1]) @ widths + 1e-6 * abs(gaps[:, :, -1]) + 1e-12)[:, :, None]
    return _screened(cells | {"gaps": gaps, "open": np.ones(gaps.shape[:2])}, span)


def _screened(cells: Cells, span: slice) -> Cells:
    """Settle the units that miss a cell's bounding box. For the rest, `open` is how evenly they cut it."""
    slopes, lower, upper = cells["gaps"][:, :, :-1], cells["lower"][:, :, None], cells["upper"][:, :, None]
    middle = cells["gaps"][:, :, -1] + (slopes @ (upper + lower))[:, :, 0] / 2
    reach = (abs(slopes) @ (upper - lower))[:, :, 0] / 2
    cuts = reach - abs(middle) > THIN
    cells["pattern"][:, span] |= (cells["open"] > 0) & ~cuts & (middle > 0) & (middle + reach > THIN)
    return cells | {"open": (cells["open"] > 0) * cuts * (1 - abs(middle) / np.maximum(reach, THIN))}


def _cut(cells: Cells, span: slice) -> Cells:
    """In each cell with open units, settle the likeliest one, or split the cell there."""
    rows = np.flatnonzero(cells["open"].any(axis=1))
    units = cells["open"][rows].argmax(axis=1)
    gaps, outline = cells["gaps"][rows, units], [cells[name][rows] for name in ("walls", "lower", "upper")]
    off, on = (_least(sign * gaps, *outline) < -THIN for sign in (1, -1))
    cells["pattern"][rows, span.start + units], cells["open"][rows, units] = on, 0
    rows, units, gaps = rows[on & off], units[on & off], gaps[on & off]
    if not len(rows):
        return cells
    slots = cells["walls"][rows].any(axis=2).sum(axis=1)
    if (slots == cells["walls"].shape[1]).any():
        cells["walls"] = np.pad(cells["walls"], [(0, 0), (0, 1), (0, 0)])
    halves, each = select(cells, np.tile(rows, 2)), np.arange(2 * len(rows))
    halves["walls"][each, np.tile(slots, 2)] = np.concatenate([gaps, -gaps])
    halves["pattern"][each[: len(rows)], span.start + units] = False
    n = gaps.shape[1] - 1
    for axis, step in enumerate(np.eye(n, n + 1) if n <= BOXED_INPUTS else ()):
        outline = [halves[name] for name in ("walls", "lower", "upper")]
        ends = (sign * _least(np.tile(sign * step, (len(each), 1)), *outline) for sign in (1, -1))
        halves["lower"][:, axis], halves["upper"][:, axis] = np.clip(
            [*ends], *(x[:, axis] for x in outline[1:])
        )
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
    """
    net = load(network)
    is_chain = all(layer.is_relu and set(layer.first.parts) == {i} for i, layer in enumerate(net.batched))
    counts = Counter({net.n_inputs: 1})  # regions, by the dimension of their image
    for width in map(len, net.layers):
        before, counts = counts, Counter()
        for dimension, count in before.items():
            for off in range(min(dimension, width) + 1):
                counts[min(dimension, width - off) if is_chain else dimension] += count * math.comb(
                    width, off
                )
    return counts.total()
