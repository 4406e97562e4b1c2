"""Running a job in a process of its own, so that a deadline holds.

On a large program, some phases of HiGHS run for minutes without a look at the clock or at any callback.
Only a process can be stopped there.
"""

import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

from ..deadline import Deadline

GRACE = 0.2  # seconds for the job to notice the deadline itself
# The package's own __init__ is skipped, as importing Pyomo would take most of the child's start.
BOOT = """
import os, pickle, sys, types
package = sys.modules["pyomo_icnn"] = types.ModuleType("pyomo_icnn")
package.__path__, sys.path[:] = sys.argv[1:2], sys.argv[2:]
pipe = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
pickle.load(sys.stdin.buffer)(lambda message: (pickle.dump(message, pipe), pipe.flush()))
"""


def messages_of(job: Callable[[Callable[[Any], None]], None], deadline: Deadline) -> Iterator[Any]:
    """Run `job(send)` in a child process, and yield what it sends until it ends or its time is up."""
    command = [sys.executable, "-P", "-c", BOOT, str(Path(__file__).parents[1]), *sys.path]
    inbox: SimpleQueue[Any] = SimpleQueue()
    last_moment = Deadline(deadline.left + GRACE)
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as child:
        courier = threading.Thread(
            target=_exchange, args=(job, child.stdin, child.stdout, inbox), daemon=True
        )
        courier.start()
        try:
            while last_moment.left and (courier.is_alive() or not inbox.empty()):
                with suppress(Empty):
                    yield inbox.get(timeout=0.02)
        finally:
            child.kill()
            courier.join()


def _exchange(job: Any, to_child: IO[bytes], from_child: IO[bytes], inbox: SimpleQueue[Any]) -> None:
    with suppress(EOFError, OSError, pickle.UnpicklingError):  # the child has ended, or was stopped
        with to_child:
            pickle.dump(job, to_child)
        while True:
            inbox.put(pickle.load(from_child))
