"""ONNX's reference implementation, with the forms of operators that it lacks. It is slow to import."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops.op_rnn import RNN_14
from onnx.reference.ops.op_scatter_elements import scatter_elements

from ..network import Array


class Scatter(OpRun):
    """The name of ScatterElements before opset 11."""

    def _run(self, data: Array, indices: Array, updates: Array, axis: int = 0) -> tuple[Array]:
        return (scatter_elements(data, indices, updates, axis),)


class DequantizeLinear(OpRun):
    """The form before opset 19, with a scale for the tensor or for each slice along an axis."""

    def _run(
        self, x: Array, scale: Array, zero: Array | int = 0, axis: int = 1, **later: int
    ) -> tuple[Array]:
        shape = [-1] + [1] * (x.ndim - 1 - axis % x.ndim) if scale.size > 1 else []
        zero = np.reshape(zero, shape) if np.size(zero) > 1 else np.reshape(zero, [])
        return ((x.astype(np.float32) - zero.astype(np.float32)) * scale.reshape(shape),)


class RNN(RNN_14):
    """The reference's RNN, which knows only tanh, with ReLU too."""

    def choose_act(self, name: str, alpha: float, beta: float) -> Callable[[Array], Array]:
        return (lambda x: np.maximum(x, 0)) if name == "Relu" else super().choose_act(name, alpha, beta)


def evaluator(graph: onnx.GraphProto, opsets: dict[str, int]) -> ReferenceEvaluator:
    added: list[type[OpRun]] = [RNN, Scatter, *([DequantizeLinear] if opsets.get("", 19) < 19 else [])]
    return ReferenceEvaluator(graph, opsets, new_ops=added)
