"""Operators that move or relabel data, and compute nothing."""

from typing import Any

import numpy as np
from onnx import TensorProto

from ...errors import Error
from ...network import Array
from ..node import GraphNode
from ..tensors import Operand, Tensor
from .refusals import CATEGORY, INDICES

FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE)  # 16-bit floats have been restated as float32
ROUNDS = (
    "rounding to integers, or to floats of under 16 bits, is not piecewise linear. "
    f"If it gives a category, {CATEGORY}"
)

# Operators that only move data, with the places of their data operands (None for all).
MOVES: dict[str, tuple[int, ...] | None] = {
    "Concat": None,
    "Pad": (0, 2),
    **dict.fromkeys(["Scatter", "ScatterElements", "ScatterND"], (0, 2)),
    "TensorScatter": (0, 1),
    "Where": (1, 2),
    **dict.fromkeys(["Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile"], (0,)),
    **dict.fromkeys(["Gather", "GatherElements", "GatherND", "Slice", "Split", "Compress", "Trilu"], (0,)),
    **dict.fromkeys(["DepthToSpace", "SpaceToDepth"], (0,)),
}


def move(node: GraphNode, *operands: Any, **attributes: Any) -> list[Tensor]:
    """Run the node on arrays of positions, and fetch the rows that land in each result."""
    places = MOVES.get(node.kind, (0,)) or range(len(operands))
    filler = "value" if node.kind == "Pad" else "extrapolation_value"
    fill = attributes.get(filler, 0.0)  # position 0 is what Pad, Resize and Trilu fill with
    parts, feeds, count = [Tensor.of(fill)], list(operands), 1
    for place, operand in enumerate(operands):
        if place in places and operand is not None:
            parts.append(Tensor.of(operand))
            feeds[place] = np.asarray(parts[-1].positions + count, dtype=np.float64)
            count += len(parts[-1].rows)
        elif isinstance(operand, Tensor):
            raise Error(INDICES)
    pool = Tensor.stacked(parts)
    return [pool.take(result.astype(int)) for result in (node.without(filler) if fill else node).run(feeds)]


def identity(node: GraphNode, x: Tensor, *ignored: Any, **attributes: Any) -> Tensor:
    return x


def cast(node: GraphNode, x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    if to not in FLOATS:
        raise Error(ROUNDS)
    return x


def cast_like(node: GraphNode, x: Operand, like: Operand, **attributes: Any) -> Operand:
    if isinstance(like, np.ndarray) and like.dtype not in (np.float32, np.float64):
        raise Error(ROUNDS)
    return x if isinstance(x, Tensor) or x.dtype.kind == "f" else x.astype(np.float32)


def shape(node: GraphNode, x: Tensor, **attributes: Any) -> list[Array]:
    return node.run([np.broadcast_to(np.float32(0), x.shape)])


def dropout(
    node: GraphNode, x: Tensor, share: Any = None, training: Any = None, /, **attributes: Any
) -> Tensor:
    if training is not None and training:
        raise Error("it is in training mode. Export the network in eval mode")
    return x
