# TEMPORARY: import these from `backends`
from ..backends import session as own_threads
from ..backends.program import INFINITE, MAX_BOOST, Program, Rows

__all__ = ["INFINITE", "MAX_BOOST", "Program", "Rows", "own_threads"]
