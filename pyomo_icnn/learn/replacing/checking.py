"""A model whose solutions an oracle has to accept, at one or more copies of the same inputs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.core.base.var import VarData

from ...arguments import require_counts
from ...blocks.expressions import Node
from ...blocks.inputs import box_of, values_of
from ...errors import Error
from ..solving import set_values
from .box import Box
from .labelling import Labeller, OutOfLabels
from .results import Solution
from .surrogate import Evidence
from .violation import is_feasible, spread

CHANGED = 0.01  # of an answer's spread: more is no noise
SAME_POINT = 1e-12  # of the box: a solver's rounding must not leave a bound, or a known point


@dataclass
class Point:
    """A solution of the model, with the oracle's verdict.

    Attributes:
        X: The inputs, a row per copy.
        violations: A row per copy. NaN where the oracle failed, or was not asked.
        costs: The part of the objective that is not the host's, per copy.
        value: The true objective, negated if that is maximised.
        values: Those of the model's variables.
    """

    X: np.ndarray
    violations: np.ndarray
    costs: np.ndarray
    value: float
    values: list[float | None]

    @property
    def feasible(self) -> bool:
        return bool(is_feasible(self.violations).all())


class CheckedProblem:
    """Minimise `linear` plus each copy's cost over the model, with no violation above 0 at any copy.

    Attributes:
        inputs: Variables, linear expressions or numbers.
        places: For each copy, the places of its inputs in `inputs`.
        context: For each copy, the values that follow its inputs in a point for the oracle.
        box: The range of each input of a copy, over all copies.
        incumbents: The inputs of solutions that the oracle has accepted, the latest last.
        earlier: Points and answers from a saved set. They guide the search, but vouch for nothing.
    """

    inputs: Sequence[Node]
    places: np.ndarray
    context: np.ndarray
    box: Box
    linear: Node
    labeller: Labeller
    has_oracle_cost = False
    earlier: tuple[np.ndarray, np.ndarray] | None = None

    def __init__(self, model: BlockData) -> None:
        if getattr(model, "ctype", None) is not pyo.Block or not model.is_constructed():
            raise Error("model must be a ConcreteModel. For an AbstractModel, pass model.create_instance().")
        self.model = model
        self.all_variables: list[VarData] = list(model.component_data_objects(pyo.Var))
        self.incumbents: list[np.ndarray] = []
        self._last_label = np.inf

    # The budget.

    def allow(self, max_labels: int | None) -> None:
        """From now on the oracle is asked about so many points at most."""
        require_counts(max_labels=max_labels)
        self._last_label = np.inf if max_labels is None else self.labeller.asked + max_labels

    @property
    def labels_left(self) -> float:
        return min(self._last_label - self.labeller.asked, self.labeller.left)

    @contextmanager
    def spending(self, share: float) -> Iterator[None]:
        """For a while, only this share of the labels that are left may be spent. Running out is no error."""
        last, self._last_label = self._last_label, self.labeller.asked + np.ceil(share * self.labels_left)
        try:
            with suppress(OutOfLabels):
                yield
        finally:
            self._last_label = last

    # Points for the oracle, and their coordinates in the unit box.

    @property
    def whole_box(self) -> Box:
        """The box of the inputs and the context."""
        box, context = self.box, self.context
        lower, upper = np.r_[box.lower, context.min(axis=0)], np.r_[box.upper, context.max(axis=0)]
        return Box(lower, upper, np.r_[box.integer, np.zeros(context.shape[1], bool)])

    def present_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The bounds that each copy's inputs have now, in the unit box."""
        lower, upper = (self.box.to_unit(end[self.places]) for end in box_of(self.inputs, may_unfix=False))
        return lower.clip(0, 1), upper.clip(0, 1)

    def points(self, X: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """Rows of inputs, each followed by the context of its copy."""
        return np.hstack([X, self.context[copies]])

    def all_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Every point with its answer, those of a saved set first."""
        X, answers = self.labeller.X.reshape(-1, len(self.whole_box.lower)), self.labeller.violations
        if self.earlier is None:
            return X, answers
        old_X, old = self.earlier
        if np.isnan(answers).all():
            answers = np.full((len(X), old.shape[1]), np.nan)
        if answers.shape[1] != old.shape[1]:
            raise Error(
                f"The oracle returns {answers.shape[1]} values, but start was learned from {old.shape[1]}. "
                "Give the oracle that it was learned from, or leave start out."
            )
        stale = self.labeller.knows(old_X)
        return np.vstack([old_X[~stale], X]), np.vstack([old[~stale], answers])

    def retest_earlier(self) -> None:
        """Ask about one point of a saved set again, and forget its labels if the oracle has changed."""
        if self.earlier is None or self.labels_left <= len(self.places):
            return
        X, old = self.earlier
        if len(rows := np.flatnonzero(np.isfinite(old).all(axis=1) & self.whole_box.holds(X))):
            row = rows[is_feasible(old[rows]).argmax()]
            new = self.labeller.label(X[[row]], self.labels_left)[0]
            if new.shape == old[row].shape and not (abs(new - old[row]) <= CHANGED * spread(old)).all():
                self.earlier = None

    def evidence(self) -> Evidence:
        """Every label, for a surrogate."""
        (X, answers), box = self.all_labels(), self.whole_box
        ratio = np.divide(box.width, box.lower, out=np.zeros(len(box.lower)), where=box.lower > 0)
        return Evidence(box.to_unit(X), *self._split(answers), np.where(ratio > 1, ratio, 0))

    # Asking.

    def ask(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The oracle's violations and cost at each point."""
        return self._split(self.labeller.label(points, self.labels_left))

    def known_cost(self, X: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """The part of a copy's cost that is a formula."""
        return np.zeros(len(X))

    def read(self) -> np.ndarray:
        """The inputs' values in the model, a row per copy. The variables are moved onto them."""
        # A variable that only the replaced constraints use may have no value, or any.
        lower, upper = box_of(self.inputs, may_unfix=False)
        x, near = np.nan_to_num(values_of(self.inputs)), self.flat(self._near)
        x = np.where(x < lower + near, lower, np.where(x > upper - near, upper, x))
        X = self.box.snap(x[self.places])
        known = self.labeller.X.reshape(-1, len(self.whole_box.lower))[:, : X.shape[1]]
        for x, places in zip(X, self.places, strict=True):
            same = np.flatnonzero((abs(known - x) <= self._near).all(axis=1))
            x[:] = known[same[0]] if len(same) else x
            for place, value in zip(places, x.tolist(), strict=True):
                if isinstance(variable := self.inputs[place], VarData) and not variable.fixed:
                    set_values([variable], [value])
        return X

    def check(self, batches: Sequence[np.ndarray] | None = None) -> Point:
        """Ask the oracle about the values in the model, for batches of copies, until it rejects one."""
        X = self.read()
        copies = np.arange(len(X))
        V, costs = np.full((len(X), 1), np.nan), self.known_cost(X, copies)
        asked = np.zeros(len(X), bool)
        for batch in [copies] if batches is None else batches:
            answers, cost = self.ask(self.points(X[batch], batch))
            V = np.broadcast_to(V, (len(X), answers.shape[1])).copy()
            costs[batch] += cost
            V[batch], asked[batch] = np.where(np.isfinite(costs[batch, None]), answers, np.nan), True
            if not is_feasible(V[batch]).all():
                break
        value = pyo.value(self.linear) + costs.sum() if asked.all() else np.nan
        return Point(X, V, costs, float(value), self.values())

    def flat(self, X: np.ndarray) -> np.ndarray:
        """Values by copy and input, or by input alone, in the order of `inputs`."""
        values = np.empty(len(self.inputs))
        values[self.places] = X
        return values

    def solution(self, point: Point | None, sign: int, rounds: int) -> Solution:
        """The verdict for the user, whose objective is `sign` times ours. None is a point never checked."""
        if point is None:
            return Solution(False, None, np.full(len(self.inputs), np.nan), np.nan, rounds)
        objective, violation = sign * point.value, np.fmax.reduce(point.violations, axis=None)
        violation = violation if point.feasible or violation > 0 else np.nan
        return Solution(
            point.feasible,
            objective if point.feasible else None,
            self.flat(point.X),
            float(violation),
            rounds,
        )

    @property
    def _near(self) -> np.ndarray:
        return SAME_POINT * np.nan_to_num(self.box.width, posinf=0)

    def _split(self, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.has_oracle_cost:
            return answers, np.zeros(len(answers))
        if answers.shape[1] < 2 and np.isfinite(answers).any():
            raise Error("With cost=True the oracle returns one or more violations, and then the cost.")
        return answers[:, : max(answers.shape[1] - 1, 1)], answers[:, -1]

    # The model's values.

    def values(self) -> list[float | None]:
        return [variable.value for variable in self.all_variables]

    def restore(self, values: Sequence[float | None]) -> None:
        set_values(self.all_variables, values)
