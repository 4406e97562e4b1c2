"""Choosing points to label where little is known."""

import numpy as np
from scipy.spatial.distance import cdist

from .checking import CheckedProblem
from .surrogate import Evidence, OracleModel
from .violation import is_feasible

MOST_ROWS = 400  # of one surrogate, or five per input
BISECTIONS = 8


def latin_hypercube(count: int, width: int, random: np.random.Generator) -> np.ndarray:
    """Points of the unit box, with one in each of `count` slices of every input."""
    slices = random.permuted(np.tile(np.arange(count), (width, 1)), axis=1).T
    return (slices + random.random((count, width))) / max(count, 1)


def farthest(candidates: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
    """The numbers of some candidates, each as far as can be from the known points and those before it."""
    gaps = cdist(candidates, known).min(axis=1, initial=np.inf)
    chosen: list[int] = []
    while len(chosen) < count and gaps.max(initial=0) > 0:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(candidates - candidates[chosen[-1]], axis=1))
    return np.array(chosen, int)


def onto_boundary(
    surrogate: OracleModel, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs of points the surrogate puts on different sides, and a boundary point between each."""

    def is_inside(U: np.ndarray) -> np.ndarray:
        return np.asarray((surrogate(U)[:, :-1] <= 0).all(axis=1, keepdims=True))

    side = is_inside(first)
    pairs = np.flatnonzero(side != is_inside(second))
    inside, outside = np.where(side, first, second)[pairs], np.where(side, second, first)[pairs]
    for _ in range(BISECTIONS):
        middle = (inside + outside) / 2
        side = is_inside(middle)
        inside, outside = np.where(side, middle, inside), np.where(side, outside, middle)
    return pairs, inside


def whole_surrogate(evidence: Evidence) -> OracleModel:
    """A surrogate of all labels, or of as many as it can take, spread out."""
    most = max(MOST_ROWS, 5 * evidence.U.shape[1])
    if len(evidence.U) <= most:
        return OracleModel(evidence, np.arange(len(evidence.U)))
    inside = np.flatnonzero(is_feasible(evidence.V))
    rows = inside[farthest(evidence.U[inside], evidence.U[:0], most // 3)]
    return OracleModel(evidence, np.r_[rows, farthest(evidence.U, evidence.U[rows], most - len(rows))])


def label_spread_out(problem: CheckedProblem, count: int, random: np.random.Generator) -> None:
    """Label a space-filling design, with the copies' contexts in turn."""
    if (count := int(min(count, problem.labels_left))) > 0:
        box, copies = problem.box, np.resize(random.permutation(len(problem.places)), count)
        X = box.snap(box.lower + box.width * latin_hypercube(count, len(box.lower), random))
        problem.ask(problem.points(X, copies))


def label_in_doubt(
    problem: CheckedProblem,
    region: tuple[np.ndarray, np.ndarray],
    count: int,
    surrogate: OracleModel | None,
    random: np.random.Generator,
) -> None:
    """Label points of the copies' regions that are far from all labels, and on the surrogate's boundary."""
    if count < 1:
        return
    box, whole, known = problem.box, problem.whole_box, problem.evidence()
    copies = random.integers(len(problem.places), size=min(100 + 20 * count, 1000))
    lower, upper = (end[copies] for end in region)

    def draw() -> np.ndarray:
        U = lower + (upper - lower) * random.uniform(-0.1, 1.1, lower.shape).clip(0, 1)
        return whole.to_unit(problem.points(box.lower + box.width * U, copies))

    U, n = draw(), len(box.lower)
    if surrogate is not None:
        others, inside = draw(), known.U[is_feasible(known.V), :n]
        if len(inside):  # a small set is not hit by chance
            others[::2, :n] = random.choice(inside, len(copies))[::2].clip(lower[::2], upper[::2])
        pairs, boundary = onto_boundary(surrogate, U, others)
        U, copies = (boundary, copies[pairs]) if len(pairs) >= count else (U, copies)
    points = problem.points(box.snap(box.lower + box.width * U[:, :n]), copies)
    if len(chosen := farthest(whole.to_unit(points), known.U, count)):
        problem.ask(points[chosen])
