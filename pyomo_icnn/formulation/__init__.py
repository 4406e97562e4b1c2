"""Network, box and relation in; sparse rows, bounds and integrality out."""

from .embedding import Embedding, UnboundedInput, embed
from .formulate import Formulation, formulate
from .scales import outward
from .summary import Summary
from .tighten import NEW_OBJECTIVES, chord_rows, shrink_big_m, shrink_triangles, tighten, tighten_ranges

__all__ = [
    "NEW_OBJECTIVES",
    "Embedding",
    "Formulation",
    "Summary",
    "UnboundedInput",
    "chord_rows",
    "embed",
    "formulate",
    "outward",
    "shrink_big_m",
    "shrink_triangles",
    "tighten",
    "tighten_ranges",
]
