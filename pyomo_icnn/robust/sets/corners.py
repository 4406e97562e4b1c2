"""The corners of a polyhedron's shadow on a few of its entries.

The hull of some of its points grows until no LP finds a point beyond any facet (Lassez and Lassez, 1992).
"""

from itertools import product

import numpy as np
from scipy.linalg import null_space

from ...network import Array
from .polyhedron import Polyhedron

MAX_ENTRIES, MAX_CORNERS = 6, 200
FLAT = 1e-8  # of an entry's extent


def corners_of(polyhedron: Polyhedron, entries: Array, inside: Array) -> Array | None:
    """Scenarios whose hull holds all values of some entries, or None if there are too many.

    Args:
        polyhedron: The set.
        entries: Their numbers.
        inside: Any scenario of the set.
    """
    entries = entries[polyhedron.extent[entries] > 0]
    if len(entries) > MAX_ENTRIES:
        return None
    if len(entries) and len(polyhedron.program.rows):
        return _Shadow(polyhedron, entries, inside).corners()
    corners = np.tile(inside, (2 ** len(entries), 1))
    corners[:, entries] = [*product(*np.transpose(polyhedron.box)[entries])]
    return corners


class _Shadow:
    """Known scenarios. Their coordinates are the entries, from the first scenario and over their extents."""

    def __init__(self, polyhedron: Polyhedron, entries: Array, inside: Array) -> None:
        self.polyhedron, self.entries, self.scenarios = polyhedron, entries, [inside]

    def corners(self) -> Array | None:
        from scipy.spatial import ConvexHull, QhullError  # it is slow to import

        axes = self._span()
        if axes.shape[1] < 2:
            ends = [self._farthest(sign * axis) for axis in axes.T for sign in (1, -1)]
            return np.array(ends or self.scenarios[:1])
        confirmed: set[bytes] = set()
        while True:
            try:
                hull = ConvexHull(self._coordinates(self.scenarios) @ axes)
            except QhullError:
                return None
            if len(hull.vertices) > MAX_CORNERS:
                return None
            facets = {(facet.round(9) + 0.0).tobytes(): facet for facet in hull.equations}
            beyond = [
                self._extend(axes @ facets[key][:-1], -facets[key][-1])
                for key in facets
                if key not in confirmed
            ]
            if not any(beyond):
                return np.array(self.scenarios)[hull.vertices]
            confirmed.update(facets)

    def _span(self) -> Array:
        """Find scenarios that span the shadow, and return its axes as columns. It may be flat."""
        while True:
            across = null_space(self._coordinates(self.scenarios), rcond=FLAT / 100)
            if not any(self._extend(sign * normal, 0.0) for normal in across.T for sign in (1, -1)):
                return null_space(across.T) if across.size else np.eye(len(self.entries))

    def _extend(self, normal: Array, level: float) -> bool:
        """Keep the farthest scenario along a direction, if it lies beyond a level. Return whether it does."""
        scenario = self._farthest(normal)
        if is_beyond := bool(self._coordinates([scenario])[0] @ normal > level + FLAT):
            self.scenarios.append(scenario)
        return is_beyond

    def _farthest(self, normal: Array) -> Array:
        direction = np.zeros(self.polyhedron.size)
        direction[self.entries] = normal / self.polyhedron.extent[self.entries]
        return self.polyhedron.worst_case(direction).point

    def _coordinates(self, scenarios: list[Array]) -> Array:
        return (np.array(scenarios) - self.scenarios[0])[:, self.entries] / self.polyhedron.extent[
            self.entries
        ]
