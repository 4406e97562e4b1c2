"""A user's options, under our names or HiGHS's, and as numbers or text."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...backends import Limits
from ...deadline import Deadline
from ...errors import Error
from ..run import Settings

SYNONYMS = {
    "timelimit": "time_limit",
    "mip_rel_gap": "rel_gap",
    "mip_abs_gap": "abs_gap",
    "random_seed": "seed",
    "logfile": "log_file",
    "objective_target": "target",
    "objective_bound": "cutoff",
}
# These apply to the whole solve. Every other option goes to each HiGHS instance.
SIZES = ("time_limit", "rel_gap", "abs_gap")
COUNTS = ("seed", "threads")
OBJECTIVE_VALUES = ("target", "cutoff")
TEXTS = ("log_file", "method")


class SolveOptions:
    """Sets of options, merged and checked.

    Args:
        *layers: Options by name. A later set wins, and None stands for an option that was not given.

    Raises:
        Error: If an option for the whole solve has a value of the wrong kind.
    """

    def __init__(self, *layers: Mapping[str, Any]) -> None:
        self._ours: dict[str, Any] = {}
        self._highs: dict[str, Any] = {}
        for given, setting in (pair for layer in layers for pair in layer.items() if pair[1] is not None):
            name = SYNONYMS.get(given, given)
            if name in TEXTS:
                self._ours[name] = setting
            elif name in COUNTS:
                self._ours[name] = _count(given, setting)
            elif name in SIZES + OBJECTIVE_VALUES:
                self._ours[name] = _number(given, setting, may_be_negative=name in OBJECTIVE_VALUES)
            else:
                self._highs[name] = setting
        if self._ours.get("method", "lifted") != "lifted":  # the others each need a structure
            raise Error(f'There is no method {self._ours["method"]!r}. Give "lifted", or leave it out.')
        self.time_limit: float | None = self._ours.get("time_limit")
        self.log_file: str | None = self._ours.get("log_file")

    def settings(self, sign: int, deadline: Deadline, log: Callable[[str], None] | None) -> Settings:
        """The settings for a problem that minimises `sign` times the user's objective."""
        gaps, chosen = self._given("rel_gap", "abs_gap"), self._given("seed", "threads", "method")
        chosen["threads"] = chosen.get("threads") or None  # HiGHS's 0 leaves the choice to the solver
        values = self._given(*OBJECTIVE_VALUES)  # HiGHS's defaults are infinite, under either sense
        ends = {name: sign * number for name, number in values.items() if np.isfinite(number)}
        limits = Limits(deadline, **gaps, **ends)
        return Settings(limits=limits, log=log, sense=sign, highs=self._highs, **chosen)

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: self._ours[name] for name in names if name in self._ours}


def _number(name: str, setting: Any, *, may_be_negative: bool = False) -> float:
    try:
        number = float(setting)
    except (TypeError, ValueError):
        number = np.nan
    if np.isnan(number) or (number < 0 and not may_be_negative):
        wanted = "a number" if may_be_negative else "a number that is not negative"
        raise Error(f"{name} must be {wanted}, not {setting!r}.")
    return number


def _count(name: str, setting: Any) -> int:
    number = _number(name, setting)
    if not number.is_integer():
        raise Error(f"{name} must be a whole number, not {setting!r}.")
    return int(number)
