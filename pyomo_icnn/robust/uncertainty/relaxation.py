"""The LP relaxation of a one-class set, which fixing binaries and adding cuts make exact."""

from typing import NamedTuple

import numpy as np

from ...errors import Error
from ...formulation import Rows, embed
from ...network import Affine, Array, Builder, Network, Sides
from ..milp import Status, extended, run, set_cost

OPTIONS = {
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
    "simplex_dual_edge_weight_strategy": 1,
    "simplex_scale_strategy": 0,
}
ENDS = Status.kOptimal, Status.kInfeasible, Status.kObjectiveBound
IDLE = 12  # a cut that has been slack in this many LPs is dropped


class Relaxed(NamedTuple):
    """A solution of the LP. `blame` says how much each binary's rows cost the bound."""

    value: float
    point: Array
    outputs: Array
    binaries: Array
    blame: Array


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


class Relaxation:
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
        program = extended(program, ball, np.zeros(m), 1.0)
        program.lower[:n], program.upper[:n] = 0, 1
        program.lower[self.outputs], program.upper[self.outputs] = -1, 1
        self.binaries = np.flatnonzero(program.integer).astype(np.int32)
        self.sizes = abs(program.rows.body.matrix(len(program.lower))[:, self.binaries].T).tocsr()
        self.highs, self.fixed_rows = program.to_highs(relaxed=True, **OPTIONS), len(program.rows)
        self.idle = np.zeros(0, int)

    def patterns(self, points: Array) -> Array:
        """The binaries' true values at points of the unit cube."""
        return self.formulation.network.pattern(points)[:, self.formulation.binaries]

    def aim(self, direction: Array) -> None:
        set_cost(self.highs, -direction)

    def restrict(self, lower: Array, upper: Array) -> None:
        """Go to a node with these bounds on the binaries."""
        stale = np.flatnonzero(self.idle > IDLE)
        if len(stale) > len(self.outputs):
            self.highs.deleteRows(len(stale), self.fixed_rows + stale)
            self.idle = np.delete(self.idle, stale)
        self.highs.changeColsBounds(len(lower), self.binaries, lower.astype(float), upper.astype(float))

    def solve(self, floor: float) -> Relaxed | None:
        """The LP's maximum, or None if it has none above `floor`. Call it inside `own_threads`."""
        self.highs.setOptionValue("objective_bound", float(-floor))
        self.highs.run()
        if (status := self.highs.getModelStatus()) not in ENDS:
            self.highs.clearSolver()  # a stale basis can stall simplex
            status = run(self.highs)
        if status in (Status.kInfeasible, Status.kObjectiveBound):
            return None
        if status != Status.kOptimal:
            raise Error("HiGHS could not solve an LP of the worst-case search. Narrow lower and upper.")
        value, found = -self.highs.getObjectiveValue(), self.highs.getSolution()
        self._values, duals = np.array(found.col_value), np.abs(found.row_dual)
        self.idle = np.where(duals[self.fixed_rows :] == 0, self.idle + 1, 0)
        if value <= floor:
            return None
        point, blame = self._values[: self.size].clip(0, 1), self.sizes @ duals[: self.fixed_rows]
        return Relaxed(value, point, self._values[self.outputs], self._values[self.binaries], blame)

    def cut(self) -> bool:
        """Cut off the last solution, whose outputs are outside the ball. Return whether that worked."""
        outputs = self._values[self.outputs]
        touch = outputs / np.linalg.norm(outputs)
        excess = 2 * touch * outputs - touch**2 - self._values[self.shares]
        new = np.flatnonzero(excess > max(2e-9, 1e-2 * excess.max()))
        count = len(new)
        columns = np.column_stack([self.outputs[new], self.shares[new]]).ravel()
        entries = np.column_stack([2 * touch[new], -np.ones(count)]).ravel()
        ends = np.full(count, -np.inf), touch[new] ** 2
        self.highs.addRows(count, *ends, 2 * count, 2 * np.arange(count), columns, entries)
        self.idle = np.append(self.idle, np.zeros(count, int))
        return count > 0
