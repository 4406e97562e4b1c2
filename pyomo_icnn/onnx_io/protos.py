"""Finding things in an ONNX model, inside its branches and functions too."""

from collections.abc import Iterable, Iterator

import onnx


def opsets_of(model: onnx.ModelProto) -> dict[str, int]:
    """The version of each domain. The standard domain is called ""."""
    return {"" if opset.domain == "ai.onnx" else opset.domain: opset.version for opset in model.opset_import}


def attributes_of(model: onnx.ModelProto) -> Iterator[onnx.AttributeProto]:
    def walk(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.AttributeProto]:
        for node in nodes:
            for attribute in node.attribute:
                yield attribute
                if attribute.HasField("g"):
                    yield from walk(attribute.g.node)

    for body in (model.graph, *model.functions):
        yield from walk(body.node)


def graphs_of(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    return [model.graph, *(item.g for item in attributes_of(model) if item.HasField("g"))]


def tensors_of(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """All stored tensors: the weights, and the values of Constant nodes."""
    for graph in graphs_of(model):
        yield from graph.initializer
        yield from (sparse.values for sparse in graph.sparse_initializer)
    yield from (item.t for item in attributes_of(model) if item.HasField("t"))
