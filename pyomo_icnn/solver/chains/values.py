"""Dynamic programming with planes: a lower bound on the cost to go from each cell and each move.

From the last period to the first, with planes of the state s and the next state s':

    a move's plane  =  min over its actions of  its cost + r @ s' + the least constant that
                       puts r @ s' under the planes of all cells in which it arrives
    a cell's plane  =  p @ s + the least constant that puts it under the planes of all moves that leave it

Any slopes r and p give valid bounds. Zero is best near the incumbent, where the costs hold exact prices.
Elsewhere a fitted slope makes the error second order in the widths. So each box tries several shares of one.

What an arc has to spare over the least constant is its *excess*. Every feasible point follows a path of
arcs, and costs at least the bound plus their excesses.
"""

from typing import NamedTuple

import numpy as np

from ...network import Array
from .period import least
from .stage import Stage

SHARES = np.array([0.0, 0.5, 1.0])  # of a fitted slope
# A plane is judged this far from the middle of its box towards its lowest corner. Much less lets steep
# planes win, and under unstable dynamics their errors grow from period to period.
CAUTION = 0.9


class Planes(NamedTuple):
    """Functions of the state: `slopes` has a row per entry, and a column per box."""

    slopes: Array
    constants: Array


@np.errstate(invalid="ignore", divide="ignore")
def shortest_paths(stages: list[Stage]) -> float:
    """Return a lower bound on the chain. Each move and cell gets one on the paths `through` it.

    Each move also gets a `blur`: the mean excess of the arcs on which it arrives. Either end of them may be
    too coarse, so it is added to the blur of the moves that come next on its shortest paths.
    """
    excesses, arrival = [], np.zeros(1)
    last = stages[-1].moves
    of_moves, last["blur"] = _without_actions(stages[-1], last["cost"]), np.zeros(len(last["cost"]))
    for index in reversed(range(len(stages))):
        of_cells, leaving = _of_cells(stages[index], of_moves)
        if index:
            of_moves, arrival = _of_moves(stages[index - 1], stages[index], of_cells)
        excesses.append((arrival if index else np.zeros(1), leaving))
    reached, blur = of_cells.constants, np.zeros(1)
    for stage, (arrival, leaving) in zip(stages, reversed(excesses), strict=True):
        cells, moves, into, out = stage.cells, stage.moves, stage.arriving, stage.leaving
        cells["through"], blur = _onward(reached, blur, into.moves, into.cells, arrival, len(cells["lower"]))
        reached, blamed = _onward(cells["through"], blur, out.cells, out.moves, leaving, len(moves["lower"]))
        moves["through"], blur, moves["blur"] = reached, moves["blur"], moves["blur"] + blamed
    return float(of_cells.constants[0])


def _onward(
    through: Array, blur: Array, starts: Array, ends: Array, excess: Array, count: int
) -> tuple[Array, Array]:
    """Follow arcs: the shortest path to each end, and the blur that it brings if it has no excess."""
    lengths, brought = through[starts] + excess, np.zeros(count)
    shortest = _least(lengths, ends, count)
    taken = (lengths == shortest[ends]) & (excess == 0)
    np.maximum.at(brought, ends[taken], blur[starts[taken]])
    return shortest, brought


def _of_cells(stage: Stage, of_moves: Planes) -> tuple[Planes, Array]:
    """The planes of a period's cells, and the excesses of the arcs that leave them."""
    moves, cells, count = stage.leaving.moves, stage.leaving.cells, len(stage.cells["lower"])
    centre, radius = _centred(stage.cells["lower"].T, stage.cells["upper"].T)
    slopes, reach = of_moves.slopes.take(moves, 1), radius.take(cells, 1)
    middle = of_moves.constants[moves] + (slopes * centre.take(cells, 1)).sum(axis=0)

    # Fit the slope between the least values on opposite faces.
    rises = [_least(middle + up, cells, count) - _least(middle - up, cells, count) for up in slopes * reach]
    fitted = _finite(np.reshape(rises, radius.shape) / (2 * radius))
    on_arcs, tilt = fitted.take(cells, 1), (abs(fitted) * radius).sum(axis=0)
    heights = np.array([middle - (abs(slopes - share * on_arcs) * reach).sum(axis=0) for share in SHARES])
    lowest = np.array([_least(own, cells, count) for own in heights])
    best = (lowest - CAUTION * SHARES[:, None] * tilt).argmax(axis=0)
    chosen, height = SHARES[best] * fitted, _picked(lowest, best)
    excess = _excess(_picked(heights, best[cells]), height[cells])
    return Planes(chosen, height - (chosen * centre).sum(axis=0)), excess


def _of_moves(stage: Stage, after: Stage, of_cells: Planes) -> tuple[Planes, Array]:
    """The planes of a period's moves, and the excesses of the arcs that arrive in the period after."""
    own, moves, cells = stage.moves, after.arriving.moves, after.arriving.cells
    count, state = len(own["lower"]), stage.period.state
    centre, radius = _centred(
        np.maximum(own["next_lower"].T.take(moves, 1), after.cells["lower"].T.take(cells, 1)),
        np.minimum(own["next_upper"].T.take(moves, 1), after.cells["upper"].T.take(cells, 1)),
    )
    slopes = of_cells.slopes.take(cells, 1)
    middle = of_cells.constants[cells] + (slopes * centre).sum(axis=0)

    # Fit the mean slope of the cells, each by how much of the next states it holds.
    weights = (radius + 1e-12).prod(axis=0) * (middle < np.inf)
    weights = _finite(weights / np.bincount(moves, weights, count)[moves])
    fitted = np.reshape([np.bincount(moves, weights * entry, count) for entry in slopes], (-1, count))
    on_arcs = fitted.take(moves, 1)
    rise = (on_arcs * centre).sum(axis=0)
    constants = [
        middle - share * rise - (abs(slopes - share * on_arcs) * radius).sum(axis=0) for share in SHARES
    ]
    lowest = np.array([_least(own, moves, count) for own in constants])
    priced = np.einsum("pb,bpc->bc", np.vstack([fitted, -fitted]).clip(0), own["next_planes"])
    tried = [_without_actions(stage, own["cost"] + share * priced) for share in SHARES]
    at, width = _centred(own["lower"].T[state], own["upper"].T[state])
    merits = [
        plane.constants + (plane.slopes * at - CAUTION * abs(plane.slopes) * width).sum(axis=0)
        for plane in tried
    ]
    best = (lowest + merits).argmax(axis=0)
    constant = _picked(lowest, best)
    plane = _without_actions(stage, own["cost"] + SHARES[best, None] * priced)
    excess = _excess(_picked(np.array(constants), best[moves]), constant[moves])
    own["blur"] = np.bincount(moves, weights * _finite(excess), count)
    return Planes(plane.slopes, plane.constants + constant), excess


def _without_actions(stage: Stage, functions: Array) -> Planes:
    """The least value of a function of `x` over the actions of each move."""
    actions, moves = stage.period.actions, stage.moves
    lowest = least(functions[:, actions.start :], moves["lower"][:, actions], moves["upper"][:, actions])
    return Planes(functions.T[stage.period.state], lowest)


def _least(values: Array, places: Array, count: int) -> Array:
    lowest = np.full(count, np.inf)
    np.minimum.at(lowest, places, values)
    return lowest


def _centred(lower: Array, upper: Array) -> tuple[Array, Array]:
    return (upper + lower) / 2, (upper - lower) / 2


def _picked(options: Array, choice: Array) -> Array:
    return np.take_along_axis(options, choice[None], axis=0)[0]


def _excess(values: Array, lowest: Array) -> Array:
    return np.where(values < np.inf, values - lowest, np.inf)


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0.0)
