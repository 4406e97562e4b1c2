"""Solving the model with the surrogate in the oracle's place. This costs linear programs, and no label.

`descend` is sequential linear programming: with limits f and cost c linearised at the point U, it solves

    minimise host(U + d) + c'd + penalty * sum(s)   subject to   f + f'd + margin <= s,   |d| <= moves.

An input's move limit is halved when its step turns round, which closes in on an optimum that is no vertex.
"""

from dataclasses import dataclass

import numpy as np

from ...backends import Program, Rows, Status
from ...network import Affine
from .host import Attachment, Host, HostPoint
from .surrogate import OracleModel

PENALTY = 1e3  # for a limit, over the price of moving an input as far
INERTIA = 1e-7  # likewise for a step, so that an input that does not matter stays
STEPS = 40
EXCUSED = 2.0  # standard deviations by which a plan may miss a limit, and yet be right


@dataclass(frozen=True)
class Proposal:
    """A solution of the host, its predicted objective, and by how much it misses each copy's limits."""

    point: HostPoint
    value: float
    misses: np.ndarray

    @property
    def excess(self) -> float:
        return float(self.misses.sum())

    @property
    def U(self) -> np.ndarray:
        return self.point.U


class Planner:
    """Plans with one surrogate.

    Args:
        host: The rest of the model.
        surrogate: The limits and the oracle's cost.
        ranges: The bounds of each copy's inputs, in the unit box.

    Attributes:
        shift: Added to each copy's predictions.
    """

    def __init__(self, host: Host, surrogate: OracleModel, ranges: tuple[np.ndarray, np.ndarray]) -> None:
        self.host, self.surrogate, self.ranges, problem = host, surrogate, ranges, host.problem
        self.copies, self._n = np.arange(len(problem.places)), problem.places.shape[1]
        self._context = problem.whole_box.to_unit(problem.points(ranges[0], self.copies))[:, self._n :]
        self.shift = np.zeros((len(self.copies), surrogate.width))

    def with_context(self, U: np.ndarray, copies: np.ndarray | None = None) -> np.ndarray:
        """Rows for the surrogate. By default, `U` has one for each copy."""
        return np.hstack([U, self._context if copies is None else self._context[copies]])

    def price(self, U: np.ndarray) -> float:
        """How much the objective changes as one input crosses its range."""
        return self._price(self.linearised(U, self.copies)[1])

    def descend(
        self,
        start: HostPoint,
        region: tuple[np.ndarray, np.ndarray],
        tolerance: float,
        *,
        moves: np.ndarray | float = 0.2,
        margin: np.ndarray | float = 0.0,
        relaxed: bool = False,
    ) -> Proposal | None:
        """A local optimum in a region, with the integers of `start` unless they are `relaxed`."""
        plan, U, calm, first = None, start.U, 0, np.inf
        moves, before = np.minimum(moves, region[1] - region[0]), np.zeros(U.shape)
        for _ in range(STEPS):
            lower, upper = np.maximum(region[0] - U, -moves), np.minimum(region[1] - U, moves)
            found = self._step(U, lower, upper, margin, relaxed=relaxed, like=None if relaxed else start)
            if found is None:
                break
            step = found.U - U
            if not np.isfinite(self.known_cost(found.U, self.copies)).all() and plan is not None:
                moves = np.minimum(moves, abs(step).max()) / 2
                continue
            first = min(first, found.value) if plan is None else first
            is_calm = plan is not None and (
                abs(found.value - plan.value) <= max(tolerance, 2e-3 * abs(first - found.value))
                and abs(found.excess - plan.excess) <= 1e-3 * found.excess + 1e-9
            )
            plan, U, calm = found, found.U, calm + 1 if is_calm else 0
            if calm >= 2 or abs(step).max() < 1e-8:
                break
            turned, pressed = step * before < 0, (step * before > 0) & (abs(step) > 0.99 * moves)
            moves = np.where(turned, moves / 2, np.where(pressed, 1.5 * moves, moves))
            before = np.where(abs(step) > 1e-3 * moves, step, before)
        return plan

    def with_new_integers(self, start: HostPoint, tolerance: float, reach: float = 1.0) -> Proposal | None:
        """Choose the integers by one MILP, linearised at `start` and within `reach` of it, and descend."""
        (lower, upper), U = self.ranges, start.U
        found = self._step(U, np.maximum(lower - U, -reach), np.minimum(upper - U, reach), 0.0)
        return found and self.descend(found.point, self.ranges, tolerance, moves=0.05)

    def nearest(self, U: np.ndarray, reach: float = 1.0) -> HostPoint | Status:
        """The solution of the host that is nearest to `U`, and at most `reach` away in each input."""
        unit, far = self.price(U), np.full(U.size, reach)
        program = Program(Rows.between(0, Affine.constant([]), 0), *_split(-far, far))
        return self.host.solve(Attachment(program, stepped(U), np.full(2 * U.size, PENALTY * unit)), unit)

    def merit(self, plan: Proposal, price: float) -> float:
        """The predicted objective, with a penalty for missing a limit by more than is in doubt."""
        doubt = EXCUSED * self.surrogate.deviations(self.with_context(plan.U)) * ~self.surrogate.is_sign
        return plan.value + PENALTY * price * float(np.maximum(plan.misses - doubt[:, :-1] - 1e-7, 0).sum())

    def _step(
        self,
        U: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        margin: np.ndarray | float,
        *,
        relaxed: bool = False,
        like: HostPoint | None = None,
    ) -> Proposal | None:
        """One linear program with the host."""
        values, slopes = self.linearised(U, self.copies)
        unit, gradient = self._price(slopes), slopes[:, -1].ravel()
        program, cost, reachable = step_program(values[:, :-1] + margin, slopes, lower, upper, unit)
        limits = 2 * U.size + 2 * np.flatnonzero(reachable)  # each has a column and a row
        attachment = Attachment(program, stepped(U), cost, "step", np.r_[: 2 * U.size, limits, limits + 1])
        point = self.host.solve(attachment, unit, relaxed=relaxed, like=like)
        if not isinstance(point, HostPoint):
            return None
        value = point.value + values[:, -1].sum() + gradient @ (point.U - U).ravel()
        misses = np.zeros(reachable.shape)
        misses[reachable] = point.columns[2 * U.size :]
        return Proposal(point, float(value), misses)

    def linearised(self, U: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The limits and the whole cost at rows of inputs of some copies, and their gradients."""
        rows, n = self.with_context(U, copies), self._n
        values, slopes = self.surrogate(rows) + self.shift[copies], self.surrogate.gradients(rows)[:, :, :n]
        ahead, behind = ((U[:, None] + step * np.eye(n)).clip(0, 1) for step in (1e-6, -1e-6))
        around = np.hstack([U[:, None], ahead, behind]).reshape(-1, n)
        known = self.known_cost(around, copies.repeat(2 * n + 1)).reshape(len(U), -1)
        with np.errstate(invalid="ignore"):
            rises = (known[:, 1 : n + 1] - known[:, n + 1 :]) / np.einsum("cii->ci", ahead - behind)
        values[:, -1] += known[:, 0]
        slopes[:, -1] += np.nan_to_num(rises, posinf=0, neginf=0)
        return values, slopes

    def known_cost(self, U: np.ndarray, copies: np.ndarray) -> np.ndarray:
        problem = self.host.problem
        return problem.known_cost(problem.box.lower + problem.box.width * U, copies)

    def _price(self, slopes: np.ndarray) -> float:
        return max(self.host.price, float(abs(slopes[:, -1]).max())) or 1.0


def step_program(
    limits: np.ndarray, slopes: np.ndarray, lower: np.ndarray, upper: np.ndarray, unit: float
) -> tuple[Program, np.ndarray, np.ndarray]:
    """The LP for steps from some points, its cost, and which limits it holds, as the steps can reach them.

    Its columns are each step's positive part, its negative part, and s. The last of `slopes` is the cost's.
    """
    size, n, gradient = lower.size, lower.shape[1], slopes[:, -1].ravel()
    reach = np.maximum(slopes[:, :-1] * lower[:, None], slopes[:, :-1] * upper[:, None]).sum(axis=2)
    point, limit = np.nonzero(reachable := limits + reach > 0)
    count, own = len(point), n * point[:, None] + np.arange(n)
    weights = np.c_[slopes[point, limit], -slopes[point, limit], -np.ones(count)]
    columns = np.c_[own, size + own, 2 * size + np.arange(count)]
    rows = Rows.between(
        -np.inf, Affine.indexed(weights * (abs(weights) > 1e-10), columns), -limits[reachable]
    )
    cost = np.r_[gradient + INERTIA * unit, INERTIA * unit - gradient, np.full(count, PENALTY * unit)]
    return Program(rows, *_split(lower, upper)).extended([], np.zeros(count)), cost, reachable


def stepped(U: np.ndarray) -> Affine:
    """`U` plus the first columns, less as many more."""
    columns = np.arange(U.size)[:, None] + [0, U.size]
    return Affine.indexed(np.tile([1.0, -1.0], (U.size, 1)), columns).shifted(U.ravel())


def _split(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bounds and integrality of the positive and negative parts of steps."""
    most = np.maximum(np.r_[upper.ravel(), -lower.ravel()], 0)
    return np.zeros(len(most)), most, np.zeros(len(most), bool)
