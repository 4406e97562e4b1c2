"""`FeasibleSetBlock`: the inputs lie in a network's sublevel set."""

from typing import Any

import numpy as np
from pyomo.core import Constraint, Var, value
from pyomo.core.base.block import IndexedBlock
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.base.var import VarData

from ..errors import Error
from ..formulation import Embedding, Summary
from ..network import Array, Network, Sides, margin
from .container import Container, Recipe
from .data import EmbeddedData
from .inputs import nones, parameters
from .result_bounds import Range
from .scaled import scaling_factors

AT_LEAST = Sides.of(">=", 1)


class FeasibleSetBlockData(EmbeddedData):
    """One set on one input vector.

    Attributes:
        epigraph: A variable that is at least g(inputs). `check().outputs` has g itself.
        sublevel: The constraint `epigraph <= level`.
    """

    def summary(self) -> Summary:
        """What kind of model the block is and why, and its size."""
        return self.embedding.summary(suggest=False)

    def _declare_results(
        self, network: Network, recipe: Recipe, index: tuple[Any, ...]
    ) -> tuple[list[VarData], Network, Sides]:
        level = recipe.option("level", self, index)
        if index and isinstance(level, IndexedComponent) and level.is_indexed() and self.index() in level:
            level = level[self.index()]
        level = resolve_level(level, network)
        self._feasible_class = recipe.option("feasible_class", self, index)
        self.epigraph = Var()
        self.sublevel = Constraint(expr=self.epigraph <= level)
        self.__dict__["_sublevel"] = self.sublevel  # a transformation may rename it
        return list(self.epigraph.values()), recipe.shared(margin, network, self._feasible_class), AT_LEAST

    def _function(self, network: Network) -> Network:
        return margin(network, self._feasible_class)

    def result_ranges(self, embedding: Embedding) -> list[Range]:
        lower, upper = embedding.logit_range  # only the level pushes on the epigraph, so both ends hold
        return list(zip(nones(lower), nones(upper), strict=True))

    def violation(self, true: Array) -> Array:
        row, factors = self._sublevel, scaling_factors(self)
        factor = 1.0 if factors is None else factors.get(row, 1.0)
        return np.maximum(true - value(row.upper if factor > 0 else row.lower) / factor, 0.0)

    def is_binding(self) -> bool:
        is_switched = bool(self.disjuncts())  # a transformation has then copied the row
        return is_switched or (self._sublevel.active and self._sublevel.parent_block() is self)


def resolve_level(level: Any, network: Network) -> Any:
    """A level as a number or a Param."""
    if level is None:
        return 0.0
    if isinstance(level, str):
        return network.metadata.level(level)
    items = parameters(level, "level")
    if len(items) != 1:
        raise Error(f"level must be one number or Param, but {len(items)} were given.")
    return items[0]


class FeasibleSetBlock(Container):
    """`g(inputs) <= level`: a convex set if g is proved convex.

    A piecewise-linear g is then an LP, and otherwise a MIP that needs input bounds. A smooth g is an NLP.

    With one output, g is that output or logit. With two it is h1 - h0. With more, it is the largest
    rival logit minus the feasible class's.

    Args:
        *index: Sets, for one block per index.
        network: Anything that `load` takes.
        inputs: An indexed Var, a slice, or a sequence of Vars, linear expressions, Params and numbers.
            A dict, or labels that are the network's input names, are matched by name.
        level: A number, a mutable Param, or the saved level "inner" or "outer". The default is 0.
        feasible_class: The index of the feasible class. A classifier needs it, unless its file says
            so or the set of class 0 is proved convex. With one output, class 1 negates g.
        context: For a partially convex network: numbers or Params, or `{input name: those}`.
        formulation: How a ReLU or another maximum is held down: "big-M", with a binary, or
            "complementarity", with a product, for a local solver such as Ipopt.
        tighten_seconds: A cap on the time for tightening big-M values by LP. By default only the work is
            limited, so the same call writes the same model on any machine.
        doc: Pyomo's description of the component.

    `inputs`, `level` and `context` may also be rules, `(model, *index)`.

    Raises:
        Error: If the network cannot be read, the inputs do not fit it, or a MIP lacks bounds on them.
            The model is then left as it was.
    """

    _ComponentDataClass = FeasibleSetBlockData

    def __init__(
        self,
        *index: Any,
        network: Any,
        inputs: Any,
        level: Any = None,
        feasible_class: int | None = None,
        context: Any = None,
        formulation: str = "big-M",
        tighten_seconds: float | None = None,
        doc: str | None = None,
    ) -> None:
        options = {"inputs": inputs, "context": context, "tighten_seconds": tighten_seconds}
        options["formulation"] = formulation
        super().__init__(
            *index, network=network, doc=doc, level=level, feasible_class=feasible_class, **options
        )


class ScalarFeasibleSetBlock(FeasibleSetBlockData, FeasibleSetBlock):
    __init__ = FeasibleSetBlock.__init__


class IndexedFeasibleSetBlock(FeasibleSetBlock, IndexedBlock):
    pass


FeasibleSetBlock.kinds = ScalarFeasibleSetBlock, IndexedFeasibleSetBlock
