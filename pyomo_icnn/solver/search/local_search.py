"""Finding good points: batched gradient descent, and the LPs of activation patterns."""

import numpy as np

from ...backends import Program, Rows, Status
from ...network import Affine, Array
from ..problem import HostProblem
from ..run import Run
from .composite import Composite
from .pacing import Pacing

SAMPLES, STARTS, STEPS = 256, 48, 20
MAX_FLIPS, MAX_WAIT = 20, 8
EXACT = {"primal_feasibility_tolerance": 1e-9, "mip_feasibility_tolerance": 1e-9, "mip_rel_gap": 0.0}


class LocalSearch:
    """Finds incumbents of a piecewise-linear composite, and solves its linear regions, each only once."""

    def __init__(self, run: Run, composite: Composite) -> None:
        self.run, self.composite = run, composite
        self._solved: dict[bytes, float] = {}
        program = Program(composite.static, composite.lower, composite.upper, composite.integer)
        presolve = "choose" if composite.integer.any() else "off"
        self._highs = run.highs(program, priced=False, presolve=presolve, **EXACT)
        self._pacing = Pacing(run, MAX_WAIT)

    @classmethod
    def started(cls, run: Run, *, descend: bool, problem: HostProblem | None = None) -> "LocalSearch":
        """On a new composite, after a first search from the run's start and, if asked, from samples.

        A `problem` may stand in for the run's own, if it has the same columns.
        """
        composite = Composite(problem or run.problem, *run.box)
        local, unbounded = cls(run, composite), np.isinf(composite.upper - composite.lower).any()
        if run.start is not None:
            local.polish(np.nan_to_num(run.start[composite.columns]))
        if descend or unbounded:
            local.descend()
        composite.narrow(run)
        return local

    def descend(self) -> None:
        """Take signed gradient steps on a penalty from many samples, and polish the best end."""
        composite, network, n = self.composite, self.composite.network, self.composite.n
        lower = np.where(np.isfinite(composite.lower), composite.lower, np.minimum(composite.upper, 1) - 2)
        upper = np.where(np.isfinite(composite.upper), composite.upper, lower + 2)
        U = self.run.rng.uniform(lower, upper, (SAMPLES, len(lower)))
        slopes, constants = composite.dense_static
        count = network.n_logits
        values = np.hstack([composite(U), U @ slopes.T + constants])
        spread = values.std(axis=0) + 1e-12
        penalty = np.append(1.0, np.full(len(spread) - 1, 4.0)) / spread

        def merit(values: Array) -> Array:
            return values[:, 0] * penalty[0] + values[:, 1:].clip(0) @ penalty[1:]

        U, drift = U[np.argsort(merit(values))[:STARTS]], 0.0
        for size in np.geomspace(0.2, 0.005, STEPS):
            groups, on = network.forward(U[:, :n])
            values = np.hstack(
                [network.batched_output(groups) + U @ composite.linear.T, U @ slopes.T + constants]
            )
            weights = penalty * ((values > 0) | (np.arange(len(penalty)) == 0))
            gradient = weights[:, :count] @ composite.linear + weights[:, count:] @ slopes
            gradient[:, :n] += network.linearise(on, weights[:, :count])[0]
            drift = 0.6 * drift + gradient * (upper - lower)
            scale = np.sqrt(np.mean(drift**2, axis=1, keepdims=True)) + 1e-300
            U = (U - size * (upper - lower) * (drift / scale).clip(-1.5, 1.5)).clip(lower, upper)
        self.polish(U[np.argmin(merit(np.hstack([composite(U), U @ slopes.T + constants])))])

    def improve(self, U: Array) -> None:
        """Polish the most promising of some relaxed points: at once if it is better, else now and then."""
        values = self.composite(U)
        excess = values[:, 1:].clip(0).sum(axis=1)
        better = (excess <= 1e-9) & (values[:, 0] < self.run.cutoff)
        if better.any() and not self.composite.integer.any():
            self.polish(U[np.argmin(np.where(better, values[:, 0], np.inf))])
        else:
            best = np.argmin(excess if excess.any() else values[:, 0])
            self._pacing.now_and_then(lambda: self.polish(U[best], regions=2))

    def polish(self, u: Array, regions: int = MAX_FLIPS) -> None:
        """From the pattern at `u`, cross into neighbouring regions while that helps."""
        on, best = self.composite.network.pattern(u[None, : self.composite.n])[0], np.inf
        for _ in range(regions):
            value, binding = self.solve_pattern(on)
            if value >= best - 1e-9 * (1 + abs(value)) or binding is None or not binding.any():
                return
            on, best = on ^ binding, value

    def solve_pattern(self, on: Array) -> tuple[float, Array | None]:
        """Optimise exactly over one linear region. Return a lower bound there, and the units that bind."""
        run, composite = self.run, self.composite
        if (key := on.tobytes()) in self._solved:
            return self._solved[key], None
        pre_activations, logits = (maps[0] for maps in composite.network.regions(on[None]))
        maps = np.vstack([pre_activations * np.where(on, -1, 1)[:, None], logits])
        slopes, constants = np.zeros((len(maps), len(composite.lower))), maps[:, -1]
        slopes[len(on) :] = composite.linear
        slopes[:, : composite.n] += maps[:, :-1]
        ceilings = np.where(np.arange(len(maps)) == len(on), np.inf, 0.0)  # the objective has none
        highs, is_mip, static = self._highs, composite.integer.any(), len(composite.static)
        highs.clear_basis()
        highs.delete_rows(np.arange(static, highs.height))
        sizes = np.maximum(abs(slopes[: len(on)]).max(axis=1, initial=0), abs(constants[: len(on)]))
        factors = np.append(1 / np.maximum(sizes, 1e-300), np.ones(len(logits)))  # units have any scale
        slopes, constants = slopes * factors[:, None], constants * factors
        highs.add_rows(Rows.between(-np.inf, Affine.dense(slopes, constants), ceilings))
        highs.set_objective(slopes[len(on)], constants[len(on)])
        status, value, binding = highs.solve(run.deadline), -np.inf, None
        if status == Status.INFEASIBLE:
            value = np.inf
        elif status == Status.OPTIMAL:
            value, u = highs.bound, highs.point
            binding = abs(slopes @ u + constants) < 1e-9 if is_mip else highs.row_duals[static:] != 0
            binding = binding[: len(on)]
            if value < run.primal_bound:
                run.update_incumbent(composite.point(u))
        self._solved[key] = value
        return value, binding
