"""The true problem: what was taken out of the user's model, and how to check a point against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.base.block import BlockData
from pyomo.core.base.constraint import ConstraintData

from ...blocks.expressions import Linear, Node, free_variables
from ...blocks.inputs import bounds_of, values_of
from ...errors import Error
from ..expressions import Expressions, Variation, violations
from ..solving import set_values
from .labelling import Labeller
from .objective import SplitObjective
from .oracle import Oracle
from .premises import WAY_OUT, Premises, require_unused
from .selection import box_of_variables, selected_constraints, selected_variables
from .submodel import SubModel, inner_variables
from .violation import is_feasible


@dataclass
class Point:
    """A solution of the model, with its true violations and cost, and the values of the model's variables.

    `value` is the true objective, negated if that is maximised.
    """

    x: np.ndarray
    violations: np.ndarray
    cost: float
    value: float
    values: list[float | None]

    @property
    def feasible(self) -> bool:
        return bool(is_feasible(self.violations))


class TrueProblem:
    """Minimise `objective.linear + cost(x)` over the rest of the model, with no violation above 0.

    It reads the model, and changes only the values of its variables.

    Args:
        model, constraints, variables, oracle, n_jobs: As for `replace_constraints`.
        oracle_cost: The oracle's last value is a cost.

    Attributes:
        box: The present range of the sampled `variables`.
        inner: The other free variables of the constraints, which are solved for.
        has_cost: Part of the objective is learned with the set.
        in_pyomo: All of the problem is written in Pyomo, so that a nonlinear solver can take it.
    """

    def __init__(
        self,
        model: BlockData,
        constraints: Any,
        variables: Any,
        oracle: Oracle | None,
        oracle_cost: bool,
        n_jobs: int | None,
    ) -> None:
        if getattr(model, "ctype", None) is not pyo.Block or not model.is_constructed():
            raise Error("model must be a ConcreteModel. For an AbstractModel, pass model.create_instance().")
        self.model, self.constraints = model, selected_constraints(constraints, model)
        listed = selected_variables(variables, model)
        self.variables = [variable for variable in listed if not variable.fixed]
        self.box = box_of_variables(self.variables)
        if not self.box.width.any():
            raise Error("There is nothing to sample. Give variables that are not fixed.")
        if oracle is None and (oracle_cost or not self.constraints):
            raise Error("Give the constraints to replace, or oracle=. cost=True needs an oracle.")
        if oracle is not None and len(self.variables) < len(listed):
            raise Error("One of the oracle's variables is fixed. Unfix it, or leave it out of variables.")
        self.inner = inner_variables([constraint.body for constraint in self.constraints], self.variables)
        self.all_variables = list(model.component_data_objects(pyo.Var))
        self.objective = SplitObjective.of(model, self.inner)
        require_unused(model, self.inner, [*self.constraints, self.objective.component])

        cost = self.objective.cost
        unsampled = inner_variables([cost], self.variables)
        for variable in unsampled - self.inner:
            raise Error(f"The objective is nonlinear in '{variable.name}'. Add it to variables.")
        self.labeller = self._labeller(oracle, cost if unsampled else None, n_jobs)
        self.in_pyomo = bool(self.constraints) and not oracle_cost
        self._oracle_cost = oracle_cost or bool(unsampled)
        self._own_cost = Expressions([0 if unsampled else cost], self.variables)
        self.has_cost = self._oracle_cost or bool(free_variables([cost]))
        self.premises = self._premises()

    def _labeller(self, oracle: Oracle | None, inner_cost: Node | None, n_jobs: int | None) -> Labeller:
        """The oracle, or one made of the constraints. `inner_cost` is a cost that it has to give."""
        if oracle is not None:
            labeller = oracle if isinstance(oracle, Labeller) else Labeller(oracle, n_jobs=n_jobs)
            if inner_cost is not None and not isinstance(labeller.oracle, SubModel):
                raise Error(
                    "The objective uses inner variables, which oracle= does not give. List them in variables."
                )
            return labeller
        if self.inner or any(constraint.equality for constraint in self.constraints):
            return Labeller(SubModel(self.constraints, self.variables, inner_cost), n_jobs=n_jobs)
        sides = [side for constraint in self.constraints for side in violations(constraint)]
        return Labeller(Expressions(sides, self.variables), batched=True, n_jobs=n_jobs)

    def _premises(self) -> Premises:
        premises, objective = Premises(self.model, self.variables, self.inner), self.objective
        premises.keep_constraints(self.constraints)
        if self.has_cost and objective.component is not None:
            premises.keep(objective.component, "expr", "sense")
            premises.keep_data([objective.cost])
            for named in objective.opened:
                premises.keep(named, "expr")
        return premises

    def update(self) -> None:
        """Follow what the user has changed in the rest of the model, and refuse what cannot be followed."""
        self.premises.require()
        self.box = box_of_variables(self.variables)
        self.all_variables = list(self.model.component_data_objects(pyo.Var))
        objective = self.objective if self.has_cost else SplitObjective.of(self.model, self.inner)
        if Linear(objective.linear if self.has_cost else objective.cost).nonlinear:
            raise Error(f"The objective '{objective.component}' is no longer linear. {WAY_OUT}")
        self.objective = objective

    def measure(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's violations and cost. A point without a finite cost has failed."""
        V, cost = self.labeller(X), self._own_cost(X)[:, 0]
        if self._oracle_cost:
            if V.shape[1] < 2 and np.isfinite(V).any():
                raise Error("With cost=True the oracle returns one or more violations, and then the cost.")
            V, cost = V[:, : max(V.shape[1] - 1, 1)], cost + V[:, -1]
        return np.where(np.isfinite(cost)[:, None], V, np.nan), cost

    def slopes(self) -> np.ndarray:
        """The linear objective's coefficient of each sampled variable."""
        terms, slopes = Linear(self.objective.linear), dict.fromkeys(map(id, self.variables), 0.0)
        for variable, coefficient in zip(terms.variables, terms.coefficients, strict=True):
            if id(variable) in slopes:
                slopes[id(variable)] += coefficient
        return np.array(list(slopes.values()))

    def merit(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the sampled variables alone tell: the objective, and the kept inequalities' violations."""
        sampled, replaced = ComponentSet(self.variables), ComponentSet(self.constraints)
        sides = [
            side
            for row in self.active_constraints()
            if not (row.equality or row in replaced)
            if (used := free_variables([row.body])) and used <= sampled and not Linear(row.body).nonlinear
            for side in violations(row)
        ]
        return X @ self.slopes() + self.measure(X)[1], Expressions(sides, self.variables)(X)

    def active_constraints(self) -> list[ConstraintData]:
        return list(self.model.component_data_objects(pyo.Constraint, active=True))

    def check(self) -> Point:
        """Test the values that a solve has left in the model against the replaced constraints."""
        # A variable that only the replaced constraints use may have no value, or any.
        x = self.box.snap(np.nan_to_num(values_of(self.variables)))
        set_values(self.variables, x.tolist())
        V, cost = self.measure(x[None])
        return Point(x, V[0], cost[0], pyo.value(self.objective.linear) + cost[0], self.values())

    def check_active(self, extent: np.ndarray, tolerance: float) -> tuple[float, ConstraintData | None]:
        """Round the integers, clip to the bounds, and test the values against the active constraints.

        Args:
            extent: How much each sampled variable varies.
            tolerance: The share of its variation by which a constraint may be violated.

        Returns:
            The largest violation, and a constraint that is violated by too much, if there is one.
        """
        sides = [(row, side) for row in self.active_constraints() for side in violations(row)]
        variation = Variation([side for _, side in sides], self.ranges(extent))
        point, variables = values_of(variation.variables), variation.variables
        point = np.where([variable.is_integer() for variable in variables], point.round(), point)
        point = point.clip(*bounds_of(variables))
        set_values(variables, [None if np.isnan(value) else value for value in point.tolist()])
        values, variations = variation(point)
        broken = np.flatnonzero(~(values <= tolerance * variations))
        return float(values.max(initial=-np.inf)), sides[broken[0]][0] if len(broken) else None

    def ranges(self, extent: np.ndarray) -> ComponentMap:
        """Each sampled variable with its entry of `extent`."""
        return ComponentMap(zip(self.variables, extent.tolist(), strict=True))

    def values(self) -> list[float | None]:
        return [variable.value for variable in self.all_variables]

    def restore(self, values: Sequence[float | None]) -> None:
        set_values(self.all_variables, values)

    def load(self, point: Point) -> None:
        """Put a checked point into the model, inner variables included."""
        self.restore(point.values)
        oracle = self.labeller.oracle
        if isinstance(oracle, SubModel) and (solved := oracle.solve(point.x)):
            found = dict(zip(oracle.inner_names, solved[1], strict=True))
            set_values(self.inner, [found.get(variable.name, variable.value) for variable in self.inner])
