"""The bounds that a block puts on its result variables, told apart from those that the user sets."""

from typing import Any

from pyomo.core import Reals
from pyomo.core.base.var import VarData

from .pyomo_hooks import stated_bounds

Range = tuple[float | None, float | None]


class ResultBounds:
    """Remembers the range that it last put on each variable."""

    def __init__(self, variables: list[VarData]) -> None:
        self._variables = variables
        self._own: list[Range] = [(None, None)] * len(variables)

    def set(self, ranges: list[Range]) -> None:
        """Put a range on each variable, but keep any bound that the user set."""
        for variable, old, new in zip(self._variables, self._own, ranges, strict=True):
            lower, upper = stated_bounds(variable)
            if _is_ours(lower, old[0]):
                variable.lower = new[0]
            if _is_ours(upper, old[1]):
                variable.upper = new[1]
        self._own = ranges

    def are_ours(self) -> list[tuple[bool, bool]]:
        """For each variable, whether it has no lower bound from the user, and whether no upper bound."""
        found = []
        for variable, own in zip(self._variables, self._own, strict=True):
            (lower, upper), is_real = stated_bounds(variable), variable.domain is Reals
            found.append((is_real and _is_ours(lower, own[0]), is_real and _is_ours(upper, own[1])))
        return found


def _is_ours(bound: Any, ours: float | None) -> bool:
    return bound is None or (isinstance(bound, float) and bound == ours)
