"""The LP relaxation of a one-class set, which fixing binaries and adding cuts make exact."""

from typing import NamedTuple

import numpy as np

from ...backends import HighsModel, Rows, Status
from ...errors import Error
from ...formulation import embed
from ...network import Affine, Array, Builder, Network, Sides

OPTIONS = {
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
    "simplex_dual_edge_weight_strategy": 1,
    "simplex_scale_strategy": 0,
}
MARGIN = 1e-6  # on a narrowed range, for the tolerances of the LP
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
        self.formulation = embed(
            network, Sides.of("==", m), np.zeros(n), np.ones(n), tighten_seconds=np.inf
        ).formulation
        program = self.formulation.program
        self.size, self.outputs, self.shares = n, n + np.arange(m), len(program.lower) + np.arange(m)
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
        self.binaries = np.flatnonzero(program.integer).astype(np.int32)
        self.norm, self.body = (
            norm,
            Affine(program.rows.body.matrix(len(program.lower)), program.rows.body.bias),
        )
        # Each binary b is in two rows: `below <= big_m[0] * (1 - b)` and `above <= big_m[1] * b`.
        entries = self.body.weight[:, self.binaries].tocsc()
        entries.sort_indices()
        self.big_m_rows, self.big_m = entries.indices.reshape(-1, 2), abs(entries.data).reshape(-1, 2)
        self.highs, self.fixed_rows = HighsModel(program, relaxed=True, **OPTIONS), len(program.rows)
        self.idle = np.zeros(0, int)  # per row after the fixed ones

    def patterns(self, points: Array) -> Array:
        """The binaries' true values at points of the unit cube."""
        return self.formulation.network.pattern(points)[:, self.formulation.kinks.units]

    def aim(self, direction: Array) -> None:
        self.highs.set_objective(-np.pad(direction, (0, self.body.width - len(direction))))

    def require(self, direction: Array, least: float) -> None:
        """From now on, admit only points that reach a value."""
        self.highs.set_row_bounds(self.goal, least, np.inf)
        for column, weight in enumerate(direction):
            self.highs.set_coefficient(self.goal, column, weight)

    def narrow(self, unit: int) -> tuple[float, float]:
        """Lower a unit's two big-M values to how far its gap reaches below and above 0, and return them."""
        rows, binary, big_m = self.big_m_rows[unit], self.binaries[unit], self.big_m[unit]
        weights, bias = self.body.weight[rows].toarray(), self.body.bias[rows]
        bias[0] += weights[0, binary]
        weights[:, binary] = 0
        for side in (0, 1):
            self.aim(weights[side] - weights[1 - side])
            if (found := self.solve(-np.inf)) and self.cut(0.02):
                found = self.solve(-np.inf)
            most = found.value + bias[side] - bias[1 - side] + MARGIN * (1 + big_m.sum()) if found else 0.0
            if most <= 0:
                return (0.0, big_m[1]) if side == 0 else (big_m[0], 0.0)
            big_m[side] = min(big_m[side], most + MARGIN)
            self.highs.set_coefficient(rows[side], binary, -big_m[1] if side else big_m[0])
            self.highs.set_row_bounds(rows[side], -np.inf, (0 if side else big_m[0]) - bias[side])
        return big_m[0], big_m[1]

    def restrict(self, lower: Array, upper: Array) -> None:
        """Go to a node with these bounds on the binaries."""
        stale = np.flatnonzero(self.idle > IDLE)
        if len(stale) > len(self.outputs):
            self.highs.delete_rows(self.fixed_rows + stale)
            self.idle = np.delete(self.idle, stale)
        self.highs.set_column_bounds(self.binaries, lower.astype(float), upper.astype(float))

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
        point, scores = self._values[: self.size].clip(0, 1), np.vecdot(self.big_m, duals[self.big_m_rows])
        return BallSolution(value, point, self._values[self.outputs], self._values[self.binaries], scores)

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
