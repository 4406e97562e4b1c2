"""Time limits."""

import time

import numpy as np

from .arguments import require_sizes


class Deadline:
    """The end of a time limit in seconds, from now. None never ends."""

    def __init__(self, timelimit: float | None = None) -> None:
        require_sizes(timelimit=timelimit)
        self._limit, self._started = np.inf if timelimit is None else timelimit, time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def left(self) -> float:
        return max(0.0, self._limit - self.elapsed)

    def share(self, fraction: float) -> "Deadline":
        """An earlier deadline, after this fraction of the time that is left."""
        return Deadline(self.left * fraction)
