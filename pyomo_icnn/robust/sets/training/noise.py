"""The unrealistic scenarios that training pushes out of a set, and how far training may go."""

import math

import torch
from torch import Tensor

from ....learn.scaling import Whitening


class Noise:
    """A Gaussian a little wider than the whitened data. It does not move a constant column."""

    def __init__(self, scaling: Whitening, seed: int) -> None:
        self._varies = torch.as_tensor(scaling.matrix.any(axis=0))
        self._generator = torch.Generator().manual_seed(int(seed))
        self._dimensions = int(self._varies.sum())
        self._spread = 1 + 0.5 / math.sqrt(self._dimensions)

    def draw(self, count: int) -> Tensor:
        return self._spread * torch.randn(count, len(self._varies), generator=self._generator) * self._varies

    def scattered(self, count: int) -> Tensor:
        """Draws stretched at random, so that far corners, which decide worst cases, get their share."""
        stretch = 2 * torch.rand(count, 1, generator=self._generator) / math.sqrt(self._dimensions)
        return self.draw(count) * (1 + stretch)

    def energy(self, points: Tensor) -> Tensor:
        """Minus the log-density, less the constant of a standard Gaussian."""
        return points.square().sum(dim=1) / (2 * self._spread**2) + self._dimensions * math.log(self._spread)


def gentle_rate(rows: int, size: int) -> float:
    """The fewer rows there are for each dimension, the less a network may move from its round start."""
    return min(2e-2, 1e-4 * rows / size**1.5)
