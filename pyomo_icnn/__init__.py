"""ReLU networks from ONNX as Pyomo blocks: an LP when convex, a tight MIP otherwise."""

from importlib import import_module
from types import ModuleType

from . import solver as solver  # registers SolverFactory("icnn")
from .blocks import FeasibleSetBlock, NetworkBlock
from .errors import Error
from .network import Network
from .onnx_io import load

__all__ = ["Error", "FeasibleSetBlock", "Network", "NetworkBlock", "load"]


def __getattr__(name: str) -> ModuleType:
    """Import a subpackage on first use, as some need torch or matplotlib."""
    if name in ("analysis", "learn", "plot", "robust"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
