"""A problem in units of its own, in which every tolerance is stated and every program is solved.

    z = shift + scale * u,    each row is divided by its size,    cost = offset + unit * scaled cost.

They are chosen once, from how much each quantity varies, so the user's units and big-M values play no part.
Scenarios keep their units here: a `Polyhedron` scales its own LP.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...backends import Limits, Outcome, Program, Rows, Scaling, Status, minimize, propagate
from ...backends.milp import with_tight_big_m
from ...backends.scaling import column_units, column_variation
from ...errors import Error
from ...network import Affine, Array
from ..programs import OPTIONS, nonpositive
from .biaffine import Biaffine

MARGIN = 1e-6  # a scaled row is violated from here on
GAP = 1e-6  # relative; bounds this close count as equal
COST_NOISE = 1e-8  # of a scaled cost
SPAN = 1e3  # a row's size is within this factor of its smallest term
BIG_M = 1e3  # a scaled coefficient of an integer, from which it is worth tightening
ROUNDING = 1e-12  # relative to the largest term of a sum


class UnboundedObjective(Error):
    """A program's cost has no lower bound."""

    def __str__(self) -> str:
        return "The objective is unbounded in some scenario. Give the variables bounds."


@dataclass(frozen=True)
class CostScale:
    """The cost is the objective times `sign`. It varies from `offset` in steps of about `unit`."""

    sign: int
    offset: float
    unit: float

    def tolerance(self, cost: float, gap: float = GAP) -> float:
        """What a relative gap amounts to at a finite cost. A constant in the objective never widens it."""
        size = min(abs(cost), abs(cost - self.offset))
        return gap * size + COST_NOISE * self.unit + ROUNDING * abs(self.offset)

    def closed(self, low: float, high: float, gap: float = GAP) -> bool:
        """Whether two bounds on a cost have met."""
        return bool(low >= high or (high - low < np.inf and high - low <= self.tolerance(high, gap)))

    def scaled(self, cost: float) -> float:
        return (cost - self.offset) / self.unit

    def unscaled(self, cost: float) -> float:
        return self.offset + self.unit * cost


class ScaledStatement:
    """The certain `program`, the uncertain `rows` and the `cost`, over the scaled variables u.

    Args:
        program, rows, cost: In the user's units.
        n_early: The number of columns before the recourse.
        sign: 1 if the model minimises, else -1.
        scenario, extent: A point of the uncertainty set, and how much each of its entries varies.
    """

    def __init__(
        self,
        program: Program,
        rows: Biaffine,
        cost: Biaffine,
        n_early: int,
        sign: int,
        scenario: Array,
        extent: Array,
    ) -> None:
        self.n_early, self._bounds = n_early, (program.lower, program.upper)
        if program.integer.any():
            program = with_tight_big_m(program)
        width, height = program.width, len(program.rows)
        typical = scenario + extent / np.pi  # no coefficient vanishes here by design
        joint = _with_scenario_columns(program, rows, typical, extent)
        prices = np.append(cost.magnitudes(scenario, extent), np.zeros(len(extent)))

        lower, upper = propagate(joint.rows, joint.lower, joint.upper, joint.integer)
        origin = np.clip(0.0, lower, upper)
        variation = _variation(joint, upper - lower, origin, prices, extent)
        shift, scale = column_units(origin, variation, joint.integer)
        scaling = Scaling.for_columns(joint, prices, shift, scale, variation)
        self.shift, self.scale = shift[:width], scale[:width]

        rows, cost = (part.substituted(self.shift, self.scale) for part in (rows, cost))
        swings = rows.swings(variation[:width] / self.scale, extent)
        sizes = _row_sizes(joint, origin, variation, np.append(scaling.row_scale[:height], swings))
        self.row_sizes = sizes[height:]
        self.program = Scaling(self.shift, self.scale, sizes[:height], 1.0).program(program)
        self.rows = rows.divided(self.row_sizes)

        swing = cost.swings(variation[:width] / self.scale, extent)[0]
        unit = scaling.objective_scale if prices.any() else swing or 1.0
        self.cost_scale = CostScale(sign, float(cost.at(scenario).bias[0]), unit)
        self.cost = cost.shifted(-self.cost_scale.offset).divided(np.array([unit]))
        matrix = Affine.stack([self.program.rows.body, self.rows.at(typical)]).weight
        self._has_big_m = bool((abs(matrix.data) * program.integer[matrix.indices] > BIG_M).any())

    @cached_property
    def stage_rows(self) -> tuple[Rows, Rows]:
        """The certain rows without recourse variables, and those with."""
        rows = self.program.rows
        later = rows.body.row_max(rows.body.weight.indices >= self.n_early)
        return rows[~later], rows[later]

    @cached_property
    def charged_rows(self) -> Biaffine:
        """The uncertain rows, and then the cost minus one more column."""
        return self.rows.joined(self.cost.plus(-Affine.columns([self.program.width])))

    def at(self, scenario: Array) -> Program:
        """What a recourse must meet in one scenario."""
        return replace(
            self.program, rows=Rows.stack([self.stage_rows[1], nonpositive(self.rows.at(scenario))])
        )

    def scaled(self, point: Array) -> Array:
        """From a decision, perhaps with its recourse, to u."""
        return (point - self.shift[: len(point)]) / self.scale[: len(point)]

    def unscaled(self, point: Array) -> Array:
        """From the first entries of u to the user's units."""
        own = slice(len(point))
        return (self.shift[own] + self.scale[own] * point).clip(self._bounds[0][own], self._bounds[1][own])

    def admits(self, point: Array) -> bool:
        """Whether a decision, or a decision with its recourse, meets the certain constraints."""
        program, own, point = self.program, slice(len(point)), self.scaled(point)
        rows = self.stage_rows[0] if len(point) == self.n_early else program.rows
        whole = np.zeros(program.width)
        whole[own] = np.where(program.integer[own], np.rint(point), point)
        if abs(point - np.minimum(np.maximum(whole, program.lower), program.upper)[own]).max() > MARGIN:
            return False
        excess = rows.excess(whole)
        if excess.max(initial=0) <= MARGIN:
            return True
        return bool(
            (excess <= MARGIN + ROUNDING * (abs(rows.body.weight) @ abs(whole[: rows.body.width]))).all()
        )

    def minimize(self, program: Program, cost: Affine, limits: Limits, **options: Any) -> Outcome:
        """Solve a program that is built of this one's parts, for a scaled cost.

        The point stays scaled. The value, the bound and the gap are those of the unscaled cost.

        Raises:
            UnboundedObjective: If the cost has no lower bound.
        """
        if self._has_big_m and program.integer.any():
            program = with_tight_big_m(program)
        costs, options = self.cost_scale, OPTIONS | options
        found = minimize(program, cost, replace(limits, abs_gap=COST_NOISE / 10), is_scaled=True, **options)
        if found.status == Status.OPTIMAL and costs.offset:  # HiGHS's gap left the offset out
            allowed = costs.tolerance(costs.unscaled(found.value), limits.rel_gap) / costs.unit
            if found.value - found.bound > allowed:
                stricter = replace(limits, rel_gap=0.0, abs_gap=allowed / 2)
                again = minimize(program, cost, stricter, is_scaled=True, start=found.point, **options)
                found = again if again.value <= found.value and again.bound >= found.bound else found
        if found.status == Status.UNBOUNDED:
            raise UnboundedObjective
        return Outcome(found.status, found.point, costs.unscaled(found.value), costs.unscaled(found.bound))


def _with_scenario_columns(program: Program, rows: Biaffine, typical: Array, extent: Array) -> Program:
    """A linear stand-in for the problem: typical coefficients, and a column for each parameter's move."""
    sides = rows.given(np.zeros(program.width))[:, :-1]
    moves = Affine.dense(np.hstack([np.zeros((len(rows), program.width)), sides]), np.zeros(len(rows)))
    return program.extended([nonpositive(rows.at(typical) + moves)], -extent, extent)


def _variation(joint: Program, width: Array, origin: Array, prices: Array, extent: Array) -> Array:
    """How much each column of that stand-in varies."""
    known = np.append(np.full(joint.width - len(extent), np.nan), extent)
    return column_variation(joint, width, origin, prices, known)


def _row_sizes(joint: Program, origin: Array, variation: Array, wanted: Array) -> Array:
    """Powers of two near `wanted`, so that no big-M loosens a row and no row needs too many digits."""
    rows, body = joint.rows, joint.rows.body
    columns, row = body.weight.indices, body.entry_rows
    terms = abs(body.weight.data) * (variation * (joint.lower < joint.upper))[columns]
    at_origin = body(origin)
    side = np.minimum(abs(rows.lower - at_origin), abs(rows.upper - at_origin))
    noise = ROUNDING * body.row_max(terms + abs(body.weight.data * origin[columns]))
    smallest = np.where(side > noise, side, np.inf)
    np.minimum.at(smallest, row, np.where(terms > noise[row], terms, np.inf))
    smallest[np.isinf(smallest)] = 1.0
    least = np.maximum(noise, body.row_max(terms * ~joint.integer[columns]) / SPAN**1.5)
    return 2.0 ** np.round(np.log2(np.maximum(wanted.clip(smallest / SPAN, smallest * SPAN), least)))
