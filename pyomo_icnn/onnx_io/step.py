"""One node of a graph, as the operator rules see it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..errors import Error
from ..network import Array
from .tensors import MAX_WEIGHTS, check_size


class Step:
    """A node with its label and attributes. It can also run on plain arrays."""

    def __init__(self, node: onnx.NodeProto, opsets: dict[str, int]) -> None:
        self.node, self.opsets = node, opsets
        self.domain = "" if node.domain == "ai.onnx" else node.domain
        self.kind = node.op_type if self.domain in ("", "ai.onnx.ml") else f"{node.domain}.{node.op_type}"
        self.label = f"{self.kind} '{node.name or next(iter(node.output), '')}'"

    _checked: list[Any] | None = None

    @property
    def opset(self) -> int:
        return self.opsets[self.domain]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        values = {item.name: helper.get_attribute_value(item) for item in self.node.attribute}
        return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}

    def run(self, operands: Sequence[Array | None]) -> list[Array]:
        """Evaluate the node with ONNX's reference implementation."""
        if self.kind == "Constant" and "value" in self.attributes:
            return [numpy_helper.to_array(self.attributes["value"])]
        if any(item.type == onnx.AttributeProto.GRAPH for item in self.node.attribute):
            raise Error("loops are not supported. Export the network with the loop unrolled")
        feeds = {f"in{i}": value for i, value in enumerate(operands) if value is not None}
        layout = [
            (v.shape, v.tobytes() if v.dtype.kind == "i" and v.size <= 32 else None) for v in feeds.values()
        ]
        if layout != self._checked:  # a new context seldom changes a size
            self._check_result_size(feeds)
            self._checked = layout
        return [np.asarray(value) for value in self._evaluator.run(None, feeds)]

    @cached_property
    def _bare(self) -> onnx.NodeProto:
        """The node with one name per operand, as one tensor may fill two places."""
        inputs = [name and f"in{i}" for i, name in enumerate(self.node.input)]
        node = helper.make_node(self.node.op_type, inputs, self.node.output, domain=self.domain)
        node.attribute.extend(self.node.attribute)
        return node

    def without(self, attribute: str) -> "Step":
        """The same node with an attribute back at its default."""
        node = helper.make_node(self.node.op_type, self.node.input, self.node.output, domain=self.domain)
        node.attribute.extend(item for item in self.node.attribute if item.name != attribute)
        return Step(node, self.opsets)

    @cached_property
    def _evaluator(self) -> Any:
        from onnx.reference import ReferenceEvaluator  # slow to import, and many files never need it

        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in names if name]
            for names in (self._bare.input, self._bare.output)
        )
        return ReferenceEvaluator(helper.make_graph([self._bare], "step", inputs, outputs), self.opsets)

    def _check_result_size(self, feeds: dict[str, Array]) -> None:
        """Refuse a huge result before it is allocated."""
        small = {name: value for name, value in feeds.items() if value.ndim <= 1 and value.size <= 32}
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feeds.items()
        }
        results = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(self.node.op_type, self.opset, self.domain),
            self._bare,
            types,
            {name: numpy_helper.from_array(value) for name, value in small.items()},
            opset_imports=[helper.make_opsetid(*item) for item in self.opsets.items()],
        )
        for result in results.values():
            check_size(math.prod(d.dim_value for d in result.tensor_type.shape.dim), MAX_WEIGHTS, "elements")
