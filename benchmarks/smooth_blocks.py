"""Flowsheets with smooth surrogates under Ipopt, ours against OMLT's: `python -m benchmarks.smooth_blocks`.

A time runs from the ONNX file to the loaded solution, and is the median over networks of different seeds.
Every contender gets the same host, bounds and starting values.
"""

import gc
import statistics

import numpy as np
import onnx
import pyomo.environ as pyo

import pyomo_icnn as icnn

from .networks import cached, fitted, plain
from .report import timed, write_table

SEEDS = range(3)
CASES = [((50,) * 4, "Tanh", 1), ((50,) * 4, "Tanh", 3), ((30,) * 2, "Tanh", 3), ((50,) * 4, "Sigmoid", 1)]
# A reactor's temperature and residence time, and the shares of A and of B in its feed.
LOWER, UPPER = np.array([320.0, 0.2, 0.0, 0.0]), np.array([400.0, 3.0, 1.0, 1.0])
CENTRE, RADIUS = ((LOWER + UPPER) / 2).tolist(), ((UPPER - LOWER) / 2).tolist()


def reactor(temperature, time, a, b):
    """The shares of A and B that leave a stirred tank, in which 2 A -> 2 B and B -> waste."""
    first, second = (k * time * np.exp(e * (1 / 360 - 1 / temperature)) for k, e in ((2, 4000), (0.15, 6000)))
    left = (np.sqrt(1 + 4 * first * a) - 1) / (2 * first)
    return left, (b + a - left) / (1 + second)


def surrogate(hidden, activation, seed):
    """The file of a network that is fitted to the reactor, with its inputs scaled to [-1, 1]."""

    def make():
        X = np.random.default_rng(seed).uniform(-1, 1, (8192, 4))
        Y = np.column_stack(reactor(*(CENTRE + RADIUS * X).T))
        model = plain(fitted(X, Y, hidden, seed, activation=activation))
        for node in model.graph.node:
            node.op_type = activation if node.op_type == "Relu" else node.op_type
        return model

    return cached(f"stirred_tank_{'x'.join(map(str, hidden))}_{activation.lower()}_{seed}", make)


def flowsheet(reactors, add_surrogate):
    """Fresh A and a recycle are mixed and pass some reactors. B is sold, and some of the A left goes back."""
    m = pyo.ConcreteModel()
    m.R = pyo.RangeSet(0, reactors - 1)
    m.flow, m.recycled = pyo.Var(bounds=(1, 3), initialize=1.2), pyo.Var(bounds=(0, 0.95), initialize=0.5)
    m.volume = pyo.Var(m.R, bounds=(0.2, 6), initialize=1.2)
    m.x = pyo.Var(
        m.R, range(4), bounds=lambda m, r, i: (LOWER[i], UPPER[i]), initialize=lambda m, r, i: CENTRE[i]
    )
    m.rows, m.unit, (a, b) = pyo.ConstraintList(), pyo.Block(m.R), (1, 0)
    for r in m.R:
        m.rows.add(m.x[r, 1] * m.flow == m.volume[r])
        m.rows.add(m.x[r, 2] == a)
        m.rows.add(m.x[r, 3] == b)
        a, b = add_surrogate(m.unit[r], [(m.x[r, i] - CENTRE[i]) / RADIUS[i] for i in range(4)])
    m.rows.add(m.flow == 1 + m.recycled * m.flow * a)
    heating = sum(m.flow * (m.x[r, 0] - 300) for r in m.R)
    costs = 0.3 * sum(m.volume.values()) + 0.01 * heating + 2 * (m.flow - 1) ** 2
    m.cost = pyo.Objective(expr=costs - 10 * m.flow * b)
    return m


def ours(path):
    def add(block, inputs):
        block.net = icnn.NetworkBlock(network=path, inputs=inputs)
        return block.net.outputs.values()

    return add


def omlt(formulation):
    def contender(path):
        from omlt import OmltBlock, neuralnet
        from omlt.io import load_onnx_neural_network

        network = load_onnx_neural_network(onnx.load(path), None, dict.fromkeys(range(4), (-1.0, 1.0)))

        def add(block, inputs):
            block.net = OmltBlock()
            block.net.build_formulation(getattr(neuralnet, formulation)(network))
            block.link = pyo.Constraint(range(4), rule=lambda block, i: block.net.inputs[i] == inputs[i])
            return block.net.outputs.values()

        return add

    return contender


CONTENDERS = {
    "Ours": ours,
    "OMLT, full space": omlt("FullSpaceSmoothNNFormulation"),
    "OMLT, reduced space": omlt("ReducedSpaceSmoothNNFormulation"),
}


def solved(contender, path, reactors):
    """The optimum that Ipopt reports, or NaN."""
    m = flowsheet(reactors, contender(path))
    results = pyo.SolverFactory("ipopt").solve(m, load_solutions=False, options={"max_cpu_time": 30})
    if not pyo.check_optimal_termination(results):
        return np.nan
    m.solutions.load_from(results)
    return pyo.value(m.cost)


def row(hidden, activation, reactors):
    paths, runs = [surrogate(hidden, activation, seed) for seed in SEEDS], []
    for contender in CONTENDERS.values():
        gc.collect()  # so that no network is still loaded from the case before
        runs.append([timed(solved, contender, path, reactors) for path in paths])
    seconds, optima = np.moveaxis(runs, 2, 0)
    missed = (~(optima <= np.fmin.reduce(optima) + 1e-4)).sum(axis=1)
    medians = [statistics.median(times) for times in seconds]
    cells = [f"{t:.2g} s" + (f" ({n} missed)" if n else "") for t, n in zip(medians, missed, strict=True)]
    return [
        f"{reactors} of {len(hidden)}×{hidden[0]} {activation.lower()}",
        *cells,
        f"{min(medians[1:]) / medians[0]:.1f}×",
    ]


def main():
    for contender in CONTENDERS.values():  # so that none is timed while it imports
        solved(contender, surrogate((4,), "Tanh", 0), 1)
    gc.freeze()
    rows = [row(*case) for case in CASES]
    write_table("smooth-blocks", ["Reactors", *CONTENDERS, "Against OMLT's better"], rows, "from-omlt.md")


if __name__ == "__main__":
    main()
