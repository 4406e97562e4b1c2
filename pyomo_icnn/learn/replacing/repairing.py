"""From any `FeasibleSetBlock` to a solution that the oracle accepts."""

import os
from typing import Any, cast

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.block import BlockData
from pyomo.core.base.var import VarData

from ...arguments import require_sizes
from ...blocks import FeasibleSetBlock
from ...blocks.expressions import Linear, Node, free_variables
from ...blocks.inputs import box_of, values_of
from ...blocks.set_block import FeasibleSetBlockData
from ...errors import Error
from ..data import require_seed
from ..expressions import Expressions
from ..solving import ModelSolver, SolverChoice, switched
from .box import Box
from .checking import CheckedProblem
from .correction import correct_levels, load_blocks
from .gathering import require_answers
from .host import host_of
from .labelling import Interrupted, Labeller, labeller_of
from .objective import SplitObjective
from .oracle import Oracle
from .premises import first_use
from .results import Solution
from .search import Search
from .selection import enclosing_blocks

ROUNDS, RADIUS = 12, 0.03  # of the search from a solution that was accepted
STARTS_WITHOUT, ROUNDS_WITHOUT = 3, 40  # where none was


def repair(
    model: BlockData,
    block: Any,
    oracle: Oracle,
    *,
    max_labels: int | None = None,
    gap: float = 1e-3,
    solver: SolverChoice = "icnn",
    label_file: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    seed: int = 0,
) -> Solution:
    """Solve, check and correct until the oracle accepts the solution at every copy of a block.

    A first solution that is accepted is returned as it is. Otherwise each rejected copy's level is lowered,
    and the search of `Replacement.refine` wins back what that cost too much. The oracle then has the last
    word: the result lies in the set's box, but may lie outside the set. The block is not changed.
    Imported suffixes, such as duals, are cleared.

    Args:
        model: A concrete model.
        block: A `FeasibleSetBlock` of the model, indexed or not, or one copy of it.
        oracle: A `Labeller`, or a function that one takes. A point is one copy's inputs, then its context.
        max_labels: The oracle is asked about at most so many points.
        gap: The search ends when less than this share of the objective is left to gain.
        solver: A Pyomo solver, or its name.
        label_file, n_jobs: As for `Labeller`.
        seed: For the points of the search.

    Returns:
        The best point that the oracle accepted, which the model then holds, or the verdict that none was.

    Raises:
        OracleDied: If the oracle fails on points that it answered before.
        Interrupted: On Ctrl-C. Like the above, it keeps the labels.
        Error: If the model or an argument is unusable, or the oracle fails on every point.
    """
    require_sizes(gap=gap)
    require_seed(seed)
    found = ModelSolver(solver)
    problem = BlockProblem(model, block, labeller_of(oracle, n_jobs, label_file))
    found.require_understood(model, "repair")
    problem.allow(max_labels)
    before, best, rounds = problem.values(), None, 0
    try:
        best, rounds = correct_levels(problem, problem.blocks, found)
        if len(problem.labeller):
            require_answers(problem.labeller, problem.labeller.violations)
        if not (best and best.feasible and (rounds == 1 or not problem.labeller.signed)):
            problem.bound_box()
            with switched(off=[*problem.blocks, *([] if problem.objective is None else [problem.objective])]):
                search = Search(host_of(problem, found, "repair"), gap, np.random.default_rng(seed))
                if problem.incumbents:
                    search.run(problem.incumbents, 0, ROUNDS, RADIUS)
                else:
                    search.run([], STARTS_WITHOUT, ROUNDS_WITHOUT)
            points = [point for point in (search.best, best) if point]
            best = min(points, key=lambda point: point.value if point.feasible else np.inf, default=None)
            rounds += search.rounds
        if best and best.feasible:
            problem.restore(best.values)
            load_blocks(problem.blocks)
            before = problem.values()
    except KeyboardInterrupt:
        raise Interrupted(problem.labeller) from None
    finally:
        problem.restore(before)
        for suffix in model.component_objects(pyo.Suffix):  # duals of a passing solve would mislead
            if suffix.direction == pyo.Suffix.IMPORT:
                suffix.clear_all_values()
    return problem.solution(best, problem.sign, rounds)


class BlockProblem(CheckedProblem):
    """The problem of `repair`: the model, with the oracle in the place of a block's copies."""

    def __init__(self, model: BlockData, block: Any, labeller: Labeller) -> None:
        super().__init__(model)
        self.blocks, self.labeller = _copies_of(block, model), labeller
        objective = SplitObjective.of(model, ComponentSet())
        self.objective, self.sign = objective.component, objective.sign
        with switched(off=self.blocks):
            if use := first_use(model, ComponentSet(copy.epigraph for copy in self.blocks)):
                raise Error(f"'{use[1].name}' uses '{use[0].name}', which no oracle gives. Deactivate it.")

        contexts = [_flat(copy.plan.context) for copy in self.blocks]
        if len({(len(copy.inputs), len(c)) for copy, c in zip(self.blocks, contexts, strict=True)}) > 1:
            raise Error(f"The copies of '{block.name}' differ in size. Repair one kind at a time.")
        self.inputs, self.context = [item for copy in self.blocks for item in copy.inputs], np.array(contexts)
        self.places = np.arange(len(self.inputs)).reshape(len(self.blocks), -1)
        lower, upper = (end[self.places] for end in box_of(self.inputs, may_unfix=False))
        low, high = np.swapaxes([copy.network.domain for copy in self.blocks], 0, 1)
        integer = np.array([isinstance(x, VarData) and x.is_integer() for x in self.inputs])[self.places]
        ends = np.maximum(lower, low).min(axis=0), np.minimum(upper, high).max(axis=0)
        self.box = Box(*ends, np.asarray(integer.all(axis=0))).part(*ends)

        # Curved terms of the objective that each lie in one copy's inputs leave a linear host.
        self._costs = _costs_by_copy(objective.cost, self.blocks)
        self.linear = objective.linear if self._costs else objective.linear + objective.cost

    def known_cost(self, X: np.ndarray, copies: np.ndarray) -> np.ndarray:
        costs = np.zeros(len(X))
        for copy, cost in enumerate(self._costs):
            costs[copies == copy] = cost(X[copies == copy])[:, 0]
        return costs

    def bound_box(self) -> None:
        """Give an input without bounds a range around the values that it was asked about at."""
        box = self.box
        X = self.labeller.X.reshape(-1, len(box.lower) + self.context.shape[1])[:, : len(box.lower)]
        if np.isinf(box.width).any() and not len(X):
            raise Error(
                "The model has no solution, and the block's inputs no bounds to search in. Give some."
            )
        if len(X):
            reach = np.where(X.any(axis=0), 2 * np.maximum(np.ptp(X, axis=0), abs(X).max(axis=0)), 1)
            lower = np.where(np.isinf(box.lower), X.min(axis=0) - reach, box.lower)
            self.box = box.part(lower, np.where(np.isinf(box.upper), X.max(axis=0) + reach, box.upper))


def _copies_of(block: Any, model: BlockData) -> list[FeasibleSetBlockData]:
    """The active copies, which must be in force in the model."""
    if not isinstance(block, FeasibleSetBlock | FeasibleSetBlockData):
        raise Error(f"block must be a FeasibleSetBlock, not a {type(block).__name__}.")
    if block.model() is not model.model():
        raise Error(f"'{block.name}' belongs to another model. Use this model's own.")
    copies = [block] if isinstance(block, FeasibleSetBlockData) else list(block.values())
    copies = [copy for copy in copies if copy.active and copy.is_binding()]
    if not copies or not all(owner.active for owner in enclosing_blocks(copies[0], model)):
        raise Error(f"'{block.name}' is deactivated, so there is nothing to repair. Activate it.")
    for owner in enclosing_blocks(copies[0], model):
        if owner.ctype is not pyo.Block:
            raise Error(f"'{block.name}' holds only where '{owner.name}' does, which repair cannot follow.")
        if getattr(owner, "stands_in", False):
            raise Error(f"'{block.name}' was made by replace_constraints. Call refine() on its result.")
    return copies


def _costs_by_copy(cost: Node, blocks: list[FeasibleSetBlockData]) -> list[Expressions]:
    """A cost as one function of each copy's inputs, or none if it is not such a sum."""
    terms = Linear(cost)
    parts: list[Any] = [terms.constant, *[0] * (len(blocks) - 1)]
    inputs = [{id(item) for item in copy.inputs} for copy in blocks]
    for weight, node in (*terms.nonlinear, *zip(terms.coefficients, terms.variables, strict=True)):
        used = {id(variable) for variable in free_variables([node])}
        if (copy := next((i for i, own in enumerate(inputs) if used <= own), None)) is None:
            return []
        parts[copy] = parts[copy] + weight * node
    pairs = zip(parts, blocks, strict=True)
    return (
        [Expressions([part], cast(list[VarData], copy.inputs)) for part, copy in pairs]
        if terms.nonlinear
        else []
    )


def _flat(context: Any) -> np.ndarray:
    """A block's context as numbers, part after part."""
    parts = [] if context is None else list(context.values()) if isinstance(context, dict) else [context]
    if any(isinstance(part, str) for part in parts):
        raise Error("The block's context holds text, but an oracle takes numbers. Encode it as numbers.")
    return values_of([item for part in parts for item in part])
