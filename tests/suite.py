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
    """`path` is the file of its network, and `best` the best value known. Either may be None."""

    family: str
    build: Callable
    path: Path | None = None
    best: float | None = None

    @classmethod
    def of(cls, family, builder, *arguments, **options):
        return cls(family, partial(builder, *arguments, **options))


def suite():
    """Each case, by its name. There are none without the folder."""
    if DATA is None or not (folder := DATA.parent / "suite").is_dir():
        return {}
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # the folder is not ours
    try:
        cases, best = import_module("cases"), json.loads((folder / "best.json").read_text())
    finally:
        sys.path.remove(str(folder))
    return {
        name: Case(family, partial(cases.build, case), folder / "data" / case[1], best[name])
        for (family, name), case in cases.CASES.items()
    }
