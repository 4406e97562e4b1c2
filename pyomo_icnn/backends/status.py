"""How a solve ended."""

from enum import StrEnum


class Status(StrEnum):
    """The one vocabulary for the end of a solve. Each member equals its string."""

    OPTIMAL = "optimal"  # a checked point, and a bound within the gap of it
    FEASIBLE = "feasible"  # a checked point, and no such bound
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    CUTOFF = "cutoff"  # no point is better than the cutoff
    TARGET = "target"  # a checked point reaches the target
    TIME_LIMIT = "time limit"
    INTERRUPTED = "interrupted"
    UNKNOWN = "unknown"

    def __repr__(self) -> str:
        return repr(self.value)
