"""Train the demo's networks: python -m pyomo_icnn.demo.train"""

from pathlib import Path

import numpy as np
import torch

from ..learn import fit_set
from ..network import Metadata
from ..onnx_io.write import Graph, save
from . import plant, promotions


def train_limits(path: Path = plant.NETWORK, rows: int = 100_000) -> None:
    """Label so many uniform `rows` by the plant's true constraint, fit a set, and save it to `path`."""
    X = np.random.default_rng(0).uniform(0, plant.MOST, (rows, 2))
    learned = fit_set(
        X, plant.overload(X) <= 0, names=plant.OUTPUTS, lower=0, upper=plant.MOST, hidden=(24, 8)
    )
    learned.save(path)
    print(learned)


def train_demand(path: Path = promotions.NETWORK, steps: int = 4000) -> None:
    """Fit an ordinary ReLU network to the demand, and save it to `path` in the data's own units."""
    lower, upper = np.transpose([*promotions.RANGES.values()])
    X = np.random.default_rng(0).uniform(lower, upper, (20_000, 4))
    y = promotions.demand(*X.T)[:, None]
    inputs, targets = (torch.tensor((a - a.mean(0)) / a.std(0)) for a in (X, y))
    torch.manual_seed(0)
    layers = [torch.nn.Linear(*sizes).double() for sizes in ((4, 20), (20, 20), (20, 1))]
    module = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimiser = torch.optim.Adam(module.parameters(), 3e-3)
    for batch in torch.randint(len(X), (steps, 128)):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(module(inputs[batch]), targets[batch]).backward()
        optimiser.step()
    (W, b), middle, (V, c) = ([p.detach().numpy() for p in layer.parameters()] for layer in layers)
    graph = Graph()
    z = graph.relu(graph.linear(graph.input("x", 4), W / X.std(0), b - W @ (X.mean(0) / X.std(0))))
    z = graph.linear(graph.relu(graph.linear(z, *middle)), V * y.std(), c * y.std() + y.mean())
    save(graph.model({"demand": (z, 1)}, Metadata()), path)


if __name__ == "__main__":
    train_limits()
    train_demand()
