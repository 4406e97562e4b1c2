"""Imports SciPy without Pyomo's import hook, which would load all of `scipy.stats` and take a second.

Pyomo still runs that hook if it comes to use SciPy itself.
"""

import sys

import pyomo.common.dependencies  # noqa: F401  (first, or it finds SciPy loaded and runs the hook at once)

_finders = list(sys.meta_path)
sys.meta_path[:] = [finder for finder in _finders if not type(finder).__module__.startswith("pyomo.")]
try:
    import scipy  # noqa: F401
finally:
    sys.meta_path[:] = _finders
