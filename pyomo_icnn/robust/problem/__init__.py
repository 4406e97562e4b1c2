"""The statement of a robust problem, read from a Pyomo model."""

from .biaffine import Biaffine
from .features import Features
from .scaled import GAP, MARGIN, CostScale, UnboundedObjective
from .statement import Problem

__all__ = ["GAP", "MARGIN", "Biaffine", "CostScale", "Features", "Problem", "UnboundedObjective"]
