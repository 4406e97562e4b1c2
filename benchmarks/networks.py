"""Trained networks for the benchmarks. They are seeded, and kept in build/ between runs."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx

import pyomo_icnn as icnn
from pyomo_icnn.onnx_io.write import save
from tests.networks import chain

FOLDER = Path(__file__).parent.parent / "build" / "networks"


def _cached(name, make):
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        save(make(), path)
    return path


def name(n, hidden):
    even = len(set(hidden)) == 1
    return f"{n} inputs, {f'{len(hidden)}×{hidden[0]}' if even else '-'.join(map(str, hidden))}"


def regressor(n, hidden, seed):
    """A ReLU network fitted to a sum of waves and a bowl on [-1, 1]^n."""

    def make():
        import torch

        rng = np.random.default_rng([n, seed])
        X = rng.uniform(-1, 1, (8192, n))
        waves = np.sin(X @ rng.normal(0, 2.5 / np.sqrt(n), (n, 6)) + rng.uniform(0, 6.3, 6))
        y = waves @ rng.normal(size=6) + 2 * ((X - rng.uniform(-0.5, 0.5, n)) ** 2).sum(axis=1) / np.sqrt(n)
        X, y = (torch.tensor(a, dtype=torch.float32) for a in (X, (y - y.mean()) / y.std()))
        torch.manual_seed(seed)
        layers = [torch.nn.Linear(*sizes) for sizes in pairwise([n, *hidden, 1])]
        module = torch.nn.Sequential(*[m for layer in layers for m in (layer, torch.nn.ReLU())][:-1])
        optimiser = torch.optim.Adam(module.parameters(), 3e-3)
        for batch in torch.randint(len(X), (2000, 128)):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(module(X[batch])[:, 0], y[batch]).backward()
            optimiser.step()
        return plain([(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in layers])

    return _cached(f"regressor_{n}_{'x'.join(map(str, hidden))}_{seed}", make)


def convex_set(n, hidden, seed):
    """An ICNN classifier of the intersection of three ellipsoids, which fills 30% of [-1, 1]^n."""

    def make():
        rng = np.random.default_rng([n, seed])
        X = rng.uniform(-1, 1, (20_000, n))
        shapes = np.eye(n) + rng.normal(0, 0.5 / np.sqrt(n), (3, n, n))
        size = np.max(
            [(((X - rng.uniform(-0.2, 0.2, n)) @ shape) ** 2).sum(axis=1) for shape in shapes], axis=0
        )
        box = {"lower": np.full(n, -1.0), "upper": np.full(n, 1.0)}
        return icnn.learn.fit_set(X, size < np.quantile(size, 0.3), hidden=hidden, seed=seed, **box).to_onnx()

    return _cached(f"set_{n}_{'x'.join(map(str, hidden))}_{seed}", make)


def plain(layers):
    """A chain of Gemm and Relu nodes, spelled out as OMLT requires."""
    model = chain(*layers, dtype=np.float32)
    last = model.graph.node.pop()
    model.graph.node[-1].output[0] = last.output[0]
    for node in model.graph.node:
        node.name = node.output[0]
        if node.op_type == "Gemm":
            node.attribute.extend(onnx.helper.make_attribute(name, 1.0) for name in ("alpha", "beta"))
    shape = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", len(layers[-1][1])])
    model.graph.output[0].CopyFrom(shape)
    return model


def chain_layers(path, shift=1.0):
    """A file's network as `(weight, bias)` pairs. If it has skips, x + shift is carried along as units."""
    net = icnn.load(path)
    n, layers = net.n_inputs, []
    maps = [*(layer.arguments[0] for layer in net.batched), net.batched_output]
    has_skips = any(0 in rows.parts for rows in maps[1:])
    for index, rows in enumerate(maps):
        weight, bias = rows.parts[index], rows.bias
        if has_skips and index:
            skip = rows.parts.get(0, np.zeros((len(bias), n)))
            weight, bias = np.hstack([weight, skip]), bias - shift * skip.sum(axis=1)
        if has_skips and index < len(maps) - 1:
            carry = np.eye(n, weight.shape[1], weight.shape[1] - n)
            weight, bias = np.vstack([weight, carry]), np.append(bias, np.full(n, 0.0 if index else shift))
        layers.append((weight, bias))
    return layers
