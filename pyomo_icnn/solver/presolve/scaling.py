"""Restating a whole problem, networks included, in units in which everything varies by about 1.

The host is scaled as any program is. A network adds two facts: its inputs matter over the window in
which its units bend, and its results vary as much as they do on samples from that window.
The host's own nonlinear terms are measured in `term_scales`.
"""

from dataclasses import replace

import numpy as np

from ...backends import Limits, Scaling, propagate
from ...backends.scaling import column_units, column_variation
from ...network import Affine, Array, Bounds, Builder, Network
from ..problem import FEASIBILITY, Group, HostProblem
from .term_scales import by_size, sampled_terms, term_stages, width_around

SAMPLES, SAMPLED_COPIES = 24, 8
WINDOW = 32.0  # its radius, in typical distances from the centre to a kink
MAX_ENTRIES = 40_000  # of a first layer whose kinks are worth locating
LAZY = 1e3  # a range this many times the guess of a network's scale stands for no bound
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
        self.original, host = original, original.host
        lower, upper = propagate(host.rows, host.lower.copy(), host.upper.copy(), host.integer)
        centre, width, known = np.clip(0.0, lower, upper), upper - lower, np.full(original.width, np.nan)
        windows = {
            id(group.network): _window(group.network) for group in original.groups if not group.is_term
        }
        stages = (
            term_stages(original, lower, upper, centre, width, near)
            if original.has_terms
            else original.stages
        )
        stated_width, is_windowed = width.copy(), np.zeros(original.width, bool)
        for stage in stages:
            if stage.is_term:
                at = stage.results[:, 0]
                lower[at], centre[at], upper[at] = sampled_terms(stage, lower, upper, near and near[0])
                varies = upper[at] - lower[at]
                width[at] = varies  # which the rows may lower, unless it is that of a column that one defines
                known[at] = np.where(original.is_result[at] | (varies == 0), np.nan, varies)
                continue
            low, high = _narrow_inputs(stage, lower, upper, windows[id(stage.network)], width)
            values, varies = _sampled_results(stage.network, low, high)
            centre[stage.results], known[stage.results] = values, np.where(varies > 0, varies, np.nan)
            lower[stage.results], upper[stage.results] = values - varies, values + varies
            fed = stage.inputs.weight.indices
            is_windowed[fed] |= width[fed] < stated_width[fed]
            is_windowed[stage.results] = is_windowed[fed].any()
        if original.is_result[host.rows.body.weight.indices].any():
            is_windowed |= _follow_results(original, lower, upper, width, centre, known) & is_windowed.any()
        self._variation = variation = column_variation(host, width, centre, original.cost, known)
        groups = [part for g in original.groups for part in (by_size(g, variation) if g.is_term else [g])]
        shift, scale = column_units(centre, variation, host.integer)
        for group in groups:  # its copies share a network, so they share the units of its logits
            at = group.results
            middle = (centre[at].min(axis=0) + centre[at].max(axis=0)) / 2
            shift[at], scale[at] = column_units(
                middle, variation[at].max(axis=0), np.asarray(host.integer[at].any(axis=0))
            )
        is_pinned = upper - lower <= 1e-9 * scale  # its cost is a constant, and says nothing of the others
        varying = original.cost if is_pinned[original.cost != 0].all() else original.cost * ~is_pinned
        self.scaling = scaling = Scaling.for_columns(host, varying, shift, scale, variation)

        cost, offset = scaling.objective(original.cost, original.offset)
        self._terms = abs(cost) * variation / scale
        kept = float(np.clip(offset, -self._terms.sum(), self._terms.sum()))
        self.constant = offset - kept
        scaled_groups = tuple(_scaled_group(group, scaling) for group in groups)
        self.problem = HostProblem(scaling.program(host), cost, kept, scaled_groups)
        if original.is_result[host.rows.body.weight.indices].any():
            lower, upper = propagate(host.rows, lower, upper, host.integer)
        self._cheapest = scaling.scaled(np.where(cost > 0, lower, upper))
        self._is_windowed, self._can_move = is_windowed, upper - lower > 1e-9 * scale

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


def _follow_results(
    problem: HostProblem, lower: Array, upper: Array, width: Array, centre: Array, known: Array
) -> Array:
    """Find the columns that equations tie to results, and give them those results' `centre` and variation."""
    rows = problem.host.rows
    low, high = propagate(rows[rows.lower == rows.upper], lower.copy(), upper.copy(), problem.host.integer)
    is_tied = (low < high) & (high - low < width / COARSE) & ~problem.is_result & np.isnan(known)
    centre[is_tied], known[is_tied] = (low[is_tied] + high[is_tied]) / 2, (high - low)[is_tied] / 2
    return is_tied


def _window(network: Network) -> tuple[Array, Array]:
    """Per input, the centre and the radius of the region where the first layer bends.

    The centre is the least-squares point of the kinks `W x + b = 0`, and the radius follows from their
    distances to it. It is 0 where that says nothing, as when all kinks meet in one point.
    """
    n = network.n_inputs
    if not network.layers or n * len(network.layers[0]) > MAX_ENTRIES:
        return np.zeros(n), np.zeros(n)
    kinks = network.layers[0].pre_activation
    weight = kinks.matrix(n).toarray()
    per_input = np.maximum(abs(weight).max(axis=0), 1e-300)
    per_unit = np.maximum(np.linalg.norm(weight / per_input, axis=1), 1e-300)
    used = per_unit > 1e-6  # a unit whose weights have died away has its kink anywhere
    normals, offsets = (weight / per_input / per_unit[:, None])[used], (kinks.bias / per_unit)[used]
    centre = np.linalg.solve(normals.T @ normals + 1e-13 * np.eye(n), -normals.T @ offsets)
    distance = np.sqrt(n) * np.median(abs(normals @ centre + offsets)) if len(offsets) > 2 * n else 0.0
    informative = (distance > 1e-9 * abs(offsets).max(initial=0)) & (per_input > 1e-300)
    return centre / per_input, np.where(informative, WINDOW * distance / per_input, 0.0)


def _narrow_inputs(
    group: Group, lower: Array, upper: Array, bends: tuple[Array, Array], width: Array
) -> tuple[Array, Array]:
    """The part of each copy's box that is nearest the network's window. Narrows `width` to match."""
    (low, high), (centre, radius) = group.input_box(lower, upper), bends
    guess = 1 / np.where(group.network.input_weights > 0, group.network.input_weights, 1.0)
    size = np.maximum(guess, abs(centre))
    guessed = np.where(np.isinf(high - low), guess, np.where(high - low > LAZY * size, WINDOW * size, np.inf))
    radius = np.where(radius > 0, radius, guessed)
    step = np.where(bends[1] > 0, bends[1] / WINDOW, guess)
    if (high - low <= 1e-9 * step).all():  # the results are constants, which go by the network's own scale
        return low - step, high + step
    is_wider = (high - low > 2 * radius).ravel()
    if not is_wider.any():
        return low, high
    radius = np.minimum(radius, (high - low) / 2)
    middle = np.clip(centre, low + radius, high - radius)
    weight, rows = group.inputs.weight, group.inputs.entry_rows
    steps = 2 * radius.ravel()[rows] / abs(weight.data)
    np.minimum.at(width, weight.indices[is_wider[rows]], steps[is_wider[rows]])
    return middle - radius, middle + radius


def _sampled_results(network: Network, low: Array, high: Array) -> tuple[Array, Array]:
    """The logits in the middle of each box, and how much each logit varies within a box."""
    some = np.linspace(0, len(low) - 1, min(len(low), SAMPLED_COPIES)).astype(int)
    shares = np.random.default_rng(0).uniform(size=(SAMPLES, 1, network.n_inputs))
    samples = (low[some] + shares * (high - low)[some]).reshape(SAMPLES * len(some), network.n_inputs)
    values, sampled = np.split(network.logits(np.vstack([(low + high) / 2, samples])), [len(low)])
    values, sampled = (np.where(np.isfinite(each), each, 0.0) for each in (values, sampled))
    varies = np.ptp(sampled.reshape(SAMPLES, len(some), -1), axis=0).max(axis=0)
    if not varies.all():  # flat on the samples, but perhaps not everywhere
        least, most = Bounds(network, low.min(axis=0), high.max(axis=0)).logits()
        varies = np.where(varies > 0, varies, most - least)
    return values, varies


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
