"""Network, box and relation in; sparse rows, bounds and integrality out."""

from .embedding import TIGHTEN_SECONDS, Embedding, Summary, UnboundedInput, embed
from .formulate import Formulation, formulate, outward
from .program import Program, Rows, own_threads
from .tighten import NEW_OBJECTIVES, chord_rows, shrink_big_m, shrink_triangles, tighten, tighten_ranges

__all__ = [
    "NEW_OBJECTIVES",
    "TIGHTEN_SECONDS",
    "Embedding",
    "Formulation",
    "Program",
    "Rows",
    "Summary",
    "UnboundedInput",
    "chord_rows",
    "embed",
    "formulate",
    "outward",
    "own_threads",
    "shrink_big_m",
    "shrink_triangles",
    "tighten",
    "tighten_ranges",
]
