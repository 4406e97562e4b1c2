"""Training data: each problem's recourse values on a grid of decisions and scenarios."""

import hashlib
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ...arguments import require_counts
from ...backends import minimize
from ...errors import Error
from ...files import write_file
from ...learn import Labeller
from ...network import Affine, Array
from ...progress import progress
from ..adversary.recourse import best_point
from ..methods.master import MasterProblem
from ..problem import Problem
from ..programs import OPTIONS, milp_limits

GROUP = 16  # problems between checkpoints
DRAWS = 20  # of a random decision, before the nearest feasible one is taken


@dataclass(frozen=True, eq=False)
class CostGrid:
    """`costs[d, s]` is the minimised cost of decision d in scenario s, infinite without a recourse."""

    problem: Problem
    decisions: Array
    scenarios: Array
    costs: Array


def collect(
    problems: Sequence[Problem],
    *,
    decisions: int = 8,
    scenarios: int = 16,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    seed: int = 0,
) -> list[CostGrid]:
    """Solve the recourse of each problem for every pair of some random decisions and scenarios.

    Args:
        problems: A list of problems, each with bounds on its first stage.
        decisions, scenarios: How many of each to draw for a problem.
        n_jobs: joblib's number of workers. The samples do not depend on it.
        checkpoint: An .npz file that keeps the costs, so that a later call goes on where this one stopped.
        seed: Decides the draws.

    Returns:
        A grid of costs per problem, for `fit_value_network`.

    Raises:
        Error: If a problem has no feasible decision, a recourse solve fails, or `checkpoint` is another file.
    """
    require_counts(decisions=decisions, scenarios=scenarios)
    if not isinstance(problems, Sequence) or not all(isinstance(problem, Problem) for problem in problems):
        raise Error("collect takes a list of robust.Problem. Put a single problem in a list.")
    known, samples = _read(checkpoint), []
    for start in progress(range(0, len(problems), GROUP), "Collecting"):
        grids = [
            _grid(problem, decisions, scenarios, np.random.default_rng([seed, number]))
            for number, problem in enumerate(problems[start : start + GROUP], start)
        ]
        keys = [_fingerprint(*grid) for grid in grids]
        if missing := [index for index, key in enumerate(keys) if key not in known]:
            labeller = Labeller(partial(_costs, grids), n_jobs=n_jobs)
            labels = labeller(np.array(missing)[:, None])
            if labeller.last_failure:
                raise Error(f"A recourse solve failed: {labeller.last_failure}. Check recourse_solver.")
            known |= {keys[index]: row for index, row in zip(missing, labels, strict=True)}
            _write(checkpoint, known)
        samples += [
            CostGrid(*grid, known[key].reshape(decisions, -1)) for grid, key in zip(grids, keys, strict=True)
        ]
    return samples


def _grid(
    problem: Problem, decisions: int, scenarios: int, random: np.random.Generator
) -> tuple[Problem, Array, Array]:
    chosen = np.array([_decision(problem, random) for _ in range(decisions)])
    return problem, chosen, problem.polyhedron.sample(scenarios, random)


def _decision(problem: Problem, random: np.random.Generator) -> Array:
    """A point of the bounds, each entry near a common random level, that meets the first stage's rows."""
    n, program = problem.n_first, problem.program
    lower, upper, integer = program.lower[:n], program.upper[:n], program.integer[:n]
    if not np.isfinite(upper - lower).all():
        raise Error("Decisions are drawn between their bounds. Give every first-stage variable both.")
    for _ in range(DRAWS):
        level = random.uniform(0.01, 0.99)
        point = lower + (upper - lower) * random.beta(2 * level, 2 - 2 * level, n)
        point = np.where(integer, np.floor(point + random.random(n)), point)
        if problem.scaled.admits(problem.completed(point)):
            return point
    master = MasterProblem(problem)
    master.add([problem.nominal])
    towards = Affine.dense(((lower + upper - 2 * point) / problem.scaled.scale[:n])[None], np.zeros(1))
    if (found := minimize(master.program, towards, milp_limits(0.1, 1), **OPTIONS).point) is None:
        raise Error("A problem has no feasible decision, so there is nothing to learn. Leave it out.")
    return master.decision(found)


def _costs(grids: list[tuple[Problem, Array, Array]], index: Array) -> Array:
    problem, decisions, scenarios = grids[int(index[0])]
    costs = np.full((len(decisions), len(scenarios)), np.inf)
    for d, s in np.ndindex(costs.shape):
        if (point := best_point(problem, decisions[d], scenarios[s])) is not None:
            costs[d, s] = problem.cost.given(point)[0] @ np.append(scenarios[s], 1)
    return costs


def _fingerprint(problem: Problem, decisions: Array, scenarios: Array) -> str:
    program, digest = problem.program, hashlib.sha256()
    matrix = program.rows.body.weight
    arrays = [decisions, scenarios, program.lower, program.upper, program.integer, program.rows.body.bias]
    arrays += [program.rows.lower, program.rows.upper, matrix.data, matrix.indices, matrix.indptr]
    arrays += [
        part
        for rows in (problem.rows.divided(problem.rows.row_max(abs(problem.rows.data))), problem.cost)
        for part in (rows.row, rows.column, rows.param, rows.data)
    ]
    for array in arrays:
        digest.update(np.asarray(array, float).tobytes())
    return digest.hexdigest()


def _read(path: str | os.PathLike[str] | None) -> dict[str, Array]:
    if path is None or not Path(path).expanduser().exists():
        return {}
    try:
        with np.load(Path(path).expanduser(), allow_pickle=False) as file:
            return dict(
                zip(file["fingerprints"].tolist(), np.split(file["costs"], file["ends"]), strict=False)
            )
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile):
        raise Error(f"'{path}' is not a checkpoint of collect. Name another file.") from None


def _write(path: str | os.PathLike[str] | None, known: dict[str, Array]) -> None:
    if path is not None:
        file, costs = io.BytesIO(), list(known.values())
        np.savez(
            file, fingerprints=list(known), costs=np.concatenate(costs), ends=np.cumsum([*map(len, costs)])
        )
        write_file(path, file.getvalue())
