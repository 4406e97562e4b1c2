"""The LP relaxation of a one-class set, which fixing binaries and adding cuts make exact."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...backends import HighsModel, Rows, Status
from ...errors import Error
from ...formulation import embed, shrink_big_m
from ...network import Affine, Array, Builder, Network, Sides

OPTIONS: dict[str, Any] = {
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
    "simplex_dual_edge_weight_strategy": 1,
    "simplex_scale_strategy": 0,
}
ROUGH = 0.02  # tightening cuts off a point that is this far outside the ball
IDLE = 12  # a cut that has been slack in this many LPs is dropped


class BallSolution(NamedTuple):
    """A solution of the LP. `scores` says how much each binary's rows cost the bound."""

    value: float
    point: Array
    outputs: Array
    binaries: Array
    scores: Array


def normalised(
    network: Network, center: Array, radius: float, norm: float, box: tuple[Array, Array]
) -> Network:
    """The network from the unit cube, whose outputs are in the unit ball exactly on the set."""
    builder, (lower, upper) = Builder(network.n_inputs), box
    outputs = builder.embed(network, Affine.dense(np.diag(upper - lower), lower))
    scaled = builder.finish(outputs.shifted(-center).scaled(1 / radius))
    if norm != 2:
        return scaled
    # Along their principal axes, few outputs are large enough to need cuts.
    sample = scaled(np.random.default_rng(0).uniform(size=(256, network.n_inputs)))
    return scaled.with_output(scaled.output.mapped(np.linalg.eigh(sample.T @ sample)[1].T))


class BallRelaxation:
    """The big-M rows of a normalised network, and a share of the unit ball for each output.

    Under the 2-norm, tangents keep each share above its output's square. Such cuts, one output at a
    time, converge in far fewer rounds than tangents to the ball, and hold for every pattern.
    """

    def __init__(self, network: Network, norm: float) -> None:
        n, m = network.n_inputs, network.n_logits
        self._embedding = embed(network, Sides.of("==", m), np.zeros(n), np.ones(n))  # held, so it is shared
        self.formulation = self._embedding.formulation
        program, kinks = self.formulation.program, self.formulation.kinks
        self.kinks, self.norm = replace(kinks, big_m=kinks.big_m.copy()), norm
        self.size, self.outputs = n, self.formulation.column_groups["logits"]
        self.shares = program.width + np.arange(m)
        outputs, shares = Affine.columns(self.outputs), Affine.columns(self.shares)
        ball = [] if norm == np.inf else [Rows.between(-np.inf, shares.mapped(np.ones((1, m))), 1)]
        if norm == 1:
            ball.append(Rows.between(0, Affine.stack([shares - outputs, shares + outputs]), np.inf))
        self.goal = len(program.rows)  # an empty row, until `require`
        program = program.extended(
            [Rows.between(-np.inf, Affine.constant(0), np.inf), *ball], np.zeros(m), 1.0
        )
        program.lower[:n], program.upper[:n] = 0, 1
        program.lower[self.outputs], program.upper[self.outputs] = -1, 1
        self.highs, self.fixed_rows = HighsModel(program, relaxed=True, **OPTIONS), len(program.rows)
        self.idle = np.zeros(0, int)  # per row after the fixed ones

    def patterns(self, points: Array) -> Array:
        """The binaries' true values at points of the unit cube."""
        return self.formulation.network.pattern(points)[:, self.kinks.units]

    def aim(self, direction: Array) -> None:
        """From now on, maximise this function of the first columns."""
        self.highs.set_objective(-np.pad(direction, (0, self.highs.width - len(direction))))

    def require(self, direction: Array, least: float) -> None:
        """From now on, admit only points that reach a value."""
        self.highs.set_row_bounds(self.goal, least, np.inf)
        for column, weight in enumerate(direction):
            self.highs.set_coefficient(self.goal, column, weight)

    def tighten(self, may_go_on: Callable[[], bool]) -> Status:
        """Lower the big-M values of `kinks` to what the LP allows. `may_go_on` is asked before each solve."""

        def solve() -> Status:
            if not may_go_on():
                return Status.UNKNOWN
            self._drop_idle_cuts()
            found = self.solve(-np.inf)
            if found and self.cut(ROUGH):
                found = self.solve(-np.inf)
            return Status.OPTIMAL if found else Status.INFEASIBLE

        return shrink_big_m(self.highs, self.kinks, solve)

    def restrict(self, lower: Array, upper: Array) -> None:
        """Go to a node with these bounds on the binaries."""
        self._drop_idle_cuts()
        self.highs.set_column_bounds(self.kinks.binaries, lower.astype(float), upper.astype(float))

    def solve(self, floor: float) -> BallSolution | None:
        """The LP's maximum, or None if it has none above `floor`."""
        self.highs.set_options(objective_bound=float(-floor))
        if (status := self.highs.solve()) in (Status.INFEASIBLE, Status.CUTOFF):
            return None
        if status != Status.OPTIMAL:
            raise Error("HiGHS could not solve an LP of the worst-case search. Narrow lower and upper.")
        value = -self.highs.value
        self._values, duals = self.highs.point, abs(self.highs.row_duals)
        self.idle = np.where(duals[self.fixed_rows :] == 0, self.idle + 1, 0)
        if value <= floor:
            return None
        point, kinks = self._values[: self.size].clip(0, 1), self.kinks
        scores = np.vecdot(kinks.big_m, duals[kinks.rows])
        return BallSolution(value, point, self._values[self.outputs], self._values[kinks.binaries], scores)

    def cut(self, beyond: float) -> bool:
        """Cut off the last solution, if it is more than `beyond` outside the ball. Return whether it was."""
        outputs = self._values[self.outputs]
        if self.norm != 2 or np.linalg.norm(outputs) <= 1 + beyond:
            return False
        touch = outputs / np.linalg.norm(outputs)
        excess = 2 * touch * outputs - touch**2 - self._values[self.shares]
        new = np.flatnonzero(excess > max(2e-9, 1e-2 * excess.max()))
        count = len(new)
        columns = np.column_stack([self.outputs[new], self.shares[new]])
        entries = np.column_stack([2 * touch[new], -np.ones(count)])
        self.highs.add_cuts(columns, entries, touch[new] ** 2)
        self.idle = np.append(self.idle, np.zeros(count, int))
        return count > 0

    def _drop_idle_cuts(self) -> None:
        stale = np.flatnonzero(self.idle > IDLE)
        if len(stale) > len(self.outputs):
            self.highs.delete_rows(self.fixed_rows + stale)
            self.idle = np.delete(self.idle, stale)
