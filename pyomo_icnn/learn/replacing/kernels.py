"""Kernel regression and classification for a few hundred points.

A Gaussian process with the kernel K(a, b) = k(|a - b|^2 / length^2) + 1 + a.b predicts

    f(z) = K(z, Z) w,   w = (K(Z, Z) + nugget I)^-1 y,

and has the variance s^2 (K(z, z) - K(z, Z) K^-1 K(Z, z)), with s^2 = y.w / rows. Its log-likelihood
is -rows/2 log s^2 - 1/2 log det K, by which kernels are compared (Rasmussen and Williams, 2006).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.spatial.distance import cdist

Profile = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # k and its derivative, at squared distances


def gaussian(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For functions that are smooth throughout."""
    value = np.exp(-0.5 * np.minimum(squares, 200))
    return value, -0.5 * value


def matern52(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For functions with two derivatives."""
    r = np.sqrt(5 * squares)
    decay = np.exp(-r)
    return (1 + r + 5 / 3 * squares) * decay, -5 / 6 * (1 + r) * decay


def matern32(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For functions with kinks."""
    r = np.sqrt(3 * squares)
    decay = np.exp(-r)
    return (1 + r) * decay, -1.5 * decay


class Kernel(NamedTuple):
    """`length` is in units of the points' spread. A large `nugget` smooths noise."""

    profile: Profile
    length: float
    nugget: float = 1e-12


class KernelSpace:
    """Coordinates z(u) in which some points of the unit box are centred, with a spread of 1.

    Where `ratio` is positive, z follows log(1 + ratio u). That is the logarithm of a positive variable,
    in which the power laws of engineering are linear.
    """

    def __init__(self, U: np.ndarray, ratio: np.ndarray) -> None:
        self._ratio = np.maximum(ratio, 1e-12)
        self._centre, self._spread = np.zeros(U.shape[1]), 1.0
        Z = self(U)
        self._centre, self._spread = Z.mean(axis=0), float(np.sqrt(Z.var(axis=0).sum())) or 1.0
        self.points = self(U)
        self.squares = cdist(self.points, self.points, "sqeuclidean")
        self.linear = 1 + self.points @ self.points.T

    def __call__(self, U: np.ndarray) -> np.ndarray:
        stretched = np.log1p(self._ratio * np.maximum(U, 0)) / np.log1p(self._ratio) + np.minimum(U, 0)
        return (stretched - self._centre) / self._spread

    def slopes(self, U: np.ndarray) -> np.ndarray:
        """The derivative of each z by its u."""
        return self._ratio / (1 + self._ratio * np.maximum(U, 0)) / np.log1p(self._ratio) / self._spread


class Process:
    """A kernel on some points. `weights` has a column for each function that it predicts."""

    weights: np.ndarray

    def __init__(self, coordinates: KernelSpace, kernel: Kernel) -> None:
        self.coordinates, self.kernel = coordinates, kernel
        gram = kernel.profile(coordinates.squares / kernel.length**2)[0] + coordinates.linear
        nugget = kernel.nugget + 4e-15 * len(gram) * gram.diagonal().max()  # rounding must not break it
        self._factor = cholesky(gram + nugget * np.eye(len(gram)), lower=True, check_finite=False)

    def likelihood(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column of values: its log-likelihood, and its amplitude s."""
        whitened = solve_triangular(self._factor, Y, lower=True, check_finite=False)
        amplitude = np.sqrt((whitened**2).mean(axis=0)) + 1e-150
        return -len(Y) * np.log(amplitude) - np.log(self._factor.diagonal()).sum(), amplitude

    def regress(self, Y: np.ndarray) -> None:
        """Predict the columns of `Y`."""
        self.weights = cho_solve((self._factor, True), Y, check_finite=False)

    def errors_left_out(self, y: np.ndarray) -> np.ndarray:
        """Each value's prediction from all the others, less that value."""
        inverse = cho_solve((self._factor, True), np.eye(len(y)), check_finite=False)
        return np.asarray(-(inverse @ y) / inverse.diagonal())

    def separate(self, signs: np.ndarray) -> None:
        """For each column of signs, predict the smoothest f with sign * f >= 1: a support vector machine.

        Its dual is to minimise |L' (sign * a)|^2 / 2 - sum(a) over a >= 0, where K = L L'.
        """
        targets = solve_triangular(self._factor, signs, lower=True, check_finite=False)
        duals = [
            nnls(self._factor.T * sign, target, maxiter=50 * len(sign))[0]
            for sign, target in zip(signs.T, targets.T, strict=True)
        ]
        self.weights = signs * np.array(duals).T

    def __call__(self, U: np.ndarray) -> np.ndarray:
        return self._against(self.coordinates(U))[0] @ self.weights

    def gradients(self, U: np.ndarray) -> np.ndarray:
        """With the shape (rows, functions, inputs)."""
        Z, points = self.coordinates(U), self.coordinates.points
        radial = 2 / self.kernel.length**2 * self._against(Z)[1]
        by_point = radial[:, :, None] * (Z[:, None] - points) + points
        return self.weights.T @ by_point * self.coordinates.slopes(U)[:, None]

    def deviation(self, U: np.ndarray) -> np.ndarray:
        """The standard deviation of each prediction, for an amplitude of 1."""
        Z = self.coordinates(U)
        explained = solve_triangular(self._factor, self._against(Z)[0].T, lower=True, check_finite=False)
        variance = 2 + (Z**2).sum(axis=1) - (explained**2).sum(axis=0)
        return np.sqrt(np.maximum(variance, 0) + self.kernel.nugget * (self.kernel.nugget > 1e-9))

    def _against(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = self.coordinates.points
        value, slope = self.kernel.profile(cdist(Z, points, "sqeuclidean") / self.kernel.length**2)
        return value + 1 + Z @ points.T, slope
