"""The optional suite of whole models, which lies beside the folder PYOMO_ICNN_DATA."""

import json
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from .corpus import DATA


class Case(NamedTuple):
    """`best` is the best value known, or None."""

    build: Callable
    path: Path
    best: float | None


def suite():
    """Each case, by its family and name. There are none without the folder."""
    if DATA is None or not (folder := DATA.parent / "suite").is_dir():
        return {}
    sys.path.insert(0, str(folder))
    try:
        cases, best = import_module("cases"), json.loads((folder / "best.json").read_text())
    finally:
        sys.path.remove(str(folder))
    return {
        key: Case(partial(cases.build, case), folder / "data" / case[1], best[key[1]])
        for key, case in cases.CASES.items()
    }
