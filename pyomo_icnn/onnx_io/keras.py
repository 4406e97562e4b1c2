"""Keras writes CELU and GELU with operators that its opset lacks. This restates them in ones that run."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .protos import graphs_of, opsets_of

# Two nodes each, on the operand "x", the constant "1" and the first node's result "t".
RESTATED = {
    "Erfc": (("Erf", "x", "t"), ("Sub", "1t", "y")),
    "Expm1": (("Exp", "x", "t"), ("Sub", "t1", "y")),
    "Log1p": (("Add", "x1", "t"), ("Log", "t", "y")),
}


def restate_tensorflow_operators(model: onnx.ModelProto) -> None:
    typed = ("CastLike", "cx", "1") if opsets_of(model).get("", 0) >= 15 else ("Identity", "c", "1")
    one = numpy_helper.from_array(np.array(1, np.float32))
    for graph in graphs_of(model):
        for place, node in reversed(list(enumerate(graph.node))):
            if node.op_type in RESTATED and not node.domain and len(node.input) == len(node.output) == 1:
                names = {key: f"{node.output[0]} {key}" for key in "c1t"} | {
                    "x": node.input[0],
                    "y": node.output[0],
                }
                steps = (typed, *RESTATED[node.op_type])
                made = [
                    helper.make_node(kind, [names[key] for key in keys], [names[out]])
                    for kind, keys, out in steps
                ]
                node.CopyFrom(made.pop())
                for step in (*made[::-1], helper.make_node("Constant", [], [names["c"]], value=one)):
                    graph.node.insert(place, step)
