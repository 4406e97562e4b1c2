"""The "icnn" solver. Importing this registers it, and its transformation, with Pyomo."""

from .compile import Compiled, Compiler
from .direct import Lifted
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
    "load",
    "solve",
]
