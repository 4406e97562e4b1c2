"""The level method (Lemaréchal, Nemirovskii and Nesterov, 1995), for sets whose worst case moves smoothly.

The master problem's optima jump about, and need very many scenarios in a dozen dimensions. So with a lower
bound L, and the least known cost U of an earlier decision x̂, the next decision is

    the point nearest to x̂ whose cost in every known scenario is at most U - STEP * (U - L).
"""

import numpy as np

from ...backends import Program
from ...network import Array
from ..problem import MARGIN, Problem
from .master import MasterProblem

STEP = 0.3
MAX_ENTRIES = 1_000_000  # of the dense matrix of a projection


class Iterates:
    """Earlier decisions, each with its largest cost in the known scenarios. That is infinite if it fails."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.costs = problem, np.zeros(0)
        self._points, self._cost_rows = np.zeros((0, problem.n_early)), np.zeros((0, problem.n_uncertain + 1))

    def add(self, decision: Array, cost: float) -> None:
        point = self.problem.completed(decision)
        self._points, self.costs = np.vstack([self._points, point]), np.append(self.costs, cost)
        self._cost_rows = np.vstack([self._cost_rows, self.problem.cost.given(point)])

    def meet(self, scenario: Array) -> None:
        """Raise the costs to those in a new scenario."""
        self.costs = np.maximum(self.costs, self._cost_rows @ np.append(scenario, 1))
        if len(self.problem.rows):
            rows = self.problem.rows.at(scenario)
            self.costs[(self._points @ rows.weight.T + rows.bias > MARGIN).any(axis=1)] = np.inf

    @property
    def least_cost(self) -> float:
        return float(self.costs.min(initial=np.inf))

    @property
    def best(self) -> Array:
        return self._points[self.costs.argmin(), : self.problem.n_first]

    def next_decision(self, master: MasterProblem, optimum: Array, bound: float) -> Array:
        """The step above. Where it is too large or too fine to compute, a step towards the `optimum`."""
        problem, scaled, n = self.problem, self.problem.scaled, self.problem.n_early
        level = problem.cost_scale.scaled(self.least_cost - STEP * (self.least_cost - bound))
        start = np.append(scaled.scaled(problem.completed(self.best)), level)
        point = nearest_point(master.program.fixing(slice(n, None), start[n:]), start)
        if point is not None and scaled.admits(problem.completed(decision := master.decision(point))):
            return decision
        return self.best + STEP * (optimum - self.best)


def nearest_point(program: Program, start: Array) -> Array | None:
    """The point of an LP that is nearest to `start`, by Lawson and Hanson's least-distance programming.

    To minimise |z| subject to G z >= h, take the residual r of the non-negative least-squares problem
    [Gᵀ; hᵀ] u = (0, 1). Then z = -r[:-1] / r[-1].
    """
    from scipy.optimize import nnls  # it is slow to import

    body, ceiling = program.inequalities()
    free = program.lower < program.upper
    if len(body) * program.width > MAX_ENTRIES:
        return None
    G, h = -body.matrix(program.width).toarray()[:, free], body(start) - ceiling
    lengths = np.linalg.norm(G, axis=1)
    G, h = G[lengths > 0] / lengths[lengths > 0, None], h[lengths > 0] / lengths[lengths > 0]
    if (unit := h.max(initial=0.0)) <= 0:
        return None
    matrix, target = np.vstack([G.T, h / unit - 1e-9]), np.eye(free.sum() + 1)[-1]
    try:
        residual = matrix @ nnls(matrix, target)[0] - target
    except RuntimeError:  # it has not converged
        return None
    if residual[-1] > -1e-12:
        return None
    point = start.copy()
    point[free] -= unit * residual[:-1] / residual[-1]
    return point
