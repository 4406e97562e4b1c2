"""Planes under and over a network's logits, for very many boxes of its inputs at once."""

from dataclasses import dataclass

import numpy as np

from ...network import Array, Network, Relaxation
from ..parallel import chunks
from ..run import Run

CHUNK_ENTRIES = 1 << 16  # boxes times units: small enough for the cache, large enough to hide Python


@dataclass(frozen=True, eq=False)
class Enclosure:
    """`slopes[b, r] @ inputs + constants[b, r] <= weights[r] @ logits` on box b.

    `phases` has, per box and unit, 1 if the unit is on in the whole box, -1 if it is off, and otherwise 0.
    """

    slopes: Array
    constants: Array
    phases: Array


def both_sides(count: int) -> Array:
    """The weights that give a plane under each of so many logits, and then one under each negated logit."""
    return np.vstack([np.eye(count), -np.eye(count)])


def phases_between(network: Network, low: Array, high: Array) -> Array:
    """The phases of units whose pre-activations lie between these bounds."""
    return ((low >= 0).view(np.int8) - ((high <= 0) & (low < 0)).view(np.int8)) * network.is_kinked


def bounds_of(phases: Array) -> tuple[Array, Array]:
    """Lines around a stable unit depend on its phase alone, so any bounds of the right sign will do."""
    return np.array([-np.inf, 1.0, -1.0])[phases], np.array([np.inf, 1.0, -1.0])[phases]


def enclose(
    run: Run, network: Network, weights: Array, lower: Array, upper: Array, phases: Array | None = None
) -> Enclosure:
    """Planes for each box, given the `phases` of a box around it, if they are known.

    Raises:
        TimeoutError: The run's deadline passed.
    """

    def enclosed(part: slice) -> tuple[Array, Array, Array]:
        if not run.deadline.left:
            raise TimeoutError
        boxes = np.arange(part.stop - part.start)
        known = np.zeros((len(boxes), network.n_units), np.int8) if phases is None else phases[part]
        relaxation = Relaxation(network, lower[part], upper[part], bounds_of(known))
        slopes, constants = relaxation.planes(np.tile(weights, (len(boxes), 1)), boxes.repeat(len(weights)))
        found = phases_between(network, relaxation.low, relaxation.high)
        shape = len(boxes), len(weights)
        return slopes.reshape(*shape, network.n_inputs), constants.reshape(shape), found

    parts = run.workers.map(enclosed, chunks(len(lower), CHUNK_ENTRIES // (network.n_units + 1)))
    return Enclosure(*map(np.concatenate, zip(*parts, strict=True)))
