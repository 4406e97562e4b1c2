"""Convex sets from one class: an ICNN learns minus the log-density, whose sublevel sets are the smallest.

Training tells the scenarios from Gaussian noise of a known density (noise-contrastive estimation;
Gutmann and Hyvärinen, 2010), so a network that accepts everything is never a minimiser.
"""

import math

import numpy as np
import onnx
import torch
from scipy.cluster.vq import vq
from torch import Tensor, nn
from torch.nn.functional import softplus

from ....arguments import require_counts
from ....errors import Error
from ....learn.loop import train
from ....learn.modules import ICNN, PICNN, Feed, Module
from ....learn.scaling import Whitening
from ....network import Array
from ....onnx_io import load
from ....onnx_io.write import Graph
from ..base import in_box
from ..contextual import MovingSet, evaluate
from ..convex import ConvexSet, UnionSet
from .baselines import calibrated
from .clusters import k_means
from .history import FEWEST_TO_TRAIN, ScenarioHistory, least_isolated
from .noise import Noise, gentle_rate

REACH = 2.5  # of the first kinks, in standard deviations
STEPS = 200


class Density(Module):
    """Minus a log-density, convex in x. It starts as that of a standard Gaussian.

    With context, it is centred on a learned mean and written as its rise from there, so that every
    sublevel set from 0 up holds that mean.
    """

    def __init__(self, size: int, n_context: int, width: int | None, seed: int) -> None:
        super().__init__()
        require_counts(width=width)
        self.n_inputs, self.n_context, self.n_outputs = size, n_context, 1
        turns = math.ceil((width or max(48, min(12 * size, 512), 4 * size)) / (2 * size))
        hidden = [2 * size * turns]
        self.bowl = (
            PICNN(size, n_context, hidden, context_width=8, seed=seed) if n_context else ICNN(size, hidden)
        )
        generator = torch.Generator().manual_seed(int(seed))
        axes = torch.cat(
            [nn.init.orthogonal_(torch.empty(size, size), generator=generator) for _ in range(turns)]
        )
        # Kinks spread evenly along the axes of random frames sum to about |x|² / 2.
        kinks = REACH * (torch.arange(turns).repeat_interleave(size).repeat(2) + 0.5) / turns
        with torch.no_grad():
            self.bowl.Wx.copy_(torch.cat([axes, -axes, torch.zeros(1, size)]))
            self.bowl.b.copy_(torch.cat([-kinks, torch.zeros(1)]))
            self.bowl.Wz[0].fill_(REACH / turns)
        self.mean = ICNN(n_context, [16], size, convex=False, seed=seed) if n_context else None

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        return self.bowl(x, context)[:, 0]

    def project(self) -> None:
        self.bowl.project()

    def write(self, graph: Graph, feed: Feed, context: str | None) -> str:
        if self.mean is None or context is None:
            return self.bowl.write(graph, feed, None)
        mean = self.mean.write(graph, lambda weight, bias: graph.linear(context, weight, bias), None)
        x = graph.node("Sub", feed(np.eye(self.n_inputs), np.zeros(self.n_inputs)), mean)

        def bowl_at(point: str) -> str:
            return self.bowl.write(graph, lambda weight, bias: graph.linear(point, weight, bias), context)

        return graph.node("Sub", bowl_at(x), bowl_at(graph.node("Mul", mean, 0.0)))


def convex(
    history: ScenarioHistory, width: int | None = None, steps: int = STEPS, rate: float | None = None
) -> ConvexSet:
    return calibrated(load(_fit(history, history.training, history.scaling, width, steps, rate)), history)


def picnn(
    history: ScenarioHistory, width: int | None = None, steps: int = STEPS, rate: float | None = None
) -> MovingSet:
    model = _fit(history, history.training, history.scaling, width, steps, rate)
    radius = history.radius(
        evaluate(model, history.X[history.calibration], history.context[history.calibration])
    )
    return MovingSet(
        model, max(radius, 0.0), *history.box, names=history.names, context_names=history.context_names
    )


def union(
    history: ScenarioHistory,
    parts: int = 2,
    width: int | None = None,
    steps: int = STEPS,
    rate: float | None = None,
) -> UnionSet:
    """A density for each cluster of scenarios, cut at one level of the mixture."""
    spread = history.X[history.training].std(axis=0)
    points = history.X / np.where(spread, spread, 1)
    labels = vq(points[history.training], k_means(points[history.core], parts, history.seed))[0]
    networks, shifts = [], []
    for label in np.flatnonzero(np.bincount(labels) >= FEWEST_TO_TRAIN):
        rows = history.training[labels == label]
        scaling = history.whitening(rows[least_isolated(history.X[rows])])
        networks.append(load(_fit(history, rows, scaling, width, steps, rate)))
        varies = scaling.matrix.any(axis=0)
        stretch = np.linalg.svd(scaling.matrix[:, varies] * spread[varies], compute_uv=False)
        shifts.append(math.log(len(rows)) + np.log(stretch).sum())
    if not networks:
        raise Error(f"No part has {FEWEST_TO_TRAIN} scenarios to train on. Give more rows, or fewer parts.")
    values = np.hstack([network(history.X) for network in networks]) - shifts
    level = history.radius(values[history.calibration].min(axis=1))
    reached = np.flatnonzero(((values <= level) & in_box(history.X, *history.box)[:, None]).any(axis=0))
    return UnionSet(
        [ConvexSet(networks[k], level + shifts[k], *history.box, names=history.names) for k in reached]
    )


def _fit(
    history: ScenarioHistory,
    rows: Array,
    scaling: Whitening,
    width: int | None,
    steps: int,
    rate: float | None,
) -> onnx.ModelProto:
    require_counts(steps=steps)
    x, u = (torch.as_tensor(part, dtype=torch.float32) for part in scaling(history.X, history.context))
    size, noise = x.shape[1], Noise(scaling, history.seed)
    module = Density(size, u.shape[1], width, history.seed)
    if (mean := module.mean) is not None:
        _fit_mean(mean, x, u, rows, history.seed)
        x = x - mean(u).detach()
    with torch.no_grad():
        module.bowl.b[-1] += x[rows].square().sum(dim=1).median() / 2 - module(x[rows], u[rows]).median()

    def loss(chosen: Tensor) -> Tensor:
        points = torch.cat([x[chosen], noise.draw(len(chosen))])
        real, fake = (module(points, u[chosen].repeat(2, 1)) - noise.energy(points)).chunk(2)  # odds of noise
        return softplus(real) + softplus(-fake)

    gentle = gentle_rate(len(rows), size) if rate is None else rate
    train(module.bowl, loss, rows, steps=steps, batch_size=128, rate=gentle, seed=history.seed)
    return history.export(module, scaling)


def _fit_mean(mean: ICNN, x: Tensor, u: Tensor, rows: Array, seed: int) -> None:
    """Learn what the scaling's linear drift misses, from zero, for as long as some spare rows agree."""
    with torch.no_grad():
        for last in (mean.Wz[-1], mean.Wx[-mean.n_outputs :], mean.b[-mean.n_outputs :]):
            last.zero_()
    spare = np.random.default_rng(seed).random(len(rows)) < 0.2
    spare[0] = False

    def loss(chosen: Tensor) -> Tensor:
        return torch.linalg.vector_norm(mean(u[chosen]) - x[chosen], dim=1)

    train(mean, loss, rows[~spare], rows[spare], steps=STEPS, batch_size=128, seed=seed)
