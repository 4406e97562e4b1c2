"""Why an operator has no rule, and the way out."""

import re

PRODUCT = "it multiplies or divides by a tensor that depends on the inputs, which is not piecewise linear"
INDICES = "its indices, shape or condition depend on the inputs, which is not piecewise linear"
CATEGORY = "encode the categories before the network, and give one binary input for each"
CURED_BY_CONTEXT = (PRODUCT, INDICES, CATEGORY)

SMOOTH = "its activation is smooth, not piecewise linear. Retrain with ReLU or its kin"
IMITATE = "Fit a ReLU network to the same data or to its predictions, as learn.fit_function does"
REASONS = {  # by a pattern for the operator's name
    "Tanh|Softplus|Softsign|Elu|Celu|Selu|Gelu|Erf|Mish|Swish|HardSwish|SwiGLU|GeGLU": SMOOTH,
    "GRU|LSTM": "its gates are smooth, not piecewise linear. An RNN with ReLU is read",
    "TreeEnsemble.*": f"decision trees are not supported. {IMITATE}",
    "SVM.*": f"support vector machines are not supported. {IMITATE}",
    ".*[Qq]uantize.*|QLinear.*|.*Integer": "it rounds activations. Quantise only the weights",
    "Loop|Scan": "loops are not supported. Export the network with the loop unrolled",
    "If": INDICES,
    "OneHot|OneHotEncoder|LabelEncoder|CategoryMapper": CATEGORY,
    r".*\..*": "this is not a standard ONNX operator. Export the network without a runtime's optimisations",
    ".*": "this is not a supported piecewise-linear operator. Move it out of the network, or replace it",
}


def reason(kind: str) -> str:
    return next(text for pattern, text in REASONS.items() if re.fullmatch(pattern, kind, re.DOTALL))
