"""How often a tree search tries a local search."""

from collections.abc import Callable

from ..run import Run


class Pacing:
    """Skips ever more chances, up to `max_wait` in a row, while a local search finds nothing better."""

    def __init__(self, run: Run, max_wait: int) -> None:
        self._run, self._max_wait = run, max_wait
        self._wait = self._patience = 1

    def now_and_then(self, search: Callable[[], None]) -> None:
        """Search, if it is time to."""
        self._wait -= 1
        if self._wait <= 0:
            before = self._run.primal_bound
            search()
            has_gained = self._run.primal_bound < before - 1e-3 * self._run.gap
            self._wait = self._patience = 1 if has_gained else min(3 * self._patience, self._max_wait)
