"""What a set-based network is told about an instance."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import Error


class Features:
    """Data on the items of an instance, in units that mean the same at every size.

    Args:
        decision: One row per first-stage variable.
        scenario: One row per item that the scenario acts on.
        exposure: With shape (items, quantities, uncertain parameters). Item i also sees
            `exposure[i] @ ξ`. By default there is one item per parameter, and item i sees ξ[i].
    """

    def __init__(self, decision: ArrayLike, scenario: ArrayLike, exposure: ArrayLike | None = None) -> None:
        try:
            self.decision, self.scenario = np.array(decision, float), np.array(scenario, float)
            self.exposure = (
                np.eye(len(self.scenario))[:, None] if exposure is None else np.array(exposure, float)
            )
        except (TypeError, ValueError) as error:
            raise Error(f"Features must be arrays of numbers: {error}") from error
        parts = self.decision, self.scenario, self.exposure
        if [part.ndim for part in parts] != [2, 2, 3] or len(self.exposure) != len(self.scenario):
            raise Error("Features take two matrices with a row per item, and one exposure matrix per item.")
        if not all(np.isfinite(part).all() for part in parts):
            raise Error("The features hold NaN or infinity. Check the data behind them.")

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
