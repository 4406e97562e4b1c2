"""A piecewise-linear network."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import points
from ..errors import Error
from .affine import Affine, Array, BatchedAffine
from .head import Head
from .layer import BatchedLayer, Layer
from .metadata import Metadata

BATCH_ENTRIES = 1 << 22  # values held at once by batched work


@dataclass(frozen=True)
class Node:
    """Where units came from, for messages. `via` names the weights between earlier nodes and this one."""

    label: str
    via: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A piecewise-linear function of a flat input vector, optionally followed by a smooth head.

    Its *values* are the inputs followed by the units of each layer. Get one from `load`.
    """

    n_inputs: int
    layers: tuple[Layer, ...]
    output: Affine  # the logits; without a head, these are the outputs
    nodes: tuple[Node, ...]  # the last is the output's
    head: Head | None = None
    metadata: Metadata = field(default_factory=Metadata)
    shapes: dict[str, dict[str, tuple[int, ...]]] = field(default_factory=dict)  # of the graph's tensors
    reread: Callable[[Any], "Network"] | None = None  # reads the same graph under another context

    @property
    def n_logits(self) -> int:
        return len(self.output)

    @property
    def n_outputs(self) -> int:
        return self.n_logits if self.head is None else len(self.head.source)

    @property
    def n_units(self) -> int:
        return self.n_values - self.n_inputs

    @property
    def n_values(self) -> int:
        return int(self.starts[-1])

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
        """The first and the second piece of every unit."""
        none = Affine.constant([])
        firsts, seconds = [x.first for x in self.layers], [x.second for x in self.layers]
        return Affine.stack([none, *firsts]), Affine.stack([none, *seconds])

    @cached_property
    def batched(self) -> list[BatchedLayer]:
        return [BatchedLayer(layer, self.starts) for layer in self.layers]

    @cached_property
    def batched_output(self) -> BatchedAffine:
        return BatchedAffine(self.output, self.starts)

    @cached_property
    def input_weights(self) -> Array:
        """The size of the largest weight on each input."""
        largest = np.zeros(self.n_values)
        for rows in (*self.pieces, self.output):
            np.maximum.at(largest, rows.weight.indices, abs(rows.weight.data))
        return largest[: self.n_inputs]

    @cached_property
    def domain(self) -> tuple[Array, Array]:
        """The box that the network was trained on, infinite where its file does not say."""
        if self.metadata.lower is None:
            return np.full(self.n_inputs, -np.inf), np.full(self.n_inputs, np.inf)
        return np.array(self.metadata.lower), np.array(self.metadata.upper)

    def __repr__(self) -> str:
        head = f", {self.head.name} head" if self.head else ""
        return f"Network({self.n_inputs} inputs, {self.n_units} units, {self.n_outputs} outputs{head})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Network":
        return self  # immutable, so cloned models share it

    def __call__(self, X: ArrayLike) -> Array:
        """The outputs for the rows of `X`, with shape (rows, n_outputs)."""
        logits = self.logits(X)
        return logits if self.head is None else self.head(logits)

    def logits(self, X: ArrayLike) -> Array:
        """The outputs before any Sigmoid, Softmax or LogSoftmax head."""
        batches = self._batches(X, finite=False)
        return np.concatenate([self.batched_output(self.forward(rows)[0]) for rows in batches])

    def gradient(self, X: ArrayLike, weights: ArrayLike | None = None) -> Array:
        """The gradient of `weights @ logits` (by default, their sum) at each row of `X`."""
        mix = np.ones(self.n_logits) if weights is None else np.asarray(weights, dtype=float)
        if mix.shape != (self.n_logits,):
            raise Error(f"weights has shape {mix.shape}, but there are {self.n_logits} logits.")
        patterns = ((len(rows), self.forward(rows)[1]) for rows in self._batches(X))
        return np.concatenate([self.linearise(on, np.tile(mix, (n, 1)))[0] for n, on in patterns])

    def curvature(self) -> list[str]:
        """What the weights' signs prove of each logit: "affine", "convex", "concave" or "unknown"."""
        convex, concave = self.proved
        return np.array(["unknown", "convex", "concave", "affine"])[convex + 2 * concave].tolist()

    @cached_property
    def proved(self) -> tuple[Array, Array]:
        """Which logits are proved convex, and which concave."""
        is_unit = np.arange(self.n_values) >= self.n_inputs
        unproved = np.zeros(self.n_values, dtype=bool)

        def spoils(rows: Affine, sign: int) -> Array:
            columns = rows.weight.indices
            return rows.row_max(unproved[columns] | (is_unit[columns] & (sign * rows.weight.data < 0)))

        for layer, span in zip(self.layers, self.spans, strict=True):
            unproved[span] = spoils(layer.first, 1) | spoils(layer.second, 1)
        return ~spoils(self.output, 1), ~spoils(self.output, -1)

    def with_context(self, context: Any) -> "Network":
        """The same partially convex network under another context."""
        if self.reread is None:
            raise Error("This network has no context. Load it with context={input name: values} first.")
        named = isinstance(context, Mapping) or self.metadata.context is None
        return self.reread(context if named else {self.metadata.context: context})

    def with_output(self, output: Affine) -> "Network":
        """The same units under other logits, without a head."""
        return replace(self, output=output, head=None, shapes={}, reread=None)

    def forward(self, X: Array) -> tuple[list[Array], list[Array]]:
        """For each row of `X`: the values, by group, and which units are on, by layer."""
        values, on = [X], []
        for layer in self.batched:
            first, second = layer.pieces(values)
            on.append(first > second)
            values.append(np.maximum(first, second, out=first))
        return values, on

    def linearise(self, on: list[Array], weights: Array) -> tuple[Array, Array]:
        """The slopes and constants of `weights[r] @ logits` under activation pattern r."""
        terms: dict[int, Array] = {}
        constant = self.batched_output.pull_back(weights, terms)
        return self.pull_back(terms, constant, lambda index, total: total * on[index])

    def regions(self, on: Array) -> tuple[Array, Array]:
        """The gaps and the logits as affine maps of the inputs, under each row's pattern of all units.

        Both have the shape (patterns, gaps or logits, inputs + 1), with the constants last.
        """
        n, step = self.n_inputs, 2.0**20  # so long that the constants cost the slopes no digits
        values = [np.tile(step * np.eye(n + 1, n), (len(on), 1))]
        parts = []
        for layer, span in zip(self.batched, self.unit_spans, strict=True):
            first, second = layer.pieces(values)
            parts.append(first - second)
            values.append(np.where(on[:, span].repeat(n + 1, axis=0), first, second))
        maps = np.hstack([*parts, self.batched_output(values)]).reshape(len(on), n + 1, -1).swapaxes(1, 2)
        maps[:, :, :n] = (maps[:, :, :n] - maps[:, :, n:]) / step
        return maps[:, : self.n_units], maps[:, self.n_units :]

    def pattern(self, X: ArrayLike) -> Array:
        """Which units are on, for each row of `X`."""
        patterns = ([np.zeros((len(rows), 0), bool), *self.forward(rows)[1]] for rows in self._batches(X))
        return np.concatenate([*map(np.hstack, patterns)])

    def pull_back(
        self, terms: dict[int, Array], constant: Array, share: Callable[[int, Array], Array]
    ) -> tuple[Array, Array]:
        """Rewrite linear functions of the values, given by group, as functions of the inputs.

        `share(layer index, weights)` says how much of the weight on each unit goes to its first piece.
        `terms` is used up, and `constant` is updated in place.
        """
        while (group := max(terms, default=0)) > 0:
            total = terms.pop(group)
            constant += self.batched[group - 1].pull_back(total, share(group - 1, total), terms)
        return terms.get(0, np.zeros((len(constant), self.n_inputs))), constant

    def _batches(self, X: ArrayLike, *, finite: bool = True) -> Iterator[Array]:
        rows = points(X, "X", self.n_inputs, self.metadata.input_names, finite=finite)
        step = max(1, min(1024, BATCH_ENTRIES // self.n_values))
        return (rows[start : start + step] for start in range(0, max(len(rows), 1), step))
