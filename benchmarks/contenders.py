"""Each way from an ONNX file to a loaded solution. All stop at the same relative gap, 1e-4."""

import gc
import logging

import numpy as np
import onnx
import pyomo.environ as pyo

import pyomo_icnn as icnn

from .hosts import host, schedule
from .networks import regressor
from .report import mib

logging.getLogger("pyomo").setLevel(logging.ERROR)  # stopping at the time limit is expected


def solved(m, solver, limit):
    engine = pyo.SolverFactory(solver)
    options = {"limits/gap": 1e-4} if solver == "scip_direct" else {"threads": 1}
    results = engine.solve(m, timelimit=limit, load_solutions=solver == "icnn", options=options)
    if solver != "icnn" and len(results.solution):
        m.solutions.load_from(results)
    bound, value = results.problem.lower_bound, results.problem.upper_bound
    finished = pyo.check_optimal_termination(results)
    return finished, np.inf if value is None else value, -np.inf if bound is None else bound


def on_our_block(solver):
    """Builds a case's model, and solves it through Pyomo."""
    return lambda case, limit: solved(case.build(), solver, limit)


def block(solver, drop_sides=False):
    def contender(path, host, limit):
        m = host.around(path)
        if drop_sides:
            pyo.TransformationFactory("icnn.drop_sides").apply_to(m)
        return solved(m, solver, limit)

    return contender


def omlt_network(model, lower, upper):
    from omlt.io import load_onnx_neural_network

    return load_onnx_neural_network(model, None, dict(enumerate(zip(lower, upper, strict=True))))


def omlt_load(path, host):
    return omlt_network(onnx.load(path), host.lower.tolist(), host.upper.tolist())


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


def with_sets(path, case):
    m = schedule(*case)
    m.set = icnn.FeasibleSetBlock(m.T, network=path, inputs=lambda m, t: m.x[t, :])
    return m


def warm_up():
    """Run every contender once on a tiny case, so that none is timed while it imports."""
    path = regressor(12, (12, 12), 0)  # with inputs enough to load the compiled search
    for contender in (block("icnn"), block("highs"), block("scip_direct"), omlt):
        contender(path, host(path, "rows", 0), 100)
    gc.freeze()  # and so that no collection walks through all that they imported


def in_new_process(function, *args):
    """Call a function in a fresh interpreter. Return its result, and the peak memory in MiB."""
    import multiprocessing

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_peak, (function, *args))


def _with_peak(function, *args):
    return function(*args), mib("VmHWM")  # unlike getrusage, this does not inherit the parent's peak
