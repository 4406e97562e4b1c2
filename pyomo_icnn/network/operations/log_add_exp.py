"""The smooth maximum of two affine pieces. A log-sum-exp of many is a tree of these."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..affine import Affine, Array
from .operation import Interval
from .softplus import Softplus


class LogAddExp(Softplus):
    """`log(exp(first) + exp(second))`, which is `softplus(first - second) + second`."""

    def forward(self, first: Array, second: Array | float = 0.0) -> tuple[Array, Array]:  # type: ignore[override]
        return np.logaddexp(first, second), first - second

    def on_arguments(self, on_units: Array | float, on_pre_activations: Array) -> Iterator[Array]:
        yield on_pre_activations
        yield on_units - on_pre_activations

    def pre_activation(self, first: Affine, second: Affine) -> Affine:  # type: ignore[override]
        return first - second

    def linear_part(self, first: Affine, second: Affine) -> Affine:  # type: ignore[override]
        return second

    def interval(self, pieces: Sequence[Interval], low: Array, high: Array) -> Interval:
        first, second = pieces
        least, most = self.image(low, high)
        return (
            np.maximum(np.logaddexp(first[0], second[0]), second[0] + least),
            np.minimum(np.logaddexp(first[1], second[1]), second[1] + most),
        )
