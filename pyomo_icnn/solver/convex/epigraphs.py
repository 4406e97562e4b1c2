"""The linear inequalities that convex networks imply.

For a convex logit f and any point p, with the slope g = f'(p), the tangent cut is

    result >= f(p) + g @ (x - p).

If a binary holds all of x at a point r when it is off, the tangent can be raised there to meet f. That is
the perspective cut (Frangioni and Gentile, 2006), which is deepest at p = r + (x - r) / on:

    result >= f(p) + g @ (x - p) + (1 - on) * (f(r) - f(p) - g @ (r - p)).
"""

from dataclasses import dataclass, replace

import numpy as np

from ...backends import Program, Rows
from ...network import Affine, Array, Network
from ..problem import HostProblem
from .implications import switches

STEEP, STEEPEST = 1e3, 1e9  # a steeper cut is scaled down to the first, and one beyond the second is dropped
NEARLY_OFF = 1e-4


@dataclass(frozen=True, eq=False)
class Switches:
    """Per copy: the value at which its binary is off, and its columns' values then."""

    off: Array
    rest: Array


@dataclass(frozen=True, eq=False)
class Epigraphs:
    """The constraints `sign * result >= sign * logit` of copies that share a network, a logit and a sign.

    Attributes:
        weights: The sign, at the logit's place.
        columns: A row per copy: a column for each input, the result, and the binary if there are `switches`.
        factors, offsets: An input is its column times the first, plus the second.
    """

    network: Network
    weights: Array
    columns: Array
    factors: Array
    offsets: Array
    switches: Switches | None = None

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, copies: Array) -> "Epigraphs":
        """Some copies of epigraphs that have no switches."""
        return replace(
            self, columns=self.columns[copies], factors=self.factors[copies], offsets=self.offsets[copies]
        )

    @property
    def is_smooth(self) -> bool:
        """Whether any unit is curved, so that no finite number of cuts is exact."""
        return not self.network.is_kinked.all()

    def cuts(self, values: Array, copies: Array | slice = slice(None)) -> tuple[Array, Array]:
        """The deepest cuts at values of `columns`, as `coefficients @ columns <= ceiling`.

        `values` may have further axes in front. Where there is no usable cut, the row is 0 <= 0.
        """
        n = self.network.n_inputs
        rows, at = np.empty(values.shape), values[..., :n]
        rows[..., n] = -self.weights.sum()
        with np.errstate(all="ignore"):
            if self.switches is None:
                rows[..., :n], ceilings = self.tangents(at, copies)
            else:
                off, rest = self.switches.off[copies], self.switches.rest[copies]
                on = abs(values[..., -1] - off)[..., None]
                at = np.where(on > NEARLY_OFF, rest + (at - rest) / on, at)
                rows[..., :n], ceilings = self.tangents(at, copies)
                at_rest = (
                    self.network.logits(rest * self.factors[copies] + self.offsets[copies]) @ self.weights
                )
                rise = np.nan_to_num(at_rest - np.vecdot(rows[..., :n], rest) + ceilings, posinf=0.0)
                rows[..., -1], ceilings = rise * (2 * off - 1), ceilings - rise * (1 - off)
            if not (abs(rows).max(initial=0.0) <= STEEP and np.isfinite(ceilings).all()):
                size = abs(rows).max(axis=-1)
                scale = np.where((size <= STEEPEST) & np.isfinite(ceilings), np.minimum(STEEP / size, 1), 0)
                rows, ceilings = np.nan_to_num(rows) * scale[..., None], np.nan_to_num(ceilings) * scale
        return rows, ceilings

    def tangents(self, at: Array, copies: Array | slice = slice(None)) -> tuple[Array, Array]:
        """At values of the inputs' columns: the slopes on those columns, and minus the constants."""
        factors, offsets = self.factors[copies], self.offsets[copies]
        X = (at * factors + offsets).reshape(-1, at.shape[-1])
        slopes, constants = self.network.linearise(
            self.network.forward(X)[1], self.weights[None].repeat(len(X), 0)
        )
        slopes = slopes.reshape(at.shape)
        return slopes * factors, -constants.reshape(at.shape[:-1]) - np.vecdot(slopes, offsets)


def with_input_columns(problem: HostProblem) -> tuple[Program, list[Epigraphs], Affine]:
    """The host with a column for every input, the epigraphs, and the new columns in terms of the old."""
    epigraphs, linked, width = [], [Affine.constant([])], problem.width
    for group in problem.binding:
        weight, shape = group.inputs.weight, (len(group), group.network.n_inputs)
        first, factors = (np.append(part, 0)[weight.indptr[:-1]] for part in (weight.indices, weight.data))
        has_column = np.diff(weight.indptr) == 1
        ordered = np.sort(np.where(has_column, first, -1 - np.arange(len(first))).reshape(shape), axis=1)
        has_column &= (np.diff(ordered, axis=1) != 0).all(axis=1).repeat(shape[1])  # none twice in a row
        linked.append(group.inputs[~has_column])
        columns = np.where(has_column, first, width + np.cumsum(~has_column) - 1).reshape(shape)
        factors = np.where(has_column, factors, 1.0).reshape(shape)
        offsets = np.where(has_column, group.inputs.bias, 0.0).reshape(shape)
        width += len(linked[-1])
        for sign, needed in zip((1, -1), group.sides, strict=True):
            for logit in np.flatnonzero(needed).tolist():
                weights = sign * np.eye(1, group.network.n_logits, logit)[0]
                every = np.column_stack([columns, group.results[:, logit]])
                epigraphs.append(Epigraphs(group.network, weights, every, factors, offsets))
    program, links = problem.host, Affine.stack(linked)
    if len(links):
        lower, upper = links.interval(program.lower, program.upper)
        definitions = Rows.between(0, Affine.columns(np.arange(problem.width, width)) - links, 0)
        # The implied bounds only place the first cuts. They are widened, so that they take no dual value.
        room = 1 + abs(upper - lower)
        program = program.extended([definitions], lower - room, upper + room)
    if program.integer.any():
        whole = np.ceil(program.lower - 1e-6), np.floor(program.upper + 1e-6)
        lower, upper = np.where(program.integer, whole, (program.lower, program.upper))
        program = replace(program, lower=lower, upper=upper)
        found = switches(program)
        epigraphs = [part for each in epigraphs for part in _by_switch(each, *found) if len(part)]
    return program, epigraphs, links


def _by_switch(epigraphs: Epigraphs, switch: Array, off: Array, rest: Array) -> list[Epigraphs]:
    """The copies whose inputs no one binary fixes, and the others with their switches."""
    inputs = epigraphs.columns[:, :-1]
    is_one = (switch[inputs] == switch[inputs[:, :1]]) & (off[inputs] == off[inputs[:, :1]])
    is_switched = (is_one & (switch[inputs] >= 0)).all(axis=1)
    switched, inputs = epigraphs[is_switched], inputs[is_switched]
    columns = np.column_stack([switched.columns, switch[inputs[:, 0]]])
    return [
        epigraphs[~is_switched],
        replace(switched, columns=columns, switches=Switches(off[inputs[:, 0]], rest[inputs])),
    ]
