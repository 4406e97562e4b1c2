"""Replacing a model's own constraints by a learned set, and refining to a checked solution."""

from .labelling import Interrupted, Labeller, OracleDied
from .learning import NothingFeasible
from .replacement import Replacement, replace_constraints
from .results import Solution, Sweep
from .sampling import sample
from .submodel import SubModel

__all__ = [
    "Interrupted",
    "Labeller",
    "NothingFeasible",
    "OracleDied",
    "Replacement",
    "Solution",
    "SubModel",
    "Sweep",
    "replace_constraints",
    "sample",
]
