"""Sets that depend on a context, which is known when the decision is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.reference import ReferenceEvaluator

from ...arguments import Names, numbers, points
from ...errors import Error
from ...network import Array
from ...onnx_io import load, open_reader
from .base import TOLERANCE, ScenarioSet, in_box, is_one
from .convex import ConvexSet
from .names import checked_names, shared_names
from .saving import Saved


class ContextualSet(Saved):
    """A set for each context.

    Attributes:
        size, n_context: The number of entries of a scenario, and of a context.
        names, context_names: The names of those entries, or None.
    """

    size: int
    n_context: int
    names: Names = None
    context_names: Names = None

    def at(self, context: ArrayLike) -> ScenarioSet:
        """The set for one context.

        Args:
            context: Its values. Labels are matched to `context_names`.

        Returns:
            An ordinary set.

        Raises:
            Error: If the context has the wrong size, or is so unusual that its set is empty.
        """
        return self._at(
            numbers(context, (self.n_context,), "context", repeat=False, names=self.context_names)
        )

    def contains(self, X: ArrayLike, context: ArrayLike) -> Any:
        """Whether each scenario is in the set of its context. One context may serve all rows.

        Args:
            X: A scenario, or one per row. Labels are matched to `names`.
            context: A context, or one per row. Labels are matched to `context_names`.

        Returns:
            A bool, or an array with one per row.

        Raises:
            Error: If the shapes do not match.
        """
        rows = points(X, "X", self.size, self.names)
        given = points(context, "context", self.n_context, self.context_names)
        if len(given) not in (1, len(rows)):
            raise Error(f"X has {len(rows)} rows but context has {len(given)}. Give one, or one per row.")
        inside = self._contains(rows, np.broadcast_to(given, (len(rows), self.n_context)))
        return bool(inside[0]) if is_one(X, rows) else inside

    def worst_case(self, direction: ArrayLike) -> Any:
        raise Error("A contextual set has a worst case only for a given context. Use its at(context).")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size} dimensions, {self.n_context} context values)"

    def _at(self, context: Array) -> ScenarioSet:
        raise NotImplementedError

    def _contains(self, points: Array, context: Array) -> Array:
        raise NotImplementedError


class ClusteredSets(ContextualSet):
    """A context gets the one of `parts` for which the network `selector` gives the largest output.

    Args:
        selector: Anything that `icnn.load` takes, from a context to a score per part.
        parts: The sets.
        context_names: The names of a context's entries. By default, the selector's.

    Raises:
        Error: Unless there is a set per output, all with the same entries.
    """

    def __init__(self, selector: Any, parts: Sequence[ScenarioSet], *, context_names: Names = None) -> None:
        self.selector, self.parts = load(selector), list(parts)
        if len(self.parts) != self.selector.n_outputs or len({part.size for part in self.parts}) != 1:
            raise Error(f"Give {self.selector.n_outputs} sets of one size, one per output of the selector.")
        self.size, self.n_context = self.parts[0].size, self.selector.n_inputs
        self.names = shared_names(self.parts)
        self.context_names = checked_names(
            context_names or self.selector.metadata.input_names, self.n_context
        )

    def cluster(self, context: ArrayLike) -> Array:
        """The cluster of each row.

        Args:
            context: A context, or one per row. Labels are matched to `context_names`.

        Returns:
            A position in `parts` per row.
        """
        return self.selector(points(context, "context", self.n_context, self.context_names)).argmax(axis=1)

    def arguments(self) -> dict[str, Any]:
        return {"selector": self.selector, "parts": self.parts, "context_names": self.context_names}

    def _at(self, context: Array) -> ScenarioSet:
        return self.parts[self.cluster(context)[0]]

    def _contains(self, points: Array, context: Array) -> Array:
        return np.array([part.contains(points) for part in self.parts])[
            self.cluster(context), np.arange(len(points))
        ]


class MovingSet(ContextualSet):
    """The scenarios of a box with `model(ξ, context) <= radius`.

    Args:
        model: An ONNX model that is convex in ξ, with the inputs "x" and "context", of a row per sample.
        radius: The largest output in the set.
        lower, upper: Finite bounds on each entry, or one number for all.
        names, context_names: The names of the entries of a scenario, and of a context.

    Raises:
        Error: If the model has other inputs, or a number is not finite.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        radius: float,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        names: Names = None,
        context_names: Names = None,
    ) -> None:
        self.model, self._read = model, open_reader(model)
        if set(self._read.shapes) != {"x", "context"}:
            raise Error(f"The model's inputs must be 'x' and 'context', not {list(self._read.shapes)}.")
        self.size, self.n_context = (self._read.shapes[name][-1] for name in ("x", "context"))
        self.names = checked_names(names, self.size)
        self.context_names = checked_names(context_names, self.n_context)
        self.radius = float(numbers(radius, (), "radius"))
        self.lower = numbers(lower, (self.size,), "lower", names=self.names)
        self.upper = numbers(upper, (self.size,), "upper", names=self.names)

    def arguments(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("model", "radius", "lower", "upper", "names", "context_names")
        }

    def _at(self, context: Array) -> ScenarioSet:
        network = self._read(context)
        try:
            return ConvexSet(network, self.radius, self.lower, self.upper, names=self.names)
        except Error as error:
            raise Error(
                f"There is no set for this context, which may be unlike all past ones: {error}"
            ) from None

    def _contains(self, points: Array, context: Array) -> Array:
        near = evaluate(self.model, points, context) <= self.radius + TOLERANCE * abs(self.radius)
        return near & in_box(points, self.lower, self.upper)


def evaluate(model: onnx.ModelProto, points: Array, context: Array) -> Array:
    """A partially convex model's output per row, with the context rounded as a `Reader` rounds it."""
    outputs: Any = ReferenceEvaluator(model).run(None, {"x": points, "context": context.astype(np.float32)})
    return outputs[0][:, 0].astype(float)
