"""What a layer can do to its arguments. Each operation states its own facts, in a file of its own."""

from .log_softmax import LogSoftmax
from .maximum import Maximum, chords
from .operation import Interval, Lines, Operation
from .rows import Draft, Kinks, UnitTerms
from .sigmoid import Sigmoid
from .softmax import Softmax

__all__ = [
    "Draft",
    "Interval",
    "Kinks",
    "Lines",
    "LogSoftmax",
    "Maximum",
    "Operation",
    "Sigmoid",
    "Softmax",
    "UnitTerms",
    "chords",
]
