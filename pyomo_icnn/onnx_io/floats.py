"""The float types of a model. Runtimes have few kernels for 16 bits, so those are restated in float32."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ..network import Array
from .protos import attributes_of, graphs_of, tensors_of

ROUNDOFF: dict[int, float] = {  # the largest relative error of one rounding
    TensorProto.DOUBLE: 2.0**-53,
    TensorProto.FLOAT: 2.0**-24,
    TensorProto.FLOAT16: 2.0**-11,
    TensorProto.BFLOAT16: 2.0**-8,
}
HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")


def widen(model: onnx.ModelProto) -> float:
    """Restate float16 and bfloat16 as float32, in place. Return the roundoff of the coarsest float it had."""
    found = set()
    for tensor in tensors_of(model):
        found.add(tensor.data_type)
        if tensor.data_type in HALVES:
            tensor.CopyFrom(numpy_helper.from_array(_as_float32(tensor), tensor.name))
    fields: list[tuple[object, str]] = [(x, "i") for x in attributes_of(model) if x.name in TYPE_ATTRIBUTES]
    for graph in graphs_of(model):
        del graph.value_info[:]  # only hints, and often stale
        fields += [(value.type.tensor_type, "elem_type") for value in (*graph.input, *graph.output)]
    for owner, field in fields:
        found.add(getattr(owner, field))
        if getattr(owner, field) in HALVES:
            setattr(owner, field, TensorProto.FLOAT)
    return max((ROUNDOFF[kind] for kind in found & ROUNDOFF.keys()), default=ROUNDOFF[TensorProto.FLOAT])


def _as_float32(tensor: TensorProto) -> Array:
    """Read from the bits, as older releases of onnx misread a negative bfloat16."""
    bits = np.frombuffer(tensor.raw_data, "<u2") if tensor.raw_data else np.array(tensor.int32_data, "u2")
    if tensor.data_type == TensorProto.FLOAT16:
        return bits.astype(np.uint16).view(np.float16).astype(np.float32).reshape(tensor.dims)
    return (bits.astype(np.uint32) << 16).view(np.float32).reshape(tensor.dims)  # a float32's upper half
