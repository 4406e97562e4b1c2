"""Any linear model with ReLU networks, restated for OMLT, PySCIPOpt-ML and highs-ml.

Each peer is handed the host as arrays and each copy's own input bounds, which is more than its users have.
A peer raises NotImplementedError for a model that it does not take.
"""

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn
from pyomo_icnn.solver import Compiler

from .contenders import omlt_network, solved
from .networks import chain_layers, plain
from .racing import prepared_by


def as_arrays(case):
    """What each peer here takes in place of the model."""
    try:
        problem = Compiler()(case.build()).problem
    except icnn.Error as error:
        raise NotImplementedError from error
    if not all(group.network.is_piecewise_linear for group in problem.groups):
        raise NotImplementedError
    return problem


def _restate(problem, variable, constrain, attach):
    """Add the columns, rows and copies through a peer's three functions, and return the objective."""
    host = problem.host
    columns = [*map(variable, host.lower.tolist(), host.upper.tolist(), host.integer.tolist())]
    for low, body, high in zip(
        host.rows.lower, host.rows.body.expressions(columns), host.rows.upper, strict=True
    ):
        if not isinstance(body, float):
            constrain(float(low), body, float(high))
    for group in problem.groups:
        lower, upper = group.input_box(host.lower, host.upper)
        layers, inputs = (
            chain_layers(group.network, -lower.min(axis=0)),
            iter(group.inputs.expressions(columns)),
        )
        for low, high, results in zip(lower.tolist(), upper.tolist(), group.results, strict=True):
            x = [variable(*ends, False) for ends in zip(low, high, strict=True)]
            for own in x:
                constrain(0.0, own - next(inputs), 0.0)
            for y, result in zip(attach(layers, x, low, high), results, strict=True):
                constrain(0.0, columns[result] - y, 0.0)
    return problem.objective.expressions(columns)[0]


def _finite(end):
    return end if np.isfinite(end) else None


@prepared_by(as_arrays)
def omlt(problem, limit):
    from omlt import OmltBlock
    from omlt.neuralnet import FullSpaceNNFormulation

    m = pyo.ConcreteModel()
    m.x, m.rows, m.nets = pyo.VarList(), pyo.ConstraintList(), pyo.Block(pyo.NonNegativeIntegers, dense=False)

    def variable(low, high, is_integer):
        x = m.x.add()
        x.bounds, x.domain = (_finite(low), _finite(high)), pyo.Integers if is_integer else pyo.Reals
        return x

    def attach(layers, x, low, high):
        block = m.nets[len(m.nets)].net = OmltBlock()
        block.build_formulation(FullSpaceNNFormulation(omlt_network(plain(layers), low, high)))
        for own, given in zip(block.inputs.values(), x, strict=True):
            m.rows.add(own == given)
        return block.outputs.values()

    def constrain(low, body, high):
        m.rows.add(body == low if low == high else (_finite(low), body, _finite(high)))

    m.cost = pyo.Objective(expr=_restate(problem, variable, constrain, attach))
    return solved(m, "highs", limit)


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


@prepared_by(as_arrays)
def pyscipopt_ml_big_m(problem, limit):
    return pyscipopt_ml(problem, limit, "bigm")


@prepared_by(as_arrays)
def pyscipopt_ml(problem, limit, formulation="sos"):
    import pyscipopt
    from pyscipopt_ml import add_predictor_constr

    m, modules = pyscipopt.Model(), {}
    m.hideOutput()

    def variable(low, high, is_integer):
        return m.addVar(lb=_finite(low), ub=_finite(high), vtype="I" if is_integer else "C")

    def attach(layers, x, low, high):
        if id(layers) not in modules:
            modules[id(layers)] = layers, torch_module(layers)
        y = [m.addVar(lb=None) for _ in layers[-1][1]]
        prefix = f"net{m.getNVars()}_"
        add_predictor_constr(
            m,
            modules[id(layers)][1],
            np.array([x]),
            np.array([y]),
            unique_naming_prefix=prefix,
            formulation=formulation,
        )
        return y

    def constrain(low, body, high):
        m.addCons(pyscipopt.scip.ExprCons(body, _finite(low), _finite(high)))

    m.setObjective(_restate(problem, variable, constrain, attach))
    return scip_outcome(m, limit)


@prepared_by(as_arrays)
def highs_ml(problem, limit):
    import highspy
    from highs_ml import add_predictor_constr

    h = highspy.Highs()
    if any(group.network.n_logits > 1 for group in problem.groups):
        raise NotImplementedError
    for name, value in {"output_flag": False, "threads": 1, "time_limit": float(limit)}.items():
        h.setOptionValue(name, value)

    def variable(low, high, is_integer):
        return (h.addIntegral if is_integer else h.addVariable)(low, high)

    def attach(layers, x, low, high):
        return [add_predictor_constr(h, plain(layers), x).output_var]

    h.minimize(_restate(problem, variable, lambda low, body, high: h.addConstr(body == (low, high)), attach))
    info, is_proved = h.getInfo(), h.getModelStatus() == highspy.HighsModelStatus.kOptimal
    value = info.objective_function_value if info.primal_solution_status == 2 else np.inf
    return is_proved, value, info.mip_dual_bound if info.mip_node_count >= 0 else value
