"""A network as its user sees it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import numbers, points
from ..errors import Error
from .affine import Affine, Array
from .graph import ComputationGraph
from .metadata import Metadata

BATCH_ENTRIES = 1 << 22  # values held at once by batched work


@dataclass(frozen=True, eq=False, repr=False)
class Network(ComputationGraph):
    """A function of a flat input vector, optionally followed by a Sigmoid, Softmax or LogSoftmax head.

    Get one from `load`.
    """

    head: "Network | None" = None  # from the logits to the outputs
    metadata: Metadata = field(default_factory=Metadata)
    shapes: dict[str, dict[str, tuple[int, ...]]] = field(default_factory=dict)  # of the graph's tensors
    reread: Callable[[Any], "Network"] | None = None  # reads the same graph under another context
    precision: float = 2.0**-53  # the unit roundoff of the arithmetic in its file

    @property
    def n_outputs(self) -> int:
        return self.n_logits if self.head is None else self.head.n_outputs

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
        """Evaluate the network.

        Args:
            X: A point, or a row per point. Labels that are the inputs' names are matched by name.

        Returns:
            The outputs, with shape (rows, n_outputs).
        """
        logits = self.logits(X)
        return logits if self.head is None else self.head(logits)

    def logits(self, X: ArrayLike) -> Array:
        """The outputs before any Sigmoid, Softmax or LogSoftmax head.

        Args:
            X: A point, or a row per point. Labels that are the inputs' names are matched by name.

        Returns:
            An array of shape (rows, n_logits). A row is NaN where a unit is undefined, as a logarithm is
            for a negative number.

        Raises:
            Error: If the rows have the wrong width, or their labels match the names only in part.
        """
        batches = self._batches(X, finite=False)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.concatenate([self.batched_output(self.forward(rows)[0]) for rows in batches])

    def contains(self, X: ArrayLike, level: float | str = 0, context: Any = None) -> Array:
        """Test points against the set that a `FeasibleSetBlock` makes of the network.

        Args:
            X: The points, as for `logits`.
            level: A number, or the saved level "inner" or "outer".
            context: For a partially convex network, another context than its present one.

        Returns:
            For each row, whether it is in the saved box and g <= level.

        Raises:
            Error: If there is no such level, or the network is a classifier with no known feasible class.
        """
        level = self.metadata.level(level)
        network = self if context is None else self.with_context(context)
        rows, (lower, upper) = np.vstack(list(network._batches(X))), network.domain
        g = import_module(".margin", __package__).margin(network)  # that module builds on this one
        return (g.logits(rows)[:, 0] <= level) & ((lower <= rows) & (rows <= upper)).all(axis=1)

    def gradient(self, X: ArrayLike, weights: ArrayLike | None = None) -> Array:
        """The gradient of `weights @ logits`.

        Args:
            X: The points, as for `logits`.
            weights: One per logit. By default, the logits are summed.

        Returns:
            An array of shape (rows, n_inputs), with the inputs in the network's order.

        Raises:
            Error: If `X` or `weights` has the wrong shape, or holds NaN or infinity.
        """
        mix = np.ones(self.n_logits) if weights is None else numbers(weights, None, "weights")
        if mix.shape != (self.n_logits,):
            raise Error(f"weights has shape {mix.shape}, but there are {self.n_logits} logits.")
        batches = ((len(rows), self.forward(rows)[1]) for rows in self._batches(X))
        return np.concatenate([self.linearise(states, np.tile(mix, (n, 1)))[0] for n, states in batches])

    def curvature(self) -> list[str]:
        """What the weights' signs prove of each logit.

        Returns:
            For each logit, "affine", "convex", "concave" or "unknown".
        """
        convex, concave = self.proved
        return np.array(["unknown", "convex", "concave", "affine"])[convex + 2 * concave].tolist()

    def with_context(self, context: Any) -> "Network":
        """The same partially convex network under another context.

        Args:
            context: As for `load`.

        Returns:
            A new network.

        Raises:
            Error: If the network has no context, or the values do not fit it.
        """
        if self.reread is None:
            raise Error("This network has no context. Load it with context={input name: values} first.")
        named = isinstance(context, Mapping) or self.metadata.context is None
        return self.reread(context if named else {self.metadata.context: context})

    def with_output(self, output: Affine) -> "Network":
        """The same units under other logits, without a head."""
        return replace(self, output=output, head=None, shapes={}, reread=None)

    def pattern(self, X: ArrayLike) -> Array:
        """Which units are on, that is, have a positive pre-activation.

        Args:
            X: The points, as for `logits`.

        Returns:
            Truth values, with shape (rows, n_units).
        """
        states = ([np.zeros((len(rows), 0), bool), *self.forward(rows)[1]] for rows in self._batches(X))
        return np.concatenate([*map(np.hstack, states)]) > 0

    def describe_inputs(self) -> str:
        """How many inputs it takes, and from which inputs of its graph, for messages."""
        shapes = self.shapes.get("inputs", {})
        if len(shapes) < 2:
            return f"{self.n_inputs} inputs"
        listed = ", ".join(f"'{name}' {list(shape)}" for name, shape in shapes.items())
        return f"{self.n_inputs} inputs ({listed}; give those that are fixed as context={{name: values}})"

    def _batches(self, X: ArrayLike, *, finite: bool = True) -> Iterator[Array]:
        try:
            rows = points(X, "X", self.n_inputs, self.metadata.input_names, finite=finite)
        except Error as error:
            if len(self.shapes.get("inputs", ())) < 2:
                raise
            raise Error(f"{error} The network takes {self.describe_inputs()}.") from None
        step = max(1, min(1024, BATCH_ENTRIES // self.n_values))
        return (rows[start : start + step] for start in range(0, max(len(rows), 1), step))
