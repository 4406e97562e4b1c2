"""Selections written as arithmetic, `Cast(condition) * a + Cast(Not(condition)) * b`, as Keras has them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from ...errors import Error
from ...network import Builder
from ..node import GraphNode
from ..tensors import Condition, Tensor
from . import activations, products
from .arithmetic import add, negate


def combined(builder: Builder, node: GraphNode, operands: list[Any]) -> Condition | None:
    """The result of a node that is a step of such a selection, or None if it is not one."""
    masks = [x for x in operands if isinstance(x, Condition)]
    others = [x for x in operands if isinstance(x, Tensor | np.ndarray)]
    if not masks or len(masks) + len(others) < len(operands):
        return None
    mask = masks[0]
    if mask.branches is None:
        if node.kind == "Cast" and node.attributes["to"] in (TensorProto.FLOAT, TensorProto.DOUBLE):
            return replace(mask, branches=(np.array(1.0), np.array(0.0)))
        return replace(mask, sign=negate(node, mask.sign)) if node.kind == "Not" else None
    if node.kind == "Mul" and others:
        a, b = (products.multiply(builder, node, branch, others[0]) for branch in mask.branches)
        return replace(mask, branches=(a, b))
    if node.kind == "Add" and not others and masks[1].branches and masks[1].sign.shape == mask.sign.shape:
        factor = masks[1].sign.rows.multiple_of(mask.sign.rows)
        if factor is not None and (factor < 0).all():
            true, false = map(partial(add, node), mask.branches, masks[1].branches[::-1])
            return replace(mask, branches=(true, false))
    return None


def selected(builder: Builder, value: Any) -> Any:
    """The tensor that a finished selection stands for, if it is continuous. Any other value is kept."""
    if not (isinstance(value, Condition) and value.branches):
        return value
    try:
        return activations.where(builder, value.node, value, *value.branches)
    except Error:
        return value


def never(node: GraphNode, x: Tensor, **attributes: Any) -> np.ndarray:
    """Whether each element is NaN or infinite, which real numbers are not."""
    return np.zeros(x.shape, bool)
