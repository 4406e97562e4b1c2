"""Maximising a network of the scenario over the uncertainty set."""

from dataclasses import replace

import numpy as np

from ...backends import Limits
from ...network import Affine, Array, Network
from ..sets.polyhedron import Polyhedron
from .masters import minimize_with, with_outputs

STARTS, STEPS = 5, 40


def by_milp(network: Network, polyhedron: Polyhedron, limits: Limits) -> Array | None:
    """The global maximum, within the limits. For a concave network this is an LP."""
    own, scaling = np.arange(polyhedron.size), polyhedron.scaling
    lower, upper = polyhedron.scaled.lower.copy(), polyhedron.scaled.upper.copy()
    lower[own], upper[own] = polyhedron.in_own_units.box
    program, output = with_outputs(replace(polyhedron.scaled, lower=lower, upper=upper), network)
    point = minimize_with(
        program, -output, network, scaling.of_scaled(Affine.columns(own)), output, limits
    ).point
    return None if point is None else polyhedron.unscaled(point)


def by_gradient(network: Network, polyhedron: Polyhedron, random: np.random.Generator) -> Array:
    """The best point that projected gradient ascent meets, from several starts, in the set's own units."""
    scaled, scale = polyhedron.in_own_units, polyhedron.scaling.scale[: polyhedron.size]
    points = scaled.sample(STARTS, random)
    met, diameter = [points], np.linalg.norm(scaled.box[1] - scaled.box[0])
    for length in diameter * np.geomspace(0.5, 0.005, STEPS):
        slopes = network.gradient(polyhedron.unscaled(points)) * scale
        sizes = np.linalg.norm(slopes, axis=1, keepdims=True)
        points = scaled.project(points + length * slopes / np.where(sizes > 0, sizes, 1))
        met.append(points)
    scenarios = polyhedron.unscaled(np.vstack(met))
    return scenarios[np.argmax(network(scenarios))]
