"""Trained networks for the benchmarks. They are seeded, and kept in build/ between runs."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx

import pyomo_icnn as icnn
from pyomo_icnn.onnx_io.write import save
from tests.networks import chain

FOLDER = Path(__file__).parent.parent / "build" / "networks"


def cached(name, make):
    """The file of the ONNX model that `make` gives, which is called only if there is none yet."""
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        save(make(), path)
    return path


def name(n, hidden):
    even = len(set(hidden)) == 1
    return f"{n} inputs, {f'{len(hidden)}×{hidden[0]}' if even else '-'.join(map(str, hidden))}"


def waves(X, rng):
    """Waves in random directions, and a bowl. The solver's constants were tuned on networks of this."""
    n = X.shape[1]
    parts = np.sin(X @ rng.normal(0, 2.5 / np.sqrt(n), (n, 6)) + rng.uniform(0, 6.3, 6))
    return parts @ rng.normal(size=6) + 2 * ((X - rng.uniform(-0.5, 0.5, n)) ** 2).sum(axis=1) / np.sqrt(n)


def cosines(X, rng):
    """A cosine of each input, and products of neighbours. They were tuned on this too."""
    n = X.shape[1]
    alone = np.cos(X * rng.uniform(1.5, 3.5, n) + rng.uniform(0, 6.3, n)).sum(axis=1)
    return alone + (X[:, 1:] * X[:, :-1]) @ rng.normal(size=n - 1)


def wells(X, rng):
    """Gaussian wells and hills in random planes, and a cubic. Nothing was tuned on this."""
    n = X.shape[1]
    planes = (X @ rng.normal(0, 2 / np.sqrt(n), (n, 16)) + rng.normal(0, 0.6, 16)).reshape(-1, 8, 2)
    return np.exp(-(planes**2).sum(axis=2)) @ rng.normal(size=8) + X**3 @ rng.normal(0, 0.6 / np.sqrt(n), n)


def fitted(X, Y, hidden, seed, steps=2000, activation="ReLU"):
    """The layers of a network that is fitted to rows, as `(weight, bias)` pairs."""
    import torch

    X, Y = (torch.tensor(a, dtype=torch.float32) for a in (X, Y))
    torch.manual_seed(seed)
    layers = [torch.nn.Linear(*sizes) for sizes in pairwise([X.shape[1], *hidden, Y.shape[1]])]
    module = torch.nn.Sequential(
        *[m for layer in layers for m in (layer, getattr(torch.nn, activation)())][:-1]
    )
    optimiser = torch.optim.Adam(module.parameters(), 3e-3)
    for batch in torch.randint(len(X), (steps, 128)):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(module(X[batch]), Y[batch]).backward()
        optimiser.step()
    return [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in layers]


def regressor(n, hidden, seed, function=waves):
    """A ReLU network fitted to a function on [-1, 1]^n."""

    def make():
        rng = np.random.default_rng([n, seed])
        X = rng.uniform(-1, 1, (8192, n))
        y = function(X, rng)[:, None]
        return plain(fitted(X, (y - y.mean()) / y.std(), hidden, seed))

    return cached(f"{function.__name__}_{n}_{'x'.join(map(str, hidden))}_{seed}", make)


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

    return cached(f"set_{n}_{'x'.join(map(str, hidden))}_{seed}", make)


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
    n, layers, shift = net.n_inputs, [], np.full(net.n_inputs, shift)
    maps = [*(layer.arguments[0] for layer in net.batched), net.batched_output]
    has_skips = any(0 in rows.parts for rows in maps[1:])
    for index, rows in enumerate(maps):
        weight, bias = rows.parts[index], rows.bias
        if has_skips and index:
            skip = rows.parts.get(0, np.zeros((len(bias), n)))
            weight, bias = np.hstack([weight, skip]), bias - skip @ shift
        if has_skips and index < len(maps) - 1:
            carry = np.eye(n, weight.shape[1], weight.shape[1] - n)
            weight, bias = np.vstack([weight, carry]), np.append(bias, 0 * shift if index else shift)
        layers.append((weight, bias))
    return layers
