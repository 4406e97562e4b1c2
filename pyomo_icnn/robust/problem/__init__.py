"""The statement of a robust problem, read from a Pyomo model."""

from .biaffine import Biaffine
from .features import Features
from .statement import MARGIN, Problem

__all__ = ["MARGIN", "Biaffine", "Features", "Problem"]
