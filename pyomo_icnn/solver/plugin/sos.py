"""Special ordered sets as binaries, which every method can take.

In a set of level k, only k neighbouring members may differ from zero. A binary y[j] says that this window
starts at member j or later, so branching on it halves the set. With y[j] = 1 for j <= 0, and y[j] = 0 past
the last start,

    y[j] >= y[j + 1]   and   lower * open <= member[i] <= upper * open,

where open = y[i - k + 1] - y[i + 1].
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pyomo.core import value
from pyomo.core.base.sos import SOSConstraintData
from pyomo.core.base.var import VarData

from ...backends import Rows
from ...backends.program import INFINITE
from ...errors import Error
from ...network import Affine, Array
from ..presolve import tight_box
from ..problem import HostProblem

ROOM = 1.01  # on a member's bounds, so that the new rows take no dual value from the user's own


def members_of(constraint: SOSConstraintData) -> list[VarData]:
    """A set's variables, in the order of their weights."""
    return [variable for variable, _ in sorted(constraint.get_items(), key=lambda item: value(item[1]))]


def with_sos(
    problem: HostProblem, sets: Sequence[SOSConstraintData], members: Affine
) -> tuple[HostProblem, Array]:
    """Add the binaries and rows of some sets, after all others.

    Args:
        problem: The rest of the model.
        sets: The constraints.
        members: Their variables as functions of the columns, set after set.

    Returns:
        The larger problem, and the number of the set that each new row belongs to.

    Raises:
        Error: If neither its bounds nor the model's rows bound a member.
    """
    if not sets:
        return problem, np.zeros(0, int)
    sizes, levels = np.array([(each.num_variables(), each.level) for each in sets], int).T
    counts = np.maximum(sizes - levels, 0)  # of binaries
    owner = np.arange(len(sets)).repeat(sizes)
    place = np.arange(len(owner)) - (sizes.cumsum() - sizes)[owner]

    def starts_from(j: Array) -> Affine:
        """y[j] in the set of each member."""
        columns = problem.width + (counts.cumsum() - counts)[owner] + j - 1
        is_column = (j > 0) & (j <= counts[owner])
        return Affine.columns(columns * is_column).scaled(is_column * 1.0).shifted(1.0 * (j <= 0))

    is_open = starts_from(place - levels[owner] + 1) - starts_from(place + 1)
    (lower, upper), may_close = _ranges(problem, members), is_open.varies
    for at in np.flatnonzero(may_close & (np.maximum(-lower, upper) >= INFINITE)):
        constraint = sets[owner[at]]
        member = members_of(constraint)[place[at]]
        raise Error(
            f"The SOSConstraint '{constraint.name}' needs bounds on '{member.name}'. "
            "Give it a lower and an upper bound, or use a solver that branches on SOS, such as SCIP."
        )
    is_ordered = (place > 0) & (place < counts[owner])
    floors, ceilings = (is_open.scaled(ROOM * np.where(may_close, end, 0.0)) for end in (lower, upper))
    parts = [
        (starts_from(place) - starts_from(place + 1), is_ordered),
        (members - floors, may_close & (lower != 0)),
        (ceilings - members, may_close & (upper != 0)),
    ]
    rows = [Rows.between(0, body[wanted], np.inf) for body, wanted in parts]
    host = problem.host.extended(rows, np.zeros(counts.sum()), 1.0, True)
    larger = replace(problem, host=host, cost=np.append(problem.cost, np.zeros(counts.sum())))
    return larger, np.concatenate([owner[wanted] for _, wanted in parts])


def _ranges(problem: HostProblem, members: Affine) -> tuple[Array, Array]:
    """Bounds on the members. An end is 0 only where a variable's own bound says so."""
    # Rows that cannot bind say that a member may be pushed either way, as a set may push it.
    host = problem.host.extended([Rows.between(-10 * INFINITE, members, 10 * INFINITE)])
    lower, upper = members.interval(*tight_box(replace(problem, host=host), with_results=True))
    least, most = members.interval(host.lower, host.upper)
    room = 1e-6 * np.nan_to_num(upper - lower, posinf=0.0) + 1e-9
    return np.where(least >= 0, 0.0, np.minimum(lower, -room)), np.where(
        most <= 0, 0.0, np.maximum(upper, room)
    )
