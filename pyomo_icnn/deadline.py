"""Time limits, and Ctrl-C as a way to reach them early."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .arguments import require_sizes

interruption = threading.Event()  # set from Ctrl-C until the end of `deferred_interrupts`


class Deadline:
    """The end of a time limit in seconds, from now. None never ends."""

    def __init__(self, timelimit: float | None = None) -> None:
        require_sizes(timelimit=timelimit)
        self._limit, self._started = np.inf if timelimit is None else timelimit, time.monotonic()

    @property
    def elapsed(self) -> float:
        """Seconds since the start."""
        return time.monotonic() - self._started

    @property
    def left(self) -> float:
        """Seconds until the end. A deferred Ctrl-C leaves none."""
        return 0.0 if interruption.is_set() else max(0.0, self._limit - self.elapsed)

    def share(self, fraction: float) -> "Deadline":
        """An earlier deadline, after this fraction of the time that is left."""
        return Deadline(self.left * fraction)


NEVER = Deadline()


@contextmanager
def deferred_interrupts() -> Iterator[None]:
    """While inside, Ctrl-C ends every deadline, so that work stops in good order.

    KeyboardInterrupt is raised on leaving, unless the code inside has cleared `interruption`.
    A signal handler of the user's own is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: interruption.set())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interruption.is_set():
            interruption.clear()
            raise KeyboardInterrupt
