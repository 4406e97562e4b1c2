"""Restating a whole problem, networks included, in units in which everything varies by about 1.

The host is scaled as any program is, once `ranges` has measured what its networks and terms do.
"""

from dataclasses import replace

import numpy as np

from ...backends import Limits, Scaling
from ...backends.scaling import column_units
from ...network import Affine, Array, Builder
from ..problem import FEASIBILITY, Group, HostProblem
from .ranges import WINDOW, Ranges
from .term_scales import by_size, width_around

COARSE = 100.0  # tolerances this many times those that suit a solution call for new units


class ScaledProblem:
    """A problem in its new units, and the way back.

    Args:
        original: The problem.
        near: A point, and how much each column varies near it. The host's terms are measured there.

    Attributes:
        problem: The scaled problem.
        constant: The part of the scaled objective's offset that is left out, as it would swamp the rest.
    """

    def __init__(self, original: HostProblem, near: tuple[Array, Array] | None = None) -> None:
        self.original, host, ranges = original, original.host, Ranges(original, near)
        self._variation = variation = ranges.variation()
        groups = [part for g in original.groups for part in (by_size(g, variation) if g.is_term else [g])]
        shift, scale = _shared_units(groups, ranges.centre, variation, host.integer)

        is_pinned = ranges.upper - ranges.lower <= 1e-9 * scale  # its cost says nothing of the others
        varying = original.cost if is_pinned[original.cost != 0].all() else original.cost * ~is_pinned
        self.scaling = scaling = Scaling.for_columns(host, varying, shift, scale, variation)
        cost, offset = scaling.objective(original.cost, original.offset)
        self._terms = abs(cost) * variation / scale
        kept = float(np.clip(offset, -self._terms.sum(), self._terms.sum()))
        self.constant = offset - kept
        scaled_groups = tuple(_scaled_group(group, scaling) for group in groups)
        self.problem = HostProblem(scaling.program(host), cost, kept, scaled_groups)

        lower, upper = ranges.within_rows()
        self._cheapest = scaling.scaled(np.where(cost > 0, lower, upper))
        self._is_windowed, self._can_move = ranges.is_windowed, upper - lower > 1e-9 * scale

    def objective_spread(self, point: Array) -> tuple[float, float]:
        """How much the objective varies around a scaled point, and how much its largest term does.

        A term that rests at its cheapest bound, as an unused penalty does, counts for nothing. One that
        was measured over a network's whole window counts for the share that one kink's distance is of that.
        """
        cost, host = self.problem.cost, self.problem.host
        in_play = abs(point - np.where(cost > 0, host.lower, host.upper)) > FEASIBILITY
        in_play &= self._can_move
        distance = np.nan_to_num(abs(point - self._cheapest), posinf=0.0)
        paid = abs(cost) * np.minimum(distance, abs(point + self.scaling.shift / self.scaling.scale))
        spreads = np.maximum(self._terms, paid) / np.where(self._is_windowed, WINDOW, 1.0)
        return float(spreads[in_play].sum()), float(self._terms[in_play].max(initial=0))

    def refined(self, point: Array | None, gap: float, limits: Limits) -> "ScaledProblem | None":
        """The problem in the units that suit a scaled solution, if it does not stand in those.

        That is so if the `gap` within which it counts as optimal, or the tolerance within which it meets a
        row, is large next to what the host's terms do near it.
        """
        if point is None or not self.original.has_terms:
            return None
        original, point, gap = self.original, self.original_point(point), gap * self.scaling.objective_scale
        is_close = gap <= 1.01 * max(limits.rel_gap * abs(original.value(point)), limits.abs_gap or 0.0)
        rows, point = original.host.rows, original.settled(point)
        excess = rows.excess(point)
        is_exact = (excess <= FEASIBILITY * rows.body.largest_terms(abs(point))).all()
        if (
            is_close
            and is_exact
            and (original.host.lower <= point).all()
            and (point <= original.host.upper).all()
        ):
            return None
        finer = ScaledProblem(original, (point, width_around(point, self._variation)))
        outside = abs(point - point.clip(original.host.lower, original.host.upper))
        misses = np.append(excess / finer.scaling.row_scale, outside / finer.scaling.scale)
        is_close = is_close or min(gap, self._resolution) <= COARSE * finer._resolution
        return None if is_close and misses.max() <= 10 * FEASIBILITY else finer

    @property
    def _resolution(self) -> float:
        """The difference in the user's objective that the solver's tolerances hide."""
        return FEASIBILITY * self.scaling.objective_scale * max(1.0, self._terms.max() / COARSE)

    def limits(self, limits: Limits) -> Limits:
        """The user's limits, for the scaled objective."""
        scaled = limits.scaled(self.scaling.objective_scale)
        return replace(scaled, cutoff=scaled.cutoff - self.constant, target=scaled.target - self.constant)

    def original_value(self, value: float) -> float:
        """A value of the scaled objective, in the user's units."""
        return (value + self.constant) * self.scaling.objective_scale

    def original_point(self, point: Array) -> Array:
        """A scaled point in the user's units."""
        host = self.original.host
        return self.scaling.unscaled(point).clip(host.lower, host.upper) + 0.0


def _shared_units(
    groups: list[Group], centre: Array, variation: Array, integer: Array
) -> tuple[Array, Array]:
    """The columns' shifts and scales. Copies share a network, so they share the units of its logits."""
    shift, scale = column_units(centre, variation, integer)
    for at in (group.results for group in groups):
        middle = (centre[at].min(axis=0) + centre[at].max(axis=0)) / 2
        shift[at], scale[at] = column_units(
            middle, variation[at].max(axis=0), np.asarray(integer[at].any(axis=0))
        )
    return shift, scale


def _scaled_group(group: Group, scaling: Scaling) -> Group:
    """The group over the scaled columns, with a network whose inputs and logits are scaled to match."""
    inputs, network = scaling.of_scaled(group.inputs), group.network
    offsets = inputs.bias.reshape(len(group), -1)
    steps = inputs.row_max(abs(inputs.weight.data)).reshape(offsets.shape).max(axis=0)
    middle, varies = (
        (offsets.min(axis=0) + offsets.max(axis=0)) / 2,
        np.maximum(steps, np.ptp(offsets, axis=0)),
    )
    shift, scale = column_units(middle, np.where(varies > 0, varies, abs(middle)))
    logit_shift, logit_scale = scaling.shift[group.results[0]], scaling.scale[group.results[0]]
    if shift.any() or logit_shift.any() or (scale != 1).any() or (logit_scale != 1).any():
        builder = Builder(network.n_inputs)
        logits = builder.embed(network, builder.inputs.scaled(scale).shifted(shift))
        network = builder.finish(logits.shifted(-logit_shift).scaled(1 / logit_scale))
        inputs = Affine(inputs.weight, (offsets - shift).ravel()).scaled(np.tile(1 / scale, len(group)))
    return replace(group, network=network, inputs=inputs)
