"""From the true problem to one learned set over all of its feasible region."""

from typing import Any

import numpy as np

from ...errors import Error
from ..sets import LearnedSet, fit_set
from .box import Box
from .labelling import Labeller, LabellingError
from .problem import TrueProblem
from .sampling import explore
from .violation import is_feasible, spread

MOST_OUTPUTS = 48
DESCENTS, ELITE = 4, 40  # how often sampling moves in on the best samples, and how many those are
PADDING = 0.5  # around the feasible samples, as a share of their extent


class NothingFeasible(LabellingError):
    """No sample was feasible. `labeller` holds the labels."""


def learn_set(
    problem: TrueProblem, samples: int, seed: int, options: dict[str, Any]
) -> tuple[LearnedSet, np.ndarray]:
    """The set, whose last input is the cost if there is one, and the feasible samples."""
    random = np.random.default_rng(seed)
    given = [variable.value for variable in problem.variables]
    start = None if None in given else problem.box.snap(np.array(given, dtype=float))
    X, V = explore(lambda X: problem.measure(X)[0], problem.box, samples, random, start)
    _check_labels(problem.labeller, V)
    found = X[is_feasible(V)]
    padding = PADDING * np.ptp(found, axis=0) + problem.box.width / len(found) ** 2 + problem.box.integer
    box = problem.box.part(found.min(axis=0) - padding, found.max(axis=0) + padding)
    # Walkers stay close to the set, and a network says nothing about corners that it has not seen.
    X = np.vstack([X[box.holds(X)], box.uniform(samples // 10, random)])
    for _ in range(DESCENTS):
        X = np.vstack([X, _cheaper(problem, X, box, max(samples // 8, 100), random)])
    X = np.unique(X, axis=0)
    V, cost = problem.measure(X)
    found = X[is_feasible(V)]
    V = _binding(V)
    lower, upper, names = box.lower, box.upper, [variable.name for variable in problem.variables]
    groups = None
    if problem.has_cost:  # each point gives two rows, with costs t on or near its own
        groups = np.arange(len(X)).repeat(2)
        least, low, most = np.quantile(cost[is_feasible(V)], [0, 0.25, 1])
        scale = low - least or most - least or abs(least) or 1.0
        lower, upper, names = np.r_[lower, least - scale], np.r_[upper, most + scale], [*names, "cost"]
        X, V, cost = X.repeat(2, axis=0), V.repeat(2, axis=0), cost.repeat(2)
        t = np.nan_to_num(cost, nan=low).clip(least, most)
        t = (t + (t - least + scale) * random.normal(size=len(X)) ** 3 / 4).clip(lower[-1], upper[-1])
        X, V = np.c_[X, t], np.c_[V, np.nan_to_num(cost - t, nan=np.inf, posinf=np.inf)]
    elif is_feasible(V).all():
        raise Error(f"All {len(X)} samples meet these constraints. Deactivate them, or widen the bounds.")
    violation = V if problem.labeller.signed else None
    if violation is not None and options.get("parts", 1) != 1:
        violation = (V / spread(V)).max(axis=1)  # a union learns a single violation
    options = {"lower": lower, "upper": upper, "names": names, "groups": groups, "seed": seed, **options}
    value = X[:, : len(box.lower)] @ problem.slopes() + (X[:, -1] if problem.has_cost else 0)
    return fit_set(X, is_feasible(V), objective=value, violation=violation, **options), found


def _cheaper(
    problem: TrueProblem, X: np.ndarray, box: Box, samples: int, random: np.random.Generator
) -> np.ndarray:
    """New points in and around the part of the set where the best few rows of `X` lie."""
    value, kept = problem.merit(X)
    good = is_feasible(np.c_[problem.measure(X)[0], kept])
    if good.sum() < ELITE or not np.ptp(value[good]):
        return X[:0]
    best = np.flatnonzero(good)[np.argsort(value[good], kind="stable")[:ELITE]]
    threshold = value[best[-1]]

    def label(X: np.ndarray) -> np.ndarray:
        value, kept = problem.merit(X)
        return np.c_[problem.measure(X)[0], kept, value - threshold]

    return explore(label, box, samples, random, X[best])[0]


def _binding(V: np.ndarray) -> np.ndarray:
    """The columns that are ever violated, the rarest merged into one. A failure is an infinite violation."""
    counts = (V > 0).sum(axis=0)
    order = np.argsort(-counts, kind="stable")[: max(np.count_nonzero(counts), 1)]
    scaled = np.where(np.isnan(V).any(axis=1, keepdims=True), np.inf, V / spread(V))[:, order]
    last = min(len(order), MOST_OUTPUTS) - 1
    return np.c_[scaled[:, :last], scaled[:, last:].max(axis=1)]


def _check_labels(labeller: Labeller, V: np.ndarray) -> None:
    answered = V[~np.isnan(V).any(axis=1)]
    if not len(answered):
        cause = labeller.last_failure or "a violation or the cost was NaN"
        labeller.forget_failures()  # nothing shows that the oracle was ever alive
        raise NothingFeasible(f"The oracle failed on all {len(V)} samples: {cause}.", labeller)
    if np.isin(answered, (0, 1)).all():
        raise Error("The oracle returns only 0 and 1, which could mean either. Return True for feasible.")
    if not is_feasible(V).any():
        closest = f"the least violation was {answered.max(axis=1).min():.3g}"
        hint = closest if labeller.signed else "signed violations would guide the search"
        raise NothingFeasible(
            f"None of {len(V)} samples was feasible; {hint}. "
            "Check that the constraints can be met, narrow the bounds, or raise samples.",
            labeller,
        )
