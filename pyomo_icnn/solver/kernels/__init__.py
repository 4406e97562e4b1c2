"""Inner loops that Numba compiles. They are imported on first use, as Numba takes a moment to load.

The first use after installing also compiles them, for some seconds, into a cache on disk.
"""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from importlib import import_module
from typing import Any

from ...deadline import Deadline

POLL = 0.05  # seconds between looks at the deadline

_loading: dict[str, Future[Callable[..., Any]]] = {}
if hasattr(os, "register_at_fork"):  # a child would wait for ever on a compiler that stayed with its parent
    os.register_at_fork(before=lambda: wait(_loading.values()))


def load(module: str, name: str, arguments: tuple[Any, ...], deadline: Deadline) -> Callable[..., Any] | None:
    """A kernel, compiled for the types of these arguments, or None if that is not done by the deadline.

    It then goes on in the background, for the next call.
    """

    def compiled() -> Callable[..., Any]:
        import numba

        function = getattr(import_module(f".{module}", __name__), name)
        function.compile(tuple(map(numba.typeof, arguments)))
        return function

    if (key := f"{module}.{name}") not in _loading:
        compiler = ThreadPoolExecutor(1)
        _loading[key] = compiler.submit(compiled)
        compiler.shutdown(wait=False)
    while not _loading[key].done() and deadline.left:
        wait([_loading[key]], min(POLL, deadline.left))
    return _loading[key].result() if _loading[key].done() else None
