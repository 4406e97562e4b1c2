"""From the master's mixture to true points.

At a vertex, no more subproblems mix points than there are joining rows. Those, and the others that lose
least by another point, are the *core*. A small MILP picks one point for each, and a local search on the
core then uses up the slack that whole points leave.
"""

import numpy as np
from scipy.sparse import csr_array, hstack

from ...backends import Limits, Program, Rows, minimize
from ...network import Affine, Array
from ..search.tables import places
from ..search.trust_region import improve
from .master import Master
from .pool import least_per_owner

CORE, CHOICES = 50, 6  # subproblems, and points for each
NODES, FAR_STEPS = 100, 24
WHOLE = 1 - 1e-7


def vertex_weights(master: Master) -> Array:
    """The mixture's weights, moved to a vertex: bundles leave many subproblems mixed where points tie."""
    weights, owners = master.weights(), master.pool.owners
    mixed = np.flatnonzero((weights > 0) & (weights < WHOLE))
    if len(np.unique(owners[mixed])) > len(master.parts.joining) + bool(master.tally):
        found = _choose(master, mixed, np.flatnonzero(weights >= WHOLE), weights[mixed])
        if found is not None:
            weights[mixed] = found[0]
    return weights


def mixture(master: Master, weights: Array) -> Array:
    """The weighted mean of each subproblem's points."""
    used, mean = np.flatnonzero(weights), np.zeros(master.parts.columns.shape)
    np.add.at(mean, master.pool.owners[used], weights[used, None] * master.pool.points[used])
    return mean


def mean_point(master: Master, weights: Array) -> Array:
    """The mixture as a point of the host."""
    return master.parts.scattered(mixture(master, weights), master.outside)


def regret_of_mean(master: Master, mean: Array) -> float:
    """By how much the networks' true values at the mean decisions raise the price of a mixture."""
    regret = 0.0
    for family in master.parts.families:
        own = family.span, slice(family.width)
        true = family.with_true_results(np.arange(len(family)), mean[own])
        regret += np.vdot(master.prices[own], true - mean[own])
    return float(regret)


def repair_mean(master: Master, weights: Array, box: tuple[Array, Array]) -> None:
    """Look for a better incumbent from the mixture's mean, by local search on the core.

    Where its integers are whole, a first search keeps them and may move far.
    """
    run, point = master.run, mean_point(master, weights)
    integer = run.problem.host.integer
    if integer.any() and (abs(point - point.round())[integer] < 1e-6).all() and not run.problem.has_jumps:
        held = np.where(integer, point.round(), box[0]), np.where(integer, point.round(), box[1])
        improve(run, point, held, exploring=FAR_STEPS)
    _polish(master, point, _core(master, weights)[0], box)


def _core(master: Master, weights: Array) -> tuple[Array, Array, Array]:
    """Which subproblems are in the core, each one's heaviest point, and the core's other promising points."""
    run, parts, pool = master.run, master.parts, master.pool
    heaviest, choice = least_per_owner(-weights, pool.owners, len(parts))
    regret = np.where(weights > 0, -1.0, master.values - master.best[pool.owners])
    # A subproblem is worth a place by its cheapest other point, per distance: near ones change nothing.
    distance = abs(pool.points - pool.points[choice[pool.owners]]).sum(axis=1)
    rate = np.divide(regret, distance, out=np.full(len(pool), np.inf), where=distance > 1e-3)
    in_core = heaviest > -WHOLE
    in_core[np.argsort(least_per_owner(rate, pool.owners, len(parts))[0], kind="stable")[:CORE]] = True
    points = np.flatnonzero(in_core[pool.owners] & (regret < run.primal_bound - master.value))
    points = points[np.lexsort((np.where(weights > 0, -np.inf, rate)[points], pool.owners[points]))]
    points = points[
        (places(pool.owners[points]) < max(CHOICES, CHOICES * CORE // in_core.sum())) | (weights[points] > 0)
    ]
    return in_core, choice, points


def round_mixture(master: Master, weights: Array, box: tuple[Array, Array]) -> None:
    """Look for a better incumbent among the points of the pool that are near the mixture."""
    parts, pool = master.parts, master.pool
    in_core, choice, points = _core(master, weights)
    if found := _choose(master, points, choice[~in_core]):
        picked = points[found[0] > 0.5]
        choice[pool.owners[picked]] = picked
        point = parts.scattered(pool.points[choice], found[1])
        master.run.update_incumbent(point)
        _polish(master, point, in_core, box)
    elif master.run.incumbent is None:
        repair_mean(master, weights, box)


def _polish(master: Master, point: Array, in_core: Array, box: tuple[Array, Array]) -> None:
    run, held = master.run, np.zeros(len(point) + 1, bool)
    if run.problem.has_jumps:  # tangents say nothing about trees
        return
    held[master.parts.columns[~in_core]] = True
    held = held[:-1] & ~run.problem.is_result
    improve(run, point, (np.where(held, point, box[0]), np.where(held, point, box[1])), exploring=0)


def _choose(
    master: Master, points: Array, fixed: Array, present: Array | None = None
) -> tuple[Array, Array] | None:
    """The best weights of some points beside fixed ones, and the outside columns.

    The weights are 0 or 1. Given their `present` values, they are a mixture in the same node instead.
    """
    run, parts, (lower, upper) = master.run, master.parts, master.run.box
    outside, count = np.flatnonzero(parts.outside), len(points)
    costs, entries = master.usage(points, np.arange(count), count)
    fixed_cost, fixed_entries = master.usage(fixed, np.zeros(len(fixed), int), 1)
    bias = parts.joining.body.bias + fixed_entries.toarray().ravel()
    body = Affine(hstack([entries, master.matrix[:, outside]], format="csr"), bias)
    owner = np.unique(master.pool.owners[points], return_inverse=True)[1]
    one_each = csr_array((np.ones(count), (owner, np.arange(count))))
    rows = [
        Rows(body, parts.joining.lower, parts.joining.upper),
        Rows.between(1, Affine(one_each, np.zeros(owner.max() + 1)), 1),
    ]
    if present is not None:
        counts = master.counts(points)[None]
        rows.append(Rows.between(0, Affine.dense(counts, -counts @ present), 0))
        lower = upper = parts.scattered(np.zeros(parts.columns.shape), master.outside)
    integer = np.append(np.ones(count, bool), run.problem.host.integer[outside]) & (present is None)
    program = Program(
        Rows.stack(rows),
        np.append(np.zeros(count), lower[outside]),
        np.append(np.ones(count), upper[outside]),
        integer,
    )
    objective = Affine.dense(
        np.append(costs, run.problem.cost[outside])[None], fixed_cost + run.problem.offset
    )
    limits = Limits(run.deadline, run.limits.rel_gap / 4, nodes=NODES)
    lean = {f"mip_heuristic_run_{name}": False for name in ("rins", "rens", "root_reduced_cost")}
    found = minimize(
        program, objective, limits, is_scaled=True, **run.options(mip_allow_restart=False, **lean)
    ).point
    return None if found is None else (found[:count], found[count:])
