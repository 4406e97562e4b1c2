"""Clusters of contexts and their one-class networks, trained together (Chenreddy, Bandi and Delage, 2022)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ....learn.modules import ICNN, array
from ..contextual import ClusteredSets
from ..one_class import require_norm
from .clusters import clustered, k_means, nearest
from .deep import STEPS, OneClass, train_on_batches
from .history import ScenarioHistory
from .noise import Noise

ALPHA = 0.5  # the weight of clustering against that of the sets
BETA = 4.0  # how sharp the soft assignments are
LAMBDA = 0.1  # the weight of tight clusters against that of reconstruction
CODE = 8  # the most dimensions that a context is encoded in


def joint(
    history: ScenarioHistory,
    clusters: int = 2,
    contrast: bool = True,
    norm: float | str = 2,
    hidden: Sequence[int] | None = None,
    steps: int = STEPS,
    rate: float | None = None,
) -> ClusteredSets:
    order, plain, seed = require_norm(norm), history.without_context(), history.seed
    x, u = (torch.as_tensor(part, dtype=torch.float32) for part in (plain.scaled[0], history.scaled[1]))
    size = min(u.shape[1], CODE)
    encoder = ICNN(u.shape[1], [16], size, convex=False, seed=seed)
    decoder = ICNN(size, [16], u.shape[1], convex=False, seed=seed + 1)
    with torch.no_grad():  # start from the principal components
        axes = torch.linalg.eigh(u[history.training].T @ u[history.training])[1][:, -size:]
        for part, direct in ((encoder, axes.T), (decoder, axes)):
            part.Wx[-len(direct) :], part.b[-len(direct) :] = direct, 0
            part.Wz[-1].zero_()
        code = encoder(u[history.training])
    centroids = torch.as_tensor(k_means(array(code), clusters, seed), dtype=torch.float32)
    labels = torch.cdist(code, centroids).argmin(dim=1)
    noise = Noise(plain.scaling, seed) if contrast else None
    networks = [
        OneClass(x[history.training][labels == k], hidden, seed + k, noise) for k in range(len(centroids))
    ]

    def loss(rows: Tensor) -> Tensor:
        code = encoder(u[rows])
        away = torch.linalg.vector_norm(code[:, None] - centroids.clone(), dim=2)
        shares = torch.softmax(-BETA * away, dim=1)
        weights = shares / (shares.sum(dim=0) + 1e-9)
        if torch.is_grad_enabled():  # a training step, and no measurement
            centroids.copy_(weights.detach().T @ code.detach())
        sizes = [
            net.objective(weights[:, k] @ net.squared_distances(x[rows])) for k, net in enumerate(networks)
        ]
        clustering = (decoder(code) - u[rows]).square().mean() + LAMBDA * (shares * away).sum(dim=1).mean()
        return (1 - ALPHA) * torch.stack(sizes).mean() + ALPHA * clustering

    train_on_batches(nn.ModuleList([encoder, decoder, *networks]), loss, history, steps, rate, contrast)
    graph, context = history.context_graph()
    encoded = encoder.write(graph, lambda weight, bias: graph.linear(context, weight, bias), None)
    selector = nearest(graph, encoded, array(centroids))
    return clustered(history, selector, lambda k, rows: networks[k].calibrated(rows, plain.scaling, order))
