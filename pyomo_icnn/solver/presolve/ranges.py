"""Where the columns of a problem with networks lie, and how much they vary there.

A network's inputs matter over the *window* in which its units bend, and its results vary as much as they do
on samples from that window. The host's own nonlinear terms are measured in `term_scales`.
"""

import numpy as np

from ...backends import propagate
from ...backends.scaling import column_variation
from ...network import Array, Bounds, Network
from ..problem import Group, HostProblem
from .term_scales import sampled_terms, term_stages

SAMPLES, SAMPLED_COPIES = 24, 8
WINDOW = 32.0  # its radius, in typical distances from the centre to a kink
MAX_ENTRIES = 40_000  # of a first layer whose kinks are worth locating
LAZY = 1e3  # a range this many times the guess of a network's scale stands for no bound
TIED = 100.0  # a column follows the results if equations narrow its range so many times


class Ranges:
    """Measures one copy after another, in the order in which they feed each other.

    Args:
        problem: In the user's units.
        near: A point, and how much each column varies near it. The host's terms are measured there.

    Attributes:
        lower, centre, upper: Where each column is likely to lie. They are no bounds.
        is_windowed: Which columns were measured over a network's window, and not over their own range.
    """

    def __init__(self, problem: HostProblem, near: tuple[Array, Array] | None) -> None:
        self._problem, host = problem, problem.host
        self.lower, self.upper = propagate(host.rows, host.lower.copy(), host.upper.copy(), host.integer)
        self.centre, self._width = np.clip(0.0, self.lower, self.upper), self.upper - self.lower
        self._known = np.full(problem.width, np.nan)  # the variations that rows have no say in
        self.is_windowed = np.zeros(problem.width, bool)
        self._rows_hold_results = bool(problem.is_result[host.rows.body.weight.indices].any())

        stages = problem.stages
        if problem.has_terms:
            stages = term_stages(problem, self.lower, self.upper, self.centre, self._width, near)
        self._stated_width = self._width.copy()
        windows = {id(group.network): _window(group.network) for group in problem.groups if not group.is_term}
        for stage in stages:
            if stage.is_term:
                self._measure_terms(stage, near and near[0])
            else:
                self._measure_copies(stage, windows[id(stage.network)])
        if self._rows_hold_results:
            self._follow_results()

    def variation(self) -> Array:
        """How much each column varies."""
        return column_variation(self._problem.host, self._width, self.centre, self._problem.cost, self._known)

    def within_rows(self) -> tuple[Array, Array]:
        """`lower` and `upper`, with what the results' ranges imply for other columns."""
        host, box = self._problem.host, (self.lower, self.upper)
        return propagate(host.rows, *box, host.integer) if self._rows_hold_results else box

    def _measure_terms(self, terms: Group, near: Array | None) -> None:
        """The rows may lower a term's variation, but not that of a column which an equation defines."""
        at = terms.results[:, 0]
        self.lower[at], self.centre[at], self.upper[at] = sampled_terms(terms, self.lower, self.upper, near)
        self._width[at] = varies = self.upper[at] - self.lower[at]
        self._known[at] = np.where(self._problem.is_result[at] | (varies == 0), np.nan, varies)

    def _measure_copies(self, copies: Group, window: tuple[Array, Array]) -> None:
        at, fed = copies.results, copies.inputs.weight.indices
        box = _narrow_inputs(copies, self.lower, self.upper, window, self._width)
        values, varies = _sampled_results(copies.network, *box)
        self.lower[at], self.centre[at], self.upper[at] = values - varies, values, values + varies
        self._known[at] = np.where(varies > 0, varies, np.nan)
        self.is_windowed[fed] |= self._width[fed] < self._stated_width[fed]
        self.is_windowed[at] = self.is_windowed[fed].any()

    def _follow_results(self) -> None:
        """Give the columns that equations tie to results the centre and the variation of those."""
        problem, rows = self._problem, self._problem.host.rows
        equations = rows[rows.lower == rows.upper]
        low, high = propagate(equations, self.lower.copy(), self.upper.copy(), problem.host.integer)
        tied = (low < high) & (high - low < self._width / TIED) & ~problem.is_result & np.isnan(self._known)
        self.centre[tied], self._known[tied] = (low[tied] + high[tied]) / 2, (high - low)[tied] / 2
        self.is_windowed |= tied & self.is_windowed.any()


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
