"""Tree ensembles as plain data, and the operation that puts one into a network."""

from .ensemble import Ensemble, Paths
from .operation import Trees
from .thresholds import Thresholds

__all__ = ["Ensemble", "Paths", "Thresholds", "Trees"]
