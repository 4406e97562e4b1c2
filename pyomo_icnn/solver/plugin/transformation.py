"""`TransformationFactory("icnn.drop_sides")`."""

import numpy as np
from pyomo.core import Transformation, TransformationFactory
from pyomo.core.base.block import BlockData

from ...blocks import NetworkBlockData
from ...network import Sides
from .compile import Compiler


@TransformationFactory.register("icnn.drop_sides", doc="Drop the sides of network outputs that cannot bind")
class DropSides(Transformation):
    """Turns "==" into ">=" or "<=" for each output that the model pushes one way only.

    The optimal value and inputs stay the same, and a convex cost that is only minimised becomes an LP.
    An output that nothing holds tight may then differ from the network: `initialize()` resets it.
    """

    def _apply_to(self, model: BlockData) -> None:  # type: ignore[override]
        compiled = Compiler("'icnn.drop_sides'", nonlinear="lock")(model)
        locks = compiled.problem.locks
        results = (columns for group in compiled.problem.groups for columns in group.results)
        for block, columns in zip(compiled.blocks, results, strict=True):
            # An output that nothing pushes on keeps the side that needs no binaries, if it has one.
            binding = Sides(locks.lower[columns], locks.upper[columns])
            unused, concave = ~np.any(binding, axis=0), block.function.proved[1]
            kept = Sides(binding.lower | (unused & ~concave), binding.upper | (unused & concave))
            sides = Sides(*np.where(block.sides.lower & block.sides.upper, kept, block.sides))
            if isinstance(block, NetworkBlockData) and not np.array_equal(sides, block.sides):
                block.keep_sides(sides)
