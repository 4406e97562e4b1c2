"""Writing ONNX files."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper
from scipy.sparse import issparse

from ..errors import Error
from ..files import write_file
from ..network import Array, Layer, Metadata, Network
from ..network.affine import BatchedAffine
from ..network.head import HEADS
from ..network.operations import Maximum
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
        """Add an input of the graph.

        Args:
            name: Its name in the file.
            width: The number of values in a row.

        Returns:
            The tensor that holds it in float64.
        """
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width]))
        return self.node("Cast", name, to=TensorProto.DOUBLE)

    def constant(self, values: ArrayLike, dtype: type = float) -> str:
        """Store an array.

        Args:
            values: The array.
            dtype: The type to store it in.

        Returns:
            The tensor that holds it.
        """
        name = f"weight{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype=dtype), name))
        return name

    def node(self, operator: str, *operands: ArrayLike, **attributes: Any) -> str:
        """Add a node.

        Args:
            operator: The name of an ONNX operator with one output.
            operands: Tensors, or arrays to be stored in float64.
            attributes: The operator's attributes.

        Returns:
            The node's output.
        """
        name = f"{operator.lower()}{len(self._nodes)}"
        inputs = [item if isinstance(item, str) else self.constant(item) for item in operands]
        self._nodes.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        return name

    def linear(self, x: str, weight: ArrayLike, bias: ArrayLike | None = None) -> str:
        """Add a dense layer.

        Args:
            x: A tensor.
            weight: A matrix with a row per output.
            bias: A vector or a tensor, or None for zero.

        Returns:
            The tensor `x @ weight.T + bias`.
        """
        return self.node("Gemm", x, weight, *([] if bias is None else [bias]), transB=1)

    def relu(self, x: str, slope: float = 0.0) -> str:
        """Add a ReLU or a leaky ReLU.

        Args:
            x: A tensor.
            slope: The slope below zero, at most 1.

        Returns:
            The tensor `max(x, slope * x)`.
        """
        return self.node("Max", x, self.node("Mul", x, slope)) if slope else self.node("Relu", x)

    def pick(self, x: str, columns: Array) -> str:
        """Select columns.

        Args:
            x: A tensor.
            columns: The indices to take, in order.

        Returns:
            The tensor `x[:, columns]`.
        """
        return self.node("Gather", x, self.constant(columns, np.int64), axis=1)

    def model(self, outputs: dict[str, tuple[str, int]], metadata: Metadata) -> onnx.ModelProto:
        """Finish the graph.

        Args:
            outputs: For each output's name in the file, its tensor and its width.
            metadata: What the file says about the network.

        Returns:
            The model.
        """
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


def save(model: onnx.ModelProto, path: str | os.PathLike[str]) -> None:
    """Write a model to a file. One that exists keeps its permissions and links, and survives a failure.

    Args:
        model: The model.
        path: Where to write it.

    Raises:
        Error: If the file cannot be written.
    """
    write_file(path, model.SerializeToString())


def to_onnx(network: Network) -> onnx.ModelProto:
    """Write a network as ONNX.

    Args:
        network: Any network. A context stays at its present values.

    Returns:
        A model with the flat input "x" and the flat output "y".
    """
    graph = Graph()
    y = _write_network(graph, network, graph.input("x", network.n_inputs))
    metadata = replace(network.metadata, context=None, context_names=None)
    return graph.model({"y": (y, network.n_outputs)}, metadata)


def _write_network(graph: Graph, network: Network, x: str) -> str:
    values = [x]  # the inputs, then each layer's units

    def affine(rows: BatchedAffine) -> str:
        parts = rows.parts or {0: np.zeros((len(rows.bias), network.n_inputs))}
        total: Any = rows.bias
        for group, matrix in parts.items():
            total = graph.linear(values[group], matrix.toarray() if issparse(matrix) else matrix, total)
        return total

    for layer, batched in zip(network.layers, network.batched, strict=True):
        values.append(_write_operation(graph, layer, *map(affine, batched.arguments)))
    logits = affine(network.batched_output)
    return logits if network.head is None else _write_network(graph, network.head, logits)


def _write_operation(graph: Graph, layer: Layer, first: str, *rest: str) -> str:
    """`max(first, slope * first + rest)`, or the ONNX operator of the operation's name on each group."""
    operation = layer.operation
    if isinstance(operation, Maximum):
        terms = [graph.node("Mul", first, operation.slope), *rest] if operation.leaks else rest
        return graph.node("Max", first, graph.node("Sum", *terms)) if terms else graph.relu(first)
    if not isinstance(operation, HEADS):
        raise Error(f"A network with {operation.name} units cannot be written anew. Keep its own file.")
    if operation.width == len(layer):
        return graph.node(operation.name, first)
    groups = graph.node("Reshape", first, graph.constant([-1, operation.width], np.int64))
    return graph.node(
        "Reshape", graph.node(operation.name, groups), graph.constant([-1, len(layer)], np.int64)
    )
