"""A network's linear regions: the full-dimensional sets on which one activation pattern holds."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..network import Array, Bounds, Network
from ..onnx_io import load
from ..progress import progress
from ..solver import batched_simplex
from .query import Budget, box, numbers

THIN = 1e-7  # a part of a cell that is thinner than this share of the box does not count
CHUNK_ENTRIES = 1 << 20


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


class _Cells(NamedTuple):
    """Parts of the box. Each has a pattern so far, and the walls that cut it out, padded with zeros."""

    patterns: Array
    walls: Array


def linear_regions(
    network: Any,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
) -> Regions:
    """Count and list the regions, by cutting the box with one unit after another."""
    budget, net = Budget(timelimit), load(network)
    low, high = box(net, lower, upper)
    bounds = Bounds(net, low, high)
    chunk = max(1, CHUNK_ENTRIES // ((net.n_inputs + 1) * (net.n_values + 2 * net.n_inputs)))
    stack = [(0, _Cells(bounds.on[None] & (bounds.high > 0), np.zeros((1, 0, net.n_inputs + 1))))]
    done = [np.zeros((0, net.n_units), bool)]
    units = np.flatnonzero(bounds.open)
    with progress(None, "Regions") as bar:
        while stack and budget.left:
            step, cells = stack.pop()
            if step == len(units):
                done.append(cells.patterns)
                bar.update(len(cells.patterns))
                continue
            cells = _cut(net, cells, units[step], low, high)
            starts = range(0, len(cells.patterns), chunk)
            stack += [(step + 1, _Cells(*(part[at : at + chunk] for part in cells))) for at in starts]
    return Regions(net, low, high, np.concatenate(done), not stack)


def _cut(net: Network, cells: _Cells, unit: int, lower: Array, upper: Array) -> _Cells:
    gap = net.regions(cells.patterns)[0][:, unit]
    gap = gap / (abs(gap[:, :-1]) @ (upper - lower) + 1e-6 * abs(gap[:, -1]) + 1e-12)[:, None]
    ends = [np.broadcast_to(end, (len(gap), len(end))) for end in (lower, upper)]
    sides = (np.concatenate([sign * gap[:, None], cells.walls], axis=1) for sign in (1, -1))
    off, on = (batched_simplex(planes[:, :, :-1], planes[:, :, -1], *ends)[0] < -THIN for planes in sides)
    both = on & off
    patterns, walls = (
        np.concatenate([cells.patterns, cells.patterns[both]]),
        np.concatenate([cells.walls, cells.walls[both]]),
    )
    patterns[:, unit] = np.append(on, np.zeros(both.sum(), bool))
    rows = np.append(np.flatnonzero(both), len(gap) + np.arange(both.sum()))
    slots = walls[rows].any(axis=2).sum(axis=1)
    if (slots == walls.shape[1]).any():
        walls = np.pad(walls, [(0, 0), (0, 1), (0, 0)])
    walls[rows, slots] = np.concatenate([-gap[both], gap[both]])
    return _Cells(patterns, walls)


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
