"""Writing a convex or concave quadratic form as a sum of squares, whose curvature is plain to see."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ...network import Array

MAX_VARIABLES = 3000  # in one dense factorisation
ROUNDING = 1e-13  # of an eigenvalue, relative to the largest


def definite_parts(
    left: csr_array, right: csr_array, weights: Array, is_square: Array
) -> list[tuple[Array, float, csr_array]]:
    """Find the parts of `sum(weights * (left @ x) * (right @ x))` that are sums of squares in disguise.

    A part is a set of products that shares no variable with the others. One whose products are all
    marked by `is_square`, and have one sign, is left out.

    Returns:
        For each semidefinite part: its products, a sign, and rows R such that it is `sign * |R @ x|**2`.
    """
    incidence = abs(left) + abs(right)
    count, part_of_variable = connected_components(incidence.T @ incidence, directed=False)
    part = part_of_variable[incidence.indices[incidence.indptr[:-1]]]
    half = left.T @ right.multiply(weights[:, None])
    form = csr_array((half + half.T) / 2)

    def any_in_part(parts: Array, marked: Array) -> Array:
        return np.bincount(parts[marked], minlength=count) > 0

    diagonal = form.diagonal()
    is_plain = ~any_in_part(part, ~is_square) & (
        any_in_part(part, weights > 0) != any_in_part(part, weights < 0)
    )
    is_convex, is_concave = (~any_in_part(part_of_variable, sign * diagonal <= 0) for sign in (1, -1))
    found = []
    for index in np.flatnonzero((is_convex | is_concave) & ~is_plain):
        variables, sign = np.flatnonzero(part_of_variable == index), 1.0 if is_convex[index] else -1.0
        if len(variables) > MAX_VARIABLES:
            continue
        root = _square_root(sign * form[variables][:, variables].toarray())
        if root is not None:
            parts, shape = (root.data, variables[root.indices], root.indptr), (root.shape[0], len(diagonal))
            found.append((np.flatnonzero(part == index), sign, csr_array(parts, shape=shape)))
    return found


def _square_root(form: Array) -> csr_array | None:
    """Rows R with `R.T @ R == form`, or None if it is indefinite. Its diagonal is positive."""
    sizes = np.sqrt(form.diagonal())
    form = form / sizes / sizes[:, None]  # so that the units of the variables do not matter
    try:
        root = np.linalg.cholesky(form).T  # which keeps a band sparse
        if root.diagonal().min() ** 2 > ROUNDING:
            return csr_array(root * sizes)
    except np.linalg.LinAlgError:
        pass
    values, vectors = np.linalg.eigh(form)
    if values[0] < -ROUNDING * values[-1]:
        return None
    kept = values > ROUNDING * values[-1]
    return csr_array((vectors[:, kept] * np.sqrt(values[kept])).T * sizes)
