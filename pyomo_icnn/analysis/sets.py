"""Questions about a learned set, `g(x) <= level` within a box."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike

from ..arguments import order_by_name
from ..backends import Status
from ..blocks.set_block import resolve_level
from ..errors import Error
from ..network import Affine, Array, Builder, Network, Sides, is_convex_use, margin
from .neighbourhood import Nearest, Neighbourhood
from .query import (
    TOLERANCE,
    Budget,
    Query,
    bare,
    box,
    brief,
    continuous,
    inequalities,
    input_name,
    only_bounds,
    per_input,
)
from .scales import Coordinates, spread
from .verification import Range, extremes
from .vertices import search_vertices

MAX_ROUNDS = 100  # of tangents, in a Euclidean projection


@dataclass(frozen=True, eq=False, repr=False)
class Inclusion:
    """Whether one set lies in another.

    Attributes:
        status: "inside" (proved, to 1e-6 of the set's scale), "outside" or "unknown".
        witness: If outside, a point of the set that is not in the other, checked by a forward pass.
    """

    status: str
    witness: Array | None = None

    def __repr__(self) -> str:
        if self.witness is not None:
            return f"outside: {brief(self.witness)} is in the set, but not in the other"
        return "inside: proved" if self.status == "inside" else "unknown: neither proved nor refuted"


def _excess(net: Network, level: Any, feasible_class: int | None) -> Network:
    """g - level."""
    g = margin(net, feasible_class)
    return bare(g, g.output.shifted(-float(pyo.value(resolve_level(level, net)))))


def _set_of(
    net: Network, lower: Any, upper: Any, level: Any, feasible_class: Any
) -> tuple[Network, Array, Array]:
    """g - level, and the part of the given box that is in the saved one."""
    excess, (low, high) = _excess(net, level, feasible_class), box(net, lower, upper, finite=False)
    shared = np.maximum(low, net.domain[0]), np.minimum(high, net.domain[1])
    if (shared[0] > shared[1]).any():  # the set is empty
        return excess.with_output(Affine.constant([1.0])), low, high
    return excess, *shared


def _add_function(query: Query, function: Network, relation: str, at_most: float = np.inf) -> Affine:
    """Add a function of the inputs, in units of how much it varies around the set."""
    coordinates = query.coordinates
    unbounded = np.isinf(coordinates.upper - coordinates.lower) & (function.input_weights > 0)
    if unbounded.any() and not is_convex_use(function, Sides.of(relation, 1)):
        raise Error(
            f"Input {input_name(function, unbounded)} needs finite values in lower and upper, "
            "as this question is not proved convex."
        )
    restated = coordinates.network(function, 0.0, spread(function, *coordinates.core))
    return query.add_network(restated, relation, at_most)


def _set_query(excess: Network, coordinates: Coordinates) -> Query:
    query = Query(coordinates)
    _add_function(query, excess, ">=", at_most=0.0)
    return query


def _hull(excess: Network, coordinates: Coordinates, budget: Budget) -> Range:
    query, unit = _set_query(excess, coordinates), np.where(coordinates.scale > 0, coordinates.scale, 1.0)
    return extremes(query, query.t, coordinates.centre, unit, budget)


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
    """Find the range of each input over a set.

    Args:
        network, level, feasible_class: The set, as for `FeasibleSetBlock`.
        lower, upper: A box that cuts the set, as the one saved with the network does. One number stands
            for all inputs, and labels are matched to their names.
        timelimit: Seconds. If they run out, the result holds proved bounds.
        seed: For the solver.

    Returns:
        A `Range` with an entry for each input. If the set is empty, `lower` is above `upper`.

    Raises:
        Error: An argument does not fit the network, or a set that is not convex has no finite box.
    """
    budget = Budget(timelimit, seed)
    excess, low, high = _set_of(continuous(network, "bounding_box"), lower, upper, level, feasible_class)
    return _hull(excess, Coordinates.around_kinks(excess, low, high), budget)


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
    """Find the point of a set that is nearest to `x`.

    Args:
        network, level, feasible_class: The set, as for `FeasibleSetBlock`.
        x: A point. Labels are matched to the inputs' names, here and in the box.
        lower, upper: A box that cuts the set, as the one saved with the network does.
        timelimit: Seconds.
        norm: 1, 2 or infinity.
        seed: For the solver.

    Returns:
        A `Nearest`.

    Raises:
        Error: An argument does not fit the network.
    """
    if norm not in (1, 2, np.inf):
        raise Error(f"norm must be 1, 2 or inf, not {norm!r}.")
    budget, net = Budget(timelimit, seed), continuous(network, "project")
    excess, low, high = _set_of(net, lower, upper, level, feasible_class)
    start, linear_norm = per_input(net, x, "x"), np.inf if norm == 2 else norm
    around = Neighbourhood.of(excess, start, only_bounds(low, high), linear_norm, np.ones(len(start)), budget)
    point, radius, _ = around.nearest([excess])
    around = replace(around, norm=norm)
    if norm == 2 and point is not None and radius > 0:
        point, radius = _euclidean(around, excess, point, radius)
    return around.result(net, point, point, radius)


def _euclidean(around: Neighbourhood, excess: Network, best: Array, radius: float) -> tuple[Array, float]:
    """Improve on a point and a radius of the ∞-norm, in the 2-norm.

    With d = (y - x) / |best - x|, this minimises Σ s. Each s >= d² is replaced by more and more of its
    tangents s >= 2 a d - a², at and beside the values a that d has taken.
    """
    unit, point, near = around.distance(best), best, 0.2
    query = around.query(excess, *around.ball(unit * (1 + TOLERANCE)))
    d = query.coordinates.inputs.shifted(-around.x).scaled(1 / unit)
    squares = query.add_columns(np.zeros(len(best)))
    for _ in range(MAX_ROUNDS):
        step = (point - around.x) / unit
        for a in (step, step + near, step - near):
            query.add_rows(-(a**2), squares - d.scaled(2 * a), np.inf)
        answer, found = query.minimize(squares.mapped(np.ones((1, len(best)))), around.budget)
        radius = max(radius, unit * np.sqrt(np.clip(answer.bound, 0, 1)))
        if found is None:
            break
        near = np.linalg.norm(found - point, np.inf) / unit / 4
        point, best = found, min(best, found, key=around.distance)
        if around.distance(best) <= radius * (1 + 10 * TOLERANCE):
            break
    return best, radius


def _inclusion(query: Query, excesses: Affine, budget: Budget) -> Inclusion:
    """Whether each of these quantities, which vary by about 1, is at most 0 all over the set."""
    limits: dict[str, Any] = {"cutoff": -TOLERANCE / 2, "target": -10 * TOLERANCE, "rel_gap": 0.0}
    proved = True
    for index in range(len(excesses)):
        excess = excesses[np.array([index])]
        answer, x = query.minimize(-excess, budget, share=len(excesses) - index, **limits)
        if answer.status == Status.UNBOUNDED:  # then min(excess, 1) has a maximum
            capped = query.add_columns(np.array([-np.inf]), 1.0)
            query.add_rows(0.0, excess - capped, np.inf)
            answer, x = query.minimize(-capped, budget, **limits)
        if x is not None and answer.value < -TOLERANCE / 2:
            return Inclusion("outside", x)
        proved &= answer.status != Status.UNBOUNDED and answer.bound >= -TOLERANCE
    return Inclusion("inside" if proved else "unknown")


def _row_excesses(coordinates: Coordinates, A: Array, b: Array) -> Affine:
    """A x - b as a function of t, with each row in units of how much it varies."""
    rounding = 1e-8 * (abs(A) @ abs(coordinates.centre) + abs(b))
    unit = np.maximum(abs(A * coordinates.scale).max(axis=1), rounding)
    return coordinates.inputs.mapped(A).shifted(-b).scaled(1 / np.where(unit > 0, unit, 1.0))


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
    """Decide whether every point of a set meets `A @ x <= b`.

    Args:
        network, level, feasible_class: The set, as for `FeasibleSetBlock`.
        A, b: The polytope. Labelled columns are matched to the inputs' names, as are labels in the box.
        lower, upper: A box that cuts the set, as the one saved with the network does.
        timelimit: Seconds.
        seed: For the solver.

    Returns:
        An `Inclusion`.

    Raises:
        Error: An argument does not fit the network, or a set that is not convex has no finite box.
    """
    budget, net = Budget(timelimit, seed), continuous(network, "inside_polytope")
    excess, low, high = _set_of(net, lower, upper, level, feasible_class)
    matrix, sides = inequalities(A, b, net.n_inputs, "inputs", net.metadata.input_names)
    coordinates = Coordinates.around_kinks(excess, low, high)
    return _inclusion(_set_query(excess, coordinates), _row_excesses(coordinates, matrix, sides), budget)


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
    """Decide whether every point of a set lies in the set of another network, and in that one's saved box.

    Args:
        network, level, feasible_class: The set, as for `FeasibleSetBlock`.
        other, other_level, other_class: The other set. If both networks name their inputs, these are
            matched by name.
        lower, upper: A box that cuts the first set, as the one saved with its network does.
        timelimit: Seconds.
        seed: For the solver.

    Returns:
        An `Inclusion`.

    Raises:
        Error: The networks' inputs differ, or the first set is unbounded and the question is not convex.
    """
    budget = Budget(timelimit, seed)
    net, outer = continuous(network, "inside_set"), continuous(other, "inside_set")
    excess, low, high = _set_of(net, lower, upper, level, feasible_class)
    if outer.n_inputs != net.n_inputs:
        raise Error(f"The sets have {net.n_inputs} and {outer.n_inputs} inputs.")
    order = order_by_name(net.metadata.input_names or (), outer.metadata.input_names, "the first set")
    to_outer = np.eye(net.n_inputs)[slice(None) if order is None else order]
    builder = Builder(net.n_inputs)
    outer_excess = builder.embed(_excess(outer, other_level, other_class), builder.inputs.mapped(to_outer))

    coordinates = Coordinates.around_kinks(excess, low, high)
    hull = _hull(excess, coordinates, budget)
    if (hull.lower > hull.upper + TOLERANCE * coordinates.scale).any():
        return Inclusion("inside")
    padding = 10 * TOLERANCE * coordinates.scale
    low, high = np.clip([hull.lower - padding, hull.upper + padding], low, high)
    is_bounded = np.isfinite(high - low).all()
    coordinates = Coordinates.of_box(low, high) if is_bounded else replace(coordinates, lower=low, upper=high)
    query = _set_query(excess, coordinates)

    faces, ends = np.vstack([-to_outer, to_outer]), np.append(-outer.domain[0], outer.domain[1])
    beyond_box = _row_excesses(coordinates, faces[np.isfinite(ends)], ends[np.isfinite(ends)])
    beyond_box = beyond_box[beyond_box.interval(*coordinates.bounds)[1] > TOLERANCE / 2]
    outer_function = builder.finish(outer_excess)
    if is_bounded and (found := _by_vertices(excess, outer_function, coordinates, hull, budget)):
        return found if found.status == "outside" else _inclusion(query, beyond_box, budget)
    beyond_level = _add_function(query, outer_function, "<=")
    return _inclusion(query, Affine.stack([beyond_box, beyond_level]), budget)  # the hard one gets the rest


def _by_vertices(
    inner: Network, outer: Network, coordinates: Coordinates, hull: Range, budget: Budget
) -> Inclusion | None:
    """The answer for two convex functions of few inputs, if their vertices give it."""
    centre = coordinates.restate(np.mean([hull.least_at, hull.most_at], axis=(0, 1)))
    if not np.isfinite(centre).all():
        return None
    restated = [coordinates.network(g, 0.0, spread(g, *coordinates.core)) for g in (inner, outer)]
    is_inside, witness = search_vertices(restated[0], restated[1], centre, coordinates.scale > 0, budget)
    if witness is not None:
        return Inclusion("outside", coordinates.point(witness))
    return Inclusion("inside") if is_inside else None
