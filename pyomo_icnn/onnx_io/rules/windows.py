"""The sliding windows of convolutions and pools, in any number of dimensions."""

import math
from collections.abc import Sequence

import numpy as np

from ...network import Array
from ..tensors import MAX_WEIGHTS, check_size

PADDING, OVERHANG = -1, -2  # overhang lies past the padding, where ceil_mode can reach


def windows(
    sizes: Sequence[int],
    kernel_shape: Sequence[int],
    *,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> tuple[Array, tuple[int, ...]]:
    """A row of flat input positions for each output position, and the output's shape."""
    rank = len(sizes)
    table, shape = np.zeros((1, 1), dtype=int), []
    for axis, (size, kernel) in enumerate(zip(sizes, kernel_shape, strict=True)):
        stride, dilation = (values[axis] if values else 1 for values in (strides, dilations))
        reach = (kernel - 1) * dilation + 1
        before, after = (pads[axis], pads[axis + rank]) if pads and auto_pad == "NOTSET" else (0, 0)
        if auto_pad.startswith("SAME"):
            total = max(0, (math.ceil(size / stride) - 1) * stride + reach - size)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        count = (math.ceil if ceil_mode else math.floor)((size + before + after - reach) / stride) + 1
        if ceil_mode and (count - 1) * stride >= size + before:
            count -= 1
        check_size(table.size * count * kernel, MAX_WEIGHTS, "weights")
        along = np.arange(count)[:, None] * stride + np.arange(kernel) * dilation - before
        along = np.select([along >= size + after, (along < 0) | (along >= size)], [OVERHANG, PADDING], along)
        old, new = table[:, None, :, None], along[None, :, None, :]
        outside = np.minimum(old, new)
        table = np.where(outside < 0, outside, old * size + new).reshape(len(table) * count, -1)
        shape.append(count)
    return table, tuple(shape)
