"""Uncertainty sets, stated or learned from past scenarios. Only fitting needs torch."""

from .base import ScenarioSet
from .contextual import ClusteredSets, ContextualSet, MovingSet
from .convex import ConvexSet, Ellipsoid, UnionSet
from .fitting import fit_contextual, fit_uncertainty
from .loading import load_uncertainty
from .one_class import OneClassSet
from .polyhedron import Polyhedron, WorstCase

__all__ = [
    "ClusteredSets",
    "ContextualSet",
    "ConvexSet",
    "Ellipsoid",
    "MovingSet",
    "OneClassSet",
    "Polyhedron",
    "ScenarioSet",
    "UnionSet",
    "WorstCase",
    "fit_contextual",
    "fit_uncertainty",
    "load_uncertainty",
]
