"""Minimising a difference of convex networks, f - h, by a sequence of LPs.

This is the convex-concave procedure: x' minimises f(x) - gradient h(x_last) . x, so f - h never rises.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.block import BlockData

from ..arguments import order_by_name
from ..backends import Status
from ..blocks import NetworkBlock
from ..blocks.expressions import Node, free_variables
from ..blocks.inputs import box_of, inputs_of, nones, values_of
from ..errors import Error
from ..network import Network
from ..onnx_io import load
from .functions import LearnedFunction
from .solving import ModelSolver, SolverChoice, set_values, switched, temporary

MOST_LPS = 100  # per start
CANDIDATES = 1000  # random points, of which the lowest is the first start


@dataclass(frozen=True)
class Descent:
    """The best point found, where no further LP improves. It is not proved to be the global minimum.

    Attributes:
        objective: f - h there, plus the model's own objective.
        x: The inputs, in the order that f takes them.
        lps: How many LPs were solved.
    """

    objective: float
    x: np.ndarray
    lps: int


def minimize_difference(
    model: BlockData,
    function: LearnedFunction | tuple[Any, Any],
    inputs: Any,
    *,
    context: Any = None,
    starts: int = 8,
    solver: SolverChoice = "highs",
    seed: int = 0,
) -> Descent:
    """Minimise f(inputs) - h(inputs), plus the model's own objective if it has one, over the model.

    Each LP replaces h by its tangent at the last point, so the value never rises. The model's variables
    are left at the best point, and the model is otherwise as it was.

    Args:
        model: A concrete model.
        function: A result of `fit_function(shape="difference")`, or a pair of convex networks (f, h).
        inputs: As for a block.
        context: As for `load`.
        starts: How many first tangents to try.
        solver: A Pyomo solver, or its name. "highs" scales the model first.
        seed: For the first tangents.

    Returns:
        The best point and its value.

    Raises:
        Error: If a term is not convex, or the model maximises, has no solution or does not suit the solver.
    """
    terms = function.terms() if isinstance(function, LearnedFunction) else function
    if not isinstance(terms, tuple | list) or len(terms) != 2 or starts < 1:
        raise Error("Give a fitted difference or a pair of convex networks, and at least one start.")
    difference = _Terms.of(*(load(term, context=context) for term in terms))
    x, found = inputs_of(inputs, difference.added), ModelSolver(solver)
    found.require_understood(model, "minimize_difference")
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if any(objective.sense != pyo.minimize for objective in objectives):
        raise Error("The model maximises its objective. Negate it and minimise.")
    own = sum(objective.expr for objective in objectives)
    variables = ComponentSet([*model.component_data_objects(pyo.Var), *free_variables(x)])
    candidates = _random_points(difference, x, CANDIDATES + starts, seed)
    heights = difference(candidates)
    negligible = 1e-9 * np.ptp(heights)
    best, kept, lps = None, [variable.value for variable in variables], 0

    try:
        with temporary(model, "difference", difference.tangent_lp(x, own)) as block, switched(off=objectives):
            for point in candidates[[int(heights.argmin()), *range(starts - 1)]]:
                last, slope = np.inf, difference.slope(point)
                for _ in range(MOST_LPS):
                    block.slope.store_values(dict(enumerate(slope.tolist())))
                    if (status := found.solve(model)) != Status.OPTIMAL:
                        raise Error(
                            f"The solver found no solution in the network's box, and ended as '{status}'. "
                            "Check the model's constraints."
                        )
                    point, lps = np.nan_to_num(values_of(x)), lps + 1
                    value = float(pyo.value(own) + difference(point[None])[0])
                    if best is None or value < best[0]:
                        best, kept = (value, point), [variable.value for variable in variables]
                    before, slope = slope, difference.slope(point)
                    if value >= last - negligible or np.array_equal(slope, before):
                        break
                    last = value
    finally:
        set_values(variables, kept)
    assert best is not None
    return Descent(*best, lps)


@dataclass(frozen=True)
class _Terms:
    """added(x) - subtracted(x[order]), on the box that both networks hold in."""

    added: Network
    subtracted: Network
    order: np.ndarray

    @classmethod
    def of(cls, added: Network, subtracted: Network) -> "_Terms":
        if any(term.head or term.curvature() not in (["convex"], ["affine"]) for term in (added, subtracted)):
            raise Error("Both terms must have one output, proved convex. Fit them with shape='difference'.")
        if added.n_inputs != subtracted.n_inputs:
            raise Error(f"f takes {added.n_inputs} inputs and h {subtracted.n_inputs}. Both need the same.")
        order = order_by_name(added.metadata.input_names or (), subtracted.metadata.input_names, "f")
        return cls(added, subtracted, np.array(order or range(added.n_inputs)))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return (self.added(X) - self.subtracted(X[:, self.order]))[:, 0]

    @property
    def domain(self) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = np.array(self.subtracted.domain)[:, self.order.argsort()]
        return np.maximum(lower, self.added.domain[0]), np.minimum(upper, self.added.domain[1])

    def slope(self, point: np.ndarray) -> np.ndarray:
        """The gradient of the subtracted term."""
        return self.subtracted.gradient(point[self.order])[0][self.order.argsort()]

    def tangent_lp(self, x: list[Node], own: Node) -> BlockData:
        """A block that minimises `own + added(x) - slope . x`, where `slope` is a mutable Param."""
        block = pyo.Block(concrete=True)
        block.added = NetworkBlock(network=self.added, inputs=x, relation=">=")
        block.slope = pyo.Param(range(len(x)), mutable=True, initialize=0.0)
        tangent = sum(block.slope[i] * item for i, item in enumerate(x))
        block.objective = pyo.Objective(expr=own + block.added.outputs[0] - tangent)
        if not np.array_equal(self.domain, self.added.domain):  # a block enforces its own network's box only
            lower, upper = map(nones, self.domain)
            block.point = pyo.Var(range(len(x)), bounds=dict(enumerate(zip(lower, upper, strict=True))))
            block.inside = pyo.Constraint(
                range(len(x)), rule={i: block.point[i] == x[i] for i in block.point}
            )
        return block


def _random_points(difference: _Terms, x: list[Node], count: int, seed: int) -> np.ndarray:
    """Uniform in the inputs' box. An open side ends as far from the present value as that is from zero."""
    lower, upper = (np.clip(side, *difference.domain) for side in box_of(x, may_unfix=False))
    middle = np.clip(np.nan_to_num(values_of(x)), lower, upper)
    size = np.where(middle == 0, 1.0, abs(middle))
    lower, upper = np.where(np.isinf([lower, upper]), [middle - size, middle + size], [lower, upper])
    return np.random.default_rng(seed).uniform(lower, upper, (count, len(x)))
