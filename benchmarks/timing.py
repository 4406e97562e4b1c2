"""Every public call at a usual size and at ten times that: `python -m benchmarks.timing [WORD]...`.

With words, only the calls whose names hold one of them are timed. It needs Linux, for the memory.
"""

import gc
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from . import model_calls  # noqa: F401  it adds to CALLS
from .calls import CALLS
from .report import REPEAT_UNDER, mib, timed, write_table

LIMIT, MEMORY_LIMIT = 30, 2048  # seconds, and MiB that a call may add


def _measure(call, pipe):
    gc.freeze()  # or a collection would copy all the parent's pages
    before, most = mib("VmRSS"), int((mib("VmData") + MEMORY_LIMIT) * 2**20)
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    try:
        seconds, peak = timed(call)
    except MemoryError:
        pipe.send(f"over {MEMORY_LIMIT} MiB")
        return
    pipe.send((seconds, peak if isinstance(call, Command) else mib("VmHWM") - before))


class Command:
    """A new interpreter with these arguments. Calling it gives its peak MiB."""

    def __init__(self, *arguments):
        self.arguments = [sys.executable, *map(str, arguments)]

    def __call__(self):
        process, peak = subprocess.Popen(self.arguments, stdout=subprocess.DEVNULL), 0
        while True:
            try:
                assert process.wait(0.005) == 0
                return peak
            except subprocess.TimeoutExpired:
                peak = max(peak, mib("VmHWM", process.pid))


def measured(call):
    """The seconds and the added peak MiB of a call in a forked process, or the limit that it passed."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_measure, args=(call, writer))
    child.start()
    writer.close()
    found = reader.recv() if reader.poll(LIMIT) else f"over {LIMIT} s"
    child.kill()
    return found


def row(name, grows, usual, prepare):
    def at(size):
        call = prepare(size)
        call = Command(*call) if isinstance(call, list) else call
        if isinstance(run := measured(call), str) or run[0] >= REPEAT_UNDER:
            return run
        return sorted([run, measured(call), measured(call)])[1]

    runs = [at(size) for size in ((usual, 10 * usual) if usual else (0,))]
    cells = [run if isinstance(run, str) else f"{run[0]:.2g} s, {run[1]:.0f} MiB" for run in runs]
    growth = f"{runs[1][0] / runs[0][0]:.1f}×" if usual and str not in map(type, runs) else ""
    line = [f"`{name}`", f"{usual:,} {grows}" if usual else grows, *[*cells, ""][:2], growth]
    print(*line, sep="\t", file=sys.stderr, flush=True)
    return line


def main(words):
    chosen = [call for call in CALLS if any(word in call[0] for word in words or [""])]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
        os.chdir(folder)
        rows = [row(*call) for call in chosen]
    header = ["Call", "Usual size", "At that size", "At ten times that", "Growth of time"]
    write_table("timing", header, rows, keep_others=bool(words))


if __name__ == "__main__":
    main(sys.argv[1:])
