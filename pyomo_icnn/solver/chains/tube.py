"""A box per period that holds every point as good as the incumbent, narrowed by LPs.

One LP over all periods' relaxations gives a bound, and prices under which each period has a least cost.
So a few neighbouring periods may together cost at most the gap more than their least. Over that small LP,
a sweep minimises and maximises each state and action, or each unstable pre-activation, period by period.
Narrower boxes give tighter relaxations, and so a smaller gap for the next sweep.
"""

from functools import cached_property, partial

import numpy as np

from ...backends import HighsModel, Rows, Status
from ...formulation import NEW_OBJECTIVES, outward
from ...formulation.tighten import MARGIN, tighten_ranges
from ...network import Array, Bounds
from ...network.operations import Interval
from ..run import Run
from .period import Chain, Period, as_affine, least
from .prices import Priced, solve_chain
from .programs import RelaxedLP, linked, relaxed_lp

BEHIND = 2  # periods before the one that is narrowed, in its LP
LARGEST = 1e6  # of a value of a network; LPs with more are not to be trusted
NEAR = 0.02  # an end is not worth an LP once a solution has come within this share of the width
TRIAL_UNITS, STABILISED = 48, 0.25  # after so many units, a sweep goes on only if this share became stable


class Section:
    """One period's part of the tube: a box of `v`, finite for `x`, and bounds on the network there."""

    def __init__(self, period: Period, lower: Array, upper: Array, known: Interval | None = None) -> None:
        self.period, self.lower, self.upper = period, lower, upper
        self.bounds = Bounds(period.network, lower[period.x], upper[period.x], known)

    @cached_property
    def lp(self) -> RelaxedLP:
        return relaxed_lp(self.period, self.lower, self.upper, self.bounds)

    def within(self, low: Array, high: Array) -> "Section":
        """With `x` between these ends too."""
        x, lower, upper = self.period.x, self.lower.copy(), self.upper.copy()
        whole = self.period.integer[x]
        ends = np.where(whole, np.ceil(low - 1e-5), low), np.where(whole, np.floor(high + 1e-5), high)
        lower[x], upper[x] = np.sort(np.clip(ends, lower[x], upper[x]), axis=0)
        return Section(self.period, lower, upper, (self.bounds.low.copy(), self.bounds.high.copy()))


class Tube:
    """The sections of a chain, and as `priced` the solution of their last LP, if there was one."""

    def __init__(self, run: Run, chain: Chain, sections: list[Section]) -> None:
        self.run, self.chain, self.sections = run, chain, sections
        self.priced: Priced | None = None

    @classmethod
    def around(cls, run: Run, chain: Chain) -> "Tube | None":
        """The states that the periods' boxes can lead to, or None if they are huge."""
        sections, reached = [], (np.zeros(0), np.zeros(0))
        for period in chain.periods:
            lower, upper, state, results = (
                period.lower.copy(),
                period.upper.copy(),
                period.state,
                period.results,
            )
            lower[state], upper[state] = np.clip(reached, lower[state], upper[state])
            if not np.isfinite([lower[period.x], upper[period.x]]).all():
                return None
            sections.append(Section(period, lower, upper))
            if (
                not abs(np.array([sections[-1].bounds.lower, sections[-1].bounds.upper])).max(initial=0)
                < LARGEST
            ):
                return None
            low, high = lower.copy(), upper.copy()
            low[results], high[results] = outward(*sections[-1].bounds.logits())
            reached = least(period.next_state, low, high), -least(-period.next_state, low, high)
        return cls(run, chain, sections)

    @property
    def unstable(self) -> Array:
        """How many units of each period are not linear in the tube."""
        return np.array([section.bounds.unstable.sum() for section in self.sections])

    def box(self) -> tuple[Array, Array]:
        """The run's box, narrowed to the tube."""
        lower, upper = (end.copy() for end in self.run.box)
        for section in self.sections:
            x, at = section.period.x, section.period.columns[section.period.x]
            lower[at], upper[at] = np.clip([section.lower[x], section.upper[x]], lower[at], upper[at])
        return lower, upper

    def restrict(self, boxes: list[Interval]) -> None:
        """Narrow the states and actions of each period to a box."""
        self.sections = [section.within(*box) for section, box in zip(self.sections, boxes, strict=True)]

    def bound(self) -> float:
        """The least objective over the relaxations."""
        found = solve_chain(self.run, self.chain, [section.lp for section in self.sections])
        if not isinstance(found, Priced):
            return np.inf if found == Status.INFEASIBLE else -np.inf
        self.priced = found
        return float(found.floors.sum())

    def narrow_boxes(self, ceiling: float) -> None:
        """Narrow the states and actions to what points with an objective under the ceiling need."""
        for index, section in enumerate(self.sections):
            (highs, columns), x = self._window(index, ceiling), section.period.x
            ends = np.array([section.lower[x], section.upper[x]])
            reached, near = ends[::-1].copy(), NEAR * (ends[1] - ends[0])
            for at, side in np.ndindex(x.stop, 2):
                if abs(reached[side, at] - ends[side, at]) <= near[at]:
                    continue
                sign = 1 - 2 * side
                highs.set_objective(np.where(np.arange(highs.width) == columns[at], sign, 0.0))
                if self._solve(highs) == Status.OPTIMAL:
                    found = highs.point[columns[x]]
                    reached = np.array([np.minimum(reached[0], found), np.maximum(reached[1], found)])
                    ends[side, at] = found[at] - sign * MARGIN * (1 + abs(found[at]))
            self.sections[index] = section.within(*ends)

    def narrow_units(self, ceiling: float) -> None:
        """The same for the pre-activations of unstable kinks, for as long as many become stable."""
        tried = left = 0
        for index, section in enumerate(self.sections):
            if tried >= TRIAL_UNITS and left > (1 - STABILISED) * tried:
                return
            is_kinked = section.period.network.is_kinked[section.lp.unstable]
            units, functions = section.lp.unstable[is_kinked], section.lp.pre_activations[is_kinked]
            if not len(units):
                continue
            highs, columns = self._window(index, ceiling)
            low, high = section.bounds.low.copy(), section.bounds.high.copy()
            scale = (high - low)[units]
            ranges = np.column_stack([-low[units], high[units]]) / scale[:, None]
            targets = as_affine(functions / scale[:, None]).renumbered(columns, highs.width)
            tighten_ranges(highs, targets, ranges, partial(self._solve, highs))
            low[units], high[units] = -ranges[:, 0] * scale, ranges[:, 1] * scale
            self.sections[index] = Section(section.period, section.lower, section.upper, (low, high))
            tried, left = tried + len(units), left + self.sections[index].bounds.unstable[units].sum()

    def _window(self, index: int, ceiling: float) -> tuple[HighsModel, Array]:
        """The LP of a period and those just before it, and that period's columns there."""
        at, period = slice(max(0, index - BEHIND), index + 1), self.sections[index].period
        program, columns = linked([section.lp for section in self.sections[at]])
        rows = []
        for after in self.sections[index + 1 : index + 2]:
            next_state = as_affine(period.next_state).renumbered(columns[-1], program.width)
            rows.append(Rows(next_state, after.lower[after.period.state], after.upper[after.period.state]))
        if self.priced is not None and ceiling < np.inf:
            costs, floors = self.priced.costs[at], self.priced.floors
            cost = np.concatenate([*(part[:-1] for part in costs), [sum(part[-1] for part in costs)]])
            most = floors[at].sum() + max(ceiling - floors.sum(), 0.0)
            rows.append(Rows.between(-np.inf, as_affine(cost[None]), most))
        return self.run.highs(program.extended(rows), priced=False, **NEW_OBJECTIVES), columns[-1]

    def _solve(self, highs: HighsModel) -> Status:
        if not self.run.deadline.left:
            raise TimeoutError
        return highs.solve(self.run.deadline)
