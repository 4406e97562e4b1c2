"""Replacing a model's own constraints by a learned set, and refining to a checked solution."""

from .gathering import NothingFeasible
from .labelling import Interrupted, Labeller, OracleDied, OutOfLabels
from .repairing import repair
from .replace import replace_constraints
from .replacement import Replacement
from .results import Solution, Sweep
from .sampling import sample
from .submodel import SubModel

__all__ = [
    "Interrupted",
    "Labeller",
    "NothingFeasible",
    "OracleDied",
    "OutOfLabels",
    "Replacement",
    "Solution",
    "SubModel",
    "Sweep",
    "repair",
    "replace_constraints",
    "sample",
]
