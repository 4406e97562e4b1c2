"""Robust optimisation of Pyomo models, in one stage or two. Only training needs torch."""

from .baselines import relaxed, static
from .default import solve
from .exact import ccg
from .features import Features
from .polishing import polish
from .results import Result, Score, Step
from .scoring import score
from .sets import Polyhedron, UncertaintySet, WorstCase
from .statement import Problem

__all__ = [
    "Features",
    "Polyhedron",
    "Problem",
    "Result",
    "Score",
    "Step",
    "UncertaintySet",
    "WorstCase",
    "ccg",
    "polish",
    "relaxed",
    "score",
    "solve",
    "static",
]
