"""The "icnn" solver. Importing this registers it, and its transformation, with Pyomo."""

from .compile import Compiled, Compiler
from .plugin import Solver, load
from .problem import Group, HostProblem
from .run import Settings
from .search.lifting import lift
from .solving import Answer, solve
from .transformation import DropSides

__all__ = [
    "Answer",
    "Compiled",
    "Compiler",
    "DropSides",
    "Group",
    "HostProblem",
    "Settings",
    "Solver",
    "lift",
    "load",
    "solve",
]
