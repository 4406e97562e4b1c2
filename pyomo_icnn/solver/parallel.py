"""Batches on several threads. NumPy releases the interpreter's lock while it works on an array."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers:
    """Threads that start when they are first needed. Get one from `workers`."""

    def __init__(self, count: int, stack: ExitStack) -> None:
        self._count, self._stack = count, stack
        self._pool: ThreadPoolExecutor | None = None

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The function's results, in order. Items must be cut up without regard to the number of threads."""
        if self._count == 1 or len(items) < 2:
            return [*map(function, items)]
        if self._pool is None:
            self._stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._pool = self._stack.enter_context(ThreadPoolExecutor(self._count))
        return [*self._pool.map(function, items)]


@contextmanager
def workers(threads: int | None) -> Iterator[Workers]:
    """At most so many threads, BLAS's included. None is one for each core that the process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ExitStack() as stack:
        if threads is not None and threads < cores:
            stack.enter_context(_libraries().limit(limits=threads, user_api="blas"))
        yield Workers(threads or cores, stack)


def chunks(count: int, size: int) -> list[slice]:
    """Nearly equal slices of at most `size`, which cover a range. There is always one."""
    parts = max(1, -(-count // max(size, 1)))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
