"""How good a learned set is, in numbers and in words."""

import textwrap
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from .levels import Level

POOR_OVERLAP = 0.75  # a convex region's training rows are fitted better than this
GOOD_OVERLAP = 0.99


@dataclass(frozen=True)
class SetReport:
    """Errors are shares of rows on the wrong side of level 0.

    Attributes:
        rows, feasible: How many samples there were, and how many of them feasible.
        training_error: On the rows that training saw.
        test_error: On `tested` distinct rows that training did not see; None without any.
        inner, outer: The levels, with their claims; None where no such rows back one.
        inner_holds: The share of the feasible test rows that the inner set holds.
        looks_convex: False where the samples speak against a convex region; None if not asked.
        folded_error: With few rows, the error under cross-validation, which has widened the levels.
        imputed_from: How many true labels there were, if a surrogate of those labelled the rows.
    """

    rows: int
    feasible: int
    tested: int
    training_error: float
    test_error: float | None
    inner: Level | None
    outer: Level | None
    inner_holds: float | None
    looks_convex: bool | None
    folded_error: float | None = None
    imputed_from: int | None = None

    def __str__(self) -> str:
        unseen = f", {self.test_error:.2%} on {self.tested:,} unseen rows" if self.tested else ""
        lines = [
            f"Samples      {self.rows:,}, of which {self.feasible:,} feasible",
            f"Error        {self.training_error:.2%} in training{unseen}",
            f"Inner level  {_claim(self.inner, 'infeasible', 'inside')}",
            f"Outer level  {_claim(self.outer, 'feasible', 'outside')}",
        ]
        if self.inner_holds is not None:
            lines.insert(3, f"             it holds {self.inner_holds:.1%} of the unseen feasible rows")
        if self.folded_error is not None:
            lines += textwrap.wrap(
                f"These are few rows. Cross-validation gets {self.folded_error:.2%} of them wrong, and the "
                "levels are widened by its errors. They support only the rates above, so check a solution, "
                "as repair does.",
                100,
            )
        if self.imputed_from is not None:
            lines += textwrap.wrap(
                f"The samples were labelled by a surrogate of {self.imputed_from:,} true labels, so these "
                "errors and rates are against that surrogate. refine checks a solution against the truth.",
                100,
            )
        if self.looks_convex is False:
            lines += textwrap.wrap(
                "The region does not look convex (or its labels are noisy), so one convex set cannot "
                "match it. Use the inner level, give an objective, or fit a union of several parts.",
                100,
            )
        return "\n".join(lines)


def _claim(level: Level | None, kind: str, side: str) -> str:
    if level is None:
        return f"none: no {kind} row could be held out from training"
    return (
        f"{level.value:.4g}: at most {100 * level.rate:.3g}% of {kind} points lie {side}, "
        f"at {100 * level.confidence:g}% confidence"
    )


def looks_convex(z: np.ndarray | None, g: np.ndarray, feasible: np.ndarray, weights: np.ndarray) -> bool:
    """False if the fit is poor, or if one of the infeasible points `z` lies between feasible ones."""
    inside = g <= 0
    overlap = weights[inside & feasible].sum() / weights[inside | feasible].sum()
    if z is None or not POOR_OVERLAP <= overlap <= GOOD_OVERLAP:
        return bool(overlap >= POOR_OVERLAP)
    points = np.column_stack([z, np.ones(len(z))])
    hull, others = points[feasible][:: 1 + feasible.sum() // 2000], points[~feasible]
    central = np.linalg.norm(others - hull.mean(axis=0), axis=1)
    suspects = others[np.union1d(np.argsort(g[~feasible])[:5], np.argsort(central)[:5])]
    return not any(nnls(hull.T, point)[1] < 1e-9 for point in suspects)
