"""Replacing some of a model's constraints by a learned convex set."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike
from pyomo.common.modeling import unique_component_name

from ... import FeasibleSetBlock
from ...arguments import table
from ...errors import Error
from ...progress import progress
from ..sets import LearnedSet, fit_set
from .labelling import Interrupted
from .learning import learn_set
from .problem import Point, Problem
from .refinement import Refiner
from .results import Solution, Sweep
from .sampling import is_feasible, spread
from .solving import find_solver, solve, switched
from .submodel import SubModel
from .warm_start import solve_from_here

# The arguments of fit_set that replace_constraints gives itself.
SET_HERE = {"X", "feasible", "violation", "context", "weights", "groups", "objective", "lower", "upper"}


def replace_constraints(
    model: Any,
    constraints: Any,
    variables: Any,
    *,
    oracle: Callable[[np.ndarray], Any] | None = None,
    cost: bool = False,
    samples: int | None = None,
    n_jobs: int | None = None,
    seed: int = 0,
    **training: Any,
) -> "Replacement":
    """Learn the set that `constraints` allow for `variables`, and put it in their place.

    The nonlinear terms of the objective move into the set too, through their epigraph.

    Args:
        constraints: Constraints or Blocks, or a list of them. It may be empty if there is an oracle.
        variables: Vars with finite bounds. The constraints' other variables are solved for at each sample.
        oracle: A `Labeller`, or a function that one takes, to label points in place of the constraints.
        cost: The last value that the oracle returns is a cost, to be added to the objective.
        samples: How many points to spread over the set. Finding it, and its best part, costs more.
        n_jobs: joblib's number of workers. The result does not depend on it.
        training: Passed on to `fit_set`.
    """
    # A misspelt option must not surface only after the labels have been paid for.
    for name in training.keys() - (inspect.signature(fit_set).parameters.keys() - SET_HERE):
        raise Error(f"replace_constraints has no option '{name}'. See its help, and that of fit_set.")
    problem = Problem(model, constraints, variables, oracle, cost, n_jobs)
    per_variable = 200 if isinstance(problem.labeller.oracle, SubModel) else 1000
    samples = per_variable * min(len(problem.variables), 10) if samples is None else samples
    try:
        learned, found = learn_set(problem, samples, seed, training)
    except KeyboardInterrupt:
        raise Interrupted(problem.labeller) from None
    return Replacement(problem, learned, found, seed)


class Replacement:
    """A learned set standing in for constraints of a model. Made by `replace_constraints`.

    Attributes:
        block: The Block that was added. `block.level` is a mutable Param, at first 0.
        learned: The result of `fit_set`.
        labeller: The oracle, with every label that it has given.
        feasible_samples: The sampled points that met the true constraints.
    """

    def __init__(
        self, problem: Problem, learned: LearnedSet, feasible_samples: np.ndarray, seed: int
    ) -> None:
        self._problem, self._seed = problem, seed
        self.learned, self.labeller, self.feasible_samples = learned, problem.labeller, feasible_samples
        self._replaced = list(problem.constraints)
        block = self.block = pyo.Block(concrete=True)
        block.stands_in = True
        block.level = pyo.Param(initialize=0.0, mutable=True)
        inputs = list(problem.variables)
        if problem.has_cost:
            block.cost = pyo.Var()
            inputs.append(block.cost)
            sense = pyo.minimize if problem.sign > 0 else pyo.maximize
            block.objective = pyo.Objective(expr=problem.sign * (problem.linear + block.cost), sense=sense)
            self._replaced += [] if problem.objective is None else [problem.objective]
        block.set = FeasibleSetBlock(network=learned, inputs=inputs, level=block.level)
        problem.model.add_component(unique_component_name(problem.model, "learned"), block)
        for part in self._replaced:
            part.deactivate()

    def __repr__(self) -> str:
        state = "undone" if self.block.parent_block() is None else f"in the block '{self.block.name}'"
        return f"Replacement, {state}. {self.learned}"

    def undo(self) -> None:
        """Take the block out, and put the constraints and the objective back. The values stay."""
        if self.block.parent_block() is not None:
            self._problem.model.del_component(self.block)
            for part in self._replaced:
                part.activate()

    def refine(
        self, *, starts: int = 4, rounds: int = 60, gap: float = 1e-4, solver: Any = "highs"
    ) -> Solution:
        """Solve, check and learn again around the solution, and load the best point that passes the check.

        The search is local, so the point is feasible but not proved optimal. `block` stays as it is.

        Args:
            starts: The model's own solution is one; the others are good samples that lie apart.
                Where that solution fails the check, there is at least one other.
            rounds: The most that any one start gets.
            gap: It stops when several rounds together improve the objective by less than this share.
        """
        if starts < 1 or rounds < 1 or not gap >= 0:
            raise Error(
                f"starts and rounds must be 1 or more and gap 0 or more, not {starts}, {rounds}, {gap}."
            )
        problem = self._current()
        before = problem.values()
        extent = (self.learned.upper - self.learned.lower)[: len(problem.variables)]
        refiner = Refiner(problem, extent, solver, gap, self._seed)
        scales = spread(problem.measure(self.feasible_samples)[0])
        try:
            first = [problem.check()] if solve(find_solver(solver), problem.model) else []
            others = max(starts - len(first), not any(point.feasible for point in first))
            origins = [point.x for point in first] + self._good_samples(others, extent)
            with switched(off=[self.block, *self._objectives()]):
                best = refiner.run(origins, rounds, scales)
        except KeyboardInterrupt:
            raise Interrupted(self.labeller) from None
        finally:
            problem.restore(before)
        if best.feasible:
            self._load(best)
        objective = float(problem.sign * best.value) if best.feasible else None
        return Solution(best.feasible, objective, best.x, float(best.violations.max()), refiner.rounds)

    def sweep(self, levels: ArrayLike | None = None, *, solver: Any = "highs") -> Sweep:
        """Solve at each level and check each solution. The model's level and values stay as they were.

        By default the levels run from well inside "inner" to past "outer", to hold every feasible sample.
        """
        problem, solver = self._current(), find_solver(solver)
        inside = self._sample_levels()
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
                if solve(solver, problem.model):
                    objectives[i], point = sum(map(pyo.value, self._objectives())), problem.check()
                    X[i], true[i] = point.x, point.value if point.feasible else np.nan
        finally:
            self.block.level.value = level
            problem.restore(before)
        feasible = np.isfinite(true)
        best = true[feasible].min(initial=np.inf)
        hopes = [value for value in objectives[levels == widest].tolist() if problem.sign * value <= best]
        checked = float(problem.sign * best) if feasible.any() else None
        return Sweep(levels, objectives, X, feasible, checked, hopes[0] if hopes else None)

    def polish(self, *, solver: Any = "ipopt", tolerance: float = 1e-6) -> Solution:
        """Solve the original model with a nonlinear solver, warm-started from the variables' values.

        Integer variables keep their values. The result is loaded if it meets every constraint to `tolerance`.
        """
        problem = self._current()
        if not problem.in_pyomo:
            raise Error("A nonlinear solver cannot see an oracle. polish needs constraints written in Pyomo.")
        if any(variable.value is None for variable in problem.variables):
            raise Error("There is no point to start from. Call refine(), or solve the model, first.")
        with switched(on=self._replaced, off=[self.block]):
            solution = solve_from_here(problem, solver, tolerance)
        if solution.objective is not None and problem.has_cost:
            self.block.cost.value = problem.sign * solution.objective - pyo.value(problem.linear)
        return solution

    def _current(self) -> Problem:
        if self.block.parent_block() is None:
            raise Error("This replacement was undone. Call replace_constraints again.")
        for other in self._problem.model.component_objects(pyo.Block, active=True):
            if other is not self.block and getattr(other, "stands_in", False):
                raise Error(
                    f"'{other.name}' replaces other constraints, which this replacement cannot check. "
                    "Undo both, and replace all the constraints in one call."
                )
        if self._problem.has_cost and self._objectives() != [self.block.objective]:
            raise Error("The objective has changed, but the set holds the old one. Undo, and replace again.")
        self._problem.update()
        return self._problem

    def _objectives(self) -> list[Any]:
        return list(self._problem.model.component_data_objects(pyo.Objective, active=True))

    def _load(self, point: Point) -> None:
        self._problem.load(point)
        if self._problem.has_cost:
            self.block.cost.value = float(point.cost)

    def _sample_levels(self) -> np.ndarray:
        """For each feasible sample, the least level whose set holds it."""
        X = self.feasible_samples
        return self.learned(np.c_[X, self._problem.measure(X)[1]] if self._problem.has_cost else X)

    def _good_samples(self, count: int, extent: np.ndarray) -> list[np.ndarray]:
        """The cheapest feasible samples that are not close to a cheaper one."""
        X = self.feasible_samples
        value, kept = self._problem.appeal(X)
        X = X[np.lexsort((value, ~is_feasible(kept)))]
        chosen: list[np.ndarray] = []
        while len(X) and len(chosen) < count:
            chosen.append(X[0])
            X = X[(np.abs(X - X[0]) > 0.15 * extent).any(axis=1)]
        return chosen
