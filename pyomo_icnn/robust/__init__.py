"""Robust optimisation of Pyomo models, in one stage or two. Only training needs torch."""

from importlib import import_module
from typing import Any

from ..errors import needs_extra
from .adversary.scoring import score
from .methods.adaptability import k_adaptable
from .methods.baselines import relaxed, static
from .methods.ccg import ccg
from .methods.constraints import generate_constraints
from .methods.default import solve
from .methods.polishing import polish
from .neural.method import neur2ro
from .neural.value_network import ValueNetwork
from .problem import Features, Problem
from .results import Result, Score
from .sets import (
    ClusteredSets,
    ContextualSet,
    ConvexSet,
    Ellipsoid,
    MovingSet,
    OneClassSet,
    ScenarioSet,
    UnionSet,
    fit_contextual,
    fit_uncertainty,
    load_uncertainty,
)
from .sets.polyhedron import Polyhedron, WorstCase

__all__ = [
    "ClusteredSets",
    "ContextualSet",
    "ConvexSet",
    "Ellipsoid",
    "Features",
    "MovingSet",
    "OneClassSet",
    "Polyhedron",
    "Problem",
    "Result",
    "ScenarioSet",
    "Score",
    "UnionSet",
    "ValueNetwork",
    "WorstCase",
    "ccg",
    "fit_contextual",
    "fit_uncertainty",
    "generate_constraints",
    "k_adaptable",
    "load_uncertainty",
    "neur2ro",
    "polish",
    "relaxed",
    "score",
    "solve",
    "static",
]

TRAINING = {"collect": "data", "fit_value_network": "training"}


def __getattr__(name: str) -> Any:
    """Import what trains on first use, as it needs the 'train' extra."""
    if name not in TRAINING:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("train"):
        return getattr(import_module(f"{__name__}.neural.{TRAINING[name]}"), name)
