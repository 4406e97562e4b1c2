"""Maximising a network of the scenario over the uncertainty set."""

from dataclasses import replace

import numpy as np

from ...network import Array, Network
from ..milp import Limits
from ..sets.polyhedron import Polyhedron
from .masters import minimise_with, with_outputs

STARTS, STEPS = 5, 40


def by_milp(network: Network, polyhedron: Polyhedron, limits: Limits) -> Array | None:
    """The global maximum, within the limits. For a concave network this is an LP."""
    program, rest = polyhedron.program, slice(polyhedron.size, None)
    lower, upper = map(np.append, polyhedron.box, (program.lower[rest], program.upper[rest]))
    program, output = with_outputs(replace(program, lower=lower, upper=upper), network)
    point = minimise_with(program, -output, network, output, limits).point
    return None if point is None else point[: polyhedron.size]


def by_gradient(network: Network, polyhedron: Polyhedron, random: np.random.Generator) -> Array:
    """The best point that projected gradient ascent meets, from several starts."""
    points = polyhedron.sample(STARTS, random)
    met, reach = [points], np.linalg.norm(polyhedron.box[1] - polyhedron.box[0])
    for length in reach * np.geomspace(0.5, 0.005, STEPS):
        slopes = network.gradient(points)
        sizes = np.linalg.norm(slopes, axis=1, keepdims=True)
        points = polyhedron.project(points + length * slopes / np.where(sizes > 0, sizes, 1))
        met.append(points)
    points = np.vstack(met)
    return points[np.argmax(network(points))]
