"""A small ICNN for smooth functions on a small box, trained by least squares in milliseconds.

Each output is   y(u) = a.u + b + sum over directions d and knots k of w[d, k] relu(d.(u - centre) - k),
with w >= 0, so that it is convex. The directions are eigenvectors of a quadratic fit u'Hu to the data.
"""

from collections.abc import Callable

import numpy as np
import onnx
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import nnls

from ...network.metadata import Metadata
from ...onnx_io.write import Graph

KNOTS = np.array([-0.7, -0.3, -0.07, 0.07, 0.3, 0.7])
MOST_DIRECTIONS = 48
NEGLIGIBLE = 1e-7  # for outputs that vary by about 1


def fit_locally(U: np.ndarray, Y: np.ndarray, importance: np.ndarray) -> tuple[onnx.ModelProto, np.ndarray]:
    """One convex output per column of `Y` on [-1, 1]^n, and each column's error under a quadratic fit.

    The hidden units are hinges across the directions in which the quadratic fits curve upwards most,
    weighed by each column's `importance`. Their weights are a non-negative least-squares fit. All other
    curvature is first taken out of `Y`, about the first row of `U`, so that the slopes are right there.
    """
    affine = np.c_[U, np.ones(len(U))]
    inverse = np.linalg.pinv(affine, rcond=1e-9)

    def curved(values: np.ndarray) -> np.ndarray:
        """What is left of each column once the best plane is taken out."""
        return values - affine @ (inverse @ values)

    # Choose the directions.
    hessians, errors = _quadratic_fit(U, curved(Y), curved)
    curvatures, axes = np.linalg.eigh(hessians)
    gains = curvatures * importance[:, None] * (curvatures > 0.02 * curvatures[:, -1:])
    best = np.argsort(-gains, axis=None, kind="stable")[:MOST_DIRECTIONS]
    owners, ranks = np.unravel_index(best[gains.ravel()[best] > 1e-5], gains.shape)
    directions = axes[owners, :, ranks]

    # Take out the curvature that no direction stands for.
    steps = U - U[0]
    curvatures[owners, ranks] = 0
    Y = Y - np.array([(steps @ a) ** 2 @ c for a, c in zip(axes, curvatures, strict=True)]).T

    # Fit the hinges' weights w, and then the plane a.u + b to what is left.
    directions /= np.abs(steps @ directions.T).max(axis=0)[:, None]
    hidden = _clean(directions.repeat(len(KNOTS), axis=0))
    bias, owners = -np.tile(KNOTS, len(directions)) - hidden @ U[0], owners.repeat(len(KNOTS))
    Z = np.maximum(U @ hidden.T + bias, 0)
    weights = np.zeros((Y.shape[1], len(bias)))
    for j in np.unique(owners):
        weights[j, owners == j] = _clean(nnls(curved(Z[:, owners == j]), curved(Y[:, j]), maxiter=10**4)[0])
    linear = (inverse @ (Y - Z @ weights.T)).T

    graph = Graph()
    u = graph.input("u", U.shape[1])
    y = graph.linear(u, _clean(linear[:, :-1]), linear[:, -1])
    if (used := weights.any(axis=0)).any():
        z = graph.relu(graph.linear(u, hidden[used], bias[used]))
        y = graph.node("Add", y, graph.linear(z, weights[:, used]))
    return graph.model({"y": (y, Y.shape[1])}, Metadata()), errors


def _quadratic_fit(
    U: np.ndarray, residuals: np.ndarray, curved: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression in its kernel form, which needs no more rows in many dimensions than in few.

    With K = (U U')^2 less its planes, the duals are (K + ridge I)^-1 residuals, and H = U' diag(duals) U.
    """
    kernel = curved(curved((U @ U.T) ** 2).T)
    ridge = 1e-6 * kernel.trace() / len(U) + 1e-9
    dual = curved(cho_solve(cho_factor(kernel + ridge * np.eye(len(U))), residuals))
    hessians = np.array([(U.T * column) @ U for column in dual.T])
    return hessians, (residuals - kernel @ dual).std(axis=0)


def _clean(weights: np.ndarray) -> np.ndarray:
    return np.where(np.abs(weights) > NEGLIGIBLE, weights, 0)
