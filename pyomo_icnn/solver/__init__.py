"""The "icnn" solver. Importing this registers it, and its transformation, with Pyomo."""

from .compile import Compiled, Compiler
from .direct import Lifted
from .node_lps import batched_simplex
from .plugin import Solver, load
from .problem import Problem, Use
from .run import Run, Settings
from .strategy import solve
from .transformation import DropSides

__all__ = [
    "Compiled",
    "Compiler",
    "DropSides",
    "Lifted",
    "Problem",
    "Run",
    "Settings",
    "Solver",
    "Use",
    "batched_simplex",
    "load",
    "solve",
]
