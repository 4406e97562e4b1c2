"""The operators that scikit-learn's exporter writes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import Error
from ..step import Step
from ..tensors import Operand, Tensor, Unreadable
from .arithmetic import add, constant, gemm, multiply
from .heads import Heads

TRANSFORMS = {"LOGISTIC": "Sigmoid", "SOFTMAX": "Softmax"}


def imputer(step: Step, x: Tensor, *, replaced_value_float: float = 0.0, **fills: Any) -> Tensor:
    if not math.isnan(replaced_value_float):
        raise Error("it replaces a number, which is not continuous")
    return x


def one_hot(step: Step, x: Tensor, **categories: Any) -> Tensor:
    raise Error("encode the categories before the network, and give one binary input for each")


def scaler(step: Step, x: Tensor, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)) -> Tensor:
    return multiply(step, add(step, x, -constant(offset)), scale)


def pick_features(step: Step, x: Operand, indices: Operand) -> Tensor:
    x = Tensor.of(x)
    return x.take(np.atleast_2d(x.positions[..., constant(indices).astype(int).ravel()]))


def linear_classifier(
    heads: Heads,
    step: Step,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float],
    post_transform: str = "NONE",
    **labels: Any,
) -> list[Tensor | Unreadable]:
    if len(intercepts) < 2 or post_transform not in ("NONE", *TRANSFORMS):
        raise Error("only a row of coefficients per class, with a logistic or softmax end, is supported")
    rows = x.take(np.atleast_2d(x.positions))
    scores = gemm(step, rows, np.reshape(coefficients, (len(intercepts), -1)).T, constant(intercepts))
    if post_transform != "NONE":
        scores = heads.apply(step, scores, kind=TRANSFORMS[post_transform])
    return [Unreadable(f"{step.label}: a class label is not piecewise linear"), scores]


def normalizer(heads: Heads, step: Step, x: Tensor, *, norm: str = "MAX") -> Tensor:
    if norm != "L1" or not heads.sums_to_one(x):
        raise Error("it divides each row by its size, which is not piecewise linear")
    return x
