"""How this package's LPs and MILPs are set up for the back end."""

from typing import Any

import numpy as np

from ..backends import Limits, Rows
from ..deadline import NEVER, Deadline
from ..network import Affine

TOLERANCE = 1e-8  # of HiGHS, on scaled rows; well under the violation that scoring looks for
LP_OPTIONS: dict[str, Any] = {"primal_feasibility_tolerance": TOLERANCE, "presolve": "off"}  # of a kept LP
THOROUGH: dict[str, Any] = {"mip_heuristic_run_rins": True, "mip_heuristic_run_root_reduced_cost": True}
OPTIONS: dict[str, Any] = {
    "primal_feasibility_tolerance": TOLERANCE,
    "mip_feasibility_tolerance": TOLERANCE,
    "mip_allow_restart": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
    **dict.fromkeys(THOROUGH, False),
}


def milp_limits(gap: float = 0.0, nodes: int | None = None, deadline: Deadline = NEVER) -> Limits:
    """End at a relative gap, at a deadline, or after so many nodes once there is a point."""
    return Limits(deadline, rel_gap=gap, abs_gap=0.0, nodes=nodes, insist=True)


EXACT = milp_limits()


def nonpositive(body: Affine) -> Rows:
    """The rows `body <= 0`."""
    return Rows.between(-np.inf, body, 0)
