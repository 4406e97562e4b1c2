"""The Pyomo face of the solver. Importing this registers it in both of Pyomo's factories.

`components` walks a model and `compile` makes arrays of it. `classic` and `contrib` are Pyomo's two
interfaces to one `driver`, and `loading` puts the answer back. `conflicts` explains a model that has none.
"""

from pyomo.contrib.solver.common.factory import SolverFactory

from .classic import Solver
from .compile import Compiled, Compiler
from .components import contents_of
from .conflicts import Conflict, find_conflict
from .contrib import ContribSolver
from .loading import load
from .transformation import DropSides

__all__ = ["Compiled", "Compiler", "Conflict", "DropSides", "Solver", "contents_of", "find_conflict", "load"]

SolverFactory.register("icnn", doc="HiGHS, with special methods for pyomo_icnn blocks")(ContribSolver, Solver)
