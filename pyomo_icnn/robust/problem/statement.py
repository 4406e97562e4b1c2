"""The one statement of a robust problem, on which every method runs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import order_by_name
from ...errors import Error
from ...network import Array
from ...solver import Compiler
from ..components import components, labels, positions
from ..sets import OneClassSet, ScenarioSet
from ..sets.polyhedron import Polyhedron, UncertaintySet, WorstCase
from .biaffine import Biaffine
from .features import Features
from .reading import read
from .scaled import ScaledStatement

RecourseSolver = Callable[[Array, Array], ArrayLike | None]


class Problem:
    """Choose the first stage, see the worst scenario, then choose the recourse.

    The model is read once, here, and is not changed.

    Args:
        model: A linear Pyomo model with one objective.
        uncertain: Mutable Params, which may enter coefficients and right-hand sides affinely. Their
            present values play no part.
        uncertainty: Their set: a `Polyhedron`. Without recourse, anything with `worst_case(direction)`
            will do. Its entries are matched to the Params by name if they have the Params' names or
            indices, and else by position. Scenarios always come in the order of `uncertain`.
        first_stage: The Vars of a decision, in order. By default, all that are not recourse.
        recourse: The Vars that are chosen once the scenario is known.
        recourse_solver: From a decision and a scenario to the best values of `recourse`, or None
            if there are none. It replaces HiGHS; its answers are checked for feasibility.
        features: Item data, which lets one network serve many instances.

    Raises:
        Error: If the model holds anything but linear constraints and one objective, the uncertainty enters
            nonlinearly or through a bound, a Var has no stage or two, or the set does not fit the Params.

    Attributes:
        program: The certain rows, over the first stage followed by the recourse.
        rows: The uncertain rows, each at most 0.
        cost: The objective times `sign`, so that it is minimised.
    """

    def __init__(
        self,
        model: Any,
        *,
        uncertain: Any,
        uncertainty: UncertaintySet,
        first_stage: Any = None,
        recourse: Any = (),
        recourse_solver: RecourseSolver | None = None,
        features: Features | None = None,
    ) -> None:
        if not getattr(model, "is_constructed", bool)():
            raise Error("The model must be a ConcreteModel, or an instance of an abstract one.")
        self.uncertain = components(uncertain, "uncertain", "Param")
        self.recourse = components(recourse, "recourse", "Var")
        compiled = Compiler()(model)
        if compiled.objective is None:
            raise Error("The model has no active objective. Add one.")
        if compiled.blocks:
            raise Error(
                f"A robust problem cannot hold the network block '{compiled.blocks[0].name}'. "
                "Deactivate it; a convex block can describe the set, through Polyhedron.from_model."
            )
        others = [
            compiled.variables[i] for i in np.flatnonzero(positions(compiled.variables, self.recourse) < 0)
        ]
        self.first_stage = others if first_stage is None else components(first_stage, "first_stage", "Var")
        if not self.first_stage or not self.uncertain:
            raise Error("A robust problem needs at least one first-stage Var and one uncertain Param.")
        for index in np.flatnonzero(positions(others, self.first_stage) < 0):
            raise Error(f"'{others[index].name}' has no stage. List it in first_stage or in recourse.")
        variables = components(self.first_stage + self.recourse, "first_stage and recourse", "Var")
        self.n_first, self.n_recourse, self.n_uncertain = map(
            len, (self.first_stage, self.recourse, self.uncertain)
        )
        self.program, rows, self.cost = read(compiled, variables, self.uncertain)
        self.sign, self.recourse_solver, self.features = compiled.sign, recourse_solver, features
        self.uncertainty = self._in_order(uncertainty)
        self.extent = self._extent()
        self.nominal = self._nominal(rows)
        self.scaled = ScaledStatement(
            self.program, rows, self.cost, self.n_first, self.sign, self.nominal, self.extent
        )
        self.rows, self.cost_scale = rows.divided(self.scaled.row_sizes), self.scaled.cost_scale
        if features is not None:
            features.require_sizes(self.n_first, self.n_uncertain)

    @property
    def polyhedron(self) -> Polyhedron:
        if not isinstance(self.uncertainty, Polyhedron):
            raise Error(
                f"This needs a Polyhedron as the uncertainty set, not a {type(self.uncertainty).__name__}. "
                "Other sets work with solve and score, on problems without recourse. An Ellipsoid has "
                "polyhedra, and a UnionSet a hull."
            )
        return self.uncertainty

    @property
    def binary(self) -> Array:
        return self.program.integer & (self.program.lower >= 0) & (self.program.upper <= 1)

    def rounded(self, point: Array) -> Array:
        """A decision, perhaps with its recourse, with whole integers: a big-M would magnify any remainder."""
        return np.where(self.program.integer[: len(point)], point.round(), point)

    def is_among(self, scenario: Array, scenarios: Sequence[Array]) -> bool:
        """Whether a scenario equals one of some others, but for rounding."""
        room = 1e-9 * self.extent + 1e-14 * abs(scenario)
        return any((abs(scenario - other) <= room).all() for other in scenarios)

    def __getstate__(self) -> dict[str, Any]:
        """A copy for a worker process holds the arrays, but not the model."""
        return vars(self) | {"first_stage": [], "recourse": [], "uncertain": []}

    def worst_case(self, row: Array) -> WorstCase:
        """The set's largest `row @ (ξ, 1)`, checked, as a set may be the user's own."""
        if not (direction := row[:-1]).any():
            return WorstCase(float(row[-1]), self.nominal)
        found = self.uncertainty.worst_case(direction)
        value, point = float(found.value), np.asarray(found.point, float)
        if point.shape != direction.shape or not np.isfinite([value, *point]).all():
            raise Error(
                f"worst_case must give a finite value and {len(direction)} finite entries, not {found}."
            )
        return WorstCase(value + float(row[-1]), point, getattr(found, "gap", 0.0))

    def _in_order(self, uncertainty: UncertaintySet) -> UncertaintySet:
        """The set, checked, with its entries in the order of the Params if they have the same names."""
        if not callable(getattr(uncertainty, "worst_case", None)):
            raise Error("uncertainty must be a Polyhedron, or another set with worst_case(direction).")
        if not isinstance(uncertainty, Polyhedron | ScenarioSet):
            return uncertainty
        if uncertainty.size != self.n_uncertain:
            raise Error(
                f"The set has {uncertainty.size} dimensions, but there are {self.n_uncertain} "
                "uncertain Params. Give one dimension per Param."
            )
        names = uncertainty.names
        places = order_by_name(labels(self.uncertain, names), names, "uncertain") if names else None
        if places is None or places == sorted(places):
            return uncertainty
        return uncertainty.reordered(np.argsort(places))

    def _extent(self) -> Array:
        """About how much each Param varies. A set of the user's own is asked along each axis."""
        if self.recourse:
            return self.polyhedron.extent
        if isinstance(self.uncertainty, Polyhedron | ScenarioSet):
            return self.uncertainty.extent
        axes = np.eye(self.n_uncertain, self.n_uncertain + 1)
        return np.array([abs(self.worst_case(axis).bound + self.worst_case(-axis).bound) for axis in axes])

    def _nominal(self, rows: Biaffine) -> Array:
        """The scenario that the methods start from. The Params' present values play no part.

        It is 0 if the set holds that. But at a vertex a coefficient may vanish, and leave a recourse
        without the bound that it has elsewhere, so such a problem starts inside.
        """
        if isinstance(self.uncertainty, OneClassSet):
            return self.uncertainty.some_point()
        diagonal = np.append(1 / np.where(self.extent, self.extent, 1), 0)
        if isinstance(self.uncertainty, Polyhedron):
            is_free = np.append(np.isinf(self.program.upper - self.program.lower), False)
            is_free[: self.n_first] = False
            if any(is_free[part.column[part.param >= 0]].any() for part in (rows, self.cost)):
                return self.uncertainty.sample(2 + self.n_uncertain).mean(axis=0)
            if self.uncertainty.contains(origin := np.zeros(self.n_uncertain), 0.0):
                return origin
        return self.worst_case(diagonal).point
