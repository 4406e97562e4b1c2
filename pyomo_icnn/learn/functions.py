"""Learning a function from its values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import Error
from .data import Samples, Split, table
from .learned import Learned, count_steps
from .loop import History
from .modules import Difference, Module, make_network
from .scaling import Scaling

SHAPES = ("convex", "concave", "difference", "general")


@dataclass(repr=False, eq=False)
class LearnedFunction(Learned):
    """A fitted function. Calling it gives values shaped like the `y` that it learned from."""

    shape: str
    flat: bool

    def __call__(self, X: ArrayLike, context: ArrayLike | None = None) -> np.ndarray:
        values = self._evaluate(X, context)
        return values[:, 0] if self.flat else values


def fit_function(
    X: ArrayLike,
    y: ArrayLike,
    *,
    shape: str = "convex",
    weights: ArrayLike | None = None,
    context: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    holdout: float = 0.2,
    hidden: Sequence[int] | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int = 256,
    rate: float = 2e-2,
    decay: float = 0.0,
    start: LearnedFunction | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> LearnedFunction:
    """Fit `y` by least squares with a ReLU network of the given shape."""
    if shape not in SHAPES:
        raise Error(f"shape must be one of {SHAPES}, not {shape!r}.")
    samples = Samples.of(X, context, weights, lower, upper, names)
    rows, width = samples.X.shape
    values = table(y, "y", rows)
    split = Split.of(samples, np.zeros(rows), holdout, seed, start and start.split)
    training = split.training
    if start is None:
        scaling = Scaling.whitening(
            samples.X[training], samples.context[training], np.ones(len(training), bool)
        )
        sizes = width, samples.context.shape[1], hidden or (64, 32), values.shape[1], shape != "general"
        module: Module = make_network(*sizes, seed)
        if shape == "difference":
            module = Difference([make_network(*sizes, seed + 2 * part) for part in range(2)])
        spread = values[training].std(axis=0)
        gain, offset = (
            np.where(spread > 0, spread, 1) * (-1 if shape == "concave" else 1),
            values[training].mean(axis=0),
        )
    else:
        module, scaling = start._resume(LearnedFunction, samples, values.shape[1])
        gain, offset = start.gain, start.offset
    result = LearnedFunction(
        module,
        scaling,
        gain,
        offset,
        samples.lower,
        samples.upper,
        samples.names,
        split,
        History(),
        shape,
        np.ndim(y) == 1,
    )
    steps = count_steps(steps, epochs, len(training), batch_size, 1500)
    result._fit(
        samples,
        lambda outputs, wanted: (outputs - wanted).square().mean(dim=1),
        [(values - offset) / gain],
        samples.weights,
        device,
        steps=steps,
        batch_size=batch_size,
        rate=rate,
        decay=decay,
        seed=seed,
    )
    return result
