"""Backward bounds on a second layer, for all its units and many boxes, as three matrix products.

Let the first layer be f(A x + a), and the second's pre-activations W f + D x + d. With the lines
s t + c <= f(t) <= (s + e) t + c + g of one box, the plane under pre-activation v has the slopes

    D[v, i] + sum over u of (s[u] W[v, u] + e[u] min(W[v, u], 0)) A[u, i],

and the plane over it has max for min. Only s and e depend on the box, so the products W A are formed once.
"""

from dataclasses import dataclass

import numpy as np

from .affine import Affine, Array
from .layer import Layer
from .operations import Lines

MAX_ENTRIES = 1 << 18  # of each product W A


@dataclass(frozen=True, eq=False)
class SecondLayer:
    """A layer whose pre-activations hold only inputs and units of first layers.

    Attributes:
        sources: The indices of those first layers.
        first, direct: (A, a) and (D, d), with the matrices transposed.
        weights: W, its negative part and its positive part, transposed.
        products: The same three times A, each with the shape (first units, inputs, units).
    """

    sources: list[int]
    first: tuple[Array, Array]
    direct: tuple[Array, Array]
    weights: Array
    products: Array

    @classmethod
    def of(cls, layers: tuple[Layer, ...], index: int, starts: Array) -> "SecondLayer | None":
        """None if that layer is no second one, or is too large."""
        n, rows = int(starts[1]), layers[index].pre_activation
        sources = [g - 1 for g in np.unique(np.searchsorted(starts, rows.weight.indices, "right") - 1) if g]
        before = [layers[source] for source in sources]
        is_first = all(piece.weight.indices.max(initial=0) < n for x in before for piece in x.pieces)
        is_plain = all(layer.operation.width == 1 for layer in before)
        if not (before and is_first and is_plain) or sum(map(len, before)) * n * len(rows) > MAX_ENTRIES:
            return None
        columns = np.concatenate([np.arange(starts[source + 1], starts[source + 2]) for source in sources])
        whole = rows.matrix(starts[-1])
        W, D = whole[:, columns].toarray().T, whole[:, :n].toarray().T
        first = Affine.stack([layer.pre_activation for layer in before])
        linear = Affine.stack([layer.linear_part for layer in before])
        A, weights = first.matrix(n).toarray(), np.array([W, np.minimum(W, 0), np.maximum(W, 0)])
        direct = D + linear.matrix(n).T @ W, rows.bias + linear.bias @ W
        return cls(sources, (A.T, first.bias), direct, weights, weights[:, :, None] * A[:, :, None])

    def is_cheaper(self, inputs: int, unstable: float) -> bool:
        """Than a backward pass for so many units of each box, of whose inputs so many vary."""
        before, units = self.weights.shape[1:]
        return inputs * units * (before + 20) + 50 * (before + units) < unstable * (50 * before + 500)

    def bounds(
        self, lines: list[Lines], centre: Array, radius: Array, varying: Array
    ) -> tuple[Array, Array, Array]:
        """Bounds on the pre-activations, and the sizes of both planes' slopes along the `varying` inputs."""
        own = Lines.side_by_side([lines[source] for source in self.sources])
        a = centre @ self.first[0] + self.first[1]
        under = own.slope * a if own.intercept is None else own.slope * a + own.intercept
        at_centre = under @ self.weights[0] + centre @ self.direct[0] + self.direct[1]
        ends = at_centre + (own.extra_slope * a + own.extra_intercept) @ self.weights[1:]

        products = self.products[:, :, varying].reshape(*self.weights.shape[:2], -1)
        slopes = own.extra_slope @ products[1:]
        slopes += own.slope @ products[0] + self.direct[0][varying].ravel()
        sizes = np.abs(slopes, out=slopes).reshape(2, len(a), len(varying), ends.shape[2])
        swing = (radius[:, None, varying] @ sizes)[:, :, 0]
        return ends[0] - swing[0], ends[1] + swing[1], sizes
