"""The float types of a model. Runtimes have few kernels for 16 bits, so those are restated in float32."""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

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
            values = numpy_helper.to_array(tensor)
            if values.dtype.kind != "f":  # bfloat16 is the upper half of a float32
                values = (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(values, np.float32), tensor.name))
    fields: list[tuple[object, str]] = [(x, "i") for x in attributes_of(model) if x.name in TYPE_ATTRIBUTES]
    for graph in graphs_of(model):
        del graph.value_info[:]  # only hints, and often stale
        fields += [(value.type.tensor_type, "elem_type") for value in (*graph.input, *graph.output)]
    for owner, field in fields:
        found.add(getattr(owner, field))
        if getattr(owner, field) in HALVES:
            setattr(owner, field, TensorProto.FLOAT)
    return max((ROUNDOFF[kind] for kind in found & ROUNDOFF.keys()), default=ROUNDOFF[TensorProto.FLOAT])
