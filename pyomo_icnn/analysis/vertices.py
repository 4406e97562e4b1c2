"""Whether one convex set lies in another, by the vertices of a polytope around the first (Hoffman, 1981).

A convex function is largest over a polytope at a vertex. So {inner <= 0} lies in {outer <= 0} once `outer`
is at most 0 at every vertex. A vertex where it is not is cut off, by the tangent to `inner` at the point
where the line from a centre to that vertex leaves the set. If `outer` is positive there, that is a witness.
"""

import numpy as np

from ..network import Array, Network
from .query import TOLERANCE, Budget

MAX_INPUTS = 7
MAX_VERTICES = 400_000
FIRST_CUTS = 30  # in a round; later rounds add half as many as there are
DEPTH = 1e-4  # how far under 0 `inner` must be at the centre
HALVINGS = 30


def search_vertices(
    inner: Network, outer: Network, centre: Array, free: Array, budget: Budget
) -> tuple[bool, Array | None]:
    """Whether inclusion is proved, and a witness against it. With neither, another method must decide.

    Args:
        inner, outer: Functions on the box [-1, 1] that vary by about 1.
        centre: A point deep in the first set.
        free: Which inputs can move. The others are 0.
        budget: When to give up, and the seed for the choice of vertices to cut off.
    """
    n, random = int(free.sum()), np.random.default_rng(budget.seed)
    is_convex = inner.proved[0].all() and outer.proved[0].all()
    is_deep = inner(centre).item() < -DEPTH and (abs(centre) < 1 - DEPTH).all()
    if not (is_convex and is_deep and 2 <= n <= MAX_INPUTS):
        return False, None
    from scipy.spatial import HalfspaceIntersection, QhullError  # it is slow to import

    walls = np.column_stack([np.vstack([np.eye(n), -np.eye(n)]), -np.ones(2 * n)])  # walls @ (t, 1) <= 0
    while budget.left:
        try:
            corners = HalfspaceIntersection(walls, centre[free], qhull_options="QJ").intersections
        except QhullError:
            break
        vertices = np.zeros((len(corners), len(free)))
        vertices[:, free] = corners.clip(-1, 1)
        excess = outer(vertices)[:, 0]
        if excess.max() <= TOLERANCE:
            return True, None

        # Neighbouring vertices give like cuts, so only some of those chosen are the worst.
        beyond, count = np.argsort(-excess)[: (excess > TOLERANCE).sum()], max(FIRST_CUTS, len(walls) // 2)
        chosen = np.union1d(beyond[: count // 4], random.permutation(beyond)[:count])
        inside, outside = _crossings(inner, centre, vertices[chosen])
        if (found := outer(inside)[:, 0]).max() > TOLERANCE / 2:
            return False, inside[found.argmax()]
        slopes = inner.gradient(outside)
        cuts = np.column_stack([slopes[:, free], inner(outside)[:, 0] - np.vecdot(slopes, outside)])
        cuts /= np.linalg.norm(cuts[:, :-1], axis=1, keepdims=True).clip(1e-300)
        more = np.unique(np.vstack([walls, cuts.round(12)]), axis=0)
        if len(more) == len(walls) or len(vertices) > MAX_VERTICES:
            break
        walls = more
    return False, None


def _crossings(inner: Network, centre: Array, ends: Array) -> tuple[Array, Array]:
    """On the line from the centre to each end, points just before and after it leaves the set."""
    near, far = np.zeros((len(ends), 1)), np.ones((len(ends), 1))
    for _ in range(HALVINGS):
        middle = (near + far) / 2
        is_inside = inner(centre + middle * (ends - centre)) <= 0
        near, far = np.where(is_inside, middle, near), np.where(is_inside, far, middle)
    return centre + near * (ends - centre), centre + far * (ends - centre)
