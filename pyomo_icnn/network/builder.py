"""Putting a network together from units, in any order."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from .affine import Affine, Array
from .graph import Node
from .layer import Layer
from .network import Network
from .operations import Curve, Interval, LogAddExp, Maximum, Operation, Power, Product

IMBALANCE = 10  # a unit is rescaled when the sizes into it and out of it are both off by this power of two


class Builder:
    """Collects units. Every `Affine` here is over the inputs, then the units in the order added.

    Attributes:
        batches: The units of each call so far, and their columns.
    """

    def __init__(self, n_inputs: int) -> None:
        self.n_inputs = self.n_values = n_inputs
        self.inputs = Affine.columns(np.arange(n_inputs))
        self.nodes: list[Node] = []
        self.batches: list[tuple[Layer, Array]] = []
        self._ranges = np.repeat([[-np.inf], [np.inf]], n_inputs, axis=1)

    def apply(self, operation: Operation, arguments: Sequence[Affine], node: Node) -> Affine:
        """A unit `operation(*arguments)` per row."""
        return self._add(operation, arguments, np.ones(len(arguments[0]), bool), node)

    def maximum(self, first: Affine, second: Affine, node: Node) -> Affine:
        """`max(first, second)`, row by row."""
        lead = first - second
        varies = lead.varies
        units = self._add(Maximum(np.zeros(varies.sum())), [first[varies], second[varies]], varies, node)
        if varies.all():
            return units
        wins = lead.bias >= 0
        return units + first.scaled(~varies & wins) + second.scaled(~varies & ~wins)

    def leaky(self, x: Affine, slope: Array, node: Node) -> Affine:
        """`x` where it is positive and `slope * x` elsewhere, for any slope."""
        varies = x.varies & (slope != 1)
        if varies.all() and (slope < 1).all():
            return self.apply(Maximum(slope), [x, Affine.constant(np.zeros(len(x)))], node)
        steep = slope > 1  # a minimum: -max(-slope * x, -x)
        first = x.scaled(np.where(steep, -slope, 1.0))[varies]
        unit_slope = np.where(steep, 1 / np.maximum(slope, 1), slope)[varies]
        units = self._add(Maximum(unit_slope), [first, Affine.constant(np.zeros(len(first)))], varies, node)
        return units.scaled(np.where(steep, -1.0, 1.0)) + x.scaled(~varies * np.where(x.bias < 0, slope, 1.0))

    def largest(self, x: Affine, table: Array, node: Node) -> Affine:
        """The maximum of `x` over each row of a table of indices."""
        return self._reduced(lambda first, second: self.maximum(first, second, node), x, table)

    def log_sum_exp(self, x: Affine, table: Array, node: Node) -> Affine:
        """`log(sum(exp(x)))` over each row of a table of indices."""
        return self._reduced(lambda first, second: self._log_add_exp(first, second, node), x, table)

    def curve(self, operation: Curve, x: Affine, node: Node) -> Affine:
        """A smooth function of each row. A constant row needs no unit."""
        varies, constants = x.varies, np.zeros(len(x))
        constants[~varies] = operation.value(x.bias[~varies])
        return self._add(operation, [x[varies]], varies, node).shifted(constants)

    def power(self, x: Affine, exponent: float, node: Node) -> Affine:
        """`x ** exponent`. Rows that are never negative get the monotone form, which proves more convex."""
        if exponent in (0, 1):
            return x if exponent else Affine.constant(np.ones(len(x)))
        if exponent % 2 == 0:
            x = self._unsigned(x, node)
        sure, total = x.interval(*self.ranges())[0] >= 0, Affine.constant(np.zeros(len(x)))
        for nonnegative in np.unique(sure).tolist():
            rows = sure == nonnegative
            units = self.curve(Power(exponent, nonnegative=nonnegative), x[rows], node)
            total += units.scattered(rows)
        return total

    def product(self, first: Affine, second: Affine, node: Node) -> Affine:
        """`first * second`, row by row. A constant factor needs no unit, and equal factors are a square."""
        both = first.varies & second.varies
        total = first.scaled(second.bias * ~second.varies)
        total += second.scaled(first.bias * (second.varies & ~first.varies))
        difference = first - second
        equal = both & ~difference.varies & (difference.bias == 0)
        if equal.any():
            total += self.power(first[equal], 2, node).scattered(equal)
        if count := int((general := both & ~equal).sum()):
            pairs = Affine.stack([first[general], second[general]])[
                np.arange(2 * count).reshape(2, -1).T.ravel()
            ]
            units = self.apply(Product(), [pairs], node)
            total += units[2 * np.arange(count)].scattered(general)
        return total

    def terms(self, x: Affine, kind: type[Operation]) -> Layer | None:
        """The unit behind each coefficient of `x`, if all were added together and are of just this type."""
        columns = x.weight.indices
        for batch, span in reversed(self.batches) if len(columns) else ():
            if len(span) and span[0] <= columns.min():
                fits = type(batch.operation) is kind and columns.max() <= span[-1]
                return batch[columns - span[0]] if fits else None
        return None

    def ranges(self) -> Interval:
        """Bounds on the values so far that hold for all inputs."""
        for batch, columns in self.batches:
            if len(columns) and columns[0] == self._ranges.shape[1]:
                self._ranges = np.hstack([self._ranges, batch.interval(*self._ranges)])
        return self._ranges[0], self._ranges[1]

    def _unsigned(self, x: Affine, node: Node) -> Affine:
        """`x`, or for leaky ReLUs their sizes, which unlike them are convex and never negative."""
        units = self.terms(x, Maximum) if x.has_single_terms and not x.bias.any() else None
        if units is None:
            return x
        (first, rest), slope = units.arguments, cast(Maximum, units.operation).slope
        if slope.any() and not (rest.weight.nnz or rest.bias.any()):
            x = self.leaky(first, -abs(slope), node).scaled(x.weight.data)
        return x.scaled(np.sign(x.weight.data))

    def _log_add_exp(self, first: Affine, second: Affine, node: Node) -> Affine:
        """Terms common to both are taken out, as the maximum is that guards a log-sum-exp from overflow."""
        width = max(first.width, second.width)
        weight = first.matrix(width)
        common = Affine(weight - weight.multiply(weight != second.matrix(width)), np.zeros(len(first)))
        return self.apply(LogAddExp(), [first - common, second - common], node) + common

    def _reduced(self, combine: Callable[[Affine, Affine], Affine], x: Affine, table: Array) -> Affine:
        """Each row of a table of indices into `x`, combined in pairs until one value is left."""
        while (width := table.shape[1]) > 1:
            half = width // 2
            winners = combine(x[table[:, :half].ravel()], x[table[:, half : 2 * half].ravel()])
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
            self.append(replace(layer.of(values), origin=layer.origin + np.array([shift, 0])))
        return network.output.of(values)

    def used_by(self, output: Affine) -> tuple[Array, Array]:
        """Which values these outputs depend on, and which of those feed a unit."""
        used, inner = np.zeros((2, self.n_values), dtype=bool)
        used[output.weight.indices] = True
        for batch, columns in reversed(self.batches):
            needed = used[columns] = batch.across_groups(used[columns])
            for rows in batch.arguments:
                feeding = rows.weight.indices[needed[rows.entry_rows]]
                used[feeding] = inner[feeding] = True
        return used, inner

    def finish(self, output: Affine, node: Node | None = None) -> Network:
        """The network with these logits: unused units dropped, and the rest layered by depth and kind."""
        used, depth = self.used_by(output)[0], np.zeros(self.n_values, dtype=int)
        members: dict[tuple[int, Hashable], list[tuple[Layer, Array]]] = {}
        for batch, columns in self.batches:
            below = np.max([rows.row_max(depth[rows.weight.indices]) for rows in batch.arguments], axis=0)
            levels = depth[columns] = 1 + batch.across_groups(below)
            for level in np.unique(levels[used[columns]]):
                units = used[columns] & (levels == level)
                members.setdefault((level, batch.operation.kind), []).append((batch[units], columns[units]))
        groups = [members[key] for key in sorted(members, key=lambda key: key[0])]
        order = np.concatenate([np.arange(self.n_inputs), *(old for group in groups for _, old in group)])
        position = np.zeros(self.n_values, dtype=int)
        position[order] = np.arange(len(order))
        layers = tuple(
            Layer.stack([batch for batch, _ in group]).mapped(Affine.renumbered, position, len(order))
            for group in groups
        )
        nodes = (*self.nodes, node or Node("output"))
        return _balanced(Network(self.n_inputs, layers, output.renumbered(position, len(order)), nodes))

    def _add(self, operation: Operation, arguments: Sequence[Affine], places: Array, node: Node) -> Affine:
        """Add units, and return them in the rows that `places` marks, with zero in the others."""
        start = self.n_values
        origin = np.column_stack([np.full(len(arguments[0]), len(self.nodes)), np.flatnonzero(places)])
        self.nodes.append(node)
        self.append(Layer(operation, tuple(arguments), origin))
        return Affine.placed(places, start)

    def append(self, batch: Layer) -> Affine:
        """Add units whose origins are among `nodes`, and return them."""
        self.batches.append((batch, self.n_values + np.arange(len(batch))))
        self.n_values += len(batch)
        return Affine.columns(self.batches[-1][1])


def _balanced(network: Network) -> Network:
    """The same function, with no unit on a tiny scale that huge weights then undo, or the reverse.

    A homogeneous operation commutes with a positive factor, and a power of two changes no digits. Other
    units of measure for the inputs or the outputs change one side of a unit only, and so rescale nothing.
    """
    outgoing = np.zeros(network.n_values)
    for rows in (network.output, *(rows for layer in network.layers for rows in layer.arguments)):
        np.maximum.at(outgoing, rows.weight.indices, abs(rows.weight.data))
    factor = np.ones(network.n_values)
    for layer, span in zip(network.layers, network.spans, strict=True):
        if not layer.operation.is_homogeneous:
            continue
        weights = [
            rows.row_max(abs(rows.weight.data) / factor[rows.weight.indices]) for rows in layer.arguments
        ]
        biases = [abs(rows.bias) for rows in layer.arguments]
        with np.errstate(divide="ignore"):
            by_weight, by_bias, out = np.log2(
                [np.max(weights, axis=0), np.max(biases, axis=0), outgoing[span]]
            )
        # Weights may be odd only because the inputs' units are, so a bias of a fitting size has the say.
        into = np.where(abs(by_bias) < abs(by_weight), by_bias, by_weight)
        power = np.where(abs(into) < abs(out), -into, out)
        lopsided = np.isfinite(into) & np.isfinite(out) & ((into < 0) != (out < 0)) & (abs(power) > IMBALANCE)
        factor[span][lopsided] = 2.0 ** np.round(power[lopsided])
    if (factor == 1).all():
        return network
    old = Affine.columns(np.arange(network.n_values)).scaled(1 / factor)
    layers = tuple(
        layer.of(old).mapped(Affine.scaled, factor[span])
        for layer, span in zip(network.layers, network.spans, strict=True)
    )
    return replace(network, layers=layers, output=network.output.of(old))
