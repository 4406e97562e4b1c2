"""A rule per operator. It takes the step, the operands by position, and the attributes by keyword."""

from collections.abc import Callable
from typing import Any

from . import arithmetic, heads, moves, scikit, spatial

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(moves.MOVES, moves.move),
    "Add": arithmetic.add,
    "ArrayFeatureExtractor": scikit.pick_features,
    "Cast": moves.cast,
    "CastLike": moves.cast_like,
    "Div": arithmetic.divide,
    "Dropout": moves.dropout,
    "Identity": moves.identity,
    "Mul": arithmetic.multiply,
    "Neg": arithmetic.negate,
    "Scaler": scikit.scaler,
    "Shape": moves.shape,
    "Size": moves.shape,
    "Sub": arithmetic.subtract,
    "ZipMap": moves.identity,
}
AFTER_HEAD = {*ELEMENTWISE, "Normalizer"}  # these may follow a head, as in 1 - p

AFFINE: dict[str, Callable[..., Any]] = {
    **ELEMENTWISE,
    **dict.fromkeys(
        ["ConvTranspose", "CumSum", "Einsum", "LinearRegressor", "Resize", "Upsample"], arithmetic.probe
    ),
    "AveragePool": spatial.average_pool,
    "BatchNormalization": spatial.batch_norm,
    "Conv": spatial.conv,
    "Gemm": arithmetic.gemm,
    "GlobalAveragePool": spatial.reduce_mean,
    "Imputer": scikit.imputer,
    "MatMul": arithmetic.matmul,
    "Mean": arithmetic.mean,
    "OneHotEncoder": scikit.one_hot,
    "Pow": arithmetic.power,
    "ReduceMean": spatial.reduce_mean,
    "ReduceSum": spatial.reduce_sum,
    "Sum": arithmetic.add,
}

# These take the graph's `Heads` first, as those in `maxima.RULES` take its `Builder`.
WITH_HEADS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["LogSoftmax", "Sigmoid", "Softmax"], heads.Heads.apply),
    "LinearClassifier": scikit.linear_classifier,
    "Normalizer": scikit.normalizer,
}
