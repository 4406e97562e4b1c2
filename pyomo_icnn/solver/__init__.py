"""The "icnn" solver. Importing this registers it, and its transformation, with Pyomo."""

from .plugin import Compiled, Compiler, Conflict, DropSides, Solver, contents_of, find_conflict, load
from .problem import Group, HostProblem
from .run import Settings
from .search.lifting import lift
from .solving import Answer, solve

__all__ = [
    "Answer",
    "Compiled",
    "Compiler",
    "Conflict",
    "DropSides",
    "Group",
    "HostProblem",
    "Settings",
    "Solver",
    "contents_of",
    "find_conflict",
    "lift",
    "load",
    "solve",
]
