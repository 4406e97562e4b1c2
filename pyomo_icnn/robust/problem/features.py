"""What a set-based network is told about an instance."""

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import numbers
from ...errors import Error


class Features:
    """Data on the items of an instance, in units that mean the same at every size.

    Args:
        decision: One row per first-stage variable.
        scenario: One row per item that the scenario acts on.
        exposure: With shape (items, quantities, uncertain parameters). Item i also sees
            `exposure[i] @ ξ`. By default there is one item per parameter, and item i sees ξ[i].

    Raises:
        Error: If the shapes do not match, or a number is not finite.
    """

    def __init__(self, decision: ArrayLike, scenario: ArrayLike, exposure: ArrayLike | None = None) -> None:
        self.decision = numbers(decision, None, "decision")
        self.scenario = numbers(scenario, None, "scenario")
        if exposure is None:
            self.exposure = np.eye(len(np.atleast_1d(self.scenario)))[:, None]
        else:
            self.exposure = numbers(exposure, None, "exposure")
        parts = self.decision, self.scenario, self.exposure
        if [part.ndim for part in parts] != [2, 2, 3] or len(self.exposure) != len(self.scenario):
            raise Error("Features take two matrices with a row per item, and one exposure matrix per item.")

    @property
    def widths(self) -> tuple[int, int]:
        """A network's inputs per decision item and per scenario item."""
        return 1 + self.decision.shape[1], self.exposure.shape[1] + self.scenario.shape[1]

    def require_sizes(self, n_first: int, n_uncertain: int) -> None:
        if (len(self.decision), self.exposure.shape[2]) != (n_first, n_uncertain):
            raise Error(
                f"The features describe {len(self.decision)} variables and {self.exposure.shape[2]} "
                f"parameters, but the problem has {n_first} and {n_uncertain}. Give one row for each."
            )
