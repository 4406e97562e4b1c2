"""Arithmetic on integer inputs. It is read as real arithmetic, so it must neither round nor wrap around."""

from typing import Any

import numpy as np

from ...errors import Error
from ..node import GraphNode
from ..tensors import Tensor

TO_FLOAT = ("Cast", "LinearClassifier", "LinearRegressor", "Normalizer", "Scaler")
SUMMING = (
    "Abs",
    "Add",
    "CumSum",
    "Einsum",
    "Gemm",
    "MatMul",
    "Mul",
    "Neg",
    "PRelu",
    "ReduceL1",
    "ReduceSum",
    "Sub",
)


def inputs(dtypes: dict[str, np.dtype]) -> dict[str, np.dtype]:
    """The types of the free inputs that are integers. The others must be floats."""
    for name, dtype in dtypes.items():
        if dtype.kind == "O":
            raise Error(f"its input '{name}' is text. Fix it, with context={{'{name}': its category}}.")
        if dtype.kind not in "biu" and dtype not in (np.float32, np.float64):
            raise Error(f"its input '{name}' has the type {dtype}. Export it with inputs in float32.")
    return {name: dtype for name, dtype in dtypes.items() if dtype.kind != "f"}


def results(node: GraphNode, operands: list[Any], integers: dict[str, np.dtype]) -> dict[str, np.dtype]:
    """The types of a node's results that are integers, given those of the tensors before it."""
    varying = [name for name, x in zip(node.proto.input, operands, strict=True) if isinstance(x, Tensor)]
    dtype = next((integers[name] for name in varying if name in integers), None)
    if node.kind == "CastLike":
        is_whole = isinstance(operands[0], np.ndarray) and not (operands[0] % 1).any()
        if node.proto.input[1] in integers and not is_whole:
            raise Error("it rounds to integers, which is not piecewise linear")
        return {}
    if dtype is None or node.kind in TO_FLOAT or node.kind.startswith("TreeEnsemble"):
        return {}
    attributes = node.attributes
    reduction = attributes.get("reduction", "none")
    scales = node.kind == "Gemm" and (attributes.get("alpha", 1) % 1 or attributes.get("beta", 1) % 1)
    interpolates = node.kind in ("Resize", "Upsample") and attributes.get("mode", "nearest") != "nearest"
    if node.kind in ("Div", "ReduceMean") or reduction == "mean" or scales or interpolates:
        raise Error("it divides integers, which rounds and is not continuous. Cast them to a float first")
    if (node.kind in SUMMING or reduction in ("add", "mul")) and dtype not in (np.int32, np.int64):
        raise Error(f"its {dtype} result can wrap around. Cast the input to a float first")
    return dict.fromkeys(node.proto.output, dtype)
