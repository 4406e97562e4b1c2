"""A box of continuous and integer variables."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Box:
    """The points between `lower` and `upper` that are whole where `integer` is true."""

    lower: np.ndarray
    upper: np.ndarray
    integer: np.ndarray

    @property
    def width(self) -> np.ndarray:
        return self.upper - self.lower

    def snap(self, X: np.ndarray) -> np.ndarray:
        """The nearest points of the box, whole numbers included."""
        return np.where(self.integer, X.round(), X).clip(self.lower, self.upper) + 0.0  # no negative zero

    def to_unit(self, X: np.ndarray) -> np.ndarray:
        """Coordinates in which the box runs from 0 to 1, or stays at 0 where it has no width."""
        return (X - self.lower) / np.where(self.width > 0, self.width, np.inf)

    def uniform(self, count: int, random: np.random.Generator) -> np.ndarray:
        """So many random points."""
        pad = self.integer / 2
        return self.snap(random.uniform(self.lower - pad, self.upper + pad, (count, len(pad))))

    def part(self, lower: np.ndarray, upper: np.ndarray) -> "Box":
        """What lies between `lower` and `upper`, which must hold a point of the box."""
        lower = np.where(self.integer, np.ceil(lower), lower)
        upper = np.where(self.integer, np.floor(upper), upper)
        return Box(np.maximum(lower, self.lower), np.minimum(upper, self.upper), self.integer)

    def holds(self, X: np.ndarray) -> np.ndarray:
        """For each row, whether it lies between the bounds."""
        return np.asarray(((self.lower <= X) & (self.upper >= X)).all(axis=1))
