"""Minimising a difference of convex networks by a sequence of LPs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.expr import identify_variables

from ..blocks import NetworkBlock
from ..blocks.inputs import box_of, linear_inputs, values_of
from ..errors import Error
from ..network import Network
from ..onnx_io import load
from .functions import LearnedFunction
from .replacing.solving import find_solver, solve, switched, temporary

MOST_LPS = 100  # per start


@dataclass(frozen=True)
class Descent:
    """The best point found, where no further LP improves. It is not proved to be the global minimum."""

    objective: float
    x: np.ndarray
    lps: int


def minimize_difference(
    model: Any,
    function: LearnedFunction | tuple[Any, Any],
    inputs: Any,
    *,
    context: Any = None,
    starts: int = 8,
    solver: Any = "highs",
    seed: int = 0,
) -> Descent:
    """Minimise f(inputs) - h(inputs), plus the model's own objective if it has one, over the model.

    Each LP replaces h by its tangent at the last point, so the value never rises. The model's variables
    are left at the best point, and the model is otherwise as it was.

    Args:
        function: A result of `fit_function(shape="difference")`, or a pair of convex networks (f, h).
        inputs: As for a block.
        starts: How many first tangents to try.
    """
    terms = function.terms() if isinstance(function, LearnedFunction) else function
    if not isinstance(terms, tuple | list) or len(terms) != 2 or starts < 1:
        raise Error("Give a fitted difference or a pair of convex networks, and at least one start.")
    added, subtracted = (load(term, context=context) for term in terms)
    if any(term.head or term.curvature() not in (["convex"], ["affine"]) for term in (added, subtracted)):
        raise Error("Both terms must have one output, proved convex. Fit them with shape='difference'.")
    x, solver = linear_inputs(inputs, subtracted.n_inputs), find_solver(solver)
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if any(objective.sense != pyo.minimize for objective in objectives):
        raise Error("The model maximises its objective. Negate it and minimise.")
    own = sum(objective.expr for objective in objectives)
    variables = ComponentSet([*model.component_data_objects(pyo.Var), *identify_variables(sum(x))])
    best, kept, lps = None, [variable.value for variable in variables], 0

    try:
        with temporary(model, "difference", pyo.Block(concrete=True)) as block, switched(off=objectives):
            block.added = NetworkBlock(network=added, inputs=x, relation=">=")
            block.slope = pyo.Param(range(len(x)), mutable=True, initialize=0.0)
            tangent = sum(block.slope[i] * item for i, item in enumerate(x))
            block.objective = pyo.Objective(expr=own + block.added.outputs[0] - tangent)
            for point in _first_points(added, subtracted, x, starts, seed):
                last = np.inf
                for _ in range(MOST_LPS):
                    block.slope.store_values(dict(enumerate(subtracted.gradient(point)[0].tolist())))
                    if not solve(solver, model):
                        raise Error(
                            "The model has no solution inside the network's box. Check its constraints."
                        )
                    point, lps = np.nan_to_num(values_of(x)), lps + 1
                    value = float(pyo.value(own) + added(point).item() - subtracted(point).item())
                    if best is None or value < best[0]:
                        best, kept = (value, point), [variable.value for variable in variables]
                    if value > last - 1e-9 * (1 + abs(value)):
                        break
                    last = value
    finally:
        for variable, number in zip(variables, kept, strict=True):
            variable.set_value(number, skip_validation=True)
    assert best is not None
    return Descent(*best, lps)


def _first_points(added: Network, subtracted: Network, x: list[Any], count: int, seed: int) -> np.ndarray:
    """The lowest of many random points in the box, and then others of them."""
    lower, upper = (np.clip(side, *added.domain) for side in box_of(x, may_unfix=False))
    middle = np.clip(np.nan_to_num(values_of(x)), lower, upper)
    lower, upper = (
        np.where(np.isfinite(lower), lower, middle - 1),
        np.where(np.isfinite(upper), upper, middle + 1),
    )
    points = np.random.default_rng(seed).uniform(lower, upper, (1000 + count, len(x)))
    return points[[int(np.argmin(added(points) - subtracted(points))), *range(count - 1)]]
