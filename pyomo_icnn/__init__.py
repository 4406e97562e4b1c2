"""Trained networks and trees as Pyomo blocks, and a solver for the models that hold them."""

from importlib import import_module
from types import ModuleType

from . import solver as solver  # registers SolverFactory("icnn")
from .blocks import FeasibleSetBlock, NetworkBlock, convex_hull
from .errors import Error
from .network import Network
from .onnx_io import load
from .solver import Conflict, find_conflict

__all__ = [
    "Conflict",
    "Error",
    "FeasibleSetBlock",
    "Network",
    "NetworkBlock",
    "convex_hull",
    "find_conflict",
    "load",
]


def __getattr__(name: str) -> ModuleType:
    """Import a subpackage on first use, as some need torch or matplotlib."""
    if name in ("analysis", "learn", "plot", "robust"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
