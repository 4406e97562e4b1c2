"""Training the set-based network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...arguments import require_counts
from ...errors import Error
from ...learn import train
from ...network import Array
from .data import CostGrid
from .value_network import (
    ValueNetwork,
    cost_unit,
    decision_items,
    features_of,
    known_cost,
    scenario_items,
)

CONTRAST = 10.0  # the extra weight on differences between scenarios, which are all that argmax uses


class SetModule(nn.Module):
    """The layers of a `ValueNetwork`, in order. It predicts minus the cost, which can then be convex."""

    def __init__(self, inputs: tuple[int, int], widths: Sequence[int], concave: bool) -> None:
        super().__init__()
        item, code, whole, head = widths
        shapes = [
            shape for size in inputs for shape in ((size, item), (item, code), (code, whole), (whole, code))
        ]
        self.layers: Any = nn.ModuleList(
            nn.Linear(*shape) for shape in (*shapes, (2 * code, head), (head, 1))
        )
        weights: list[Any] = [layer.weight.data for layer in self.layers]
        self.positive = [*weights[5:8], weights[8][:, code:], weights[9]] if concave else []
        for weight in self.positive:
            weight.uniform_(0, 2 / weight.shape[1])

    def project(self) -> None:
        for weight in self.positive:
            weight.clamp_(min=0)

    @torch.no_grad()
    def centre(self, *inputs: Tensor) -> None:
        """Give the layers after the pooling a unit spread, with most units on, so that few die early."""

        def shift(layer: nn.Linear, _: object, output: Tensor) -> Tensor:
            spread, mean = torch.std_mean(output.flatten(0, -2), dim=0, correction=0)
            factor = torch.where(spread > 1e-4, 1 / spread, 1.0)
            layer.weight *= factor[:, None]
            layer.bias.copy_((layer.bias - mean) * factor + wanted[layer])
            return (output - mean) * factor + wanted[layer]

        wanted = {self.layers[index]: 0.0 if index % 2 else 1.0 for index in (1, 2, 3, 5, 6, 7, 8)}
        hooks = [layer.register_forward_hook(shift) for layer in wanted]
        self(*inputs)
        for hook in hooks:
            hook.remove()

    def forward(self, decisions: Tensor, shares: Tensor, scenarios: Tensor, other_shares: Tensor) -> Tensor:
        """From (problems, decisions or scenarios, items, inputs) to (problems, decisions, scenarios)."""
        first, second = self._code(0, decisions, shares), self._code(4, scenarios, other_shares)
        both = torch.cat(torch.broadcast_tensors(first[:, :, None], second[:, None]), dim=3)
        return self.layers[9](self.layers[8](both).relu())[..., 0]

    def _code(self, start: int, rows: Tensor, shares: Tensor) -> Tensor:
        item, code, whole, out = (self.layers[start + step] for step in range(4))
        pooled = (shares[:, None, None] @ item(rows).relu())[:, :, 0]
        return out(whole(code(pooled)).relu())


def fit_value_network(
    samples: Sequence[CostGrid],
    *,
    concave: bool = False,
    widths: tuple[int, int, int, int] = (16, 8, 12, 6),
    steps: int = 3000,
    batch_size: int = 8,
    rate: float = 1e-2,
    seed: int = 0,
) -> ValueNetwork:
    """Train one network for all the problems that `collect` sampled, whatever their sizes.

    Args:
        samples: From `collect`.
        concave: Keep the predicted cost concave in the scenario, so that its adversary is an LP. The
            true cost is, if only the objective is uncertain.
        widths: The units per item, the length of the codes, the units per set, and the units of the head.
        steps, rate: The number of training steps, and their largest learning rate.
        batch_size: Problems per step, each with its whole grid.
        seed: Decides the first weights and the batches.

    Returns:
        The network, for `neur2ro`.

    Raises:
        Error: If the samples differ in their grids or kinds of features, or none has a recourse.
    """
    require_counts(**dict(zip(("widths[0]", "widths[1]", "widths[2]", "widths[3]"), widths, strict=False)))
    features = [features_of(sample.problem) for sample in samples]
    if (
        len(widths) != 4
        or len({(f.widths, s.costs.shape) for f, s in zip(features, samples, strict=True)}) != 1
    ):
        raise Error(
            "Give four widths, and samples of one call of collect on problems with the same kind of features."
        )
    targets = np.array([_learned_part(sample) for sample in samples])
    if not (finite := np.isfinite(targets)).any():
        raise Error(
            "No sampled decision has a recourse, so there is nothing to learn. Collect more decisions."
        )
    middle, spread = targets[finite].mean(), targets[finite].std() or 1.0
    wanted = torch.tensor(np.where(finite, middle - targets, 0) / spread, dtype=torch.float32)
    used = torch.tensor(finite, dtype=torch.float32)
    sides = (
        _Items([decision_items(f, s.decisions) for f, s in zip(features, samples, strict=True)]),
        _Items([scenario_items(f, s.scenarios) for f, s in zip(features, samples, strict=True)]),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        module = SetModule(features[0].widths, widths, concave)

    first = torch.arange(min(len(samples), 64))
    module.centre(*sides[0][first], *sides[1][first])

    def loss(rows: Tensor) -> Tensor:
        mask = used[rows]
        miss = (module(*sides[0][rows], *sides[1][rows]) - wanted[rows]) * mask
        centred = miss - mask * miss.sum(2, keepdim=True) / mask.sum(2, keepdim=True).clamp(min=1)
        return (miss**2 + CONTRAST * centred**2).mean((1, 2))

    validation, rows = np.split(np.random.default_rng(seed).permutation(len(samples)), [len(samples) // 10])
    train(
        module,
        loss,
        rows,
        validation,
        steps=steps,
        batch_size=min(batch_size, len(rows)),
        rate=rate,
        seed=seed,
    )

    layers = [
        (layer.weight.detach().double().numpy(), layer.bias.detach().double().numpy())
        for layer in module.layers
    ]
    for index, side in zip((0, 4), sides, strict=True):
        weight = layers[index][0] * side.scale
        layers[index] = weight, layers[index][1] - weight @ side.centre
    layers[9] = -spread * layers[9][0], middle - spread * layers[9][1]
    return ValueNetwork.of(layers)


def _learned_part(sample: CostGrid) -> Array:
    known = known_cost(sample.problem)
    return (sample.costs - (sample.decisions @ known[:-1] + known[-1])[:, None]) / cost_unit(sample.problem)


class _Items:
    """Standardised item rows, padded to one length, and each row's share of its problem's mean."""

    def __init__(self, grids: list[Array]) -> None:
        flat = np.concatenate([grid.reshape(-1, grid.shape[2]) for grid in grids])
        self.centre, spread = flat.mean(axis=0), flat.std(axis=0)
        self.scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-9 * abs(self.centre))
        counts = np.array([grid.shape[1] for grid in grids])
        self._rows = torch.zeros(len(grids), len(grids[0]), counts.max(), flat.shape[1])
        for rows, grid in zip(self._rows, grids, strict=True):
            rows[:, : grid.shape[1]] = torch.tensor((grid - self.centre) * self.scale)
        self._shares = torch.tensor((np.arange(counts.max()) < counts[:, None]) / counts[:, None]).float()

    def __getitem__(self, problems: Tensor) -> tuple[Tensor, Tensor]:
        return self._rows[problems], self._shares[problems]
