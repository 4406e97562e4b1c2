"""Writing ONNX files."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper
from scipy.sparse import issparse

from ..files import write_file
from ..network import Array, Head, Metadata, Network
from ..network.affine import BatchedAffine
from .metadata import write_metadata

OPSET = 18
IR_VERSION = 8


class Graph:
    """Builds a graph on tensors of shape (batch, width), which are passed around by name.

    Inputs and outputs are float32, as runtimes expect. Inside, all is float64, so that
    weights with scaling folded into them lose nothing.
    """

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def input(self, name: str, width: int) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width]))
        return self.node("Cast", name, to=TensorProto.DOUBLE)

    def node(self, operator: str, *operands: ArrayLike, **attributes: Any) -> str:
        """Add a node. An operand is a tensor's name, or an array, which is stored as float64."""
        name = f"{operator.lower()}{len(self._nodes)}"
        inputs = [item if isinstance(item, str) else self.constant(item) for item in operands]
        self._nodes.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        return name

    def linear(self, x: str, weight: ArrayLike, bias: ArrayLike | None = None) -> str:
        """`x @ weight.T + bias`."""
        return self.node("Gemm", x, weight, *([] if bias is None else [bias]), transB=1)

    def relu(self, x: str, slope: float = 0.0) -> str:
        """ReLU, or leaky ReLU for a slope between 0 and 1."""
        return self.node("Max", x, self.node("Mul", x, slope)) if slope else self.node("Relu", x)

    def pick(self, x: str, columns: Array) -> str:
        return self.node("Gather", x, self.constant(columns, np.int64), axis=1)

    def model(self, outputs: dict[str, tuple[str, int]], metadata: Metadata) -> onnx.ModelProto:
        """Finish the graph. `outputs` maps each output's name to its tensor and width."""
        casts = [helper.make_node("Cast", [x], [y], to=TensorProto.FLOAT) for y, (x, _) in outputs.items()]
        declared = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])
            for name, (_, width) in outputs.items()
        ]
        graph = helper.make_graph(self._nodes + casts, "network", self._inputs, declared, self._constants)
        model = helper.make_model(
            graph,
            producer_name="pyomo_icnn",
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )
        write_metadata(model, metadata)
        return model

    def constant(self, values: ArrayLike, dtype: type = float) -> str:
        name = f"weight{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype=dtype), name))
        return name


def save(model: onnx.ModelProto, path: str | os.PathLike[str]) -> None:
    write_file(path, model.SerializeToString())


def to_onnx(network: Network) -> onnx.ModelProto:
    """A model with the flat input "x" and the flat output "y"."""
    graph = Graph()
    values = [graph.input("x", network.n_inputs)]

    def apply(rows: BatchedAffine) -> str:
        parts = rows.parts or {0: np.zeros((len(rows.bias), network.n_inputs))}
        total: Any = rows.bias
        for group, matrix in parts.items():
            total = graph.linear(values[group], matrix.toarray() if issparse(matrix) else matrix, total)
        return total

    for layer in network.batched:
        first = apply(layer.first)
        if layer.is_relu:
            values.append(graph.relu(first))
            continue
        terms = [] if layer.slope is None else [graph.node("Mul", first, layer.slope)]
        terms += [] if layer.rest is None else [apply(layer.rest)]
        values.append(graph.node("Max", first, graph.node("Sum", *terms)))
    y = apply(network.batched_output)
    if network.head is not None:
        y = _write_head(graph, network.head, y, network.n_logits)
    return graph.model({"y": (y, network.n_outputs)}, replace(network.metadata, context=None))


def _write_head(graph: Graph, head: Head, logits: str, count: int) -> str:
    parts, place, width = [logits], np.arange(count), count
    for kind, table in head.groups:
        for row in [table.ravel()] if kind == "Sigmoid" else table:
            parts.append(graph.node(kind, graph.pick(logits, row)))
            place[row] = width + np.arange(len(row))
            width += len(row)
    picked = graph.pick(graph.node("Concat", *parts, axis=1), place[head.source])
    return graph.node("Add", graph.node("Mul", picked, head.scale), head.shift)
