"""Recurrent layers, unrolled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...errors import Error
from ...network import Builder
from ..node import GraphNode
from ..tensors import Operand, Tensor
from . import maxima
from .arithmetic import add, constant, gemm
from .refusals import INDICES, SMOOTH


def rnn(
    builder: Builder,
    node: GraphNode,
    X: Operand,
    W: Operand,
    R: Operand,
    B: Operand | None = None,
    lengths: Operand | None = None,
    initial: Operand | None = None,
    *,
    activations: Sequence[bytes] = (b"Tanh", b"Tanh"),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float = np.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Tensor]:
    """`H[t] = f(clip(X[t] W' + H[t - 1] R' + B_W + B_R))` in each direction. Gives all of H, and its last."""
    W, R = constant(W), constant(R)
    directions, size, _ = R.shape
    biases = (
        np.zeros((directions, size)) if B is None else constant(B).reshape(directions, 2, size).sum(axis=1)
    )
    X = _turned(Tensor.of(X), (1, 0, 2), layout)
    steps, batch, _ = X.shape
    start = (
        Tensor.of(np.zeros((directions, batch, size)))
        if initial is None
        else _turned(Tensor.of(initial), (1, 0, 2), layout)
    )
    if isinstance(lengths, Tensor):
        raise Error(INDICES)
    if lengths is not None and (lengths != steps).any():
        raise Error("padded sequences are not supported. Export it for sequences of their true length")
    if {len(activation_alpha), len(activation_beta)} - {0, directions}:  # older onnxruntimes crash on these
        raise Error("its activation_alpha and activation_beta must have one value for each direction")
    alphas, states, last = activation_alpha or [0.01] * directions, {}, []
    for way in range(directions):
        if activations[way] not in (b"Relu", b"LeakyRelu"):
            raise Error(SMOOTH if activations[way] == b"Tanh" else "its activation must be Relu or LeakyRelu")
        slope = 0.0 if activations[way] == b"Relu" else alphas[way]
        state = start.take(start.positions[way])
        for t in range(steps)[:: -1 if way or direction == "reverse" else 1]:
            from_input = gemm(node, X.take(X.positions[t]), W[way].T, biases[way])
            total = add(node, from_input, gemm(node, state, R[way].T))
            total = replace(total, via=dict.fromkeys(total.via, node.label))
            state = states[t, way] = maxima.leaky(
                builder, node, maxima.clip(builder, node, total, -clip, clip), slope
            )
        last.append(state)
    every = replace(
        Tensor.stacked([states[key] for key in sorted(states)]), shape=(steps, directions, batch, size)
    )
    final = replace(Tensor.stacked(last), shape=(directions, batch, size))
    return [_turned(every, (2, 0, 1, 3), layout), _turned(final, (1, 0, 2), layout)]


def _turned(x: Tensor, axes: tuple[int, ...], batch_first: int) -> Tensor:
    return x.take(x.positions.transpose(axes)) if batch_first else x
