"""Any model of ours, restated for MAiNGO in the reduced space that it is made for.

Its defined variables are eliminated before its clock starts, and it gets its own envelopes of tanh.
"""

from contextlib import suppress

import maingopy
import numpy as np

from pyomo_icnn.network.operations import Maximum, Power, Sigmoid, Silu, Tanh
from pyomo_icnn.solver import Compiler
from pyomo_icnn.solver.presolve import eliminate, tight_box
from pyomo_icnn.solver.search.composite import Composite

from .racing import prepared_by


def _units(layer, values):
    """A sigmoid is written as a tanh, for which MAiNGO has the envelopes."""
    operation, a = layer.operation, layer.pre_activation.expressions(values)
    if isinstance(operation, Maximum):
        rest = layer.linear_part.expressions(values)
        return [maingopy.max(each, 0.0) + linear for each, linear in zip(a, rest, strict=True)]
    formula = {
        Tanh: maingopy.tanh,
        Sigmoid: lambda a: 0.5 + 0.5 * maingopy.tanh(0.5 * a),
        Silu: lambda a: a * (0.5 + 0.5 * maingopy.tanh(0.5 * a)),
        Power: lambda a: _power(a, operation),
    }.get(type(operation))
    if formula:
        return [formula(each) for each in a]
    return operation.expressions(a, maingopy, np.zeros(len(a)), np.zeros(len(a)))


def _power(a, operation):
    """MAiNGO stops where a relaxation leaves a domain. Here each base is positive, and `pos` says so."""
    return maingopy.sqr(a) if operation.exponent == 2 else maingopy.pow(maingopy.pos(a), operation.exponent)


class ReducedSpace(maingopy.MAiNGOmodel):
    """A model as functions of its degrees of freedom alone."""

    def __init__(self, case):
        super().__init__()
        problem = Compiler(nonlinear="terms")(case.build()).problem
        box = tight_box(problem)
        self.composite = Composite(eliminate(problem, *box), *box)
        if self.composite.integer.any() or np.isinf(self.composite.upper - self.composite.lower).any():
            raise NotImplementedError

    def get_variables(self):
        ends = zip(self.composite.lower.tolist(), self.composite.upper.tolist(), strict=True)
        return [
            maingopy.OptimizationVariable(maingopy.Bounds(*pair), maingopy.VT_CONTINUOUS) for pair in ends
        ]

    def evaluate(self, variables):
        composite, network = self.composite, self.composite.network
        values = list(variables)[: composite.n]
        for layer in network.layers:
            values += _units(layer, values)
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


@prepared_by(ReducedSpace)
def maingo(model, limit):
    solver = maingopy.MAiNGO(model)
    options = {"epsilonR": 1e-4, "epsilonA": 1e-6, "maxTime": limit, "maxwTime": limit}
    options |= {"writeResultFile": False, "loggingDestination": maingopy.LOGGING_NONE}
    for option, value in options.items():
        solver.set_option(option, value)
    status, value, bound = solver.solve(), np.inf, -np.inf
    with suppress(maingopy.MAiNGOException):  # it has no point
        value, bound = solver.get_objective_value(), solver.get_final_LBD()
    return status == maingopy.GLOBALLY_OPTIMAL, value, bound if bound > -1e300 else -np.inf
