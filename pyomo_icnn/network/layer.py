"""A layer: an operation applied to affine arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .affine import Affine, Array, BatchedAffine
from .operations import Interval, Operation


@dataclass(frozen=True, eq=False)
class Layer:
    """Units `operation(*arguments)`, whose arguments are affine in the inputs and all earlier units.

    Attributes:
        origin: Per unit, the number of the node that made it and its flat index there.
    """

    operation: Operation
    arguments: tuple[Affine, ...]
    origin: Array

    @classmethod
    def stack(cls, layers: Sequence["Layer"]) -> "Layer":
        """The units of several layers, whose operations are of one kind."""
        operation = layers[0].operation.joined([layer.operation for layer in layers[1:]])
        arguments = tuple(map(Affine.stack, zip(*(layer.arguments for layer in layers), strict=True)))
        return cls(operation, arguments, np.concatenate([layer.origin for layer in layers]))

    def __len__(self) -> int:
        return len(self.origin)

    def __getitem__(self, units: Array) -> "Layer":
        return Layer(self.operation[units], tuple(rows[units] for rows in self.arguments), self.origin[units])

    def mapped(self, change: Callable[..., Affine], *args: Any) -> "Layer":
        """The layer with `change(argument, *args)` in place of each argument."""
        return Layer(self.operation, tuple(change(rows, *args) for rows in self.arguments), self.origin)

    def of(self, values: Affine) -> "Layer":
        """This layer, applied to values that are themselves affine."""
        return self.mapped(Affine.of, values)

    @cached_property
    def pieces(self) -> tuple[Affine, ...]:
        return self.operation.pieces(*self.arguments)

    @cached_property
    def pre_activation(self) -> Affine:
        return self.operation.pre_activation(*self.pieces)

    @cached_property
    def linear_part(self) -> Affine:
        return self.operation.linear_part(*self.pieces)

    def interval(self, lower: Array, upper: Array) -> Interval:
        """Bounds on the units, for earlier values in a box, which may be infinite."""
        pieces = [rows.interval(lower, upper) for rows in self.pieces]
        least, most = self.operation.interval(pieces, *self.pre_activation.interval(lower, upper))
        return np.maximum(least, self.operation.least(*self.arguments)), most

    def across_groups(self, per_unit: Array) -> Array:
        """For each unit, the largest entry among the units that are computed with it."""
        width = self.operation.width
        return per_unit if width == 1 else per_unit.reshape(-1, width).max(axis=1).repeat(width)


class BatchedLayer:
    """A layer prepared for work on many points at once. Last arguments that are zero are left out."""

    def __init__(self, layer: Layer, starts: Array) -> None:
        arguments = list(layer.arguments)
        while len(arguments) > 1 and not (arguments[-1].weight.nnz or arguments[-1].bias.any()):
            arguments.pop()
        self.operation = layer.operation
        self.arguments = [BatchedAffine(rows, starts) for rows in arguments]
        self._layer, self._starts = layer, starts

    @cached_property
    def pieces(self) -> list[BatchedAffine]:
        return [self._batched(rows) for rows in self._layer.pieces]

    @cached_property
    def pre_activation(self) -> BatchedAffine:
        return self._batched(self._layer.pre_activation)

    @cached_property
    def linear_part(self) -> BatchedAffine:
        return self._batched(self._layer.linear_part)

    def _batched(self, rows: Affine) -> BatchedAffine:
        return self.arguments[0] if rows is self._layer.arguments[0] else BatchedAffine(rows, self._starts)

    def forward(self, values: list[Array]) -> tuple[Array, Array]:
        """The units and their state, from the earlier values."""
        return self.operation.forward(*[rows(values) for rows in self.arguments])

    def pull_back(
        self, on_units: Array | float, on_pre_activations: Array, into: dict[int, Array], constant: Array
    ) -> None:
        """Turn weights on the layer into weights on earlier values, added to `into` and to `constant`."""
        weights = self.operation.on_arguments(on_units, on_pre_activations)
        for rows in self.arguments:
            constant += rows.pull_back(next(weights), into)
