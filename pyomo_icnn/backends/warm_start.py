"""A sequence of large LPs that share most of their columns and rows."""

from typing import Any

import numpy as np

from ..network import Array
from .highs import HighsModel
from .milp import Outcome
from .program import Program
from .status import Status

# Steepest edges would take a solve per row to set up.
DEVEX: dict[str, Any] = {"simplex_dual_edge_weight_strategy": 1}


class WarmLPs:
    """Starts each scaled LP from the basis of those before it. The options are HiGHS's."""

    def __init__(self, **options: Any) -> None:
        self._options = DEVEX | options
        self._last: tuple[Array, Array] | None = None  # the sorted labels, and the two masks of the basis

    def minimize(self, program: Program, cost: Array, labels: Array) -> Outcome:
        """`labels` has a number for each column and then each row, which is the same wherever one recurs."""
        lp = HighsModel(program, cost, **self._options)
        if self._last is not None:
            known, masks = self._last
            at = np.searchsorted(known, labels).clip(max=len(known) - 1)
            is_row = np.arange(len(labels)) >= program.width  # a new row is slack, and a new column at rest
            lp.set_basis_masks(*np.where(known[at] == labels, masks[:, at], [is_row, 0 * is_row]))
        if (status := lp.solve()) != Status.OPTIMAL:
            return Outcome(status)
        order = np.argsort(labels)
        self._last = labels[order], np.array(lp.basis_masks())[:, order]
        return Outcome(status, lp.point, lp.value, lp.bound, (lp.row_duals, lp.reduced_costs))
