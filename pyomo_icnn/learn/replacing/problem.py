"""The true problem: what was taken out of the user's model, and how to check a point against it."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import Component
from pyomo.core.base.constraint import ConstraintData

from ...blocks.expressions import Linear, Node, free_variables
from ...blocks.inputs import bounds_of, parameters, values_of
from ...errors import Error
from ..expressions import Expressions, Variation, violations
from ..solving import set_values
from .box import Box
from .checking import CheckedProblem, Point
from .indexing import copies_by_index, copies_by_linkage, name_without_index
from .labelling import Labeller, labeller_of
from .objective import SplitObjective
from .oracle import Oracle
from .premises import WAY_OUT, Premises, require_unused
from .selection import box_of_variables, selected_constraints, selected_variables
from .submodel import SubModel, inner_variables
from .template import Template
from .violation import is_feasible

FEWEST_REPEATS = 3  # that are found without `over`


class TrueProblem(CheckedProblem):
    """The problem of `replace_constraints`. It reads the model, and changes only its variables' values.

    Args:
        model, constraints, variables, oracle, over, context: As for `replace_constraints`.
        oracle_cost: The oracle's last value is a cost.
        labelling: The settings of a `Labeller`.

    Attributes:
        variables: The sampled variables of all copies.
        indices: The name of each copy, or None where nothing repeats.
        names: Those of a copy's inputs.
        set_context: For each copy, its `context` and then the data that only its cost depends on.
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
        over: Any,
        context: Any,
        **labelling: Any,
    ) -> None:
        super().__init__(model)
        self.constraints, listed = (
            selected_constraints(constraints, model),
            selected_variables(variables, model),
        )
        self.inputs = self.variables = [v for v in listed if over is not None or not v.fixed]
        ranges = box_of_variables(self.variables)
        if not ranges.width.any():
            raise Error("There is nothing to sample. Give variables that are not fixed.")
        if oracle is None and (oracle_cost or not self.constraints):
            raise Error("Give the constraints to replace, or oracle=. cost=True needs an oracle.")
        if oracle is not None and len(self.variables) < len(listed):
            raise Error("One of the oracle's variables is fixed. Unfix it, or leave it out of variables.")
        if context is not None and (oracle is None or over is None):
            raise Error("context= is what an oracle takes for each index. Give oracle= and over= too.")
        self.inner = inner_variables([constraint.body for constraint in self.constraints], self.variables)
        self.objective = SplitObjective.of(model, self.inner)
        require_unused(model, self.inner, [*self.constraints, self.objective.component])
        unsampled = inner_variables([self.objective.cost], self.variables)
        for variable in unsampled - self.inner:
            raise Error(f"The objective is nonlinear in '{variable.name}'. Add it to variables.")
        self.has_oracle_cost = oracle_cost or bool(unsampled)
        self.has_cost = self.has_oracle_cost or bool(free_variables([self.objective.cost]))
        self.in_pyomo = bool(self.constraints) and not oracle_cost
        self.premises = self._premises()

        # One copy's variables, constraints and cost, which are the model's own where nothing repeats.
        self.indices: list[Any] | None = None
        self.places, self.context = np.arange(len(self.variables))[None], np.zeros((1, 0))
        self._inner_copies = {variable.name: [variable] for variable in self.inner}
        inputs, rows, cost = self.variables, self.constraints, self.objective.cost
        data, self.set_context = self.context, self.context
        if repeats := self._repeats(over, may_guess=oracle is None):
            self.indices, template, physical, cost = repeats
            self.places, data = template.places, template.context
            inputs, rows = template.inputs + template.parameters, template.constraints
            self._inner_copies = {first.name: alike for first, alike in template.inner.items()}
            physical = data.shape[1] if unsampled else physical
            self.context = data[:, :physical] if context is None else self._given_context(context)
            self.set_context = np.hstack([self.context, data[:, physical:]])
        lower, upper, integer = (part[self.places] for part in (ranges.lower, ranges.upper, ranges.integer))
        is_whole = (integer | ((lower == upper) & (lower == lower.round()))).all(axis=0)
        self.box = Box(lower.min(axis=0), upper.max(axis=0), is_whole & integer.any(axis=0))
        self.names = [name_without_index([self.variables[i] for i in alike]) for alike in self.places.T]
        self._own_cost, self._data = Expressions([0 if unsampled else cost], inputs), data
        asked = inputs[: len(self.names) + self.context.shape[1]]
        self.labeller = _labeller(oracle, rows, asked, cost if unsampled else None, labelling)

    @property
    def linear(self) -> Node:  # type: ignore[override]
        return self.objective.linear

    def _repeats(self, over: Any, may_guess: bool) -> tuple[list[Any], Template, int, Node] | None:
        """The indices, their template, how many of its parameters the constraints hold, and its cost."""

        def read(indices: list[Any], copies: np.ndarray) -> tuple[list[Any], Template, int, Node]:
            template = Template(self.variables, copies, indices, self.constraints)
            return indices, template, len(template.parameters), template.cost(self.objective.cost)

        if over is not None:
            return read(*copies_by_index(self.variables, over))
        copies = copies_by_linkage(self.variables, self.constraints)
        if may_guess and copies.max() + 1 >= FEWEST_REPEATS:
            with suppress(Error):  # then they are one set of all variables, which is as right
                return read(list(range(copies.max() + 1)), copies)
        return None

    def _given_context(self, context: Any) -> np.ndarray:
        """A column for each Param or mapping, with its value at each index."""
        columns = []
        for given in context if isinstance(context, list | tuple) else [context]:
            try:
                items = parameters([given[index] for index in self.indices or ()], "context")
            except (LookupError, TypeError, ValueError) as error:
                name = f"'{given.name}'" if isinstance(given, Component) else "An entry"
                raise Error(f"{name} of context is not indexed by over. Give Params that are.") from error
            self.premises.keep_data(items)
            columns.append(values_of(items).reshape(len(self.places), -1))
        values = np.hstack([np.zeros((len(self.places), 0)), *columns])
        if not np.isfinite(values).all():
            raise Error("context lacks a value at some index. Give each Param its values first.")
        return values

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
        box_of_variables(self.variables)
        self.all_variables = list(self.model.component_data_objects(pyo.Var))
        objective = self.objective if self.has_cost else SplitObjective.of(self.model, self.inner)
        if Linear(objective.linear if self.has_cost else objective.cost).nonlinear:
            raise Error(f"The objective '{objective.component}' is no longer linear. {WAY_OUT}")
        self.objective = objective

    def known_cost(self, X: np.ndarray, copies: np.ndarray) -> np.ndarray:
        return self._own_cost(np.hstack([X, self._data[copies]]))[:, 0]

    def slopes(self) -> np.ndarray:
        """The linear objective's coefficient of each sampled variable."""
        terms, slopes = Linear(self.objective.linear), dict.fromkeys(map(id, self.variables), 0.0)
        for variable, coefficient in zip(terms.variables, terms.coefficients, strict=True):
            if id(variable) in slopes:
                slopes[id(variable)] += coefficient
        return np.array(list(slopes.values()))

    def merit(self, X: np.ndarray, oracle_cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a single copy, what its inputs tell: the objective, and the kept inequalities' violations."""
        sampled, replaced = ComponentSet(self.variables), ComponentSet(self.constraints)
        sides = [
            side
            for row in self.active_constraints()
            if not (row.equality or row in replaced)
            if (used := free_variables([row.body])) and used <= sampled and not Linear(row.body).nonlinear
            for side in violations(row)
        ]
        cost = oracle_cost + self.known_cost(X, np.zeros(len(X), int))
        return X @ self.slopes() + cost, Expressions(sides, self.variables)(X)

    def best_known(self) -> list[np.ndarray]:
        """The incumbents, and for a single copy the feasible labels that now cost least."""
        if len(self.places) > 1:
            return self.incumbents
        evidence, X = self.evidence(), self.all_labels()[0][:, : len(self.names)]
        value, kept = self.merit(X, evidence.cost)
        rows = np.flatnonzero(is_feasible(np.c_[evidence.V, kept]) & np.isfinite(value))
        return [*self.incumbents, *X[rows[np.argsort(value[rows], kind="stable")[:3]], None]]

    def active_constraints(self) -> list[ConstraintData]:
        return list(self.model.component_data_objects(pyo.Constraint, active=True))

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

    def load(self, point: Point) -> None:
        """Put a checked point into the model, inner variables included."""
        self.restore(point.values)
        if isinstance(oracle := self.labeller.oracle, SubModel):
            for copy, x in enumerate(self.points(point.X, np.arange(len(point.X)))):
                for name, value in zip(oracle.inner_names, (oracle.solve(x) or ((), ()))[1], strict=False):
                    set_values(
                        alike := self._inner_copies.get(name, [])[copy : copy + 1], [value] * len(alike)
                    )


def _labeller(
    oracle: Oracle | None,
    rows: list[ConstraintData],
    inputs: list[Any],
    cost: Node | None,
    settings: dict[str, Any],
) -> Labeller:
    """The oracle, or one made of the constraints. `cost` is one that it has to give."""
    if oracle is not None:
        labeller = labeller_of(oracle, **settings)
        if cost is not None and not isinstance(labeller.oracle, SubModel):
            raise Error(
                "The objective uses inner variables, which oracle= does not give. List them in variables."
            )
        return labeller
    if inner_variables([row.body for row in rows], inputs) or any(row.equality for row in rows):
        return Labeller(SubModel(rows, inputs, cost), **settings)
    sides = [side for row in rows for side in violations(row)]
    return Labeller(Expressions(sides, inputs), batched=True, **settings)
