"""Parting a graph into the network that gives the logits, and the smooth *head* that follows it.

The head is an ordinary network, whose inputs are the logits. Each argument in it is one logit, and each
output is one of its values, scaled and shifted.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..errors import Error
from .affine import Affine, Array
from .builder import Builder
from .graph import Node
from .layer import Layer
from .network import Network
from .operations import Exp, LogSoftmax, Sigmoid, Softmax

HEADS = Sigmoid | Softmax | LogSoftmax


def finish_with_head(builder: Builder, outputs: Affine, node: Node | None = None) -> Network:
    """The network with these outputs. A final Sigmoid, Softmax or LogSoftmax becomes its head."""
    final = _final_batches(builder, outputs)
    if not final:
        return _without_softmax(builder.finish(outputs, node))

    # The logits are the arguments of those operations, and the outputs that pass them by.
    units = np.concatenate([columns for _, columns in final])
    place = np.full(builder.n_values, -1)
    place[units] = np.arange(len(units))
    source = outputs.row_max(place[outputs.weight.indices] + 1) - 1
    plain = source < 0
    source[plain] = len(units) + np.arange(plain.sum())
    logits = Affine.stack([*(layer.arguments[0] for layer, _ in final), outputs[plain]])

    # Number them as the outputs first use them, so that logit i belongs to output i.
    first_use = np.full(len(logits), len(source))
    np.minimum.at(first_use, source, np.arange(len(source)))
    order = np.argsort(first_use, kind="stable")

    head = Builder(len(logits))
    inputs = head.inputs[np.argsort(order)]
    activated = [
        head.apply(layer.operation, [inputs[place[columns]]], builder.nodes[layer.origin[0, 0]])
        for layer, columns in final
    ]
    values = Affine.stack([*activated, inputs[source[plain]]])
    scale = np.where(plain, 1.0, outputs.weight.sum(axis=1))
    rest = head.finish(values[source].scaled(scale).shifted(outputs.bias * ~plain))
    return replace(_without_softmax(builder.finish(logits[order], node)), head=rest)


def _final_batches(builder: Builder, outputs: Affine) -> list[tuple[Layer, Array]]:
    """The units of a head's kind that feed no other unit, and that no output mixes with anything else."""
    smooth = [(layer, at) for layer, at in builder.batches if isinstance(layer.operation, HEADS)]
    if not smooth:
        return []
    used, inner = builder.used_by(outputs)
    inner[outputs.weight.indices[np.diff(outputs.weight.indptr)[outputs.entry_rows] > 1]] = True
    return [(layer, at) for layer, at in smooth if used[at].any() and not inner[at].any()]


@lru_cache(maxsize=16)  # so that the copies of a network still share one
def with_head_inside(network: Network) -> Network:
    """The network without a head whose logits are this one's outputs."""
    if network.head is None:
        return network
    builder = Builder(network.n_inputs)
    outputs = builder.embed(network.head, builder.embed(network, builder.inputs))
    whole = _without_softmax(builder.finish(outputs))
    return replace(whole, metadata=network.metadata, precision=network.precision)


def _without_softmax(network: Network) -> Network:
    """The same function, with each Softmax and LogSoftmax restated in operations that have tight lines."""
    if not any(isinstance(layer.operation, Softmax | LogSoftmax) for layer in network.layers):
        return network
    builder = Builder(network.n_inputs)
    builder.nodes, values = list(network.nodes[:-1]), builder.inputs
    for layer in network.layers:
        if isinstance(layer.operation, Softmax | LogSoftmax):
            units = _softmax(builder, layer.of(values), network.nodes[layer.origin[0, 0]])
        else:
            units = builder.append(layer.of(values))
        values = Affine.stack([values, units])
    return builder.finish(network.output.of(values), network.nodes[-1])


def _softmax(builder: Builder, layer: Layer, node: Node) -> Affine:
    """The log-softmax is `a - log_sum_exp(a)`, and the softmax its exponential. Of two, it is a sigmoid."""
    a, width, units = layer.pre_activation, layer.operation.width, np.arange(len(layer))
    is_logarithm = isinstance(layer.operation, LogSoftmax)
    if width == 2 and not is_logarithm:
        first = builder.curve(Sigmoid(), a[units[::2]] - a[units[1::2]], node)
        return first[units // 2].scaled(1.0 - 2 * (units % 2)).shifted(units % 2)
    logarithm = a - builder.log_sum_exp(a, units.reshape(-1, width), node)[units // width]
    return logarithm if is_logarithm else builder.curve(Exp(ceiling=0.0), logarithm, node)


def logit_sources(head: Network) -> Array:
    """For each output of a head, the logit that it belongs to."""
    logits = [np.arange(head.n_inputs), *(layer.arguments[0].weight.indices for layer in head.layers)]
    return np.concatenate(logits)[head.output.weight.indices]


def before_head(network: Network, A: Array, b: Array) -> tuple[Array, Array]:
    """The conditions `A @ outputs <= b`, as linear conditions on the logits.

    Raises:
        Error: If a row is not equivalent to one.
    """
    head = network.head
    if head is None:
        return A, b
    on_values, limits = A @ head.output.matrix(head.n_values), b - A @ head.output.bias
    on_logits = on_values[:, : head.n_inputs].copy()
    for layer, span in zip(head.layers, head.spans, strict=True):
        for row in np.flatnonzero(on_values[:, span].any(axis=1)):
            alone = np.count_nonzero(on_values[row]) == np.count_nonzero(on_values[row, span])
            found = layer.operation.inequality(on_values[row, span], limits[row]) if alone else None
            if found is None:
                raise Error(
                    f"Row {row} of A is not linear in the logits before the {head.name} head. "
                    "Compare two outputs, or state the conditions on the logits and pass logits=True."
                )
            on_logits[row], limits[row] = found[0] @ layer.arguments[0].matrix(head.n_inputs), found[1]
    return on_logits, limits
