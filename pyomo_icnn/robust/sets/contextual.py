"""Sets that depend on a context, which is known when the decision is made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx.reference import ReferenceEvaluator

from ...arguments import numbers
from ...errors import Error
from ...network import Array
from ...onnx_io import load, open_reader
from .base import TOLERANCE, ScenarioSet, in_box, rows
from .convex import ConvexSet
from .saving import Saved


class ContextualSet(Saved):
    """A set for each context."""

    size: int
    n_context: int

    def at(self, context: ArrayLike) -> ScenarioSet:
        """The set for one context."""
        return self._at(numbers(context, (self.n_context,), "context", repeat=False))

    def contains(self, X: ArrayLike, context: ArrayLike) -> Any:
        """Whether each scenario is in the set of its context. One context may serve all rows."""
        points, given = rows(X, "X", self.size), rows(context, "context", self.n_context)
        if len(given) not in (1, len(points)):
            raise Error(f"X has {len(points)} rows but context has {len(given)}. Give one, or one per row.")
        inside = self._contains(points, np.broadcast_to(given, (len(points), self.n_context)))
        return bool(inside[0]) if np.ndim(X) < 2 and len(points) == 1 else inside

    def worst_case(self, direction: ArrayLike) -> Any:
        raise Error("A contextual set has a worst case only for a given context. Use its at(context).")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size} dimensions, {self.n_context} context values)"

    def _at(self, context: Array) -> ScenarioSet:
        raise NotImplementedError

    def _contains(self, points: Array, context: Array) -> Array:
        raise NotImplementedError


class ClusteredSets(ContextualSet):
    """A context gets the one of `parts` for which the network `selector` gives the largest output."""

    def __init__(self, selector: Any, parts: Sequence[ScenarioSet]) -> None:
        self.selector, self.parts = load(selector), list(parts)
        if len(self.parts) != self.selector.n_outputs or len({part.size for part in self.parts}) != 1:
            raise Error(f"Give {self.selector.n_outputs} sets of one size, one per output of the selector.")
        self.size, self.n_context = self.parts[0].size, self.selector.n_inputs

    def cluster(self, context: ArrayLike) -> Array:
        """The cluster of each row."""
        return self.selector(rows(context, "context", self.n_context)).argmax(axis=1)

    def arguments(self) -> dict[str, Any]:
        return {"selector": self.selector, "parts": self.parts}

    def _at(self, context: Array) -> ScenarioSet:
        return self.parts[self.cluster(context)[0]]

    def _contains(self, points: Array, context: Array) -> Array:
        return np.array([part.contains(points) for part in self.parts])[
            self.cluster(context), np.arange(len(points))
        ]


class MovingSet(ContextualSet):
    """The scenarios of a box with `model(ξ, context) <= radius`, for an ONNX model that is convex in ξ.

    The model's inputs are "x" and "context", each with a row per sample.
    """

    def __init__(self, model: onnx.ModelProto, radius: float, lower: ArrayLike, upper: ArrayLike) -> None:
        self.model, self._read = model, open_reader(model)
        if set(self._read.shapes) != {"x", "context"}:
            raise Error(f"The model's inputs must be 'x' and 'context', not {list(self._read.shapes)}.")
        self.size, self.n_context = (self._read.shapes[name][-1] for name in ("x", "context"))
        self.radius = float(numbers(radius, (), "radius"))
        self.lower = numbers(lower, (self.size,), "lower")
        self.upper = numbers(upper, (self.size,), "upper")

    def arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("model", "radius", "lower", "upper")}

    def _at(self, context: Array) -> ScenarioSet:
        network = self._read(context)
        try:
            return ConvexSet(network, self.radius, self.lower, self.upper)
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
