"""Pricing for subproblems with too many decisions to split their boxes.

Points come from a local search on all subproblems in one batch: a sequence of small LPs on the networks'
tangents, in a shrinking region. Bounds come from the solver itself, one subproblem after another.
"""

import numpy as np

from ...backends import Limits
from ...network import Array
from ..run import Run
from .family import Family
from .pool import Pricing

STARTS, MOST_STARTS = 6, 400  # per subproblem, and in all
RADII = 0.5, 0.25, 0.12, 0.06, 0.03, 0.01, 1e-3  # as shares of a column's range


class Searches:
    """The pricing of one family."""

    is_slow = True

    def __init__(self, run: Run, family: Family) -> None:
        self.run, self.family = run, family

    def search(self, pricing: Pricing) -> None:
        """Look for better points, from the best known ones and from random ones."""
        family, rng = self.family, self.run.rng
        owners, Z = pricing.samples(rng, int(np.clip(MOST_STARTS // len(family), 2, STARTS)))
        lower, upper = pricing.lower[owners], pricing.upper[owners]
        # Good points tend to be cheap, so most starts leave most columns where they cost least.
        cheapest = np.where(pricing.prices[owners] > 0, lower, upper)
        Z = np.where(
            family.fed & ~family.is_result & (rng.random(Z.shape) < rng.random((len(Z), 1))), cheapest, Z
        )
        known = np.flatnonzero(pricing.best < np.inf)
        Z[np.searchsorted(owners, known)] = pricing.points[known]
        Z = np.where(family.integer, Z.round(), Z)
        moving = family.fed & ~family.integer
        for share in RADII:
            Z = family.with_true_results(owners, Z)
            radius = np.where(moving, share * (upper - lower), np.where(family.integer, 0.0, np.inf))
            region = np.maximum(lower, Z - radius), np.minimum(upper, Z + radius)
            Z = family.relaxed(owners, pricing.prices, *region, *self._tangents(owners, Z))[1]
            pricing.offer(owners, Z)

    def prove(self, pricing: Pricing) -> Array:
        """Find the best points, and return a bound on each subproblem's least price."""
        bounds = np.zeros(len(self.family))
        for owner, row in enumerate(zip(pricing.prices, pricing.lower, pricing.upper, strict=True)):
            cutoff = pricing.best[owner] - pricing.tolerance
            limits = Limits(self.run.deadline, rel_gap=0.0, abs_gap=pricing.tolerance, cutoff=cutoff)
            found = self.run.solve_part(self.family.subproblem(owner, *row), limits)
            bounds[owner] = found.bound
            if found.point is not None:
                pricing.offer(np.array([owner]), found.point[None])
        return np.minimum(bounds, pricing.best)

    def _tangents(self, owners: Array, Z: Array) -> tuple[Array, Array]:
        """Planes along the decisions that touch the networks at each point."""
        slopes, constants = [], []
        for member in self.family.members:
            states = member.network.forward(member.inputs_at(owners, Z))[1]
            for weights in member.weights:
                on_inputs, constant = member.network.linearise(states, np.tile(weights, (len(Z), 1)))
                slopes.append(
                    np.einsum("pn,pnw->pw", on_inputs, member.inputs[owners])[:, self.family.decisions]
                )
                constants.append(constant + np.vecdot(on_inputs, member.offsets[owners]))
        return np.stack(slopes, axis=1), np.stack(constants, axis=1)
