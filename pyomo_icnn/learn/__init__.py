"""Learning sets and functions that embed in Pyomo. Needs the 'train' extra."""

from ..errors import needs_extra

with needs_extra("train"):
    from .difference import Descent, minimize_difference
    from .functions import LearnedFunction, fit_function
    from .loop import History, train
    from .modules import ICNN, PICNN
    from .replacing import (
        Interrupted,
        Labeller,
        NothingFeasible,
        OracleDied,
        OutOfLabels,
        Replacement,
        Solution,
        SubModel,
        Sweep,
        repair,
        replace_constraints,
        sample,
    )
    from .sets import LearnedSet, fit_set
    from .ternary import TernaryNetwork, fit_ternary

__all__ = [
    "ICNN",
    "PICNN",
    "Descent",
    "History",
    "Interrupted",
    "Labeller",
    "LearnedFunction",
    "LearnedSet",
    "NothingFeasible",
    "OracleDied",
    "OutOfLabels",
    "Replacement",
    "Solution",
    "SubModel",
    "Sweep",
    "TernaryNetwork",
    "fit_function",
    "fit_set",
    "fit_ternary",
    "minimize_difference",
    "repair",
    "replace_constraints",
    "sample",
    "train",
]
