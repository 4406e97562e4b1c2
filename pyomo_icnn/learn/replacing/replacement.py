"""A learned set in a model, and the ways from it to a checked solution."""

from collections.abc import Callable

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike
from pyomo.common.collections import ComponentSet
from pyomo.common.modeling import unique_component_name
from pyomo.core.base.component import ActiveComponentData
from pyomo.core.base.objective import ObjectiveData

from ...arguments import require_sizes, table
from ...backends import Status
from ...blocks import FeasibleSetBlock
from ...blocks.guard import add_guard
from ...errors import Error
from ...progress import progress
from ..sets import LearnedSet
from ..solving import ModelSolver, SolverChoice, set_values, switched
from .correction import correct_levels, load_blocks
from .host import host_of
from .labelling import Interrupted
from .polish import solve_from_here
from .premises import WAY_OUT, Premises, first_use
from .problem import TrueProblem
from .results import Solution, Sweep
from .search import Search
from .violation import is_feasible

REST_TOLERANCE = 1e-5  # the share of its variation by which another solver may violate a constraint


class Replacement:
    """A learned set standing in for constraints of a model. Made by `replace_constraints`.

    The rest of the model may change, and the sampled variables may be narrowed or fixed. After an edit to
    what the set was learned from, solving the model and every method but `undo` raise an error that names it.

    Args:
        problem: What `replace_constraints` read from the model.
        learned: As below.
        depths: For feasible points, the least level whose set holds each.
        seed: For `refine`.

    Attributes:
        block: The Block that was added. `block.level` is a mutable Param, at first 0.
        learned: The result of `fit_set`.
        labeller: The oracle, with every label that it has given.
    """

    def __init__(self, problem: TrueProblem, learned: LearnedSet, depths: np.ndarray, seed: int) -> None:
        self._problem, self._depths, self._seed = problem, depths, seed
        self.learned, self.labeller = learned, problem.labeller
        self._extent = problem.flat((learned.upper - learned.lower)[: len(problem.names)])
        self._replaced = list(problem.constraints)
        block = self.block = pyo.Block(concrete=True)
        block.stands_in = True
        block.level = pyo.Param(initialize=0.0, mutable=True)
        index = [] if problem.indices is None else [problem.indices]
        keys, objective = problem.indices or [None], problem.objective
        inputs = [[problem.variables[place] for place in places] for places in problem.places]
        self._costs = []
        if problem.has_cost:
            block.cost = pyo.Var(*index)
            self._costs = [block.cost[key] for key in keys]
            inputs = [[*row, cost] for row, cost in zip(inputs, self._costs, strict=True)]
            expression = objective.sign * (objective.linear + sum(self._costs))
            block.objective = pyo.Objective(expr=expression, sense=objective.sign)
            self._replaced += [] if objective.component is None else [objective.component]

        def rule(rows: list) -> Callable[..., list]:
            by_key = dict(zip(keys, rows, strict=True))
            return lambda _, *key: by_key[key[0] if len(key) == 1 else key or None]

        context = rule(problem.set_context.tolist()) if problem.set_context.size else None
        block.set = FeasibleSetBlock(
            *index, network=learned, inputs=rule(inputs), level=block.level, context=context
        )
        add_guard(block, problem.premises.require)
        problem.model.add_component(unique_component_name(problem.model, "learned"), block)
        for part in self._replaced:
            part.deactivate()
        # These may be edited for a plain solve, but the methods below work with the true objective.
        self._own_premises = Premises(problem.model, [], ComponentSet())
        for part in (block, *block.set.values()):
            self._own_premises.keep(part, "active")
        if problem.has_cost:
            self._own_premises.keep(block.objective, "active", "expr", "sense")
        for cost in self._costs:
            self._own_premises.keep(cost, "fixed", "bounds", "domain")

    @property
    def feasible_samples(self) -> np.ndarray:
        """The labelled points that met the true constraints."""
        return self._problem.all_labels()[0][is_feasible(self._problem.evidence().V)]

    def __repr__(self) -> str:
        state = "undone" if self.block.parent_block() is None else f"in the block '{self.block.name}'"
        return f"Replacement, {state}. {self.learned}"

    def undo(self) -> None:
        """Take the block out, and put the constraints and the objective back. The values stay."""
        if self.block.parent_block() is not None:
            self._problem.model.del_component(self.block)
            for part in self._replaced:
                if part.parent_component() is not None:  # it may have been deleted
                    part.activate()

    def refine(
        self, *, starts: int = 4, rounds: int = 60, gap: float = 1e-4, solver: SolverChoice = "highs"
    ) -> Solution:
        """Solve, check and learn again around the solution, and load the best point that passes the check.

        The search is local, so the point is feasible but not proved optimal. `block` stays as it is.

        Args:
            starts: It ends when so many starts in a row have not found a better solution.
            rounds: The most that any one start gets.
            gap: A start ends when less than this share of the objective is left to gain.
            solver: A Pyomo solver for the rest of the model, or its name. "highs" scales the model first.

        Returns:
            The point and its verdict. When `max_labels` is reached, it is the best so far.

        Raises:
            OracleDied: If the oracle fails on points that it answered before.
            Interrupted: On Ctrl-C.
            Error: If an edit cannot be followed, or the solver cannot solve the rest of the model.
        """
        if starts < 1 or rounds < 1 or not gap >= 0:
            raise Error(
                f"starts and rounds must be 1 or more and gap 0 or more, not {starts}, {rounds}, {gap}."
            )
        problem, found = self._current(solver, "refine")
        before = problem.values()
        try:
            problem.retest_earlier()
            if not len(problem.evidence()):  # the set came without labels
                correct_levels(problem, list(self.block.set.values()), found)
            with switched(off=[*self._stand_ins(), *self._objectives()]):
                search = Search(host_of(problem, found, "refine"), gap, np.random.default_rng(self._seed))
                search.run(problem.best_known(), starts, rounds)
            if (best := search.best) and best.feasible:
                problem.load(best)
                self._require_rest_met(found)
                set_values(self._costs, best.costs.tolist()[: len(self._costs)])
                load_blocks(list(self.block.set.values()))
                before = problem.values()
        except KeyboardInterrupt:
            raise Interrupted(self.labeller) from None
        finally:
            problem.restore(before)
        return problem.solution(best, problem.objective.sign, search.rounds)

    def sweep(self, levels: ArrayLike | None = None, *, solver: SolverChoice = "highs") -> Sweep:
        """Solve at each level and check each solution. The model's level and values stay as they were.

        Args:
            levels: By default from well inside "inner" to past "outer", to hold every feasible sample.
            solver: As for `refine`.

        Returns:
            Each level's solution and its verdict.

        Raises:
            OracleDied: If the oracle fails on points that it answered before.
            OutOfLabels: If `max_labels` does not cover the checks.
            Error: If an edit cannot be followed, or the solver cannot take the model.
        """
        problem, found = self._current(solver, "sweep")
        inside, sign = self._depths, problem.objective.sign
        widest = max(self.learned.levels.get("outer", 0.0), inside.max())
        if levels is None:
            deepest = min(self.learned.levels.get("inner", 0.0), np.quantile(inside, 0.1))
            steps = np.linspace(0, 1, 7) ** 2
            levels = np.unique(np.r_[deepest * steps, widest * steps, *self.learned.levels.values()]) + 0.0
        levels = table(np.ravel(levels), "levels")[:, 0]
        objectives, X = np.full(len(levels), np.nan), np.full((len(levels), len(problem.variables)), np.nan)
        true = objectives.copy()
        before, level = problem.values(), self.block.level.value
        try:
            for i in progress(range(len(levels)), "Sweeping"):
                self.block.level.value = float(levels[i])
                if found.solve(problem.model) == Status.OPTIMAL:
                    objectives[i], point = sum(map(pyo.value, self._objectives())), problem.check()
                    X[i], true[i] = problem.flat(point.X), point.value if point.feasible else np.nan
                    self._require_rest_met(found)
        finally:
            self.block.level.value = level
            problem.restore(before)
        feasible = np.isfinite(true)
        best = true[feasible].min(initial=np.inf)
        estimates = [value for value in objectives[levels == widest].tolist() if sign * value <= best]
        checked = float(sign * best) if feasible.any() else None
        return Sweep(levels, objectives, X, feasible, checked, estimates[0] if estimates else None)

    def polish(self, *, solver: SolverChoice = "ipopt", tolerance: float = 1e-6) -> Solution:
        """Solve the original model with a nonlinear solver, warm-started from the variables' values.

        Integer variables keep their values. The result is loaded if it meets every constraint.

        Args:
            solver: A Pyomo solver, or its name. "ipopt" is told how to scale the model.
            tolerance: A constraint is met if its violation is at most this share of how much it varies.

        Returns:
            The point and its verdict.

        Raises:
            Error: If there is an oracle in place of constraints, no point to start from, or an edit that
                cannot be followed.
        """
        require_sizes(tolerance=tolerance)
        if not self._problem.in_pyomo:
            raise Error("A nonlinear solver cannot see an oracle. polish needs constraints written in Pyomo.")
        problem, found = self._current(solver, "polish")
        if any(variable.value is None for variable in problem.variables):
            raise Error("There is no point to start from. Call refine(), or solve the model, first.")
        with switched(on=self._replaced, off=self._stand_ins()):
            solution = solve_from_here(problem, found, self._extent, tolerance)
        if solution.objective is not None and problem.has_cost:
            total = problem.objective.sign * solution.objective - pyo.value(problem.linear)
            known = problem.known_cost(solution.x[problem.places], np.arange(len(self._costs)))
            set_values(self._costs, (known + (total - known.sum()) / len(known)).tolist())
        return solution

    def _current(self, solver: SolverChoice, caller: str) -> tuple[TrueProblem, ModelSolver]:
        """The problem with the user's edits, and the solver, once both are known to suit the model."""
        problem = self._problem
        if self.block.parent_block() is None:
            raise Error("This replacement was undone. Call replace_constraints again.")
        for other in problem.model.component_objects(pyo.Block, active=True):
            if other is not self.block and getattr(other, "stands_in", False):
                raise Error(
                    f"'{other.name}' replaces other constraints, which this replacement cannot check. "
                    "Undo both, and replace all the constraints in one call."
                )
        if problem.has_cost:
            for objective in self._objectives():
                if objective is not self.block.objective:
                    raise Error(
                        f"The objective is now '{objective.name}', but the set holds another. {WAY_OUT}"
                    )
        self._own_premises.require()
        problem.update()
        if problem.has_cost:
            with switched(off=self._stand_ins()):
                if use := first_use(problem.model, ComponentSet(self._costs)):
                    raise Error(
                        f"'{use[1].name}' uses '{use[0].name}', which {caller} cannot honour, as it works "
                        "with the true cost. Call undo(), write it with the true cost, and replace it too."
                    )
        found = ModelSolver(solver)
        found.require_understood(problem.model, caller)
        return problem, found

    def _stand_ins(self) -> list[ActiveComponentData]:
        """The parts of the block that are ours. Whatever else the user has put there always holds."""
        block = self.block
        return [*block.set.values(), block.guard_row, *([block.objective] if self._problem.has_cost else [])]

    def _objectives(self) -> list[ObjectiveData]:
        return list(self._problem.model.component_data_objects(pyo.Objective, active=True))

    def _require_rest_met(self, solver: ModelSolver) -> None:
        """Another solver's tolerances are in the model's units, so its point is not taken on trust."""
        if solver.is_ours:
            return
        with switched(off=self._stand_ins()):
            broken = self._problem.check_active(self._extent, REST_TOLERANCE)[1]
        if broken is not None:
            raise Error(
                f"The solver's point violates '{broken.name}', as its tolerances do not suit the model's "
                "units. Leave solver= out, or restate the model in other units."
            )
