"""Units removed, and solve time gained, by compression and pruning: `python -m examples.compression`."""

import time
import warnings

import numpy as np
import pyomo.environ as pyo
from skl2onnx import to_onnx
from sklearn.neural_network import MLPRegressor

import pyomo_icnn as icnn

HEADER = ["Network", "Units", "Largest error on the data", "Minimum", 'Seconds, "highs"', 'Seconds, "icnn"']


def minimum(network, solver):
    start = time.perf_counter()
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), bounds=(-1, 1))
    m.net = icnn.NetworkBlock(network=network, inputs=m.x)
    m.cost = pyo.Objective(expr=m.net.outputs[0])
    pyo.assert_optimal_termination(pyo.SolverFactory(solver).solve(m))
    return pyo.value(m.cost), time.perf_counter() - start


def compare(hidden=(40, 40), timelimit=10):
    """Rows for a network trained on [-2, 2]³ and used on [-1, 1]³."""
    X = np.random.default_rng(0).uniform(-2, 2, (4000, 3)).astype(np.float32)
    y = np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + 0.3 * X[:, 2] ** 2
    with warnings.catch_warnings(action="ignore"):
        model = MLPRegressor(
            hidden_layer_sizes=hidden, learning_rate_init=0.01, max_iter=40, random_state=0
        ).fit(X, y)
    net, used = icnn.load(to_onnx(model, X[:1])), X[abs(X).max(axis=1) <= 1]
    compressed = icnn.analysis.compress(net, -1, 1).network
    pruned = icnn.analysis.prune(compressed, used, tolerance=0.1, timelimit=timelimit)
    print("Pruning:", pruned)
    rows = []
    for name, network in (
        ("As trained", net),
        ("Compressed", compressed),
        ("And pruned to 0.1", pruned.network),
    ):
        (value, plain), (_, ours) = minimum(network, "highs"), minimum(network, "icnn")
        error = abs(network(used) - net(used)).max()
        rows.append([name, network.n_units, f"{error:.3f}", f"{value:.4f}", f"{plain:.2f}", f"{ours:.3f}"])
    return rows


if __name__ == "__main__":
    for row in (HEADER, *compare()):
        print("  ".join(f"{cell!s:<{max(len(title), 17)}}" for cell, title in zip(row, HEADER, strict=True)))
