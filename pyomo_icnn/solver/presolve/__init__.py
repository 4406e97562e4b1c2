"""What is done to a problem before any method sees it."""

from .box import tight_box
from .scaling import ScaledProblem

__all__ = ["ScaledProblem", "tight_box"]
