"""Learning sets and functions that embed in Pyomo. Needs the 'train' extra."""

from ..errors import needs_extra

with needs_extra("train"):
    from .functions import LearnedFunction, fit_function
    from .loop import History, train
    from .modules import ICNN, PICNN
    from .sets import LearnedSet, fit_set

__all__ = ["ICNN", "PICNN", "History", "LearnedFunction", "LearnedSet", "fit_function", "fit_set", "train"]
