"""One node of a graph, as the operator rules see it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..errors import Error
from ..network import Array
from .tensors import MAX_WEIGHTS, check_size

if TYPE_CHECKING:
    from onnx.reference import ReferenceEvaluator


class GraphNode:
    """A node with its label and attributes. It can also run on plain arrays."""

    def __init__(self, proto: onnx.NodeProto, opsets: dict[str, int]) -> None:
        self.proto, self.opsets = proto, opsets
        self.domain = "" if proto.domain == "ai.onnx" else proto.domain
        self.kind = proto.op_type if self.domain in ("", "ai.onnx.ml") else f"{proto.domain}.{proto.op_type}"
        self.label = f"{self.kind} '{proto.name or next(filter(None, proto.output), '')}'"
        self._checked_layout: list[Any] | None = None

    @property
    def opset(self) -> int:
        return self.opsets[self.domain]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        values = {item.name: helper.get_attribute_value(item) for item in self.proto.attribute}
        return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}

    def run(self, operands: Sequence[Array | None]) -> list[Array]:
        """Evaluate the node with ONNX's reference implementation."""
        if self.kind == "Constant" and "value" in self.attributes:
            return [numpy_helper.to_array(self.attributes["value"])]
        if any(item.type == onnx.AttributeProto.GRAPH for item in self.proto.attribute):
            raise Error("loops are not supported. Export the network with the loop unrolled")
        feeds = {f"in{i}": value for i, value in enumerate(operands) if value is not None}
        layout = [
            (v.shape, v.tobytes() if v.dtype.kind == "i" and v.size <= 32 else None) for v in feeds.values()
        ]
        if layout != self._checked_layout:  # a new context seldom changes a size
            self._check_result_size(feeds)
            self._checked_layout = layout
        return [np.asarray(value) for value in self._evaluator.run(None, feeds)]

    def without(self, attribute: str) -> "GraphNode":
        """The same node with an attribute back at its default."""
        proto = helper.make_node(self.proto.op_type, self.proto.input, self.proto.output, domain=self.domain)
        proto.attribute.extend(item for item in self.proto.attribute if item.name != attribute)
        return GraphNode(proto, self.opsets)

    @cached_property
    def _bare(self) -> onnx.NodeProto:
        """The node with one name per operand, as one tensor may fill two places."""
        inputs = [name and f"in{i}" for i, name in enumerate(self.proto.input)]
        proto = helper.make_node(self.proto.op_type, inputs, self.proto.output, domain=self.domain)
        proto.attribute.extend(self.proto.attribute)
        return proto

    @cached_property
    def _evaluator(self) -> "ReferenceEvaluator":
        from .reference import evaluator  # slow to import, and many files never need it

        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in names if name]
            for names in (self._bare.input, self._bare.output)
        )
        return evaluator(helper.make_graph([self._bare], "node", inputs, outputs), self.opsets)

    def _check_result_size(self, feeds: dict[str, Array]) -> None:
        """Refuse a huge result before it is allocated."""
        small = {name: value for name, value in feeds.items() if value.ndim <= 1 and value.size <= 32}
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in feeds.items()
        }
        results = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(self.proto.op_type, self.opset, self.domain),
            self._bare,
            types,
            {name: numpy_helper.from_array(value) for name, value in small.items()},
            opset_imports=[helper.make_opsetid(*item) for item in self.opsets.items()],
        )
        for result in results.values():
            check_size(math.prod(d.dim_value for d in result.tensor_type.shape.dim), MAX_WEIGHTS, "elements")
