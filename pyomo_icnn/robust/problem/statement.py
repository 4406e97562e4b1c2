"""The one statement of a robust problem, on which every method runs."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import order_by_name
from ...backends import Program
from ...errors import Error
from ...network import Array
from ...solver import Compiled, Compiler
from ..components import components, labels, positions
from ..sets import OneClassSet, ScenarioSet
from ..sets.polyhedron import Polyhedron, UncertaintySet, WorstCase
from .biaffine import Biaffine
from .features import Features
from .networks import StagedNetworks
from .parts import Parts, parts_of
from .reading import read, require_whole_blocks, with_finite_values
from .scaled import ScaledStatement

RecourseSolver = Callable[[Array, Array], ArrayLike | None]


class Problem:
    """Choose the first stage, see the worst scenario, then choose the recourse.

    The model is read once, here, and is not changed.

    Args:
        model: A linear Pyomo model with one objective. It may hold blocks of piecewise-linear networks,
            whose inputs may be uncertain. Their outputs need not be listed in either stage.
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
        Error: If the model holds anything else, the uncertainty enters nonlinearly or through a bound or a
            context, a Var has no stage or two, or the set does not fit the Params.

    Attributes:
        program: The certain rows, over the first stage, the columns of the blocks that it alone feeds,
            and the recourse. The first two are the `n_early` columns.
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
        with with_finite_values(self.uncertain):
            compiled = Compiler("A robust problem")(model)
            if compiled.objective is None:
                raise Error("The model has no active objective. Add one.")
            require_whole_blocks(compiled)
            self.first_stage, outputs = self._staged(compiled, first_stage)
            linear = read(compiled, self.first_stage + self.recourse + outputs, self.uncertain)
        self.n_first, self.n_uncertain = len(self.first_stage), len(self.uncertain)
        self.sign, self.recourse_solver, self.features = compiled.sign, recourse_solver, features
        self.uncertainty = self._in_order(uncertainty)
        self.networks = None
        if compiled.blocks:
            self.networks = StagedNetworks(
                linear, compiled.blocks, self.n_first, len(self.recourse), self._box
            )
            if recourse_solver is not None and self.networks.has_late:
                raise Error("recourse_solver cannot answer for a block that the scenario affects. Omit it.")
        self.outputs = [linear.variables[i] for i in self.networks.outputs] if self.networks else []
        self.n_early = self.networks.n_early if self.networks else self.n_first
        whole = self.networks or linear
        self._adopt(whole.program, whole.rows, whole.cost)
        if features is not None:
            features.require_sizes(self.n_first, self.n_uncertain)

    @property
    def polyhedron(self) -> Polyhedron:
        if not isinstance(self.uncertainty, Polyhedron):
            raise Error(
                f"This needs a Polyhedron as the uncertainty set, not a {type(self.uncertainty).__name__}. "
                "Other sets work with solve and score, on problems without recourse or a block with an "
                "uncertain input. An Ellipsoid has polyhedra, and a UnionSet a hull."
            )
        return self.uncertainty

    @property
    def binary(self) -> Array:
        return self.program.integer & (self.program.lower >= 0) & (self.program.upper <= 1)

    @property
    def has_integer_recourse(self) -> bool:
        return bool(self.program.integer[self.n_early :].any())

    @property
    def has_uncertain_inputs(self) -> bool:
        return self.networks is not None and self.networks.has_uncertain_inputs

    @cached_property
    def parts(self) -> Parts | None:
        """The parts of the recourse, if each has its worst case at one of a few corners."""
        return parts_of(self.scaled, self.polyhedron, self.nominal) if self.n_recourse else None

    def completed(self, decision: Array) -> Array:
        """A decision with the columns of the blocks that it alone feeds, unless it has them already."""
        if self.networks is None or len(decision) == self.n_early:
            return decision
        return self.networks.completed(decision)

    def with_arrays(self, program: Program, rows: Biaffine, cost: Biaffine) -> "Problem":
        """Another problem with this set and decision, in which all further columns are recourse."""
        other = copy(self)
        other.sign, other.n_early, other.networks, other.recourse_solver = 1, self.n_first, None, None
        other._adopt(program, rows, cost)
        return other

    def rounded(self, point: Array) -> Array:
        """A decision, perhaps with its recourse, with whole integers: a big-M would magnify any remainder."""
        return np.where(self.program.integer[: len(point)], point.round(), point)

    def is_among(self, scenario: Array, scenarios: Sequence[Array]) -> bool:
        """Whether a scenario equals one of some others, but for rounding."""
        room = 1e-9 * self.extent + 1e-14 * abs(scenario)
        return bool((abs(np.reshape(scenarios, (-1, len(room))) - scenario) <= room).all(axis=1).any())

    def __getstate__(self) -> dict[str, Any]:
        """A copy for a worker process holds the arrays, but not the model."""
        return vars(self) | {"first_stage": [], "recourse": [], "uncertain": [], "outputs": []}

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

    def _adopt(self, program: Program, rows: Biaffine, cost: Biaffine) -> None:
        """Take the arrays, and choose their units."""
        self.program, self.cost, self.n_recourse = program, cost, program.width - self.n_early
        vars(self).pop("parts", None)
        self.extent = self._extent()
        self.nominal = self._nominal(rows)
        self.scaled = ScaledStatement(program, rows, cost, self.n_early, self.sign, self.nominal, self.extent)
        self.rows, self.cost_scale = rows.divided(self.scaled.row_sizes), self.scaled.cost_scale

    def _staged(self, compiled: Compiled, first_stage: Any) -> tuple[list[Any], list[Any]]:
        """The first-stage Vars, and the blocks' outputs that are listed in neither stage."""
        results = [result for block in compiled.blocks for result in block.results]
        others = _without(compiled.variables, self.recourse + results)
        first = others if first_stage is None else components(first_stage, "first_stage", "Var")
        if not first or not self.uncertain:
            raise Error("A robust problem needs at least one first-stage Var and one uncertain Param.")
        for variable in _without(others, first):
            raise Error(f"'{variable.name}' has no stage. List it in first_stage or in recourse.")
        return first, _without(results, components(first + self.recourse, "first_stage and recourse", "Var"))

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

    @cached_property
    def _box(self) -> tuple[Array, Array]:
        """Bounds on the scenario. A set of the user's own is asked along each axis."""
        if isinstance(self.uncertainty, Polyhedron):
            return self.uncertainty.box
        if isinstance(self.uncertainty, ScenarioSet):
            return self.uncertainty.lower, self.uncertainty.upper
        axes = np.eye(self.n_uncertain, self.n_uncertain + 1)
        below, above = np.array([[self.worst_case(sign * axis).bound for axis in axes] for sign in (-1, 1)])
        return -below, above

    def _extent(self) -> Array:
        """About how much each Param varies."""
        if self.n_recourse:
            return self.polyhedron.extent
        if isinstance(self.uncertainty, Polyhedron | ScenarioSet):
            return self.uncertainty.extent
        return abs(self._box[1] - self._box[0])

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
            is_free[: self.n_early] = False
            if any(is_free[part.column[part.param >= 0]].any() for part in (rows, self.cost)):
                return self.uncertainty.sample(2 + self.n_uncertain).mean(axis=0)
            if self.uncertainty.contains(origin := np.zeros(self.n_uncertain), 0.0):
                return origin
        return self.worst_case(diagonal).point


def _without(items: list[Any], others: list[Any]) -> list[Any]:
    return [items[index] for index in np.flatnonzero(positions(items, others) < 0)]
