"""Recurrent layers, unrolled. The equations are those of ONNX's RNN, GRU and LSTM."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...errors import Error
from ...network import Array, Builder
from ...network.operations import Sigmoid, Softplus, Softsign, Tanh
from ..node import GraphNode
from ..tensors import Operand, Tensor
from . import maxima, products
from .activations import curve
from .arithmetic import add, constant, gemm, subtract
from .refusals import INDICES

Activation = Callable[[Tensor], Tensor]
CURVES = {b"Sigmoid": Sigmoid(), b"Softplus": Softplus(), b"Softsign": Softsign(), b"Tanh": Tanh()}
USUAL = {"RNN": [b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"]}


@dataclass(frozen=True)
class Cell:
    """The weights of one direction, with the gates along the first axis."""

    builder: Builder
    node: GraphNode
    W: Array
    R: Array
    biases: Array  # those of W, then those of R
    activations: list[Activation]
    clip: float

    def from_input(self, gate: int, x: Tensor) -> Tensor:
        return gemm(self.node, x, self.W[gate].T, self.biases[0, gate])

    def from_state(self, gate: int, h: Tensor) -> Tensor:
        return gemm(self.node, h, self.R[gate].T, self.biases[1, gate])

    def activated(self, function: int, *terms: Tensor) -> Tensor:
        total = add(self.node, *terms)
        total = replace(total, via=dict.fromkeys(total.via, self.node.label))
        return self.activations[function](maxima.clip(self.builder, self.node, total, -self.clip, self.clip))

    def gate(self, gate: int, x: Tensor, h: Tensor, *more: Tensor, function: int = 0) -> Tensor:
        return self.activated(function, self.from_input(gate, x), self.from_state(gate, h), *more)

    def times(self, a: Operand, b: Operand) -> Tensor:
        return products.multiply(self.builder, self.node, a, b)


def rnn(builder: Builder, node: GraphNode, *operands: Any, **attributes: Any) -> list[Tensor]:
    """`h = f(x W' + h R' + b)`."""
    return _unrolled(builder, node, lambda cell, way, x, h: [cell.gate(0, x, h)], operands, **attributes)


def gru(
    builder: Builder, node: GraphNode, *operands: Any, linear_before_reset: int = 0, **attributes: Any
) -> list[Tensor]:
    """`h = new + update * (h - new)`, where a reset gate scales the state's part in `new`."""

    def step(cell: Cell, way: int, x: Tensor, h: Tensor) -> list[Tensor]:
        update, reset = cell.gate(0, x, h), cell.gate(1, x, h)
        if linear_before_reset:
            recalled = cell.times(reset, cell.from_state(2, h))
        else:
            recalled = cell.from_state(2, cell.times(reset, h))
        new = cell.activated(1, cell.from_input(2, x), recalled)
        return [add(node, new, cell.times(update, subtract(node, h, new)))]

    return _unrolled(builder, node, step, operands, **attributes)


def lstm(
    builder: Builder, node: GraphNode, *operands: Any, input_forget: int = 0, **attributes: Any
) -> list[Tensor]:
    """`c = forget * c + write * new` and `h = read * g(c)`. The gates may see c through peepholes."""
    peepholes = operands[7] if len(operands) > 7 else None

    def step(cell: Cell, way: int, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        def gate(index: int, c: Tensor) -> Tensor:
            seen = (
                [] if peepholes is None else [cell.times(c, constant(peepholes)[way].reshape(3, -1)[index])]
            )
            return cell.gate(index, x, h, *seen)

        write = gate(0, c)
        forget = subtract(node, np.array(1.0), write) if input_forget else gate(2, c)
        c = add(node, cell.times(forget, c), cell.times(write, cell.gate(3, x, h, function=1)))
        return [cell.times(gate(1, c), cell.activations[2](c)), c]

    return _unrolled(builder, node, step, operands, **attributes)


def _unrolled(
    builder: Builder,
    node: GraphNode,
    step: Callable[..., list[Tensor]],
    operands: Sequence[Any],
    *,
    clip: float = np.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
    **activations: Any,
) -> list[Tensor]:
    """Apply `step(cell, direction, x, *states)` along a sequence. Gives every h, then the last states."""
    padded: list[Any] = [*operands, *[None] * 4]
    X, W, R, B, lengths, *initial = padded[: 7 if node.kind == "LSTM" else 6]
    W, R, X = constant(W), constant(R), _turned(Tensor.of(X), (1, 0, 2), layout)
    (directions, rows, size), (steps, batch, _) = R.shape, X.shape
    if isinstance(lengths, Tensor):
        raise Error(INDICES)
    if lengths is not None and (lengths != steps).any():
        raise Error("padded sequences are not supported. Export it for sequences of their true length")
    biases = (np.zeros(directions * 2 * rows) if B is None else constant(B)).reshape(directions, 2, -1, size)
    zeros = Tensor.of(np.zeros((directions, batch, size)))
    starts = [zeros if state is None else _turned(Tensor.of(state), (1, 0, 2), layout) for state in initial]

    every, last = {}, []
    for way, functions in enumerate(_activations(builder, node, directions, **activations)):
        weights = (matrix[way].reshape(rows // size, size, -1) for matrix in (W, R))
        cell = Cell(builder, node, next(weights), next(weights), biases[way], functions, clip)
        states = [start.take(start.positions[way]) for start in starts]
        for t in range(steps)[:: -1 if way or direction == "reverse" else 1]:
            states = step(cell, way, X.take(X.positions[t]), *states)
            every[t, way] = states[0]
        last.append(states)
    history = replace(Tensor.stacked([every[key] for key in sorted(every)]), shape=(steps, *zeros.shape))
    finals = (replace(Tensor.stacked(state), shape=zeros.shape) for state in zip(*last, strict=True))
    return [_turned(history, (2, 0, 1, 3), layout), *(_turned(final, (1, 0, 2), layout) for final in finals)]


def _activations(
    builder: Builder,
    node: GraphNode,
    directions: int,
    *,
    activations: Sequence[bytes] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
) -> Iterator[list[Activation]]:
    """The activations of each direction."""
    names, each = activations or USUAL[node.kind] * directions, len(USUAL[node.kind])
    # Older onnxruntimes crash on an RNN that has any other number of these.
    if node.kind == "RNN" and {len(activation_alpha), len(activation_beta)} - {0, directions}:
        raise Error("its activation_alpha and activation_beta must have one value for each direction")
    alphas, betas = iter(activation_alpha), iter(activation_beta)

    def activation(name: bytes) -> Activation:
        if name == b"LeakyRelu":
            return partial(maxima.leaky, builder, node, slope=next(alphas, 0.01))
        if name == b"HardSigmoid":
            return partial(maxima.hard_sigmoid, builder, node, alpha=next(alphas, 0.2), beta=next(betas, 0.5))
        if node.kind == "RNN":  # which has a parameter for each direction, even one that takes none
            next(alphas, None), next(betas, None)
        if name == b"Relu":
            return partial(maxima.leaky, builder, node, slope=0.0)
        if name not in CURVES:
            raise Error(f"its activation {name.decode()} is not supported. Use Tanh, Sigmoid or Relu")
        return partial(curve, CURVES[name], builder, node)

    for way in range(directions):
        yield [activation(name) for name in names[way * each : (way + 1) * each]]


def _turned(x: Tensor, axes: tuple[int, ...], batch_first: int) -> Tensor:
    return x.take(x.positions.transpose(axes)) if batch_first else x
