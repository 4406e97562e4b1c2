"""Spending labels where they pay: a small design, the model's own solutions, and the boundary."""

from contextlib import suppress

import numpy as np

from ...blocks.inputs import values_of
from ...errors import Error
from ..solving import switched
from .design import label_in_doubt, label_spread_out, whole_surrogate
from .host import UnsolvableHost, linear_host
from .labelling import Labeller, LabellingError, OutOfLabels
from .problem import TrueProblem
from .sampling import explore
from .search import Search
from .violation import is_feasible

SEARCH_SHARE, BOUNDARY_SHARE = 0.55, 0.35  # of the labels that are left. The rest is for `refine`.
STARTS, ROUNDS, GAP = 2, 40, 1e-4
BOUNDARY_ROUNDS, BOUNDARY_POINTS = 4, 2  # per round and input, and four times that for repeated constraints
PROOF = 200  # samples that must all be feasible before the constraints are called idle


class NothingFeasible(LabellingError):
    """No sample was feasible. `labeller` holds the labels."""


def gather_labels(problem: TrueProblem, samples: int | None, random: np.random.Generator) -> None:
    """Label points until the set is known well enough, at least one of them feasible."""
    width, copies = len(problem.whole_box.lower), len(problem.places)

    def feasible() -> np.ndarray:
        return is_feasible(problem.evidence().V)

    def walk(count: int) -> None:
        explore(lambda X: problem.ask(X)[0], problem.whole_box, count, random, given)

    values = values_of(problem.variables)[problem.places[:1]]
    given = None if np.isnan(values).any() else problem.points(problem.box.snap(values), np.zeros(1, int))
    with problem.spending(SEARCH_SHARE):
        if samples:
            with problem.spending(0.7):
                walk(samples)
        elif given is not None:
            problem.ask(given)
        count = min(width + 2 * copies, 12 * width) - len(feasible())
        label_spread_out(problem, count, random)
        if copies == 1 and not (samples or problem.labeller.signed) and feasible().any():
            with problem.spending(0.4):  # yes and no give no slope to follow
                walk(100 * min(width, 10))
        _optimise(problem, random)
    if not feasible().any():
        with problem.spending(1):
            if problem.labels_left < np.inf:
                _optimise(problem, random)
            if not feasible().any():
                walk(100)
    _require_feasible(problem.labeller, problem.evidence().V)

    if feasible().all() and not problem.has_cost and problem.labels_left == np.inf:
        label_spread_out(problem, PROOF - len(feasible()), random)
        if feasible().all():
            count = len(feasible())
            raise Error(f"All {count} samples meet these constraints. Deactivate them, or widen the bounds.")
    with problem.spending(BOUNDARY_SHARE):
        count = BOUNDARY_POINTS * width * (4 if copies > 1 or not problem.labeller.signed else 1)
        count = int(min(count, problem.labels_left / BOUNDARY_ROUNDS))
        for _ in range(0 if samples else BOUNDARY_ROUNDS):
            surrogate = whole_surrogate(problem.evidence())
            label_in_doubt(problem, problem.present_ranges(), count, surrogate, random)


def _optimise(problem: TrueProblem, random: np.random.Generator) -> None:
    """Label the model's own solutions, if the labels give a lead, and the rest is an LP or MILP."""
    evidence = problem.evidence()
    if not (evidence.answered.any() if problem.labeller.signed else is_feasible(evidence.V).any()):
        return
    objective = problem.objective.component
    with switched(off=[*problem.constraints, *([] if objective is None else [objective])]):
        try:
            host = linear_host(problem, "replace_constraints")
        except Error:  # the set can be learned all the same, and `refine` says what is in its way
            return
        with suppress(UnsolvableHost):
            if host is not None:
                Search(host, GAP, random).run(problem.best_known(), STARTS, ROUNDS)


def require_answers(labeller: Labeller, V: np.ndarray) -> np.ndarray:
    """The rows of violations that are whole. There must be some, and their meaning must be clear."""
    answered = V[~np.isnan(V).any(axis=1)]
    if not len(V):
        raise OutOfLabels(labeller)
    if not len(answered):
        cause = labeller.last_failure or "a violation or the cost was NaN"
        labeller.forget_failures()  # nothing shows that the oracle was ever alive
        raise NothingFeasible(f"The oracle failed on all {len(V)} samples: {cause}.", labeller)
    if np.isin(answered, (0, 1)).all():
        raise Error("The oracle returns only 0 and 1, which could mean either. Return True for feasible.")
    return answered


def _require_feasible(labeller: Labeller, V: np.ndarray) -> None:
    answered = require_answers(labeller, V)
    if not is_feasible(V).any():
        closest = f"the least violation was {answered.max(axis=1).min():.3g}"
        hint = closest if labeller.signed else "signed violations would guide the search"
        raise NothingFeasible(
            f"None of {len(V)} samples was feasible; {hint}. "
            "Check that the constraints can be met, narrow the bounds, or allow more labels.",
            labeller,
        )
