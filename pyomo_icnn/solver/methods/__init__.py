"""The solver's methods. Each is a module that says what structure it accepts, and solves it.

They are tried in this order until the run is over, so a method may leave a problem unfinished: its
incumbent and its bound pass to the next.
"""

from typing import Protocol

from ..run import Run
from . import (
    box_search,
    branch_and_cut,
    cell_search,
    chain,
    cutting_planes,
    decomposition,
    lifted,
    multistart,
    rays,
    shared_decisions,
    spatial,
    taylor_search,
    threshold_dive,
    unit_search,
    warm_start,
)


class Method(Protocol):
    """What a module here provides."""

    def accepts(self, run: Run) -> bool:
        """Whether the problem has the structure that the method needs."""

    def solve(self, run: Run) -> None:
        """Improve the run's incumbent and dual bound. It may raise TimeoutError at the deadline."""


METHODS: dict[str, Method] = {
    "warm_start": warm_start,
    "cutting_planes": cutting_planes,
    "branch_and_cut": branch_and_cut,
    "rays": rays,
    "cell_search": cell_search,
    "shared_decisions": shared_decisions,
    "taylor_search": taylor_search,
    "chain": chain,
    "decomposition": decomposition,
    "threshold_dive": threshold_dive,
    "box_search": box_search,
    "unit_search": unit_search,
    "multistart": multistart,
    "spatial": spatial,
    "lifted": lifted,
}
