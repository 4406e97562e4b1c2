"""The nearest input at which a network decides otherwise: adversarial examples and counterfactuals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike
from pyomo.core.expr.relational_expr import RelationalExpression

from ..arguments import numbers
from ..blocks import FeasibleSetBlock
from ..errors import Error
from ..network import Affine, Array, Network, largest_logit, margin
from ..onnx_io import load
from .query import TOLERANCE, Budget, bare, box, brief, model_on

LEAD = 1e-5  # by which the goal is passed, so that it holds in float32 too
FARTHEST = 1e9


@dataclass(frozen=True, eq=False, repr=False)
class Nearest:
    """`point` is the nearest one found, at `distance`, and is checked. Provably none is within `radius`.

    `status` is "optimal", "found" (time ran out), "none" (proved) or "unknown".
    """

    point: Array | None
    outputs: Array | None
    distance: float
    radius: float

    @property
    def status(self) -> str:
        if self.point is None:
            return "none" if self.radius == np.inf else "unknown"
        return "optimal" if self.distance - self.radius <= 1e-3 * self.distance + 10 * LEAD else "found"

    def __repr__(self) -> str:
        if self.point is None:
            return (
                "none: it is proved that there is no such point"
                if self.radius == np.inf
                else (f"unknown: no point found, and none within {self.radius:.6g}")
            )
        found = f"{brief(self.point)} at distance {self.distance:.6g}"
        return f"{self.status}: {found}, and none within {self.radius:.6g}"


@dataclass
class Search:
    """The points around `x` that may be chosen, and how their distance is measured."""

    x: Array
    lower: Array
    upper: Array
    norm: float
    costs: Array
    budget: Budget
    restrict: Callable[[Any], None] = field(default=lambda m: None)

    def distance(self, point: Array) -> float:
        moves = abs(point - self.x)
        if self.norm == 0:
            return float(self.costs @ (moves > 0))
        return float(np.linalg.norm(self.costs * moves, self.norm))

    def model(self, goal: Network, level: float, radius: float) -> Any:
        """`goal <= level` within a radius, with the distance as `m.distance`."""
        reach = np.inf if self.norm == 0 else radius / self.costs
        lower, upper = np.clip([self.x - reach, self.x + reach], self.lower, self.upper)
        m = model_on(lower, upper)
        self.restrict(m)
        m.goal = FeasibleSetBlock(network=goal, inputs=m.x, level=level, feasible_class=0)
        m.step = pyo.Var(m.x.index_set() if self.norm != np.inf else [0], bounds=(0, None))
        for i, (start, cost) in enumerate(zip(self.x.tolist(), self.costs.tolist(), strict=True)):
            step = m.step[0 if self.norm == np.inf else i]
            if self.norm == 0:
                step.domain = pyo.Binary
            up, down = (upper[i] - start, start - lower[i]) if self.norm == 0 else (1 / cost, 1 / cost)
            m.rows.add(m.x[i] - start <= max(up, 0) * step)
            m.rows.add(start - m.x[i] <= max(down, 0) * step)
        weights = self.costs.tolist() if self.norm == 0 else [1.0] * len(m.step)
        m.distance = pyo.Expression(
            expr=sum(w * step for w, step in zip(weights, m.step.values(), strict=True))
        )
        return m

    def nearest(self, goals: list[Network], level: float) -> tuple[Array | None, float, Network]:
        """The nearest point at which some goal is at most `level`, a proved radius, and that goal.

        Small boxes have tight bounds, so the radius grows from a first-order estimate.
        """
        dual = {0: 1, 1: np.inf, np.inf: 1}[self.norm]
        steepness = [np.linalg.norm(goal.gradient(self.x)[0] / self.costs, dual) for goal in goals]
        guesses = [(g(self.x)[0, 0] - level) / s if s else 1.0 for g, s in zip(goals, steepness, strict=True)]
        farthest = self.distance(self.x + np.maximum(self.upper - self.x, self.x - self.lower))
        radius = np.inf if self.norm == 0 else min(max(1.25 * min(guesses), 1e-3), farthest)
        point, winner, cleared = None, goals[0], 0.0
        while True:
            bounds = []
            for done, index in enumerate(np.argsort(guesses)):
                m = self.model(goals[index], level, radius)
                limit = radius * (1 + TOLERANCE) + TOLERANCE
                run, found = self.budget.minimize(
                    m, m.distance, cutoff=limit, share=min(2, len(goals) - done)
                )
                if found is not None:
                    found = np.where(abs(found - self.x) <= 1e-9 * (1 + abs(self.x)), self.x, found)
                    if point is None or self.distance(found) < self.distance(point):
                        point, winner = found, goals[index]
                whole = radius >= farthest and run.bound >= limit
                bounds.append(np.inf if whole else min(run.bound, radius))
                radius = radius if point is None else min(radius, self.distance(point))
            cleared = max(cleared, min(bounds))
            distance = np.inf if point is None else self.distance(point)
            if distance <= limit or cleared < radius * (1 - 1e-3) or radius >= min(farthest, FARTHEST):
                return point, cleared, winner
            radius = min(2 * radius, farthest, distance)


def _search(
    net: Network, x: ArrayLike, lower: Any, upper: Any, norm: float, budget: Budget, norms: Any
) -> Search:
    if norm not in norms:
        raise Error(f"norm must be one of {norms}, not {norm!r}.")
    low, high = box(net, lower, upper, finite=norm == 0)
    return Search(numbers(x, (net.n_inputs,), "x"), low, high, norm, np.ones(net.n_inputs), budget)


def _output_goal(net: Network, output: int, sign: float, limit: float) -> Network:
    """The network that is at most 0 where `sign * output >= sign * limit`."""
    if net.head is not None:
        raise Error(
            f"The outputs of a {net.head.name} head are not piecewise linear. Ask for a class instead."
        )
    if output not in range(net.n_outputs):
        raise Error(f"output must be from 0 to {net.n_outputs - 1}, not {output!r}.")
    return bare(net).with_output(net.output[np.array([output])].shifted(-limit).scaled(-sign))


def _result(net: Network, search: Search, point: Array | None, goal: Network, radius: float) -> Nearest:
    if point is None or goal(point)[0, 0] >= 0:
        return Nearest(None, None, np.inf, radius)
    distance = search.distance(point)
    return Nearest(point, net(point)[0], distance, min(radius, distance))


def adversarial_example(
    network: Any,
    x: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    norm: float = np.inf,
    change: float | None = None,
    output: int = 0,
    seed: int = 0,
) -> Nearest:
    """The nearest input with another class than `x`, or with `output` moved by at least `change`.

    The result's `radius` is the certified robustness radius, in the 1- or ∞-norm. With one logit, the
    class is its sign.
    """
    budget, net = Budget(timelimit, seed), load(network)
    search = _search(net, x, lower, upper, norm, budget, (1, np.inf))
    logits = net.logits(search.x)[0]
    if change is not None:
        if not numbers(change, (), "change") > 0:
            raise Error(f"change must be positive, not {change}.")
        here = logits[output] if output in range(len(logits)) else 0.0
        goals = [_output_goal(net, output, sign, here + sign * change) for sign in (1, -1)]
    else:
        unit = np.eye(len(logits))
        leads = unit * (1 if logits[0] > 0 else -1) if len(unit) == 1 else unit[logits.argmax()] - unit
        goals = [bare(net).with_output(net.output.mapped(row[None])) for row in leads if row.any()]
    point, radius, goal = search.nearest(goals, 0.0)
    if point is not None:  # that is a tie: step just past it, which is quick enough to do after the limit
        distance = search.distance(point)
        m = search.model(goal, -LEAD, 1.1 * distance + 1e-3)
        m.x.set_values(dict(enumerate(point.tolist())))
        extra = Budget(max(budget.left, 1.0), seed)
        point = extra.minimize(m, m.distance, target=distance * (1 + 5e-4) + 5 * LEAD)[1]
        if point is None:  # a flat tie, with the real change farther off
            point, _, goal = search.nearest(goals, -LEAD)
    return _result(net, search, point, goal, radius)


def counterfactual(
    network: Any,
    x: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    target: int | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    output: int = 0,
    norm: float = 1,
    costs: ArrayLike = 1.0,
    frozen: Sequence[int] = (),
    integer: Sequence[int] = (),
    one_hot: Sequence[Sequence[int]] = (),
    constraints: Callable[[Any], Any] | None = None,
    seed: int = 0,
) -> Nearest:
    """The cheapest change of `x` that gives class `target`, or puts `output` between the given limits.

    Args:
        norm: 1 sums the changes times their costs, ∞ takes the largest, and 0 sums the costs of the
            features that change at all.
        frozen, integer: The features that may not change, and those that are whole numbers.
        one_hot: Groups of features of which exactly one is 1 and the rest are 0.
        constraints: A function of the new point's Pyomo variables that returns linear constraints.
    """
    budget, net = Budget(timelimit, seed), load(network)
    hot = [i for group in one_hot for i in group]
    for index in (*frozen, *integer, *hot):
        if index not in range(net.n_inputs):
            raise Error(
                f"Features are numbered from 0 to {net.n_inputs - 1}, so there is no feature {index!r}."
            )
    low, high = (end.copy() for end in box(net, lower, upper, finite=False))
    low[hot], high[hot] = 0, 1
    low[list(frozen)] = high[list(frozen)] = numbers(x, low.shape, "x")[list(frozen)]
    search = _search(net, x, low, high, norm, budget, (0, 1, np.inf))
    weights = numbers(costs, low.shape, "costs")
    if (weights <= 0).any():
        raise Error("costs must be positive.")
    limits = [_output_goal(net, output, s, v) for s, v in ((1, at_least), (-1, at_most)) if v is not None]
    if (target is None) == (not limits):
        raise Error("Give either a target class, or at_least and at_most (one is enough) for an output.")
    if limits:
        goal = largest_logit(limits[0].with_output(Affine.stack([limit.output for limit in limits])))
    else:
        goal = bare(margin(net, target))

    def restrict(m: Any) -> None:
        for index in {*integer, *hot} - {*frozen}:
            m.x[index].domain = pyo.Integers
        for group in one_hot:
            m.rows.add(sum(m.x[index] for index in group) == 1)
        made = constraints(m.x) if constraints else ()
        for row in [made] if isinstance(made, RelationalExpression) else made:
            m.rows.add(row)

    search = replace(search, costs=weights, restrict=restrict)
    point, radius, _ = search.nearest([goal], -LEAD)
    return _result(net, search, point, goal, radius)
