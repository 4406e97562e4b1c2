"""A whole number to branch on: how many subproblems jump along one decision.

Where many subproblems choose between two distant points, as between no offer and one that is accepted, the
master lets one of them jump part of the way. Branching on that one only passes the fraction to the next.
But with `origins` at the root's choices, and `size` the length of that jump,

    the sum over the subproblems of   floor((decision - origin) / size + 1 - crest)

is whole at every true point and fractional at the mixture, so one branching settles it for all. The count
changes at the `crest`, the share of the jump at which its price is highest, so that no part of a jump
comes cheap. The sum is a row of the master, whose dual puts a price on each step.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...network import Array
from .family import Family

CREST_SAMPLES = 49
EDGE = 1e-9  # of a step: an interval that only touches the next step does not count as holding it


@dataclass(frozen=True, eq=False)
class Tally:
    """It counts the subproblems in `span`, along their column `place`. Owners are numbered within `span`."""

    span: slice
    place: int
    origins: Array
    size: float
    crest: float
    price: float = 0.0

    @classmethod
    def of_jump(
        cls, family: Family, owner: int, place: int, ends: Array, prices: Array, origins: Array
    ) -> "Tally":
        """For jumps like that of one subproblem between the two points `ends`, under its `prices`."""
        low, high = ends[np.argsort(ends[:, place]), : family.width][[0, -1]]
        shares = np.linspace(0, 1, CREST_SAMPLES + 2)[1:-1]
        along = family.with_true_results(np.full(len(shares), owner), low + shares[:, None] * (high - low))
        crest = shares[np.argmax(along @ prices[: family.width])]
        return cls(family.span, place, origins, high[place] - low[place], crest)

    def priced(self, price: float) -> "Tally":
        """With this price for a step."""
        return replace(self, price=price)

    def steps(self, owners: Array, decisions: Array, shift: float = 0.0) -> Array:
        """The count of each value of the decision."""
        return np.floor((decisions - self.origins[owners]) / self.size + 1 - self.crest + shift)

    def counts(self, owners: Array, points: Array) -> Array:
        """The count of each point, for owners that are numbered among all subproblems."""
        counted, counts = (owners >= self.span.start) & (owners < self.span.stop), np.zeros(len(owners))
        counts[counted] = self.steps(owners[counted] - self.span.start, points[counted, self.place])
        return counts

    def least_charge(self, owners: Array, low: Array, high: Array) -> Array:
        """The least price of the steps over each interval of the decision."""
        ends = self.steps(owners, low, EDGE), self.steps(owners, high, -EDGE)
        return np.minimum(self.price * ends[0], self.price * ends[1])

    def threshold(self, owners: Array, low: Array, high: Array) -> Array:
        """The first value inside each interval at which the count changes, or NaN."""
        first = self.steps(owners, low, EDGE)
        changes = first < self.steps(owners, high, -EDGE)
        return np.where(changes, self.origins[owners] + (first + self.crest) * self.size, np.nan)
