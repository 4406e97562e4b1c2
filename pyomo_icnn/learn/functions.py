"""Learning a function from its values."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from ..arguments import table
from ..errors import Error
from .data import Dataset, Split, require_same_row_order
from .learned import Learned, Schedule
from .modules import ICNN, SMALL, Difference, Module, make_network
from .scaling import Whitening

SHAPES = ("convex", "concave", "difference", "general")
POOR_FIT = 0.2  # error in training, over the spread of y


@dataclass(repr=False, eq=False)
class LearnedFunction(Learned):
    """A fitted function. Calling it gives values shaped like the `y` that it learned from.

    Attributes:
        shape: As given to `fit_function`.
        training_error, test_error: Root mean squares, one per output, in the units of `y`. The second
            is None if no row was held out.
        input_names, context_names, lower, upper, history: As for a `LearnedSet`.
    """

    shape: str
    flat: bool
    training_error: np.ndarray | None = field(init=False, default=None)
    test_error: np.ndarray | None = field(init=False, default=None)

    def __call__(self, X: ArrayLike, context: ArrayLike | None = None) -> np.ndarray:
        """Evaluate the function.

        Args:
            X, context: As for `LearnedSet.contains`.

        Returns:
            A value per row, or a row of values if `y` had columns.

        Raises:
            Error: If `X` or `context` does not suit the network.
        """
        values = self._evaluate(X, context)
        return values[:, 0] if self.flat else values

    def terms(self) -> tuple["LearnedFunction", "LearnedFunction"]:
        """Split a function of the shape "difference" into its terms.

        Returns:
            The convex f and h of which this is f - h.

        Raises:
            Error: If the function has another shape.
        """
        if not isinstance(self.module, Difference):
            raise Error(f"This function is {self.shape}. Fit it with shape='difference' to get two terms.")
        added, subtracted = (replace(self, module=part, shape="convex") for part in self.module.networks())
        subtracted.offset = np.zeros_like(self.offset)
        return added, subtracted

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        state["fields"] |= {"shape": self.shape, "flat": self.flat}
        return state | {"results": {"training": self.training_error, "test": self.test_error}}

    def _with_results(self, results: dict[str, Any]) -> Self:
        self.training_error, self.test_error = results["training"], results["test"]
        return self

    def __repr__(self) -> str:
        lines = [
            self._describe(
                "difference of convex functions" if self.shape == "difference" else f"{self.shape} function"
            )
        ]
        for name, errors in (("in training", self.training_error), ("on unseen rows", self.test_error)):
            if errors is not None:
                lines.append(f"RMS error {name:<15} " + ", ".join(f"{error:.3g}" for error in errors))
        poor = self.training_error is not None and (self.training_error > POOR_FIT * abs(self.gain)).any()
        if poor and self.shape in ("convex", "concave"):
            lines.append(f"The data do not look {self.shape} (or are noisy). Try shape='difference'.")
        return "\n".join(lines)


def fit_function(
    X: ArrayLike,
    y: ArrayLike,
    *,
    shape: str = "convex",
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    context: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    holdout: float = 0.2,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int = 256,
    rate: float | None = None,
    start: Any = None,
    seed: int = 0,
    device: str = "cpu",
) -> LearnedFunction:
    """Fit a function by least squares with a network.

    Args:
        X: One row per sample, in any units.
        y: One or more values per row.
        shape: "convex", "concave", "difference" (of two convex functions) or "general". The last two
            can fit anything but embed with binaries, so their default network is small.
        weights, groups, context, lower, upper, names, holdout: As for `fit_set`.
        hidden, activation, steps, epochs, batch_size, rate, start, seed, device: As for `fit_set`.

    Returns:
        The function, which any block takes as `network=`.

    Raises:
        Error: If the data or a setting is unusable, or training diverges.
    """
    if shape not in SHAPES:
        raise Error(f"shape must be one of {SHAPES}, not {shape!r}.")
    require_same_row_order(X, y=y, groups=groups)
    start = None if start is None else LearnedFunction.load(start)
    data, earlier = LearnedFunction._aligned(Dataset.of(X, context, weights, lower, upper, names), start)
    values = table(y, "y", len(data.X))
    split = Split.of(data, np.zeros(len(values)), holdout, seed, earlier, groups)
    rows = split.training

    if start is None:
        scaling = Whitening.of(data.X[rows], data.context[rows], np.ones(len(rows), bool))
        z, u = scaling(data.X[rows], data.context[rows])
        if shape == "difference":
            sizes = u.shape[1], SMALL if hidden is None else hidden, values.shape[1]
            module: Module = Difference(
                [make_network(z, *sizes, True, seed + 2 * part, activation) for part in (0, 1)]
            )
        else:
            module = make_network(
                z, u.shape[1], hidden, values.shape[1], shape != "general", seed, activation
            )
        offset, spread = values[rows].mean(axis=0), values[rows].std(axis=0)
        gain = np.maximum(spread, 1e-9 * np.maximum(abs(offset), spread == 0)) * (
            -1 if shape == "concave" else 1
        )
        if isinstance(module, ICNN) and module.convex:
            wanted = (values[rows] - offset) / gain
            module.regress(z, u, wanted, np.ones_like(wanted))
    else:
        module, scaling = start._resume(data, values.shape[1], activation)
        gain, offset, shape = start.gain, start.offset, start.shape
    result = LearnedFunction(
        module,
        scaling,
        gain,
        offset,
        data.lower,
        data.upper,
        data.names,
        data.context_names,
        split,
        shape,
        np.ndim(y) == 1,
    )
    schedule = Schedule(steps, epochs, batch_size, rate, seed, device)
    result._fit(data, _squared_error, [(values - offset) / gain], data.weights, schedule)

    squares = (result._outputs(data.X, data.context) - values) ** 2
    result.training_error = np.sqrt(squares[rows].mean(axis=0))
    if len(split.test):
        result.test_error = np.sqrt(squares[split.test].mean(axis=0))
    return result


def _squared_error(outputs: Tensor, wanted: Tensor) -> Tensor:
    return (outputs - wanted).square().mean(dim=1)
