"""The one formulation: the lifted LP, plus a big-M binary wherever a unit's upper side is needed."""

from dataclasses import dataclass

import numpy as np

from ..errors import Error
from ..network import Affine, Array, Bounds, Network, Sides, needed_sides
from .program import INFINITE, MAX_BOOST, Program, Rows

BLUR = 1e-6  # the tolerance of a MIP solver on a variable
FAR = 1e8  # the most that a column without bounds is taken to reach


@dataclass(frozen=True, eq=False)
class Formulation:
    """A program whose columns are the inputs, the logits, then rescaled inputs, units, slacks and binaries.

    The masks say which of the network's units have each kind of column.
    """

    network: Network
    program: Program
    unit_size: Array  # per input; where it is not 1, the input has a copy in that unit
    units: Array
    slacks: Array
    binaries: Array
    largest_big_m: float

    def columns(self, x: Array) -> Array:
        """The true value of every column at the input `x`."""
        values = np.hstack(self.network.forward(x[None])[0])[0]
        first, second = (piece(values) for piece in self.network.pieces)
        z = values[len(x) :]
        inner = z[self.units], (z - first)[self.slacks], (first > second)[self.binaries]
        return np.concatenate(
            [x, self.network.output(values), (x / self.unit_size)[self.unit_size != 1], *inner]
        )


def outward(lower: Array, upper: Array) -> tuple[Array, Array]:
    """Widen computed bounds past any rounding error, and past the tolerances of a presolver."""
    lower, upper = lower - 1e-5 - 1e-9 * abs(lower), upper + 1e-5 + 1e-9 * abs(upper)
    return np.where(lower > -INFINITE, lower, -np.inf), np.where(upper < INFINITE, upper, np.inf)


def formulate(
    network: Network, sides: Sides, bounds: Bounds | None, size: Array | None = None, *, bounded: bool = False
) -> Formulation:
    """Relate logit columns to the network, as `sides` says.

    With `bounds`, the result holds on their box. Without, the use must be convex, and it holds for all
    inputs; `size` is then their order of magnitude. With `bounded`, even implied column bounds are stated.
    """
    n, count = network.n_inputs, network.n_units
    first, second = network.pieces
    low, high = (bounds.low, bounds.high) if bounds else (np.full(count, -np.inf), np.full(count, np.inf))
    on, off = (bounds.on, bounds.off) if bounds else np.zeros((2, count), bool)
    needs = needed_sides(network, sides, (~off, ~on))
    at_least, at_most = needs.lower[n:] & ~on & ~off, needs.upper[n:] & ~on & ~off
    stable = (needs.lower | needs.upper)[n:] & (on | off)
    constant = (on & ~first.varies) | (off & ~second.varies)
    units = (at_least | at_most | stable) & ~constant
    # A slack, the unit minus its first piece, lets that piece's weights be written only once.
    slope = np.concatenate([[], *(layer.operation.slope for layer in network.layers)])
    slacks = at_least & (at_most | (slope != 0))

    unit_size = _input_units(network, bounds, size)
    rescaled = unit_size != 1

    starts = np.cumsum([n + network.n_logits, rescaled.sum(), units.sum(), slacks.sum(), at_most.sum()])
    copy, z, slack, binary = map(Affine.placed, (rescaled, units, slacks, at_most), starts)
    x, copy = Affine.columns(np.arange(n)), copy.scaled(unit_size)
    values = Affine.stack(
        [x.scaled(~rescaled) + copy, z.shifted(constant * np.where(on, first.bias, second.bias))]
    )
    over_first, over_second = z - first.of(values), z - second.of(values)
    rows = [
        Rows.between(0, (x - copy)[rescaled], 0),
        Rows.between(0, (over_first - slack)[slacks | (units & on)], 0),
    ]
    if slacks.any():
        sloped = slacks & (slope != 0)
        over_first = over_first.scaled(~slacks) + slack
        over_second = over_second.scaled(~sloped) + (z - (z - slack).scaled(slope)).scaled(sloped)
    low, high = (np.where(at_most, end, 0.0) for end in outward(low, high))
    logits = network.output.of(values)
    # The row of a tiny logit would hold within a solver's tolerance whatever the units do.
    largest = np.maximum(logits.row_max(abs(logits.weight.data)), abs(logits.bias))
    boost = 2.0 ** np.round(-np.log2(np.where((largest > 0) & (largest < 1e-3), largest, 1.0)))
    gaps = (Affine.columns(n + np.arange(network.n_logits)) - logits).scaled(boost.clip(1, MAX_BOOST))
    rows += [
        Rows.between(0, over_second[units & off], 0),
        Rows.between(0, over_first[at_least & ~slacks], np.inf),
        Rows.between(0, over_second[at_least & second.varies], np.inf),
        Rows.between(-np.inf, (over_first - binary.scaled(low)).shifted(low)[at_most], 0),
        Rows.between(-np.inf, (over_second - binary.scaled(high))[at_most], 0),
        Rows.between(np.where(sides.lower, 0, -np.inf), gaps, np.where(sides.upper, 0, np.inf)),
    ]

    lower, upper = np.full(starts[-1], -np.inf), np.full(starts[-1], np.inf)
    at_copies, at_units, at_slacks, at_binaries = map(slice, starts[:-1], starts[1:])
    lower[at_slacks.start :], upper[at_binaries] = 0, 1
    if bounds:
        lower[:n], upper[:n] = bounds.lower[:n], bounds.upper[:n]
        lower[at_copies], upper[at_copies] = outward(
            *(end[:n][rescaled] / unit_size[rescaled] for end in (lower, upper))
        )
        lower[at_units], upper[at_units] = outward(bounds.lower[n:][units], bounds.upper[n:][units])
        upper[at_slacks] = -outward(bounds.low, bounds.high)[0][slacks]
    lower[at_units] = np.maximum(lower[at_units], np.where(second.varies, -np.inf, second.bias)[units])

    reach = np.maximum(-lower, upper)
    if np.isinf(reach[at_units]).any():
        typical = _magnitudes(network, np.nan_to_num(reach[:n] if size is None else size, posinf=1.0))
        reach[at_units] = np.where(np.isinf(reach[at_units]), typical[units], reach[at_units])
    reach[:n] = np.where(np.isinf(reach[:n]), _input_reach(network, size), reach[:n])
    integer = np.arange(starts[-1]) >= at_binaries.start
    if not bounded:  # a stable unit is defined by an equation, and simplex is far faster if it is free
        defined = at_units.start + np.flatnonzero((on | off)[units])
        lower[defined], upper[defined] = -np.inf, np.inf
    program = Program(Rows.stack(rows).representable(np.nan_to_num(reach, posinf=FAR)), lower, upper, integer)
    big_m = float(np.maximum(-low, high).max(initial=0.0))
    return Formulation(network, program, unit_size, units, slacks, at_most, big_m)


def _input_reach(network: Network, size: Array | None) -> Array:
    """How large inputs without bounds are taken to be: enough for their largest weights to swamp all else."""
    natural = np.minimum(100 / np.maximum(network.input_weights, 1e-300), FAR)
    return np.minimum(
        natural if size is None else np.maximum(natural, size), np.abs(network.domain).max(axis=0)
    )


def _input_units(network: Network, bounds: Bounds | None, size: Array | None) -> Array:
    """A unit for each input that is huge and has only tiny weights, whose duals a solver would overlook."""
    n = network.n_inputs
    weights = network.input_weights
    if bounds is not None:
        size, width = np.maximum(-bounds.lower, bounds.upper)[:n], (bounds.upper - bounds.lower)[:n]
        blurred = (width < 4 * BLUR) & (weights * np.minimum(width, 1) > 1e-2)
        if blurred.any():
            raise Error(
                f"Input {blurred.argmax()} matters, but its range of {width[blurred][0]:.3g} is lost in a "
                f"solver's tolerance of {BLUR:g}. Restate the variable and the network in a smaller unit."
            )
        size = np.where(np.isinf(size), 0.0, size)
    reach = _input_reach(network, size)
    huge = (reach * weights > 1e-3) & (weights < BLUR)
    return 2.0 ** np.round(-np.log2(np.where(huge, weights, 1.0)))


def _magnitudes(network: Network, size: Array) -> Array:
    """How large each unit can be, for inputs up to a size."""
    values = np.append(size, np.zeros(network.n_units))
    for layer, span in zip(network.layers, network.spans, strict=True):
        values[span] = np.abs([piece.interval(-values, values) for piece in layer.pieces]).max((0, 1))
    return values[network.n_inputs :]
