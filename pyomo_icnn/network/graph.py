"""Layers of operations, and the passes over them that need nothing else."""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .affine import Affine, Array, BatchedAffine
from .layer import BatchedLayer, Layer
from .operations import HUGE, Operation
from .second_layer import SecondLayer


@dataclass(frozen=True)
class Node:
    """Where units came from, for messages. `via` names the weights between earlier nodes and this one."""

    label: str
    via: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class ComputationGraph:
    """The part of a `Network` that gives the logits. Its *values* are the inputs, then the units."""

    n_inputs: int
    layers: tuple[Layer, ...]
    output: Affine  # the logits; without a head, these are the outputs
    nodes: tuple[Node, ...]  # the last is the output's

    @property
    def n_logits(self) -> int:
        return len(self.output)

    @property
    def n_units(self) -> int:
        return self.n_values - self.n_inputs

    @property
    def n_values(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def widest(self) -> int:
        """The size of the largest group of values."""
        return int(np.diff(self.starts).max())

    @cached_property
    def starts(self) -> Array:
        """Where each group of values begins: the inputs, then each layer, then the end."""
        return np.cumsum([0, self.n_inputs, *map(len, self.layers)])

    @cached_property
    def spans(self) -> list[slice]:
        """Each layer's place among the values."""
        return [slice(*ends) for ends in zip(self.starts[1:-1], self.starts[2:], strict=True)]

    @cached_property
    def unit_spans(self) -> list[slice]:
        """Each layer's place among the units."""
        return [slice(span.start - self.n_inputs, span.stop - self.n_inputs) for span in self.spans]

    @cached_property
    def pieces(self) -> tuple[Affine, Affine]:
        """The first and the last piece of every unit."""
        return self._stacked(lambda layer: layer.pieces[0]), self._stacked(lambda layer: layer.pieces[-1])

    @cached_property
    def pre_activations(self) -> Affine:
        """The pre-activation of every unit."""
        return self._stacked(lambda layer: layer.pre_activation)

    @cached_property
    def is_kinked(self) -> Array:
        """Which units are piecewise linear."""
        flags = np.array([layer.operation.is_piecewise_linear for layer in self.layers], bool)
        return flags.repeat(np.diff(self.starts[1:]))

    @cached_property
    def is_smooth(self) -> Array:
        """Which units need nonlinear rows."""
        flags = np.array([layer.operation.is_smooth for layer in self.layers], bool)
        return flags.repeat(np.diff(self.starts[1:]))

    @cached_property
    def has_jumps(self) -> bool:
        """Whether it is discontinuous, as a tree is."""
        return any(layer.operation.has_jumps for layer in self.layers)

    @cached_property
    def is_piecewise_linear(self) -> bool:
        """Whether every unit before its head is a maximum."""
        return all(layer.operation.is_piecewise_linear for layer in self.layers)

    @cached_property
    def units_by_kind(self) -> list[tuple[Operation, Array]]:
        """Each kind of operation, joined over the layers, and the indices of its units."""
        kinds: dict[Hashable, list[int]] = {}
        for index, layer in enumerate(self.layers):
            kinds.setdefault(layer.operation.kind, []).append(index)
        layer_of_unit, found = np.arange(len(self.layers)).repeat(np.diff(self.starts[1:])), []
        for indices in kinds.values():
            first, *others = (self.layers[index].operation for index in indices)
            found.append((first.joined(others), np.flatnonzero(np.isin(layer_of_unit, indices))))
        return found

    @property
    def name(self) -> str:
        """Its operations, for messages."""
        return " and ".join(sorted({layer.operation.name for layer in self.layers}))

    @property
    def smooth_name(self) -> str:
        """Its smooth operations, for messages."""
        return " and ".join(sorted({x.operation.name for x in self.layers if x.operation.is_smooth}))

    @property
    def is_rising(self) -> bool:
        """Whether the signs prove that no logit falls as an input rises."""
        maps = (*self.pieces, self.output)
        positive = all((rows.weight.data > 0).all() for rows in maps)
        return positive and all(layer.operation.monotonicity > 0 for layer in self.layers)

    @cached_property
    def batched(self) -> list[BatchedLayer]:
        return [BatchedLayer(layer, self.starts) for layer in self.layers]

    @cached_property
    def second_layers(self) -> list[SecondLayer | None]:
        return [SecondLayer.of(self.layers, index, self.starts) for index in range(len(self.layers))]

    @cached_property
    def batched_output(self) -> BatchedAffine:
        return BatchedAffine(self.output, self.starts)

    @cached_property
    def outgoing_weights(self) -> Array:
        """The size of the largest weight on each value."""
        largest = np.zeros(self.n_values)
        for rows in (*self.pieces, self.output):
            np.maximum.at(largest, rows.weight.indices, abs(rows.weight.data))
        return largest

    @property
    def input_weights(self) -> Array:
        return self.outgoing_weights[: self.n_inputs]

    @cached_property
    def size_at_origin(self) -> Array:
        """The largest term, such as a bias, that each value holds when the inputs are 0."""
        sizes = np.zeros(self.n_values)
        for layer, span in zip(self.layers, self.spans, strict=True):
            sizes[span] = np.max([rows.largest_terms(sizes) for rows in layer.pieces], axis=0)
        return sizes

    @cached_property
    def gain(self) -> float:
        """No value or logit is larger than this, times the largest input or 1."""
        values = self.magnitudes(np.ones(self.n_inputs))
        return float(max(values.max(), np.abs(self.output.interval(-values, values)).max(initial=0)))

    @cached_property
    def largest_weight(self) -> float:
        return max(abs(rows.weight.data).max(initial=0) for rows in (*self.pieces, self.output))

    @cached_property
    def proved(self) -> tuple[Array, Array]:
        """Which logits are proved convex, and which concave.

        A convex operation gives a convex unit if it rises with convex pieces, falls with concave ones, or
        has affine ones. The same holds with convex and concave exchanged.
        """
        convex, concave = np.ones((2, self.n_values), dtype=bool)

        def curvature_of(rows: Affine) -> Array:
            positive, columns = rows.weight.data > 0, rows.weight.indices
            ends = convex[columns], concave[columns]
            terms = np.where(positive, *ends), np.where(positive, *ends[::-1])
            return np.array([np.bincount(rows.entry_rows[~fits], minlength=len(rows)) == 0 for fits in terms])

        for layer, span in zip(self.layers, self.spans, strict=True):
            operation, pieces = layer.operation, np.all([curvature_of(rows) for rows in layer.pieces], axis=0)
            fitting = (
                pieces[:: operation.monotonicity] if operation.monotonicity else [pieces.all(axis=0)] * 2
            )
            convex[span] = ~layer.across_groups(~fitting[0]) & (operation.curvature == "convex")
            concave[span] = ~layer.across_groups(~fitting[1]) & (operation.curvature == "concave")
        return tuple(curvature_of(self.output))

    def forward(self, X: Array) -> tuple[list[Array], list[Array]]:
        """For each row of `X`: the values, by group, and each layer's state, such as which units are on."""
        values, states = [X], []
        for layer in self.batched:
            units, state = layer.forward(values)
            values.append(units)
            states.append(state)
        return values, states

    def linearise(self, states: list[Array], weights: Array) -> tuple[Array, Array]:
        """The slopes and constants of the tangents to `weights[r] @ logits`, each in state r."""
        terms: dict[int, Array] = {}
        constant = self.batched_output.pull_back(weights, terms)

        def tangent(index: int, on_units: Array) -> Array:
            return self.layers[index].operation.tangent(states[index], on_units, constant)

        return self.pull_back(terms, constant, tangent)

    def pull_back(
        self, terms: dict[int, Array], constant: Array, slopes: Callable[[int, Array], Array]
    ) -> tuple[Array, Array]:
        """Rewrite linear functions of the values, given by group, as functions of the inputs.

        `slopes(layer index, weights on its units)` gives the weights on the layer's pre-activations.
        `terms` is used up, and `constant` is updated in place.
        """
        while (group := max(terms, default=0)) > 0:
            on_units = terms.pop(group)
            self.batched[group - 1].pull_back(on_units, slopes(group - 1, on_units), terms, constant)
        return terms.get(0, np.zeros((len(constant), self.n_inputs))), constant

    def regions(self, on: Array) -> tuple[Array, Array]:
        """The pre-activations and the logits as affine maps of the inputs, under each pattern in `on`.

        Both have the shape (patterns, units or logits, inputs + 1), with the constants last. The network
        must be piecewise linear.
        """
        n = self.n_inputs
        # Each pattern is applied to a direction along every input, and to the origin.
        values, is_point = [np.tile(np.eye(n + 1, n), (len(on), 1))], np.tile(np.arange(n + 1) == n, len(on))
        parts = []
        for layer, span in zip(self.batched, self.unit_spans, strict=True):
            arguments = [rows(values, is_point) for rows in layer.arguments]
            units, pre_activations = layer.operation.on_piece(on[:, span].repeat(n + 1, axis=0), *arguments)
            values.append(units)
            parts.append(pre_activations)
        maps = np.hstack([*parts, self.batched_output(values, is_point)])
        maps = maps.reshape(len(on), n + 1, -1).swapaxes(1, 2)
        return maps[:, : self.n_units], maps[:, self.n_units :]

    def magnitudes(self, size: Array) -> Array:
        """How large each value, or any piece of it, can be for inputs up to a size."""
        values = np.append(size, np.zeros(self.n_units))
        for layer, span in zip(self.layers, self.spans, strict=True):
            if layer.operation.is_smooth:
                values[span] = np.abs(layer.interval(-values, values)).max(axis=0).clip(max=HUGE)
            else:
                values[span] = np.abs([x.interval(-values, values) for x in layer.pieces]).max(axis=(0, 1))
        return values

    def expressions(self, inputs: Sequence[Any], functions: Any, size: float = np.inf) -> list[Any]:
        """The logits in the algebra of a modelling language, such as Pyomo's.

        `functions` is a module that holds that language's `exp` and `log`. The forms are those that do not
        overflow for pre-activations up to that `size`.
        """
        values = list(inputs)
        for layer in self.layers:
            arguments, far = layer.pre_activation.expressions(values), np.full(len(layer), size)
            units = layer.operation.expressions(arguments, functions, -far, far)
            values += map(operator.add, units, layer.linear_part.expressions(values))
        return self.output.expressions(values)

    def _stacked(self, rows_of: Callable[[Layer], Affine]) -> Affine:
        return Affine.stack([Affine.constant([]), *map(rows_of, self.layers)])
