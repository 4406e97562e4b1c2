"""Questions about a learned set, `g(x) <= level` within a box."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike

from ..arguments import numbers
from ..blocks import FeasibleSetBlock, NetworkBlock
from ..blocks.interior import nones
from ..blocks.set_block import resolve_level
from ..errors import Error
from ..network import Array, margin
from ..onnx_io import load
from .nearest import Nearest, Search
from .query import TOLERANCE, Budget, bare, box, brief, dot, inequalities, model_on
from .verification import Range, extremes

MAX_ROUNDS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Inclusion:
    """`status` is "inside" (proved, to 1e-6), "outside" (with a checked `witness`) or "unknown"."""

    status: str
    witness: Array | None = None

    def __repr__(self) -> str:
        if self.witness is not None:
            return f"outside: {brief(self.witness)} is in the set, but not in the other"
        return "inside: proved" if self.status == "inside" else "unknown: neither proved nor refuted"


def _set_model(network: Any, lower: Any, upper: Any, level: Any, feasible_class: int | None) -> Any:
    net = load(network)
    m = model_on(*box(net, lower, upper, finite=False))
    m.set = FeasibleSetBlock(network=net, inputs=m.x, level=level, feasible_class=feasible_class)
    return m


def bounding_box(
    network: Any,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    level: Any = None,
    feasible_class: int | None = None,
    seed: int = 0,
) -> Range:
    """The range of each input over the set. If the set is empty, `lower` is above `upper`."""
    budget, m = Budget(timelimit, seed), _set_model(network, lower, upper, level, feasible_class)
    return extremes(m, list(m.x.values()), budget)


def project(
    network: Any,
    x: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    norm: float = 2,
    level: Any = None,
    feasible_class: int | None = None,
    seed: int = 0,
) -> Nearest:
    """The point of the set that is nearest to `x`, in the 1-, 2- or ∞-norm."""
    if norm not in (1, 2, np.inf):
        raise Error(f"norm must be 1, 2 or inf, not {norm!r}.")
    budget, m = Budget(timelimit, seed), _set_model(network, lower, upper, level, feasible_class)
    net, centre = m.set.network, numbers(x, (len(m.x),), "x")
    ends = np.clip(box(net, lower, upper, finite=False), *net.domain)
    search = Search(centre, ends[0], ends[1], np.inf if norm == 2 else norm, np.ones(len(centre)), budget)
    point, radius, _ = search.nearest([bare(m.set.embedding.network)], pyo.value(m.set.sublevel.upper))
    if point is None:
        return Nearest(None, None, np.inf, radius)
    if norm == 2 and radius > 0:
        point, radius = _euclidean(m, centre, point, radius, budget)
    distance = float(np.linalg.norm(point - centre, norm))
    return Nearest(point, net(point)[0], distance, min(radius, distance))


def _euclidean(m: Any, centre: Array, best: Array, radius: float, budget: Budget) -> tuple[Array, float]:
    """Minimise a sum of squares, each of which is replaced by more and more of its tangents."""
    unit, point = float(np.linalg.norm(best - centre)), best
    m.square = pyo.Var(m.x.index_set(), bounds=(0, None))
    for _ in range(MAX_ROUNDS):
        for i, at in enumerate(((point - centre) / unit).tolist()):
            m.rows.add(m.square[i] >= 2 * at * (m.x[i] - centre[i]) / unit - at**2)
        run, found = budget.minimize(m, sum(m.square.values()))
        radius = max(radius, unit * np.sqrt(max(run.bound, 0.0)))
        if found is None:
            break
        point, best = found, min(best, found, key=lambda y: float(np.linalg.norm(y - centre)))
        if np.linalg.norm(best - centre) <= radius * (1 + 10 * TOLERANCE):
            break
    return best, radius


def _inclusion(m: Any, excesses: list[Any], budget: Budget) -> Inclusion:
    """Whether each of these expressions is at most 0 all over the set."""
    proved = True
    for done, excess in enumerate(excesses):
        limits: dict[str, Any] = {"cutoff": -TOLERANCE, "target": -10 * TOLERANCE, "rel_gap": 0.0}
        run, x = budget.minimize(m, -excess, share=len(excesses) - done, **limits)
        if run.status == "unbounded":
            m.rows.add(excess <= 1)
            run, x = budget.minimize(m, -excess, **limits)
        if x is not None and run.value < -TOLERANCE:
            return Inclusion("outside", x)
        proved &= run.bound >= -2 * TOLERANCE
    return Inclusion("inside" if proved else "unknown")


def inside_polytope(
    network: Any,
    A: ArrayLike,
    b: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    level: Any = None,
    feasible_class: int | None = None,
    seed: int = 0,
) -> Inclusion:
    """Does every point of the set meet `A @ x <= b`?"""
    budget, m = Budget(timelimit, seed), _set_model(network, lower, upper, level, feasible_class)
    matrix, sides = inequalities(A, b, len(m.x), "inputs")
    return _inclusion(
        m, [dot(row, m.x) - side for row, side in zip(matrix, sides.tolist(), strict=True)], budget
    )


def inside_set(
    network: Any,
    other: Any,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    level: Any = None,
    feasible_class: int | None = None,
    other_level: Any = None,
    other_class: int | None = None,
    seed: int = 0,
) -> Inclusion:
    """Does every point of the set lie in the set of another network, and in that one's saved box?"""
    budget, m = Budget(timelimit, seed), _set_model(network, lower, upper, level, feasible_class)
    outer = load(other)
    if outer.n_inputs != len(m.x):
        raise Error(f"The sets have {len(m.x)} and {outer.n_inputs} inputs.")
    hull = extremes(m, list(m.x.values()), budget)
    if (hull.lower > hull.upper).any():
        return Inclusion("inside")
    ends = np.clip(
        [hull.lower - TOLERANCE, hull.upper + TOLERANCE], *box(m.set.network, lower, upper, finite=False)
    )
    for variable, low, high in zip(m.x.values(), *map(nones, ends), strict=True):
        variable.bounds = low, high
    m.other = NetworkBlock(network=bare(margin(outer, other_class)), inputs=m.x, relation="<=")
    excesses = []  # the hard one comes last, to get all the time that the others leave
    if outer.metadata.lower is not None:
        for variable, low, high in zip(m.x.values(), *outer.domain, strict=True):
            excesses += [float(low) - variable, variable - float(high)]
    return _inclusion(m, [*excesses, m.other.outputs[0] - resolve_level(other_level, outer)], budget)
