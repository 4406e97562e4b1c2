"""Which side of each unit a use of a network needs.

A unit's lower side is z >= f(arguments), and its upper side z <= f(arguments). For a maximum the first is
linear, and the second needs a binary. A positive coefficient, or an operation that rises, passes a need on
to the value that it acts on. A negative one, or one that falls, swaps it.
"""

from typing import NamedTuple

import numpy as np

from ..errors import Error
from .affine import Affine, Array
from .network import Network


class Sides(NamedTuple):
    """Per entry: whether its variable must be at least (`lower`) or at most (`upper`) the true value."""

    lower: Array
    upper: Array

    @classmethod
    def of(cls, relation: str, count: int) -> "Sides":
        if not isinstance(relation, str) or relation not in ("==", ">=", "<="):
            raise Error(f'relation must be "==", ">=" or "<=", not {relation!r}.')
        return cls(np.full(count, relation != "<="), np.full(count, relation != ">="))

    def before(self, monotonicity: int) -> "Sides":
        """What these needs on an operation's units ask of its pieces."""
        either = self.lower | self.upper
        return Sides(*self[::monotonicity]) if monotonicity else Sides(either, either)

    def pass_through(self, rows: Affine, into: "Sides", live: Array | bool = True) -> None:
        """Mark in `into` what these needs on `rows` ask of the values in them."""
        lower, upper = (self.lower & live)[rows.entry_rows], (self.upper & live)[rows.entry_rows]
        positive, columns = rows.weight.data > 0, rows.weight.indices
        into.lower[columns[np.where(positive, lower, upper)]] = True
        into.upper[columns[np.where(positive, upper, lower)]] = True


def needed_sides(network: Network, outputs: Sides, live: tuple[Array, Array] | None = None) -> Sides:
    """The sides needed of every value. `live` marks, per unit, the first and second pieces that can win."""
    needs = Sides(*np.zeros((2, network.n_values), dtype=bool))
    outputs.pass_through(network.output, needs)
    for layer, span, units in reversed(
        [*zip(network.layers, network.spans, network.unit_spans, strict=True)]
    ):
        own = Sides(*(layer.across_groups(side[span]) for side in needs))
        here = own.before(layer.operation.monotonicity)
        if layer.operation.domain[0] > -np.inf:  # a variable above its true value could hide a breach of this
            here = Sides(here.lower, own.lower | own.upper)
        for index, piece in enumerate(layer.pieces):
            here.pass_through(piece, needs, True if live is None else live[index][units])
    return needs


def is_convex_use(network: Network, outputs: Sides) -> bool:
    """Whether the use is a convex set for all inputs, so that every tangent to a logit is a valid cut."""
    return not ((outputs.lower & ~network.proved[0]) | (outputs.upper & ~network.proved[1])).any()


def is_smooth_use(network: Network, outputs: Sides) -> bool:
    """Whether the use needs a smooth unit, and so cannot be written as a MIP."""
    if not network.is_smooth.any():
        return False
    return bool(
        (np.any(needed_sides(network, outputs), axis=0)[network.n_inputs :] & network.is_smooth).any()
    )


def is_linear_use(network: Network, outputs: Sides) -> bool:
    """Whether the use is an LP for all inputs."""
    return is_convex_use(network, outputs) and not is_smooth_use(network, outputs)


def first_offender(network: Network, outputs: Sides) -> str | None:
    """Describe the operation or the weight, nearest the outputs, that keeps a use from being convex."""
    needs = needed_sides(network, outputs)
    return _offending_operation(network, needs) or _offending_weight(network, outputs, needs)


def _offending_operation(network: Network, needs: Sides) -> str | None:
    """A smooth unit that is of no use to the proof, on the side that is needed of it or of its argument."""
    for layer, span in zip(network.layers[::-1], network.spans[::-1], strict=True):
        operation, lower, either = layer.operation, needs.lower[span], needs.lower[span] | needs.upper[span]
        is_curved = layer.pre_activation.row_max(layer.pre_activation.weight.indices >= network.n_inputs)
        faults = {
            "is neither convex nor concave": either & (operation.curvature == "unknown"),
            "is concave where it would have to be convex": lower & (operation.curvature == "concave"),
            "does not rise with its argument, which is not affine": either
            & is_curved
            & (operation.monotonicity < 1),
        }
        for fault, units in faults.items():
            if units.any():
                return f"{network.nodes[layer.origin[units.argmax(), 0]].label} {fault}"
    return None


def _offending_weight(network: Network, outputs: Sides, needs: Sides) -> str | None:
    """The weight that makes a unit need its upper side."""
    origin = np.concatenate([np.zeros((network.n_inputs, 2), int), *(x.origin for x in network.layers)])
    last = np.column_stack([np.full(network.n_logits, len(network.nodes) - 1), np.arange(network.n_logits)])
    candidates = [(network.output, outputs.lower, -1, last)]
    for layer, span in zip(network.layers[::-1], network.spans[::-1], strict=True):
        candidates += [(piece, needs.lower[span], -1, layer.origin) for piece in layer.pieces]
    candidates.insert(len(candidates) if outputs.lower.any() else 0, (network.output, outputs.upper, 1, last))
    for rows, needed, sign, targets in candidates:
        data, columns = rows.weight.data, rows.weight.indices
        found = np.flatnonzero(needed[rows.entry_rows] & (sign * data > 0) & (columns >= network.n_inputs))
        if len(found):
            (source, i), (target, j) = origin[columns[found[0]]], targets[rows.entry_rows[found[0]]]
            via = network.nodes[target].via.get(source)
            return (
                f"the weight {data[found[0]]:.6g}{f' of {via}' if via else ''}, from "
                f"{network.nodes[source].label}[{i}] to {network.nodes[target].label}[{j}], "
                f"is {'positive' if sign > 0 else 'negative'}"
            )
    return None
