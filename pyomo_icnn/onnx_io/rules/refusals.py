"""Why an operator has no rule, and the way out."""

import re

PRODUCT = (
    "it takes a product of tensors that depend on the inputs, in a form that is not supported. "
    "Write it with Mul or MatMul"
)
INDICES = "its indices, shape or condition depend on the inputs, which is not piecewise linear"
CATEGORY = "encode the categories before the network, and give one binary input for each"
CURED_BY_CONTEXT = (PRODUCT, INDICES, CATEGORY)

IMITATE = "Fit a ReLU network to the same data or to its predictions, as learn.fit_function does"
REASONS = {  # by a pattern for the operator's name
    "SVM.*": f"support vector machines are not supported. {IMITATE}",
    ".*[Qq]uantize.*|QLinear.*|.*Integer": "it rounds activations. Quantise only the weights",
    "Loop|Scan": "loops are not supported. Export the network with the loop unrolled",
    "If": INDICES,
    "OneHot|OneHotEncoder|LabelEncoder|CategoryMapper": CATEGORY,
    r".*\..*": "this is not a standard ONNX operator. Export the network without a runtime's optimisations",
    ".*": "this is not a supported operator. Move it out of the network, or replace it",
}


def reason(kind: str) -> str:
    return next(text for pattern, text in REASONS.items() if re.fullmatch(pattern, kind, re.DOTALL))
