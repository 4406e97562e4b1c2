"""Replacing some of a model's constraints by a learned convex set."""

import inspect
from typing import Any

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike
from pyomo.common.collections import ComponentSet
from pyomo.common.modeling import unique_component_name
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import ActiveComponentData
from pyomo.core.base.objective import ObjectiveData

from ...arguments import require_sizes, table
from ...backends import Status
from ...blocks import FeasibleSetBlock
from ...blocks.guard import add_guard
from ...errors import Error
from ...progress import progress
from ..sets import LearnedSet, fit_set
from ..solving import ModelSolver, SolverChoice, switched
from .labelling import Interrupted
from .learning import learn_set
from .oracle import Oracle
from .polish import solve_from_here
from .premises import WAY_OUT, Premises, first_use
from .problem import TrueProblem
from .refinement import Refiner
from .results import Solution, Sweep
from .submodel import SubModel
from .violation import is_feasible, spread

REST_TOLERANCE = 1e-5  # the share of its variation by which another solver may violate a constraint
# The arguments of fit_set that replace_constraints gives itself.
SET_HERE = {"X", "feasible", "violation", "context", "weights", "groups", "objective", "lower", "upper"}


def replace_constraints(
    model: BlockData,
    constraints: Any,
    variables: Any,
    *,
    oracle: Oracle | None = None,
    cost: bool = False,
    samples: int | None = None,
    n_jobs: int | None = None,
    seed: int = 0,
    **training: Any,
) -> "Replacement":
    """Learn the set that `constraints` allow for `variables`, and put it in their place.

    The nonlinear terms of the objective move into the set too, through their epigraph.

    Args:
        model: A concrete model.
        constraints: Constraints or Blocks, or a list of them. It may be empty if there is an oracle.
        variables: Vars with finite bounds. The constraints' other variables are solved for at each sample.
        oracle: A `Labeller`, or a function that one takes, to label points in place of the constraints.
        cost: The last value that the oracle returns is a cost, to be added to the objective.
        samples: How many points to spread over the set. Finding it, and its best part, costs more.
        n_jobs: joblib's number of workers. The result does not depend on it.
        seed: For the samples, the training and `refine`.
        training: Passed on to `fit_set`.

    Returns:
        The replacement, whose `refine` gives a checked solution and whose `undo` restores the model.

    Raises:
        NothingFeasible: If no sample is feasible.
        OracleDied: If the oracle fails on points that it answered before.
        Interrupted: On Ctrl-C. Like the two above, it keeps the labels.
        Error: If the model or an argument is unusable. The model is unchanged after any of these.
    """
    # A misspelt option must not surface only after the labels have been paid for.
    for name in training.keys() - (inspect.signature(fit_set).parameters.keys() - SET_HERE):
        raise Error(f"replace_constraints has no option '{name}'. See its help, and that of fit_set.")
    problem = TrueProblem(model, constraints, variables, oracle, cost, n_jobs)
    per_variable = 200 if isinstance(problem.labeller.oracle, SubModel) else 1000
    samples = per_variable * min(len(problem.variables), 10) if samples is None else samples
    try:
        learned, found = learn_set(problem, samples, seed, training)
    except KeyboardInterrupt:
        raise Interrupted(problem.labeller) from None
    return Replacement(problem, learned, found, seed)


class Replacement:
    """A learned set standing in for constraints of a model. Made by `replace_constraints`.

    The rest of the model may change, and the sampled variables may be narrowed or fixed. After an edit to
    what the set was learned from, solving the model and every method but `undo` raise an error that names it.

    Args:
        problem: What `replace_constraints` read from the model.
        learned, feasible_samples: As below.
        seed: For `refine`.

    Attributes:
        block: The Block that was added. `block.level` is a mutable Param, at first 0.
        learned: The result of `fit_set`.
        labeller: The oracle, with every label that it has given.
        feasible_samples: The sampled points that met the true constraints.
    """

    def __init__(
        self, problem: TrueProblem, learned: LearnedSet, feasible_samples: np.ndarray, seed: int
    ) -> None:
        self._problem, self._seed = problem, seed
        self.learned, self.labeller, self.feasible_samples = learned, problem.labeller, feasible_samples
        self._extent = (learned.upper - learned.lower)[: len(problem.variables)]
        self._replaced = list(problem.constraints)
        block = self.block = pyo.Block(concrete=True)
        block.stands_in = True
        block.level = pyo.Param(initialize=0.0, mutable=True)
        inputs, objective = list(problem.variables), problem.objective
        if problem.has_cost:
            block.cost = pyo.Var()
            inputs.append(block.cost)
            expression = objective.sign * (objective.linear + block.cost)
            block.objective = pyo.Objective(expr=expression, sense=objective.sign)
            self._replaced += [] if objective.component is None else [objective.component]
        block.set = FeasibleSetBlock(network=learned, inputs=inputs, level=block.level)
        add_guard(block, problem.premises.require)
        problem.model.add_component(unique_component_name(problem.model, "learned"), block)
        for part in self._replaced:
            part.deactivate()
        # These may be edited for a plain solve, but the methods below work with the true objective.
        self._own_premises = Premises(problem.model, [], ComponentSet())
        for part in (block, block.set):
            self._own_premises.keep(part, "active")
        if problem.has_cost:
            self._own_premises.keep(block.objective, "active", "expr", "sense")
            self._own_premises.keep(block.cost, "fixed", "bounds", "domain")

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
            starts: The model's own solution is one; the others are good samples that lie apart.
                Where that solution fails the check, there is at least one other.
            rounds: The most that any one start gets.
            gap: It stops when several rounds together improve the objective by less than this share.
            solver: A Pyomo solver for the rest of the model, or its name. "highs" scales the model first.

        Returns:
            The point and its verdict.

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
        merit, kept = problem.merit(self.feasible_samples)
        refiner = Refiner(problem, self._extent, float(np.ptp(merit)), solver, gap, self._seed)
        scales = spread(problem.measure(self.feasible_samples)[0])
        try:
            first = [problem.check()] if found.solve(problem.model) == Status.OPTIMAL else []
            others = max(starts - len(first), not any(point.feasible for point in first))
            ranked = self.feasible_samples[np.lexsort((merit, ~is_feasible(kept)))]
            origins = [point.x for point in first] + _first_apart(ranked, others, self._extent)
            with switched(off=[*self._stand_ins(), *self._objectives()]):
                best = refiner.run(origins, rounds, scales)
            if best.feasible:
                problem.load(best)
                self._require_rest_met(found)
                if problem.has_cost:
                    self.block.cost.value = float(best.cost)
                before = problem.values()
        except KeyboardInterrupt:
            raise Interrupted(self.labeller) from None
        finally:
            problem.restore(before)
        objective = float(problem.objective.sign * best.value) if best.feasible else None
        return Solution(best.feasible, objective, best.x, float(best.violations.max()), refiner.rounds)

    def sweep(self, levels: ArrayLike | None = None, *, solver: SolverChoice = "highs") -> Sweep:
        """Solve at each level and check each solution. The model's level and values stay as they were.

        Args:
            levels: By default from well inside "inner" to past "outer", to hold every feasible sample.
            solver: As for `refine`.

        Returns:
            Each level's solution and its verdict.

        Raises:
            OracleDied: If the oracle fails on points that it answered before.
            Error: If an edit cannot be followed, or the solver cannot take the model.
        """
        problem, found = self._current(solver, "sweep")
        inside, sign = self._sample_levels(), problem.objective.sign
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
                    X[i], true[i] = point.x, point.value if point.feasible else np.nan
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
            objective = problem.objective
            self.block.cost.value = objective.sign * solution.objective - pyo.value(objective.linear)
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
                if use := first_use(problem.model, ComponentSet([self.block.cost])):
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
        return [block.set, block.guard_row, *([block.objective] if self._problem.has_cost else [])]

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

    def _sample_levels(self) -> np.ndarray:
        """For each feasible sample, the least level whose set holds it."""
        X = self.feasible_samples
        return self.learned(np.c_[X, self._problem.measure(X)[1]] if self._problem.has_cost else X)


def _first_apart(X: np.ndarray, count: int, extent: np.ndarray) -> list[np.ndarray]:
    """The first rows that are not close to an earlier one."""
    chosen: list[np.ndarray] = []
    while len(X) and len(chosen) < count:
        chosen.append(X[0])
        X = X[(np.abs(X - X[0]) > 0.15 * extent).any(axis=1)]
    return chosen
