"""The units in which a formulation states a network, so that a solver's tolerances fit it.

A value v has the column (v - shift) / scale, and a unit's rows are divided by its scale. The scale is how
much the value varies, but no more than the network's own biases suggest: users write 1e6 for "no bound",
and the answer then lies in a small part of the box. Scales are powers of two, and those near 1 are left at 1.
"""

from dataclasses import dataclass

import numpy as np

from ..backends.program import INFINITE
from ..backends.scaling import power_of_two
from ..errors import Error
from ..network import Affine, Array, Bounds, Network
from ..network.operations import Interval

SOLVER_TOLERANCE = 1e-6  # of a MIP solver, on a variable or a row
FAR = 1e8  # the most that an input without bounds is taken to reach
FINEST_UNIT, FINEST_LOGIT, COARSEST_LOGIT = 2.0**-20, 2.0**-30, 2.0**20
ODD = 2.0**10  # an input whose scale or offset is this far from 1 gets a copy


@dataclass(frozen=True, eq=False)
class Scales:
    """For each of a network's values: its shift, its scale, and how large it can be.

    `steps` has the scale of each unit's pre-activation, which for a maximum is the unit's own.
    """

    shift: Array
    scale: Array
    magnitude: Array
    steps: Array

    @classmethod
    def for_all_inputs(cls, network: Network, size: Array) -> "Scales":
        """For a formulation that holds everywhere, whose inputs are of about this size."""
        n = network.n_inputs
        magnitude = network.magnitudes(size)
        units = power_of_two(magnitude[n:].clip(FINEST_UNIT, 1.0))
        magnitude[:n] = _input_magnitudes(network, size)
        inputs = _input_scales(network, units, np.maximum(magnitude[:n], 1.0))
        return cls(np.zeros(network.n_values), np.append(inputs, units), magnitude, units)

    @classmethod
    def on_box(cls, bounds: Bounds) -> "Scales":
        """For a formulation that holds within these bounds.

        Raises:
            Error: If an input matters, but its range is within a solver's tolerance.
        """
        network, n = bounds.network, bounds.network.n_inputs
        width, magnitude = bounds.upper - bounds.lower, np.maximum(-bounds.lower, bounds.upper)
        _require_visible(network, width[:n])
        if np.isinf(magnitude).any():
            magnitude[:n] = np.where(np.isinf(magnitude[:n]), _input_magnitudes(network, 0.0), magnitude[:n])
            magnitude = np.minimum(magnitude, network.magnitudes(magnitude[:n]))

        # A unit that is barely ever on varies little, but its rows vary as much as its pre-activation.
        variation = np.maximum(width[n:], bounds.high - bounds.low)
        own_size = np.where(np.isinf(variation), 1.0, np.maximum(network.size_at_origin[n:], 1.0))
        terms = np.maximum(*(piece.largest_terms(magnitude) for piece in network.pieces))
        units = _resolvable(np.minimum(variation, own_size), terms, FINEST_UNIT)
        steps = units
        if network.is_smooth.any():
            units, steps = np.where(network.is_smooth, _smooth_scales(bounds), units)
        scale = np.append(_input_scales(network, steps, np.minimum(width[:n], 2 * magnitude[:n])), units)

        nearest_zero = np.clip(0.0, bounds.lower, bounds.upper)
        is_offset = (abs(nearest_zero) > ODD * np.maximum(width, scale)) & (width > 0)
        is_offset[n:] &= ~network.is_smooth
        return cls(np.where(is_offset, np.round(nearest_zero / scale) * scale, 0.0), scale, magnitude, steps)


def outward(lower: Array, upper: Array) -> Interval:
    """Widen the bounds of columns past any rounding error, and past a presolver's tolerance on a column."""
    lower, upper = lower - 1e-5 - 1e-9 * abs(lower), upper + 1e-5 + 1e-9 * abs(upper)
    return np.where(lower > -INFINITE, lower, -np.inf), np.where(upper < INFINITE, upper, np.inf)


def logit_scales(logits: Affine, magnitude: Array) -> Array:
    """The scale of each logit's row, from its largest term over columns of these magnitudes."""
    variation = logits.row_max(abs(logits.weight.data) * np.minimum(magnitude, 1.0)[logits.weight.indices])
    variation = np.where(variation > 0, variation, np.where(logits.bias != 0, abs(logits.bias), 1.0))
    return _resolvable(np.minimum(variation, COARSEST_LOGIT), abs(logits.bias), FINEST_LOGIT)


def _smooth_scales(bounds: Bounds) -> Array:
    """Scales for smooth units, and for their pre-activations. Both are 1 unless the values are all tiny or
    all huge, or a unit's weight is so odd that another scale is the step that matters.
    """
    n = bounds.network.n_inputs
    lower, upper = np.array([bounds.lower[n:], bounds.low]), np.array([bounds.upper[n:], bounds.high])
    step = 1 / np.maximum(bounds.network.outgoing_weights[n:], 1e-300)
    own_size = np.maximum(abs(np.clip(0.0, lower, upper)), 1.0)
    own_size[0] = np.minimum(np.maximum(own_size[0], step), np.maximum(upper[0] - lower[0], step))
    return power_of_two(np.minimum(np.maximum(-lower, upper), own_size).clip(FINEST_UNIT, INFINITE))


def _resolvable(variation: Array, terms: Array, finest: float) -> Array:
    """A scale for each variation, but none so fine that rounding in terms of this size would show."""
    return power_of_two(np.maximum(variation, (SOLVER_TOLERANCE * terms).clip(finest, 1.0)))


def _input_scales(network: Network, unit_scales: Array, variation: Array) -> Array:
    """For each input, the step that moves some unit by its scale. Only an odd one is worth a copy."""
    n = network.n_inputs
    effect = np.zeros(network.n_values)
    for piece in network.pieces:
        np.maximum.at(effect, piece.weight.indices, abs(piece.weight.data) / unit_scales[piece.entry_rows])
    effect = np.where(effect[:n] > 0, effect[:n], np.minimum(network.input_weights, 1.0))
    matters = effect * variation > 1e-3
    step = np.minimum(variation, 1 / np.maximum(effect, 1e-300))
    return power_of_two(np.where(matters & ((step > ODD) | (effect > ODD)), step, 1.0))


def _input_magnitudes(network: Network, size: Array | float) -> Array:
    """How large inputs without bounds are taken to be: enough for their largest weights to swamp all else."""
    swamping = np.minimum(100 / np.maximum(network.input_weights, 1e-300), FAR)
    return np.minimum(np.maximum(swamping, size), np.abs(network.domain).max(axis=0))


def _require_visible(network: Network, width: Array) -> None:
    """No formulation helps where the tolerance on the user's own variable exceeds its range."""
    blurred = (width < 4 * SOLVER_TOLERANCE) & (network.input_weights * np.minimum(width, 1) > 1e-2)
    if blurred.any():
        raise Error(
            f"Input {blurred.argmax()} matters, but its range of {width[blurred][0]:.3g} is lost in a "
            f"solver's tolerance of {SOLVER_TOLERANCE:g}. "
            "Restate the variable and the network in a smaller unit."
        )
