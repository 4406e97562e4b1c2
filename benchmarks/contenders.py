"""Each way from an ONNX file to a loaded solution. All stop at the same relative gap, 1e-4."""

import gc
import logging
import time
from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn

from .hosts import dot, host, schedule
from .networks import chain_layers, convex_set, regressor
from .report import mib

logging.getLogger("pyomo").setLevel(logging.ERROR)  # stopping at the time limit is expected


@dataclass
class Outcome:
    seconds: float
    finished: bool
    value: float
    bound: float

    def __str__(self):
        if self.finished:
            return f"{self.seconds:.3g}"
        gap = (
            f"gap {(self.value - self.bound) / (abs(self.value) or abs(self.bound)):.1%}"
            if np.isfinite(self.value - self.bound)
            else "no bound"
            if np.isfinite(self.value)
            else "no point"
        )
        return f"over {self.seconds:.3g} ({gap})"


def race(contender, *args, limit):
    gc.collect()
    start = time.perf_counter()
    outcome = contender(*args, limit)
    return Outcome(time.perf_counter() - start, *outcome)


def assert_agreement(outcomes):
    """No contender's point may beat another's bound, so those that finish have the same optimum."""
    value, bound = min(o.value for o in outcomes), max(o.bound for o in outcomes)
    assert bound <= value + 2e-4 * (1 + abs(value)), outcomes


def solved(m, solver, limit, start=False):
    engine = pyo.SolverFactory(solver)
    if start:
        engine.config.warmstart_discrete_vars = True
    results = engine.solve(m, timelimit=limit, load_solutions=solver == "icnn", options={"threads": 1})
    if solver != "icnn" and len(results.solution):
        m.solutions.load_from(results)
    bound, value = results.problem.lower_bound, results.problem.upper_bound
    finished = pyo.check_optimal_termination(results)
    return finished, np.inf if value is None else value, -np.inf if bound is None else bound


def block(solver, start=False, drop_sides=False):
    def contender(path, host, limit):
        m = host.pyomo()
        m.net = icnn.NetworkBlock(network=path, inputs=m.x)
        host.finish(m, m.net.outputs[0])
        if drop_sides:
            pyo.TransformationFactory("icnn.drop_sides").apply_to(m)
        if start:
            m.x.set_values(dict(enumerate(host.best_sample(m.net.network).tolist())))
            m.net.initialize()
        return solved(m, solver, limit, start)

    return contender


def omlt_load(path, host):
    import onnx
    from omlt.io import load_onnx_neural_network

    bounds = dict(enumerate(zip(host.lower.tolist(), host.upper.tolist(), strict=True)))
    return load_onnx_neural_network(onnx.load(path), None, bounds)


def omlt_model(network, host):
    from omlt import OmltBlock
    from omlt.neuralnet import FullSpaceNNFormulation

    m = host.pyomo()
    m.net = OmltBlock()
    m.net.build_formulation(FullSpaceNNFormulation(network))
    m.link = pyo.Constraint(m.x.index_set(), rule=lambda m, i: m.net.inputs[i] == m.x[i])
    return m


def omlt(path, host, limit):
    m = omlt_model(omlt_load(path, host), host)
    return solved(host.finish(m, m.net.outputs[0]), "highs", limit)


def scip(formulation):
    def contender(path, host, limit):
        import pyscipopt
        import torch
        from pyscipopt_ml import add_predictor_constr

        modules = []
        for weight, bias in chain_layers(path):  # it reads no ONNX, so it gets the torch module
            modules += [torch.nn.Linear(*weight.shape[::-1]), torch.nn.ReLU()]
            modules[-2].load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        m = pyscipopt.Model()
        m.hideOutput()
        x = [m.addVar(lb=low, ub=high) for low, high in zip(host.lower, host.upper, strict=True)]
        y = [m.addVar(lb=None) for _ in range(modules[-2].out_features)]
        predictor = torch.nn.Sequential(*modules[:-1])
        add_predictor_constr(m, predictor, np.array([x]), np.array([y]), formulation=formulation)
        for row, side in zip(host.A, host.b, strict=True):
            m.addCons(dot(row, x) <= side)
        if host.limit is not None:
            m.addCons(y[0] <= host.limit)
        m.setObjective(dot(host.cost, x) + host.weight * y[0])
        m.setParams({"limits/time": limit, "limits/gap": 1e-4})
        m.optimize()
        value = m.getObjVal() if m.getNSols() else np.inf
        return m.getStatus() in ("optimal", "gaplimit"), value, m.getDualbound()

    return contender


def with_sets(path, case):
    m = schedule(*case)
    m.set = icnn.FeasibleSetBlock(m.T, network=path, inputs=lambda m, t: m.x[t, :])
    return m


def set_blocks(solver):
    def contender(path, case, limit):
        return solved(with_sets(path, case), solver, limit)

    return contender


def lifted_lp(path, case, limit):
    """The ICNN's lifted LP as a Pyomo user would type it, leaving out the weights that are zero."""
    net, m = icnn.load(path), schedule(*case)
    m.z = pyo.Var(m.T, range(net.n_units), bounds=(0, None))
    m.lifted = pyo.ConstraintList()
    rows, output = net.pieces[0], net.output
    weights = [np.split(part, rows.weight.indptr[1:-1]) for part in (rows.weight.data, rows.weight.indices)]
    for t in m.T:
        values = np.array([*m.x[t, :], *m.z[t, :]], dtype=object)
        for unit, (data, columns) in enumerate(zip(*weights, strict=True)):
            m.lifted.add(m.z[t, unit] >= dot(data, values[columns]) + rows.bias[unit])
        m.lifted.add(dot(output.weight.data, values[output.weight.indices]) + output.bias[0] <= 0)
    return solved(m, "highs", limit)


def warm_up():
    """Run every contender once on a tiny case, so that none is timed while it imports."""
    path = regressor(2, (8, 8), 0)
    for contender in (block("icnn"), block("highs"), omlt, scip("sos")):
        contender(path, host(path, "rows", 0), 10)
    set_blocks("icnn")(convex_set(2, (50,) * 6, 0), (2, 2, 0), 10)
    gc.freeze()  # and so that no collection walks through all that they imported


def in_new_process(function, *args):
    """Call a function in a fresh interpreter. Return its result, and the peak memory in MiB."""
    import multiprocessing

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_peak, (function, *args))


def _with_peak(function, *args):
    return function(*args), mib("VmHWM")  # unlike getrusage, this does not inherit the parent's peak
