"""`NetworkBlock`: a network's outputs as variables."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import pyomo.core
from pyomo.core import Expression, SetOf, Var
from pyomo.core.base.block import IndexedBlock
from pyomo.core.base.var import VarData

from ..errors import Error
from ..network import Array, Network, Sides, is_linear_use
from .building import build
from .container import Container, Recipe
from .data import EmbeddedData
from .inputs import values_of
from .pyomo_hooks import intercept_comparisons
from .scaled import scaling_factors, unscaled
from .thresholds import is_head_output, on_logits


class NetworkBlockData(EmbeddedData):
    """One network on one input vector.

    Attributes:
        outputs: What onnxruntime gives, indexed from 0. Variables, or after a head, expressions.
        logits: After a Sigmoid, Softmax or LogSoftmax head only: the variables that feed it.
    """

    head_expressions: Sequence[Any] = ()  # as they were written, so that the "icnn" solver knows them
    _head_size = 0.0  # of the logits that they were written for

    def output(self, name: Any) -> Any:
        """An output by its name.

        Args:
            name: A classifier's label, a name in the file's metadata, or the name of an output of the graph.

        Returns:
            The entry of ``outputs``, or a list of them if the graph's output holds several numbers.

        Raises:
            Error: If there is no such output.
        """
        labels, outputs = self.network.metadata.output_names or (), list(self.outputs.values())
        found = dict(zip(labels, outputs, strict=False))
        for tensor, shape in self.network.shapes.get("outputs", {}).items():
            own, outputs = outputs[: prod(shape)], outputs[prod(shape) :]
            found.setdefault(tensor, own[0] if len(own) == 1 else own)
        if str(name) not in found:
            raise Error(f"'{self.name}' has no output {name!r}. It has {', '.join(map(repr, found))}.")
        return found[str(name)]

    def keep_sides(self, sides: Sides) -> None:
        """Formulate only these sides of each output."""
        build([(self, self.next_plan(self.plan.context, sides))])

    def _declare_results(
        self, network: Network, recipe: Recipe, index: tuple[Any, ...]
    ) -> tuple[list[VarData], Network, Sides]:
        relation = recipe.option("relation", self, index)
        sides = recipe.shared(Sides.of, relation, network.n_logits)
        results = Var(SetOf(range(network.n_logits)))
        if network.head is None:
            self.add_component("outputs", results)
        elif relation == "==" or network.head.is_rising:
            self.logits = results
            expressions = network.head.expressions(list(results.values()), pyomo.core, size=0.0)
            self.__dict__["head_expressions"] = expressions
            self.outputs = Expression(
                SetOf(range(network.n_outputs)), initialize=dict(enumerate(expressions))
            )
        else:
            raise Error(
                f"These {network.head.name} outputs sum to a constant or fall as a logit rises, so they "
                f'cannot all be "{relation}". Use relation="==", or a FeasibleSetBlock.'
            )
        return list(results.values()), network, sides

    def guard_head(self, size: float) -> None:
        """Restate the outputs of a head so that no logit of up to this size overflows them."""
        head = self.network.head
        if head is None or size <= self._head_size or scaling_factors(self) is not None:
            return
        expressions = head.expressions(self.results, pyomo.core, size)
        for output in filter(is_head_output, self.outputs.values()):
            output.set_value(expressions[output.index()])
        self.__dict__.update(head_expressions=expressions, _head_size=size)

    def _function(self, network: Network) -> Network:
        return network

    def _outputs(self, true: Array) -> Array:
        return true if self.network.head is None else self.network.head(true[None])[0]

    def violation(self, true: Array) -> Array:
        above, sides = values_of(unscaled(self, self.results)) - true, self.sides
        return np.maximum(-above * sides.lower, above * sides.upper).clip(0.0)

    def advice(self, function: Network) -> str:
        linear = (r for r in (">=", "<=") if is_linear_use(function, Sides.of(r, function.n_logits)))
        return "".join(
            f' With relation="{relation}" it would be an LP, with no bounds.' for relation in linear
        )


class NetworkBlock(Container):
    """`block.outputs[i]` *relation* `f_i(inputs)`, for a network f.

    Args:
        *index: Sets, for one block per index.
        network: Anything that `load` takes.
        inputs: An indexed Var, a slice, or a sequence of Vars, linear expressions, Params and numbers.
            A dict, or labels that are the network's input names, are matched by name. In a dict, a category
            is one of its values or a dict of binaries. Each copy of an indexed block takes its own row of a
            data frame, and its own entry of a dict's values. A list of data frames and dicts is joined.
        relation: "==", ">=" (the epigraph) or "<=". A convex network under ">=", or a concave one
            under "<=", is an LP, or a convex NLP if it is smooth. In every other use, ReLUs need binaries
            and bounds on the inputs.
        context: For a partially convex network: numbers or Params, or `{input name: those}`.
        formulation: How a ReLU or another maximum is held down: "big-M", with a binary, or
            "complementarity", with a product, for a local solver such as Ipopt.
        tighten_seconds: A cap on the time for tightening big-M values by LP. By default only the work is
            limited, so the same call writes the same model on any machine.
        doc: Pyomo's description of the component.

    `inputs` and `context` may also be rules, `(model, *index)`.

    Raises:
        Error: If the network cannot be read, the inputs do not fit it, or a MIP lacks bounds on them.
            The model is then left as it was.
    """

    _ComponentDataClass = NetworkBlockData

    def __init__(
        self,
        *index: Any,
        network: Any,
        inputs: Any,
        relation: str = "==",
        context: Any = None,
        formulation: str = "big-M",
        tighten_seconds: float | None = None,
        doc: str | None = None,
    ) -> None:
        options = {"inputs": inputs, "context": context, "tighten_seconds": tighten_seconds}
        options["formulation"] = formulation
        super().__init__(*index, network=network, doc=doc, relation=relation, **options)


class ScalarNetworkBlock(NetworkBlockData, NetworkBlock):
    __init__ = NetworkBlock.__init__


class IndexedNetworkBlock(NetworkBlock, IndexedBlock):
    pass


NetworkBlock.kinds = ScalarNetworkBlock, IndexedNetworkBlock
intercept_comparisons(on_logits)
