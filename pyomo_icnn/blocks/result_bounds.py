"""The bounds that a block puts on its result variables, told apart from those that the user sets."""

from typing import Any

import numpy as np
from pyomo.core import Reals

from ..network import Array
from .interior import nones


class ResultBounds:
    def __init__(self, variables: list[Any]) -> None:
        self._variables = variables
        self._own: list[tuple[float | None, float | None]] = [(None, None)] * len(variables)

    def set(self, lower: Array, upper: Array) -> None:
        """Put a range on the variables, but keep any bound that the user set."""
        new = list(zip(nones(lower), nones(upper), strict=True))
        for variable, (old_low, old_high), (low, high) in zip(self._variables, self._own, new, strict=True):
            if _is_ours(variable._lb, old_low):
                variable.setlb(low)
            if _is_ours(variable._ub, old_high):
                variable.setub(high)
        self._own = new

    def implied(self) -> tuple[Array, Array]:
        """Which variables have no lower bound from the user, and which no upper bound."""
        pairs = zip(self._variables, self._own, strict=True)
        free = [(not v.fixed and v.domain is Reals, v, own) for v, own in pairs]
        ours = [(ok and _is_ours(v._lb, own[0]), ok and _is_ours(v._ub, own[1])) for ok, v, own in free]
        return tuple(np.array(ours).T)


def _is_ours(bound: Any, ours: float | None) -> bool:
    return bound is None or (isinstance(bound, float) and bound == ours)
