"""Opset 6 broadcasts along a stated axis, which onnxruntime cannot run. This restates it in opset 7.

ONNX's own converter is no help, as it adds too many axes.
"""

import onnx
from onnx import helper

from ..errors import Error

BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "PRelu")
GONE = ("broadcast", "is_test", "consumed_inputs")


def to_opset_7(old: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.shape_inference.infer_shapes(old)
    graph, nodes = model.graph, []
    tensors = {item.name: item.type.tensor_type for item in (*graph.input, *graph.value_info, *graph.output)}
    ranks = {name: len(tensor.shape.dim) for name, tensor in tensors.items() if tensor.HasField("shape")}
    ranks |= {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    for node in graph.node:
        attributes = {item.name: item for item in node.attribute if item.name not in GONE}
        if node.op_type in BROADCASTING and ("axis" in attributes or node.op_type == "PRelu"):
            if not ranks.keys() >= set(node.input):
                raise Error(
                    f"the shapes at {node.op_type} '{node.output[0]}' are unknown. Use a newer opset."
                )
            axis = attributes.pop("axis").i if "axis" in attributes else 1  # slopes are per channel
            wide, narrow = (ranks[name] for name in node.input)
            if axes := list(range(narrow, wide - axis % max(wide, 1))):
                aligned = f"{node.output[0]} aligned"
                nodes.append(helper.make_node("Unsqueeze", [node.input[1]], [aligned], axes=axes))
                node.input[1] = aligned
        nodes.append(helper.make_node(node.op_type, node.input, node.output, node.name, domain=node.domain))
        nodes[-1].attribute.extend(attributes.values())
    del graph.node[:]
    graph.node.extend(nodes)
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx"):
            opset.version = 7
    return model
