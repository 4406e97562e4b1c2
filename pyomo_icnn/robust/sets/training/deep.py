"""Training deep one-class sets (Goerigk and Kurtz, 2023)."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ....arguments import require_counts
from ....errors import Error
from ....learn.loop import train
from ....learn.modules import Feed, Module, array
from ....learn.scaling import Whitening
from ....onnx_io import load
from ....onnx_io.write import Graph
from ..one_class import OneClassSet, require_norm
from .history import ScenarioHistory
from .noise import Noise, gentle_rate

OFFSET = 6.0  # the whitened data lie this far off the origin, where all the kinks meet at first
DECAY = 1e-6
BATCH = 512
STEPS = 300
SHARPNESS = 2.0
PLAIN_RATE = 1e-4  # without noise, only a short way from the start keeps a set tight


class OneClass(Module):
    """A ReLU chain whose centre is its first mean output.

    Biases would let it turn constant, so it has none, unless noise prevents that. Then the first layer has.
    """

    def __init__(self, points: Tensor, hidden: Sequence[int] | None, seed: int, noise: Noise | None) -> None:
        super().__init__()
        self.n_inputs, self.noise = points.shape[1], noise
        self.offset = OFFSET if noise is None else min(OFFSET, 0.3 * max(self.n_inputs - 1, 1))
        usual = [24] * 3 if self.n_inputs <= 3 else [self.n_inputs + 12] * 2
        widths = usual if hidden is None else np.ravel(hidden).tolist()
        require_counts(**{"The number of layers in hidden": len(widths)})
        for width in widths:
            require_counts(**{"A width in hidden": width})
        generator, self.n_outputs = torch.Generator().manual_seed(int(seed)), widths[-1]
        self.weights = nn.ParameterList(
            nn.init.orthogonal_(torch.empty(after, before), generator=generator)
            for before, after in pairwise([self.n_inputs, *widths])
        )
        with torch.no_grad():  # units start on at the data's mean, so that no direction is lost at once
            z = torch.full((self.n_inputs,), self.offset)
            if noise is None:
                self.weights[0].mul_((self.weights[0] @ z).sign()[:, None])
            z = self.weights[0] @ z
            self.bias = nn.Parameter(z.abs() - z, requires_grad=noise is not None)
            for weight in self.weights[1:-1]:
                z = weight.mul_((weight @ z.abs()).sign()[:, None]) @ z.abs()
            mean = self(points).mean(dim=0)
        self.center = torch.copysign(mean.abs().clamp(min=0.01), mean)

    def forward(self, x: Tensor) -> Tensor:
        z = (x + self.offset) @ self.weights[0].T + self.bias
        for weight in list(self.weights)[1:]:
            z = z.relu() @ weight.T
        return z

    def squared_distances(self, x: Tensor) -> Tensor:
        return (self(x) - self.center).square().sum(dim=1)

    def objective(self, size: Tensor) -> Tensor:
        """What training minimises, from a typical squared distance of the data.

        Alone, that is least for a network that ignores most directions. With noise, it counts only
        against the noise's distances, so the objective is about the share of noise in the set.
        """
        if self.noise is not None:
            ratios = size.clamp(min=1e-12) / (
                self.squared_distances(self.noise.scattered(BATCH // 2)) + 1e-12
            )
            size = torch.sigmoid(SHARPNESS * ratios.log()).mean()
        return size + DECAY / 2 * torch.stack([weight.square().sum() for weight in self.weights]).sum()

    def project(self) -> None:
        """The weights are free."""

    def write(self, graph: Graph, feed: Feed, context: str | None) -> str:
        first, *others = map(array, self.weights)
        z = feed(first, self.offset * first.sum(axis=1) + array(self.bias))
        for weight in others:
            z = graph.linear(graph.relu(z), weight)
        return z

    def calibrated(self, history: ScenarioHistory, scaling: Whitening, norm: float) -> OneClassSet:
        network, center = load(history.export(self, scaling)), array(self.center)
        radius = history.radius(
            np.linalg.norm(network(history.X[history.calibration]) - center, norm, axis=1)
        )
        region = OneClassSet(
            network, center, max(radius, 1e-300), *history.box, norm, seen=history.X, names=history.names
        )
        if region.collapsed:
            raise Error(
                "The network collapsed: it maps nearly every scenario, realistic or not, to the same "
                "point. Lower rate or steps, widen hidden, or use kind='convex'."
            )
        return region


def quantile_loss(squares: Tensor, share: float) -> Tensor:
    """Pull in the five rows just under the quantile, and push out the five just above it."""
    ordered, steps = squares.sort().values, torch.arange(1, 6)
    under, above = ((int(share * len(squares)) + s * steps).clamp(0, len(squares) - 1) for s in (-1, 1))
    return (steps * (5 * ordered[under] - ordered[above])).sum() / 60  # the weights' total


def train_on_batches(
    module: nn.Module,
    loss: Callable[[Tensor], Tensor],
    history: ScenarioHistory,
    steps: int,
    rate: float | None,
    contrast: bool,
) -> None:
    """The shared loop, for a loss that belongs to a whole batch of rows: each batch counts as one row."""
    require_counts(steps=steps)
    if rate is None:
        rate = gentle_rate(len(history.training), history.X.shape[1]) if contrast else PLAIN_RATE
    rows = np.random.default_rng(history.seed).permutation(history.training)
    batches = torch.as_tensor(rows).tensor_split(math.ceil(len(rows) / BATCH))
    train(
        module,
        lambda chosen: torch.stack([loss(batches[index]) for index in chosen]),
        np.arange(len(batches)),
        steps=steps,
        batch_size=1,
        rate=rate,
        seed=history.seed,
    )


def deep(
    history: ScenarioHistory,
    loss: str = "quantile",
    contrast: bool = True,
    norm: float | str = 2,
    hidden: Sequence[int] | None = None,
    steps: int = STEPS,
    rate: float | None = None,
) -> OneClassSet:
    if loss not in ("quantile", "mean"):
        raise Error(f"loss must be 'quantile' or 'mean', not {loss!r}.")
    order, x = require_norm(norm), torch.as_tensor(history.scaled[0], dtype=torch.float32)
    module = OneClass(
        x[history.core], hidden, history.seed, Noise(history.scaling, history.seed) if contrast else None
    )

    def batch_loss(rows: Tensor) -> Tensor:
        squares = module.squared_distances(x[rows])
        return module.objective(
            squares.mean() if loss == "mean" else quantile_loss(squares, history.coverage)
        )

    train_on_batches(module, batch_loss, history, steps, rate, contrast)
    return module.calibrated(history, history.scaling, order)
