"""Learning a feasible set from labelled points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from onnx import TensorProto
from scipy.cluster.vq import kmeans
from torch import Tensor
from torch.nn import functional

from ..errors import Error
from ..network.metadata import Metadata
from ..onnx_io.write import Graph
from .data import Samples, Split, column, table
from .learned import Learned, count_steps
from .levels import Level, inner_level, outer_level
from .loop import History
from .modules import Module, Union, make_network
from .scaling import Scaling

GAIN = 10.0  # logits must grow large to draw a sharp boundary; this saves the steps that takes
SHARP = 5.0
POWER = 0.5


@dataclass(repr=False, eq=False)
class LearnedSet(Learned):
    """The nested sets { x in the box : g(x) <= level }. Calling it gives g, one value per row."""

    units: np.ndarray | None = None
    claims: dict[str, Level] = field(default_factory=dict)

    @property
    def levels(self) -> dict[str, float]:
        return {name: claim.value for name, claim in self.claims.items()}

    @property
    def metadata(self) -> Metadata:
        return replace(super().metadata, levels=self.levels, feasible_class=0)

    def __call__(self, X: ArrayLike, context: ArrayLike | None = None) -> np.ndarray:
        return self._evaluate(X, context).max(axis=1)

    def contains(self, X: ArrayLike, level: float | str = 0, context: ArrayLike | None = None) -> np.ndarray:
        """For each row, whether it is in the box and g <= level: a number, "inner" or "outer"."""
        if isinstance(level, str):
            if level not in self.levels:
                raise Error(f"There is no level '{level}'. Give a number or one of {list(self.levels)}.")
            level = self.levels[level]
        points = self._points(X)
        return (self(points, context) <= level) & ((points >= self.lower) & (points <= self.upper)).all(
            axis=1
        )

    def _write(self, graph: Graph) -> dict[str, tuple[str, int]]:
        g, width = super()._write(graph)["y"]
        if width > 1:
            g = graph.node("ReduceMax", g, graph.node("Cast", [1], to=TensorProto.INT64))
        return {"g": (g, 1)}


def fit_set(
    X: ArrayLike,
    feasible: ArrayLike | None = None,
    *,
    violation: ArrayLike | None = None,
    objective: ArrayLike | Callable[[np.ndarray], ArrayLike] | None = None,
    weights: ArrayLike | None = None,
    context: ArrayLike | None = None,
    parts: int = 1,
    convex: bool = True,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    error_rate: float = 1e-3,
    confidence: float = 0.95,
    holdout: float = 0.2,
    hidden: Sequence[int] | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int = 256,
    rate: float = 2e-2,
    decay: float = 0.0,
    start: LearnedSet | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> LearnedSet:
    """Learn a convex set that holds the feasible rows of `X` and not the others."""
    samples = Samples.of(X, context, weights, lower, upper, names)
    rows, width = samples.X.shape
    signed = None if violation is None else table(violation, "violation", rows, infinite=True)
    labels = signed.max(axis=1) <= 0 if feasible is None else column(feasible, "feasible", rows) > 0
    split = Split.of(samples, labels, holdout, seed, start and start.split)
    training = split.training
    n_outputs = 1 if signed is None else signed.shape[1]
    if start is None:
        focus = labels[training]
        if signed is not None:
            worst = signed[training].max(axis=1)
            focus = focus | (worst <= np.sort(worst)[: 10 * width][-1])
        scaling = Scaling.whitening(samples.X[training], samples.context[training], focus)
        module: Module = make_network(
            width, samples.context.shape[1], hidden or (64, 32), n_outputs, convex, seed
        )
    else:
        module, scaling = start._resume(LearnedSet, samples, n_outputs)
    result = LearnedSet(
        module,
        scaling,
        np.full(1, GAIN),
        np.zeros(1),
        samples.lower,
        samples.upper,
        samples.names,
        split,
        History(),
    )
    share = np.where(labels, labels.mean(), 1 - labels.mean())
    targets = [np.where(labels, 1.0, -1.0)]
    if signed is not None:
        known = np.isfinite(signed) & (signed != 0)
        if start is None or start.units is None:
            result.units = np.array(
                [
                    np.median(np.abs(v[k])) if k.any() else 1.0
                    for v, k in zip(signed[training].T, known[training].T)
                ]
            )
        else:
            result.units = start.units
        targets += [np.arcsinh(np.where(known, signed, 0) / result.units * GAIN), known]

    def loss(
        outputs: Tensor, sign: Tensor, wanted: Tensor | None = None, known: Tensor | None = None
    ) -> Tensor:
        g = GAIN * outputs
        if wanted is None:
            return functional.softplus(g[:, 0] * sign)
        miss = functional.smooth_l1_loss(g.asinh(), wanted, reduction="none", beta=0.1) * known
        return miss.mean(dim=1) + functional.softplus(SHARP * g.amax(dim=1) * sign) / SHARP

    steps = count_steps(steps, epochs, len(training), batch_size, 1500)
    result._fit(
        samples,
        loss,
        targets,
        samples.weights * share**-POWER,
        device,
        steps=steps,
        batch_size=batch_size,
        rate=rate,
        decay=decay,
        seed=seed,
    )
    if len(split.test):
        g, truth = (
            result(samples.X[split.test], samples.context[split.test] if module.n_context else None),
            labels[split.test],
        )
        if not truth.all():
            result.claims["inner"] = inner_level(g[~truth], error_rate, confidence)
        if truth.any():
            result.claims["outer"] = outer_level(g[truth], error_rate, confidence)
    return result
