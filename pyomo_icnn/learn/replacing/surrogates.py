"""Convex models of the true problem on one trust region, and how each tightens after a failed check."""

import numpy as np

from ...onnx_io import load
from ..sets import fit_set
from .local import fit_locally
from .violation import is_feasible


class FittedViolations:
    """One convex output for each violation that can reach 0 in the region: `network(u) + shift <= 0`.

    Row 0 of `U` and `V` is the centre, where the outputs start out exact.
    """

    def __init__(self, U: np.ndarray, V: np.ndarray) -> None:
        deviation = V.std(axis=0)
        highest = np.maximum(V.max(axis=0), V.mean(axis=0) + np.sqrt(3 * U.shape[1]) * deviation)
        size = np.abs(V).max(axis=0)
        scales = np.where(deviation > 1e-12 * size, deviation, np.where(size > 0, size, 1))
        highest = highest / scales
        self._columns = np.flatnonzero((highest > 0) | (highest == highest.max()))
        self._scales = scales[self._columns]
        Y = V[:, self._columns] / self._scales
        importance = 1 / (1 + 10 * np.minimum(Y[0], 0) ** 2)
        model, errors = fit_locally(U, Y - Y[0], importance)
        self.network = load(model)
        self.roughness = (errors * importance).max()
        self.shift = Y[0] - self.network(U[:1])[0]
        self._solves = 0

    def tighten(self, u: np.ndarray, violations: np.ndarray) -> bool:
        """Make the outputs exact at a solution, plus a margin that grows. Whether to solve again."""
        if (self._solves and is_feasible(violations)) or not np.isfinite(violations).all():
            return False
        self._solves += 1
        error = violations[self._columns] / self._scales - self.network(u[None])[0]
        # Later corrections overshoot, or the solutions would creep up to the boundary from outside.
        overshoot = np.maximum(error - self.shift, 0) * (self._solves - 1) / 2
        self.shift = error + overshoot + 1e-5 * 4**self._solves
        return True


class FittedSet:
    """A trained convex set, for labels that are yes or no, or not smooth: `network(u) + shift <= 0`."""

    def __init__(self, U: np.ndarray, V: np.ndarray, signed: bool, seed: int) -> None:
        feasible, side = is_feasible(V), np.ones(U.shape[1])
        violation = np.nan_to_num(V, nan=np.inf, posinf=np.inf) if signed else None
        options: dict = {"hidden": (32,), "steps": 400, "holdout": 0, "seed": seed}
        learned = fit_set(U, feasible, violation=violation, lower=-side, upper=side, **options)
        self.network = load(learned)
        self._inside = learned(U[feasible])
        self._passed, self._failed, self._share = 0.0, 1.0, 0.75
        self.shift = self._level()

    def tighten(self, u: np.ndarray, violations: np.ndarray) -> bool:
        """Bisect for the largest share of the feasible samples whose level gives a feasible solution."""
        if is_feasible(violations):
            self._passed = self._share
        else:
            self._failed = self._share
        self._share = (self._passed + self._failed) / 2
        self.shift = self._level()
        return True

    def _level(self) -> np.ndarray:
        return -np.quantile(self._inside, [self._share])
