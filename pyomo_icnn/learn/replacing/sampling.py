"""Sampling that finds a feasible set however little of the box it fills, and then spreads over it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog

from ...arguments import table
from ...errors import Error
from ...progress import progress
from .labelling import Labeller

STEPS = 20  # the samples asked for are spread over this many steps of the walkers
SEARCH = 5  # times the samples asked for: what the search for the set may cost on top
BLIND_SEARCH = 50_000  # or this many, on yes/no labels, which finds 0.01% of a box 99 times in 100


@dataclass(frozen=True)
class Box:
    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray

    @property
    def width(self) -> np.ndarray:
        return self.upper - self.lower

    def snap(self, X: np.ndarray) -> np.ndarray:
        """The nearest points of the box, whole numbers included."""
        return np.where(self.integer, X.round(), X).clip(self.lower, self.upper) + 0.0  # no negative zero

    def uniform(self, count: int, random: np.random.Generator) -> np.ndarray:
        pad = self.integer / 2
        return self.snap(random.uniform(self.lower - pad, self.upper + pad, (count, len(pad))))

    def part(self, lower: np.ndarray, upper: np.ndarray) -> "Box":
        """What lies between `lower` and `upper`, which must hold a point of the box."""
        lower = np.where(self.integer, np.ceil(lower), lower)
        upper = np.where(self.integer, np.floor(upper), upper)
        return Box(np.maximum(lower, self.lower), np.minimum(upper, self.upper), self.integer)

    def holds(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(((self.lower <= X) & (self.upper >= X)).all(axis=1))


def is_feasible(violations: np.ndarray) -> np.ndarray:
    """For each row, whether every violation is at most 0. A failed point, with NaN, is not feasible."""
    return np.asarray((violations <= 0).all(axis=-1))


def spread(values: np.ndarray) -> np.ndarray:
    """A scale for each column that outliers and failures do not move. It is 1 for a constant one."""
    scales = np.ones(values.shape[1])
    for j, column in enumerate(values.T):
        known = column[np.isfinite(column)]
        if len(known) and np.ptp(known) > 1e-12 * np.abs(known).max():
            gaps = np.abs(known - np.median(known))
            scales[j] = np.median(gaps[gaps > 1e-6 * gaps.mean()] if np.median(gaps) == 0 else gaps)
    return scales


def excess(violations: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """For each row, the largest scaled violation: 0 if it is feasible, infinite if it failed."""
    return np.nan_to_num((violations / scales).max(axis=-1, initial=0), nan=np.inf, posinf=np.inf)


def sample(
    oracle: Callable[[np.ndarray], Any],
    lower: ArrayLike,
    upper: ArrayLike,
    samples: int = 4000,
    *,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Points of a box, gathered in and around its feasible part, and their violations (NaN on failure).

    `oracle` is a `Labeller`, or a function that one takes. The search for the first feasible points comes
    on top of `samples`.

    >>> X, violations = sample(lambda x: x @ x - 1e-4, [-1, -1], [1, 1], 1000)
    >>> bool((violations <= 0).sum() > 100)
    True
    """
    low, high = table(np.ravel(lower), "lower")[:, 0], table(np.ravel(upper), "upper")[:, 0]
    if len(low) != len(high) or (low > high).any():
        raise Error("lower and upper must have one value per input, with no lower one above its upper one.")
    label = oracle if isinstance(oracle, Labeller) else Labeller(oracle)
    return explore(label, Box(low, high, np.zeros(len(low), bool)), samples, np.random.default_rng(seed))


def explore(
    label: Callable[[np.ndarray], np.ndarray],
    box: Box,
    samples: int,
    random: np.random.Generator,
    start: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Points and their violations: uniform ones, then the proposals of a population of walkers.

    A walker steps along the difference of two others, so steps take on the size and tilt of the set.
    It moves if that leaves it no more violated, and the worst walkers give way to copies of the best.
    While none is feasible, they are also drawn to the centre of a linear fit of the violations.
    """
    if not (isinstance(samples, int | np.integer) and samples >= 100):
        raise Error(f"samples must be a whole number, at least 100, not {samples!r}.")
    count = max(samples // STEPS, 4 * len(box.width))
    X = box.uniform(max(samples // 5, count), random)
    X = X if start is None else np.vstack([start, X])
    V = label(X)
    walkers = np.argsort(excess(V, spread(V)), kind="stable")[:count]
    spent, patience = len(X), SEARCH * samples
    with progress(None, "Sampling", samples) as bar:
        while spent < samples and len(X) - spent < patience:
            scales = spread(V[-4 * count :])
            scores = excess(V[walkers], scales)
            if scores.min() > 0 and np.isclose(scores, scores.min(), rtol=1e-12).all():
                proposals = box.uniform(count, random)  # nothing tells the walkers where to go
                patience = max(patience, BLIND_SEARCH) if np.isfinite(V).any() else patience
            else:
                proposals = _steps(X[walkers], box, random)
                if scores.min() > 0:
                    proposals += _pull(X, V / scales, walkers, random)
            proposals = box.snap(proposals)
            answers = label(proposals)
            V = np.broadcast_to(V, (len(V), answers.shape[1]))  # one column of NaN until the first answer
            moved = excess(answers, scales) <= scores
            walkers = np.where(moved, len(X) + np.arange(count), walkers)
            X, V = np.vstack([X, proposals]), np.vstack([V, answers])
            walkers = _select(walkers, excess(V[walkers], scales), random)
            if is_feasible(V[walkers]).mean() > 0.5:
                spent += count
                bar.update(count)
    return X, V


def _steps(points: np.ndarray, box: Box, random: np.random.Generator) -> np.ndarray:
    count, width = points.shape
    along = points[random.permutation(count)] - points[random.permutation(count)]
    steps = along * np.exp(random.normal(0, 0.7, (count, 1))) * 1.5 / np.sqrt(width)
    # Steps of any size along a few axes let copies of one point part, and find other parts of the set.
    axes = random.random((count, width)) < 0.5 / width + ~along.any(axis=1, keepdims=True)
    sizes = 10 ** random.uniform(-4, 0, (count, 1)) * box.width + box.integer / 2
    return points + steps + axes * sizes * random.normal(size=(count, width))


def _pull(X: np.ndarray, V: np.ndarray, walkers: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each walker, part of the way to where a linear fit of the latest points is least violated."""
    recent = np.flatnonzero(np.isfinite(V).all(axis=1))[-2 * len(walkers) :]
    if len(recent) < 2 * X.shape[1] + 2:
        return np.zeros(X.shape[1])
    middle, reach = X[recent].mean(axis=0), 2 * X[recent].std(axis=0)
    U = np.divide(X[recent] - middle, reach, out=np.zeros(X[recent].shape), where=reach > 0)
    fit = np.linalg.lstsq(np.c_[U, np.ones(len(U))], V[recent].clip(-30, 30), rcond=1e-6)[0]
    bounds = [*zip(U.min(axis=0), U.max(axis=0), strict=True), (None, None)]
    rows = np.c_[fit[:-1].T, -np.ones(V.shape[1])]
    centre = linprog(np.eye(len(bounds))[-1], rows, -fit[-1], bounds=bounds).x
    if centre is None:
        return np.zeros(X.shape[1])
    share = random.uniform(-0.5, 0.8, (len(walkers), 1)).clip(0)
    return share * (middle + reach * centre[:-1] - X[walkers])


def _select(walkers: np.ndarray, scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Replace the walkers that are worse than the median, or than the best if the median is a tie."""
    median = np.sort(scores)[len(scores) // 2]
    kept = (scores < median) | (scores == scores.min())
    return np.where(kept, walkers, random.choice(walkers[kept], len(walkers)))
