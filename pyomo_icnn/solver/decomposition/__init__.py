"""Dantzig-Wolfe decomposition of copies that few rows join, with branching.

`structure` finds the subproblems. `master` mixes points of each, and its duals price the joining rows.
`cells` and `searches` find each subproblem's best point at those prices, and a bound on it.
`branch_and_price` puts them together, and `rounding` turns mixtures into true points.
"""

from .branch_and_price import BranchAndPrice
from .structure import Decomposition, decompose

__all__ = ["BranchAndPrice", "Decomposition", "decompose"]
