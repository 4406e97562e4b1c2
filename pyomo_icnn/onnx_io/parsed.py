"""What there is to know of a model before its context is known."""

from functools import cached_property

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper
from onnx.external_data_helper import uses_external_data

from ..errors import Error
from .floats import widen
from .interpreter import constants
from .keras import restate_tensorflow_operators
from .metadata import read_metadata
from .node import GraphNode
from .opset6 import to_opset_7
from .protos import opsets_of, tensors_of
from .rules import forests
from .runtime import Runtime

LABEL_TYPES = ("INT", "UINT", "BOOL", "STRING")  # outputs of these types, of any size, are left out


class ParsedModel:
    """A model in the form that the rules expect: no local functions, opset 6, 16-bit floats or ZipMap.

    Attributes:
        metadata: Our metadata in the file.
        roundoff: The largest relative error of one rounding, in the file's coarsest float type.
        constants: The stored tensors, by name.
        nodes: The graph's nodes, in order.
        dtypes, shapes: Of each input, by name. An axis without a fixed size has size 1.
        class_labels: Those of a classifier, as text.
        outputs: The names of the outputs that are not labels.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self.metadata = read_metadata(model)
        if any(map(uses_external_data, tensors_of(model))):
            raise Error("its weights are in a separate data file. Pass the model's path instead.")
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        if opsets_of(model).get("", 7) < 7:
            model = to_opset_7(model)
        self.roundoff = widen(model)
        restate_tensorflow_operators(model)
        self.class_labels = _class_labels(model.graph)
        _drop_zip_maps(model.graph)
        self._model, graph, opsets = model, model.graph, opsets_of(model)
        self.constants = constants(graph)
        self.nodes = [GraphNode(node, opsets) for node in graph.node]
        self.dtypes: dict[str, np.dtype] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        for value in graph.input:
            if value.name not in self.constants:
                self.dtypes[value.name], self.shapes[value.name] = _type_of(value)
        is_exact = np.float32 not in self.dtypes.values() and all(x.kind != "Scaler" for x in self.nodes)
        is_exact &= np.float64 in self.dtypes.values()
        for node in self.nodes:
            if node.kind in forests.RULES:
                node.attributes[forests.EXACT_FEATURES] = is_exact
        self.outputs = [value.name for value in graph.output if not _is_label(value)]
        if not self.outputs:
            raise Error("it has no float output. Export it with its scores as an output.")

    @cached_property
    def runtime(self) -> Runtime:
        return Runtime(self._model, self.outputs)


def _class_labels(graph: onnx.GraphProto) -> tuple[str, ...]:
    found = [item for node in graph.node for item in node.attribute if item.name.startswith("classlabels_")]
    return (*map(str, found[-1].ints), *map(bytes.decode, found[-1].strings)) if found else ()


def _drop_zip_maps(graph: onnx.GraphProto) -> None:
    """A ZipMap only labels the scores, and scikit-learn's exporter writes an invalid one in float64."""
    for node in graph.node:
        if (node.domain, node.op_type) == ("ai.onnx.ml", "ZipMap"):
            node.CopyFrom(helper.make_node("Identity", node.input, node.output, node.name))
    for value in graph.output:
        if value.type.sequence_type.elem_type.HasField("map_type"):
            value.ClearField("type")


def _type_of(value: onnx.ValueInfoProto) -> tuple[np.dtype, tuple[int, ...]]:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        raise Error(f"its input '{value.name}' is not a tensor. Export it with tensors as inputs.")
    if any(axis.HasField("dim_value") and axis.dim_value == 0 for axis in tensor.shape.dim):
        raise Error(f"its input '{value.name}' is empty. Export it with an example that holds one point.")
    shape = tuple(max(axis.dim_value, 1) for axis in tensor.shape.dim)
    return helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape


def _is_label(value: onnx.ValueInfoProto) -> bool:
    return TensorProto.DataType.Name(value.type.tensor_type.elem_type).startswith(LABEL_TYPES)
