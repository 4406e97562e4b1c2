"""The operators that scikit-learn's exporter writes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import Error
from ...network import Builder
from ...network.operations import Sigmoid, Softmax
from ..node import GraphNode
from ..tensors import Operand, Tensor, Unreadable
from . import smooth
from .arithmetic import add, constant, gemm, multiply


def imputer(node: GraphNode, x: Tensor, *, replaced_value_float: float = 0.0, **fills: Any) -> Tensor:
    if not math.isnan(replaced_value_float):
        raise Error("it replaces a number, which is not continuous")
    return x


def scaler(
    node: GraphNode, x: Tensor, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)
) -> Tensor:
    return multiply(node, add(node, x, -constant(offset)), scale)


def pick_features(node: GraphNode, x: Operand, indices: Operand) -> Tensor:
    x = Tensor.of(x)
    return x.take(np.atleast_2d(x.positions[..., constant(indices).astype(int).ravel()]))


def linear_regressor(
    node: GraphNode,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (0,),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Tensor:
    if post_transform != "NONE":
        raise Error("a post_transform is not supported")
    rows = x.take(np.atleast_2d(x.positions))
    return gemm(node, rows, np.reshape(coefficients, (targets, -1)).T, constant(intercepts))


def linear_classifier(
    builder: Builder,
    node: GraphNode,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float],
    post_transform: str = "NONE",
    **labels: Any,
) -> list[Tensor | Unreadable]:
    if len(intercepts) < 2 or post_transform not in ("NONE", "LOGISTIC", "SOFTMAX"):
        raise Error("only a row of coefficients per class, with a logistic or softmax end, is supported")
    scores = linear_regressor(
        node, x, coefficients=coefficients, intercepts=intercepts, targets=len(intercepts)
    )
    if post_transform != "NONE":
        operation = Sigmoid() if post_transform == "LOGISTIC" else Softmax(len(intercepts))
        scores = smooth.elementwise(operation, builder, node, scores)
    return [Unreadable(f"{node.label}: a class label is not piecewise linear"), scores]


def normalizer(builder: Builder, node: GraphNode, x: Tensor, *, norm: str = "MAX") -> Tensor:
    if norm != "L1" or not smooth.sums_to_one(builder, x, x.positions):
        raise Error("it divides each row by its size, which is not piecewise linear")
    return x
