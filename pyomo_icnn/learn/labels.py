"""What a set is fitted to: labels, perhaps with signed violations, and the loss on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from ..arguments import column, table
from ..errors import Error

GAIN = 10.0  # a logit is this times the module's output: a sharp boundary needs large logits, and soon
UNEQUAL = 10.0  # violations whose sizes differ by more cannot share a level in their own units
NEAR = 0.03  # with an objective, this share of the feasible rows counts as near the optimum
FAR_WEIGHT = 0.02

Objective = ArrayLike | Callable[[np.ndarray], ArrayLike]


@dataclass
class Labels:
    """`violation` has one column per constraint, or none."""

    feasible: np.ndarray
    violation: np.ndarray

    @classmethod
    def of(cls, feasible: ArrayLike | None, violation: ArrayLike | None, weights: np.ndarray) -> "Labels":
        rows = len(weights)
        if feasible is None and violation is None:
            raise Error("Give feasible (True or False for each row), or a signed violation, or both.")
        signed = (
            np.empty((rows, 0)) if violation is None else table(violation, "violation", rows, finite=False)
        )
        holds = signed.max(axis=1, initial=0) <= 0
        flags: np.ndarray = holds if feasible is None else column(feasible, "feasible", rows)
        if not np.isin(flags, (0, 1)).all():
            raise Error(
                f"feasible must be True or False (1 or 0), but holds {np.setdiff1d(flags, (0, 1))[0]:g}. "
                "Pass an amount by which a constraint fails as violation=."
            )
        labels = cls(flags == 1, signed)
        if violation is not None and (holds != labels.feasible).mean() > 0.5:
            raise Error("feasible and violation disagree on most rows. A feasible row has violation <= 0.")
        used = weights > 0
        if np.ptp(flags[used].astype(float)) == 0 and not labels.known[used].any():
            raise Error(
                f"Every sample is {'feasible' if flags[used][0] else 'infeasible'}, so there is no boundary "
                "to learn. Add samples of the other kind, or give a signed violation."
            )
        return labels

    @property
    def known(self) -> np.ndarray:
        """Where a violation tells more than the label. A clipped one is 0, and a failed run's is infinite."""
        return np.isfinite(self.violation) & (self.violation != 0)

    def units(self, rows: np.ndarray) -> np.ndarray:
        """The typical size of each violation."""
        columns = zip(np.abs(self.violation[rows]).T, self.known[rows].T, strict=True)
        return np.array([np.median(sizes[known]) if known.any() else 1.0 for sizes, known in columns])

    @staticmethod
    def gains(units: np.ndarray) -> np.ndarray:
        """The factor from each output to g: its violation's unit, unless a far larger one would dwarf it."""
        return np.maximum(units, units.max() / UNEQUAL) if len(units) else np.full(1, GAIN)

    def core(self, rows: np.ndarray, fewest: int) -> np.ndarray:
        """Which of `rows` show where the set is: the feasible ones, made up to `fewest` by the nearest."""
        feasible = self.feasible[rows]
        if not self.violation.size or feasible.sum() >= fewest:
            return feasible
        worst = (self.violation[rows] / self.units(rows)).max(axis=1)
        return feasible | (worst <= np.sort(worst)[:fewest][-1])

    def scaled(self, units: np.ndarray) -> np.ndarray:
        return np.where(self.known, self.violation, 0) / units

    def targets(self, units: np.ndarray) -> list[np.ndarray]:
        """The arguments of `set_loss`."""
        sign = np.where(self.feasible, 1.0, -1.0)
        return [sign, np.arcsinh(GAIN * self.scaled(units)), self.known] if len(units) else [sign]

    def balanced(self, weights: np.ndarray) -> np.ndarray:
        """Weights that go half way, geometrically, to giving both classes the same total."""
        totals = np.bincount(self.feasible, weights, minlength=2)[self.feasible.astype(int)]
        return weights / np.sqrt(np.where(totals > 0, totals, 1))

    def nearness(self, objective: Objective, X: np.ndarray) -> np.ndarray:
        """A weight of 1 for the best feasible rows and all that cost less, and a small one for the rest."""
        cost = column(objective(X) if callable(objective) else objective, "objective", len(X))
        near = np.sort(cost[self.core(np.arange(len(X)), 1)])
        return np.where(cost <= near[: max(int(NEAR * len(near)), 10 * X.shape[1])][-1], 1.0, FAR_WEIGHT)


def set_loss(
    outputs: Tensor, sign: Tensor, wanted: Tensor | None = None, known: Tensor | None = None
) -> Tensor:
    """Cross-entropy, and for violations their error: absolute near the boundary, relative far from it."""
    g = GAIN * outputs
    if wanted is None or known is None:
        return functional.softplus(g[:, 0] * sign)
    miss = functional.smooth_l1_loss(g.asinh(), wanted, reduction="none", beta=0.1) * known
    return miss.mean(dim=1) + functional.softplus(g.amax(dim=1) * sign, beta=5)


def best_threshold(g: np.ndarray, feasible: np.ndarray, weights: np.ndarray) -> float:
    """The level whose set overlaps the feasible rows most (intersection over union); 0 if as good as any."""
    order = np.argsort(g)
    held, strays = np.cumsum((weights * feasible)[order]), np.cumsum((weights * ~feasible)[order])
    overlap = held / (held[-1] + strays)
    best, at_zero = int(np.argmax(overlap)), np.count_nonzero(g <= 0) - 1
    if at_zero >= 0 and overlap[at_zero] >= overlap[best] - 0.005:
        return 0.0
    return float(g[order][best : best + 2].mean())
