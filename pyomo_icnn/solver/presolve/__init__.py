"""What is done to a problem before any method sees it."""

from .box import bounded_box, tight_box
from .elimination import eliminate
from .forced_inputs import with_forced_inputs
from .scaling import ScaledProblem

__all__ = ["ScaledProblem", "bounded_box", "eliminate", "tight_box", "with_forced_inputs"]
