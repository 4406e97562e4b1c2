"""The nearest input at which a network decides otherwise: adversarial examples and counterfactuals."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike
from pyomo.core.expr.relational_expr import RelationalExpression

from ..arguments import categories_of, columns_of, numbers
from ..backends import Program, Rows
from ..blocks.inputs import bounds_of
from ..errors import Error
from ..network import Affine, Array, Network, before_head, largest_logit, margin
from ..network.jumps import clear_of_thresholds
from ..onnx_io import load
from ..solver import Compiler
from .neighbourhood import GAP, Nearest, Neighbourhood
from .query import TOLERANCE, Budget, bare, box, only_bounds, per_input
from .scales import rounding_error, spread

MARGIN = 1e-6  # of the change that is asked for: by how much a point passes its goal, beyond rounding
CLASS_LEAD = 1e-5  # in logits, which have no unit: by how much a target class wins
EXACT = 1e-9  # of a goal's variation: a point that is this near its boundary is on it


@dataclass(frozen=True, eq=False)
class Goal:
    """`function(x) <= 0`, or for a class, which must win and not tie, `function(x) < 0`.

    Attributes:
        logits: Those of the network that it depends on.
        room: The most by which it can be passed, if it lies between two limits.
        lead: By how much to pass it if that is more than is needed, yet adds under 0.2% to the distance.
    """

    function: Network
    logits: Array
    is_class: bool
    room: float = np.inf
    lead: float = 0.0

    def __call__(self, x: Array) -> float:
        return self.function(x[None]).item()


def adversarial_example(
    network: Any,
    x: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    norm: float = np.inf,
    change: float | None = None,
    output: int = 0,
    seed: int = 0,
) -> Nearest:
    """Find the nearest input with another class than `x`, or with an output moved by at least `change`.

    Args:
        network: Anything that `load` takes. With one logit, the class is its sign.
        x: The input to start from. Labels are matched to the inputs' names, here and in the box.
        lower, upper: The box to search, which may be infinite. By default, the one saved with the network.
        timelimit: Seconds.
        norm: 1 or infinity.
        change: Ask for an output to move by this much, up or down, and not for another class.
        output: The index of that output.
        seed: For the solver.

    Returns:
        A `Nearest`, whose `radius` is the certified robustness radius.

    Raises:
        Error: An argument does not fit the network, or `change` is asked of a Softmax of many classes.
    """
    budget, net = Budget(timelimit, seed), load(network)
    _require_norm(norm, (1, np.inf))
    start, allowed = per_input(net, x, "x"), only_bounds(*box(net, lower, upper, finite=False))
    logits = net.logits(start[None])[0]
    if change is not None:
        if not numbers(change, (), "change") > 0:
            raise Error(f"change must be positive, not {change}.")
        here = net(start[None])[0, _output_index(net, output)]
        goals = [_between(net, output, here + change, None), _between(net, output, None, here - change)]
    else:
        unit = np.eye(len(logits))
        leads = unit * (1 if logits[0] > 0 else -1) if len(unit) == 1 else unit[logits.argmax()] - unit
        goals = [
            Goal(bare(net, net.output.mapped(row[None])), np.flatnonzero(row), is_class=True)
            for row in leads
            if row.any()
        ]
    around = Neighbourhood.of(goals[0].function, start, allowed, norm, np.ones(net.n_inputs), budget)
    return _nearest_meeting(net, around, goals, ties_count=True)


def counterfactual(
    network: Any,
    x: ArrayLike,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    target: int | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    output: int = 0,
    norm: float = 1,
    costs: ArrayLike = 1.0,
    frozen: Sequence[int | str] = (),
    integer: Sequence[int | str] = (),
    one_hot: Sequence[Sequence[int | str]] = (),
    constraints: Callable[[pyo.Var], Any] | None = None,
    seed: int = 0,
) -> Nearest:
    """Find the cheapest change of `x` that gives class `target`, or puts an output between two limits.

    Args:
        network: Anything that `load` takes.
        x: The input to start from. Labels are matched to the inputs' names, here, in the box and in `costs`.
        lower, upper: The box to search. By default, the one saved with the network. Only norm 0 needs
            it to be finite.
        timelimit: Seconds.
        target: The index of the class that must win.
        at_least, at_most: The limits for an output, in place of `target`. One is enough.
        output: The index of that output.
        norm: 1 sums the changes times their costs, ∞ takes the largest, and 0 sums the costs of the
            features that change at all.
        costs: A positive cost for each feature, or one for all.
        frozen, integer: The features that may not change, and those that are whole numbers, by position
            or by name.
        one_hot: Groups of features of which exactly one is 1 and the rest are 0. A pipeline's categories
            are such groups by themselves.
        constraints: A function of the new point's Pyomo variables, indexed by position, that returns
            linear constraints.
        seed: For the solver.

    Returns:
        A `Nearest`.

    Raises:
        Error: An argument does not fit the network, or limits are asked of a Softmax of many classes.
    """
    budget, net = Budget(timelimit, seed), load(network)
    _require_norm(norm, (0, 1, np.inf))
    start, weights = per_input(net, x, "x"), per_input(net, costs, "costs", absent=1.0)
    if (weights <= 0).any():
        raise Error("costs must be positive.")
    if (target is None) == (at_least is None and at_most is None):
        raise Error("Give either a target class, or at_least and at_most (one is enough) for an output.")
    if target is None:
        goal = _between(net, output, at_least, at_most)
    else:
        goal = Goal(bare(margin(net, target)), np.arange(net.n_logits), is_class=True, lead=CLASS_LEAD)

    categories = categories_of(net.metadata.input_names).values()
    one_hot = [*one_hot, *categories]
    groups = np.array([_marked(net, group, "one_hot") for group in one_hot], bool).reshape(-1, net.n_inputs)
    is_hot, is_frozen = groups.any(axis=0), _marked(net, frozen, "frozen")
    low, high = box(net, lower, upper, finite=False, any_category=True)
    for end, given, limit in ((low, lower, 0), (high, upper, 1)):  # one number for all is not meant for these
        end[is_hot] = limit if np.isscalar(given) else end[is_hot].clip(0, 1)
    low[is_frozen] = high[is_frozen] = start[is_frozen]
    if norm == 0:
        box(net, low, high, any_category=True)
    one_of_each = Rows.between(1.0, Affine.dense(groups.astype(float), np.zeros(len(groups))), 1.0)
    allowed = Program(one_of_each, low, high, (_marked(net, integer, "integer") | is_hot) & ~is_frozen)
    if constraints is not None:
        allowed = _constrained(allowed, constraints)
    if goal.room < 0 or (allowed.lower > allowed.upper).any():
        return Nearest(None, None, np.inf, np.inf, "none")
    around = Neighbourhood.of(goal.function, start, allowed, norm, weights, budget)
    return _nearest_meeting(net, around, [goal], ties_count=not goal.is_class)


def _nearest_meeting(net: Network, around: Neighbourhood, goals: list[Goal], *, ties_count: bool) -> Nearest:
    """The nearest point that meets some goal.

    The first search is for the goals as they are, so its radius is about the question asked. Its point
    may be a tie between classes, or miss by the solver's tolerance, with no way on from there. Then a
    second search keeps clear of the boundary. Unless `ties_count`, that one gives the radius too.
    """
    functions = [goal.function for goal in goals]
    found, radius, winner = around.nearest(functions)
    point = None if found is None else _past_boundary(net, around, goals[winner], found)
    if found is not None and point is None:
        found, without_ties, winner = around.nearest(functions, clearance=10 * TOLERANCE)
        radius = radius if ties_count else max(radius, without_ties)
        point = None if found is None else _past_boundary(net, around, goals[winner], found)
    if point is not None:
        point = np.where(point == around.x, point, clear_of_thresholds(net, point, *around.box))
    return around.result(net, found, point, radius)


def _past_boundary(net: Network, around: Neighbourhood, goal: Goal, point: Array) -> Array | None:
    """A point on a goal's boundary, moved in so far that the network's own rounding cannot undo that.

    If it cannot move, it stays where it is. None if it does not meet the goal there.
    """
    distance = max(around.distance(point), around.least_radius)
    lower, upper = around.ball(distance)
    variation = spread(goal.function, np.minimum(lower, point), np.maximum(upper, point)).item()
    asked = max(goal(around.x), variation / 100)
    rounding = np.sort(rounding_error(net, point, goal.logits))[-2:].sum()  # at most two logits decide
    needed = min(rounding + MARGIN * asked, goal.room)
    margins = [needed, needed / 2, 0.0]  # each is tried if there is no room for the one before
    for wanted in [goal.lead, *margins] if needed < goal.lead < asked / 100 else margins:
        if goal(point) <= -wanted:
            break
        moved = around.extended(goal.function, point, wanted) if wanted <= needed else None
        if moved is None:
            moved = around.nudged(goal.function, point, wanted, share=max(GAP, 100 * wanted / asked))
        if moved is not None and (wanted <= needed or around.is_near(moved, distance, 2 * GAP)):
            point = moved
            break
    return point if goal(point) <= EXACT * variation * (-1 if goal.is_class else 1) else None


def _require_norm(norm: float, norms: tuple[float, ...]) -> None:
    if norm not in norms:
        raise Error(f"norm must be one of {norms}, not {norm!r}.")


def _output_index(net: Network, output: int) -> int:
    if output not in range(net.n_outputs):
        raise Error(f"output must be from 0 to {net.n_outputs - 1}, not {output!r}.")
    return int(output)


def _between(net: Network, output: int, at_least: float | None, at_most: float | None) -> Goal:
    """The goal max(at_least - y, y - at_most) <= 0 for one output y, stated on the logits."""
    ends = {"at_least": (-1.0, at_least), "at_most": (1.0, at_most)}
    limits = {sign: float(numbers(end, (), name)) for name, (sign, end) in ends.items() if end is not None}
    A = np.outer([*limits], np.arange(net.n_outputs) == _output_index(net, output))
    try:
        A, b = before_head(net, A, np.array([sign * end for sign, end in limits.items()]))
    except Error:
        raise Error("This output of the head depends on several logits. Ask for a class instead.") from None
    room = b.sum() / 2 if len(b) == 2 and A.any(axis=1).all() else np.inf
    excesses = bare(net, net.output.mapped(A).shifted(-b))
    return Goal(largest_logit(excesses), np.flatnonzero(A.any(axis=0)), is_class=False, room=room)


def _marked(net: Network, features: Iterable[int | str], what: str) -> Array:
    """A mask of the inputs that are listed, by position or by name."""
    marked, names = np.zeros(net.n_inputs, bool), net.metadata.input_names or ()
    for feature in [features] if isinstance(features, str | int | np.integer) else features:
        if isinstance(feature, bool | np.bool_):
            raise Error(f"{what} holds {feature}. List the features by position or name, not as a mask.")
        if isinstance(feature, str) and feature in categories_of(names):
            marked[columns_of(names)[feature]] = True
        elif isinstance(feature, str) and feature in names:
            marked[names.index(feature)] = True
        elif feature in range(net.n_inputs):
            marked[int(feature)] = True
        else:
            named = f", and named {', '.join(map(repr, names))}" if names else ""
            raise Error(
                f"There is no feature {feature!r} for {what}. "
                f"They are numbered from 0 to {net.n_inputs - 1}{named}."
            )
    return marked


def _constrained(allowed: Program, constraints: Callable[[pyo.Var], Any]) -> Program:
    """With the user's constraints, and a column after the inputs for each further variable in them."""
    m, n = pyo.ConcreteModel(), len(allowed.lower)
    m.x = pyo.Var(range(n), bounds=lambda m, i: (allowed.lower[i], allowed.upper[i]))
    m.rows, m.cost = pyo.ConstraintList(), pyo.Objective(expr=0)
    made = constraints(m.x)
    for row in [made] if isinstance(made, RelationalExpression) else made:
        m.rows.add(row)
    compiled = Compiler("counterfactual")(m)
    variables = list({id(v): v for v in [*m.x.values(), *compiled.variables]}.values())
    column = {id(variable): index for index, variable in enumerate(variables)}
    rows = compiled.problem.host.rows
    body = rows.body.renumbered(np.array([column[id(v)] for v in compiled.variables], int), len(variables))
    integer = np.array([variable.is_integer() for variable in variables])
    integer[:n] |= allowed.integer
    return Program(Rows.stack([allowed.rows, replace(rows, body=body)]), *bounds_of(variables), integer)
