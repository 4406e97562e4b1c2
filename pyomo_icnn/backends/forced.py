"""Finding the functions that a program's rows hold at one value."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..deadline import NEVER, Deadline
from ..network import Affine, Array
from .milp import Limits, minimize
from .program import Program


def forced_values(
    program: Program, functions: Affine, play: Callable[[Array], Array], deadline: Deadline = NEVER
) -> Array:
    """The value of each function that the LP relaxation does not let move, and NaN for the others.

    One point gives the candidates. A random sum of those is then minimised and maximised. If neither moves
    any of them, all are forced, as a random sum of functions that can vary is almost never constant.

    Args:
        program: The rows and bounds.
        functions: Of its columns. They must be bounded.
        play: From their values, how far each may move and still count as forced. NaN rules one out.
        deadline: When to give up.
    """
    lp, rng = replace(program, integer=np.zeros(program.width, bool)), np.random.default_rng(0)

    def values_under(weights: Array) -> Array:
        point = minimize(lp, functions.mapped(weights[None]), Limits(deadline)).point
        return np.full(len(functions), np.nan) if point is None else functions(point)

    values = values_under(np.zeros(len(functions)))
    allowed = play(values)
    is_forced, count = ~np.isnan(values + allowed), 0
    while is_forced.sum() not in (0, count):
        count, weights = is_forced.sum(), np.where(is_forced, rng.uniform(1, 2, len(values)) / allowed, 0.0)
        for sign in (1, -1):
            is_forced &= abs(values_under(sign * weights) - values) <= allowed
    return np.where(is_forced, values, np.nan)
