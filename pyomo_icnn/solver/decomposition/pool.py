"""The true points that have been found for each subproblem, and a request for better ones."""

from dataclasses import dataclass

import numpy as np

from ...network import Array
from .family import Family
from .tally import Tally


class Pool:
    """Point i belongs to subproblem `owners[i]`. Points are padded as the decomposition's columns are."""

    def __init__(self, width: int) -> None:
        self.owners, self.points = np.zeros(0, int), np.zeros((0, width))

    def __len__(self) -> int:
        return len(self.owners)

    def add(self, owners: Array, points: Array) -> None:
        """Append points."""
        padded = np.pad(points, ((0, 0), (0, self.points.shape[1] - points.shape[1])))
        self.owners, self.points = np.append(self.owners, owners), np.vstack([self.points, padded])

    def values(self, prices: Array) -> Array:
        """The price of each point, given a row of prices per subproblem."""
        return np.einsum("pw,pw->p", self.points, prices[self.owners])


def least_per_owner(values: Array, owners: Array, count: int) -> tuple[Array, Array]:
    """The least value of each owner and its index, or infinity and -1."""
    least, index = np.full(count, np.inf), np.full(count, -1)
    np.minimum.at(least, owners, values)
    winners = np.flatnonzero((values == least[owners]) & (values < np.inf))
    index[owners[winners]] = winners
    return least, index


@dataclass(eq=False)
class Pricing:
    """One round of pricing for a family. Each array has a row per subproblem.

    Attributes:
        prices: Of the columns.
        lower, upper: The bounds of the present node.
        best, points: The least price of a known point, or infinity, and that point. `offer` lowers them.
        tolerance: How far a bound may stay below `best`.
        tally: One that counts this family, and has a price.
    """

    family: Family
    prices: Array
    lower: Array
    upper: Array
    best: Array
    points: Array
    tolerance: float
    tally: Tally | None = None

    def offer(self, owners: Array, Z: Array) -> tuple[Array, Array]:
        """Complete guesses and keep the best. Return the points and their prices, infinite if infeasible."""
        Z, feasible = self.family.completed(owners, Z, self.prices, self.lower, self.upper)
        values = np.where(feasible, np.einsum("pw,pw->p", Z, self.prices[owners]), np.inf)
        if self.tally:
            values += self.tally.price * self.tally.steps(owners, Z[:, self.tally.place])
        least, index = least_per_owner(values, owners, len(self.best))
        better = least < self.best - 1e-9
        self.best[better], self.points[better] = least[better], Z[index[better]]
        return Z, values

    def samples(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Owners and random guesses, so many for each subproblem. Many of their entries are at a bound."""
        owners, decisions = np.arange(len(self.best)).repeat(count), self.family.decisions
        lower, upper = self.lower[:, decisions][owners], self.upper[:, decisions][owners]
        Z = np.zeros((len(owners), self.family.width))
        Z[:, decisions] = lower + (upper - lower) * rng.uniform(-0.25, 1.25, lower.shape).clip(0, 1)
        return owners, Z
