"""Learning a set from past scenarios. The work is in `training`, which needs torch."""

from typing import Any

from numpy.typing import ArrayLike

from ...errors import Error, needs_extra
from .base import ScenarioSet
from .contextual import ContextualSet


def fit_uncertainty(
    X: ArrayLike,
    kind: str = "convex",
    *,
    coverage: float = 0.9,
    holdout: float = 0.3,
    outliers: float = 0.0,
    seed: int = 0,
    **options: Any,
) -> ScenarioSet:
    """Learn a set that holds the share `coverage` of scenarios like the rows of `X`.

    Args:
        X: Past scenarios, one per row. The columns of a data frame name the entries.
        kind: "convex", "union", "deep", "box", "budget" or "ellipsoid".
        coverage: The share of new scenarios that the set should hold. Repeated rows add no confidence.
        holdout: The share of rows that training does not see. They set the radius.
        outliers: The share of rows that are known to be junk. The most isolated ones are dropped.
        seed: Decides the split and the training.
        options: For "convex", `width`, `steps` and `rate`; for "union", also `parts`; for "deep",
            `loss`, `contrast`, `norm`, `hidden`, `steps` and `rate`.

    Returns:
        The set.

    Raises:
        Error: If the data are not finite numbers, there are too few distinct rows for the coverage, an
            option is unknown, or a deep set collapses.
    """
    with needs_extra("train"):
        from .training import KINDS, ScenarioHistory, choose
    return choose(KINDS, "kind", kind, options)(
        ScenarioHistory.of(X, None, coverage, holdout, outliers, seed), **options
    )


def fit_contextual(
    X: ArrayLike,
    context: ArrayLike,
    method: str = "picnn",
    *,
    coverage: float = 0.9,
    holdout: float = 0.3,
    outliers: float = 0.0,
    seed: int = 0,
    **options: Any,
) -> ContextualSet:
    """Learn a set for each context, from one row of `context` per row of `X`.

    Args:
        X, context: Past scenarios and their contexts. The columns of data frames name the entries.
        method: "picnn" for a convex set that moves continuously, "clusters" to cluster the contexts and
            then fit, or "joint" to train clusters and deep sets together.
        coverage, holdout, outliers, seed: As for `fit_uncertainty`.
        options: For "picnn", `width`, `steps` and `rate`; for "clusters", `clusters`, `kind` and that
            kind's options; for "joint", `clusters` and those of "deep" but `loss`.

    Returns:
        The sets, of which `at(context)` gives one.

    Raises:
        Error: If the data are not finite numbers, there are too few distinct rows for the coverage, an
            option is unknown, or a deep set collapses.
    """
    with needs_extra("train"):
        from .training import METHODS, ScenarioHistory, choose
    if context is None:
        raise Error("Give one row of context per scenario. Without context, use fit_uncertainty.")
    fit = choose(METHODS, "method", method, options)
    return fit(ScenarioHistory.of(X, context, coverage, holdout, outliers, seed), **options)
