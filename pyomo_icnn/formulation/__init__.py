"""Network, box and relation in; sparse rows, bounds and integrality out."""

from .embedding import TIGHTEN_SECONDS, Embedding, Summary, UnboundedInput, embed
from .formulate import Formulation, formulate, outward
from .program import Program, Rows, own_threads
from .tighten import tighten

__all__ = [
    "TIGHTEN_SECONDS",
    "Embedding",
    "Formulation",
    "Program",
    "Rows",
    "Summary",
    "UnboundedInput",
    "embed",
    "formulate",
    "outward",
    "own_threads",
    "tighten",
]
