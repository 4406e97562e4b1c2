"""Linear and mixed-integer programs, their scaling, and the one way into HiGHS and SCIP."""

from .forced import forced_values
from .highs import HighsModel, session
from .milp import Limits, Outcome, minimize
from .program import Program, Rows
from .propagation import propagate, tighten_big_m
from .scaling import Scaling
from .scip import ScipModel, pyscipopt
from .status import Status
from .warm_start import WarmLPs

__all__ = [
    "HighsModel",
    "Limits",
    "Outcome",
    "Program",
    "Rows",
    "Scaling",
    "ScipModel",
    "Status",
    "WarmLPs",
    "forced_values",
    "minimize",
    "propagate",
    "pyscipopt",
    "session",
    "tighten_big_m",
]
