"""Local optima of a smooth composite, by sequential quadratic programming over its degrees of freedom."""

import warnings
from contextlib import suppress

import numpy as np

from ...network import Array
from ..run import Run
from .composite import Composite

SAMPLES, MAX_STARTS, ITERATIONS = 512, 6, 60
MAX_COLUMNS = 200  # SLSQP is dense
FAR = 64.0  # in scaled units: samples keep within this distance of the origin, or of the box's nearest point


class _Stop(Exception):
    """The run is over, or the functions are not defined at a trial point."""


class LocalNlp:
    """Finds incumbents with SciPy's SLSQP. The integers keep the rounded values of the starting point."""

    def __init__(self, run: Run, composite: Composite) -> None:
        self.run, self.composite = run, composite
        self._at, self._values = np.zeros(0), np.zeros(0)
        self._states: list[Array] = []
        self._jacobian: Array | None = None

    def from_samples(self) -> None:
        """Solve from the best of many samples, and from the next best until a point is feasible."""
        composite = self.composite
        nearest = np.clip(0.0, composite.lower, composite.upper)
        box = np.maximum(composite.lower, nearest - FAR), np.minimum(composite.upper, nearest + FAR)
        U = self.run.rng.uniform(*box, (SAMPLES, len(nearest)))
        U = np.where(composite.integer, U.round(), U)
        slopes, constants = composite.dense_static
        with np.errstate(all="ignore"):
            values = np.hstack([composite(U), U @ slopes.T + constants])
            excess = values[:, 1:].clip(0).sum(axis=1)
        ranks = np.argsort(np.argsort([values[:, 0], excess.round(6)]))  # NaN comes last
        for u in U[np.argsort(ranks[0] + 2 * ranks[1] * (excess != 0))[:MAX_STARTS]]:
            self.solve(u)
            if self.run.incumbent is not None:
                return

    def solve(self, u: Array) -> None:
        """Search from a point, feasible or not, and update the run's incumbent."""
        from scipy.optimize import minimize  # it takes a while to import

        composite = self.composite
        u = np.where(composite.integer, u.round(), u).clip(composite.lower, composite.upper)
        moving = ~composite.integer & (composite.lower < composite.upper)
        scale = np.minimum(composite.upper - composite.lower, np.maximum(abs(u), FAR))[moving] / 4
        start = u[moving]

        def values(step: Array) -> Array:
            u[moving] = start + scale * step
            return self._evaluate(u)

        def jacobian(step: Array) -> Array:
            values(step)
            return self._derivatives()[:, moving] * scale

        def constraint(kind: str, rows: Array) -> dict[str, object]:
            return {"type": kind, "fun": lambda s: -values(s)[rows], "jac": lambda s: -jacobian(s)[rows]}

        if 0 < len(start) <= MAX_COLUMNS:
            kinds = {"eq": composite.equalities, "ineq": composite.inequalities}
            bounds = (np.column_stack([composite.lower, composite.upper])[moving] - start[:, None]) / scale[
                :, None
            ]
            with suppress(_Stop), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                size = max(abs(jacobian(0 * start)[0]).max(), 1.0)  # the first step is along the gradient
                found = minimize(
                    lambda step: values(step)[0] / size,
                    0 * start,
                    jac=lambda step: jacobian(step)[0] / size,
                    method="SLSQP",
                    bounds=bounds,
                    constraints=[constraint(kind, rows) for kind, rows in kinds.items() if len(rows)],
                    options={"maxiter": ITERATIONS, "ftol": max(1e-10 / size, 1e-15)},
                )
                u[moving] = start + scale * found.x
        self.run.update_incumbent(composite.point(u))

    def _evaluate(self, u: Array) -> Array:
        """F and the static rows. They are huge where they are not defined, so a line search backs off."""
        if not np.array_equal(u, self._at):
            if not self.run.deadline.left or not np.isfinite(u).all():
                raise _Stop
            composite, (slopes, constants) = self.composite, self.composite.dense_static
            groups, self._states = composite.network.forward(u[None, : composite.n])
            F = composite.network.batched_output(groups)[0] + composite.linear @ u
            values = np.append(F, slopes @ u + constants)
            self._at, self._values, self._jacobian = (
                u.copy(),
                np.where(abs(values) < 1e20, values, 1e20),
                None,
            )
        return self._values

    def _derivatives(self) -> Array:
        if self._jacobian is None:
            composite, network = self.composite, self.composite.network
            self._jacobian = np.vstack([composite.linear, composite.dense_static[0]])
            self._jacobian[: network.n_logits, : composite.n] += network.linearise(
                self._states, np.eye(network.n_logits)
            )[0]
            if not np.isfinite(self._jacobian).all():
                self._at = np.zeros(0)
                raise _Stop
        return self._jacobian
