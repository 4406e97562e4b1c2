"""Finding a good point by a beam search: try random actions from many states, period after period.

Of the arrivals in each cell of a grid over the next state, only the cheapest goes on.
"""

import numpy as np

from ...network import Array
from ..run import Run
from .period import Chain, Period, apply, least

TRIES = 8  # from each state
OVERSHOOT = 0.15  # actions are drawn this far past each end of their range, so that the ends are tried
PENALTY = 100.0  # on breaking a row, relative to the largest cost


@np.errstate(all="ignore")
def beam_search(run: Run, chain: Chain, costs: list[Array], width: int, cells: int) -> Array | None:
    """The best point that is found, which may break some rows; None if there is none or the run ended first.

    Args:
        run: The solve.
        chain: Its periods.
        costs: A function of each period's variables.
        width: How many states go on from a period.
        cells: Of the grid. With far more than `width`, the beam keeps to the cheapest states.
    """
    penalty = PENALTY * (max(abs(cost[:-1]).max(initial=0.0) for cost in costs) or 1.0)
    states, paid, history = np.zeros((1, 0)), np.zeros(1), []
    for period, cost in zip(chain.periods, costs, strict=True):
        if run.is_over:
            return None
        parents = np.arange(width * TRIES) % len(states)
        v = _random_steps(period, cost, states[parents], run.rng)
        results = v[:, period.results]
        outside = abs(results - results.clip(period.lower[period.results], period.upper[period.results]))
        broken = apply(period.rows, v).clip(0).sum(axis=1) + outside.sum(axis=1)
        states, paid = apply(period.next_state, v), paid[parents] + apply(cost, v) + penalty * broken
        broken[~np.isfinite(paid)] = np.inf  # outside a network's domain
        sound = np.flatnonzero((broken <= max(1e-9, np.partition(broken, width)[width])) & (broken < np.inf))
        if not len(sound):
            return None
        kept = sound[_cheapest_per_cell(states[sound], paid[sound], cells)[:width]]
        states, paid = states[kept], paid[kept]
        history.append((v[kept], parents[kept]))
    path, best = [], 0
    for v, parents in reversed(history):
        path.append(v[best])
        best = parents[best]
    return chain.point(path[::-1])


def _random_steps(period: Period, cost: Array, states: Array, rng: np.random.Generator) -> Array:
    """The variables from each state: random actions that the rows allow, and the cheapest auxiliaries."""
    v = np.zeros((len(states), len(period.lower)), order="F")
    v[:, period.state] = states
    variables, is_open = np.arange(v.shape[1]), np.arange(v.shape[1]) >= period.state.stop
    for at in sorted(variables[period.actions], key=lambda at: not period.integer[at]):
        lower, upper = _allowed(period, v, is_open, at)
        share = rng.uniform(-OVERSHOOT, 1 + OVERSHOOT, len(v)).clip(0, 1)
        if period.integer[at]:
            lower, upper = np.ceil(lower - 1e-6), np.floor(upper + 1e-6)
        value = lower + share * (upper - lower)
        v[:, at] = value.round() if period.integer[at] else value
    v[:, period.results] = period.network.batched_output(period.network.forward(v[:, period.x])[0])
    is_open[period.results] = False
    for at in variables[period.auxiliaries]:
        lower, upper = _allowed(period, v, is_open, at)
        cheapest = lower if cost[at] >= 0 else upper
        v[:, at] = np.where(np.isfinite(cheapest), cheapest, np.clip(0.0, lower, upper))
    return v


def _allowed(period: Period, v: Array, is_open: Array, at: int) -> tuple[Array, Array]:
    """The range that the rows leave a variable, which stops being open. Open ones are 0 in `v`."""
    is_open[at] = False
    lower, upper = np.full(len(v), period.lower[at]), np.full(len(v), period.upper[at])
    rows = period.rows[period.rows[:, at] != 0]
    rest = least(rows * np.append(is_open, True), period.lower, period.upper)
    for row, constant in zip(rows, rest, strict=True):
        limit = ((v @ row[:-1] + constant) / -row[at]).clip(period.lower[at], period.upper[at])
        lower, upper = (lower, np.minimum(upper, limit)) if row[at] > 0 else (np.maximum(lower, limit), upper)
    return lower, upper


def _cheapest_per_cell(states: Array, paid: Array, cells: int) -> Array:
    """The cheapest arrival in each cell of a grid over the states, in rising order of cost."""
    side, cell = max(2, round(cells ** (1 / max(states.shape[1], 1)))), np.zeros(len(states), np.int64)
    for values in states.T:
        position = (values - values.min()) * (side / (np.ptp(values) * (1 + 1e-9) + 1e-300))
        cell = (cell * side + position.astype(np.int64)) % (4 * cells + 1)  # in many dimensions, cells share
    lowest, winner = np.full(4 * cells + 1, np.inf), np.full(4 * cells + 1, -1)
    np.minimum.at(lowest, cell, paid)
    best = np.flatnonzero(paid == lowest[cell])
    winner[cell[best]] = best
    best = winner[winner >= 0]
    return best[np.argsort(paid[best], kind="stable")]
