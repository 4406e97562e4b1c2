"""A rule per operator. It takes the node, the operands by position, and the attributes by keyword."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...network.operations import LogSoftmax, Sigmoid, Softmax
from . import arithmetic, maxima, moves, recurrent, scatter, scikit, smooth, spatial

AFFINE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(moves.MOVES, moves.move),
    **dict.fromkeys(["ConvTranspose", "CumSum", "Einsum", "Resize", "Upsample"], arithmetic.probe),
    "Add": arithmetic.add,
    "ArrayFeatureExtractor": scikit.pick_features,
    "AveragePool": spatial.average_pool,
    "BatchNormalization": spatial.batch_norm,
    "Cast": moves.cast,
    "CastLike": moves.cast_like,
    "Conv": spatial.conv,
    "Div": arithmetic.divide,
    "Dropout": moves.dropout,
    "Gemm": arithmetic.gemm,
    "GlobalAveragePool": spatial.reduce_mean,
    "Identity": moves.identity,
    "Imputer": scikit.imputer,
    "LinearRegressor": scikit.linear_regressor,
    "MatMul": arithmetic.matmul,
    "Mean": arithmetic.mean,
    "Mul": arithmetic.multiply,
    "Neg": arithmetic.negate,
    "Pow": arithmetic.power,
    "ReduceMean": spatial.reduce_mean,
    "Scaler": scikit.scaler,
    "Shape": moves.shape,
    "Size": moves.shape,
    "Sub": arithmetic.subtract,
    "Sum": arithmetic.add,
}

# These add units or look at them, so they take the `Builder` first.
WITH_UNITS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["Greater", "GreaterOrEqual", "Less", "LessOrEqual"], maxima.compare),
    **dict.fromkeys(["Scatter", "ScatterElements", "ScatterND"], scatter.scatter),
    "Abs": smooth.absolute,
    "Clip": maxima.clip,
    "GlobalMaxPool": maxima.reduce_max,
    "HardSigmoid": maxima.hard_sigmoid,
    "LeakyRelu": lambda builder, node, x, *, alpha=0.01: maxima.leaky(builder, node, x, alpha),
    "LinearClassifier": scikit.linear_classifier,
    "LogSoftmax": partial(smooth.along_axis, LogSoftmax),
    "Max": maxima.maximum,
    "MaxPool": maxima.max_pool,
    "Min": maxima.minimum,
    "Normalizer": scikit.normalizer,
    "PRelu": maxima.leaky,
    "ReduceL1": maxima.reduce_l1,
    "ReduceMax": maxima.reduce_max,
    "ReduceMin": maxima.reduce_min,
    "ReduceSum": smooth.reduce_sum,
    "Relu": partial(maxima.leaky, slope=0.0),
    "RNN": recurrent.rnn,
    "Sigmoid": partial(smooth.elementwise, Sigmoid()),
    "Softmax": partial(smooth.along_axis, Softmax),
}
