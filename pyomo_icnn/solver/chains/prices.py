"""Sharing the objective out among the periods, so that each one knows what its next state is worth.

With a price `p[t]` on the state of period t, and multipliers `m` on the rows that join distant periods,

    cost of period t = its own terms + p[t + 1] @ next state - p[t] @ state - m @ its terms in those rows.

On a feasible point these sum to at most the objective, whatever the prices are. With the costates of a
locally best point as prices, each period's cost is level there, so a slip in a state costs next to nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...backends import Status
from ...network import Array
from ..run import Run
from .period import Chain, apply
from .programs import PeriodLP, linked, region_lp


@dataclass(frozen=True, eq=False)
class Priced:
    """The solution of an LP over a chain: `v` of each period, and its cost under the duals."""

    path: list[Array]
    costs: list[Array]

    @cached_property
    def floors(self) -> Array:
        """The least cost of each period over its own LP, which by duality is that on the path."""
        return np.array([*map(apply, self.costs, self.path)])


def costs_at(run: Run, chain: Chain, point: Array | None) -> list[Array]:
    """The cost of each period under the costates at a feasible point, or without prices if there is none."""
    if point is not None:
        parts = [region_lp(period, point[period.columns]) for period in chain.periods]
        if isinstance(found := solve_chain(run, chain, parts), Priced):
            return found.costs
    count = sum(period.state.stop for period in chain.periods)
    return _costs(chain, np.zeros(count), np.zeros(len(chain.joining)))


def solve_chain(run: Run, chain: Chain, parts: Sequence[PeriodLP]) -> Priced | Status:
    """Minimise the objective over an LP for each period. The status comes back unless it is optimal."""
    program, columns = linked(parts)
    program = program.extended([replace(chain.joining, body=chain.joining.body.of(chain.columns))])
    highs = run.highs(program, priced=False, presolve="off")
    highs.set_objective(chain.problem.cost @ chain.columns.matrix(program.width))
    if (status := highs.solve(run.deadline)) != Status.OPTIMAL:
        return status
    duals, point, count = highs.row_duals, highs.point, sum(period.state.stop for period in chain.periods)
    path = [point[at[: len(period.lower)]] for period, at in zip(chain.periods, columns, strict=True)]
    return Priced(path, _costs(chain, duals[:count], duals[len(duals) - len(chain.joining) :]))


def _costs(chain: Chain, prices: Array, multipliers: Array) -> list[Array]:
    problem, periods, joining = chain.problem, chain.periods, chain.joining
    sides = np.where(multipliers > 0, joining.lower, joining.upper)
    multipliers, sides = np.where(np.isinf(sides), 0.0, [multipliers, sides])
    cost = problem.cost - multipliers @ joining.body.matrix(problem.width)
    state_prices = np.split(prices, np.cumsum([period.state.stop for period in periods]))
    costs = []
    for period, before, after in zip(periods, state_prices[:-1], state_prices[1:], strict=True):
        costs.append(cost[period.own] @ period.values + after @ period.next_state)
        costs[-1][period.state] -= before
    costs[0][-1] += problem.offset + cost @ chain.constants + multipliers @ (sides - joining.body.bias)
    return costs
