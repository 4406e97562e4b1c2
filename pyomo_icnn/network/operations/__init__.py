"""What a layer can do to its arguments. Each operation states its own facts, in a file of its own."""

from .curve import Curve
from .elu import Elu
from .exp import Exp
from .gelu import Gelu, NormalCdf
from .log import Log
from .log_add_exp import LogAddExp
from .log_softmax import LogSoftmax
from .maximum import Maximum, chords
from .operation import HUGE, Interval, Lines, Operation
from .power import Power
from .product import Product
from .rows import Draft, Kinks, UnitTerms
from .sigmoid import Sigmoid
from .silu import Silu
from .sine import Sine
from .softmax import Softmax
from .softplus import Softplus
from .softsign import Softsign
from .tanh import Tanh

__all__ = [
    "HUGE",
    "Curve",
    "Draft",
    "Elu",
    "Exp",
    "Gelu",
    "Interval",
    "Kinks",
    "Lines",
    "Log",
    "LogAddExp",
    "LogSoftmax",
    "Maximum",
    "NormalCdf",
    "Operation",
    "Power",
    "Product",
    "Sigmoid",
    "Silu",
    "Sine",
    "Softmax",
    "Softplus",
    "Softsign",
    "Tanh",
    "UnitTerms",
    "chords",
]
