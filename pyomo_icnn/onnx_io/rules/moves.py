"""Operators that move or relabel data, and compute nothing."""

from typing import Any

import numpy as np
from onnx import TensorProto

from ...errors import Error
from ...network import Affine, Array
from ..step import Step
from ..tensors import Operand, Tensor

FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
ROUNDS = (
    "rounding to a type that is not a float is not piecewise linear. If it encodes a category, do that "
    "before the network, and give one binary input per category"
)

# Operators that only move data, with the places of their data operands (None for all).
MOVES: dict[str, tuple[int, ...] | None] = {
    "Concat": None,
    "Pad": (0, 2),
    "ScatterElements": (0, 2),
    "ScatterND": (0, 2),
    "Where": (1, 2),
    **dict.fromkeys(["Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"], (0,)),
    **dict.fromkeys(["Gather", "GatherElements", "GatherND", "Slice", "Split", "Compress", "Trilu"], (0,)),
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], (0,)),
}


def move(step: Step, *operands: Any, **attributes: Any) -> list[Tensor]:
    """Run the node on arrays of positions, and fetch the rows that land in each result."""
    if attributes.get("reduction", "none") != "none":
        raise Error("a scatter with a reduction is not supported")
    places = MOVES.get(step.kind, (0,)) or range(len(operands))
    fill = attributes.get("value", 0.0)  # position 0 is what Pad and Trilu fill with
    parts, feeds, count = [Tensor.of(fill)], list(operands), 1
    for place, operand in enumerate(operands):
        if place in places and operand is not None:
            parts.append(Tensor.of(operand))
            feeds[place] = np.asarray(parts[-1].positions + count, dtype=np.float64)
            count += len(parts[-1].rows)
        elif isinstance(operand, Tensor):
            raise Error("its indices or shape depend on the inputs, which is not piecewise linear")
    pool = Tensor.joined(Affine.stack([part.rows for part in parts]), (count,), parts)
    return [pool.take(result.astype(int)) for result in (step.without("value") if fill else step).run(feeds)]


def identity(step: Step, x: Tensor, *ignored: Any, **attributes: Any) -> Tensor:
    return x


def cast(step: Step, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    if to not in FLOATS:
        raise Error(ROUNDS)
    return x


def cast_like(step: Step, x: Operand, like: Operand, **attributes: Any) -> Operand:
    if isinstance(like, np.ndarray) and like.dtype.kind != "f":
        raise Error(ROUNDS)
    return x if isinstance(x, Tensor) or x.dtype.kind == "f" else x.astype(np.float32)


def shape(step: Step, x: Tensor, **attributes: Any) -> list[Array]:
    return step.run([np.broadcast_to(np.float32(0), x.shape)])


def dropout(step: Step, x: Tensor, share: Any = None, training: Any = None, /, **attributes: Any) -> Tensor:
    if training is not None and training:
        raise Error("it is in training mode. Export the network in eval mode")
    return x
