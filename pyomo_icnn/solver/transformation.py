"""`TransformationFactory("icnn.drop_sides")`."""

from typing import Any

import numpy as np
from pyomo.core import Transformation, TransformationFactory

from ..blocks import NetworkBlockData
from ..network import Sides
from .compile import Compiler


@TransformationFactory.register("icnn.drop_sides", doc="Drop the sides of network outputs that cannot bind")
class DropSides(Transformation):
    """Turns "==" into ">=" or "<=" for each output that the model pushes one way only.

    The optimal value and inputs stay the same, and a convex cost that is only minimised becomes an LP.
    An output that nothing holds tight may then differ from the network: `initialize()` resets it.
    """

    def _apply_to(self, model: Any) -> None:
        compiled = Compiler()(model, allow_nonlinear=True)
        for block, use in zip(compiled.blocks, compiled.problem.groups, strict=True):
            locks = compiled.problem.locks
            binding = Sides(
                *(side & lock[use.results[0]] for side, lock in zip(use.sides, locks, strict=True))
            )
            unused, concave = ~np.any(binding, axis=0), use.network.proved[1]
            kept = Sides(binding.lower | (unused & ~concave), binding.upper | (unused & concave))
            both = use.sides.lower & use.sides.upper
            sides = Sides(*np.where(both, kept, use.sides))
            if isinstance(block, NetworkBlockData) and not np.array_equal(sides, use.sides):
                block.keep_sides(sides)
