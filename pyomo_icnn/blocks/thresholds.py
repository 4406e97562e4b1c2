"""Thresholds on the outputs after a Sigmoid, Softmax or LogSoftmax head.

A probability rises with its logit, so `p >= 0.9` says the same as `logit >= log(9)`. Comparing an output
gives that linear form wherever it is exact, which keeps a model with a classifier a MIP.
"""

import math
from numbers import Real
from typing import Any

import numpy as np
from pyomo.core import is_constant, value
from pyomo.core.base.expression import ExpressionData
from pyomo.core.base.param import ScalarParam
from pyomo.core.expr.numeric_expr import LinearExpression

from ..errors import Error
from ..network import before_head


def is_head_output(named: Any) -> bool:
    """Whether a named expression is an output of a block's head, as the block wrote it."""
    block = named.parent_block()
    written = getattr(block, "head_expressions", ())
    return (
        bool(written) and named.parent_component() is block.outputs and named.expr is written[named.index()]
    )


def on_logits(output: Any, sign: int, other: Any) -> Any:
    """`sign * (output - other) <= 0` as a linear inequality on a block's logits, or None if it is not one."""
    if not is_head_output(output):
        return None
    block, limit = output.parent_block(), 0.0
    row = sign * np.eye(1, len(block.outputs), output.index())
    if type(other) is ExpressionData and other.parent_block() is block and is_head_output(other):
        row[0, other.index()] -= sign
    elif isinstance(other, Real | ScalarParam) and is_constant(other) and math.isfinite(value(other)):
        limit = sign * float(value(other))
    else:
        return None
    try:
        weights, limits = before_head(block.network, row, np.array([limit]))
    except Error:
        return None
    used = np.flatnonzero(weights).tolist() or [0]  # even one that always holds needs a variable
    factors, variables = (sign * weights[0, used]).tolist(), [block.results[i] for i in used]
    body = LinearExpression(linear_coefs=factors, linear_vars=variables)
    return body <= limits.item() if sign > 0 else body >= -limits.item()
