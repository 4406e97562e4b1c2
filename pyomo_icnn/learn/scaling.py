"""The change of coordinates that a network trains in."""

from dataclasses import dataclass

import numpy as np

from ..onnx_io.write import Graph
from .modules import Feed


@dataclass(frozen=True)
class Whitening:
    """u = (context - context_centre) * context_scale, and z = matrix @ (x - centre - drift @ u)."""

    centre: np.ndarray
    matrix: np.ndarray
    drift: np.ndarray
    context_centre: np.ndarray
    context_scale: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, context: np.ndarray, focus: np.ndarray) -> "Whitening":
        """Make the rows in `focus` round and centred for every context, however thin and tilted they lie.

        `drift` is the ridge regression of x on the context. With C the covariance of what is left, in
        standard deviations of each input, `matrix` is C^(-1/2), after C is shrunk towards a ball.
        """
        scale, context_scale = _reciprocal_spread(X), _reciprocal_spread(context)
        u = (context - context.mean(axis=0)) * context_scale
        centre, middle = X[focus].mean(axis=0), u[focus].mean(axis=0)
        x, v = (X[focus] - centre) * scale, u[focus] - middle
        rows, width = x.shape
        drift = np.linalg.solve(v.T @ v + np.eye(v.shape[1]), v.T @ x).T
        x -= v @ drift.T
        # Few rows look thin in directions where their region is not, so they are trusted less.
        shrinkage = min(1.0, (2 * (width + v.shape[1]) / rows) ** 2)
        variances, axes = np.linalg.eigh(x.T @ x / rows)
        variances = (1 - shrinkage) * variances + shrinkage * (variances.mean() or 1.0) + 1e-8
        matrix = (axes / np.sqrt(variances)) @ axes.T * scale
        drift *= X.std(axis=0)[:, None]
        return cls(centre - drift @ middle, matrix, drift, context.mean(axis=0), context_scale)

    def __call__(self, X: np.ndarray, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        u = (context - self.context_centre) * self.context_scale
        return (X - self.centre - u @ self.drift.T) @ self.matrix.T, u

    def write(self, graph: Graph) -> tuple[Feed, str | None]:
        """Declare the graph's inputs, in the user's units."""
        x, u = graph.input("x", len(self.centre)), None
        if len(self.context_centre):
            context = graph.input("context", len(self.context_centre))
            u = graph.node("Mul", graph.node("Sub", context, self.context_centre), self.context_scale)

        def feed(weight: np.ndarray, bias: np.ndarray) -> str:
            folded = weight @ self.matrix
            y = graph.linear(x, folded, bias - folded @ self.centre)
            return y if u is None else graph.node("Sub", y, graph.linear(u, folded @ self.drift))

        return feed, u


def _reciprocal_spread(values: np.ndarray) -> np.ndarray:
    """Zero for a constant column, which the network then ignores."""
    varies = np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0)
    return np.divide(1, values.std(axis=0), out=np.zeros(values.shape[1]), where=varies)
