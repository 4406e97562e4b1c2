"""Uncertainty sets learned from past scenarios. Only fitting needs torch."""

from .base import ScenarioSet
from .constraints import generate_constraints
from .contextual import ClusteredSets, ContextualSet, MovingSet
from .convex import ConvexSet, Ellipsoid, UnionSet
from .files import load_uncertainty
from .fitting import fit_contextual, fit_uncertainty
from .one_class import OneClassSet

__all__ = [
    "ClusteredSets",
    "ContextualSet",
    "ConvexSet",
    "Ellipsoid",
    "MovingSet",
    "OneClassSet",
    "ScenarioSet",
    "UnionSet",
    "fit_contextual",
    "fit_uncertainty",
    "generate_constraints",
    "load_uncertainty",
]
