"""Training a small network with weights in {-1, 0, 1} by MIP."""

import os
from dataclasses import dataclass

import numpy as np
import onnx
import pyomo.environ as pyo
from numpy.typing import ArrayLike

from ..arguments import column, table
from ..arguments import points as as_points
from ..errors import Error
from ..network import Metadata
from ..onnx_io.write import Graph, save

MOST_BINARIES = 20_000


@dataclass(frozen=True)
class TernaryNetwork:
    """`signs @ relu(weights @ x + biases) + offset`. Calling it gives one value per row.

    Attributes:
        loss: The mean loss on the training rows.
        optimal: Whether the solver proved that no network of this form has a lower one.
    """

    weights: np.ndarray
    biases: np.ndarray
    signs: np.ndarray
    offset: float
    loss: float
    optimal: bool
    metadata: Metadata

    def __call__(self, X: ArrayLike) -> np.ndarray:
        points = as_points(X, "X", self.weights.shape[1])
        return np.maximum(points @ self.weights.T + self.biases, 0) @ self.signs + self.offset

    def to_onnx(self) -> onnx.ModelProto:
        graph = Graph()
        hidden = graph.relu(graph.linear(graph.input("x", self.weights.shape[1]), self.weights, self.biases))
        return graph.model({"y": (graph.linear(hidden, self.signs[None], [self.offset]), 1)}, self.metadata)

    def save(self, path: str | os.PathLike[str]) -> None:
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

    Numbers in `y` are fitted by least absolute error. Booleans are fitted as a set, by hinge loss:
    the output is at most -1/2 where `y` is True and at least 1/2 where it is False.
    The inputs are not scaled, as that would undo the whole weights. Biases are real.

    Args:
        convex: Add every unit to the output. Otherwise they are added and subtracted in turn.
    """
    points = table(X, "X")
    wanted, is_set = column(y, "y", len(points)), np.asarray(y).dtype == bool
    if not 1 <= units * len(points) <= MOST_BINARIES or not timelimit > 0:
        raise Error(
            f"Give a positive timelimit, and units and rows whose product is from 1 to {MOST_BINARIES}."
        )
    signs = np.where(convex | (np.arange(units) % 2 == 0), 1, -1)
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    shifted = points - centre
    reach = np.abs(shifted).sum(axis=1)
    most = float(reach.max())  # a larger bias than this only moves the offset

    m = pyo.ConcreteModel()
    m.weight = pyo.Var(
        range(units), range(points.shape[1]), domain=pyo.Integers, bounds=(-1, 1), initialize=0
    )
    m.bias = pyo.Var(range(units), bounds=(-most, most))
    m.offset = pyo.Var()
    m.z = pyo.Var(range(len(points)), range(units), domain=pyo.NonNegativeReals)
    m.on = pyo.Var(range(len(points)), range(units), domain=pyo.Binary)
    m.miss = pyo.Var(range(len(points)), domain=pyo.NonNegativeReals)
    m.rules = pyo.ConstraintList()
    for row, point in enumerate(shifted.tolist()):
        big = float(reach[row]) + most
        for unit in range(units):
            a = sum(m.weight[unit, i] * value for i, value in enumerate(point)) + m.bias[unit]
            m.rules.add(m.z[row, unit] >= a)
            m.rules.add(m.z[row, unit] <= a + big * (1 - m.on[row, unit]))
            m.rules.add(m.z[row, unit] <= big * m.on[row, unit])
        output = sum(int(sign) * m.z[row, unit] for unit, sign in enumerate(signs)) + m.offset
        if is_set:
            m.rules.add(m.miss[row] >= 0.5 + (output if wanted[row] else -output))
        else:
            m.rules.add(m.miss[row] >= output - wanted[row])
            m.rules.add(m.miss[row] >= wanted[row] - output)
    for unit in range(units - (gap := 1 if convex else 2)):  # units of one sign are interchangeable
        m.rules.add(m.bias[unit] <= m.bias[unit + gap])
    m.loss = pyo.Objective(expr=sum(m.miss.values()))

    options = {"time_limit": float(timelimit), "random_seed": seed, "mip_rel_gap": 0.0}
    results = pyo.SolverFactory("highs").solve(m, load_solutions=False, options=options)
    if not len(results.solution) or not np.isfinite(results.problem.upper_bound):
        raise Error(f"No network was found in {timelimit} s. Give more time, or fewer rows or units.")
    optimal = pyo.check_optimal_termination(results)
    results.solver.status = pyo.SolverStatus.ok  # else loading logs a warning about the time limit
    m.solutions.load_from(results)

    weights = np.rint([variable.value for variable in m.weight.values()]).astype(int).reshape(units, -1)
    biases = np.array([variable.value for variable in m.bias.values()]) - weights @ centre
    lower, upper = tuple(points.min(axis=0).tolist()), tuple(points.max(axis=0).tolist())
    metadata = Metadata(lower=lower, upper=upper, feasible_class=0 if is_set else None)
    outputs = TernaryNetwork(weights, biases, signs, m.offset.value, np.nan, optimal, metadata)(points)
    losses = np.maximum(0.5 + np.where(wanted, outputs, -outputs), 0) if is_set else np.abs(outputs - wanted)
    return TernaryNetwork(weights, biases, signs, m.offset.value, float(losses.mean()), optimal, metadata)
