"""Smooth networks and nonlinear hosts, beside MAiNGO and SCIP: `python -m benchmarks.smooth [part]`.

Each clock starts at the built model, and all stop at a relative gap of 1e-4 on one thread. SCIP gets our
block. MAiNGO gets the reduced space that it is made for, with its own envelope of tanh; its clock leaves out
the elimination. The parts `published` and `hard` need PYOMO_ICNN_DATA.
"""

import warnings
from contextlib import suppress

import maingopy
import numpy as np
import onnx
import pyomo.environ as pyo
from skl2onnx import to_onnx
from sklearn.neural_network import MLPRegressor

import pyomo_icnn as icnn
from examples import flowsheet
from pyomo_icnn.network.operations import Power, Product, Sigmoid, Silu, Tanh
from pyomo_icnn.solver import Compiler
from pyomo_icnn.solver.presolve import eliminate, tight_box
from pyomo_icnn.solver.search.composite import Composite
from tests.suite import suite

from .contenders import Outcome, assert_agreement, race
from .networks import FOLDER, name, wells
from .report import geometric_mean, run_parts, timed, write_table

GAP = 1e-4
GENERATED = [(2, (30, 30, 30), "tanh"), (4, (24, 24), "logistic"), (4, (60,), "tanh"), (6, (20, 20), "tanh")]


def ours(m, limit):
    results = pyo.SolverFactory("icnn").solve(m, timelimit=limit, threads=1)
    return pyo.check_optimal_termination(results), results.problem.upper_bound, results.problem.lower_bound


def scip(m, limit):
    options = {"limits/gap": GAP, "display/verblevel": 0}
    results = pyo.SolverFactory("scip_direct").solve(
        m, timelimit=limit, load_solutions=False, options=options
    )
    value, bound = results.problem.upper_bound, results.problem.lower_bound
    value, bound = np.inf if value is None else value, -np.inf if bound is None else bound
    return np.isfinite(value) and value - bound <= 1.01 * GAP * abs(value), value, bound


def in_maingos_terms(operation, a):
    """A layer's units. A sigmoid is written as a tanh, for which MAiNGO has the envelopes."""
    if isinstance(operation, Product):
        return operation.expressions(a, maingopy, None, None)
    formula = {
        Tanh: maingopy.tanh,
        Sigmoid: lambda a: 0.5 + 0.5 * maingopy.tanh(0.5 * a),
        Silu: lambda a: a * (0.5 + 0.5 * maingopy.tanh(0.5 * a)),
        Power: lambda a: power(a, operation),
    }[type(operation)]
    return [formula(each) for each in a]


def power(a, operation):
    """MAiNGO stops where a relaxation leaves a domain. Here each base is positive, and `pos` says so."""
    return maingopy.sqr(a) if operation.exponent == 2 else maingopy.pow(maingopy.pos(a), operation.exponent)


class ReducedSpace(maingopy.MAiNGOmodel):
    """A model as functions of its degrees of freedom alone."""

    def __init__(self, m):
        super().__init__()
        problem = Compiler(nonlinear="terms")(m).problem
        box = tight_box(problem)
        self.composite = Composite(eliminate(problem, *box), *box)

    def get_variables(self):
        ends = zip(self.composite.lower.tolist(), self.composite.upper.tolist(), strict=True)
        return [
            maingopy.OptimizationVariable(maingopy.Bounds(*pair), maingopy.VT_CONTINUOUS) for pair in ends
        ]

    def evaluate(self, variables):
        composite, network = self.composite, self.composite.network
        values = list(variables)[: composite.n]
        for layer in network.layers:
            values += in_maingos_terms(layer.operation, layer.pre_activation.expressions(values))
        linear = np.vstack([composite.linear, composite.dense_static[0]]).tolist()
        rest = network.output.expressions(values) + composite.dense_static[1].tolist()
        functions = [
            sum((weight * v for weight, v in zip(row, variables, strict=True) if weight), start)
            for row, start in zip(linear, rest, strict=True)
        ]
        result = maingopy.EvaluationContainer()
        result.objective = functions[0]
        result.ineq = [
            functions[row] for row in composite.inequalities if not isinstance(functions[row], float)
        ]
        result.eq = [functions[row] for row in composite.equalities]
        return result


def maingo(m, limit):
    model = ReducedSpace(m)
    solver = maingopy.MAiNGO(model)
    options = {
        "epsilonR": GAP,
        "epsilonA": 1e-6,
        "maxTime": limit,
        "maxwTime": limit,
        "writeResultFile": False,
    }
    for option, value in (options | {"loggingDestination": maingopy.LOGGING_NONE}).items():
        solver.set_option(option, value)
    seconds, status = timed(solver.solve)
    value, bound = np.inf, -np.inf
    with suppress(maingopy.MAiNGOException):  # it has no point
        value, bound = solver.get_objective_value(), solver.get_final_LBD()
    return Outcome(seconds, status == maingopy.GLOBALLY_OPTIMAL, value, bound)


def compare(part, cases, limit, own_limit=60):
    """SCIP gets only MAiNGO's time. A peer that runs out of time counts with that time."""
    if not cases:
        return
    rows, ratios = [], []
    for label, build in cases:
        own, first = race(ours, build(), limit=own_limit), maingo(build(), limit)
        second = race(scip, build(), limit=min(limit, first.seconds))
        assert_agreement([own, first, second])
        finished = [peer.seconds for peer in (first, second) if peer.finished]
        ratios.append(min(finished, default=limit) / own.seconds)
        ratio = f"{ratios[-1]:.1f}×" if finished else f"over {ratios[-1]:.1f}×"
        rows.append([label, own, first, second, ratio])
        print(*rows[-1], flush=True)
    header = ["Case", '"icnn"', "MAiNGO", "SCIP", "Ratio"]
    if part == "hard":  # the peers finish neither, so a ratio would only show their limit
        header, rows = header[:-1], [row[:-1] for row in rows]
    else:
        rows.append(["Geometric mean", "", "", "", f"**{geometric_mean(ratios):.1f}×**"])
    write_table(f"smooth-{part}", header, rows, "nonlinear.md")


def outside(*names):
    """Cases of the outside suite, or none without it."""
    cases = suite()
    return [(own, cases[own].build) for own in names if cases]


def published():
    compare("published", outside("peaks", "reformer", "compressor", "tanh-3", "silu-5"), limit=60)


def hard():
    compare("hard", outside("tanh-8", "cumene"), limit=10)


def fitted(n, hidden, activation):
    """A network for two functions on [-1, 1]^n, of a kind that the solver was not tuned on."""
    path = FOLDER / f"wells_{activation}_{n}_{'x'.join(map(str, hidden))}.onnx"
    if not path.exists():
        rng = np.random.default_rng(n)
        X = rng.uniform(-1, 1, (1500, n))
        Y = np.column_stack([wells(X, rng), wells(X, rng)])
        model = MLPRegressor(
            hidden_layer_sizes=hidden,
            activation=activation,
            solver="lbfgs",
            alpha=0.01,
            max_iter=500,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, (Y - Y.mean(axis=0)) / Y.std(axis=0))
        FOLDER.mkdir(parents=True, exist_ok=True)
        onnx.save(to_onnx(model, X[:1].astype(np.float32)), path)
    return path


def priced(n, hidden, activation):
    """The first output is paid at a price that an input sets. The second is limited, and so is the norm."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(n), bounds=(-1, 1))
    m.net = icnn.NetworkBlock(network=fitted(n, hidden, activation), inputs=m.x)
    m.limit = pyo.Constraint(expr=m.net.outputs[1] <= 0)
    m.norm = pyo.Constraint(expr=sum(x**2 for x in m.x.values()) <= n / 2)
    m.cost = pyo.Objective(expr=(1 + 0.3 * m.x[0]) * m.net.outputs[0])
    return m


def generated():
    def recycle(network=flowsheet.surrogate()):  # noqa: B008
        m = flowsheet.flowsheet(network)
        m.profit.expr, m.profit.sense = -m.profit.expr, pyo.minimize
        return m

    cases = [(f"{name(*case[:2])}, {case[2]}", lambda case=case: priced(*case)) for case in GENERATED]
    compare("generated", [*cases, ("examples/flowsheet.py", recycle)], limit=10)


def warm_up():
    """Let every solver import what it needs."""
    for contender in (ours, maingo, scip):
        contender(priced(1, (3,), "tanh"), 5)


if __name__ == "__main__":
    run_parts(published, generated, hard, before=warm_up)
