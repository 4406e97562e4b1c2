"""Robust optimisation of Pyomo models, in one stage or two. Only training needs torch."""

from importlib import import_module
from typing import Any

from ..errors import needs_extra
from .adaptability import k_adaptable
from .baselines import relaxed, static
from .default import solve
from .exact import ccg
from .features import Features
from .neural.method import neur2ro
from .neural.value_network import ValueNetwork
from .polishing import polish
from .results import Result, Score
from .scoring import score
from .sets import Polyhedron, WorstCase
from .statement import Problem
from .uncertainty import (
    ContextualSet,
    ConvexSet,
    Ellipsoid,
    OneClassSet,
    ScenarioSet,
    UnionSet,
    fit_contextual,
    fit_uncertainty,
    generate_constraints,
    load_uncertainty,
)

__all__ = [
    "ContextualSet",
    "ConvexSet",
    "Ellipsoid",
    "Features",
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
