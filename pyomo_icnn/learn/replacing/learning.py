"""From the labels to one learned set over all of the feasible region.

A few hundred labels are too few to train a network on. So their surrogate labels thousands of points, and
the network learns from those. Here a row is a copy's inputs, followed by the number of that copy.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..sets import LearnedSet, fit_set
from .box import Box
from .design import whole_surrogate
from .problem import TrueProblem
from .sampling import explore
from .violation import is_feasible, spread

Measure = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # the violations and oracle's cost of rows

MOST_OUTPUTS = 48
ROWS, STEPS = 1600, 300  # to spread over the surrogate's set, and to train on them
DESCENTS, ELITE = 3, 40  # how often sampling moves in on the best rows, and how many those are
PADDING = 0.5  # around the feasible rows, as a share of their extent


def learn_set(
    problem: TrueProblem, has_plenty: bool, random: np.random.Generator, options: dict[str, Any]
) -> tuple[LearnedSet, np.ndarray]:
    """The set, whose last input is the cost if there is one, and its g on feasible rows."""
    n, evidence = len(problem.names), problem.evidence()
    is_imputed = not has_plenty or len(problem.places) > 1
    rows = np.c_[problem.all_labels()[0][:, :n], np.zeros(len(evidence.U))]
    if is_imputed:
        rows, V, cost = _imputed(problem, rows[is_feasible(evidence.V)], random)
        options = {"steps": None if "epochs" in options else STEPS} | options
    else:
        V, cost = evidence.V, evidence.cost
    X, copies = rows[:, :n], rows[:, n].astype(int)
    cost = cost + problem.known_cost(X, copies)
    V = np.where(np.isfinite(cost)[:, None], V, np.nan)
    core = is_feasible(V) if is_feasible(V).any() else np.isfinite(cost)
    box = _around(X[core], problem.box)
    X, copies, V, cost, core = (part[box.holds(X)] for part in (X, copies, _binding(V), cost, core))

    lower, upper, names, groups = box.lower, box.upper, problem.names, None
    if problem.has_cost:  # each point gives two rows, with costs t on or near its own
        groups = np.arange(len(X)).repeat(2)
        least, low, most = np.quantile(cost[core], [0, 0.25, 1])
        scale = low - least or most - least or abs(least) or 1.0
        lower, upper, names = np.r_[lower, least - scale], np.r_[upper, most + scale], [*names, "cost"]
        X, copies, V, cost = (part.repeat(2, axis=0) for part in (X, copies, V, cost))
        t = np.nan_to_num(cost, nan=low).clip(least, most)
        t = (t + (t - least + scale) * random.normal(size=len(X)) ** 3 / 4).clip(lower[-1], upper[-1])
        X, V = np.c_[X, t], np.c_[V, np.nan_to_num(cost - t, nan=np.inf, posinf=np.inf)]
    violation = None
    if is_imputed or problem.labeller.signed:
        violation = V / spread(V) if V.shape[1] > 1 else V  # so that a level moves them all
        violation = violation.max(axis=1) if options.get("parts", 1) != 1 else violation
    value = None
    if len(problem.places) == 1:
        value = X[:, :n] @ problem.slopes() + (X[:, -1] if problem.has_cost else 0)
    context = problem.set_context[copies] if problem.set_context.size else None
    options = {"lower": lower, "upper": upper, "names": names, "groups": groups, "context": context} | options
    learned = fit_set(X, is_feasible(V), objective=value, violation=violation, **options)
    learned.labels = problem.all_labels()
    learned.report = replace(learned.report, imputed_from=len(evidence.U) if is_imputed else None)
    return learned, np.append(learned(X, context)[is_feasible(V)], [] if is_feasible(V).any() else 0)


def _imputed(
    problem: TrueProblem, feasible: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows in and around the surrogate's set, with its violations and cost."""
    surrogate, whole, box = whole_surrogate(problem.evidence()), problem.whole_box, problem.box

    def measure(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return surrogate.labels(whole.to_unit(problem.points(rows[:, :-1], rows[:, -1].astype(int))))

    box = Box(np.r_[box.lower, 0], np.r_[box.upper, len(problem.places) - 1], np.r_[box.integer, True])
    rows, V = explore(lambda rows: measure(rows)[0], box, ROWS, random, feasible[-ROWS // 4 :])
    box = _around(np.vstack([feasible, rows[is_feasible(V)]]), box)
    # Walkers stay close to the set, and a network says nothing about corners that it has not seen.
    rows = np.vstack([rows[box.holds(rows)], box.uniform(ROWS // 5, random)])
    for _ in range(DESCENTS if len(problem.places) == 1 else 0):
        rows = np.vstack([rows, _cheaper(problem, measure, rows, box, random)])
    rows = np.unique(rows, axis=0)
    return rows, *measure(rows)


def _around(found: np.ndarray, box: Box) -> Box:
    """The part of a box that some points span, padded."""
    if not len(found):
        return box
    padding = PADDING * np.ptp(found, axis=0) + box.width / len(found) ** 2 + box.integer
    return box.part(found.min(axis=0) - padding, found.max(axis=0) + padding)


def _cheaper(
    problem: TrueProblem, measure: Measure, rows: np.ndarray, box: Box, random: np.random.Generator
) -> np.ndarray:
    """New rows in and around the part of the set where the best few of `rows` lie."""

    def judged(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        V, cost = measure(rows)
        value, kept = problem.merit(rows[:, :-1], cost)
        return np.c_[V, kept], value

    V, value = judged(rows)
    good = is_feasible(V) & np.isfinite(value)
    if good.sum() < ELITE or not np.ptp(value[good]):
        return rows[:0]
    best = np.flatnonzero(good)[np.argsort(value[good], kind="stable")[:ELITE]]
    threshold = value[best[-1]]

    def label(rows: np.ndarray) -> np.ndarray:
        V, value = judged(rows)
        return np.c_[V, value - threshold]

    return explore(label, box, ROWS // 8, random, rows[best], steps=5)[0]


def _binding(V: np.ndarray) -> np.ndarray:
    """The columns that are ever violated, the rarest merged into one. A failure is an infinite violation."""
    counts = (V > 0).sum(axis=0)
    order = np.argsort(-counts, kind="stable")[: max(np.count_nonzero(counts), 1)]
    V = np.where(np.isnan(V).any(axis=1, keepdims=True), np.inf, V)[:, order]
    kept, rare = np.split(V, [MOST_OUTPUTS], axis=1)
    return np.c_[kept, (rare / spread(rare)).max(axis=1)] if rare.size else kept
