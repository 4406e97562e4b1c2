"""Tree ensembles as plain data. The operation that puts one into a network is `operations.Trees`."""

from .ensemble import Ensemble, Paths
from .thresholds import Thresholds

__all__ = ["Ensemble", "Paths", "Thresholds"]
