"""A short branch and bound on the LP of tree ensembles, for any host.

With few trees that LP is nearly tight, and a handful of branches close the gap long before HiGHS has ended
its presolve and its cuts. If they do not, HiGHS takes over with the incumbent.
"""

import numpy as np

from ...backends import Status
from ...network import Array
from ..run import Run
from ..search.lifting import Lifted
from ..tree import Nodes, Tree, select

MAX_NODES, PATIENCE = 300, 50  # after the second, it dives to any point
MAX_NONZEROS = 2_000_000  # HiGHS cannot be stopped in time on more
WHOLE = 1e-9


def accepts(run: Run) -> bool:
    """Trees, and no unit that would need a big-M or a nonlinear row."""
    groups = run.problem.binding
    return run.problem.has_jumps and all(group.network.has_jumps and not group.is_smooth for group in groups)


def solve(run: Run) -> None:
    """Search best-first."""
    program = Lifted(run.problem, run.box, run.deadline).program
    if program.rows.body.weight.nnz > MAX_NONZEROS:
        return
    run.method = "threshold search"
    highs, integers = run.highs(program, relaxed=True, presolve="off"), np.flatnonzero(program.integer)
    uses = np.bincount(program.rows.body.weight.indices, minlength=program.width)[integers]
    tree, last = Tree(lambda: run.cutoff, batch=1), run.nodes + MAX_NODES

    def children(bound: float, lower: Array, upper: Array) -> Nodes | None:
        """Solve a node's LP. The child that is nearer to its solution comes first."""
        highs.set_column_bounds(integers.astype(np.int32), lower, upper)
        if (status := highs.solve(run.deadline)) != Status.OPTIMAL:
            tree.close(np.inf if status == Status.INFEASIBLE else bound)
            return None
        bound, values = max(bound, highs.value), highs.point[integers]
        run.update_incumbent(highs.point)
        fraction = abs(values - values.round())
        if bound > run.cutoff or not (fraction > WHOLE).any():
            tree.close(bound)
            return None
        at = (fraction * np.sqrt(uses)).argmax()
        nodes = {"lower": np.array([lower] * 2), "upper": np.array([upper] * 2)}
        is_up = int(values[at].round() > values[at])
        nodes["upper"][is_up, at], nodes["lower"][1 - is_up, at] = np.floor(values[at]), np.ceil(values[at])
        return nodes | {"bound": np.full(2, bound)}

    def expand(nodes: Nodes) -> Nodes:
        """Follow the nearer child, whose LP starts near its solution, while it is among the best nodes."""
        while (pair := children(nodes["bound"][0], nodes["lower"][0], nodes["upper"][0])) is not None:
            is_lost = run.incumbent is None and run.nodes > last - MAX_NODES + PATIENCE
            if run.nodes >= last or (pair["bound"][0] > tree.bound + run.gap and not is_lost):
                return pair
            tree.push(select(pair, slice(1, 2)))
            run.nodes, nodes = run.nodes + 1, pair
        return select(nodes, slice(0))

    root = {"lower": program.lower[integers], "upper": program.upper[integers], "bound": np.array(-np.inf)}
    tree.push({name: array[None] for name, array in root.items()})
    run.search(tree, expand, lambda: run.nodes >= last)
