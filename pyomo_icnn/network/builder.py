"""Putting a network together from units, in any order."""

from dataclasses import replace

import numpy as np

from .affine import Affine, Array
from .layer import Layer
from .network import Network, Node

IMBALANCE = 2.0**20  # a unit is rescaled when its weights in and out differ by more than this


class Builder:
    """Collects units. Every `Affine` here is over the inputs, then the units in the order added."""

    def __init__(self, n_inputs: int) -> None:
        self.n_inputs = self.n_values = n_inputs
        self.inputs = Affine.columns(np.arange(n_inputs))
        self.nodes: list[Node] = []
        self._batches: list[Layer] = []

    def maximum(self, first: Affine, second: Affine, node: Node) -> Affine:
        """`max(first, second)`, row by row."""
        gap = first - second
        varies = gap.varies
        units = self._add(first[varies], np.zeros(varies.sum()), second[varies], varies, node)
        if varies.all():
            return units
        wins = gap.bias >= 0
        return units + first.scaled(~varies & wins) + second.scaled(~varies & ~wins)

    def leaky(self, x: Affine, slope: Array, node: Node) -> Affine:
        """`x` where it is positive and `slope * x` elsewhere, for any slope."""
        varies = x.varies & (slope != 1)
        if varies.all() and (slope < 1).all():
            return self._add(x, slope, Affine.constant(np.zeros(len(x))), varies, node)
        steep = slope > 1  # a minimum: -max(-slope * x, -x)
        first = x.scaled(np.where(steep, -slope, 1.0))[varies]
        unit_slope = np.where(steep, 1 / np.maximum(slope, 1), slope)[varies]
        units = self._add(first, unit_slope, Affine.constant(np.zeros(len(first))), varies, node)
        return units.scaled(np.where(steep, -1.0, 1.0)) + x.scaled(~varies * np.where(x.bias < 0, slope, 1.0))

    def largest(self, x: Affine, table: Array, node: Node) -> Affine:
        """The maximum of `x` over each row of a table of indices."""
        while (width := table.shape[1]) > 1:
            half = width // 2
            winners = self.maximum(x[table[:, :half].ravel()], x[table[:, half : 2 * half].ravel()], node)
            x = Affine.stack([winners, x[table[:, 2 * half :].ravel()]])
            places = np.split(np.arange(len(x)), [len(winners)])
            table = np.hstack([part.reshape(len(table), -1) for part in places])
        return x[table[:, 0]]

    def embed(self, network: Network, inputs: Affine) -> Affine:
        """Add a copy of a network on the given inputs, and return its logits."""
        shift = len(self.nodes)
        self.nodes += [Node(n.label, {k + shift: text for k, text in n.via.items()}) for n in network.nodes]
        values = Affine.stack([inputs, Affine.columns(self.n_values + np.arange(network.n_units))])
        for layer in network.layers:
            origin = layer.origin + np.array([shift, 0])
            self._batches.append(Layer(layer.first.of(values), layer.slope, layer.rest.of(values), origin))
        self.n_values += network.n_units
        return network.output.of(values)

    def reserve(self, count: int) -> Array:
        """Columns that stand for something other than units. The finished network must not use them."""
        nothing = Affine.constant(np.zeros(count))
        return self._add(nothing, np.zeros(count), nothing, np.ones(count, bool), Node("")).weight.indices

    def finish(self, output: Affine, node: Node | None = None) -> Network:
        """The network with these logits: unused units dropped, and the rest layered by depth."""
        depth, used = np.zeros(self.n_values, dtype=int), np.zeros(self.n_values, dtype=bool)
        spans = np.split(np.arange(self.n_inputs, self.n_values), np.cumsum([len(b) for b in self._batches]))
        batches = list(zip(self._batches, spans, strict=False))
        used[output.weight.indices] = True
        for batch, span in reversed(batches):
            for piece in (batch.first, batch.rest):
                used[piece.weight.indices[used[span][piece.entry_rows]]] = True
        members: dict[int, list[tuple[Layer, Array, Array]]] = {}
        for batch, span in batches:
            below = [piece.row_max(depth[piece.weight.indices]) for piece in (batch.first, batch.rest)]
            depth[span] = 1 + np.maximum(*below)
            for level in np.unique(depth[span][used[span]]):
                rows = used[span] & (depth[span] == level)
                members.setdefault(level, []).append((batch, rows, span[rows]))
        groups = [members[level] for level in sorted(members)]
        order = np.concatenate([np.arange(self.n_inputs), *(old for group in groups for *_, old in group)])
        position = np.zeros(self.n_values, dtype=int)
        position[order] = np.arange(len(order))
        layers = tuple(
            Layer(
                Affine.stack([batch.first[rows] for batch, rows, _ in group]).renumbered(
                    position, len(order)
                ),
                np.concatenate([batch.slope[rows] for batch, rows, _ in group]),
                Affine.stack([batch.rest[rows] for batch, rows, _ in group]).renumbered(position, len(order)),
                np.concatenate([batch.origin[rows] for batch, rows, _ in group]),
            )
            for group in groups
        )
        nodes = (*self.nodes, node or Node("output"))
        return _balanced(Network(self.n_inputs, layers, output.renumbered(position, len(order)), nodes))

    def _add(self, first: Affine, slope: Array, rest: Affine, places: Array, node: Node) -> Affine:
        """Add units, and return them in the rows that `places` marks, with zero in the others."""
        count = len(first)
        origin = np.column_stack([np.full(count, len(self.nodes)), np.flatnonzero(places)])
        self.nodes.append(node)
        self._batches.append(Layer(first, slope, rest, origin))
        self.n_values += count
        return Affine.placed(places, self.n_values - count)


def _balanced(network: Network) -> Network:
    """The same function, with no unit on a scale that solver tolerances would swamp.

    A maximum commutes with a positive factor, and a power of two changes no digits.
    """
    outgoing = np.zeros(network.n_values)
    for rows in (network.output, *(piece for layer in network.layers for piece in (layer.first, layer.rest))):
        np.maximum.at(outgoing, rows.weight.indices, abs(rows.weight.data))
    factor = np.ones(network.n_values)
    for layer, span in zip(network.layers, network.spans, strict=True):
        sizes = [p.row_max(abs(p.weight.data) / factor[p.weight.indices]) for p in (layer.first, layer.rest)]
        # Weights may be odd only because the inputs' units are, so a bias of a fitting size has the say.
        biases = np.maximum(abs(layer.first.bias), abs(layer.rest.bias))
        with np.errstate(divide="ignore", invalid="ignore"):
            by_weight, by_bias = outgoing[span] / np.maximum(*sizes), outgoing[span] / biases
            ratio = np.where(abs(np.log(by_bias)) < abs(np.log(by_weight)), by_bias, by_weight)
        lopsided = np.isfinite(ratio) & (ratio > 0) & ((ratio > IMBALANCE) | (ratio < 1 / IMBALANCE))
        factor[span][lopsided] = 2.0 ** np.round(np.log2(ratio[lopsided]) / 2)
    if (factor == 1).all():
        return network
    old = Affine.columns(np.arange(network.n_values)).scaled(1 / factor)
    layers = tuple(
        replace(
            layer, first=layer.first.of(old).scaled(factor[at]), rest=layer.rest.of(old).scaled(factor[at])
        )
        for layer, at in zip(network.layers, network.spans, strict=True)
    )
    return replace(network, layers=layers, output=network.output.of(old))
