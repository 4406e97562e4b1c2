"""A block's loaded values against a forward pass, judged by how much each quantity varies.

The size of a value is no yardstick, as an offset inflates it. Nor is its range over the inputs' box, as a
loose box does. The network's own kinks give one. For the first layer's pre-activations a = W x + b, let

    w_i = max_j |W_ji|                              the weight of input i
    s   = median_j |a_j| / max_i (|W_ji| / w_i)     how far the kinks are from x, as a pre-activation

Input i varies by the middle one of s / w_i, 1 / w_i and the width of its box, as any one of them can be
degenerate. Without a width, its size stands in. An output varies by its spread over probes that far from x.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..network import Array
from .inputs import values_of
from .scaled import unscaled

PROBES = 64
ROUNDING = 1e-14  # relative, of a forward pass


@dataclass(frozen=True, eq=False)
class Check:
    """A solution against a forward pass. `outputs` are the true values at the solution's inputs."""

    ok: bool
    error: float
    outputs: Array
    message: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"{'ok' if self.ok else 'NOT ok'}: {self.message}"


class Comparison:
    """One block at its current values.

    Attributes:
        x: The inputs, with 0 for one that has no value.
        true: The function's values there.
        violation: By how much the block's meaning is broken, per value. NaN if a result has no value.
    """

    def __init__(self, block: Any) -> None:
        self._block, self._function = block, block.function
        values = values_of(unscaled(block, block.inputs))
        self._has_value = ~np.isnan(values)
        self.x = np.where(self._has_value, values, 0.0)
        self.true = self._function.logits(self.x)[0]
        self.violation = block.violation(self.true)

    def worst_result(self, tolerance: float, rounding: float = ROUNDING) -> int | None:
        """The result furthest beyond `tolerance` of its variation. Values may be off by a `rounding`."""
        excess = self.violation - rounding * abs(self.true)
        if not (excess > 0).any():
            return None
        # Rounding an input moves it by a share of its variation, and the outputs by as much of theirs.
        blur = rounding * (abs(self.x) / self.input_variation).sum()
        shares = np.nan_to_num(excess) / self.output_variation
        return int(shares.argmax()) if shares.max() > tolerance + blur else None

    def outside_domain(self, tolerance: float, rounding: float = ROUNDING) -> str | None:
        """Names an input that is outside the network's saved box by more than `tolerance` of its width."""
        lower, upper = self._block.network.domain
        excess = np.maximum(lower - self.x, self.x - upper) - rounding * abs(self.x)
        if not ((excess > 0) & self._has_value).any():
            return None
        width = upper - lower
        allowed = tolerance * np.where((width > 0) & (width < np.inf), width, self.input_variation)
        outside = np.flatnonzero((excess > allowed) & self._has_value)
        return (
            f"Input {self._block.inputs[outside[0]]} is outside the network's box." if len(outside) else None
        )

    @cached_property
    def input_variation(self) -> Array:
        """How much each input varies near x."""
        lower, upper = self._block.plan.box()
        size = np.maximum(abs(self.x), 1.0)
        width = np.where((upper > lower) & np.isfinite(upper - lower), upper - lower, size)
        without_kinks = np.minimum(width, size)
        if not self._function.layers:
            return without_kinks
        first = self._function.layers[0].pre_activation
        W = first.matrix(len(self.x))
        a, W = abs(W @ self.x + first.bias), abs(W)
        w = W.max(axis=0).toarray().ravel()
        step = 1 / np.where(w > 0, w, 1.0)
        strength = W.multiply(step).max(axis=1).toarray().ravel()
        s = np.median(a[strength > 0] / strength[strength > 0]) if strength.any() else 0.0
        return np.where(w > 0, np.median([s * step, step, width], axis=0), without_kinks)

    @cached_property
    def output_variation(self) -> Array:
        """How much each of the function's values varies near x. For a flat one, its largest weight."""
        moves = np.random.default_rng(0).uniform(-1, 1, (PROBES, len(self.x))) * self.input_variation
        probes = np.vstack([self.true, self._function.logits(self.x + moves)])
        spread = np.fmax.reduce(probes) - np.fmin.reduce(probes)  # a smooth function may be undefined at some
        output = self._function.output
        weight = output.row_max(abs(output.weight.data))
        return np.where(spread > 0, spread, np.where(weight > 0, weight, 1.0))
