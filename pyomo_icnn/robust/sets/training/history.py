"""Past scenarios: checked, split, whitened, and used to calibrate a box and a radius."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ....arguments import Names, table
from ....errors import Error
from ....learn.data import Dataset, Split
from ....learn.modules import Module
from ....learn.scaling import Whitening
from ....network import Array, Metadata
from ....onnx_io.write import Graph
from ..base import in_box
from ..names import names_of

NEIGHBOUR = 5  # a row is as isolated as this neighbour is far
REFERENCE = 2000  # the most rows among which neighbours are sought
CORE = 0.95  # the share of training rows, the least isolated, that sets the coordinates
FEWEST_TO_TRAIN = 10


@dataclass(frozen=True, eq=False)
class ScenarioHistory:
    """The distinct past scenarios, each with its context, which has no columns where there is none.

    `held` marks the rows that are kept from training, and `counts` says how often each row was given.
    """

    X: Array
    context: Array
    held: Array
    counts: Array
    coverage: float
    seed: int
    names: Names
    context_names: Names

    @classmethod
    def of(
        cls,
        X: ArrayLike,
        context: ArrayLike | None,
        coverage: float,
        holdout: float,
        outliers: float,
        seed: int,
    ) -> "ScenarioHistory":
        for name, share in (("coverage", coverage), ("holdout", holdout), ("outliers", outliers or 0.5)):
            if not (isinstance(share, float | np.floating) and 0 < share < 1):
                raise Error(f"{name} is a share: give a number between 0 and 1, not {share!r}.")
        rows = table(X, "X")
        known = rows[:, :0] if context is None else table(context, "context", len(rows))
        first, counts = _distinct(np.hstack([rows, known]))
        if len(first) < min(len(rows), FEWEST_TO_TRAIN):
            raise Error(
                f"Too few scenarios: rows that are the same count once, which leaves {len(first)}. "
                "Give more that differ."
            )
        samples = Dataset.of(rows[first], None if context is None else known[first], None, None, None, None)
        count = len(samples.X)
        held = np.ones(count, bool)
        held[Split.of(samples, np.zeros(count), holdout, seed, None).training] = False
        history = cls(
            samples.X, samples.context, held, counts, float(coverage), seed, names_of(X), names_of(context)
        )
        return history.only(least_isolated(history.X, 1 - outliers) if outliers else np.ones(count, bool))

    def only(self, chosen: Array) -> "ScenarioHistory":
        """Some of the rows, if they are enough."""
        history = replace(
            self,
            X=self.X[chosen],
            context=self.context[chosen],
            held=self.held[chosen],
            counts=self.counts[chosen],
        )
        held, needed = history.held.sum(), math.ceil(self.coverage / (1 - self.coverage) - 1e-9)
        if held < needed or len(history.training) < FEWEST_TO_TRAIN:
            raise Error(
                f"Too few scenarios: {len(history.training)} are for training and {held} are held out, but a "
                f"coverage of {self.coverage:g} takes {FEWEST_TO_TRAIN} and {needed}. Give more distinct "
                "rows, change holdout, or ask for less coverage."
            )
        if not np.ptp(history.X[history.training], axis=0).any():
            raise Error("Every scenario to train on is the same. Give scenarios that differ.")
        return history

    def without_context(self) -> "ScenarioHistory":
        return replace(self, context=self.context[:, :0], context_names=None)

    @cached_property
    def training(self) -> Array:
        return np.flatnonzero(~self.held)

    @cached_property
    def calibration(self) -> Array:
        """The rows that `radius` and `quantile` ask about: those held out, or all if `counts` differ."""
        return np.flatnonzero(self.held | (np.ptp(self.counts) > 0))

    @cached_property
    def core(self) -> Array:
        return self.training[least_isolated(self.X[self.training])]

    @cached_property
    def scaling(self) -> Whitening:
        return self.whitening(self.core)

    @cached_property
    def scaled(self) -> tuple[Array, Array]:
        return self.scaling(self.X, self.context)

    def whitening(self, focus: Array) -> Whitening:
        """Coordinates in which the training rows `focus` are round."""
        rows = self.training
        return Whitening.of(self.X[rows], self.context[rows], np.isin(rows, focus))

    def export(self, module: Module, scaling: Whitening) -> onnx.ModelProto:
        graph = Graph()
        y = module.write(graph, *scaling.write(graph))
        return graph.model(
            {"y": (y, module.n_outputs)}, Metadata(context="context" if module.n_context else None)
        )

    def context_graph(self) -> tuple[Graph, str]:
        """A graph that has only scaled the context so far."""
        graph, scaling = Graph(), self.scaling
        context = graph.node("Sub", graph.input("x", self.context.shape[1]), scaling.context_centre)
        return graph, graph.node("Mul", context, scaling.context_scale)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The training rows' range, padded until it causes at most a quarter of the misses."""
        trained, width = self.X[self.training], np.ptp(self.X, axis=0)
        lower, upper = trained.min(axis=0), trained.max(axis=0)
        beyond = np.maximum(lower - self.X[self.calibration], self.X[self.calibration] - upper) / np.where(
            width, width, 1
        )
        pad = max(0.0, self._level(beyond.max(axis=1), (3 + self.coverage) / 4)) * width
        return lower - pad, upper + pad

    def radius(self, distances: Array) -> float:
        """The conformal quantile of the calibration rows' distances. A row outside the box is a miss."""
        inside = in_box(self.X[self.calibration], *self.box)
        return self.quantile(np.where(inside, distances, np.inf))

    def quantile(self, distances: Array) -> float:
        """The conformal quantile of the calibration rows' distances."""
        return self._level(distances, self.coverage)

    def _level(self, values: Array, share: float) -> float:
        """A level that a new row's value stays under with a probability of `share` or more.

        It is the ⌈(n + 1) share⌉-th smallest value of the n distinct held-out rows, or else the largest.
        Repeats may be copies, so they add no confidence. They may also be real, so the level is raised
        until it holds that share of the rows as they were given.
        """
        held = np.sort(values[self.held[self.calibration]])
        level = held[min(math.ceil((len(held) + 1) * share - 1e-9), len(held)) - 1]
        if np.ptp(self.counts):
            level = max(level, np.quantile(values, share, weights=self.counts, method="inverted_cdf"))
        return float(level)


def _distinct(rows: Array) -> tuple[Array, Array]:
    """Where each distinct row first occurs, in order, and how often it does."""
    if len(np.unique(rows[:, 0])) == len(rows):  # the usual case, and much quicker to see
        return np.arange(len(rows)), np.ones(len(rows), int)
    _, first, counts = np.unique(rows, axis=0, return_index=True, return_counts=True)
    return np.sort(first), counts[np.argsort(first)]


def least_isolated(X: Array, share: float = CORE) -> Array:
    """Mark the share of the rows whose neighbours are nearest."""
    spread = X.std(axis=0)
    points = X / np.where(spread, spread, 1)
    reference = points[:: math.ceil(len(points) / REFERENCE)]
    isolation = KDTree(reference).query(points, [NEIGHBOUR + 1])[0][:, 0]
    return isolation <= np.quantile(isolation, share)
