"""The search for the nearest point at which a function is at most 0."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backends import Program
from ..network import Affine, Array, Network
from ..network.jumps import Jumps
from .query import TOLERANCE, Budget, Query, brief
from .scales import Coordinates, spread

GAP = 1e-3  # a point is optimal if none is nearer by more than this share
SMALLEST, LARGEST = 1e-3, 1e9  # the radii that are tried, in the scales of the inputs
RAY_STEPS = np.geomspace(1e-6, 3e-5, 12)  # as shares of the distance
ZOOM = 1e3  # a radius that is this much larger than the distance found is too coarse to prove anything


@dataclass(frozen=True, eq=False, repr=False)
class Nearest:
    """The nearest point that was found, and how near one can be.

    Attributes:
        point: It is checked by a forward pass. None if none was found.
        outputs: The network's outputs there.
        distance: Its distance, or infinity.
        radius: It is proved that no point is nearer.
        status: "optimal" if the goal is reached within 0.1% of `radius`, and getting clear of its boundary
            takes at most 1%. Otherwise "found". Without a point, "none" (proved) or "unknown".
    """

    point: Array | None
    outputs: Array | None
    distance: float
    radius: float
    status: str

    def __repr__(self) -> str:
        if self.status == "none":
            return "none: it is proved that there is no such point"
        if self.point is None:
            return f"unknown: no point found, and none within {self.radius:.6g}"
        found = f"{brief(self.point)} at distance {self.distance:.6g}"
        return f"{self.status}: {found}, and none within {self.radius:.6g}"


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The points around `x` that may be chosen, and how their distance is measured.

    Attributes:
        allowed: Bounds, integrality and rows on the inputs, which are its first columns.
        norm, costs: The distance of y is that norm of `costs * (y - x)`. Norm 0 sums the costs of the
            inputs that change.
        scale: A typical change of each input.
        start: `x`, moved out of the slivers that solvers leave out around the thresholds of trees.
    """

    x: Array
    allowed: Program
    norm: float
    costs: Array
    scale: Array
    start: Array
    budget: Budget

    @classmethod
    def of(
        cls, goal: Network, x: Array, allowed: Program, norm: float, costs: Array, budget: Budget
    ) -> "Neighbourhood":
        """With the scale that suits a goal."""
        lower, upper = allowed.lower[: len(x)], allowed.upper[: len(x)]
        scale, start = Coordinates.around_kinks(goal, lower, upper).scale, x.copy()
        if goal.has_jumps:
            cuts = Jumps(goal, lower, upper).thresholds
            (below, above), i = cuts.edges(lower, upper), cuts.feature
            scale[i] = np.minimum(cuts.span, (upper - lower)[i]) / 2
            in_sliver = (below < x[i]) & (x[i] < above)
            start[i[in_sliver]] = np.where(x[i] > cuts.boundary, above, below)[in_sliver]
        return cls(x, allowed, norm, costs, scale, start, budget)

    @property
    def box(self) -> tuple[Array, Array]:
        return self.allowed.lower[: len(self.x)], self.allowed.upper[: len(self.x)]

    @property
    def integer(self) -> Array:
        return self.allowed.integer[: len(self.x)]

    @property
    def least_radius(self) -> float:
        sizes = (self.costs * self.scale)[self.scale > 0]
        return SMALLEST * (sizes if len(sizes) else self.costs).min()

    def distance(self, point: Array) -> float:
        if self.norm == 0:
            return float(self.costs @ (point != self.x))
        return float(np.linalg.norm(self.costs * (point - self.x), self.norm))

    def is_near(self, point: Array, radius: float, share: float) -> bool:
        """Whether a point is beyond a radius by at most a share of it."""
        return self.distance(point) - radius <= share * max(radius, self.least_radius)

    def ball(self, radius: float) -> tuple[Array, Array]:
        """The box of the allowed points within a radius. It may be empty."""
        step = np.inf if self.norm == 0 else radius / self.costs
        lower, upper = np.maximum(self.box[0], self.x - step), np.minimum(self.box[1], self.x + step)
        return np.where(self.integer, np.ceil(lower), lower), np.where(self.integer, np.floor(upper), upper)

    def query(self, goal: Network, lower: Array, upper: Array, margin: float = 0.0) -> Query:
        """The allowed points of a box where `goal <= -margin`."""
        coordinates, allowed, n = Coordinates.of_box(lower, upper, self.integer), self.allowed, len(self.x)
        query = Query(coordinates, self.integer)
        if len(allowed.rows):
            others = query.add_columns(allowed.lower[n:], allowed.upper[n:], allowed.integer[n:])
            body = allowed.rows.body.of(Affine.stack([coordinates.inputs, others]))
            query.add_rows(allowed.rows.lower, body, allowed.rows.upper)
        query.add_network(coordinates.network(goal, -margin, spread(goal, lower, upper)), ">=", at_most=0.0)
        return query

    def nearest_in(
        self, goal: Network, box: tuple[Array, Array], margin: float, radius: float, **limits: Any
    ) -> tuple[Array | None, float]:
        """The nearest point of a box with `goal <= -margin`, and a bound, infinite if none is in `radius`.

        With a step s for each input, or one for all in the ∞-norm, it minimises
            Σ s         subject to  s >= ±costs (y - x) / radius,                  or in norm 0
            Σ costs s   subject to  (lower - x) s <= y - x <= (upper - x) s, s binary.
        """
        if (box[0] > box[1]).any():
            return None, np.inf
        query, n = self.query(goal, *box, margin), len(self.x)
        change = query.coordinates.inputs.shifted(-self.start)
        if self.norm == 0:
            unit, steps = self.costs.min(), query.add_columns(np.zeros(n), 1.0, True)
            up, down = (box[1] - self.start).clip(0), (self.start - box[0]).clip(0)
            per_step = 1 / np.where(up + down > 0, up + down, 1.0)
            excess = [
                (change - steps.scaled(up)).scaled(per_step),
                (-change - steps.scaled(down)).scaled(per_step),
            ]
            cost = steps.mapped(self.costs[None] / unit)
        else:
            unit, steps = radius, query.add_columns(np.zeros(n if self.norm == 1 else 1))
            excess = [
                change.scaled(sign * self.costs / unit) - steps[np.arange(n) % len(steps)] for sign in (1, -1)
            ]
            cost = steps.mapped(np.ones((1, len(steps))))
        query.add_rows(-np.inf, Affine.stack(excess), 0.0)
        cutoff = radius / unit * (1 + 10 * TOLERANCE)
        answer, point = query.minimize(cost, self.budget, cutoff=cutoff, **limits)
        if point is not None and answer.point is not None:
            sizes = np.maximum(query.coordinates.scale, np.minimum(self.scale, radius / self.costs))
            unmoved = abs(point - self.start) <= 1e-10 * sizes + 4 * np.spacing(abs(self.x))
            unmoved |= self.norm == 0 and steps(answer.point) < 0.5
            point = np.where(unmoved, self.x.clip(*box), point)
        beyond = answer.bound >= radius / unit * (1 + 5 * TOLERANCE)
        return point, np.inf if beyond else unit * answer.bound - self._slivers(goal, box)

    def _slivers(self, goal: Network, box: tuple[Array, Array]) -> float:
        """How much distance a point could save in the slivers around thresholds, at both ends of its way."""
        if not goal.has_jumps or self.norm == 0:
            return 0.0
        widths = np.array([(above - below).max(initial=0) for below, above in Jumps(goal, *box).edges])
        return self.distance(self.x + widths + abs(self.start - self.x))

    def nearest(self, goals: list[Network], clearance: float = 0.0) -> tuple[Array | None, float, int]:
        """The nearest point at which some goal is at most 0, a proved radius, and the index of that goal.

        Small boxes have tight bounds, so the radius doubles from a first-order estimate. With a
        `clearance`, a goal must be under 0 by that share of its variation.
        """
        dual_norm = np.inf if self.norm == 1 else 1
        slopes = [
            np.linalg.norm(g.gradient(self.x[None])[0] * (self.scale > 0) / self.costs, dual_norm)
            for g in goals
        ]
        estimates = [g(self.x[None]).item() / s if s else np.inf for g, s in zip(goals, slopes, strict=True)]
        whole = (
            np.inf if self.norm == 0 else self.distance(self.x + abs(np.array(self.box) - self.x).max(axis=0))
        )
        typical, least = self.distance(self.x + self.scale), self.least_radius
        first = min(min(estimates), 10 * typical) if np.isfinite(estimates).any() else least / SMALLEST
        first = 1.25 * max(first, self.distance(self.x.clip(*self.box)))
        radius = np.inf if self.norm == 0 else max(min(first, whole), least)

        point, distance, winner, cleared = None, np.inf, 0, 0.0
        while True:
            bounds, searched = [], radius
            for done, index in enumerate(np.argsort(estimates)):
                box = self.ball(radius)
                is_cleared = clearance and (box[0] <= box[1]).all()
                margin = clearance * spread(goals[index], *box).item() if is_cleared else 0.0
                found, bound = self.nearest_in(
                    goals[index], box, margin, radius, share=min(2, len(goals) - done)
                )
                bounds.append(bound if radius >= whole else min(bound, radius))
                if found is not None and self.distance(found) < distance:
                    point, distance, winner = found, self.distance(found), int(index)
                    radius = min(radius, max(distance, least))
            if self.norm != 0 and searched > ZOOM * radius and self.budget.left:
                continue
            cleared = max(cleared, min(bounds))
            found_within, unfinished = distance <= radius * (1 + GAP / 10), cleared < radius * (1 - GAP)
            if (
                found_within
                or unfinished
                or radius >= whole
                or (whole == np.inf and radius > LARGEST * typical)
            ):
                return point, cleared, winner
            radius = min(2 * radius, whole, distance)

    def extended(self, goal: Network, point: Array, margin: float) -> Array | None:
        """A point with `goal <= -margin` just beyond `point`, on the ray from `x`. It needs no solve."""
        if len(self.allowed.rows):
            return None
        ray = (point + np.outer(RAY_STEPS, (point - self.x) * ~self.integer)).clip(*self.box)
        return next(iter(ray[goal(ray)[:, 0] <= -margin]), None)

    def nudged(self, goal: Network, point: Array, margin: float, share: float) -> Array | None:
        """The nearest point with `goal <= -margin`, within a share of the distance from `point`.

        It has the same integers, and in norm 0 the same inputs changed. That is quick, so it may run
        after the time limit.
        """
        radius = max(self.distance(point), self.least_radius)
        step = share * (abs(point - self.x) if self.norm == 0 else radius / self.costs) * ~self.integer
        box = np.maximum(self.box[0], point - step), np.minimum(self.box[1], point + step)
        patient = replace(self, budget=Budget(max(self.budget.left, 1.0), self.budget.seed))
        radius = np.inf if self.norm == 0 else radius * (1 + share)
        return patient.nearest_in(goal, box, margin, radius)[0]

    def result(self, net: Network, found: Array | None, point: Array | None, radius: float) -> Nearest:
        """What to tell of a proved radius, the point that the search found, and the one it was moved to."""
        if found is None or point is None:
            return Nearest(None, None, np.inf, radius, "none" if radius == np.inf else "unknown")
        distance = self.distance(point)
        is_optimal = self.is_near(found, radius, GAP) and self.is_near(point, radius, 10 * GAP)
        status = "optimal" if is_optimal else "found"
        return Nearest(point, net(point[None])[0], distance, min(radius, distance), status)
