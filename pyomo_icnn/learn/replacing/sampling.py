"""Sampling that finds a feasible set however little of the box it fills, and then spreads over it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import numbers
from ...backends import Program, Rows, minimize
from ...errors import Error
from ...network import Affine
from ...progress import progress
from ..data import labels_of
from .box import Box
from .labelling import Labeller
from .oracle import Oracle
from .violation import excess, is_feasible, spread

STEPS = 20  # the samples asked for are spread over this many steps of the walkers
SEARCH = 5  # times the samples asked for: what the search for the set may cost on top
BLIND_SEARCH = 50_000  # or this many, on yes/no labels, which finds 0.01% of a box 99 times in 100


def sample(
    oracle: Oracle,
    lower: ArrayLike,
    upper: ArrayLike,
    samples: int = 4000,
    *,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw points of a box, gathered in and around its feasible part.

    Args:
        oracle: A `Labeller`, or a function that one takes.
        lower, upper: The box, with a value per input. Labels are matched to each other, and to the
            labeller's names.
        samples: How many points to spread. The search for the first feasible ones comes on top.
        seed: For the points.

    Returns:
        The points, and a row of violations for each, which is NaN where the oracle failed.

    Raises:
        OracleDied: If the oracle fails on points that it answered before.
        OutOfLabels: If the labeller's `max_labels` is reached.
        Error: If the box is empty, or `samples` is under 100.

    >>> X, violations = sample(lambda x: x @ x - 1e-4, [-1, -1], [1, 1], 1000)
    >>> bool((violations <= 0).sum() > 100)
    True
    """
    require_samples(samples)
    label = oracle if isinstance(oracle, Labeller) else Labeller(oracle)
    names = label.names or labels_of([lower]) or labels_of([upper])
    low, high = (
        numbers(*side, names=names).ravel() for side in ((lower, None, "lower"), (upper, None, "upper"))
    )
    if not 0 < len(low) == len(high) or (low > high).any():
        raise Error("lower and upper must have one value per input, with no lower one above its upper one.")
    label.names = names
    return explore(label, Box(low, high, np.zeros(len(low), bool)), samples, np.random.default_rng(seed))


def require_samples(samples: int) -> None:
    """Refuse a number of samples that the walkers cannot work with."""
    if not (isinstance(samples, int | np.integer) and samples >= 100):
        raise Error(f"samples must be a whole number, at least 100, not {samples!r}.")


def explore(
    label: Callable[[np.ndarray], np.ndarray],
    box: Box,
    samples: int,
    random: np.random.Generator,
    start: np.ndarray | None = None,
    steps: int = STEPS,
) -> tuple[np.ndarray, np.ndarray]:
    """Points and their violations: uniform ones, then the proposals of a population of walkers.

    A walker steps along the difference of two others, so steps take on the size and tilt of the set.
    It moves if that leaves it no more violated, and the worst walkers give way to copies of the best.
    While none is feasible, they are also drawn to the centre of a linear fit of the violations.
    """
    count = max(samples // steps, 4 * len(box.width))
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
    middle, radius = X[recent].mean(axis=0), 2 * X[recent].std(axis=0)
    U = np.divide(X[recent] - middle, radius, out=np.zeros(X[recent].shape), where=radius > 0)
    fit = np.linalg.lstsq(np.c_[U, np.ones(len(U))], V[recent].clip(-30, 30), rcond=1e-6)[0]
    # Minimise t over u and t, where each fitted violation at u is at most t.
    rows = Rows.between(-np.inf, Affine.dense(np.c_[fit[:-1].T, -np.ones(V.shape[1])], fit[-1]), 0)
    lower, upper = np.r_[U.min(axis=0), -np.inf], np.r_[U.max(axis=0), np.inf]
    program = Program(rows, lower, upper, np.zeros(len(lower), bool))
    centre = minimize(program, Affine.columns([U.shape[1]]), is_scaled=True).point
    if centre is None:
        return np.zeros(X.shape[1])
    share = random.uniform(-0.5, 0.8, (len(walkers), 1)).clip(0)
    return share * (middle + radius * centre[:-1] - X[walkers])


def _select(walkers: np.ndarray, scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Replace the walkers that are worse than the median, or than the best if the median is a tie."""
    median = np.sort(scores)[len(scores) // 2]
    kept = (scores < median) | (scores == scores.min())
    return np.where(kept, walkers, random.choice(walkers[kept], len(walkers)))
