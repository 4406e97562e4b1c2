"""Each way from an ONNX file to a loaded solution. All stop at the same relative gap, 1e-4."""

import gc
import logging
import time
from dataclasses import dataclass

import numpy as np
import onnx
import pyomo.environ as pyo

import pyomo_icnn as icnn

from .hosts import dot, host, schedule
from .networks import chain_layers, regressor
from .report import mib

logging.getLogger("pyomo").setLevel(logging.ERROR)  # stopping at the time limit is expected


@dataclass
class Outcome:
    seconds: float
    finished: bool
    value: float
    bound: float

    @property
    def gap(self):
        return (
            (self.value - self.bound) / (abs(self.value) or abs(self.bound) or 1)
            if self.value < np.inf
            else np.inf
        )

    @property
    def rank(self):
        """Lower is better: the time of a proof, then the gap, then the value."""
        return (0, self.seconds) if self.finished else (1, self.gap, self.value)

    def __str__(self):
        if self.finished:
            return f"{self.seconds:.3g}"
        state = (
            f"gap {self.gap:.2%}" if self.gap < np.inf else "no bound" if self.value < np.inf else "no point"
        )
        return f"over {self.seconds:.3g} ({state})"


def race(contender, *args, limit):
    gc.collect()
    start = time.perf_counter()
    outcome = contender(*args, limit)
    return Outcome(time.perf_counter() - start, *outcome)


def assert_agreement(outcomes):
    """No contender's point may beat another's bound, so those that finish have the same optimum."""
    value, bound = min(o.value for o in outcomes), max(o.bound for o in outcomes)
    assert bound <= value + 2e-4 * (1 + abs(value)), outcomes


def solved(m, solver, limit):
    engine = pyo.SolverFactory(solver)
    options = {"limits/gap": 1e-4} if solver == "scip_direct" else {"threads": 1}
    results = engine.solve(m, timelimit=limit, load_solutions=solver == "icnn", options=options)
    if solver != "icnn" and len(results.solution):
        m.solutions.load_from(results)
    bound, value = results.problem.lower_bound, results.problem.upper_bound
    finished = pyo.check_optimal_termination(results)
    return finished, np.inf if value is None else value, -np.inf if bound is None else bound


def block(solver, drop_sides=False):
    def contender(path, host, limit):
        m = host.pyomo()
        m.net = icnn.NetworkBlock(network=path, inputs=m.x)
        host.finish(m, m.net.outputs[0])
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


def torch_module(layers):
    """PySCIPOpt-ML reads no ONNX, so it gets this."""
    import torch

    modules = []
    for weight, bias in layers:
        modules += [torch.nn.Linear(*weight.shape[::-1]), torch.nn.ReLU()]
        modules[-2].load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return torch.nn.Sequential(*modules[:-1])


def scip_outcome(m, limit):
    m.setParams({"limits/time": limit, "limits/gap": 1e-4})
    m.optimize()
    value, bound = m.getObjVal() if m.getNSols() else np.inf, m.getDualbound()
    return m.getStatus() in ("optimal", "gaplimit"), value, bound if bound > -m.infinity() else -np.inf


def scip(formulation):
    def contender(path, host, limit):
        import pyscipopt
        from pyscipopt_ml import add_predictor_constr

        predictor, m = torch_module(chain_layers(path)), pyscipopt.Model()
        m.hideOutput()
        x = [m.addVar(lb=low, ub=high) for low, high in zip(host.lower, host.upper, strict=True)]
        y = [m.addVar(lb=None) for _ in range(predictor[-1].out_features)]
        add_predictor_constr(m, predictor, np.array([x]), np.array([y]), formulation=formulation)
        for row, side in zip(host.A, host.b, strict=True):
            m.addCons(dot(row, x) <= side)
        if host.limit is not None:
            m.addCons(y[0] <= host.limit)
        m.setObjective(dot(host.cost, x) + host.weight * y[0])
        return scip_outcome(m, limit)

    return contender


def with_sets(path, case):
    m = schedule(*case)
    m.set = icnn.FeasibleSetBlock(m.T, network=path, inputs=lambda m, t: m.x[t, :])
    return m


def warm_up():
    """Run every contender once on a tiny case, so that none is timed while it imports."""
    path = regressor(12, (12, 12), 0)  # with inputs enough to load the compiled search
    for contender in (block("icnn"), block("highs"), block("scip_direct"), omlt, scip("sos")):
        contender(path, host(path, "rows", 0), 100)
    gc.freeze()  # and so that no collection walks through all that they imported


def in_new_process(function, *args):
    """Call a function in a fresh interpreter. Return its result, and the peak memory in MiB."""
    import multiprocessing

    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_peak, (function, *args))


def _with_peak(function, *args):
    return function(*args), mib("VmHWM")  # unlike getrusage, this does not inherit the parent's peak
