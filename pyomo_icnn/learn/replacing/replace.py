"""Replacing some of a model's constraints by a learned convex set."""

import inspect
import os
from typing import Any

import numpy as np
from pyomo.core.base.block import BlockData

from ...errors import Error
from ..data import require_seed
from ..sets import LearnedSet, fit_set
from .gathering import gather_labels
from .labelling import Interrupted
from .learning import learn_set
from .oracle import Oracle
from .problem import TrueProblem
from .replacement import Replacement
from .sampling import require_samples

PLENTY = 1000  # samples, from which the set is trained on the labels themselves
# The arguments of fit_set that replace_constraints gives itself.
SET_HERE = {"X", "feasible", "violation", "weights", "groups", "objective", "lower", "upper"}


def replace_constraints(
    model: BlockData,
    constraints: Any,
    variables: Any,
    *,
    oracle: Oracle | None = None,
    cost: bool = False,
    over: Any = None,
    context: Any = None,
    max_labels: int | None = None,
    samples: int | None = None,
    start: Any = None,
    label_file: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    seed: int = 0,
    **training: Any,
) -> Replacement:
    """Learn the set that `constraints` allow for `variables`, and put it in their place.

    The nonlinear terms of the objective move into the set too, through their epigraph.

    Args:
        model: A concrete model.
        constraints: Constraints or Blocks, or a list of them. It may be empty if there is an oracle.
        variables: Vars with finite bounds. The constraints' other variables are solved for at each sample.
        oracle: A `Labeller`, or a function that one takes, to label points in place of the constraints.
        cost: The last value that the oracle returns is a cost, to be added to the objective.
        over: The Set that the variables and constraints repeat over. One set then serves every index, and
            the oracle takes one index's point. Without an oracle, plain repeats are found unasked.
        context: Params indexed by `over`, whose values follow the variables' in the oracle's point.
            By default they are the data in which the constraints differ.
        max_labels: The oracle is asked about at most so many points, `refine` included.
        samples: How many more points to spread over the set, where labels are cheap.
        start: A learned set, loaded or as a path, to go on from. No label is then asked for here.
        label_file: As for `Labeller`.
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
    if samples is not None:
        require_samples(samples)
    require_seed(seed)
    settings = {"n_jobs": n_jobs, "label_file": label_file}
    problem = TrueProblem(model, constraints, variables, oracle, cost, over, context, **settings)
    problem.allow(max_labels)
    earlier = None if start is None else _taken_in(problem, LearnedSet.load(start))
    if earlier is not None and earlier.labels is None:
        has_inputs = earlier.module.n_inputs == len(problem.names)
        if has_inputs and not (problem.has_cost or samples or training):
            return Replacement(problem, earlier, np.zeros(1), seed)
        training["start"] = earlier
    before, random = problem.values(), np.random.default_rng(seed)
    try:
        if problem.earlier is None or samples:
            gather_labels(problem, samples, random)
        learned, depths = learn_set(problem, (samples or 0) >= PLENTY, random, {"seed": seed} | training)
    except KeyboardInterrupt:
        raise Interrupted(problem.labeller) from None
    finally:
        problem.restore(before)
    return Replacement(problem, learned, depths, seed)


def _taken_in(problem: TrueProblem, earlier: LearnedSet) -> LearnedSet:
    """Give the problem the labels of an earlier set, once that is known to be of the same inputs."""
    n, k = len(problem.names), problem.context.shape[1]
    names = [name for name in earlier.input_names or () if name in problem.names]
    if len(names) == n and names != problem.names:
        raise Error(f"start takes the variables in the order {names}. List them so.")
    if earlier.labels is None:
        fits = earlier.module.n_inputs == n + problem.has_cost
        fits &= earlier.module.n_context == problem.set_context.shape[1]
    else:
        fits, problem.earlier = earlier.labels[0].shape[1] == n + k, earlier.labels
    if not fits:
        raise Error(
            f"start was not learned for {n} variables and {k} context values"
            f"{' with a cost' if problem.has_cost else ''}. Give the same as then, or leave start out."
        )
    return earlier
