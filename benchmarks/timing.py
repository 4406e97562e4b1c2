"""Every public call at a usual size and at ten times that: `python -m benchmarks.timing [WORD]...`.

With words, only the calls whose names hold one of them are timed. It needs Linux, for the memory.
"""

import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .calls import CALLS
from .report import mib, timed, write_table

LIMIT = 30  # seconds


def _measure(call, pipe):
    gc.freeze()  # or a collection would copy all the parent's pages
    before = mib("VmRSS")
    seconds, peak = timed(call)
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
    """The seconds and the added peak MiB of a call in a forked process, or None after the limit."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_measure, args=(call, writer))
    child.start()
    writer.close()
    found = reader.recv() if reader.poll(LIMIT) else None
    child.kill()
    return found


def row(name, grows, usual, prepare):
    def at(size):
        call = prepare(size)
        return measured(Command(*call) if isinstance(call, list) else call)

    runs = [at(size) for size in ((usual, 10 * usual) if usual else (0,))]
    cells = [f"{run[0]:.2g} s, {run[1]:.0f} MiB" if run else f"over {LIMIT} s" for run in runs]
    growth = f"{runs[1][0] / runs[0][0]:.1f}×" if usual and all(runs) else ""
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
