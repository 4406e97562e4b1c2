"""Labels from solving constraints for their inner variables.

At a point x, with equalities h and with limits g, which are the inequalities and the bounds on y, it solves

    minimise worst   over y and worst,   subject to   h(x, y) = 0   and   g_i(x, y) <= weight_i * worst.

The weights are 1 in ordinary units. They change no verdict, and only keep the problem well scaled.
"""

import threading
from collections.abc import Sequence

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.objective import ObjectiveData
from pyomo.core.base.var import VarData
from pyomo.core.expr import identify_mutable_parameters, identify_variables, replace_expressions

from ...arguments import numbers
from ...backends import Program, Rows, Status
from ...backends.scaling import column_variation
from ...blocks.expressions import Linear, Node, free_variables
from ...blocks.inputs import bounds_of, values_of
from ...errors import Error
from ..expressions import Variation, start_of, violations
from ..solving import ModelSolver, ordinary_units, set_values

# Shares of how much a constraint varies.
TOLERANCE = 1e-8  # a limit that is this far out holds
RESIDUAL = 1e-6  # an equality that is further out was not solved
DEEPEST = 1e3  # how far inside every limit a point is taken, so that the sub-model is bounded
ATTEMPTS = 3  # of a nonlinear solve, each scaled for the point that the one before reached
_one_at_a_time = threading.Lock()  # Pyomo's solver interfaces are not thread-safe


class SubModel:
    """An oracle: do the constraints have a solution, once `variables` take the values of a point?

    Their other free variables are the inner ones. A copy of the constraints is solved with the equalities
    held, for the least largest violation of the inequalities and the inner variables' bounds. Where the
    equalities leave no freedom the answer lists each violation, and otherwise only the largest.

    Args:
        constraints: Single constraints. Their Params and fixed variables keep the values they have now.
        variables: Single variables, in the order that a point has.
        cost: An expression, whose least value over the inner variables then ends the answer.
        solver: A name. By default "highs" if all is linear in the inner variables, otherwise "ipopt",
            which searches locally: it starts from the inner variables' values, or the middle of their bounds.

    Attributes:
        inner_names: The names of the inner variables, in the order of their values in `solve`.

    Raises:
        Error: If an equality has no inner variable, or no suitable solver is installed.
    """

    def __init__(
        self,
        constraints: Sequence[ConstraintData],
        variables: Sequence[VarData],
        cost: Node | None = None,
        solver: str | None = None,
    ) -> None:
        equalities = [constraint for constraint in constraints if constraint.equality]
        for constraint in equalities:
            if not inner_variables([constraint.body], variables):
                raise Error(
                    f"No sample can meet the equality '{constraint.name}', as all its variables are sampled. "
                    "Leave one of them out of variables, so that it is solved for."
                )
        costs = [] if cost is None else [cost]
        bodies = [constraint.body for constraint in constraints] + costs
        inner = list(inner_variables(bodies, variables))
        self._names, self.inner_names = [v.name for v in variables], [v.name for v in inner]
        self._start, self._has_cost = [start_of(variable) for variable in inner], bool(costs)
        residuals = [constraint.body - constraint.ub for constraint in equalities]
        limits = [side for c in constraints if not c.equality for side in violations(c)]
        limits += [side for variable in inner for side in _bound_violations(variable)]
        self._is_determined = len(equalities) >= sum(not v.has_lb() or v.lb != v.ub for v in inner)
        self._residuals = slice(0, len(residuals))
        self._limits = slice(len(residuals), len(residuals) + len(limits))

        # A sampled variable is exact, so what counts for it is a small share of its range.
        lower, upper = bounds_of(list(variables))
        ranges = ComponentMap(
            zip([*variables, *inner], [*(upper - lower) / 10, *[np.nan] * len(inner)], strict=True)
        )
        self._variation = Variation(residuals + limits + costs, ranges)
        self._ranges, self._weights = self._units()

        self._model = _copy(residuals, limits, costs, variables, inner, self._weights)
        parts = self._model.component_data_objects((pyo.Constraint, pyo.Objective))
        is_linear = not any(Linear(getattr(part, "body", part.expr)).nonlinear for part in parts)
        if solver is None and not is_linear and any(variable.is_integer() for variable in inner):
            raise Error("The sub-model is nonlinear and has integer variables. Name a solver for it.")
        self._solver = solver or ("highs" if is_linear else "ipopt")
        ModelSolver(self._solver)

    def __call__(self, x: ArrayLike) -> list[float] | None:
        """Label a point.

        Args:
            x: As for `solve`.

        Returns:
            The violations and then the cost, or None where the equalities were not solved.
        """
        solved = self.solve(x)
        return solved and solved[0]

    def solve(self, x: ArrayLike) -> tuple[list[float], list[float]] | None:
        """Solve the constraints at a point.

        Args:
            x: A value for each of `variables`. Labels are matched to their names.

        Returns:
            The answer and the inner variables' values, or None where the equalities were not solved.
        """
        m, point = self._model, numbers(x, (len(self._names),), "x", repeat=False, names=self._names)
        with _one_at_a_time:
            m.x.store_values(dict(enumerate(point.tolist())))
            set_values(m.y.values(), self._start)
            m.worst.value, m.worst.bounds = 0, (-DEEPEST, None)
            if (measured := self._minimise(m.violation, point)) is None:
                return None
            values, variations = measured
            allowed = TOLERANCE * variations[self._limits]
            excess = values[self._limits] - allowed
            if self._is_determined and len(excess):
                answer = excess.tolist()
            else:
                worst = (excess / self._weights).max(initial=-DEEPEST)
                answer = [float(worst * min(self._weights, default=1.0))]
            if self._has_cost and not self._is_determined:
                room = (allowed / self._weights).min(initial=TOLERANCE) / 2
                m.worst.ub = max(m.worst.value, 0) + room
                if (measured := self._minimise(m.costs[1], point)) is None:
                    return None
            cost = measured[0][self._limits.stop :].tolist()
            return answer + cost, [y.value for y in m.y.values()]

    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """How far each variable moves, judged from its bounds and the linearised rows, and the weights."""
        variables = self._variation.variables
        start, (lower, upper) = np.array([start_of(v) for v in variables], float), bounds_of(variables)
        tangents = self._variation.linearised(start)[np.arange(self._limits.stop)]
        is_equality = np.arange(len(tangents)) < self._residuals.stop
        rows = Rows(tangents, np.where(is_equality, 0, -np.inf), np.zeros(len(tangents)))
        program = Program(rows, lower, upper, np.array([v.is_integer() for v in variables], bool))
        ranges = column_variation(program, upper - lower, np.clip(0.0, lower, upper), np.zeros(len(start)))
        return ranges, ordinary_units(self._variation(start, ranges)[1][self._limits])

    def _minimise(self, objective: ObjectiveData, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The values and variations of the equalities, limits and cost, if the equalities were solved."""
        m, solver = self._model, ModelSolver(self._solver)
        for other in m.component_data_objects(pyo.Objective):
            other.deactivate()
        objective.activate()
        for attempt in range(ATTEMPTS if solver.is_ipopt else 1):
            scales = self._scales(x, at_start=not attempt) if solver.is_ipopt else None
            if solver.solve(m, scales) != Status.OPTIMAL:
                return None
            values, variations = self._variation(np.r_[x, values_of(list(m.y.values()))])
            is_met = abs(values[self._residuals]) <= RESIDUAL * variations[self._residuals]
            if is_met.all():
                return values, variations
        return None

    def _scales(self, x: np.ndarray, at_start: bool) -> ComponentMap:
        """How much each part of the copy varies around its present values."""
        m = self._model
        point = np.r_[x, values_of(list(m.y.values()))]
        parts = [*m.y.values(), *m.equalities.values(), *m.limits.values(), *m.costs.values()]
        variations = self._variation(point, self._ranges if at_start else None)[1]
        return ComponentMap(zip(parts, [*self._ranges[len(x) :], *variations], strict=True))


def inner_variables(expressions: Sequence[Node], variables: Sequence[VarData]) -> ComponentSet:
    """The free variables of some expressions, other than the sampled `variables`."""
    return ComponentSet(free_variables(expressions) - ComponentSet(variables))


def _bounds_are_held(variable: VarData) -> bool:
    """Whether its bounds stay bounds, and do not become limits that may be violated."""
    return variable.is_integer() or (variable.has_lb() and variable.lb == variable.ub)


def _bound_violations(variable: VarData) -> list[Node]:
    if _bounds_are_held(variable):
        return []
    below = [variable.lb - variable] if variable.has_lb() else []
    return below + ([variable - variable.ub] if variable.has_ub() else [])


def _copy(
    residuals: list[Node],
    limits: list[Node],
    costs: list[Node],
    variables: Sequence[VarData],
    inner: list[VarData],
    weights: np.ndarray,
) -> pyo.ConcreteModel:
    """The problem at the top of this file, as a model that shares nothing with the user's."""
    m = pyo.ConcreteModel()
    m.x = pyo.Param(range(len(variables)), initialize=1.0, mutable=True)
    m.y, m.worst = pyo.Var(range(len(inner)), dense=True), pyo.Var()
    for variable, y in zip(inner, m.y.values(), strict=True):
        if _bounds_are_held(variable):
            y.domain, y.bounds = pyo.Integers if variable.is_integer() else pyo.Reals, variable.bounds
    expressions = residuals + limits + costs
    swaps = {id(v): pyo.value(v) for e in expressions for v in identify_variables(e) if v.fixed}
    swaps |= {id(p): pyo.value(p) for e in expressions for p in identify_mutable_parameters(e)}
    swaps |= {id(v): m.x[i] for i, v in enumerate(variables)}
    swaps |= {id(v): m.y[i] for i, v in enumerate(inner)}

    def copy(expression: Node) -> Node:
        return replace_expressions(expression, swaps, remove_named_expressions=True)

    m.equalities, m.limits, m.costs = pyo.ConstraintList(), pyo.ConstraintList(), pyo.ObjectiveList()
    for residual in residuals:
        m.equalities.add(copy(residual) == 0)
    for limit, weight in zip(limits, weights.tolist(), strict=True):
        m.limits.add(copy(limit) <= weight * m.worst)
    for cost in costs:
        m.costs.add(copy(cost))
    m.violation = pyo.Objective(expr=m.worst)
    return m
