"""The true problem: what was taken out of the user's model, and how to check a point against it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.component import Component, ComponentData
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.repn import generate_standard_repn

from ...errors import Error
from .expressions import Expressions, free_variables, violations
from .labelling import Labeller
from .sampling import Box, is_feasible
from .submodel import SubModel, inner_variables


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


class Problem:
    """Minimise `linear + cost(x)` over the rest of the model, with no violation above 0.

    It reads the model and does not change it. `sign` times that sum is the user's objective.
    """

    def __init__(
        self,
        model: Any,
        constraints: Any,
        variables: Any,
        oracle: Callable[[np.ndarray], Any] | None,
        oracle_cost: bool,
        n_jobs: int | None,
    ) -> None:
        if getattr(model, "ctype", None) is not pyo.Block or not model.is_constructed():
            raise Error("model must be a ConcreteModel. For an AbstractModel, pass model.create_instance().")
        self.model = model
        self.constraints = _members(constraints, pyo.Constraint, model)
        self.variables = [v for v in _members(variables, pyo.Var, model) if not v.fixed]
        self.box = _box(self.variables)
        if oracle is None and (oracle_cost or not self.constraints):
            raise Error("Give the constraints to replace, or oracle=. cost=True needs an oracle.")
        if oracle is not None and any(v.fixed for v in _members(variables, pyo.Var, model)):
            raise Error("One of the oracle's variables is fixed. Unfix it, or leave it out of variables.")
        self.inner = inner_variables(self.constraints, self.variables)
        self._check_constraints()
        self.all_variables = list(model.component_data_objects(pyo.Var))
        self.objective, self.sign, self.linear, rest = self._split_objective()

        needs_inner = any(v in self.inner for v in free_variables([rest]))
        if needs_inner and not (oracle is None or isinstance(getattr(oracle, "oracle", None), SubModel)):
            raise Error(
                "The objective uses inner variables, which oracle= does not give. List them in variables."
            )
        if oracle is not None:
            self.labeller = oracle if isinstance(oracle, Labeller) else Labeller(oracle, n_jobs=n_jobs)
        elif self.inner or any(constraint.equality for constraint in self.constraints):
            solved = SubModel(self.constraints, self.variables, rest if needs_inner else None)
            self.labeller = Labeller(solved, n_jobs=n_jobs)
        else:
            sides = [side for constraint in self.constraints for side in violations(constraint)]
            self.labeller = Labeller(Expressions(sides, self.variables), batched=True, n_jobs=n_jobs)
        self.in_pyomo = bool(self.constraints) and not oracle_cost
        self._oracle_cost = oracle_cost or needs_inner
        self._rest = Expressions([0 if needs_inner else rest], self.variables)
        self.has_cost = self._oracle_cost or bool(free_variables([rest]))

    def update(self) -> None:
        """Follow what the user has changed in the rest of the model."""
        self.all_variables = list(self.model.component_data_objects(pyo.Var))
        if not self.has_cost:
            objective, sign, linear, rest = self._split_objective()
            if free_variables([rest]):
                raise Error("The objective is no longer linear. Undo, and replace the constraints again.")
            self.objective, self.sign, self.linear = objective, sign, linear

    def measure(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's violations and cost. A point without a finite cost has failed."""
        V, cost = self.labeller(X), self._rest(X)[:, 0]
        if self._oracle_cost:
            if V.shape[1] < 2 and np.isfinite(V).any():
                raise Error("With cost=True the oracle returns one or more violations, and then the cost.")
            V, cost = V[:, : max(V.shape[1] - 1, 1)], cost + V[:, -1]
        return np.where(np.isfinite(cost)[:, None], V, np.nan), cost

    def slopes(self) -> np.ndarray:
        """The linear objective's coefficient of each sampled variable."""
        terms = generate_standard_repn(self.linear)
        found = dict(zip(map(id, terms.linear_vars), terms.linear_coefs, strict=True))
        return np.array([found.get(id(variable), 0.0) for variable in self.variables])

    def appeal(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the sampled variables alone tell: the objective, and the kept inequalities' violations."""
        sampled, replaced = ComponentSet(self.variables), ComponentSet(self.constraints)
        sides = [
            side
            for row in self.model.component_data_objects(pyo.Constraint, active=True)
            if not (row.equality or row in replaced) and row.body.polynomial_degree() == 1
            if all(variable in sampled for variable in free_variables([row.body]))
            for side in violations(row)
        ]
        return X @ self.slopes() + self.measure(X)[1], Expressions(sides, self.variables)(X)

    def check(self) -> Point:
        """Test the values that a solve has left in the model."""
        x = self.box.snap(np.array([variable.value for variable in self.variables], dtype=float))
        for variable, value in zip(self.variables, x.tolist(), strict=True):
            variable.set_value(value, skip_validation=True)
        V, cost = self.measure(x[None])
        return Point(x, V[0], cost[0], pyo.value(self.linear) + cost[0], self.values())

    def values(self) -> list[float | None]:
        return [variable.value for variable in self.all_variables]

    def restore(self, values: Sequence[float | None]) -> None:
        for variable, value in zip(self.all_variables, values, strict=True):
            variable.set_value(value, skip_validation=True)

    def load(self, point: Point) -> None:
        """Put a checked point into the model, inner variables included."""
        self.restore(point.values)
        if isinstance(self.labeller.oracle, SubModel) and (solved := self.labeller.oracle.solve(point.x)):
            for variable, value in zip(self.inner, solved[1], strict=False):
                variable.set_value(value, skip_validation=True)

    def _check_constraints(self) -> None:
        for constraint in self.constraints:
            if not constraint.active:
                raise Error(f"'{constraint.name}' is deactivated, or already replaced. Leave it out.")
        if not self.inner:
            return
        replaced = ComponentSet(self.constraints)
        for constraint in self.model.component_data_objects(pyo.Constraint, active=True):
            for variable in () if constraint in replaced else free_variables([constraint.body]):
                if variable in self.inner:
                    raise Error(
                        f"'{variable.name}' is in a replaced constraint and also in '{constraint.name}'. "
                        "Add it to variables, or replace that constraint too."
                    )

    def _split_objective(self) -> tuple[Any, int, Any, Any]:
        """The objective, its sign, the linear terms that stay in the model, and the rest."""
        objectives = list(self.model.component_data_objects(pyo.Objective, active=True))
        if len(objectives) > 1:
            raise Error(f"The model has {len(objectives)} active objectives. Deactivate all but one.")
        if not objectives:
            return None, 1, 0, 0
        sign = 1 if objectives[0].sense == pyo.minimize else -1
        terms = generate_standard_repn(sign * objectives[0].expr, quadratic=False, compute_values=False)
        linear, rest = terms.constant, 0 if terms.nonlinear_expr is None else terms.nonlinear_expr
        for slope, variable in zip(terms.linear_coefs, terms.linear_vars, strict=True):
            if variable in self.inner:
                rest += slope * variable
            else:
                linear += slope * variable
        sampled = ComponentSet(self.variables)
        for variable in free_variables([rest]):
            if variable not in sampled and variable not in self.inner:
                raise Error(f"The objective is nonlinear in '{variable.name}'. Add it to variables.")
        return objectives[0], sign, linear, rest


def _members(given: Any, kind: type, model: Any) -> list[Any]:
    """The single variables or constraints in components, slices and nested sequences of them."""
    name = "variables" if kind is pyo.Var else "constraints"
    if isinstance(given, IndexedComponent_slice | Iterator | list | tuple | np.ndarray | ComponentSet):
        return list(ComponentSet(member for item in given for member in _members(item, kind, model)))
    if isinstance(given, Component | ComponentData):
        if given.ctype is pyo.Block and kind is pyo.Constraint:
            blocks = given.values() if given.is_indexed() else [given]
            return _members([list(b.component_data_objects(kind, active=True)) for b in blocks], kind, model)
        if given.ctype is kind:
            if given.model() is not model.model():
                raise Error(f"'{given.name}' in {name} belongs to another model. Use this model's own.")
            return list(given.values()) if given.is_indexed() else [given]
    raise Error(f"{name} holds '{given}', which is not a {kind.__name__}. Give the model's components.")


def _box(variables: Sequence[Any]) -> Box:
    for variable in variables:
        if not (variable.has_lb() and variable.has_ub() and variable.lb <= variable.ub):
            raise Error(f"'{variable.name}' has bounds {variable.bounds}. Sampling needs a finite range.")
    lower, upper = np.array([variable.bounds for variable in variables], dtype=float).reshape(-1, 2).T
    box = Box(lower, upper, np.array([variable.is_integer() for variable in variables], dtype=bool))
    if not box.width.any():
        raise Error("There is nothing to sample. Give variables that are not fixed.")
    return box.part(lower, upper)
