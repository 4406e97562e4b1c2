"""Timing, and writing measured tables into docs/benchmarks.md."""

import re
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

DOCS = Path(__file__).parent.parent / "docs"
REPEAT_UNDER = 10  # seconds, below which a time is the median of three runs


def timed(function, *args, **kwargs):
    """Return the seconds that a call took, and its result."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def median_timed(function, *args, **kwargs):
    """The same, with the median time of three calls if the first is short."""
    seconds, result = timed(function, *args, **kwargs)
    if seconds < REPEAT_UNDER:
        seconds = median([seconds, *(timed(function, *args, **kwargs)[0] for _ in range(2))])
    return seconds, result


def mib(field, process="self"):
    """A memory figure from Linux, or 0 for a process that has just ended."""
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def write_table(name, header, rows, page="benchmarks.md", keep_others=False):
    """Print a table and put it between the page's `<!-- name -->` and `<!-- /name -->` lines.

    With `keep_others`, the rows that are there stay unless a new row starts with the same cell.
    """
    lines = ["| " + " | ".join(map(str, line)) + " |" for line in (header, ["---"] * len(header), *rows)]
    print("\n".join(lines), flush=True)
    path = DOCS / page
    text = path.read_text("utf-8")
    if not (section := re.search(f"<!-- {name} -->\n(.*?)<!-- /{name} -->", text, re.DOTALL)):
        raise LookupError(f"{path} has no <!-- {name} --> section")
    if keep_others:
        lines = list({line.split("|")[1]: line for line in (*section[1].splitlines(), *lines)}.values())
    path.write_text(text[: section.start(1)] + "\n".join(lines) + "\n" + text[section.end(1) :], "utf-8")


def run_parts(*parts, before=None):
    """Run the functions named on the command line, or all of them."""
    named = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(named):
        sys.exit(f"There is no part {unknown.pop()!r}. Choose from: {', '.join(named)}.")
    if before:
        before()
    for name in sys.argv[1:] or named:
        named[name]()
