"""The one statement of a robust problem, on which every method runs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...errors import Error
from ...formulation import Program, Rows
from ...network import Array
from ...solver import Compiler
from ..components import components, positions
from ..milp import nonpositive
from ..sets.polyhedron import Polyhedron, UncertaintySet, WorstCase
from .features import Features
from .reading import read

RecourseSolver = Callable[[Array, Array], ArrayLike | None]
MARGIN = 1e-6  # an uncertain row is violated from here on, in units of its largest coefficient


class Problem:
    """Choose the first stage, see the worst scenario, then choose the recourse.

    The model is read once, here, and is not changed.

    Args:
        model: A linear Pyomo model with one objective.
        uncertain: Mutable Params, which may enter coefficients and right-hand sides affinely.
        uncertainty: Their set, in the same order: a `Polyhedron`. Without recourse, anything with
            `worst_case(direction)` will do.
        first_stage: The Vars of a decision, in order. By default, all that are not recourse.
        recourse: The Vars that are chosen once the scenario is known.
        recourse_solver: From a decision and a scenario to the best values of `recourse`, or None
            if there are none. It replaces HiGHS; its answers are checked for feasibility.
        features: Item data, which lets one network serve many instances.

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
        self.program, self.rows, self.cost = read(compiled, variables, self.uncertain)
        self.sign, self.uncertainty, self.recourse_solver = compiled.sign, uncertainty, recourse_solver
        self.features = features
        self.nominal = self._nominal(np.array([param.value for param in self.uncertain], float))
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

    @cached_property
    def stage_rows(self) -> tuple[Rows, Rows]:
        """The certain rows without recourse variables, and those with."""
        rows = self.program.rows
        later = rows.body.row_max(rows.body.weight.indices >= self.n_first)
        return rows[~later], rows[later]

    def admits(self, point: Array) -> bool:
        """Whether a decision, or a decision with its recourse, meets the certain constraints."""
        program, own = self.program, slice(len(point))
        rows = self.stage_rows[0] if len(point) == self.n_first else program.rows
        whole = np.append(point, np.zeros(len(program.lower) - len(point)))
        room = MARGIN * (1 + abs(whole))
        sizes = rows.body.row_max(abs(rows.body.weight.data) * room[rows.body.weight.indices])
        return bool(
            (np.maximum(program.lower[own] - point, point - program.upper[own]) <= room[own]).all()
            and (abs(point - point.round())[program.integer[own]] <= MARGIN).all()
            and (rows.excess(whole) <= sizes).all()
        )

    def at(self, scenario: Array) -> Program:
        """The deterministic constraints of one scenario."""
        return self.program.extended([nonpositive(self.rows.at(scenario))])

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

    def _nominal(self, current: Array) -> Array:
        """The Params' current values if they are known to be in the set, or else another of its points."""
        if not callable(getattr(self.uncertainty, "worst_case", None)):
            raise Error("uncertainty must be a Polyhedron, or another set with worst_case(direction).")
        if self.recourse or isinstance(self.uncertainty, Polyhedron):
            if self.polyhedron.size != self.n_uncertain:
                raise Error(
                    f"The set has {self.polyhedron.size} dimensions, but there are {self.n_uncertain} "
                    "uncertain Params. Give one dimension per Param."
                )
            if self.polyhedron.contains(current, 0.0):
                return current
        if hasattr(self.uncertainty, "some_point"):
            return self.uncertainty.some_point()
        return self.worst_case(np.ones(self.n_uncertain + 1)).point
