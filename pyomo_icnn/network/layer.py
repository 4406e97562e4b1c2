"""The one kind of unit: the maximum of two affine pieces."""

from dataclasses import dataclass
from functools import cached_property

from .affine import Affine, Array, BatchedAffine


@dataclass(frozen=True, eq=False)
class Layer:
    """Units `max(first, slope * first + rest)`, affine in the inputs and all earlier units.

    ReLU has slope 0, leaky ReLU a slope below 1, and abs a slope of -1. Any other maximum has
    slope 0 and its second piece in `rest`; a maximum of many is a tree of these.
    """

    first: Affine
    slope: Array
    rest: Affine
    origin: Array  # per unit: the number of the node that made it, and its flat index there

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def second(self) -> Affine:
        return self.first.scaled(self.slope) + self.rest if self.slope.any() else self.rest

    @cached_property
    def gap(self) -> Affine:
        """First piece minus second. A unit is *on* where this is positive."""
        return self.first - self.second


class BatchedLayer:
    """A layer prepared for work on many points at once."""

    def __init__(self, layer: Layer, starts: Array) -> None:
        self.first = BatchedAffine(layer.first, starts)
        self.slope = layer.slope if layer.slope.any() else None
        has_rest = layer.rest.weight.nnz or layer.rest.bias.any()
        self.rest = BatchedAffine(layer.rest, starts) if has_rest else None
        self.is_relu = self.slope is None and self.rest is None

    def pieces(self, values: list[Array]) -> tuple[Array, Array | float]:
        first = self.first(values)
        second = 0.0 if self.slope is None else first * self.slope
        return first, second if self.rest is None else second + self.rest(values)

    def pull_back(self, total: Array | float, on_first: Array, into: dict[int, Array]) -> Array:
        """Pull back weights `total`, of which `on_first` goes to the first pieces, the rest to the second."""
        if self.is_relu:
            return self.first.pull_back(on_first, into)
        on_second = total - on_first
        if self.slope is not None:
            on_first = on_first + on_second * self.slope
        constant = self.first.pull_back(on_first, into)
        return constant if self.rest is None else constant + self.rest.pull_back(on_second, into)
