"""Robust optimisation of Pyomo models, in one stage or two. Only training needs torch."""

from .exact import ccg
from .features import Features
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
    "score",
]
