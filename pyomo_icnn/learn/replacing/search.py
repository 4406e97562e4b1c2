"""The search for a solution that the oracle accepts, on as few labels as it can.

A round fits a surrogate to the labels near the present solution, solves the model with it in a trust region,
and asks the oracle about the result. Plans keep a margin of some standard deviations from each limit, so
they are accepted well before they are exact. Surveys of the whole box say where else to descend from.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from ...backends import Status, session
from ...progress import progress
from .checking import Point
from .design import MOST_ROWS, label_in_doubt, label_spread_out, whole_surrogate
from .host import Host, HostPoint, UnsolvableHost
from .labelling import OutOfLabels
from .planning import Planner, Proposal
from .surrogate import Evidence, OracleModel
from .survey import Survey
from .violation import excess, is_feasible, spread

BATCH = 8  # copies checked at once. The most doubtful go first, and a rejection spares the rest.
FIRST_RADIUS, POLL_RADIUS, LAST_RADIUS = 0.25, 0.03, 1e-6  # in the unit box
GOOD, POOR = 0.1, 0.4  # errors of a prediction, per length of the step
LEAST_MARGIN = 2e-8
PATIENCE = 12  # rounds without progress that end a descent


@dataclass
class LocalState:
    """The state of one local search."""

    centre: HostPoint
    radius: float
    caution: float  # standard deviations of margin
    excess: float = np.inf  # of the centre, in the oracle's own terms
    idle: int = 0  # rounds in a row that promised next to nothing


class Search:
    """Improves a problem's solution. The stand-ins and the objective must be switched off.

    Args:
        host: The rest of the model.
        gap: A gain of less than this share of the objective is not worth a label.
        random: The source of all chance.

    Attributes:
        best: The best point that the oracle accepted, or else the least violated.
        rounds: How many surrogates were fitted for a descent.
    """

    def __init__(self, host: Host, gap: float, random: np.random.Generator) -> None:
        self.host, self.problem, self.gap, self.random = host, host.problem, gap, random
        self.best: Point | None = None
        self.rounds = 0
        self._scales = np.ones(0)
        self._ranges = self.problem.present_ranges()
        self._copies, self._n = self.problem.places.shape
        self._incumbent: HostPoint | None = None
        self._bar = progress(None, "Refining")

    def run(self, known: list[np.ndarray], starts: int, rounds: int, radius: float = FIRST_RADIUS) -> None:
        """Descend from the best of the `known` inputs, and then from surveys, until `starts` gain nothing."""
        with self._bar, suppress(OutOfLabels):
            self._recall(known)
            misses = 0
            if self._incumbent is not None:
                self._descend(self._incumbent, rounds, radius)
            for attempt in range(3 * starts + 2):
                if misses >= starts and (self._value < np.inf or misses >= 4):
                    break
                before = self._value
                if start := self._survey(attempt):
                    self._descend(start, rounds, FIRST_RADIUS)
                misses = 0 if self._value < before - self._gap_value else misses + 1

    @property
    def _value(self) -> float:
        return self.best.value if self.best and self.best.feasible else np.inf

    @property
    def _gap_value(self) -> float:
        """The gap in the objective's units. A large constant in the objective does not widen it."""
        return float(self.gap * np.clip(abs(self._value), 1e-3 * self._price, 3 * self._price * self._copies))

    @property
    def _negligible(self) -> float:
        """The gain that is not worth a check, which costs a label for each copy."""
        return self._gap_value * min(1, self._copies / 40)

    def _recall(self, known: list[np.ndarray]) -> None:
        """Find the best solution whose labels are paid for, and see that the host has one at all."""
        if not known:
            lacking = len(self.problem.whole_box.lower) + 2 - len(self.problem.evidence())
            label_spread_out(self.problem, lacking, self.random)
        if not len(evidence := self.problem.evidence()):
            raise OutOfLabels(self.problem.labeller)
        planner = self._planner(evidence)
        middle = (self._ranges[0] + self._ranges[1]) / 2
        self._price = planner.price(middle)
        if isinstance(status := planner.nearest(middle), Status):
            if status == Status.INFEASIBLE:
                raise UnsolvableHost(
                    "The rest of the model is infeasible, even without the replaced constraints."
                )
            raise UnsolvableHost(
                f"The solver ended as '{status}' on the rest of the model. Give it more time, or solver=."
            )
        self._fallback = status
        for X in known:
            if isinstance(point := planner.nearest(self.problem.box.to_unit(X), 0.0), HostPoint):
                with suppress(OutOfLabels):
                    self._check(point, planner)

    def _survey(self, attempt: int) -> HostPoint | None:
        """The most promising solution in the whole box, if it may beat the incumbent."""
        self._require(1)
        evidence = self.problem.evidence()
        planner = self._planner(evidence)
        optimism = 0.0 if self._incumbent is None or self._copies > 2 else (0.0, 1.0, 2.0, 3.0)[attempt % 4]
        tolerance = self._negligible
        plans: list[Proposal | None] = []
        with session():
            survey = Survey(planner, optimism, self.random)
            starts = survey.starts(evidence.U[:, : self._n], self._incumbent) or [self._fallback]
            for start in starts:
                margin = -optimism * planner.surrogate.deviations(planner.with_context(start.U))[:, :-1]
                plans.append(planner.descend(start, self._ranges, tolerance, moves=0.05, margin=margin))
            if self.host.has_integers:
                start = self._incumbent or starts[0]
                relaxed = planner.descend(start, self._ranges, 100 * tolerance, relaxed=True)
                if relaxed and (attempt % 2 == 0 or self._copies == 1):
                    near = planner.with_new_integers(relaxed.point, tolerance, 0.05)
                    plans.append(near or planner.with_new_integers(relaxed.point, tolerance))
                if attempt % 2 or self._copies == 1:
                    plans.append(planner.with_new_integers(start, tolerance))
        plan = min(filter(None, plans), key=lambda plan: planner.merit(plan, self._price), default=None)
        if self._incumbent is None:
            if attempt:
                self._explore(planner, self._ranges, 2 * self._n, on_boundary=False)
            return plan.point if plan else starts[0]
        if plan is None or not planner.merit(plan, self._price) < self._value - self._gap_value:
            self._explore(planner, self._ranges, self._n, on_boundary=True)
            return None
        return plan.point

    def _descend(self, start: HostPoint, rounds: int, radius: float) -> None:
        descent = LocalState(start, radius, caution=0.5 + np.sqrt(np.log(self._copies)))
        if start is self._incumbent:
            descent.excess = 0
        elif self._copies == 1:  # one label shows whether the survey was right
            descent.excess = self._excess(self._check(start, None))
        history = []
        for _ in range(rounds):
            self._require(1)
            self.rounds += 1
            self._bar.update()
            if not self._round(descent) or descent.radius < LAST_RADIUS:
                return
            history.append((self._value, descent.excess))
            if len(history) > PATIENCE:
                (value, missed), (value_then, missed_then) = history[-1], history[-1 - PATIENCE]
                if not (value < value_then - self._negligible or missed < 0.9 * missed_then):
                    return

    def _round(self, descent: LocalState) -> bool:
        """Plan, ask, and move and resize the region. Returns whether to go on."""
        centre, radius = descent.centre.U, descent.radius
        planner = self._planner(self.problem.evidence(), centre, radius)
        region, price = self._region(centre, radius), planner.price(centre)
        self._price = price
        negligible = self._negligible
        with session():
            bold = planner.descend(descent.centre, region, negligible / 10, moves=radius / 2)
        if bold is None:
            return False
        step = abs(bold.U - centre).max()
        limits = planner.surrogate(planner.with_context(bold.U)) + planner.shift
        is_rough = bool((limits[:, planner.surrogate.is_sign] > -0.5).any())
        is_stuck = bold.excess > 1e-7 and step < 0.01 * radius
        if is_stuck or planner.merit(bold, price) > self._value - negligible:
            is_leading = self._incumbent is None or abs(self._incumbent.U - centre).max() <= radius
            if is_leading or step < 0.9 * radius:
                return is_leading and self._poll(descent, planner, is_rough)
        descent.idle = descent.idle if is_rough else 0

        plan = self._with_margin(planner, bold, descent, region, negligible)
        before = self._incumbent
        point = self._check(plan.point, planner)
        is_better, missed = self._incumbent is not before, self._excess(point)
        step = max(abs(plan.U - centre).max(), 1e-12)
        if plan is not bold:
            descent.caution = np.clip(descent.caution * (0.7 if point.feasible else 2), 0.3, 1e3)
        error = self._error(planner, point, price) / step
        if is_rough or not error < np.inf:
            error = 0 if is_better else np.inf
            self._explore(planner, region, 2 * self._n, on_boundary=True)
            descent.radius *= 1 if is_better else 0.75
        elif error > POOR:
            self._explore(planner, self._region(centre, step / 2), self._n // 3, on_boundary=False)
            descent.radius = max(step, radius / 4) / (1 if is_better else 2)
        else:
            descent.radius = np.clip(4 * step, radius / 2, radius)
        if error < GOOD and step > 0.7 * radius:
            descent.radius = min(2 * radius, 1.0)
        if is_better or error <= POOR or missed < descent.excess:
            descent.centre, descent.excess = plan.point, missed
            descent.idle *= not is_better
        return True

    def _with_margin(
        self,
        planner: Planner,
        bold: Proposal,
        descent: LocalState,
        region: tuple[np.ndarray, np.ndarray],
        negligible: float,
    ) -> Proposal:
        """The plan moved inside its limits, unless that gives up most of its gain."""
        deviations = planner.surrogate.deviations(planner.with_context(bold.U))[:, :-1]
        is_sign = planner.surrogate.is_sign[:-1]
        step = abs(bold.U - descent.centre.U).max()
        margin = descent.caution * (np.minimum(deviations, 0.05 * step + 1e-3) + LEAST_MARGIN)
        margin[:, is_sign] = min(descent.caution * 0.4, 1) * (self._copies > 1)
        moves = min(10 * np.max(margin, initial=1e-6), descent.radius / 2)
        with session():
            safe = planner.descend(bold.point, region, negligible / 100, moves=moves, margin=margin)
        is_last = self.problem.labels_left < 3 * self._copies
        share = 1.0 if is_last else 0.7
        if safe is None or (self._value - bold.value) * share < safe.value - bold.value:
            descent.caution = max(0.7 * descent.caution, 0.3)
            return bold
        return safe

    def _poll(self, descent: LocalState, planner: Planner, is_rough: bool) -> bool:
        """The surrogate sees no gain, so test its slopes with labels nearby. Returns whether to go on."""
        descent.idle += 1
        if descent.idle > (6 if is_rough else 1):
            return False
        descent.radius = descent.radius / 2 if is_rough else POLL_RADIUS
        region = self._region(descent.centre.U, descent.radius)
        self._explore(planner, region, self._n * (3 if is_rough else 1), on_boundary=is_rough)
        return True

    def _check(self, solution: HostPoint, planner: Planner | None) -> Point:
        """Ask the oracle about a solution, and keep it if it is the best."""
        order = np.arange(self._copies)
        if planner is not None:
            rows = planner.with_context(solution.U)
            scores = planner.surrogate(rows) + 3 * planner.surrogate.deviations(rows)
            order = np.argsort(-scores[:, :-1].max(axis=1, initial=-np.inf), kind="stable")
        self.host.load(solution)
        ends = BATCH * np.array([1, 2, 4, 16, 64])
        point = self.problem.check(np.split(order, ends[ends < len(order)]))
        if point.feasible and point.value < self._value:
            self.best, self._incumbent = point, solution
            self.problem.incumbents = [*self.problem.incumbents[-2:], point.X]
        elif self._value == np.inf and (self.best is None or self._excess(point) < self._excess(self.best)):
            self.best = point
        return point

    def _excess(self, point: Point) -> float:
        """The largest violation of the copies that were answered, on a common scale."""
        if len(self._scales) != point.violations.shape[1]:
            self._scales = spread(self.problem.evidence().V)
        if self._scales.shape != point.violations.shape[1:]:  # it was checked before the first answer
            return np.inf
        each = excess(point.violations, self._scales)
        worst = each[each < np.inf].max(initial=0)
        return float(worst) if worst or point.feasible else np.inf

    def _error(self, planner: Planner, point: Point, price: float) -> float:
        """How wrong the surrogate was about what mattered, at a typical copy. Infinite after a failure."""
        copies = np.flatnonzero(np.isfinite(point.violations).all(axis=1))
        if not len(copies) or (not point.feasible and is_feasible(point.violations[copies]).all()):
            return np.inf
        oracle_cost = point.costs[copies] - self.problem.known_cost(point.X[copies], copies)
        rows = planner.with_context(self.problem.box.to_unit(point.X))[copies]
        errors = planner.surrogate.errors(rows, point.violations[copies], oracle_cost) - planner.shift[copies]
        predicted = planner.surrogate(rows) + planner.shift[copies]
        matters = predicted + np.maximum(errors, 0) > -abs(errors)
        errors = np.nan_to_num(abs(errors))
        errors = np.c_[(errors * matters)[:, :-1], errors[:, -1] / price]
        return float(errors.max(axis=1).mean())

    def _planner(self, evidence: Evidence, centre: np.ndarray | None = None, radius: float = 1.0) -> Planner:
        """With a surrogate of the whole box, or of the region around a centre, where it is then exact."""
        if centre is None:
            return Planner(self.host, whole_surrogate(evidence), self._ranges)
        problem, width = self.problem, evidence.U.shape[1]
        X = problem.points(problem.box.lower + problem.box.width * centre, np.arange(len(centre)))
        distances = cdist(problem.whole_box.to_unit(X), evidence.U)
        nearest = distances.min(axis=0)
        count = max(np.count_nonzero(nearest < 2 * radius * np.sqrt(width)), (4 * width + 8) * len(centre))
        rows = np.argsort(nearest, kind="stable")[
            : min(count, max(MOST_ROWS // (1 if len(X) > 1 else 3), 5 * width))
        ]
        planner = Planner(self.host, OracleModel(evidence, rows), self._ranges)
        own, is_labelled = evidence[distances.argmin(axis=1)], distances.min(axis=1) < 1e-9
        error = planner.surrogate.errors(own.U, own.V, own.cost)
        planner.shift = np.nan_to_num(error, posinf=0, neginf=0) * (is_labelled & own.answered)[:, None]
        return planner

    def _region(self, centre: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
        return np.maximum(centre - radius, self._ranges[0]), np.minimum(centre + radius, self._ranges[1])

    def _explore(
        self, planner: Planner, region: tuple[np.ndarray, np.ndarray], count: int, *, on_boundary: bool
    ) -> None:
        spare = self.problem.labels_left - self._copies * (self._copies > 1)
        surrogate = planner.surrogate if on_boundary else None
        label_in_doubt(self.problem, region, int(min(count, spare)), surrogate, self.random)

    def _require(self, count: int) -> None:
        if self.problem.labels_left < count:
            raise OutOfLabels(self.problem.labeller)
