"""Training a small network with weights in {-1, 0, 1} by MIP.

For row r and unit k, with the pre-activation a = weight[k] . x[r] + bias[k] and a bound M on its size:

    z >= 0,   z >= a,   z <= a + M (1 - on),   z <= M on,   with on binary, so that z = relu(a);
    output[r] = signs . z[r] + offset.

It minimises the sum of loss[r] >= |output[r] - y[r]|, or for a set, of loss[r] >= margin +- output[r].
"""

import os
from dataclasses import dataclass, replace

import numpy as np
import onnx
from numpy.typing import ArrayLike

from ..arguments import column, points
from ..backends import Limits, Program, Rows, Status, minimize
from ..deadline import Deadline
from ..errors import Error
from ..network import Affine, Metadata
from ..onnx_io.write import Graph, save
from .data import named_table, require_same_row_order

MOST_BINARIES = 20_000
MARGIN = 0.5


@dataclass(frozen=True)
class TernaryNetwork:
    """`signs @ relu(weights @ x + biases) + offset`. Calling it gives one value per row.

    Attributes:
        loss: The mean loss on the training rows.
        optimal: Whether the solver proved that no network of this form has a lower one.
        metadata: The names of the inputs, and their range in training.
    """

    weights: np.ndarray
    biases: np.ndarray
    signs: np.ndarray
    offset: float
    loss: float
    optimal: bool
    metadata: Metadata

    def __call__(self, X: ArrayLike) -> np.ndarray:
        """Evaluate the network.

        Args:
            X: One point, or a row per point. Labels are matched to the inputs' names.

        Returns:
            A value per row.

        Raises:
            Error: If `X` does not suit the network.
        """
        rows = points(X, "X", self.weights.shape[1], self.metadata.input_names)
        return np.maximum(rows @ self.weights.T + self.biases, 0) @ self.signs + self.offset

    def to_onnx(self) -> onnx.ModelProto:
        """Write the network, with its names and its box.

        Returns:
            The model that `save` writes.
        """
        graph = Graph()
        hidden = graph.relu(graph.linear(graph.input("x", self.weights.shape[1]), self.weights, self.biases))
        return graph.model({"y": (graph.linear(hidden, self.signs[None], [self.offset]), 1)}, self.metadata)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one ONNX file, atomically.

        Args:
            path: Where to write it.

        Raises:
            Error: If the file cannot be written.
        """
        save(self.to_onnx(), path)


def fit_ternary(
    X: ArrayLike,
    y: ArrayLike,
    *,
    units: int = 2,
    convex: bool = False,
    timelimit: float = 30.0,
    seed: int = 0,
) -> TernaryNetwork:
    """Fit one layer of ReLU units, with one binary per row and unit: for tens of rows, not thousands.

    The weights are whole numbers in the units given, so `X` and `y` should share theirs. Biases are real.

    Args:
        X: One row per sample. A data frame's columns name the inputs.
        y: Numbers are fitted by least absolute error. Booleans are fitted as a set, by hinge loss:
            the output is at most -1/2 where `y` is True and at least 1/2 where it is False.
        units: How many ReLU units.
        convex: Add every unit to the output. Otherwise they are added and subtracted in turn.
        timelimit: Seconds, after which the best network so far is returned.
        seed: For HiGHS.

    Returns:
        The network, which any block takes as `network=`.

    Raises:
        Error: If the data is unusable or too large, or no network was found in time.
    """
    require_same_row_order(X, y=y)
    inputs, names = named_table(X, "X")
    wanted, is_set = column(y, "y", len(inputs)), np.asarray(y).dtype == bool
    if not 1 <= units * len(inputs) <= MOST_BINARIES or not timelimit > 0:
        raise Error(
            f"Give a positive timelimit, and units and rows whose product is from 1 to {MOST_BINARIES}."
        )
    signs = np.where(convex | (np.arange(units) % 2 == 0), 1, -1)
    lower, upper = inputs.min(axis=0), inputs.max(axis=0)

    # Centre x and y, and divide both by one number, which leaves the weights as they are.
    centre, scale = (lower + upper) / 2, (upper - lower).max() / 2 or 1.0
    level = 0.0 if is_set else float(np.median(wanted))
    targets = wanted == 1 if is_set else (wanted - level) / scale
    program, loss = _program((inputs - centre) / scale, targets, MARGIN / scale, signs)
    outcome = minimize(program, loss, Limits(Deadline(timelimit), rel_gap=0.0), random_seed=seed)
    if outcome.point is None:
        raise Error(f"No network was found in {timelimit} s. Give more time, or fewer rows or units.")

    weights, biases, (offset, *_) = np.split(outcome.point, np.cumsum([units * len(centre), units]))
    weights = np.rint(weights).astype(int).reshape(units, -1)
    box = {"lower": tuple(lower.tolist()), "upper": tuple(upper.tolist())}
    network = TernaryNetwork(
        weights,
        scale * biases - weights @ centre,
        signs,
        float(scale * offset + level),
        np.nan,
        outcome.status == Status.OPTIMAL,
        Metadata(input_names=names, feasible_class=0 if is_set else None, **box),  # type: ignore[arg-type]
    )
    outputs = network(inputs)
    losses = np.maximum(MARGIN + np.where(wanted, outputs, -outputs), 0) if is_set else abs(outputs - wanted)
    return replace(network, loss=float(losses.mean()))


def _program(X: np.ndarray, y: np.ndarray, margin: float, signs: np.ndarray) -> tuple[Program, Affine]:
    """The MIP at the top of this file, and its objective. Its first columns: weight, bias and offset."""
    (n_rows, width), units = X.shape, len(signs)
    row_size = np.abs(X).sum(axis=1)
    largest_bias = row_size.max()  # a larger one only moves the offset
    columns = [  # how many, their bounds, and whether they are whole
        (units * width, -1, 1, True),
        (units, -largest_bias, largest_bias, False),
        (1, -np.inf, np.inf, False),
        (n_rows * units, 0, np.inf, False),
        (n_rows * units, 0, 1, True),
        (n_rows, 0, np.inf, False),
    ]
    counts, lower, upper, integer = map(np.array, zip(*columns, strict=True))
    weight, bias, offset, z, on, loss = np.split(np.arange(counts.sum()), counts.cumsum()[:-1])

    # Pairs of a row and a unit are numbered row by row.
    parameters = np.c_[weight.reshape(units, width), bias]
    a = Affine.indexed(np.c_[X, np.ones(n_rows)].repeat(units, axis=0), np.tile(parameters, (n_rows, 1)))
    big_m = (row_size + largest_bias).repeat(units)
    value, switch = Affine.columns(z), Affine.columns(on).scaled(big_m)
    terms = np.c_[z.reshape(n_rows, units), offset.repeat(n_rows)]
    output = Affine.indexed(np.tile(np.r_[signs, 1.0], (n_rows, 1)), terms)
    if y.dtype == bool:
        errors = [output.scaled(np.where(y, 1.0, -1.0)).shifted(margin)]
    else:
        errors = [output.shifted(-y), -output.shifted(-y)]
    at_most_zero = [a - value, (value - a + switch).shifted(-big_m), value - switch]
    at_most_zero += [error - Affine.columns(loss) for error in errors]
    # Units of one sign are interchangeable, so order their biases.
    for same in (bias[signs > 0], bias[signs < 0]):
        at_most_zero.append(Affine.columns(same[:-1]) - Affine.columns(same[1:]))
    rows = Rows.between(-np.inf, Affine.stack(at_most_zero), 0)
    program = Program(rows, lower.repeat(counts), upper.repeat(counts), integer.repeat(counts))
    return program, Affine.indexed(np.ones((1, n_rows)), loss[None])
