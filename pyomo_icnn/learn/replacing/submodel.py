"""Labels from solving constraints for their inner variables."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.expr import identify_mutable_parameters, identify_variables, replace_expressions
from pyomo.repn import generate_standard_repn

from ...errors import Error
from .expressions import free_variables, violations
from .solving import find_solver, solve

TOLERANCE = 1e-7  # of the solvers: a constraint that they report this far out holds
DEEPEST = 1e3  # how far inside every limit a point is taken, so that the sub-model is bounded
_one_at_a_time = threading.Lock()  # Pyomo's solver interfaces are not thread-safe


class SubModel:
    """An oracle: do the constraints have a solution, once `variables` take the values of a point?

    Their other free variables are the inner ones. A copy of the constraints is solved with the equalities
    held, for the least largest violation of the inequalities and the inner variables' bounds. Where the
    equalities leave no freedom the answer lists each violation, and otherwise only the largest.

    Args:
        cost: An expression, whose least value over the inner variables then ends the answer.
        solver: A name. By default "highs" if all is linear in the inner variables, otherwise "ipopt",
            which searches locally: it starts from the inner variables' values, or the middle of their bounds.
    """

    def __init__(
        self,
        constraints: Sequence[Any],
        variables: Sequence[Any],
        cost: Any = None,
        solver: str | None = None,
    ) -> None:
        inner = inner_variables(constraints, variables)
        equalities = [constraint for constraint in constraints if constraint.equality]
        for constraint in equalities:
            if not inner_variables([constraint], variables):
                raise Error(
                    f"No sample can meet the equality '{constraint.name}', as all its variables are sampled. "
                    "Leave one of them out of variables, so that it is solved for."
                )
        m = self._model = pyo.ConcreteModel()
        m.x = pyo.Param(range(len(variables)), initialize=1.0, mutable=True)
        m.y = pyo.Var(range(len(inner)), dense=True)
        m.worst = pyo.Var()
        self._start = [_start(variable) for variable in inner]
        expressions = [constraint.body for constraint in constraints] + ([] if cost is None else [cost])
        swaps = {id(v): pyo.value(v) for e in expressions for v in identify_variables(e) if v.fixed}
        swaps |= {id(p): pyo.value(p) for e in expressions for p in identify_mutable_parameters(e)}
        swaps |= {id(v): m.x[i] for i, v in enumerate(variables)}
        swaps |= {id(v): m.y[i] for i, v in enumerate(inner)}

        def copy(expression: Any) -> Any:
            return replace_expressions(expression, swaps, remove_named_expressions=True)

        limits = [copy(side) for c in constraints if not c.equality for side in violations(c)]
        for variable, y in zip(inner, m.y.values(), strict=True):
            if variable.is_integer():
                y.domain, y.bounds = pyo.Integers, variable.bounds
            elif variable.has_lb() and variable.lb == variable.ub:
                y.bounds = variable.bounds
            else:
                limits += [variable.lb - y] if variable.has_lb() else []
                limits += [y - variable.ub] if variable.has_ub() else []
        m.equalities, m.limits = pyo.ConstraintList(), pyo.ConstraintList()
        for constraint in equalities:
            m.equalities.add(copy(constraint.body) == constraint.ub)
        for limit in limits:
            m.limits.add(limit <= m.worst)
        m.violation = pyo.Objective(expr=m.worst)
        self._determined = len(equalities) >= sum(not y.has_lb() or y.lb != y.ub for y in m.y.values())
        self._answer = (limits if self._determined else []) or [m.worst]
        self._cost = None if cost is None else copy(cost)
        if cost is not None:
            m.cost = pyo.Objective(expr=self._cost)
        linear = all(generate_standard_repn(copy(e), compute_values=False).is_linear() for e in expressions)
        if solver is None and not linear and any(variable.is_integer() for variable in inner):
            raise Error("The sub-model is nonlinear and has integer variables. Name a solver for it.")
        self._solver = solver or ("highs" if linear else "ipopt")
        find_solver(self._solver)

    def __call__(self, x: np.ndarray) -> list[float] | None:
        solved = self.solve(x)
        return solved and solved[0]

    def solve(self, x: np.ndarray) -> tuple[list[float], list[float]] | None:
        """The answer and the inner variables' values, or None where the equalities were not solved."""
        m = self._model
        with _one_at_a_time:
            m.x.store_values(dict(enumerate(x.tolist())))
            m.y.set_values(dict(enumerate(self._start)), skip_validation=True)
            m.worst.value, m.worst.bounds = 0, (-DEEPEST, None)
            if not self._minimise(m.violation):
                return None
            answer = [pyo.value(limit) - TOLERANCE for limit in self._answer]
            if self._cost is not None:
                m.worst.ub = max(m.worst.value, 0) + TOLERANCE / 2
                if not self._determined and not self._minimise(m.cost):
                    return None
                answer.append(pyo.value(self._cost))
            return answer, [y.value for y in m.y.values()]

    def _minimise(self, objective: Any) -> bool:
        for other in self._model.component_objects(pyo.Objective):
            other.deactivate()
        objective.activate()
        return solve(pyo.SolverFactory(self._solver), self._model)


def inner_variables(constraints: Sequence[Any], variables: Sequence[Any]) -> ComponentSet:
    sampled = ComponentSet(variables)
    return ComponentSet(v for v in free_variables(c.body for c in constraints) if v not in sampled)


def _start(variable: Any) -> float:
    if variable.value is not None:
        return variable.value
    if variable.has_lb() and variable.has_ub():
        return (variable.lb + variable.ub) / 2
    return variable.lb + 1 if variable.has_lb() else variable.ub - 1 if variable.has_ub() else 1.0
